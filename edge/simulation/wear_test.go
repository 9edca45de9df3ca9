package simulation

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/wal"
)

var reading = message{topic: "data/a", qos: 1, size: 100}

func TestMessagesConsumedInTimeAreNeverWritten(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	reader := s.subscriber("reader", "data/#")
	for _, h := range []habits{fleeting, hasty} {
		var sent []*message
		reader.received = nil
		syncs := s.syncsFor(func() { sent = s.online(fmt.Sprint("sensor", h.window), h).publish(1000, reading) })
		s.expectMessages(reader.received, accepted(sent))
		s.expect(syncs == 0 && len(reader.received) == 1000, "%d messages cost %d syncs", len(reader.received), syncs)
	}
}

func TestCleanSessionsWriteNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	stored := s.absentee("stored", "other/#")
	syncs := s.syncsFor(func() {
		reader := s.online("reader", fleeting)
		reader.subscribe("#", 2)
		sensor := s.newClient("sensor", fleeting)
		sensor.will = &message{topic: "will/sensor", qos: 1, isWill: true}
		sensor.connect()
		for qos := range byte(3) {
			sensor.publish(10, message{topic: "data/a", qos: qos})
		}
		sensor.drop(true)
		s.await("30 messages and a will", func() bool { return len(reader.received) == 31 })
		reader.leave()
	})
	s.expect(syncs == 0, "clean sessions cost %d syncs", syncs)

	stored.expiry = 0
	stored.connect()
	s.restartAfter(0)
	s.expect(!s.hasSession(stored), "a session that a clean start wiped is back")
}

func TestResumingNeverWaitsAndSharesSyncs(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	devices := make([]*client, 1000)
	for i := range devices {
		devices[i] = s.newClient(fmt.Sprint("device", i), lasting)
		devices[i].will = &message{topic: "will/device", isWill: true}
		devices[i].keepAlive = 60
		devices[i].dial()
	}
	s.rest()
	for _, c := range devices {
		c.ask(request{filter: "commands/" + c.id, qos: 1})
	}
	s.rest()
	s.restartAfter(0)
	s.run(time.Second)

	s.disk.syncTime = 400 * ms
	syncs := s.syncsFor(func() {
		for _, c := range devices {
			start := s.now
			c.connect()
			c.subscribe("commands/"+c.id, 1)
			s.expect(c.resumed && s.now-start < 5*ms, "%s: resumed=%v after %v", c.id, c.resumed, s.now-start)
		}
	})
	s.expect(syncs <= 5, "1,000 reconnects cost %d syncs", syncs)
}

func TestOneStaleMessageDoesNotPinTheDisk(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize = 4 << 20 })
	stale, busy := s.absentee("stale", "rare/#"), s.absentee("busy", "data/#")
	sensor := s.online("sensor", hasty)
	var rare []*message
	for range 30 {
		rare = append(rare, sensor.publish(1, message{topic: "rare/a", qos: 1})...)
		sent := sensor.publish(100, message{topic: "data/a", qos: 1, size: 4000})
		s.expectMessages(s.collect(busy), sent)
		busy.leave()
		s.run(3 * time.Second)
		s.expect(s.disk.used() < 2<<20, "the store has grown to %d bytes", s.disk.used())
	}
	s.restartAfter(0)
	s.expectMessages(s.collect(stale), rare)
}

func TestLiveBacklogIsNeverCopied(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize = 8 << 20 })
	reader := s.absentee("reader", "data/#")
	sent := s.online("sensor", hasty).publish(5000, message{topic: "data/a", qos: 1, size: 1000})
	s.rest()
	s.expectMessages(s.collect(reader), sent)
	s.rest()
	stats := s.stats()
	s.expect(stats.Compactions <= 1 && stats.BytesWritten < 5000*1100, "%d compactions, and %d bytes written for 5 MB", stats.Compactions, stats.BytesWritten)
	s.expect(s.disk.used() < 2<<20, "the drained store takes %d bytes", s.disk.used())
}

