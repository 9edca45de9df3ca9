package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

var bulky = message{topic: "data/a", qos: 1, size: 4000}

func TestFullQueueFollowsItsRuleAndCountsExactly(t *testing.T) {
	t.Parallel()
	for rule, want := range map[edge.WhenFull]struct{ from, to, accepted, dropped int }{
		edge.DropOldest: {70, 100, 100, 70},
		edge.DropNewest: {0, 30, 100, 70},
		edge.Reject:     {0, 30, 30, 0},
	} {
		t.Run(rule.String(), func(t *testing.T) {
			size := int64(len(reading.topic) + stampBytes + reading.size)
			s := newScene(t, func(s *edge.Settings) {
				s.Sessions.Profiles = []edge.Profile{{ClientID: "small", MaxQueuedBytes: 30 * size, WhenFull: rule}}
			})
			small, large := s.absentee("small", "data/#"), s.absentee("large", "data/#")
			sent := s.online("sensor", fleeting).publish(100, reading)
			s.rest()
			dropped := s.backlog(small).Dropped["queue_full"]
			s.expect(len(accepted(sent)) == want.accepted && int(dropped) == want.dropped, "%d accepted, %d dropped", len(accepted(sent)), dropped)
			s.restartAfter(0)
			s.expectMessages(s.collect(small), sent[want.from:want.to])
			s.expectMessages(s.collect(large), accepted(sent))
		})
	}
}

func smallStore(t *testing.T, rule edge.WhenFull) scene {
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize, s.Sessions.WhenFull = 2<<20, rule })
	s.disk.watchSize = true
	return s
}

func TestFullStoreDropsFromTheLargestQueue(t *testing.T) {
	t.Parallel()
	s := smallStore(t, edge.DropOldest)
	large, small, sensor := s.absentee("large", "data/#"), s.absentee("small", "rare/#"), s.online("sensor", hasty)
	rare := sensor.publish(10, message{topic: "rare/a", qos: 1})
	sent := sensor.publish(405, bulky)
	s.expect(s.alarmed("storage/nearly-full"), "at %d bytes the alarms are %v", s.disk.used(), s.broker.Alarms())
	sent = append(sent, sensor.publish(1500, bulky)...)
	s.rest()
	s.expect(s.alarmed("storage/full") && len(accepted(sent)) == len(sent), "%d accepted; alarms: %v", len(accepted(sent)), s.broker.Alarms())
	dropped := s.backlog(large).Dropped["store_full"]
	s.expect(len(sent)-int(dropped) > 300, "only %d messages are left", len(sent)-int(dropped))
	s.expectMessages(s.collect(large), sent[dropped:])
	s.expectMessages(s.collect(small), rare)
}

func TestAbandonedSessionsGiveWayBeforeSpools(t *testing.T) {
	t.Parallel()
	s := smallStore(t, edge.DropOldest)
	spool := ask(s.world, func(ctx context.Context) (*edge.Client, error) {
		return s.broker.OpenClient(ctx, edge.ClientOptions{ID: "$bridge", Kind: edge.Bridge, Persistent: true})
	})
	ask(s.world, func(ctx context.Context) (bool, error) {
		return true, spool.SetSubscriptions(ctx, []edge.Subscription{{Filter: "data/#", QoS: 1}})
	})
	abandoned, sensor := s.absentee("abandoned", "old/#"), s.online("sensor", hasty)
	sensor.publish(150, message{topic: "old/a", qos: 1, size: bulky.size})
	sensor.publish(350, bulky)
	s.rest()
	spooled := ask(s.world, spool.Backlog)
	s.expect(spooled.Messages == 350 && s.backlog(abandoned).Dropped["store_full"] > 0, "spool: %+v; abandoned: %+v", spooled, s.backlog(abandoned))
}

