package bridge

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/printable"
)

// A warning is the alarm bridge/NAME/WARNING, and a line in the bridge's status.
type warning string

const (
	warnBatchTopic    warning = "batch-topic"
	warnBudget        warning = "budget"
	warnQuota         warning = "quota"
	warnDeadLetters   warning = "dead-letters"
	warnHangUps       warning = "hang-ups"
	warnInbound       warning = "inbound"
	warnSubscriptions warning = "subscriptions"
)

const budgetSpent = "max_bytes_per_day is spent: only priority rules are sent until midnight UTC"

// A tracker holds what a bridge's goroutines have to say about it. It outlives
// changes to the bridge's settings.
type tracker struct {
	broker *edge.Broker
	log    *slog.Logger
	meter  *upstream.Meter
	name   string    // of its status topic, and the start of its alarms'
	epoch  time.Time // the zero of the broker's clock

	changed chan struct{} // there is news to publish at once
	traffic chan struct{} // the counts are moving

	mu           sync.Mutex
	status       Status
	past         spool.History
	warnings     map[warning]string
	paced        uint64 // MessagesSent without status messages
	older, newer sample // span the last few seconds, however often the status is read
}

type sample struct {
	at    time.Time
	sent  uint64
	depth int64
}

func newTracker(broker *edge.Broker, log *slog.Logger, name string, saved spool.State) *tracker {
	mark, _ := broker.Mark(context.Background()) // fails only once the broker has stopped
	return &tracker{
		broker: broker, log: logs.Throttle(log.With("bridge", name), 10, time.Hour), meter: upstream.NewMeter(saved.Used),
		name: "bridge/" + name, epoch: time.Now().Add(-mark),
		changed: make(chan struct{}, 1), traffic: make(chan struct{}, 1),
		status: Status{Name: name}, past: saved.History, warnings: map[warning]string{},
	}
}

// mark returns a time on the broker's clock, which runs on through restarts.
func (t *tracker) mark(at time.Time) time.Duration { return max(at.Sub(t.epoch), 1) }

// timeOf returns the time of a mark by the wall clock as it is now.
func (t *tracker) timeOf(ctx context.Context, mark time.Duration) time.Time {
	if mark == 0 {
		return time.Time{}
	}
	ago, _ := t.broker.Since(ctx, mark) // at worst it lacks the time with the power off
	return time.Now().Add(-ago).UTC().Round(time.Second)
}

// read returns copies.
func (t *tracker) read() (Status, spool.History) {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	status.URLs = slices.Clone(status.URLs)
	status.Warnings = slices.Sorted(maps.Values(t.warnings))
	return status, t.past
}

// rates returns messages sent, and the spool's shrinking, per second.
func (t *tracker) rates(depth int64) (sendRate, shrinkRate float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := sample{time.Now(), t.paced, depth}
	if now.at.Sub(t.newer.at) >= busyInterval {
		t.older, t.newer = t.newer, now
	}
	if t.older.at.IsZero() {
		return 0, 0
	}
	elapsed := now.at.Sub(t.older.at).Seconds()
	return float64(now.sent-t.older.sent) / elapsed, float64(t.older.depth-depth) / elapsed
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
	s.Since, s.Connected = time.Now(), s.State != Connecting && s.State != Down
	if s.Connected {
		t.past.DownSince = 0
	} else if t.past.DownSince == 0 {
		t.past.DownSince = t.mark(s.Since)
	}
	if s.State == Up {
		t.log.Info("bridge is up", "url", s.URL, "protocol", s.Protocol)
	} else if s.State != Connecting {
		t.log.Warn("bridge is "+string(s.State), "url", s.URL, "cause", s.Cause)
	}
}

func (t *tracker) setConnecting(endpoints []upstream.Endpoint) {
	t.update(func(s *Status) {
		s.URLs, t.older, t.newer = nil, sample{}, sample{}
		for i := range endpoints {
			s.URLs = append(s.URLs, URLStatus{URL: endpoints[i].String()})
		}
		s.State, s.Cause, s.URL = Connecting, "", s.URLs[0].URL
	})
}

// setConnection describes a new connection, which may yet have to prove itself.
func (t *tracker) setConnection(endpoint int, c *upstream.Conn, sessionKept time.Duration) {
	t.update(func(s *Status) {
		s.URL, s.Fallback, s.Protocol, s.TLSResumed = s.URLs[endpoint].URL, endpoint > 0, c.Version.String(), c.Resumed
		s.UpstreamSessionSeconds = seconds(sessionKept)
		s.URLs[endpoint].Cause = ""
		s.Connects++
	})
}

func (t *tracker) setDown(endpoint int, cause string) {
	t.update(func(s *Status) {
		s.State, s.Cause, s.URL, s.URLs[endpoint].Cause = Down, cause, s.URLs[endpoint].URL, cause
	})
}

func (t *tracker) setContact(url string, at time.Time) {
	t.update(func(s *Status) {
		contacts := map[string]time.Duration{}
		for _, u := range s.URLs {
			contacts[u.URL] = t.past.Contacts[u.URL]
		}
		contacts[url] = t.mark(at)
		t.past.Contacts = contacts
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

func (t *tracker) countSent(o *outbound) {
	t.update(func(s *Status) {
		if o.batched {
			s.BatchesSent++
		}
		for _, m := range o.messages {
			n := uint64(1 + len(o.sealed))
			if m.window != nil {
				n = uint64(m.window.Summary.Count)
			}
			if s.MessagesSent += n; !isStatus(m.Topic) {
				t.paced += n
			}
		}
		t.past.LastDelivery = t.mark(time.Now())
	})
	t.noteTraffic(o.first().Topic)
}

func (t *tracker) countReceived() {
	t.update(func(s *Status) { s.MessagesReceived++ })
	poke(t.traffic)
}

// countDrop tells of an inbound message that is lost.
func (t *tracker) countDrop(reason, detail string) {
	t.update(func(*Status) {
		dropped := map[string]uint64{reason: 1}
		spool.AddCounts(dropped, t.past.Dropped)
		t.past.Dropped = dropped
	})
	poke(t.traffic)
	detail = printable.Prefix(detail, 300)
	t.broker.ReportLoss("$"+t.name, "an inbound message: "+detail)
	t.log.Warn("dropped an inbound message", "cause", detail)
}

func (t *tracker) noteDeadLetter(topic, reason string) {
	t.log.Warn("set a message aside as a dead letter", logs.Text("topic", topic), "reason", reason)
	t.warn(warnDeadLetters, t.deadLettersWarning())
}

func (t *tracker) deadLettersWarning() string {
	return "the upstream would not take some messages; 'limpet bridge dead-letters list " + strings.TrimPrefix(t.name, "bridge/") +
		"' says why; mend the cause, then retry or clear them"
}
