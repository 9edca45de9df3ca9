package core

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/internal/pace"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// logLinesPerMinute bounds each kind of line, as a log on an SD card wears it too.
const logLinesPerMinute = 10

// Options is what Open needs.
type Options struct {
	Settings Settings
	Log      *slog.Logger
	Version  string
	// OnQuiet, if set, is called on the core when a busy spell has ended and the
	// broker has let go of its buffers. It must not block.
	OnQuiet func()
	// Environment replaces the real disk and clocks, for a simulation.
	Environment *store.Environment
}

// Broker is an MQTT broker with its store.
type Broker struct {
	settings Settings
	policies []*policy // one for each profile, then the default
	version  string
	log      *slog.Logger // throttled
	alarmLog *slog.Logger
	env      store.Environment
	store    *store.Store

	budget        *memory.Budget
	heapBudget    atomic.Int64
	largestPacket int64
	pressure      pressure
	payloads      map[payloadKey]*heldPayload
	publishSerial uint64 // numbers the messages that are sent without being queued

	started        time.Time // by this process's clock
	now, startedAt store.Time
	timers         timers
	mailbox        mailbox
	stopping       bool
	stopped        chan struct{}

	conns         []*Conn
	clients       []*Client
	connected     int // network clients that were admitted
	logins        logins
	sessions      map[string]*Session
	discards      discards
	moves         map[*Session][]move // of clean members of shared subscriptions
	subscriptions topic.Subscriptions[*subscription]
	retained      retainedValues

	// What the end of the turn has to see to.
	awake    memory.Ring[*Session]    // may have something to deliver
	dirty    memory.Ring[*connection] // have replies or bytes to send
	stalled  memory.Ring[*connection] // have a packet that waits for the store
	dueWills memory.Ring[*Session]    // have a will that does

	// What the next commit may release.
	durable       store.Commit
	waiting       memory.Ring[*connection]
	commitWaiters []commitWaiter
	linger        pace.Linger

	router   router
	inbound  mqtt.Publish
	outbound mqtt.Publish
	totals   totals
	status   status
	tidier   tidier

	events     events
	expiring   expiring
	storeWatch storeWatch

	statistics   statistics
	trafficWatch trafficWatch
}

// totals counts all traffic since the start.
type totals struct {
	traffic
	packetsIn, packetsOut uint64
	bytesIn, bytesOut     uint64
	payloadIn, payloadOut uint64
	refused               uint64 // publishes
	connects              uint64
	expiredSessions       uint64
	subscriptions         int
	mostConnected         int
}

// traffic counts PUBLISH packets by QoS.
type traffic struct {
	received, sent [3]uint64
}

// Open locks the data directory and recovers what it holds. Nothing runs until a
// driver turns the broker.
func Open(o Options) (*Broker, error) {
	b := &Broker{version: o.Version, sessions: make(map[string]*Session), stopped: make(chan struct{})}
	b.log, b.alarmLog = logs.Throttle(o.Log, logLinesPerMinute, time.Minute), cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	b.payloads, b.moves = make(map[payloadKey]*heldPayload), make(map[*Session][]move)
	b.budget, b.pressure.timer.owner = new(memory.Budget), timerFunc(b.relieve)
	b.env = store.RealEnvironment(b.Post)
	if o.Environment != nil {
		b.env = *o.Environment
	}
	b.retained.expiry.owner, b.tidier.timer.owner = timerFunc(b.expireRetained), timerFunc(b.tidy)
	b.statistics = statistics{readers: make(map[*Session]struct{}), published: make(map[string]string), timer: timer{owner: timerFunc(b.onStatisticsTimer)}}
	b.tidier.onQuiet = o.OnQuiet
	b.events = events{raised: make(map[event]*eventAlarm), thrownOff: make(map[string]repeats)}
	b.events.timer.owner = timerFunc(func() { b.endEvents(b.now) })
	b.expiring = expiring{sessions: make(map[*Session]struct{}), timer: timer{owner: timerFunc(b.showExpiring)}}
	b.adopt(o.Settings)

	st, state, err := store.Open(store.Options{
		Dir: o.Settings.Storage.Dir, Config: b.storeConfig(), Environment: b.env, Budget: b.budget,
		Retained: b.retained.tree.All(),
		Lost:     b.reportDamage,
		Warn: func(message string, cause error) {
			b.log.Warn("storage: "+message, slog.String("cause", cause.Error()))
		},
	})
	if err != nil {
		return nil, err
	}
	b.store, b.now = st, st.Tick()
	b.startedAt, b.started = b.now, time.Now()
	b.restore(state)
	b.publishAlarmsLocked() // Nobody else has the broker yet.
	return b, nil
}

