package core

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// mutedLink takes every byte and keeps none.
type mutedLink struct{}

func (mutedLink) Write(p []byte) int { return len(p) }
func (mutedLink) PauseReads(bool)    {}
func (mutedLink) Close()             {}
func (mutedLink) RemoteAddr() string { return "192.0.2.1:1" }

// handCranked is a broker that the test turns itself.
type handCranked struct {
	*Broker
	t *testing.T
	// skew is added to its clock.
	skew time.Duration
}

func newHandCranked(t *testing.T) *handCranked {
	settings := DefaultSettings()
	settings.Storage.Dir, settings.Storage.Durability = t.TempDir(), Memory
	settings.Authenticators = map[string]Authenticator{"": anyone{}}
	h := &handCranked{t: t}
	env := store.RealEnvironment(func(task func()) { h.Post(task) })
	elapsed := env.Elapsed
	env.Elapsed = func() time.Duration { return elapsed() + h.skew }
	var err error
	if h.Broker, err = Open(Options{Settings: settings, Environment: &env}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.during(func() error { return h.Shutdown(context.Background()) }, func() {}) })
	return h
}

func (h *handCranked) turn(work func()) {
	h.BeginTurn()
	work()
	h.EndTurn()
}

// during makes a request, and calls each in every turn until it is answered.
func (h *handCranked) during(request func() error, each func()) {
	answered := make(chan error)
	go func() { answered <- request() }()
	for {
		select {
		case err := <-answered:
			if err != nil {
				h.t.Fatal(err)
			}
			return
		default:
			h.turn(each)
			runtime.Gosched()
		}
	}
}

func (h *handCranked) connect(id string) *Conn {
	c := h.Accept(mutedLink{}, Peer{})
	c.Receive((&mqtt.Connect{Version: mqtt.V311, ClientID: id}).Append(nil))
	return c
}

func (h *handCranked) leaveSessions(count int) {
	h.turn(func() {
		for i := range count {
			h.connect(fmt.Sprintf("dev-%05d", i)).Lost(nil)
		}
	})
}

func TestManySessionsAreListedAndPrunedAFewATurn(t *testing.T) {
	const count = 50000
	h := newHandCranked(t)
	h.leaveSessions(count)
	h.during(func() error {
		page, err := h.Sessions(t.Context(), SessionQuery{Search: "DEV-", Descending: true, Offset: 1, Limit: 2})
		if err == nil && (page.Total != count || len(page.Sessions) != 2 || page.Sessions[1].ClientID != "dev-49997") {
			err = fmt.Errorf("wrong page: %+v", page)
		}
		return err
	}, func() {})

	h.skew += time.Hour
	left := count
	h.during(func() error {
		pruned, err := h.Prune(t.Context(), time.Minute, SessionQuery{}, Scope{})
		if err == nil && (pruned.Count != count || len(pruned.ClientIDs) != prunedNamesMax || pruned.ClientIDs[0] != "dev-00000") {
			err = fmt.Errorf("wrong result: %+v", pruned)
		}
		return err
	}, func() {
		if left-len(h.sessions) > sweepEffort/endEffort {
			t.Fatalf("one turn ended %d sessions", left-len(h.sessions))
		}
		left = len(h.sessions)
	})
}

func TestAWindowIsSortedAsIfAllWere(t *testing.T) {
	random, q := rand.New(rand.NewPCG(1, 2)), SessionQuery{Sort: ByQueuedBytes, Descending: true}
	for range 300 {
		items := make([]listed, random.IntN(500))
		for i := range items {
			items[i] = listed{fmt.Sprint(random.IntN(1000)), random.Int64N(4)}
		}
		want := slices.SortedFunc(slices.Values(items), q.compare)
		from := random.IntN(len(items) + 1)
		to := from + random.IntN(len(items)-from+1)
		if q.sortWindow(items, from, to); !slices.Equal(items[from:to], want[from:to]) {
			t.Fatalf("[%d:%d] of %d: got %v, want %v", from, to, len(items), items[from:to], want[from:to])
		}
	}
}

