package storage

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	// commitBytes is more than one small commit costs on ext4, its journal and
	// the sync that comes with counting included.
	commitBytes = 64 << 10

	quickFlush = "[storage]\nflush_interval = \"50ms\"\n"
	flushed    = 500 * time.Millisecond
)

// expectNoWrites repeats work until it causes no writes. The first tries may
// be charged for what earlier work had left to flush.
func (s *site) expectNoWrites(what string, work func()) {
	s.t.Helper()
	var bytes int64
	for range 5 {
		bytes = s.written(func() {
			work()
			time.Sleep(flushed)
		})
		if bytes == 0 {
			return
		}
	}
	s.t.Errorf("%s wrote %d bytes", what, bytes)
}

func TestNothingIsWrittenWithoutNeed(t *testing.T) {
	t.Parallel()
	s := newSiteOnDisk(t, quickFlush+"commit_delay = \"4s\"\n[[topic]]\nfilter = \"site/debug\"\ndurability = \"memory\"")
	s.publishReadings(1, 100)
	s.expectNoWrites("idling", func() { time.Sleep(2 * time.Second) })

	s.expectNoWrites("clean sessions", func() {
		for i := range 20 {
			c := rig.Connect(t, s.Addr, rig.ClientOptions{ID: fmt.Sprint("clean", i), Will: &rig.Message{Topic: "local/will", QoS: 1}})
			c.Subscribe("local/#", 2)
			for qos := range byte(3) {
				c.Send(rig.Message{Topic: "local/chat", QoS: qos})
			}
			c.Await("local/chat", 3)
			c.Vanish()
		}
	})

	meter := s.connect()
	s.expectNoWrites("a topic that is kept in memory", func() { meter.PublishNumbers("site/debug", 1, 100) })

	s.connectAs("valve").Subscribe("commands/#", 1)
	s.expectNoWrites("messages that were acknowledged in time", func() {
		for range 20 {
			meter.Publish("commands/valve", "open")
		}
	})
}

func TestATrickleCostsABlockForEachCommitAndIsCompressed(t *testing.T) {
	t.Parallel()
	const count = 1000
	s := newSiteOnDisk(t, "")
	s.expectNoWrites("idling", func() {})
	meter, used := s.connect(), s.diskUse()
	written := s.written(func() {
		for n := range count {
			meter.Publish(meterTopic, fmt.Sprintf(`{"meter":"cellar","seq":%d,"unit":"kWh","note":%q}`, n, strings.Repeat("ok ", 50)))
		}
	})
	if used = s.diskUse() - used; written > count*5500 || used > count*50 {
		t.Errorf("each reading wrote %d bytes, and takes %d", written/count, used/count)
	}
}

func TestReconnectsShareTheirSyncs(t *testing.T) {
	t.Parallel()
	s := newSiteOnDisk(t, "")
	start := time.Now()
	bytes := s.written(func() {
		for range 1000 {
			w, err := resume(s.Addr, "historian")
			rig.Check(t, err)
			w.hangUp()
		}
	})
	if commits := 2 + int64(time.Since(start).Seconds()); bytes > commits*commitBytes {
		t.Errorf("1,000 reconnects wrote %d bytes, more than one commit for each flush_interval", bytes)
	}
}

func TestOneRetainedValueAmongManyIsCheapAndSafe(t *testing.T) {
	t.Parallel()
	const values = 10_000
	s := newSiteOnDisk(t, quickFlush)
	w, err := dial(s.Addr, "", false)
	rig.Check(t, err)
	defer w.hangUp()
	rig.Check(t, w.publishMany(values, func(i int) *packets.Publish {
		return &packets.Publish{Topic: fmt.Sprint("state/", i), Payload: []byte(reading(i)), Retain: true}
	}))
	s.expectNoWrites("idling", func() {})

	// Counting syncs the disk, so the change that must survive the cut is another.
	if bytes := s.written(func() { rig.Check(t, w.publish("state/7", "counted", true)) }); bytes > commitBytes {
		t.Errorf("one change wrote %d bytes", bytes)
	}
	rig.Check(t, w.publish("state/7", "changed", true))
	s.reboot()

	dashboard := s.connect()
	dashboard.Subscribe("state/#", 1)
	dashboard.Await("", values)
	if got := dashboard.Payloads("state/7"); len(got) != 1 || got[0] != "changed" {
		t.Errorf("state/7 is %q", got)
	}
}