func (b *Broker) adopt(s Settings) {
	b.settings, b.policies = s, newPolicies(&s)
	b.largestPacket = s.Limits.LargestPacket()
	b.budget.Resize(s.Limits.memory(), b.largestPacket)
	b.heapBudget.Store(b.budget.Max + b.retained.bytes)
	b.logins.epoch++
}

func (b *Broker) storeConfig() store.Config {
	s := &b.settings.Storage
	return store.Config{CommitDelay: s.CommitDelay, FlushInterval: s.FlushInterval, MaxSize: s.MaxSize, MinFree: s.MinFree}
}

// Configure applies new settings to everything, and disconnects the clients
// that their listener's authenticator would no longer admit.
func (b *Broker) Configure(ctx context.Context, s Settings) error {
	return b.do(ctx, func() error {
		s.Storage.Dir = b.settings.Storage.Dir
		b.adopt(s)
		b.endEvents(b.now.Add(eventLinger)) // The limits may have been raised.
		b.store.Configure(b.storeConfig())
		for _, c := range slices.Clone(b.conns) {
			c.renewPrincipal()
		}
		for _, id := range slices.Sorted(maps.Keys(b.sessions)) { // So that a simulation repeats.
			s := b.sessions[id]
			s.renewWill()
			s.renewAccess()
			s.queue.Unpark()
			s.applyPolicy()
		}
		return nil
	})
}

// HeapBudget returns limits.max_memory plus what retained values hold. It may be
// called from any goroutine, and does not wait.
func (b *Broker) HeapBudget() int64 { return b.heapBudget.Load() }

// Mark returns the time on the store's clock, which outlives restarts, for Since.
func (b *Broker) Mark(ctx context.Context) (time.Duration, error) {
	return Get(ctx, b, func() (time.Duration, error) { return time.Duration(b.now), nil })
}

// Since returns the time since a Mark. Unless exact, it lacks an unknown time with
// the power off.
func (b *Broker) Since(ctx context.Context, mark time.Duration) (d time.Duration, exact bool) {
	type age struct {
		d     time.Duration
		exact bool
	}
	a, _ := Get(ctx, b, func() (a age, _ error) { // No answer is an inexact zero.
		a.d, a.exact = b.age(store.Time(mark))
		return a, nil
	})
	return a.d, a.exact
}

func (b *Broker) age(t store.Time) (d time.Duration, exact bool) {
	downtime, exact := b.store.Downtime(t)
	return max(0, b.now.Sub(t)) + downtime, exact
}

// Ping returns once the core has taken a turn.
func (b *Broker) Ping(ctx context.Context) error { return b.do(ctx, func() error { return nil }) }

// Shutdown answers what has been accepted, disconnects everyone, commits, and
// unlocks the data directory. Close in-process clients before it, and stop the
// driver after it.
func (b *Broker) Shutdown(ctx context.Context) error {
	result := make(chan error, 1)
	b.Post(func() { b.shutdown(func(err error) { result <- err }) })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *Broker) shutdown(done func(error)) {
	if b.stopping {
		done(ErrClosed)
		return
	}
	b.stopping = true
	b.afterCommit(b.store.Flush(), func(error) {
		for len(b.conns) > 0 {
			c := b.conns[len(b.conns)-1]
			c.sendReplies()
			c.disconnect(mqtt.ServerShuttingDown, "")
		}
		for _, cl := range slices.Clone(b.clients) {
			cl.sendReplies()
			cl.close()
		}
		b.closeStore(done)
	})
}

func (b *Broker) closeStore(done func(error)) {
	if b.dueWills.Len() > 0 {
		b.afterCommit(b.store.Flush(), func(error) { b.closeStore(done) })
		return
	}
	b.timers = nil
	b.store.Close(func(err error) {
		close(b.stopped)
		done(err)
	})
}

// deadline returns when a request that starts waiting for the disk now fails.
func (b *Broker) deadline() store.Time { return b.now.Add(b.settings.Storage.Timeout) }

// seconds converts one of MQTT's intervals.
func seconds[T uint16 | uint32](n T) time.Duration { return time.Duration(n) * time.Second }
