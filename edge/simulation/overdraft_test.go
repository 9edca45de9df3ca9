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

// In each case a member looks idle, so the group reads its next chore past the
// budget, and then finds that the member cannot take it.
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
