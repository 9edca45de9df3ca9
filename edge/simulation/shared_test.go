package simulation

import (
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

var (
	chore  = message{topic: sharedPrefix + "chore", qos: 1}
	secret = message{topic: sharedPrefix + "secret", qos: 1}
)

func TestMovedMessageIsNotRepeatedAfterOneLeftOut(t *testing.T) {
	s := newScene(t, defaults)
	worker, panel := s.absentee("worker", sharedFilter), s.online("panel", fleeting)
	panel.publish(1, chore)
	s.rest()
	worker.connect()
	s.run(50 * ms)
	last := panel.publish(1, chore)[0]
	s.expect(len(worker.received) == 2, "the worker got %v", worker.received)
	s.restartAfter(0)
	worker.connect()
	s.rest()
	s.expect(worker.received[len(worker.received)-1] == last, "the worker got %v", worker.received)
}

func TestQoS2ThatACleanMemberGotGoesToNoOther(t *testing.T) {
	s := newScene(t, defaults)
	regular, casual := s.online("regular", lasting), s.online("casual", fleeting)
	regular.subscribe(sharedFilter, 2)
	regular.leave()
	s.rest()
	sent := s.online("panel", fleeting).publish(5, message{topic: chore.topic, qos: 2})
	s.rest()
	casual.subscribe(sharedFilter, 2)
	s.await("the chores", func() bool { return len(casual.received) == len(sent) })
	s.restartAfter(0)
	regular.connect()
	s.rest()
	s.expectMessages(regular.received, nil)
}

func TestWhatNoOnlineMemberMayReadHoldsUpNothing(t *testing.T) {
	for name, returnsTo := range map[string]edge.Gate{"nor may the other": embargo(secret.topic), "the other may": edge.Anyone{}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, defaults)
			s.guard(embargo(secret.topic))
			away, worker, panel := s.absentee("away", sharedFilter), s.subscriber("worker", sharedFilter), s.online("panel", fleeting)
			kept, sent := panel.publish(1, secret), panel.publish(5, chore)
			s.rest()
			s.expectMessages(worker.received, sent)

			s.restartAfter(0)
			s.guard(returnsTo)
			if got := s.collect(away); returnsTo == (edge.Anyone{}) {
				s.expectMessages(got, kept)
			} else {
				s.expect(len(got) == 0 && s.backlog(away).Dropped["denied"] == 1, "got %v, and %+v", got, s.backlog(away))
			}
		})
	}
}

func TestWhatNoOnlineMemberMayReadWaitsWithTheMostLastingOne(t *testing.T) {
	s := newScene(t, func(s *edge.Settings) {
		s.Sessions.Profiles = []edge.Profile{{ClientID: "volatile", Durability: edge.Memory}, {ClientID: "brief", MaxExpiry: time.Minute}}
	})
	s.guard(embargo(secret.topic))
	s.absentee("brief", sharedFilter)
	steady := s.absentee("steady", sharedFilter)
	s.absentee("volatile", sharedFilter)
	s.subscriber("worker", sharedFilter)
	sent := s.online("panel", fleeting).publish(3, secret)
	s.run(2 * time.Minute)
	s.restartAfter(0)
	s.guard(edge.Anyone{})
	s.expectMessages(s.collect(steady), sent)
}

func TestWhatNoMemberCanTakeHoldsUpAGroupOnlyUntilItExpires(t *testing.T) {
	s := newScene(t, func(s *edge.Settings) {
		s.Sessions.Profiles = []edge.Profile{{ClientID: "away", MaxQueuedBytes: 1500, WhenFull: edge.DropNewest}}
	})
	s.guard(embargo(secret.topic))
	s.absentee("away", sharedFilter)
	worker, panel := s.subscriber("worker", sharedFilter), s.online("panel", fleeting)
	panel.publish(1, message{topic: secret.topic, qos: 1, size: 1000})
	panel.publish(1, message{topic: secret.topic, qos: 1, size: 1000, expiry: 5})
	sent := panel.publish(5, chore)
	s.rest()
	s.expectMessages(worker.received, sent)
}

func TestGroupIsAsDurableAsItsSafestMember(t *testing.T) {
	for _, others := range []edge.Durability{edge.Async, edge.Memory} {
		t.Run(others.String(), func(t *testing.T) {
			s := newScene(t, func(s *edge.Settings) {
				s.Storage.Durability, s.Sessions.Profiles = others, []edge.Profile{{ClientID: "worker", Durability: edge.Sync}}
			})
			s.absentee("apprentice", sharedFilter)
			worker, panel := s.absentee("worker", sharedFilter), s.newClient("panel", fleeting)
			var sent []*message
			for range 2 { // The second time, with the group as recovery found it.
				panel.connect()
				sent = append(sent, panel.publish(1, chore)...)
				s.restartAfter(0)
			}
			worker.connect()
			s.rest()
			s.expectMessages(worker.received, sent)

			s.configure(func(s *edge.Settings) { s.Storage.Durability, s.Sessions.Profiles = edge.Memory, nil })
			worker.leave()
			panel.connect()
			s.expect(s.syncsFor(func() { panel.publish(1, chore) }) == 0, "the group is stored, though no member is")
		})
	}
}

