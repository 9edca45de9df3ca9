package bridge

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// The warnings of a bridge. Each is also the alarm bridge/NAME/WARNING.
const (
	warnDeadLetters   = "dead-letters"
	warnHangUps       = "hang-ups"
	warnInbound       = "inbound"
	warnSubscriptions = "subscriptions"
)

// logGap is the least time between two lines of a kind that can come in floods.
const logGap = 10 * time.Second

// A board holds what a bridge's goroutines have to say about it. It outlives
// changes to the bridge's settings.
type board struct {
	broker *edge.Broker
	log    *slog.Logger
	name   string // of its status topic, and the start of its alarms'

	changed chan struct{} // there is news to publish at once
	traffic chan struct{} // the counts are moving

	mu       sync.Mutex
	status   Status
	paced    uint64 // MessagesSent without status messages
	warnings map[string]string
	logged   map[string]time.Time
}

func newBoard(broker *edge.Broker, log *slog.Logger, name string) *board {
	return &board{
		broker: broker, log: log.With("bridge", name), name: "bridge/" + name,
		changed: make(chan struct{}, 1), traffic: make(chan struct{}, 1),
		status:   Status{Name: name, Dropped: map[string]uint64{}},
		warnings: map[string]string{}, logged: map[string]time.Time{},
	}
}

// read returns a copy of the status, and the count that its rate is measured by.
func (b *board) read() (status Status, paced uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	status = b.status
	status.Dropped = maps.Clone(status.Dropped)
	status.Warnings = slices.Sorted(maps.Values(b.warnings))
	return status, b.paced
}

// show changes the state, and reports whether that is news. The caller holds mu.
func (b *board) show(state State, cause string) bool {
	s := &b.status
	news := s.State != state || s.Cause != cause
	if s.State != state {
		s.Since = time.Now()
	}
	s.State, s.Cause, s.Connected = state, cause, state != Connecting && state != Down
	if !s.Connected {
		s.Protocol = ""
	}
	if news {
		poke(b.changed)
	}
	return news
}

func (b *board) setConnecting(url string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.URL = url
	b.show(Connecting, "")
}

func (b *board) setUp(url, protocol string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.URL, b.status.Protocol = url, protocol
	b.status.Connects++
	b.show(Up, "")
	b.log.Info("bridge is up", "url", url, "protocol", protocol)
}

func (b *board) setDown(url, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasDown := b.status.State == Down
	b.status.URL = url
	if b.show(Down, cause) && (!wasDown || b.mayLog("down", time.Hour)) {
		b.log.Warn("bridge is down", "url", url, "cause", cause)
	}
}

// setState is for changes while the bridge is connected.
func (b *board) setState(state State, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.show(state, cause) && state != Up && b.mayLog(string(state), logGap) {
		b.log.Warn("bridge is "+string(state), "cause", cause)
	}
}

// mayLog spaces the lines of one kind. The caller holds mu.
func (b *board) mayLog(kind string, gap time.Duration) bool {
	if last, ok := b.logged[kind]; ok && time.Since(last) < gap {
		return false
	}
	b.logged[kind] = time.Now()
	return true
}

func (b *board) warn(kind, message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.warnings[kind] != message {
		b.warnings[kind] = message
		b.broker.RaiseAlarm(b.name+"/"+kind, message)
		poke(b.changed)
	}
}

func (b *board) clearWarning(kind string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, raised := b.warnings[kind]; raised {
		delete(b.warnings, kind)
		b.broker.ClearAlarm(b.name + "/" + kind)
		poke(b.changed)
	}
}

func (b *board) clearWarnings() {
	for _, kind := range [...]string{warnDeadLetters, warnHangUps, warnInbound, warnSubscriptions} {
		b.clearWarning(kind)
	}
}

// isStatus tells the messages that are not counted as traffic. If they were, a
// bridge that forwards its own status would never fall idle.
func isStatus(topic string) bool { return strings.HasPrefix(topic, "$SYS/") }

// noteTraffic asks for a fresh status soon.
func (b *board) noteTraffic(topic string) {
	if !isStatus(topic) {
		poke(b.traffic)
	}
}

func (b *board) countSent(topic string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.MessagesSent++
	if !isStatus(topic) {
		b.paced++
		poke(b.traffic)
	}
}

func (b *board) countReceived() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.MessagesReceived++
	poke(b.traffic)
}

func (b *board) countDrop(reason, detail string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.Dropped[reason]++
	poke(b.traffic)
	if b.mayLog(reason, logGap) {
		b.log.Warn("dropped an inbound message", "cause", printable(detail))
	}
}

func (b *board) noteDeadLetter(topic, reason string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.noteTraffic(topic)
	if b.mayLog("dead letter", logGap) {
		b.log.Warn("set a message aside as a dead letter", "topic", topic, "reason", reason)
		poke(b.changed)
	}
}
