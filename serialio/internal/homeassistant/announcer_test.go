package homeassistant

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what func() string, want string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); what() != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("got %q, want %q", what(), want)
		}
	}
}

// A house has a gateway, and a stand-in for Home Assistant that keeps its rules of removal.
type house struct {
	t       *testing.T
	dir     string
	broker  *edge.Broker
	stop    func()
	a       *Announcer
	repeats atomic.Int64

	assistant *edge.Client
	mu        sync.Mutex
	// registry has the entities' names, and outlasts Home Assistant's restarts.
	registry map[entityKey]string
	// discovered has those that it has heard of since it started, and so can remove.
	discovered map[entityKey]bool
	// writes counts the documents that were published to be retained.
	writes int
	// latest has the last payload on each topic.
	latest map[string][]byte
}

type entityKey struct{ topic, key string }

func newHouse(t *testing.T, site Site) *house {
	t.Parallel()
	h := &house{t: t, dir: t.TempDir(), registry: map[entityKey]string{}, latest: map[string][]byte{}}
	h.boot(site)
	t.Cleanup(func() { h.stop() })
	h.connect()
	return h
}

// boot restarts the gateway, which disconnects Home Assistant.
func (h *house) boot(site Site) {
	if h.stop != nil {
		h.stop()
	}
	settings := edge.DefaultSettings()
	settings.Storage.Dir, settings.Storage.FlushInterval = h.dir, time.Millisecond
	broker, err := edge.Open(edge.Options{Settings: settings, Log: slog.New(slog.DiscardHandler)})
	check(h.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	go broker.Serve(ctx)
	h.broker = broker
	h.a, err = start(ctx, broker, site, func() { h.repeats.Add(1) }, timing{settle: time.Millisecond, retry: time.Millisecond, farewell: time.Hour})
	check(h.t, err)
	h.stop = func() {
		h.a.Close()
		check(h.t, broker.Shutdown(ctx))
		cancel()
	}
}

// connect starts Home Assistant.
func (h *house) connect() {
	var err error
	h.assistant, err = h.broker.OpenClient(h.t.Context(), edge.ClientOptions{ID: "$assistant"})
	check(h.t, err)
	h.mu.Lock()
	h.discovered = map[entityKey]bool{}
	h.mu.Unlock()
	client, deliveries := h.assistant, h.assistant.Resume(100)
	check(h.t, client.SetSubscriptions(h.t.Context(), []edge.Subscription{{Filter: "+/device/#", QoS: 1, RetainAsPublished: true}}))
	go func() {
		for d := range deliveries {
			h.discover(d.Message)
			client.Ack(d.Claim)
		}
	}()
	h.say(edge.Message{Topic: birthTopic, Payload: []byte("online")})
}

func (h *house) say(m edge.Message) { check(h.t, h.assistant.Publish(h.t.Context(), m, nil)) }

func (h *house) discover(m edge.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	remove := func(id entityKey) {
		if h.discovered[id] {
			delete(h.registry, id)
			delete(h.discovered, id)
		}
	}
	h.latest[m.Topic] = slices.Clone(m.Payload)
	if m.Retain {
		h.writes++
	}
	var doc document
	if json.Unmarshal(m.Payload, &doc) != nil {
		for id := range h.registry {
			if id.topic == m.Topic {
				remove(id)
			}
		}
	}
	for key, c := range doc.Components {
		if id := (entityKey{m.Topic, key}); c.UniqueID == "" {
			remove(id)
		} else {
			h.registry[id], h.discovered[id] = doc.Device.Name+"/"+c.Name+c.Unit, true
		}
	}
}

// entities lists those of the sources.
func (h *house) entities() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	names := slices.DeleteFunc(slices.Sorted(maps.Values(h.registry)), func(name string) bool { return strings.HasPrefix(name, "Limpet") })
	return strings.Join(names, ", ")
}

func (h *house) expect(entities string) {
	h.t.Helper()
	eventually(h.t, h.entities, entities)
}

func (h *house) configure(site Site) {
	_, err := h.a.Configure(h.t.Context(), site)
	check(h.t, err)
}

func (h *house) read(port string, fields ...Field) { h.a.Observe(SourceID{Port: port}, "", fields) }

func number(key, unit string) Field {
	return Field{Key: key, Name: key, Topic: "t", Path: []string{key}, Kind: Number, Unit: unit}
}

// siteOf has ports that publish every field but "dropped", if dropping.
func siteOf(dropping bool, ports ...string) Site {
	site := Site{Prefix: "homeassistant", NodeID: "gw"}
	for _, port := range ports {
		site.Sources = append(site.Sources, Source{
			SourceID: SourceID{Port: port}, Gives: func(f Field) bool { return !dropping || f.Key != "dropped" },
		})
	}
	return site
}

func TestEntitiesFollowTheReadings(t *testing.T) {
	h := newHouse(t, siteOf(false, "a"))
	h.read("a", number("t", "°C"), Field{Key: "later", Name: "later"})
	h.expect("A/T°C")
	h.read("a", number("later", ""))
	h.expect("A/Later, A/T°C")

	renamed := number("t", "K")
	renamed.Name = "attic"
	h.read("a", renamed, Field{Key: "later", Name: "later", Topic: "t", Path: []string{"later"}, Kind: Text})
	h.expect("A/AtticK, A/Later")
}

