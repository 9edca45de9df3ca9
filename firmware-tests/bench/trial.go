package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// results holds every sample of a whole run.
type results struct {
	mu      sync.Mutex
	samples map[sampleKey][]float64
	notes   []string // why something is missing
	failed  bool     // Limpet did, at some work
}

type sampleKey struct{ work, figure, broker string }

// median is unknown if there are no samples.
func (r *results) median(key sampleKey) float64 {
	sorted := slices.Sorted(slices.Values(r.samples[key]))
	if len(sorted) == 0 {
		return unknown
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// trial is one broker's turn at one workload. To the rig, it is a test.
type trial struct {
	options
	work, broker string
	turn         int
	results      *results
	progress     io.Writer

	cleanups []func()
	figures  string // for the line of progress
	failed   bool
	ended    bool // early, by a failure or a skip
}

// endOfTrial is the panic that unwinds a trial that cannot go on.
type endOfTrial struct{}

// run reports whether the work was done.
func (t *trial) run(work func(*trial)) bool {
	start := time.Now()
	t.call(func() { work(t) })
	t.Logf("%-19s %-9s #%d %5.1fs %s", t.work, t.broker, t.turn+1, time.Since(start).Seconds(), t.figures)
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.call(cleanup)
	}
	return !t.ended
}

func (t *trial) call(f func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != (endOfTrial{}) {
			panic(cause)
		}
	}()
	f()
}

// record adds a sample of a figure.
func (t *trial) record(figure string, value float64) {
	t.remark(figure, value)
	t.results.mu.Lock()
	defer t.results.mu.Unlock()
	key := sampleKey{t.work, figure, t.broker}
	t.results.samples[key] = append(t.results.samples[key], value)
}

// remark shows a value on the line of progress only.
func (t *trial) remark(name string, value float64) {
	t.figures += fmt.Sprintf(" %s=%s", name, number(value))
}

// together runs count jobs at the same time, and fails if one does.
func (t *trial) together(count int, job func(i int) error) {
	failures := make([]error, count)
	var jobs sync.WaitGroup
	for i := range count {
		jobs.Go(func() { failures[i] = job(i) })
	}
	jobs.Wait()
	rig.Check(t, cmp.Or(failures...))
}

func (t *trial) scaled(n int) int { return max(1, int(float64(n)*t.scale)) }

func (t *trial) scaledTime(d time.Duration) time.Duration { return time.Duration(float64(d) * t.scale) }

func (t *trial) rest() { time.Sleep(t.settle) }

func (t *trial) Helper()          {}
func (t *trial) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }
func (t *trial) Failed() bool     { return t.failed }

func (t *trial) Logf(format string, args ...any) {
	t.results.mu.Lock()
	defer t.results.mu.Unlock()
	fmt.Fprintf(t.progress, format+"\n", args...)
}

func (t *trial) Skipf(format string, args ...any) {
	t.end("was skipped: " + fmt.Sprintf(format, args...))
}

func (t *trial) Fatalf(format string, args ...any) {
	t.failed = true
	t.end("FAILED: " + fmt.Sprintf(format, args...))
}

func (t *trial) end(reason string) {
	t.ended = true
	t.figures += " " + reason
	t.results.mu.Lock()
	defer t.results.mu.Unlock()
	t.results.failed = t.results.failed || t.failed && t.broker == limpet
	t.results.notes = append(t.results.notes, fmt.Sprintf("`%s` with %s %s", t.work, t.broker, reason))
	panic(endOfTrial{})
}
