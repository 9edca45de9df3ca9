package storage

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	wideWindow = "[sessions]\nmax_inflight = 1000\n" // for a quick drain
	dropOldest = "when_full = \"drop-oldest\"\n"

	smallStoreBytes = 1 << 20
	smallStore      = "[storage]\nmax_size = \"1MiB\"\ntimeout = \"1m\"\n" + wideWindow
	// overflow is a number of readings that no compressor gets into the small store.
	overflow = 20_000
)

// diskUse counts the blocks of the store's files. It holds the gateway still
// meanwhile, or a segment and the one that replaces it could both be counted.
func (s *site) diskUse() (bytes int64) {
	s.Signal(syscall.SIGSTOP)
	defer s.Signal(syscall.SIGCONT)
	_ = filepath.Walk(s.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			bytes += 512 * info.Sys().(*syscall.Stat_t).Blocks
		}
		return nil
	})
	return bytes
}

func (s *site) expectWithinQuota() {
	s.t.Helper()
	if used := s.diskUse(); used > smallStoreBytes {
		s.t.Fatalf("the store takes %d bytes, with a max_size of %d", used, smallStoreBytes)
	}
}

// expectRun checks that numbers count up from first to last.
func expectRun(t *testing.T, numbers []int, first, last int) {
	t.Helper()
	for i, n := range numbers {
		if n != first+i {
			t.Fatalf("message %d is number %d, not %d", i+1, n, first+i)
		}
	}
	if len(numbers) != last-first+1 {
		t.Fatalf("%d messages came, not %d to %d", len(numbers), first, last)
	}
}

// Four times the quota passes through a slow disk, while a few old messages stay.
func TestStaleSessionPinsNeitherDiskNorTraffic(t *testing.T) {
	t.Parallel()
	const batches, batch = 12, 5000
	s := newSiteOnDisk(t, smallStore)
	s.subscribeAndLeave("stale", "rare")
	s.Stop()
	s.Wrapper = rig.Strace(t, "delay_exit=2ms")
	s.Start()
	panel := s.watch("live")
	live := s.connect().Count("live", 20*time.Millisecond)

	for i := range batches {
		panel.Publish("rare", fmt.Sprint(i+1))
		s.publishReadings(i*batch+1, (i+1)*batch)
		s.expectWithinQuota()
		c := s.resume("historian")
		c.AwaitNumbers(meterTopic, i*batch+1, (i+1)*batch)
		c.Close()
		s.expectWithinQuota()
	}
	panel.AwaitNumbers("live", 1, live.Advance(1))
	s.reboot()
	s.resume("stale").AwaitNumbers("rare", 1, batches)
}

func TestFullStoreDropsTheOldest(t *testing.T) {
	t.Parallel()
	s := newSiteOnDisk(t, smallStore+dropOldest)
	s.subscribeAndLeave("modest", "rare")
	s.connect().PublishNumbers("rare", 1, 10)
	s.publishReadings(1, overflow)
	s.expectWithinQuota()
	s.awaitAlarm("max_size")
	s.reboot()

	s.resume("modest").AwaitNumbers("rare", 1, 10) // Only the largest queue gave way.
	kept := s.backlogThrough("historian", overflow)
	if len(kept) < overflow/4 {
		t.Fatalf("only %d messages were kept", len(kept))
	}
	expectRun(t, kept, kept[0], overflow)
}

func TestFullStoreRefusesAndThenResumes(t *testing.T) {
	t.Parallel()
	s := newSiteOnDisk(t, smallStore)
	s.publishReadings(1, overflow/3)
	meter := s.connect()
	refused := s.offerUntilRefused(meter, overflow/3+1)
	s.expectWithinQuota()
	s.awaitAlarm("max_size")
	s.expectLiveTraffic()

	s.reboot()
	historian := s.resume("historian")
	historian.AwaitNumbers(meterTopic, 1, refused-1)
	historian.Close()
	meter = s.connect()
	rig.Eventually(t, "a publish to succeed again", func() bool { return s.offer(meter, refused) })
	s.resume("historian").AwaitNumbers(meterTopic, refused, refused)
}

