package simulation

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/auth"
)

const (
	// grain is what delays are rounded to, so that events share turns.
	grain = 200 * time.Microsecond
	// turnCost is how far the clock moves for a broker that asks not to sleep.
	turnCost = 10 * time.Microsecond
	// spinTurns in a row, with nothing else going on, are a busy loop.
	spinTurns = 5000
)

var anyone edge.Authenticator = auth.Policy{AllowAnonymous: true}

var tracing = os.Getenv("LIMPET_TRACE") != ""

// world is the clock, and all that happens by it.
type world struct {
	random *rand.Rand
	now    time.Duration
	events events
	fail   func(error) // does not return

	gateway
	disk    disk
	model   model
	clients []*client
}

func newWorld(seed uint64, settings edge.Settings, fail func(error)) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), fail: fail}
	w.settings, w.model.world, w.disk.world = settings, w, w
	w.wallOffset, w.wakeAt = today, edge.Never
	w.settings.Authenticators = map[string]edge.Authenticator{listener: anyone}
	w.model.group.reset()
	w.model.spool.reset()
	return w
}

func (w *world) failf(format string, args ...any) {
	w.fail(fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...)))
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("%v", err)
	}
}

func (w *world) trace(format string, args ...any) {
	if tracing {
		fmt.Printf("%12.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

// upTo returns a random delay.
func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit) + 1)).Truncate(grain)
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) after(delay time.Duration, do func()) {
	w.events.count++
	heap.Push(&w.events, event{w.now + delay, w.events.count, do})
}

// step does all that is due next, unless that is after limit. The broker gets a
// turn only when a driver would give it one, so a forgotten timer shows.
func (w *world) step(limit time.Duration) bool {
	next := min(w.events.next(), w.wakeAt)
	if w.inTurn {
		next = w.now
	}
	if next > limit {
		w.now = limit
		return false
	}
	w.now = max(w.now, next)
	w.spins++
	for w.events.next() <= w.now {
		w.spins = 0
		heap.Pop(&w.events).(event).do()
	}
	if w.broker != nil && (w.inTurn || w.wakeAt <= w.now) {
		w.turn()
	}
	return true
}

// run lets time pass.
func (w *world) run(d time.Duration) {
	for limit := w.now + d; w.step(limit); {
		continue
	}
}

// within runs until done, and reports whether that took no longer than d.
func (w *world) within(d time.Duration, done func() bool) bool {
	for limit := w.now + d; !done(); {
		if !w.step(limit) {
			return done()
		}
	}
	return true
}

// await runs until done.
func (w *world) await(what string, done func() bool) {
	if !w.within(10*time.Minute, done) {
		w.failf("waited in vain for %s", what)
	}
}

type event struct {
	at    time.Duration
	order uint64
	do    func()
}

// events is a heap, the earliest first.
type events struct {
	list  []event
	count uint64
}

func (e *events) next() time.Duration {
	if len(e.list) == 0 {
		return edge.Never
	}
	return e.list[0].at
}

func (e *events) Len() int      { return len(e.list) }
func (e *events) Swap(i, j int) { e.list[i], e.list[j] = e.list[j], e.list[i] }
func (e *events) Push(x any)    { e.list = append(e.list, x.(event)) }

func (e *events) Less(i, j int) bool {
	a, b := &e.list[i], &e.list[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (e *events) Pop() any {
	last := e.list[len(e.list)-1]
	e.list = e.list[:len(e.list)-1]
	return last
}
