package bridge

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/logs"
)

// A warning is the alarm bridge/NAME/WARNING, and a line in the bridge's status.
type warning string

const (
	warnDeadLetters   warning = "dead-letters"
	warnHangUps       warning = "hang-ups"
	warnInbound       warning = "inbound"
	warnSubscriptions warning = "subscriptions"
)

// A tracker holds what a bridge's goroutines have to say about it. It outlives
// changes to the bridge's settings.
type tracker struct {
	broker *edge.Broker
	log    *slog.Logger
	name   string // of its status topic, and the start of its alarms'

	changed chan struct{} // there is news to publish at once
	traffic chan struct{} // the counts are moving

	mu       sync.Mutex
	status   Status
	urls     []string
	paced    uint64 // MessagesSent without status messages
	warnings map[warning]string
}

func newTracker(broker *edge.Broker, log *slog.Logger, name string) *tracker {
	return &tracker{
		broker: broker, log: logs.Throttle(log.With("bridge", name), 10, time.Hour), name: "bridge/" + name,
		changed: make(chan struct{}, 1), traffic: make(chan struct{}, 1),
		status: Status{Name: name, Dropped: map[string]uint64{}}, warnings: map[warning]string{},
	}
}

// read returns a copy of the status, and the count that its rate is measured by.
func (t *tracker) read() (status Status, paced uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	status = t.status
	status.Dropped = maps.Clone(status.Dropped)
	status.Warnings = slices.Sorted(maps.Values(t.warnings))
	return status, t.paced
}

// update changes the status, and tells of a new state or cause.
func (t *tracker) update(change func(*Status)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &t.status
	state, cause := s.State, s.Cause
	if change(s); s.State == state && s.Cause == cause {
		return
	}
	poke(t.changed)
	if s.State == state {
		return
	}
	s.Since = time.Now()
	if s.State == Up {
		t.log.Info("bridge is up", "url", s.URL, "protocol", s.Protocol)
	} else if s.State != Connecting {
		t.log.Warn("bridge is "+string(s.State), "url", s.URL, "cause", s.Cause)
	}
}

func (t *tracker) setConnecting(endpoints []upstream.Endpoint) {
	t.update(func(s *Status) {
		t.urls = nil
		for i := range endpoints {
			t.urls = append(t.urls, endpoints[i].String())
		}
		s.State, s.Cause, s.URL, s.Connected, s.Protocol = Connecting, "", t.urls[0], false, ""
	})
}

func (t *tracker) setUp(endpoint int, protocol string) {
	t.update(func(s *Status) {
		s.State, s.Cause, s.URL, s.Connected, s.Protocol = Up, "", t.urls[endpoint], true, protocol
		s.Connects++
	})
}

func (t *tracker) setDown(endpoint int, cause string) {
	t.update(func(s *Status) {
		s.State, s.Cause, s.URL, s.Connected, s.Protocol = Down, cause, t.urls[endpoint], false, ""
	})
}

// warn raises a warning, or ends it if there is no message.
func (t *tracker) warn(kind warning, message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch alarm := t.name + "/" + string(kind); message {
	case t.warnings[kind]:
		return
	case "":
		delete(t.warnings, kind)
		t.broker.ClearAlarm(alarm)
	default:
		t.warnings[kind] = message
		t.broker.RaiseAlarm(alarm, message)
	}
	poke(t.changed)
}

func (t *tracker) clearWarnings() {
	t.mu.Lock()
	raised := slices.Collect(maps.Keys(t.warnings))
	t.mu.Unlock()
	for _, kind := range raised {
		t.warn(kind, "")
	}
}

// isStatus tells the messages that are not counted as traffic. If they were, a
// bridge that forwards its own status would never fall idle.
func isStatus(topic string) bool { return strings.HasPrefix(topic, "$SYS/") }

// noteTraffic asks for a fresh status soon.
func (t *tracker) noteTraffic(topic string) {
	if !isStatus(topic) {
		poke(t.traffic)
	}
}

func (t *tracker) countSent(topic string) {
	t.update(func(s *Status) {
		if s.MessagesSent++; !isStatus(topic) {
			t.paced++
		}
	})
	t.noteTraffic(topic)
}

func (t *tracker) countReceived() {
	t.update(func(s *Status) { s.MessagesReceived++ })
	poke(t.traffic)
}

func (t *tracker) countDrop(reason, detail string) {
	t.update(func(s *Status) { s.Dropped[reason]++ })
	poke(t.traffic)
	t.log.Warn("dropped an inbound message", logs.Text("cause", detail))
}
