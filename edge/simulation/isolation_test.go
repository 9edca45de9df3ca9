package simulation

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// One client's trouble stays its own.

func TestAMemberThatUnsubscribesAndLeavesLosesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	regular, casual := s.absentee("regular", sharedFilter), s.online("casual", fleeting)
	casual.withhold = true
	casual.subscribe(sharedFilter, 1)
	sent := s.online("panel", fleeting).publish(5, task)
	s.rest()
	casual.ask(request{filter: sharedFilter, unsubscribe: true})
	s.rest()
	casual.leave()
	s.rest()
	regular.connect()
	s.rest()
	s.expectMessages(regular.received, sent)
}

func TestAMemberIsPassedOverForWhatIsAboveItsPacketSize(t *testing.T) {
	t.Parallel()
	s, h := newScene(t, defaults), lasting
	h.maxPacketSize = 200
	s.online("small", h).subscribe(sharedFilter, 1)
	large := s.subscriber("large", sharedFilter)
	sent := s.online("panel", fleeting).publish(10, message{topic: task.topic, qos: 1, size: 1000})
	s.rest()
	s.expectMessages(large.received, sent)
}

func TestAMemberCatchesUpAsAnySubscriberDoesAndWritesNoCopies(t *testing.T) {
	t.Parallel()
	catchUp := func(filter string) (received int, stored int64) {
		s := smallStore(t, edge.Reject)
		s.disk.syncTime = 20 * ms
		worker := s.absentee("worker", filter)
		s.online("panel", hasty).publish(700, message{topic: task.topic, qos: 1, size: bulky.size})
		s.rest()
		before := s.stats().Stored
		worker.ackTime = 50 * ms
		worker.connect()
		s.run(400 * ms)
		return len(worker.received), s.stats().Stored - before
	}
	ordinary, _ := catchUp(sharedPrefix + "#")
	if member, stored := catchUp(sharedFilter); member < ordinary*9/10 || stored > 0 {
		t.Errorf("a member got %d messages, for which %d were stored again; an ordinary subscriber got %d", member, stored, ordinary)
	}
}

func TestASlowCleanSubscriberMissesNothingAndCostsOthersNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 4 << 20 })
	slow, healthy := s.online("slow", fleeting), s.online("healthy", fleeting)
	slow.subscribe("data/#", 1)
	healthy.subscribe("other/#", 1)
	slow.ackTime, healthy.ackTime = 5*time.Second, 100*ms
	sensor := s.online("sensor", hasty)
	behind := sensor.publish(1500, bulky)
	others := slices.Concat(sensor.publish(500, message{topic: "other/a", qos: 1, size: 200}), sensor.publish(5, message{topic: "other/a", qos: 1, size: 100_000}))
	s.run(3 * time.Second)
	s.expectMessages(healthy.received, others)
	s.expect(s.alarmed("clients/slow"), "alarms: %v", s.broker.Alarms())
	s.run(10 * time.Minute)
	s.expectMessages(slow.received, behind)
	s.expect(s.syncsFor(func() { slow.subscribe("more/#", 1) }) == 0, "the session has stayed on disk")
}

func TestHungSubscribersAreDisconnectedAndHoldUpNoPublisher(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 4 << 20 })
	deaf := fleeting
	deaf.buffer = 4 << 10
	var hung []*client
	for i := range 100 {
		c := s.online(fmt.Sprint("hung", i), deaf)
		c.subscribe("data/#", 1)
		hung = append(hung, c)
	}
	s.rest()
	for _, c := range hung {
		c.link.deafUntil = s.now + time.Hour
	}
	healthy, sensor := s.subscriber("healthy", "data/#"), s.online("sensor", habits{version: mqtt.V5, window: 4})
	sent := sensor.publish(60, message{topic: "data/a", qos: 1, size: 60_000})
	s.expect(len(accepted(sent)) == len(sent), "%d of %d were accepted", len(accepted(sent)), len(sent))
	s.run(2 * time.Minute)
	s.expectMessages(healthy.received, sent)
	s.expect(!slices.ContainsFunc(hung, s.hasSession) && s.alarmed("clients/hung"), "sessions remain, or the alarms are %v", s.broker.Alarms())
}

func TestAnOverflowedSessionDoesNotOutliveAPowerCut(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 1 << 20 })
	slow := s.online("slow", fleeting)
	slow.subscribe("data/#", 1)
	slow.withhold = true
	s.online("sensor", hasty).publish(200, bulky)
	s.rest()
	s.expect(s.stats().Stored > 0, "nothing has overflowed")
	s.restartAfter(0)
	s.expect(!s.hasSession(slow) && len(s.broker.Alarms()) == 0, "its session is back, or the alarms are %v", s.broker.Alarms())
}

