package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// heavy is a size that a crampedScene with a hoard can only read past its budget.
const heavy = 200 << 10

func roomForOneHeavy(id string) edge.Profile {
	return edge.Profile{ClientID: id, MaxQueuedBytes: heavy / 2 * 3}
}

// In each case the one online member has room in its window, but cannot take the
// next chore, which could only be read past the budget.
func TestChoreThatNobodyTakesHoldsUpNoOtherBacklog(t *testing.T) {
	for name, obstruct := range map[string]func(s scene, tight *client){
		"its queue is nearly full": func(s scene, tight *client) {
			tight.withhold = true
			tight.connect()
			s.rest()
			tight.subscribe(sharedFilter, 1)
		},
		"its queue is too small": func(s scene, _ *client) { s.subscriber("small", sharedFilter) },
		"it may not read the topic": func(s scene, _ *client) {
			s.guard(embargo(secret.topic))
			s.subscriber("worker", sharedFilter)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := crampedScene(t, tiny, roomForOneHeavy("away"), roomForOneHeavy("tight"))
			away, reader, panel := s.absentee("away", sharedFilter), s.absentee("reader", "data/#"), s.online("panel", fleeting)
			chores := panel.publish(3, message{topic: secret.topic, qos: 1, size: heavy})
			readings := panel.publish(3, message{topic: "data/a", qos: 1, size: heavy})
			tight := s.absentee("tight", "own/#")
			panel.publish(1, message{topic: "own/a", qos: 1, size: heavy})
			s.hoard()
			obstruct(s, tight)
			s.rest()
			s.expectMessages(s.collect(reader), readings)

			s.guard(edge.Anyone{})
			away.connect()
			s.await("the chores", func() bool { return len(undone(chores, s.clients)) == 0 })
		})
	}
}

func TestResentChoreHoldsUpNoOtherBacklog(t *testing.T) {
	s := crampedScene(t)
	hung, reader, panel := s.online("hung", lasting), s.absentee("reader", "data/#"), s.online("panel", fleeting)
	hung.subscribe(sharedFilter, 2)
	hung.withhold = true
	panel.publish(1, message{topic: chore.topic, qos: 2, size: heavy})
	readings := panel.publish(3, message{topic: "data/a", qos: 1, size: heavy})
	s.rest()
	hung.leave()
	s.rest()
	s.hoard()
	hung.connect()
	s.rest()
	s.expectMessages(s.collect(reader), readings)
}

func TestChoreThatAFullStoreLeftWithItsMemberIsGivenBackLater(t *testing.T) {
	s := newScene(t, func(s *edge.Settings) {
		s.Limits.MaxMemory, s.Sessions.Profiles = 4<<20, []edge.Profile{hoarding}
		s.Storage.MaxSize, s.Sessions.WhenFull = 8<<20, edge.Reject
	})
	brief := lasting
	brief.expiry, brief.receiveMax = 600, 1
	steady, failing, panel := s.absentee("steady", sharedFilter), s.online("failing", brief), s.online("panel", fleeting)
	reader, historian := s.absentee("reader", "data/#"), s.absentee("historian", "old/#")
	failing.withhold = true
	failing.subscribe(sharedFilter, 1)
	sent := panel.publish(1, message{topic: chore.topic, qos: 1, size: 450 << 10})
	sent = append(sent, panel.publish(1, chore)...) // An empty queue could take one back even then.
	panel.publish(1, message{topic: "data/a", qos: 1, size: heavy})
	s.online("sensor", hasty).publish(2000, message{topic: "old/a", qos: 1, size: 4000})
	s.rest()
	failing.leave()
	s.rest()
	s.expect(s.backlog(failing).Messages == 1, "the store was not too full to take it back")

	s.collect(historian)
	s.hoard()
	for _, c := range []*client{failing, reader} { // Both have to read past the budget.
		c.connect()
		s.rest()
	}
	failing.leave()
	s.run(time.Hour)
	steady.connect()
	s.rest()
	s.expect(len(undone(sent, []*client{steady})) == 0, "of %v, the other member got %v", sent, steady.received)
}

func TestOrdinarySubscriberThatHoldsAChoreHoldsUpNoGroup(t *testing.T) {
	s := crampedScene(t)
	worker, panel := s.subscriber("worker", sharedFilter), s.online("panel", fleeting)
	s.subscriber("hung", chore.topic).withhold = true
	for i := range 70 { // They take memory that is kept for light users.
		light := s.online(fmt.Sprint("light", i), fleeting)
		light.withhold = true
		light.subscribe(fmt.Sprint("own/", i), 1)
	}
	s.hoard()
	for i := range 70 {
		panel.publish(1, message{topic: fmt.Sprint("own/", i), qos: 1, size: 8000})
	}
	sent := panel.publish(4, largeChore)
	s.rest()
	s.expectMessages(worker.received, sent)
}

func TestWaitingGroupsSeldomRead(t *testing.T) {
	const groups = 3
	s := crampedScene(t, tiny, roomForOneHeavy("away"))
	join := func(member *client) {
		for i := range groups {
			member.subscribe(fmt.Sprintf("$share/crew%d/%s#", i, sharedPrefix), 1)
		}
	}
	away, panel := s.subscriber("away", "own/#"), s.online("panel", fleeting)
	join(away)
	away.leave()
	s.rest()
	panel.publish(1, message{topic: "own/a", qos: 1, size: heavy})
	panel.publish(1, message{topic: chore.topic, qos: 1, size: heavy})
	s.hoard()
	join(s.subscriber("small", "data/#"))
	s.rest()
	before := s.stats().Reads
	for range 600 {
		panel.post(reading)
		s.run(100 * ms)
	}
	reads := s.stats().Reads - before
	s.expect(reads <= groups*30, "%d reads in a minute", reads)
	away.connect()
	s.run(time.Minute)
	s.expect(len(away.received) == 1+groups, "the member got %v", away.received)
}
