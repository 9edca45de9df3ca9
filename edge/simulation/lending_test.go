package simulation

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

var (
	largeChore = message{topic: chore.topic, qos: 1, size: 20000}
	hoarding   = edge.Profile{ClientID: "hoarder", Durability: edge.Memory, WhenFull: edge.DropNewest}
	tiny       = edge.Profile{ClientID: "small", MaxQueuedBytes: 500}
)

// crampedScene has little enough memory for hoard.
func crampedScene(t *testing.T, profiles ...edge.Profile) scene {
	return newScene(t, func(s *edge.Settings) {
		s.Limits.MaxMemory, s.Sessions.Profiles = 4<<20, append([]edge.Profile{hoarding}, profiles...)
	})
}

// hoard puts all the memory that is not kept for light users in one queue.
func (s scene) hoard() (hoarder *client) {
	hoarder = s.absentee("hoarder", "rare/#")
	s.online("source", fleeting).publish(500, message{topic: "rare/a", qos: 1, size: 8000})
	return hoarder
}

func TestWithLittleMemoryAMemberThatIsNeverIdleStillGetsChores(t *testing.T) {
	s := crampedScene(t)
	s.hoard()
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
	s := crampedScene(t)
	hoarder := s.hoard()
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
	s := crampedScene(t)
	s.hoard()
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
	s := crampedScene(t, tiny)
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

func TestWhatIsLentPastTheBudgetIsGivenBack(t *testing.T) {
	for name, waited := range map[string]bool{"live": false, "from the backlog": true} {
		t.Run(name, func(t *testing.T) {
			s, brief := crampedScene(t), lasting
			brief.expiry = 60
			steady, failing, panel := s.absentee("steady", sharedFilter), s.online("failing", brief), s.online("panel", fleeting)
			failing.withhold = true
			failing.subscribe("data/#", 1)
			panel.publish(3, message{topic: "data/a", qos: 1, size: 8000})
			s.hoard()
			if !waited {
				failing.subscribe(sharedFilter, 1)
			}
			sent := panel.publish(5, largeChore)
			failing.subscribe(sharedFilter, 1)
			s.rest()
			failing.leave()
			s.run(2 * time.Minute)
			steady.connect()
			s.rest()
			s.expect(len(undone(sent, []*client{steady})) == 0, "of %v, the other member got %v", sent, steady.received)
		})
	}
}

func TestAbsentMemberIsLentNoMoreThanItHasRoomFor(t *testing.T) {
	s := crampedScene(t, tiny, edge.Profile{ClientID: "big", MaxQueuedBytes: 100 << 10})
	big, panel := s.absentee("big", sharedFilter), s.online("panel", fleeting)
	s.subscriber("small", sharedFilter)
	sent := panel.publish(50, largeChore)
	s.rest()
	big.connect()
	s.rest()
	s.expectMessages(big.received, sent)
}

func TestGroupGoesOnWhenAnAbsentMemberHasRoomAgain(t *testing.T) {
	s := crampedScene(t, tiny, edge.Profile{ClientID: "away", MaxQueuedBytes: 30000})
	s.absentee("away", sharedFilter)
	small, panel := s.subscriber("small", sharedFilter), s.online("panel", fleeting)
	perishable := largeChore
	perishable.expiry = 30
	panel.publish(1, perishable)
	panel.publish(1, largeChore)
	sent := panel.publish(5, chore)
	s.rest()
	s.expectMessages(small.received, nil)
	s.run(time.Minute)
	s.expectMessages(small.received, sent)
}

func TestHungMembersLockOutNobody(t *testing.T) {
	for name, h := range map[string]habits{"clean": fleeting, "persistent": lasting} {
		t.Run(name, func(t *testing.T) {
			s := crampedScene(t)
			regular, panel := s.absentee("regular", sharedFilter), s.online("panel", fleeting)
			crew := make([]*client, 100)
			for i := range crew {
				crew[i] = s.online(fmt.Sprint("hung", i), h)
				crew[i].withhold = true
				crew[i].subscribe(sharedFilter, 1)
			}
			s.hoard()
			sent := panel.publish(len(crew), largeChore)
			s.rest()
			s.online("newcomer", fleeting)
			for _, hung := range crew {
				hung.leave()
			}
			regular.connect()
			s.await("the chores", func() bool { return len(regular.received) == len(sent) })
		})
	}
}

func TestChoresTooLargeForTheBudgetGoOutOneAtATime(t *testing.T) {
	s := crampedScene(t)
	crew := []*client{s.absentee("a", sharedFilter), s.absentee("b", sharedFilter), s.absentee("c", sharedFilter)}
	sent := s.online("panel", fleeting).publish(9, message{topic: chore.topic, qos: 1, size: 600 << 10})
	s.hoard()
	for _, worker := range crew {
		worker.acksDue = s.now + time.Minute
		worker.connect()
	}
	s.rest()
	s.expect(len(undone(sent, crew)) == len(sent)-1, "not out yet: %v", undone(sent, crew))
	s.await("the chores", func() bool { return len(undone(sent, crew)) == 0 })
}

func TestSharedSubscriptionCannotUpgradeQoS0(t *testing.T) {
	s := newScene(t, defaults)
	app := ask(s.world, func(ctx context.Context) (*edge.Client, error) {
		return s.broker.OpenClient(ctx, edge.ClientOptions{ID: "$app"})
	})
	refusal := ask(s.world, func(ctx context.Context) (error, error) {
		return app.SetSubscriptions(ctx, []edge.Subscription{{Filter: sharedFilter, QoS: 1, Upgrade: true}}), nil
	})
	s.expect(errors.Is(refusal, edge.ErrInvalid), "the answer is %v", refusal)
}