func TestWhatMayNotOverflowSlowsItsPublisher(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory, s.Storage.Durability = 1<<20, edge.Memory })
	slow := s.online("slow", fleeting)
	slow.subscribe("data/#", 1)
	slow.ackTime = time.Second
	sent := s.online("sensor", hasty).publish(300, bulky)
	s.rest()
	s.expectMessages(slow.received, sent)
	s.expect(s.stats().Stored == 0, "messages were stored")
}

func TestPacketsThatStopHalfwayHoldUpNobodyForLong(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 4 << 20 })
	reader, sensor := s.subscriber("reader", "data/#"), s.online("sensor", fleeting)
	packet := (&mqtt.Publish{Topic: []byte("data/a"), Payload: noise[:200_000]}).Append(nil, mqtt.V5)
	for i := range 12 {
		s.online(fmt.Sprint("stalled", i), fleeting).link.send(packet[:150_000])
	}
	s.run(100 * ms)
	start := s.now
	sent := sensor.publish(20, reading)
	s.expect(s.now-start < time.Second, "small messages took %v", s.now-start)
	sent = append(sent, sensor.publish(1, message{topic: "data/a", qos: 1, size: 200_000})...)
	s.expect(s.now-start < 20*time.Second, "a large message took %v", s.now-start)
	s.rest()
	s.expectMessages(reader.received, sent)
}

func TestLargeQoS0ReachesMoreClientsThanMemoryHasCopiesFor(t *testing.T) {
	t.Parallel()
	s, h := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 4 << 20 }), fleeting
	h.buffer = 16 << 10
	var readers []*client
	for i := range 40 {
		readers = append(readers, s.online(fmt.Sprint("reader", i), h))
		readers[i].subscribe("data/#", 0)
	}
	sent := s.online("camera", fleeting).publish(1, message{topic: "data/a", size: 100_000})
	s.rest()
	for _, reader := range readers {
		s.expectMessages(reader.received, sent)
	}
}

func TestASlowCleanSubscriberLeavesTheStoreToOthers(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory, s.Storage.MaxSize = 1<<20, 4<<20 })
	slow, archive := s.online("slow", fleeting), s.absentee("archive", "other/#")
	slow.subscribe("data/#", 1)
	slow.ackTime = 2 * time.Second
	camera := s.online("camera", hasty)
	for range 2000 {
		camera.post(bulky)
	}
	s.run(10 * time.Second)
	sent := s.online("sensor", hasty).publish(300, message{topic: "other/a", qos: 1, size: bulky.size})
	s.expectMessages(s.collect(archive), sent)
	s.await("the rest", func() bool { return len(slow.received) == 2000 })
}

func TestInProcessDeliveriesAreChargedUntilTheyAreAcknowledged(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 4 << 20 })
	app := ask(s.world, func(ctx context.Context) (*edge.Client, error) {
		return s.broker.OpenClient(ctx, edge.ClientOptions{ID: "$app", Persistent: true})
	})
	ask(s.world, func(ctx context.Context) (bool, error) {
		return true, app.SetSubscriptions(ctx, []edge.Subscription{{Filter: "data/#", QoS: 1}})
	})
	deliveries := app.Resume(1000)
	s.online("sensor", hasty).publish(200, bulky)
	s.rest()
	var held []edge.Delivery
	for len(deliveries) > 0 {
		held = append(held, <-deliveries)
	}
	charged := s.budget().Transit.Used
	s.expect(len(held) < 200 && held[len(held)-1].Full && charged >= int64(len(held)*bulky.size), "%d deliveries are charged %d bytes", len(held), charged)
	app.Pause()
	s.rest()
	s.expect(s.budget().Transit.Used == 0, "the charge outlasts them")
}

func TestAnInProcessClientGoesOnAfterAPartialPurge(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	app := ask(s.world, func(ctx context.Context) (*edge.Client, error) {
		return s.broker.OpenClient(ctx, edge.ClientOptions{ID: "$app", Persistent: true})
	})
	ask(s.world, func(ctx context.Context) (bool, error) {
		return true, app.SetSubscriptions(ctx, []edge.Subscription{{Filter: "data/#", QoS: 1}})
	})
	deliveries, sensor := app.Resume(10), s.online("sensor", hasty)
	sensor.publish(20, reading)
	s.rest()
	preview := ask(s.world, func(ctx context.Context) (ops.Count, error) {
		return ops.On(s.broker).PurgeSession(ctx, "$app", ops.Scope{Preview: true})
	})
	sensor.publish(5, reading)
	s.awaitCall(func(ctx context.Context) error {
		_, err := ops.On(s.broker).PurgeSession(ctx, "$app", ops.Scope{AsOf: preview.AsOf})
		return err
	})
	got := 0
	for range 10 {
		for len(deliveries) > 0 {
			app.Ack((<-deliveries).Claim)
			got++
		}
		s.turn()
		s.rest()
	}
	s.expect(got == 15, "got %d of 15; backlog %+v", got, s.backlogs()["$app"])
}

