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
	task   = message{topic: sharedPrefix + "task", qos: 1}
	secret = message{topic: sharedPrefix + "secret", qos: 1}
)

func TestLeasedMessageIsNotRepeatedAfterOneLeftOut(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	worker, panel := s.absentee("worker", sharedFilter), s.online("panel", fleeting)
	panel.publish(1, task)
	s.rest()
	worker.connect()
	s.run(50 * ms)
	last := panel.publish(1, task)[0]
	s.expect(len(worker.received) == 2, "the worker got %v", worker.received)
	s.restartAfter(0)
	worker.connect()
	s.rest()
	s.expect(worker.received[len(worker.received)-1] == last, "the worker got %v", worker.received)
}

func TestQoS2ThatACleanMemberGotGoesToNoOther(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	regular, casual := s.online("regular", lasting), s.online("casual", fleeting)
	regular.subscribe(sharedFilter, 2)
	regular.leave()
	s.rest()
	sent := s.online("panel", fleeting).publish(5, message{topic: task.topic, qos: 2})
	s.rest()
	casual.subscribe(sharedFilter, 2)
	s.await("the tasks", func() bool { return len(casual.received) == len(sent) })
	s.restartAfter(0)
	regular.connect()
	s.rest()
	s.expectMessages(regular.received, nil)
}

func TestGroupIsAsDurableAsItsSafestMember(t *testing.T) {
	t.Parallel()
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
				sent = append(sent, panel.publish(1, task)...)
				s.restartAfter(0)
			}
			worker.connect()
			s.rest()
			s.expectMessages(worker.received, sent)

			s.configure(func(s *edge.Settings) { s.Storage.Durability, s.Sessions.Profiles = edge.Memory, nil })
			worker.leave()
			panel.connect()
			s.expect(s.syncsFor(func() { panel.publish(1, task) }) == 0, "the group is stored, though no member is")
		})
	}
}

func TestSharedSubscriptionDrainsAFullStore(t *testing.T) {
	t.Parallel()
	s := smallStore(t, edge.Reject)
	worker := s.absentee("worker", sharedFilter)
	worker.ackTime, worker.receiveMax = 2*time.Second, 20
	queued := accepted(s.online("sensor", hasty).publish(700, message{topic: sharedPrefix + "job", qos: 1, size: bulky.size}))
	s.expect(s.alarmed("storage/full"), "alarms: %v", s.broker.Alarms())
	worker.connect()
	s.await("the jobs", func() bool { return len(worker.received) == len(queued) })
	s.expectMessages(worker.received, queued)
}

// clearance lets only the client that it names read secrets.
type clearance string

func (c clearance) Admit(login edge.Login) (edge.Principal, error) {
	return c.Renew(edge.Principal{ClientID: login.ClientID})
}

func (c clearance) Renew(pass edge.Principal) (edge.Principal, error) {
	pass.Access = c.Access(pass)
	return pass, nil
}

func (c clearance) Access(pass edge.Principal) edge.Access {
	if pass.ClientID == string(c) {
		return nil
	}
	return embargo(secret.topic)
}

func TestWhatOnlyAnAbsentMemberMayReadHoldsUpNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	s.guard(clearance("away"))
	away, worker, panel := s.absentee("away", sharedFilter), s.subscriber("worker", sharedFilter), s.online("panel", fleeting)
	kept, sent := panel.publish(3, secret), panel.publish(5, task)
	s.rest()
	s.expectMessages(worker.received, sent)
	s.restartAfter(0)
	worker.connect()
	s.rest()
	away.connect()
	s.rest()
	s.expectMessages(away.received, kept)
}

func TestWhatOnlyAHungMemberMayReadHoldsUpAGroupOnlyBriefly(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Sessions.MaxInflight = 1 })
	s.guard(clearance("hung"))
	hung, worker, panel := s.subscriber("hung", sharedFilter), s.subscriber("worker", sharedFilter), s.online("panel", fleeting)
	hung.acksDue = s.now + 3*time.Minute
	kept, sent := panel.publish(3, secret), panel.publish(5, task)
	s.run(2 * time.Minute)
	s.expectMessages(worker.received, sent)
	s.run(5 * time.Minute)
	s.expectMessages(hung.received, kept)
}

