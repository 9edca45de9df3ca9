package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// scene is a world with a sound disk and network, for a test to direct. The
// model watches here too.
type scene struct {
	*world
	t *testing.T
}

var (
	lasting  = habits{version: mqtt.V5, expiry: forever, window: 1}
	fleeting = habits{version: mqtt.V5, window: 1}
	hasty    = habits{version: mqtt.V5, window: 200}
)

func defaults(*edge.Settings) {}

func newScene(t *testing.T, change func(*edge.Settings)) scene {
	settings := edge.DefaultSettings()
	change(&settings)
	s := scene{newWorld(1, settings, func(err error) { t.Fatal(err) }), t}
	s.disk.mount()
	t.Cleanup(s.disk.unmount)
	s.disk.syncTime = 10 * ms
	s.start()
	return s
}

func (s scene) online(id string, h habits) *client {
	c := s.newClient(id, h)
	c.connect()
	return c
}

func (s scene) subscriber(id, filter string) *client {
	c := s.online(id, lasting)
	c.subscribe(filter, 1)
	return c
}

// absentee returns a subscriber that has left.
func (s scene) absentee(id, filter string) *client {
	c := s.subscriber(id, filter)
	c.leave()
	s.run(ms)
	return c
}

// publish sends n messages like m, and returns them once all have an answer.
func (c *client) publish(n int, m message) []*message {
	sent := make([]*message, n)
	for i := range sent {
		sent[i] = c.post(m)
	}
	c.await("the answers to "+c.id, c.idle)
	return sent
}

// collect connects, and returns what the session had queued.
func (s scene) collect(c *client) []*message {
	c.received = nil
	c.connect()
	for deadline := s.now + time.Minute; s.backlog(c).Messages > 0; s.run(20 * ms) {
		s.expect(s.now < deadline, "the backlog of %s does not drain: %+v", c.id, s.backlog(c))
	}
	return c.received
}

// rest lets the broker finish all that it has put off.
func (s scene) rest() { s.run(10 * time.Second) }

// restartAfter is a power cut that lasts for d.
func (s scene) restartAfter(d time.Duration) {
	s.powerCut()
	s.run(d + ms)
	s.start()
}

func (s scene) stats() store.Stats             { return core.Within(s.broker).Store().Stats() }
func (s scene) backlog(c *client) edge.Backlog { return s.backlogs()[c.id] }

// states returns the alarms that end with their cause.
func (s scene) states() []edge.Alarm {
	return slices.DeleteFunc(s.broker.Alarms(), func(a edge.Alarm) bool { return a.Clearable })
}

func (s scene) hasSession(c *client) bool {
	_, found := s.backlogs()[c.id]
	return found
}

// syncsFor returns how many syncs do causes, those that follow later included.
func (s scene) syncsFor(do func()) int {
	s.rest()
	before := s.disk.syncs
	do()
	s.rest()
	return s.disk.syncs - before
}

func (s scene) expect(ok bool, format string, args ...any) {
	if s.t.Helper(); !ok {
		s.t.Fatalf(format, args...)
	}
}

func (s scene) expectMessages(got, want []*message) {
	s.t.Helper()
	s.expect(slices.Equal(got, want), "got %d messages, want %d:\n got %v\nwant %v", len(got), len(want), got[:min(len(got), 20)], want[:min(len(want), 20)])
}

func accepted(sent []*message) []*message {
	return slices.DeleteFunc(slices.Clone(sent), func(m *message) bool { return m.acknowledged == 0 })
}