func TestFullStoreNeverDeadlocks(t *testing.T) {
	t.Parallel()
	fillStore := func(_ scene, sensor *client) []*message { return sensor.publish(700, bulky) }
	fillDisk := func(s scene, sensor *client) []*message {
		s.disk.othersUse = capacity - s.settings.Storage.MinFree - 800<<10
		return sensor.publish(300, bulky)
	}
	for name, tc := range map[string]struct {
		fill  func(scene, *client) []*message
		alarm string
		wipe  bool
	}{
		"drained":  {fillStore, "storage/full", false},
		"removed":  {fillStore, "storage/full", true},
		"low disk": {fillDisk, "storage/low-disk", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := smallStore(t, edge.Reject)
			hoarder, display := s.absentee("hoarder", "data/#"), s.subscriber("display", "live/#")
			sensor := s.online("sensor", hasty)
			queued := accepted(tc.fill(s, sensor))
			refusal := sensor.publish(1, bulky)[0].refusal
			s.expect(refusal == mqtt.QuotaExceeded && s.alarmed(tc.alarm), "answer: %v; alarms: %v", refusal, s.broker.Alarms())

			// The display's own publishes find no room, and must not hold up its acknowledgements.
			display.window = 10
			for range 10 {
				display.post(bulky)
			}
			start := s.now
			live := sensor.publish(500, message{topic: "live/a", qos: 1, size: 1000})
			s.expect(len(accepted(live)) == len(live) && s.now-start < time.Second, "%d of %d passed, in %v", len(accepted(live)), len(live), s.now-start)
			s.expectMessages(display.received, live)

			if tc.wipe {
				hoarder.expiry = 0
				hoarder.connect()
			} else {
				s.expectMessages(s.collect(hoarder), queued)
			}
			hoarder.leave()
			s.rest()
			s.absentee("newcomer", "data/#")
			again := accepted(sensor.publish(100, bulky))
			s.expect(len(again) == 100 && len(s.states()) == 0, "with room again, %d are accepted; alarms: %v", len(again), s.broker.Alarms())
		})
	}
}

// Retained values are in each checkpoint, and nothing may drop them.
func TestStoreFullOfRetainedValuesRecoversOnceTheyAreCleared(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		s := smallStore(t, edge.DropOldest)
		sensor := s.online("sensor", habits{version: hasty.version, window: 10})
		setAll := func(m message) (kept int) {
			for i := range 600 {
				m.topic, m.qos, m.retain = fmt.Sprint("state/", i), 1, true
				kept += len(accepted(sensor.publish(1, m)))
			}
			return kept
		}
		kept := setAll(bulky)
		s.expect(kept > 80 && kept < 600 && s.alarmed("storage/full"), "%d values kept; alarms: %v", kept, s.broker.Alarms())
		cleared := setAll(message{clears: true})
		if restart {
			s.restartAfter(0)
			sensor.connect()
		}
		s.rest()
		s.absentee("reader", "data/#")
		queued := len(accepted(sensor.publish(300, bulky)))
		s.expect(cleared == 600 && queued == 300 && !s.alarmed("storage/full"), "%d cleared, then %d queued; alarms: %v", cleared, queued, s.broker.Alarms())
		s.model.checkRetained()
	}
}

func TestLoweringMaxSizeShrinksTheStore(t *testing.T) {
	t.Parallel()
	// The second takes smaller segments, and so a restart.
	for maxSize, restart := range map[int64]bool{8 << 20: false, 1 << 20: true} {
		s := newScene(t, defaults)
		reader, sensor := s.absentee("reader", "data/#"), s.online("sensor", hasty)
		sent := sensor.publish(2200, bulky)
		s.configure(func(s *edge.Settings) { s.Storage.MaxSize, s.Sessions.WhenFull = maxSize, edge.DropOldest })
		if s.rest(); restart {
			s.expect(s.disk.used() <= 8<<20 && s.backlog(reader).Messages > 500, "%d bytes used for %+v", s.disk.used(), s.backlog(reader))
			s.shutDown()
			s.start()
			s.rest()
			sensor.connect()
		}
		sent = append(sent, sensor.publish(300, bulky)...)
		s.rest()
		s.expect(s.disk.used() <= maxSize && len(accepted(sent)) == len(sent), "%d of %d bytes used, and %d accepted", s.disk.used(), maxSize, len(accepted(sent)))
		s.model.tally(+1)
		dropped := reader.session.discarded.full
		s.expect(int64(len(sent)-dropped)*int64(bulky.size) > maxSize/4, "%d of %d were dropped", dropped, len(sent))
		s.expectMessages(s.collect(reader), sent[dropped:])
	}
}

func TestRefusedOldClientStillDrainsItsOwnQueue(t *testing.T) {
	t.Parallel()
	s := smallStore(t, edge.Reject)
	s.absentee("archive", "up/#")
	device := s.online("device", habits{version: mqtt.V311, expiry: forever, ackTime: 5 * ms, retry: time.Second})
	device.subscribe("data/#", 1)
	device.leave()
	s.run(ms)
	queued := accepted(s.online("sensor", hasty).publish(700, bulky))
	s.disk.othersUse = capacity - s.settings.Storage.MinFree - 1<<20
	s.rest()

	device.dial()
	report := device.publish(1, message{topic: "up/report", qos: 1})[0]
	s.expect(report.first != report.last, "its message was never refused")
	s.expectMessages(device.received, queued)
}

