package core

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// mailbox is the only way into the core from other goroutines.
type mailbox struct {
	mu      sync.Mutex
	tasks   []func()
	wake    func()
	hasMail atomic.Bool
	spare   []func() // the core's
}

// SetWaker names the function that interrupts the driver's wait. Post calls it,
// from any goroutine, when the mailbox stops being empty. It must not block.
func (b *Broker) SetWaker(wake func()) {
	b.mailbox.mu.Lock()
	b.mailbox.wake = wake
	b.mailbox.mu.Unlock()
	wake()
}

// Post has the next BeginTurn run task. It never blocks, so each caller must
// bound its own outstanding tasks.
func (b *Broker) Post(task func()) {
	m := &b.mailbox
	m.mu.Lock()
	m.tasks = append(m.tasks, task)
	wake, first := m.wake, !m.hasMail.Swap(true)
	m.mu.Unlock()
	if first && wake != nil {
		wake()
	}
}

func (m *mailbox) run() {
	if !m.hasMail.Load() {
		return
	}
	m.mu.Lock()
	tasks := m.tasks
	m.tasks = m.spare
	m.hasMail.Store(false)
	m.mu.Unlock()
	for _, task := range tasks {
		task()
	}
	clear(tasks)
	m.spare = tasks[:0]
}

// BeginTurn reads the clock and runs the posted tasks.
func (b *Broker) BeginTurn() {
	b.now = b.store.Tick()
	b.mailbox.run()
}

// EndTurn finishes the turn's work, and returns how long the driver may sleep.
// That can be zero, less than a millisecond, or Never.
func (b *Broker) EndTurn() time.Duration {
	b.timers.fire(b.now)
	b.releaseCommitted()
	b.retryWills()
	b.retryStalled()
	b.serveLines()
	for range b.awake.Len() {
		s := b.awake.Pop()
		s.awake, s.eagerReplays = false, 0
		s.deliver()
	}
	for b.dirty.Len() > 0 {
		b.dirty.Pop().finishTurn()
	}
	next := b.store.Turn(store.Time(b.linger.Until()))
	next = min(next, b.watchStore(), b.commitWaitersDue())
	b.planTidy()
	b.noteTraffic()
	lineMoves := b.watchPressure()
	switch next = min(next, b.timers.next()); {
	case b.awake.Len()+b.dirty.Len() > 0, lineMoves, b.willsMove(), b.store.Durable() != b.durable:
		return 0
	case next == store.Forever:
		return Never
	default:
		return max(0, next.Sub(b.now))
	}
}

// Serve is a driver with no sockets of its own. It turns the broker until ctx ends.
func (b *Broker) Serve(ctx context.Context) {
	woken := make(chan struct{}, 1)
	b.SetWaker(func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-timer.C:
		}
		b.BeginTurn()
		timer.Reset(b.EndTurn())
	}
}

// Ask runs request on the core and waits until it calls answer, in that turn or
// a later one.
func Ask[T any](ctx context.Context, b *Broker, request func(answer func(T, error))) (T, error) {
	type result struct {
		value T
		err   error
	}
	results := make(chan result, 1)
	b.Post(func() {
		switch {
		case b.stopping:
			results <- result{err: ErrClosed}
		case ctx.Err() == nil:
			request(func(value T, err error) { results <- result{value, err} })
		}
	})
	var r result
	select {
	case r = <-results:
	case <-ctx.Done():
		r.err = ctx.Err()
	case <-b.stopped:
		r.err = ErrClosed
	}
	return r.value, r.err
}

// Get is Ask for a request that answers at once.
func Get[T any](ctx context.Context, b *Broker, request func() (T, error)) (T, error) {
	return Ask(ctx, b, func(answer func(T, error)) { answer(request()) })
}

// Await is Ask for a request with no value.
func Await(ctx context.Context, b *Broker, request func(done func(error))) error {
	_, err := Ask(ctx, b, func(answer func(struct{}, error)) {
		request(func(err error) { answer(struct{}{}, err) })
	})
	return err
}

// do is Get for a request with no value.
func (b *Broker) do(ctx context.Context, request func() error) error {
	return Await(ctx, b, func(done func(error)) { done(request()) })
}
