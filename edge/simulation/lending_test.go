package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

var largeChore = message{topic: chore.topic, qos: 1, size: 20000}

// hoardedScene has all the memory that is not kept for light users in one queue.
func hoardedScene(t *testing.T) (s scene, hoarder *client) {
	s = newScene(t, func(s *edge.Settings) {
		s.Limits.MaxMemory = 4 << 20
		s.Sessions.Profiles = []edge.Profile{{ClientID: "hoarder", Durability: edge.Memory, WhenFull: edge.DropNewest}}
	})
	hoarder = s.absentee("hoarder", "rare/#")
	s.online("source", fleeting).publish(500, message{topic: "rare/a", qos: 1, size: 8000})
	return s, hoarder
}

func TestWithLittleMemoryAMemberThatIsNeverIdleStillGetsChores(t *testing.T) {
	s, _ := hoardedScene(t)
	worker, sensor := s.subscriber("worker", sharedFilter), s.online("sensor", hasty)
	worker.subscribe("data/#", 1)
	worker.ackTime = 200 * ms
	worker.leave()
	s.rest()
	sent := s.online("panel", fleeting).publish(50, largeChore)
	sensor.publish(3, reading)
	worker.connect()
	for range 1500 {
		sensor.post(reading)
		s.run(20 * ms)
	}
	missing := undone(sent, []*client{worker})
	s.expect(len(missing) == 0, "%d of %d chores have not gone out", len(missing), len(sent))
}

func TestGroupGoesOnWhenMemoryComesFree(t *testing.T) {
	s, hoarder := hoardedScene(t)
	worker := s.subscriber("worker", sharedFilter)
	worker.withhold = true
	sent := s.online("panel", fleeting).publish(3, message{topic: chore.topic, qos: 1, size: 6000})
	s.rest()
	s.expect(len(worker.received) < len(sent), "memory was not short")
	s.collect(hoarder)
	s.rest()
	s.expectMessages(worker.received, sent)
}

func TestWithLittleMemoryPromptMembersStillSpareTheDisk(t *testing.T) {
	s, _ := hoardedScene(t)
	worker, panel := s.subscriber("worker", sharedFilter), s.online("panel", fleeting)
	syncs := s.syncsFor(func() {
		for range 50 {
			panel.publish(1, largeChore)
			s.run(2 * time.Second)
		}
	})
	s.expect(syncs < 5 && len(worker.received) == 50, "%d syncs for %d chores", syncs, len(worker.received))
}

func TestMemberTooSmallForAChoreIsPassedOver(t *testing.T) {
	s := newScene(t, func(s *edge.Settings) { s.Sessions.Profiles = []edge.Profile{{ClientID: "small", MaxQueuedBytes: 500}} })
	small, panel := s.subscriber("small", sharedFilter), s.online("panel", hasty)
	panel.publish(1, largeChore)
	sent := panel.publish(1, chore)
	s.rest()
	s.expectMessages(small.received, sent)
	dropped := s.broker.Audit().Backlogs[sharedFilter].Dropped
	s.expect(dropped[edge.DropQueueFull.String()] == 1, "the group dropped %v", dropped)

	big := s.subscriber("big", sharedFilter)
	big.ackTime = time.Second
	sent = panel.publish(200, message{topic: chore.topic, qos: 1, size: 1000})
	s.run(time.Minute)
	s.expectMessages(big.received, sent)
}

func TestMemberThatUpgradesQoS0StaysWithinMaxMemory(t *testing.T) {
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 1 << 20 })
	app := ask(s.world, func(ctx context.Context) (*edge.Client, error) {
		return s.broker.OpenClient(ctx, edge.ClientOptions{ID: "$app"})
	})
	ask(s.world, func(ctx context.Context) (bool, error) {
		return true, app.SetSubscriptions(ctx, []edge.Subscription{{Filter: sharedFilter, QoS: 1, Upgrade: true}})
	})
	app.Resume(10)
	s.rest()
	panel := s.online("panel", fleeting)
	for range 1000 {
		panel.post(message{topic: chore.topic, size: 4000})
		s.run(ms)
	}
	used := s.broker.Audit().MemoryBytes
	s.expect(used <= 1<<20 && panel.online, "%d bytes are in memory; the publisher is online: %v", used, panel.online)
}