func TestAbandonedSessionIsCappedNamedAndRemovable(t *testing.T) {
	t.Parallel()
	s := newSite(t, "[sessions]\nmax_queued_bytes = \"64KiB\"\n"+dropOldest)
	s.subscribeAndLeave("forgotten", "#")
	s.publishReadings(1, 5000)
	if listed := s.Run("sessions", "list"); !strings.Contains(listed, "forgotten") {
		t.Errorf("the session is not in\n%s", listed)
	}
	s.Run("sessions", "remove", "forgotten")
	s.Kill()
	s.Start()

	if s.connectAs("forgotten").SessionPresent {
		t.Error("the removed session is back")
	}
	kept := s.backlogThrough("historian", 5000)
	if bytes := len(kept) * len(reading(1)); bytes > 64<<10 || bytes < 32<<10 {
		t.Fatalf("%d bytes of payload were kept under a cap of 64 KiB", bytes)
	}
	expectRun(t, kept, kept[0], 5000)
}

func TestExpiryContinuesAcrossRestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, "[[sessions.profile]]\nclient_id = \"brief\"\nmax_expiry = \"1s\"\n[[topic]]\nfilter = \"site/meter\"\nttl = \"1s\"")
	s.subscribeAndLeave("brief", "site/#")
	s.publishReadings(1, 10)
	s.Stop()
	s.Start()
	rig.Eventually(t, "the session to expire", func() bool { return !strings.Contains(s.Run("sessions", "list"), "brief") })
	time.Sleep(time.Second) // The messages are younger than the session's absence.
	if kept := s.backlog("historian"); len(kept) > 0 {
		t.Errorf("expired messages were delivered: %v", kept)
	}
}

func TestLargeBacklogComesBackOnSlowDisk(t *testing.T) {
	t.Parallel()
	const count = 50_000
	sensor := rig.NewSerialDevice(t)
	s := newSiteOnDisk(t, wideWindow+fmt.Sprintf("[[serial]]\nname = \"weather\"\nport = %q", sensor.Path))
	s.publishReadings(1, count)
	s.Wrapper = rig.Strace(t, "delay_exit=50ms")
	s.reboot()

	sensor.Count(5 * time.Millisecond)
	s.watch("serial/weather").Await("serial/weather", 1)
	expectRun(t, s.backlog("historian"), 1, count)
}

// Nobody waits for a serial reading or an asynchronous publish, yet both are
// synced soon, with nothing else going on to bring that about.
func TestUnawaitedDataIsFlushed(t *testing.T) {
	t.Parallel()
	sensor := rig.NewSerialDevice(t)
	s := newSiteOnDisk(t, quickFlush+fmt.Sprintf(
		"durability = \"async\"\n[[serial]]\nname = \"weather\"\nport = %q\ntopic = \"site/weather\"", sensor.Path))
	panel := s.watch("site/weather")
	readings := sensor.Count(5 * time.Millisecond)
	first := rig.Number(panel.Await("", 1)[0].Payload)
	s.publishReadings(1, 100)
	last := readings.Stop()
	panel.AwaitNumbers("site/weather", first, last)

	time.Sleep(3 * time.Second) // many flush intervals, and far less than the kernel waits to write back
	s.reboot()
	historian := s.resume("historian")
	historian.AwaitNumbers(meterTopic, 1, 100)
	historian.AwaitNumbers("site/weather", first, last)
}

func TestWillOutlastsPowerCut(t *testing.T) {
	t.Parallel()
	s := newSiteOnDisk(t, "")
	rig.Connect(t, s.Addr, rig.ClientOptions{
		ID: "pump", Persistent: true, KeepAlive: time.Second, Will: &rig.Message{Topic: "site/pump", Payload: "gone", QoS: 1},
	})
	s.reboot()
	if got := s.resume("historian").Await("site/pump", 1); got[0].Payload != "gone" {
		t.Errorf("the will is %q", got[0].Payload)
	}
}