func TestARevokedSubscriptionQueuesNothingWhileItsClientIsAway(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	reader := s.absentee("reader", secret.topic)
	s.absentee("worker", sharedFilter)
	s.guard(clearance("nobody"))
	for range 2 { // The second time, with the sessions as recovery found them.
		s.online(fmt.Sprint("panel", s.boots), fleeting).publish(5, secret)
		backlogs := s.backlogs()
		s.expect(backlogs[reader.id].Messages+backlogs[sharedFilter].Messages == 0, "backlogs: %+v", backlogs)
		s.restartAfter(0)
	}
}

func TestHungMembersHoldNoBodies(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory, s.Sessions.MaxInflight = 4<<20, 10 })
	regular := s.absentee("regular", sharedFilter)
	sent := s.online("panel", hasty).publish(500, message{topic: task.topic, qos: 1, size: 20_000})
	var crew []*client
	for i := range 30 {
		hung := s.online(fmt.Sprint("hung", i), fleeting)
		hung.withhold = true
		hung.subscribe(sharedFilter, 1)
		crew = append(crew, hung)
	}
	regular.connect()
	s.rest()
	held := s.budget().Queued.Used
	s.expect(len(regular.received) == 200 && held < 50_000, "the member that works got %d, and %d bytes are held", len(regular.received), held)
	for _, hung := range crew {
		hung.leave()
	}
	s.await("the tasks", func() bool { return len(s.model.group.got) == len(sent) })
}

func TestSharedSubscriptionCannotUpgradeQoS0(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	app := ask(s.world, func(ctx context.Context) (*edge.Client, error) {
		return s.broker.OpenClient(ctx, edge.ClientOptions{ID: "$app"})
	})
	refusal := ask(s.world, func(ctx context.Context) (error, error) {
		return app.SetSubscriptions(ctx, []edge.Subscription{{Filter: sharedFilter, QoS: 1, Upgrade: true}}), nil
	})
	s.expect(errors.Is(refusal, edge.ErrInvalid), "the answer is %v", refusal)
}

func TestAGroupThatExpiresWithItsLastMemberIsAnnounced(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	s.absentee("worker", sharedFilter)
	s.online("panel", fleeting).publish(5, task)
	s.run(29 * 24 * time.Hour)
	announced := s.alarmed("sessions/expiring")
	s.run(2 * 24 * time.Hour)
	s.expect(announced && s.alarmed("loss/session-expired"), "no notice, no alarm")
}

func TestAMemberThatNeverAcknowledgesLosesItsLeases(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	worker, hung := s.subscriber("worker", sharedFilter), s.online("hung", fleeting)
	hung.withhold = true
	hung.subscribe(sharedFilter, 1)
	sent := s.online("panel", hasty).publish(1000, task)
	s.run(6 * time.Minute)
	s.expectAlarm("clients/hung", `"hung"`)
	s.expect(len(worker.received) == len(sent), "worker got %d of %d, hung online=%v, alarms %v", len(worker.received), len(sent), hung.online, s.broker.Alarms())
}

func TestQoS2ThatACleanMemberNeverGotGoesBack(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	regular, casual := s.online("regular", lasting), s.online("casual", fleeting)
	regular.subscribe(sharedFilter, 2)
	regular.leave()
	s.rest()
	sent := s.online("panel", fleeting).publish(5, message{topic: task.topic, qos: 2})
	s.rest()
	casual.subscribe(sharedFilter, 2)
	s.run(ms) // They are its own now, and wait for a commit.
	casual.ask(request{filter: sharedFilter, unsubscribe: true})
	casual.leave()
	s.rest()
	regular.connect()
	s.rest()
	s.expect(len(casual.received)+len(regular.received) == len(sent), "casual got %d, regular %d, of %d; drops %v alarms %v", len(casual.received), len(regular.received), len(sent), s.stats().Drops, s.broker.Alarms())
}

func TestAGroupThatIsHeldUpRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	s, h := newScene(t, defaults), lasting
	h.maxPacketSize = 200
	large := s.absentee("large", sharedFilter)
	small := s.online("small", h)
	small.subscribe(sharedFilter, 1)
	panel := s.online("panel", hasty)
	panel.publish(1025, message{topic: task.topic, qos: 1, size: 300})
	sent := panel.publish(10, task)
	s.run(time.Hour)
	s.expectAlarm("clients/group-held-up", sharedFilter)
	large.connect()
	s.await("the rest", func() bool { return s.model.group.got[sent[len(sent)-1]] > 0 })
}