func TestTheSlowAlarmLastsWhileAQueueOverflows(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 4 << 20 })
	slow := s.online("slow", fleeting)
	slow.subscribe("data/#", 1)
	slow.ackTime = 25 * time.Second
	sensor := s.online("sensor", hasty)
	for range 6 {
		sensor.publish(700, message{topic: "data/a", qos: 1, size: 400})
		s.run(3 * time.Minute)
	}
	s.expect(s.alarmed("clients/slow"), "online=%v backlog %+v alarms %v", slow.online, s.backlog(slow), s.broker.Alarms())
}

func TestSlowReadersLeaveRoomForALargeMessage(t *testing.T) {
	t.Parallel()
	s, h := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 16 << 20 }), fleeting
	h.buffer, h.latency = 8<<10, 900*ms
	for i := range 60 {
		s.online(fmt.Sprint("slow", i), h).subscribe("data/#", 1)
	}
	healthy, sensor := s.subscriber("healthy", "other/#"), s.online("sensor", hasty)
	sensor.publish(300, bulky)
	s.run(time.Second)
	start := s.now
	sensor.publish(1, message{topic: "other/a", qos: 1, size: 1_000_000})
	s.await("it", func() bool { return len(healthy.received) == 1 })
	s.expect(s.now-start < 5*time.Second, "it took %v; alarms %v", s.now-start, s.broker.Alarms())
}

func TestQoS0ThatWaitedForMemoryLeavesWithItsClient(t *testing.T) {
	t.Parallel()
	s, h := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 4 << 20 }), lasting
	h.buffer = 4 << 10
	var all []*client
	sensor := s.online("sensor", fleeting)
	for i := range 30 {
		c := s.online(fmt.Sprint("phone", i), h)
		c.subscribe(fmt.Sprint("data/", i), 0)
		all = append(all, c)
	}
	s.rest()
	for _, c := range all {
		c.link.deafUntil = s.now + time.Hour
	}
	for range 60 {
		for i := range all {
			sensor.publish(1, message{topic: fmt.Sprint("data/", i), size: 2000})
		}
		s.run(10 * ms)
	}
	for _, c := range all {
		c.wanted = false
		c.drop(true)
	}
	s.run(24 * time.Hour)
	b := s.budget()
	s.expect(b.Queued.Used < b.Queued.Max/10, "a day later: Queued %+v, backlog %+v", b.Queued, s.backlog(all[0]))
}

func TestSlowReadersOfALargeMessageShareItAndAreLeftAlone(t *testing.T) {
	t.Parallel()
	s, h := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 8 << 20 }), fleeting
	h.buffer = 32 << 10
	var readers []*client
	for i := range 30 {
		readers = append(readers, s.online(fmt.Sprint("slow", i), h))
		readers[i].subscribe("data/#", 1)
		readers[i].link.latency = 8 * time.Second
	}
	healthy := s.subscriber("healthy", "data/#")
	sent := s.online("camera", fleeting).publish(3, message{topic: "data/a", qos: 1, size: 150_000})
	s.run(time.Second)
	s.expectMessages(healthy.received, sent)
	s.run(10 * time.Minute)
	for _, reader := range readers {
		s.expectMessages(reader.received, sent)
	}
}

func TestARefusedMQTT3ClientIsToldThoughItNeverStopsSending(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Sessions.MaxQueuedBytes = 30_000 })
	h := habits{version: mqtt.V311, expiry: forever, window: 3}
	h.latency, h.piece = 200*ms, 1500
	c := s.online("echo", h)
	c.subscribe("data/#", 1)
	c.withhold = true
	for range 3 {
		c.post(message{topic: "data/a", qos: 1, size: 12_000})
	}
	s.await("the refusal", func() bool { return s.alarmed("limit/max_queued_bytes") })
	c.link.send((&mqtt.Ack{Type: mqtt.TypePuback, PacketID: 1}).Append(nil, c.version))
	stream := mqtt.Publish{Topic: []byte("video"), Payload: make([]byte, 900_000)}
	c.link.send(stream.Append(nil, c.version)) // It takes two minutes.
	s.run(time.Minute)
	s.expect(!c.online, "it still waits for an answer")
}