func TestAsyncPublisherIsToldWhatAFullDiskCannotKeep(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.Durability = edge.Async })
	reader, sensor := s.subscriber("reader", "data/#"), s.online("sensor", fleeting)
	s.disk.othersUse = capacity
	s.rest()
	s.expect(sensor.publish(1, reading)[0].acknowledged != 0, "a message that was consumed did not pass")
	reader.withhold = true
	refusal := sensor.publish(1, reading)[0].refusal
	s.expect(refusal == mqtt.QuotaExceeded, "a message that was neither consumed nor stored got %v", refusal)
}

func TestQueuedQoS0WaitsForABusyDiskWhateverTheCommitDelay(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.CommitDelay, s.Sessions.QueueQoS0 = 0, true })
	archive := s.absentee("archive", "data/#")
	sent := s.online("sensor", hasty).publish(2000, message{topic: "data/a", size: bulky.size})
	s.rest()
	b := s.backlog(archive)
	s.expect(b.Messages == int64(len(sent)), "%d of %d are queued; dropped: %v", b.Messages, len(sent), b.Dropped)
}

// A large message makes a long segment, and a copy of that has to fit too.
func TestCompactionOfLargeMessagesStaysWithinMaxSize(t *testing.T) {
	t.Parallel()
	s := smallStore(t, edge.Reject)
	keeper, reader, sensor := s.absentee("keeper", "data/kept"), s.absentee("reader", "data/read"), s.online("sensor", hasty)
	s.rest()
	s.disk.stalledUntil = s.now + time.Second
	sensor.post(message{topic: "data/kept", qos: 1})
	s.run(500 * ms) // The next two share the commit after this one.
	sensor.post(message{topic: "data/read", qos: 1, size: 120 << 10})
	sensor.publish(1, message{topic: "data/kept", qos: 1, size: 400 << 10})
	sensor.publish(400, message{topic: "data/kept", qos: 1, size: bulky.size})
	s.expect(s.alarmed("storage/full"), "alarms: %v", s.broker.Alarms())
	s.collect(reader)
	s.rest()
	s.collect(keeper)
	s.expect(sensor.publish(1, message{topic: "data/kept", qos: 1, size: 400 << 10})[0].acknowledged != 0, "service has not resumed")
}

func TestWithLittleMemoryAFastPublisherIsPausedAndNotCutOff(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxMemory = 1 << 20 })
	reader, sensor := s.absentee("reader", "data/#"), s.online("sensor", hasty)
	s.disk.syncTime = 100 * ms
	sent := make([]*message, 300)
	for i := range sent {
		sent[i] = sensor.post(message{topic: "data/a", qos: 1, size: 12000})
	}
	s.await("the answers", func() bool { return sensor.idle() || !sensor.online })
	s.expect(len(accepted(sent)) == len(sent), "%d were accepted, and the farewell is %v", len(accepted(sent)), sensor.farewell)
	s.expectMessages(s.collect(reader), sent)
}

// The model fails a client that gets more than its Receive Maximum.
func TestPurgedMessagesStillCountAgainstReceiveMaximum(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	h := lasting
	h.expiry, h.receiveMax = 0, 2
	reader, sensor := s.online("reader", h), s.online("sensor", fleeting)
	reader.subscribe("data/#", 1)
	reader.ackTime, reader.acksDue = ms, s.now+time.Second
	sensor.publish(5, reading)
	purged := ask(s.world, func(ctx context.Context) (ops.Count, error) {
		return ops.On(s.broker).PurgeSession(ctx, reader.id, ops.Scope{})
	}).Count
	s.expect(purged == 5 && len(reader.received) == 2, "%d purged and %d received", purged, len(reader.received))
	reader.received = nil
	sent := sensor.publish(5, reading)
	s.rest()
	s.expectMessages(reader.received, sent)
}

func TestAnMQTT3ClientOnASlowLinkDrainsTheQueueThatRefusesIt(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Sessions.MaxQueuedBytes = 30_000 })
	h := habits{version: mqtt.V311, expiry: forever, window: 20, retry: 100 * ms}
	h.latency, h.piece = 200*ms, 1500
	c := s.online("echo", h)
	c.subscribe("data/#", 1)
	sent := c.publish(20, message{topic: "data/a", qos: 1, size: 12_000})
	s.expectMessages(accepted(sent), sent)
}