// Handing a message to a member logs it again, so this drain adds before it frees.
func TestSharedSubscriptionDrainsAFullStore(t *testing.T) {
	s := smallStore(t, edge.Reject)
	worker := s.absentee("worker", sharedFilter)
	worker.ackTime, worker.receiveMax = 2*time.Second, 20
	queued := accepted(s.online("sensor", hasty).publish(700, message{topic: sharedPrefix + "job", qos: 1, size: bulky.size}))
	s.expect(s.alarmed("storage/full"), "alarms: %v", s.broker.Alarms())
	worker.connect()
	s.await("the jobs", func() bool { return len(worker.received) == len(queued) })
	s.expectMessages(worker.received, queued)
}

func TestHandingOutChoresStaysWithinMaxSize(t *testing.T) {
	s := strictStore(t)
	crew := []*client{s.absentee("a", sharedFilter), s.absentee("b", sharedFilter), s.absentee("c", sharedFilter)}
	queued := s.fillAround(chore.topic)
	for _, worker := range crew {
		worker.acksDue = s.now + time.Minute
		worker.connect()
	}
	s.await("the chores", func() bool { return len(s.model.group.got) == len(queued) })
}

func TestChoresThatCleanMembersGiveBackStayWithinMaxSize(t *testing.T) {
	s := strictStore(t)
	regular := s.absentee("regular", sharedFilter)
	queued := s.fillAround(chore.topic)
	var crew []*client
	for _, id := range []string{"a", "b", "c"} {
		casual := s.online(id, fleeting)
		casual.withhold = true
		casual.subscribe(sharedFilter, 1)
		crew = append(crew, casual)
	}
	s.rest()
	for _, casual := range crew {
		casual.leave()
	}
	s.rest()
	regular.connect()
	s.await("the chores", func() bool { return len(regular.received) == len(queued) })
}

func TestWithNoMemoryABusyGroupHoldsUpNobodyElse(t *testing.T) {
	s := newScene(t, func(s *edge.Settings) { s.Storage.Durability, s.Sessions.MaxInflight = edge.Async, 1 })
	hung, reader, sensor := s.subscriber("hung", sharedFilter), s.subscriber("reader", "data/#"), s.online("sensor", fleeting)
	hung.withhold = true
	sensor.publish(1, chore)
	s.useUpMemory()
	sensor.publish(1, chore)
	s.rest()
	sent := sensor.publish(1, reading)
	s.rest()
	s.expectMessages(reader.received, sent)
}

func TestCleanMemberThatKeepsLeavingDrawsNoBacklogIntoMemory(t *testing.T) {
	s := strictStore(t)
	regular := s.absentee("regular", sharedFilter)
	queued := s.fillAround(chore.topic)
	s.configure(func(settings *edge.Settings) { settings.Sessions.MaxInflight = 20 })
	before := s.broker.Audit().MemoryBytes
	casual := s.newClient("casual", fleeting)
	casual.withhold = true
	for range 40 {
		casual.connect()
		casual.subscribe(sharedFilter, 1)
		s.rest()
		casual.leave()
		s.rest()
	}
	grown := s.broker.Audit().MemoryBytes - before
	s.expect(grown < 100<<10, "a window of 40 KB has left %d bytes in memory", grown)
	regular.connect()
	s.await("the chores", func() bool { return len(regular.received) == len(queued) })
}

func TestHungMembersTakeNoBacklogPastMaxMemory(t *testing.T) {
	const maxMemory = 1 << 20
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = maxMemory })
	regular := s.absentee("regular", sharedFilter)
	sent := s.online("sensor", fleeting).publish(400, message{topic: chore.topic, qos: 1, size: 8000})
	var crew []*client
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		hung := s.online(id, fleeting)
		hung.withhold = true
		crew = append(crew, hung)
	}
	for _, hung := range crew {
		hung.subscribe(sharedFilter, 1)
	}
	s.rest()
	used := s.broker.Audit().MemoryBytes
	s.expect(used <= maxMemory, "%d bytes are in memory", used)
	regular.connect()
	s.rest()
	s.expect(len(regular.received) > len(sent)/2, "the member that works got %d of %d", len(regular.received), len(sent))
	for _, hung := range crew {
		hung.leave()
	}
	s.await("the chores", func() bool { return len(regular.received) == len(sent) })
}

func TestMoreIsGivenBackDurablyThanPublishersMayHaveWaiting(t *testing.T) {
	brief := lasting
	brief.expiry = 60
	for name, habits := range map[string]habits{"clean": fleeting, "persistent": brief} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 1 << 20 })
			regular := s.absentee("regular", sharedFilter)
			sent := s.online("sensor", fleeting).publish(60, message{topic: chore.topic, qos: 1, size: 8000})
			failing := s.online("failing", habits)
			failing.withhold = true
			failing.subscribe(sharedFilter, 1)
			s.rest()
			failing.leave()
			s.run(2 * time.Minute)
			s.restartAfter(0)
			regular.connect()
			s.await("the chores", func() bool { return len(regular.received) == len(sent) })
		})
	}
}
