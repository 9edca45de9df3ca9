package simulation

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// today is a plausible wall clock.
const today = 56 * 365 * 24 * time.Hour

// gateway is the computer that the broker runs on, and the broker's driver.
type gateway struct {
	settings edge.Settings
	broker   *edge.Broker // nil while it is down
	links    []*link
	uplink   *uplink // nil if there is no bridge
	stopping bool
	inTurn   bool
	wakeAt   time.Duration
	filled   bool      // the alarm for a full store was raised at some time
	cutOn    mqtt.Type // the power fails when a client next gets such a packet
	spins    int
	posted   chan struct{} // set while another goroutine is about to ask the broker

	boots      uint64
	bootedAt   time.Duration
	wallOffset time.Duration // zero while the system does not vouch for its wall clock
}

func (w *world) clocks() store.Clocks {
	clocks := store.Clocks{Boot: w.boots + 1, Uptime: w.now - w.bootedAt}
	if w.wallOffset != 0 {
		clocks.Wall = w.wallOffset + w.now
	}
	return clocks
}

// start opens the broker, as often as a power cut interrupts that.
func (w *world) start() {
	for !w.open() {
		w.reboot()
	}
	w.broker.SetWaker(w.wake)
	w.model.tally(-1)
	w.turn()
	w.uplink.open()
}

func (w *world) wake() {
	if w.wakeAt = w.now; w.posted != nil {
		close(w.posted)
	}
}

func (w *world) open() bool {
	w.trace("START")
	w.settings.Storage.Dir = w.disk.dataDir()
	started := w.now
	machine := store.Environment{
		Disk: w.disk.files, Go: w.disk.startJob, Clocks: w.clocks, FreeBytes: w.disk.freeBytes,
		TotalBytes: func(string) int64 { return 2 << 30 },
		Elapsed:    func() time.Duration { return w.now - started },
	}
	return survives(func() {
		var err error
		w.broker, err = edge.Open(edge.Options{Settings: w.settings, Environment: &machine, Log: slog.New(logTracer{w})})
		w.must(err)
	})
}

// enter begins a turn, unless one has begun.
func (w *world) enter() {
	if !w.inTurn {
		w.inTurn, w.wakeAt = true, edge.Never
		w.broker.BeginTurn()
	}
}

// turn reports whether the broker has more to do without any time passing.
func (w *world) turn() (more bool) {
	w.enter()
	sleep := w.broker.EndTurn()
	if sleep != edge.Never {
		w.wakeAt = min(w.wakeAt, w.now+max(sleep, turnCost))
		if sleep > grain {
			w.spins = 0
		}
	}
	if w.inTurn = false; w.spins > spinTurns {
		w.failf("the broker spins")
	}
	budget := w.budget()
	if !budget.State.Fits(0) || !budget.Input.Fits(0) || !budget.Queued.Fits(0) || !budget.Transit.Fits(0) {
		w.failf("an account is over its bound: %+v", budget)
	}
	w.uplink.notice()
	return sleep == 0 || w.wakeAt <= w.now
}

// settle turns the broker until it has nothing to do at once.
func (w *world) settle() {
	for w.turn() {
		w.spins++
	}
}

// beginCall runs call on its own goroutine, and returns once it has asked the core.
func (w *world) beginCall(call func()) {
	w.settle()
	w.posted = make(chan struct{})
	go call()
	<-w.posted
	w.posted = nil
}

// ask makes a call that blocks until the core has answered it in its next turn.
func ask[T any](w *world, call func(context.Context) (T, error)) T {
	var value T
	answered := make(chan error)
	w.beginCall(func() {
		var err error
		value, err = call(context.Background())
		answered <- err
	})
	w.turn()
	w.must(<-answered)
	return value
}

// awaitCall makes a call that needs the core more than once, and lets time pass meanwhile.
func (w *world) awaitCall(call func(context.Context) error) {
	w.broker.SetWaker(func() {}) // The world is not for other goroutines to touch.
	defer w.broker.SetWaker(w.wake)
	done := make(chan error)
	go func() { done <- call(context.Background()) }()
	for {
		select {
		case err := <-done:
			w.must(err)
			return
		case <-time.After(ms):
			w.turn()
			w.run(10 * ms)
		}
	}
}

// configure applies a change to the settings of the running broker.
func (w *world) configure(change func(*edge.Settings)) {
	change(&w.settings)
	ask(w, func(ctx context.Context) (struct{}, error) { return struct{}{}, w.broker.Configure(ctx, w.settings) })
}

func (w *world) budget() memory.Budget { return core.Within(w.broker).Budget() }

// backlogs returns the broker's own account of each session. That takes no turn.
func (w *world) backlogs() map[string]edge.Backlog {
	backlogs := make(map[string]edge.Backlog)
	for id, s := range core.Within(w.broker).Sessions() {
		backlogs[id] = s.Backlog()
	}
	return backlogs
}

func (w *world) alarmed(name string) bool {
	return slices.ContainsFunc(w.broker.Alarms(), func(a edge.Alarm) bool { return a.Name == name })
}

// powerCut stops the gateway, and leaves on its disk what a real cut might.
func (w *world) powerCut() {
	w.trace("POWER CUT")
	w.halt()
	w.reboot()
}

// cutPowerNext is powerCut for a caller in the middle of an event.
func (w *world) cutPowerNext() {
	broker := w.broker
	w.after(0, func() {
		if broker != nil && w.broker == broker {
			w.powerCut()
		}
	})
}

func (w *world) reboot() {
	w.disk.losePower()
	w.boots, w.bootedAt = w.boots+1, w.now
}

// kill ends the process. What it wrote is still there, but no more durable.
func (w *world) kill() {
	w.trace("KILL")
	w.halt()
	w.disk.outlive()
}

func (w *world) halt() {
	for _, l := range slices.Clone(w.links) {
		l.sever()
	}
	w.disk.abortJobs()
	w.model.brokerEnds(false)
	w.down()
}

func (w *world) down() {
	w.disk.abortJobs()
	w.broker, w.inTurn, w.stopping, w.wakeAt = nil, false, false, edge.Never
}

// shutDown stops the broker in order, unless the power fails first.
func (w *world) shutDown() {
	w.trace("SHUTDOWN")
	unwaited, cancel := context.WithCancel(context.Background())
	cancel()
	w.stopping = true
	_ = w.broker.Shutdown(unwaited) // It goes on without a caller.
	w.await("the shutdown", func() bool { return w.broker == nil || len(w.disk.jobs) == 0 && w.disk.unlocked() })
	if w.broker != nil {
		w.model.brokerEnds(w.disk.fault == nil)
		w.down()
	}
}

// logTracer puts the broker's log in the trace.
type logTracer struct{ *world }

func (logTracer) Enabled(_ context.Context, level slog.Level) bool {
	return tracing || level >= slog.LevelWarn
}

func (l logTracer) WithAttrs([]slog.Attr) slog.Handler { return l }
func (l logTracer) WithGroup(string) slog.Handler      { return l }

func (l logTracer) Handle(_ context.Context, r slog.Record) error {
	line := r.Message
	for attr := range r.Attrs {
		line += " " + attr.String()
	}
	l.trace("log: %s", line)
	l.filled = l.filled || strings.Contains(line, "alarm=storage/full")
	if r.Message == "stored data is lost to damage" || r.Message == "repaired damage that cost no data" {
		l.failf("nothing was damaged, but: %s", line)
	}
	return nil
}
