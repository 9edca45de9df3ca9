package store

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/wal"
	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// bench runs a Store on one goroutine, with a clock that moves only when asked.
type bench struct {
	*Store
	t           testing.TB
	dir         string
	elapsed     time.Duration
	pending     []func()
	losses      []Loss
	recordsLost bool
	clients     map[string]*client
	retained    map[string]*Retained
}

type client struct{ *Session }

func (*client) Wake() {}

func (*client) Refuses(*Entry) (DropReason, bool) { return 0, false }
func (*client) Dropped(DropReason)                {}

func (c *client) Describe() (*Identity, *Presence) { return &c.Identity, &c.Presence }

func (c *client) Details(subscription func(Subscription), unreleased func(uint16)) {
	for _, sub := range c.Subscriptions {
		subscription(sub)
	}
	for id := range c.Unreleased {
		unreleased(id)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBench(t testing.TB, dir string) *bench {
	t.Helper()
	return openBenchOn(t, dir, waltest.NoSync{})
}

func openBenchOn(t testing.TB, dir string, disk wal.Disk) *bench {
	t.Helper()
	b := &bench{t: t, dir: dir, clients: make(map[string]*client)}
	budget := new(memory.Budget)
	budget.Resize(64<<20, 0)
	s, state, err := Open(Options{
		Dir: dir, Config: Config{FlushInterval: time.Second, MaxSize: 1 << 20},
		Budget: budget,
		Environment: Environment{
			Disk:      disk,
			Go:        func(work, done func()) { b.pending = append(b.pending, work, done) },
			Elapsed:   func() time.Duration { return b.elapsed },
			Clocks:    func() Clocks { return Clocks{} },
			FreeBytes: func(string) int64 { return math.MaxInt64 },
		},
		Retained: func(yield func(*Retained) bool) { maps.Values(b.retained)(yield) },
		Lost:     func(l Loss) { b.losses = append(b.losses, l) },
		Warn:     func(message string, cause error) { t.Log(message, cause) },
	})
	check(t, err)
	b.Store, b.retained = s, state.Retained
	b.losses, b.recordsLost = state.Losses, state.RecordsLost
	for _, session := range state.Sessions {
		c := &client{session}
		session.Queue.Adopt(c)
		b.clients[session.ClientID] = c
	}
	t.Cleanup(b.kill)
	return b
}

// kill leaves the files as they are.
func (b *bench) kill() {
	_ = b.log.Close()
	_ = b.lock.Close()
}

// turn runs one turn and the jobs that it starts, and returns how long the store
// would then wait.
func (b *bench) turn() time.Duration {
	now := b.Tick()
	next := b.Turn(0)
	jobs := b.pending
	b.pending = nil
	for _, job := range jobs {
		job()
	}
	if len(jobs) > 0 {
		return 0
	}
	return max(0, next.Sub(now))
}

// settle turns the store until it has nothing to do for a minute.
func (b *bench) settle() {
	for range 100_000 {
		wait := b.turn()
		if wait > time.Minute {
			return
		}
		b.elapsed += wait
	}
	b.t.Fatal("the store does not come to rest")
}

func (b *bench) close() {
	b.Close(func(err error) { check(b.t, err) })
	b.settle()
}

func (b *bench) add(session Session) *client {
	c := &client{&session}
	c.Queue = b.NewQueue(c)
	c.Queue.Persist(b.now)
	b.clients[c.ClientID] = c
	return c
}

func (b *bench) addNamed(id string) *client {
	return b.add(Session{Identity: Identity{ClientID: id, Kind: 1, Expiry: math.MaxInt64}})
}

func (b *bench) publish(c Content, options DeliveryOptions, to ...*client) {
	request := AppendRequest{Content: c}
	for _, client := range to {
		request.Recipients = append(request.Recipients, Recipient{Queue: client.Queue, DeliveryOptions: options, Durable: true})
	}
	b.ReleaseReceipt(b.Publish(&request))
}

// reading is a payload that names its number, and does not compress to nothing.
func reading(n int) string {
	return fmt.Sprintf("%d %x%x", n, uint64(n)*0x9e3779b97f4a7c15, uint64(n)*0xc2b2ae3d27d4eb4f)
}

// publishReadings commits those in [first, end) in small frames.
func (b *bench) publishReadings(first, end int, to ...*client) {
	for n := first; n < end; n++ {
		b.publish(Content{Topic: []byte("meter"), Payload: []byte(reading(n)), QoS: 1, Received: b.now, Expires: Forever}, DeliveryOptions{QoS: 1}, to...)
		if n%20 == 19 {
			b.settle()
		}
	}
	b.settle()
}

// drain acknowledges up to limit messages, and returns their payloads.
func (b *bench) drain(c *client, limit int) (payloads []string) {
	q := c.Queue
	q.Attach()
	for before := -1; before < len(payloads); {
		before = len(payloads)
		b.settle()
		for len(payloads) < limit {
			e := q.Next(math.MaxUint16)
			if e == nil {
				break
			}
			id, released := e.PacketID, e.Released
			if !released {
				payloads = append(payloads, string(e.Content().Payload))
			}
			q.Sent()
			q.Acknowledge(id)
			q.Complete(id, !released)
		}
	}
	q.Detach()
	b.settle()
	return payloads
}

func readings(first, end int) (payloads []string) {
	for n := first; n < end; n++ {
		payloads = append(payloads, reading(n))
	}
	return payloads
}

func wantPayloads(t testing.TB, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d messages %.2q, want %d %.2q", len(got), got[:min(len(got), 9)], len(want), want[:min(len(want), 9)])
	}
}

func copyStore(t testing.TB, from string) string {
	t.Helper()
	to := t.TempDir()
	check(t, os.CopyFS(to, os.DirFS(from)))
	return to
}
