package simulation

import (
	"math"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

var (
	order     = message{topic: "data/a", qos: 2}
	bulkOrder = message{topic: "data/bulk", qos: 2, size: 2000}
)

// embargo lets anyone in, and nobody read one topic.
type embargo string

func (e embargo) Admit(login edge.Login) (edge.Principal, error) {
	return e.Renew(edge.Principal{ClientID: login.ClientID})
}

func (e embargo) Renew(pass edge.Principal) (edge.Principal, error) {
	pass.Access = e
	return pass, nil
}

func (e embargo) MayReceive(topic []byte) bool       { return string(topic) != string(e) }
func (e embargo) MayReceiveQueued(topic []byte) bool { return e.MayReceive(topic) }
func (embargo) MayPublish([]byte) bool               { return true }
func (embargo) MayReceiveSome(string) bool           { return true }
func (embargo) MaySubscribe(string) bool             { return true }

func (s scene) guard(gate edge.Authenticator) {
	s.configure(func(s *edge.Settings) { s.Authenticators = map[string]edge.Authenticator{listener: gate} })
}

// obstacle keeps bulkOrder from a reader that is away, until it is lifted.
type obstacle struct {
	reason      string
	raise, lift func(scene, *client)
}

var obstacles = []obstacle{
	{"denied", func(s scene, _ *client) { s.guard(embargo(bulkOrder.topic)) }, func(s scene, _ *client) { s.guard(anyone) }},
	{"too_large", func(_ scene, c *client) { c.maxPacketSize = 1000 }, func(_ scene, c *client) { c.maxPacketSize = 0 }},
}

// exactAbsentee is an absentee that subscribed at QoS 2.
func (s scene) exactAbsentee() *client {
	c := s.online("reader", lasting)
	c.subscribe("data/#", 2)
	c.leave()
	s.run(ms)
	return c
}

// peek connects for long enough that the queued messages get their packet ids,
// but not for the commit that would let them go out.
func (s scene) peek(c *client) {
	s.rest()
	s.disk.stalledUntil = s.now + 100*ms
	c.connect()
	s.run(50 * ms)
	c.leave()
	s.rest()
	s.expect(len(c.received) == 0, "%s got %v", c.id, c.received)
}

// Recovery must take each QoS 2 packet id that it finds for one that was sent.
// So it must not find one that was passed over.
func TestSkippedQoS2StaysSkippedThroughAPowerCut(t *testing.T) {
	t.Parallel()
	expiry := obstacle{"expired", func(s scene, _ *client) { s.run(time.Minute) }, func(scene, *client) {}}
	for _, o := range append([]obstacle{expiry}, obstacles...) {
		t.Run(o.reason, func(t *testing.T) {
			s := newScene(t, func(s *edge.Settings) { s.Topics = []edge.TopicRule{{Filter: bulkOrder.topic, TTL: time.Minute}} })
			reader, panel := s.exactAbsentee(), s.online("panel", fleeting)
			first := panel.publish(1, order)[0]
			panel.publish(1, bulkOrder)
			last := panel.publish(1, order)[0]
			s.peek(reader)
			o.raise(s, reader)

			reader.withhold = true // Or its answers would bring on a commit.
			reader.connect()
			s.await("the last order", func() bool { return len(reader.received) == 2 })
			s.expect(s.backlog(reader).Dropped[o.reason] == 1, "not skipped: %+v", s.backlog(reader))
			s.restartAfter(0)

			o.lift(s, reader)
			reader.withhold = false
			reader.connect()
			s.rest()
			s.expectMessages(reader.received, []*message{first, last})
			s.expect(s.backlog(reader).Messages == 0 && len(reader.held) == 0, "left: %+v, and ids %v", s.backlog(reader), reader.held)
		})
	}
}

func TestWhatExpiresAsItWaitsForItsPacketIDIsNotSent(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	reader, panel := s.exactAbsentee(), s.online("panel", fleeting)
	kept := panel.publish(1, order)
	for _, qos := range []byte{1, 2} {
		panel.publish(1, message{topic: order.topic, qos: qos, expiry: 15})
	}
	s.rest()
	s.disk.stalledUntil = s.now + time.Minute
	reader.connect()
	s.run(2 * time.Minute)
	s.expectMessages(reader.received, kept)
	s.expect(s.backlog(reader).Dropped["expired"] == 2, "counted: %+v", s.backlog(reader))
}

// If the cut brought the session back without an id that the client holds, the
// client would take the next message with that id for a repeat.
func TestSessionThatLeavesTheDiskUsesNoPacketIDUntilItHas(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	reader, panel := s.exactAbsentee(), s.online("panel", fleeting)
	reader.withhold = true
	reader.connect()
	s.rest()
	s.disk.jobTime = time.Hour // So that no commit gets anywhere.
	s.configure(func(s *edge.Settings) {
		s.Sessions.Profiles = []edge.Profile{{ClientID: reader.id, Durability: edge.Memory}}
	})
	panel.publish(1, order)
	s.run(50 * ms)
	s.disk.jobTime, s.settings.Sessions.Profiles = 0, nil
	s.restartAfter(0)

	reader.withhold, reader.received = false, nil
	reader.connect()
	panel.connect()
	sent := panel.publish(1, order)
	s.rest()
	s.expectMessages(reader.received, sent)
}

func TestQoS2KeepsItsPacketIDsAsTheyWrapThroughAPowerCut(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	reader, panel := s.exactAbsentee(), s.online("panel", hasty)
	reader.connect()
	panel.publish(math.MaxUint16-5, message{topic: order.topic, qos: 1})
	s.rest()
	reader.withhold, reader.received = true, nil
	sent := panel.publish(10, order)
	s.rest()
	s.restartAfter(0)
	panel.connect()
	sent = append(sent, panel.publish(30, order)...)
	reader.withhold = false
	reader.connect()
	s.rest()
	s.expectMessages(reader.received, sent)
}

func TestQoS2ThatCannotBeSentCostsNoCommits(t *testing.T) {
	t.Parallel()
	const pairs = 200
	syncsToDrain := func(t *testing.T, between int, o obstacle) int {
		s := newScene(t, defaults)
		reader, panel := s.exactAbsentee(), s.online("panel", fleeting)
		var want []*message
		for range pairs {
			panel.publish(between, bulkOrder)
			want = append(want, panel.publish(1, order)...)
		}
		o.raise(s, reader)
		syncs := s.syncsFor(func() { s.expectMessages(s.collect(reader), want) })
		s.expect(s.backlog(reader).Dropped[o.reason] == uint64(between*pairs), "counted: %+v", s.backlog(reader))
		return syncs
	}
	for _, o := range obstacles {
		t.Run(o.reason, func(t *testing.T) {
			if plain, mixed := syncsToDrain(t, 0, o), syncsToDrain(t, 1, o); mixed > 2*plain {
				t.Errorf("%d syncs to drain the queue, against %d without what is skipped", mixed, plain)
			}
		})
	}
}

// Access lets an absent client's messages be queued, so that it is their delivery that is denied.
func (embargo) Access(edge.Principal) edge.Access { return nil }