func TestASweepSeesEachLastingSessionOnceWhileOthersComeAndGo(t *testing.T) {
	const count = 5 * sweepEffort
	h := newHandCranked(t)
	h.leaveSessions(count)
	visits, inTurn, done := map[string]int{}, 0, false
	h.turn(func() {
		h.sweep(func(s *session) int { visits[s.ClientID]++; inTurn++; return 1 }, func() { done = true })
	})
	for turn := 0; !done; turn++ {
		if inTurn > sweepEffort {
			t.Fatalf("one turn visited %d sessions", inTurn)
		}
		inTurn = 0
		h.turn(func() {
			for i := range sweepEffort / 2 {
				if h.connect(fmt.Sprintf("new-%d-%d", turn, i)).Lost(nil); i%2 == 0 {
					h.sessions[fmt.Sprintf("new-%d-%d", turn, i)].end(DropPurged)
				}
			}
		})
	}
	for i := range count {
		if id := fmt.Sprintf("dev-%05d", i); visits[id] != 1 {
			t.Fatalf("%s was visited %d times", id, visits[id])
		}
	}
}

func TestStatisticsCostNothingOnceNobodyReadsThem(t *testing.T) {
	h := newHandCranked(t)
	uptime := func() string {
		if value, ok := h.retained.tree.Get([]byte(statisticsPrefix + "uptime")); ok {
			return string(value.Payload)
		}
		return ""
	}
	var reader *Conn
	h.turn(func() { reader = h.connect("reader") })
	if uptime() != "" || h.timers.has(&h.statistics.timer) {
		t.Fatal("there are figures before anyone has asked")
	}
	h.turn(func() {
		reader.Receive((&mqtt.Subscribe{PacketID: 1, Subscriptions: []mqtt.Subscription{{Filter: "$SYS/+/uptime"}}}).Append(nil, mqtt.V311))
	})
	first := uptime()
	h.skew += statisticsInterval
	if h.turn(func() {}); first == "" || uptime() == first {
		t.Fatalf("the uptime went from %q to %q", first, uptime())
	}

	h.turn(func() { reader.Lost(nil) })
	h.skew += statisticsInterval
	if h.turn(func() {}); uptime() != "" || h.timers.has(&h.statistics.timer) {
		t.Fatal("the figures outlast their reader")
	}
}

func TestLoadsSettleOnTheRate(t *testing.T) {
	var l load
	for second := 10; second <= 3*60*60; second += 10 {
		l.update(uint64(second*2), float64(second))
	}
	for _, average := range l.averages {
		if average < 119.9 || average > 120.1 {
			t.Fatalf("two a second gave %v a minute", l.averages)
		}
	}
}

func TestPruneGoesByDaysOffline(t *testing.T) {
	const day = 24 * time.Hour
	h := newHandCranked(t)
	for _, id := range []string{"ten days", "six days", "two days"} {
		h.turn(func() {
			c := h.Accept(mutedLink{}, Peer{})
			c.Receive((&mqtt.Connect{Version: mqtt.V311, ClientID: id}).Append(nil))
			c.Receive([]byte{byte(mqtt.TypeDisconnect) << 4, 0})
		})
		h.turn(func() {})
		h.skew += 4 * day
	}
	h.skew -= 2 * day
	prune := func(scope Scope) (pruned Pruned) {
		h.during(func() (err error) {
			pruned, err = h.Prune(t.Context(), 7*day, SessionQuery{}, scope)
			return err
		}, func() {})
		return pruned
	}
	shown := prune(Scope{Preview: true})
	h.skew += 2 * day // The question stays open for long enough to make another stale.
	if pruned := prune(Scope{AsOf: shown.AsOf}); !slices.Equal(pruned.ClientIDs, []string{"ten days"}) || shown.Count != 1 {
		t.Errorf("showed %v, and pruned %v", shown.ClientIDs, pruned.ClientIDs)
	}
	if pruned := prune(Scope{}); !slices.Equal(pruned.ClientIDs, []string{"six days"}) {
		t.Errorf("two days later it pruned %v", pruned.ClientIDs)
	}
}