func TestARestartWritesNothingAndRepeatsTheReadings(t *testing.T) {
	h := newHouse(t, siteOf(false, "a"))
	h.read("a", number("t", ""))
	h.expect("A/T")
	h.boot(siteOf(false, "a"))
	h.mu.Lock()
	h.writes = 0
	h.mu.Unlock()
	h.repeats.Store(0)
	h.connect()
	eventually(t, func() string { return fmt.Sprint(h.repeats.Load() > 0) }, "true")

	h.read("a", number("t", ""), number("u", ""))
	h.expect("A/T, A/U")
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.writes != 3 {
		t.Errorf("got %d documents, want the two that were retained, and one more", h.writes)
	}
}

func TestRemoval(t *testing.T) {
	after := siteOf(true, "a")
	for name, change := range map[string]func(*house){
		"by a reload":   func(h *house) { h.configure(after) },
		"while stopped": func(h *house) { h.boot(after); h.connect() },
		"while Home Assistant is away for long": func(h *house) {
			h.boot(after)
			eventually(h.t, func() string { return fmt.Sprint(h.repeats.Load() > 0) }, "true")
			h.boot(after)
			h.connect()
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHouse(t, siteOf(false, "a", "b"))
			h.read("a", number("kept", ""), number("dropped", ""))
			h.read("b", number("x", ""))
			h.expect("A/Dropped, A/Kept, B/X")
			h.repeats.Store(0)
			change(h)
			h.expect("A/Kept")
			eventually(t, func() string {
				h.mu.Lock()
				defer h.mu.Unlock()
				last := func(port string) []byte { return h.latest[after.topic(after.deviceID(SourceID{Port: port}, ""))] }
				return fmt.Sprintf("%d entity, and %q", strings.Count(string(last("a")), `"platform"`), last("b"))
			}, `1 entity, and ""`)
		})
	}
}

func TestDevicesGoWithTheFieldThatToldThemApart(t *testing.T) {
	by := func(field string) Site {
		site := siteOf(false, "a")
		site.Sources[0].Instances = field
		return site
	}
	h := newHouse(t, by("id"))
	h.a.Observe(SourceID{Port: "a"}, "a1", []Field{number("t", "")})
	h.expect("A a1/T")
	h.configure(by("room"))
	h.a.Observe(SourceID{Port: "a"}, "hall", []Field{number("t", "")})
	h.expect("A hall/T")
}

func TestAForgottenDocumentIsBlankedToo(t *testing.T) {
	h := newHouse(t, siteOf(false, "a"))
	h.read("a", number("t", ""))
	h.expect("A/T")
	h.a.Close()
	_, err := ops.On(h.broker).RemoveSession(t.Context(), sessionID, false, ops.Scope{})
	check(t, err)
	h.a, err = start(t.Context(), h.broker, siteOf(false), func() {}, h.a.timing)
	check(t, err)
	h.expect("")
}

func TestTurningItOffLeavesNothing(t *testing.T) {
	h := newHouse(t, siteOf(false, "a"))
	h.read("a", number("t", ""))
	h.expect("A/T")
	h.boot(Site{})
	h.connect()
	eventually(t, func() string {
		remembers, err := Remembers(t.Context(), h.broker)
		retained := 0
		check(t, h.broker.VisitRetained(t.Context(), "#", "", func(edge.Delivery) bool { retained++; return true }))
		h.mu.Lock()
		defer h.mu.Unlock()
		return fmt.Sprint(remembers, err, retained, len(h.registry))
	}, "false <nil> 0 0")
}

func TestADeviceComesBackAfterHomeAssistantBlankedIt(t *testing.T) {
	site := siteOf(false, "a")
	h := newHouse(t, site)
	h.read("a", number("t", ""), number("noise", ""))
	h.expect("A/Noise, A/T")
	h.say(retained(site.topic(site.deviceID(SourceID{Port: "a"}, "")), nil))
	eventually(t, func() string {
		h.read("a", number("t", ""))
		return h.entities()
	}, "A/T")
}

func TestWhatADeviceCanMakeUpIsBounded(t *testing.T) {
	site := siteOf(false, "a")
	site.Sources[0].Instances = "id"
	h := newHouse(t, site)
	for i := range 2 * sourceFieldsMax {
		h.a.Observe(SourceID{Port: "a"}, fmt.Sprint(i/(deviceFieldsMax+50)), []Field{number(fmt.Sprintf("%0*d", nameBytesMax, i), "")})
	}
	count := func() string { return fmt.Sprint(strings.Count(h.entities(), "/")) }
	eventually(t, count, fmt.Sprint(sourceFieldsMax))
	if !slices.ContainsFunc(h.broker.Alarms(), func(a edge.Alarm) bool { return a.Name == fullAlarm }) {
		t.Errorf("the alarms are %v", h.broker.Alarms())
	}
	h.boot(siteOf(false))
	h.connect()
	eventually(t, count, "0")
}