func TestFewMessagesInALargeLogNeedFewReads(t *testing.T) {
	t.Parallel()
	s := newScene(t, func(s *edge.Settings) { s.Storage.MaxSize = 32 << 20 })
	sparse := s.absentee("sparse", "rare/#")
	s.absentee("hoarder", "data/#")
	sensor := s.online("sensor", habits{version: hasty.version, window: 20})
	var rare []*message
	for range 10 {
		rare = append(rare, sensor.publish(1, message{topic: "rare/a", qos: 1})...)
		sensor.publish(100, message{topic: "data/a", qos: 1, size: 24000})
	}
	s.restartAfter(0)
	s.rest()
	before := s.stats()
	s.expectMessages(s.collect(sparse), rare)
	reads := s.stats().Reads - before.Reads
	s.expect(reads <= 10 && before.Segments >= 25, "ten messages took %d reads of %d segments", reads, before.Segments)
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestBroadcastToOfflineSessionsTakesNoMemory(t *testing.T) {
	s := newScene(t, func(s *edge.Settings) { s.Limits.MaxConnections = 10000 })
	var devices []*client
	for range 100 {
		for range 50 {
			devices = append(devices, s.newClient(fmt.Sprint("device", len(devices)), lasting))
			devices[len(devices)-1].dial()
		}
		for _, step := range []func(*client){func(c *client) { c.ask(request{filter: "data/#", qos: 1}) }, (*client).leave} {
			s.run(100 * ms)
			for _, c := range devices[len(devices)-50:] {
				step(c)
			}
		}
	}
	s.clients = nil // Or the model would grow with the backlog.
	sensor := s.online("sensor", hasty)
	sent := sensor.publish(20, reading)
	s.rest()
	charged, heap, used := s.budget().Queued.Used, heapBytes(), s.stats().DiskBytes

	sent = append(sent, sensor.publish(200, reading)...)
	s.rest()
	charged, heap, used = s.budget().Queued.Used-charged, heapBytes()-heap, s.stats().DiskBytes-used
	s.expect(charged == 0 && heap < 1<<20, "a million queued copies take %d bytes of the budget and %d of the heap", charged, heap)
	s.expect(used < 200*200, "they take %d bytes of disk", used)
	s.restartAfter(0)
	s.expectMessages(s.collect(devices[2500]), sent)
}

func TestOneRetainedChangeDoesNotRewriteTheRest(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	sensor := s.online("sensor", hasty)
	value := func(i int) message { return message{topic: fmt.Sprint("state/", i), qos: 1, size: 100, retain: true} }
	for i := range 10000 {
		sensor.post(value(i))
	}
	s.await("10,000 retained values", sensor.idle)
	s.shutDown()
	s.start()
	sensor.connect()
	for i := range 200 {
		sensor.publish(1, value(i))
		s.run(time.Minute)
	}
	written := s.stats().BytesWritten
	s.expect(written < 200*(wal.BlockBytes+300), "200 changes wrote %d bytes", written)
	s.restartAfter(0)
	s.model.checkRetained()
}

func TestSparsePublishersShareSyncs(t *testing.T) {
	t.Parallel()
	s := newScene(t, defaults)
	s.absentee("reader", "data/#")
	const sensors, seconds = 20, 60
	for i := range sensors {
		c := s.online(fmt.Sprint("sensor", i), habits{version: hasty.version, window: 10})
		for n := range seconds {
			s.after(11*time.Second+time.Duration(n)*time.Second+time.Duration(i)*47*ms, func() { c.post(reading) })
		}
	}
	syncs := s.syncsFor(func() { s.run(seconds * time.Second) })
	perSecond := int(time.Second / s.settings.Storage.CommitDelay)
	s.expect(s.model.acknowledgements == sensors*seconds, "%d acknowledgements", s.model.acknowledgements)
	s.expect(syncs <= seconds*(perSecond+1), "%d messages in %d seconds cost %d syncs", sensors*seconds, seconds, syncs)
}

func TestWaitingPublisherIsCommittedAtOnce(t *testing.T) {
	t.Parallel()
	for _, window := range []int{1, 20} {
		s := newScene(t, defaults)
		s.absentee("reader", "data/#")
		sensor := s.online("sensor", habits{version: hasty.version, window: window})
		s.rest() // So that it is not taken for a script.
		const rounds = 200
		start := s.now
		sensor.publish(rounds*window, reading)
		// It takes a commit delay or two to see that the publisher waits.
		limit := rounds*s.disk.syncTime*3/2 + 2*s.settings.Storage.CommitDelay
		s.expect(s.now-start <= limit, "%d windows of %d took %v", rounds, window, s.now-start)
	}
}
