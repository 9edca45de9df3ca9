package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// results holds every sample of a whole run.
type results struct {
	samples map[sampleKey][]float64
	notes   []string // why something is missing
	failed  bool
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
func (t *trial) run(turn int, work func(*trial)) bool {
	fmt.Fprintf(t.progress, "%-19s %-9s #%d ", t.work, t.broker, turn+1)
	start := time.Now()
	t.call(func() { work(t) })
	fmt.Fprintf(t.progress, "%5.1fs %s\n", time.Since(start).Seconds(), t.figures)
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

func (t *trial) record(figure string, value float64) {
	key := sampleKey{t.work, figure, t.broker}
	t.results.samples[key] = append(t.results.samples[key], value)
	t.figures += fmt.Sprintf(" %s=%s", figure, number(value))
}

func (t *trial) scaled(n int) int { return max(1, int(float64(n)*t.scale)) }

func (t *trial) scaledTime(d time.Duration) time.Duration { return time.Duration(float64(d) * t.scale) }

func (t *trial) rest() { time.Sleep(t.settle) }

func (t *trial) Helper()          {}
func (t *trial) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }
func (t *trial) Failed() bool     { return t.failed }

func (t *trial) Logf(format string, args ...any) { fmt.Fprintf(t.progress, format+"\n", args...) }

func (t *trial) Skipf(format string, args ...any) {
	t.end("was skipped: " + fmt.Sprintf(format, args...))
}

func (t *trial) Fatalf(format string, args ...any) {
	t.failed, t.results.failed = true, true
	t.end("FAILED: " + fmt.Sprintf(format, args...))
}

func (t *trial) end(reason string) {
	t.ended = true
	t.figures += " " + reason
	t.results.notes = append(t.results.notes, fmt.Sprintf("`%s` with %s %s", t.work, t.broker, reason))
	panic(endOfTrial{})
}
