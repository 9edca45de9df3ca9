package ops

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/stats"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// mutedLink takes every byte and keeps none.
type mutedLink struct{}

func (mutedLink) Write(p []byte) int { return len(p) }
func (mutedLink) PauseReads(bool)    {}
func (mutedLink) Close()             {}
func (mutedLink) RemoteAddr() string { return "192.0.2.1:1" }

// anyone admits every client with every right.
type anyone struct{ core.Authenticator }

func (anyone) Admit(core.Login) (core.Principal, error) { return core.Principal{}, nil }

// handCranked is a broker that the test turns itself.
type handCranked struct {
	Operator
	t *testing.T
	// skew is added to its clock.
	skew time.Duration
}

func newHandCranked(t *testing.T) *handCranked {
	settings := core.DefaultSettings()
	settings.Storage.Dir, settings.Storage.Durability = t.TempDir(), core.Memory
	settings.Authenticators = map[string]core.Authenticator{"": anyone{}}
	h := &handCranked{t: t}
	env := store.RealEnvironment(func(task func()) { h.broker.Post(task) })
	elapsed := env.Elapsed
	env.Elapsed = func() time.Duration { return elapsed() + h.skew }
	broker, err := core.Open(core.Options{Settings: settings, Environment: &env})
	if err != nil {
		t.Fatal(err)
	}
	h.Operator = On(broker)
	t.Cleanup(func() { h.during(func() error { return h.broker.Shutdown(context.Background()) }, func() {}) })
	return h
}

// turn returns how long the broker would sleep after it.
func (h *handCranked) turn(work func()) time.Duration {
	h.broker.BeginTurn()
	work()
	return h.broker.EndTurn()
}

// rest turns the broker until it would sleep for an hour, or gives up, and returns for how long it would.
func (h *handCranked) rest() time.Duration {
	for deadline := time.Now().Add(30 * time.Second); ; runtime.Gosched() {
		if sleep := h.turn(func() {}); sleep >= time.Hour || time.Now().After(deadline) {
			return sleep
		}
	}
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

func (h *handCranked) connect(id string) *core.Conn {
	c := h.broker.Accept(mutedLink{}, core.Peer{})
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
		if left-len(h.inside.Sessions()) > core.SweepEffort/endEffort {
			t.Fatalf("one turn ended %d sessions", left-len(h.inside.Sessions()))
		}
		left = len(h.inside.Sessions())
	})
}

func TestASweepSeesEachLastingSessionOnceWhileOthersComeAndGo(t *testing.T) {
	const count = 5 * core.SweepEffort
	h := newHandCranked(t)
	h.leaveSessions(count)
	visits, inTurn, done := map[string]int{}, 0, false
	h.turn(func() {
		h.inside.Sweep(func(s *core.Session) int { visits[s.ClientID]++; inTurn++; return 1 }, func() { done = true })
	})
	for turn := 0; !done; turn++ {
		if inTurn > core.SweepEffort {
			t.Fatalf("one turn visited %d sessions", inTurn)
		}
		inTurn = 0
		h.turn(func() {
			for i := range core.SweepEffort / 2 {
				if h.connect(fmt.Sprintf("new-%d-%d", turn, i)).Lost(nil); i%2 == 0 {
					h.inside.Sessions()[fmt.Sprintf("new-%d-%d", turn, i)].Remove()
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

func TestPruneGoesByDaysOffline(t *testing.T) {
	const day = 24 * time.Hour
	h := newHandCranked(t)
	for _, id := range []string{"ten days", "six days", "two days"} {
		h.turn(func() {
			c := h.broker.Accept(mutedLink{}, core.Peer{})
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

func TestStatisticsCostNothingOnceNobodyReadsThem(t *testing.T) {
	h := newHandCranked(t)
	uptime := func() (payload string) {
		h.during(func() error { // A scan that resumes does not refresh them.
			return h.broker.VisitRetained(t.Context(), stats.Prefix+"uptime", "$SYS", func(d core.Delivery) bool {
				payload = string(d.Payload)
				return true
			})
		}, func() {})
		return payload
	}
	var reader *core.Conn
	h.turn(func() { reader = h.connect("reader") })
	h.skew += time.Minute
	if sleep := h.rest(); uptime() != "" || sleep < time.Hour {
		t.Fatalf("before anyone has asked, the uptime is %q, and the broker sleeps for %v", uptime(), sleep)
	}
	h.turn(func() {
		reader.Receive((&mqtt.Subscribe{PacketID: 1, Subscriptions: []mqtt.Subscription{{Filter: "$SYS/+/uptime"}}}).Append(nil, mqtt.V311))
	})
	first := uptime()
	h.skew += 10 * time.Second
	if h.turn(func() {}); first == "" || uptime() == first {
		t.Fatalf("the uptime went from %q to %q", first, uptime())
	}

	h.turn(func() { reader.Lost(nil) })
	h.skew += 10 * time.Second
	if sleep := h.rest(); uptime() != "" || sleep < time.Hour {
		t.Fatalf("the statistics outlast their reader: the uptime is %q, and the broker sleeps for %v", uptime(), sleep)
	}
}

func TestOnlyNetworkClientsCountAsOffline(t *testing.T) {
	h := newHandCranked(t)
	h.leaveSessions(2)
	var counted stats.Broker
	h.during(func() error {
		_, err := h.broker.OpenClient(t.Context(), core.ClientOptions{ID: "$bridge/cloud", Kind: core.Bridge})
		if err == nil {
			counted, err = h.broker.Stats(t.Context())
		}
		return err
	}, func() {})
	if c := counted.Clients; c.Sessions != 3 || c.Offline != 2 || c.Paused != 1 {
		t.Errorf("counted %+v", c)
	}
}
