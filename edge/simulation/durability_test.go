package simulation

import (
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// The valve must not end up open because "open" was stored and "close" was not.
func TestStoredMessageIsNotRepeatedAfterOneLeftOut(t *testing.T) {
	t.Parallel()
	for wait := time.Duration(0); wait < 1500*ms; wait += 100 * ms {
		s := newScene(t, defaults)
		valve, panel := s.absentee("valve", "data/#"), s.online("panel", fleeting)
		panel.publish(1, reading)
		s.collect(valve)
		s.run(wait)
		closing := panel.publish(1, reading)[0]
		stats := s.stats()
		s.expect(stats.Stored == 1 && stats.LeftOut == 1, "%d stored and %d left out", stats.Stored, stats.LeftOut)
		s.restartAfter(0)
		valve.connect()
		s.rest()
		s.expect(valve.received[len(valve.received)-1] == closing, "the valve got %v", valve.received)
	}
}

func TestAnswersHoldThroughAnImmediatePowerCut(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	s.disk.jobTime = 200 * ms // So that what is not awaited has not even been written.
	sensor, reader := s.online("sensor", fleeting), s.newClient("reader", lasting)
	queuedAfterCut := func() int64 {
		s.restartAfter(0)
		s.model.checkRetained()
		sensor.connect()
		sensor.publish(1, reading)
		return s.backlog(reader).Messages
	}
	for range 10 {
		reader.expiry = forever
		reader.connect()
		s.expect(queuedAfterCut() == 0 && s.hasSession(reader), "CONNACK did not keep the session")
		reader.connect()
		reader.subscribe("data/#", 1)
		s.expect(queuedAfterCut() == 1, "SUBACK did not keep the subscription")
		s.collect(reader)
		reader.ask(request{filter: "data/#", unsubscribe: true})
		s.await("UNSUBACK", func() bool { return reader.request == nil })
		s.expect(queuedAfterCut() == 0, "the subscription is back after UNSUBACK")
		for _, clears := range []bool{false, true} {
			sensor.publish(1, message{topic: "state/valve", qos: 1, retain: true, clears: clears})
			queuedAfterCut()
		}
		reader.expiry = 0
		reader.connect()
		s.expect(queuedAfterCut() == 0 && !s.hasSession(reader), "the session is back after a clean start")
	}
}

func TestDurabilityModes(t *testing.T) {
	t.Parallel()
	ways := map[string]func(*edge.Settings, edge.Durability){
		"storage": func(s *edge.Settings, d edge.Durability) { s.Storage.Durability = d },
		"profile": func(s *edge.Settings, d edge.Durability) {
			s.Sessions.Profiles = []edge.Profile{{ClientID: "other*", Durability: edge.Sync}, {ClientID: "re*r", Durability: d}}
		},
		"topic": func(s *edge.Settings, d edge.Durability) {
			s.Topics = []edge.TopicRule{{Filter: "data/+", Durability: d}, {Filter: "#", Durability: edge.Sync}}
		},
	}
	for way, set := range ways {
		for _, mode := range []edge.Durability{edge.Sync, edge.Async, edge.Memory} {
			t.Run(way+"/"+mode.String(), func(t *testing.T) {
				s := newScene(t, func(s *edge.Settings) { set(s, mode) })
				reader, sensor := s.absentee("reader", "data/#"), s.online("sensor", fleeting)
				s.rest()
				start, syncs := s.now, s.disk.syncs
				sensor.publish(1, reading)
				waited := s.now-start >= s.disk.syncTime/2
				s.expect(waited == (mode == edge.Sync), "acknowledged after %v", s.now-start)
				s.expect(s.backlog(reader).Messages == 1, "it is not queued")

				if mode != edge.Sync {
					s.run(s.settings.Storage.FlushInterval + s.disk.syncTime)
				}
				s.expect((s.disk.syncs == syncs) == (mode == edge.Memory), "%d syncs", s.disk.syncs-syncs)
				s.restartAfter(0)
				s.expect((s.backlog(reader).Messages == 0) == (mode == edge.Memory), "after a power cut: %+v", s.backlog(reader))
				s.expect(s.hasSession(reader) == (mode != edge.Memory || way == "topic"), "session kept: %v", s.hasSession(reader))
			})
		}
	}
}

func TestRequestsFailAtTheStorageTimeout(t *testing.T) {
	t.Parallel()
	for name, breakDisk := range map[string]func(scene){
		"stalled": func(s scene) { s.disk.stalledUntil = s.now + time.Minute },
		"failing": func(s scene) {
			s.disk.fault = syscall.EIO
			s.after(time.Minute, func() { s.disk.fault = nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, defaults)
			reader, display := s.absentee("reader", "data/#"), s.subscriber("display", "live/#")
			modern, old := s.online("modern", fleeting), s.online("old", habits{version: mqtt.V311})
			s.rest()
			breakDisk(s)
			start, timeout := s.now, s.settings.Storage.Timeout
			refused, unanswered := modern.post(reading), old.post(reading)
			modern.window = 2
			modern.post(message{topic: "live/a"})
			modern.ping()
			s.run(5 * ms)
			s.expect(modern.pongs == 1 && len(display.received) == 1, "%d pongs and %d QoS 0 messages got through", modern.pongs, len(display.received))

			s.await("both failures", func() bool { return modern.idle() && !old.online })
			s.expect(s.now-start >= timeout && s.now-start < timeout+time.Second, "they failed after %v", s.now-start)
			s.expect(refused.refusal.Failed() && modern.online && unanswered.acknowledged == 0, "MQTT 5 got %v", refused.refusal)
			s.run(time.Second)
			s.expect(s.alarmed("storage/"+name), "alarms: %v", s.broker.Alarms())

			s.run(time.Minute)
			kept := modern.publish(1, reading)[0]
			s.expect(kept.acknowledged != 0 && len(s.broker.Alarms()) == 0, "once the disk works: %v, %v", kept.refusal, s.broker.Alarms())
			s.restartAfter(0)
			got := s.collect(reader)
			s.expect(len(got) > 0 && got[len(got)-1] == kept, "the reader got %v", got)
		})
	}
}

func TestNoClientGoesUnheardForADiskThatIsKnownToFail(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	s.absentee("reader", "data/#")
	bulk, sensor := s.online("bulk", fleeting), s.online("sensor", fleeting)
	s.rest()
	s.disk.fault = syscall.EIO
	bulk.publish(4, message{topic: "data/a", qos: 1, size: 900 << 10}) // More than may wait for the disk.
	refused := sensor.post(reading)
	sensor.ping()
	s.run(5 * ms)
	s.expect(refused.refusal.Failed() && sensor.pongs == 1, "got %v and %d pongs", refused.refusal, sensor.pongs)
	s.disk.fault = nil
	s.rest()
	s.expect(sensor.publish(1, reading)[0].acknowledged != 0, "no acknowledgement once the disk works")
}

func TestMemoryModeGetsAGatewayGoingOnADeadCard(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	reader, sensor := s.subscriber("reader", "data/#"), s.online("sensor", fleeting)
	s.rest()
	s.disk.fault = syscall.EIO
	s.configure(func(s *edge.Settings) { s.Storage.Durability = edge.Memory })
	sent := sensor.publish(5, reading)
	s.rest()
	s.expectMessages(reader.received, sent)
}

func TestWillOutlivesAPowerCut(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	watcher := s.absentee("watcher", "will/#")
	gone, back := s.newClient("gone", lasting), s.newClient("back", lasting)
	for _, c := range []*client{gone, back} {
		c.will = &message{topic: "will/" + c.id, qos: 1, isWill: true}
		c.connect()
	}
	for range 2 {
		s.restartAfter(0)
		s.run(time.Second)
	}
	back.connect()
	s.run(time.Minute)
	s.expectMessages(s.collect(watcher), []*message{gone.will})
}
