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

// Each few chores lie among so much else that their old copies are never reclaimed.
func TestHandingOutChoresStaysWithinMaxSize(t *testing.T) {
	s := newScene(t, func(s *edge.Settings) {
		s.Storage.MaxSize, s.Sessions.WhenFull, s.Sessions.MaxInflight = 8<<20, edge.Reject, 1000
	})
	s.absentee("historian", "data/#")
	crew := []*client{s.absentee("a", sharedFilter), s.absentee("b", sharedFilter), s.absentee("c", sharedFilter)}
	sensor := s.online("sensor", hasty)
	var queued []*message
	for range 700 {
		sensor.publish(5, message{topic: "data/a", qos: 1, size: 2000})
		queued = append(queued, accepted(sensor.publish(1, message{topic: chore.topic, qos: 1, size: 2000}))...)
	}
	s.expect(s.alarmed("storage/full"), "alarms: %v", s.broker.Alarms())
	s.disk.watchSize = true
	for _, worker := range crew {
		worker.acksDue = s.now + time.Minute
		worker.connect()
	}
	s.await("the chores", func() bool { return len(s.model.group.got) == len(queued) })
}
