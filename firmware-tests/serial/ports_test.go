package serial

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const availability = "serial/dev/availability"

func TestACutFirstLineIsNoReading(t *testing.T) {
	t.Parallel()
	s, device := startSite(t, ""), rig.NewSerialDevice(t)
	device.Send("3.")
	s.gateway.Configure(block("dev", device.Path, ""))
	s.awaitLatest(availability, "online")
	device.Send("5\r\n23.6\r\n")
	s.expect("serial/dev", "23.6")
	s.awaitStatus("dev", "the reject", func(st status) bool { return st.LastReject.Text == "3.5" })
}

func TestAHeaderPrintedOnConnectIsKept(t *testing.T) {
	t.Parallel()
	s, device := startSite(t, ""), rig.NewSerialDevice(t)
	device.Send("t,h\r\n23.5,41\r\n")
	s.gateway.Configure(block("dev", device.Path, "format = 'csv'"))
	s.expect("serial/dev", `{"t":23.5,"h":41}`)
}

func TestMissingThenPluggedThenRepluggedUnderAnotherName(t *testing.T) {
	t.Parallel()
	dir, device := rig.TempDir(t), rig.NewSerialDevice(t)
	s := startSite(t, block("dev", filepath.Join(dir, "sensor*"), ""))
	s.awaitLatest(availability, "offline")
	s.awaitStatus("dev", "the cure", func(st status) bool { return strings.Contains(st.Cure, "limpet serial list") })
	s.AwaitPayload("$SYS/limpet/alarms", func(alarms string) bool { return strings.Contains(alarms, "nothing matches") })

	for _, name := range []string{"sensor0", "sensor1"} {
		device.Plug()
		rig.Check(t, os.Symlink(device.Path, filepath.Join(dir, name)))
		s.awaitLatest(availability, "online")
		device.Send(name + "\n23.")
		s.awaitLatest("serial/dev", name)
		device.Unplug()
		rig.Check(t, os.Remove(filepath.Join(dir, name)))
		s.awaitLatest(availability, "offline")
	}
	s.expect("serial/dev", "sensor0", "sensor1")
}

func TestABusyPortIsTakenOnceFree(t *testing.T) {
	t.Parallel()
	first, device := startPort(t, "")
	second := startSite(t, block("dev", device.Path, ""))
	second.awaitStatus("dev", "the cause", func(st status) bool { return strings.Contains(st.Cause, "in use by another program") })
	first.gateway.Kill()
	second.awaitLatest(availability, "online")
	device.Send("1\n")
	second.expect("serial/dev", "1")
}

func TestSilentHang(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "idle_timeout = '5s'")
	s.awaitStatus("dev", "a stale port that was reopened", func(st status) bool { return st.State == "stale" && st.Opens >= 2 })
	s.awaitLatest(availability, "offline")
	device.Count(20 * time.Millisecond)
	s.Await("serial/dev", 3)
	s.expect(availability, "online", "offline", "online")
}

func TestCaptureTimeSurvivesARestartAndReachesMQTT311(t *testing.T) {
	t.Parallel()
	sub := rig.Program(t, "mosquitto_sub")
	s, device := startPort(t, "format = 'kv'\ntimestamp = true")
	host, port, _ := net.SplitHostPort(s.gateway.Addr)
	receive := func(args ...string) string {
		return runTool(t, sub, append(args, "-h", host, "-p", port, "-V", "311", "-i", "late", "-c", "-q", "1", "-t", "serial/dev")...)
	}
	receive("-E")
	before := time.Now().Truncate(time.Millisecond)
	device.Send("t=1\nt=2\n")
	s.Await("serial/dev", 2)
	after := time.Now()
	s.gateway.Stop()
	s.gateway.Start()

	messages := json.NewDecoder(strings.NewReader(receive("-C", "2")))
	for n := 1; n <= 2; n++ {
		var got struct {
			T   int
			At  time.Time `json:"captured_at"`
			Seq int       `json:"capture_seq"`
		}
		rig.Check(t, messages.Decode(&got))
		if got.T != n || got.Seq != n || got.At.Before(before) || got.At.After(after) {
			t.Errorf("reading %d, taken between %v and %v, came as %+v", n, before, after, got)
		}
	}
}

func TestOnlineIsNotRememberedAcrossACrash(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "retain = true")
	device.Send("23.5\n")
	s.awaitStatus("dev", "the commit", func(st status) bool { return st.Published == 1 })
	s.gateway.Kill()
	s.gateway.Configure("")
	s.gateway.Start()
	s = watch(t, s.gateway)
	s.Publish("end", "of retained")
	s.Await("end", 1)
	s.expect("serial/dev", "23.5")
	s.expect(availability)
}

func TestReloadKeepsThePortOpen(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "format = 'csv'")
	const before = "t,h\n1,2\n2"
	device.Send(before)
	s.awaitStatus("dev", "half a line", func(st status) bool { return st.BytesIn == len(before) })

	const changed = "format = 'csv'\ntopic = 'new'\navailability_topic = 'up'\n%s\n[[serial.field]]\nname = 'h'\nscale = 10"
	s.gateway.Configure(block("dev", device.Path, fmt.Sprintf(changed, "")))
	s.awaitLatest("up", "online")
	device.Send("3.5,4\n")
	s.expect("new", `{"t":23.5,"h":40}`)
	s.expect(availability, "online", "")
	if got := s.awaitStatus("dev", "both readings", func(st status) bool { return st.Readings == 2 }); got.Opens != 1 {
		t.Errorf("opened %d times", got.Opens)
	}

	s.gateway.Configure(block("dev", device.Path, fmt.Sprintf(changed, "baud = 19200")))
	s.awaitStatus("dev", "a reopening at the new rate", func(st status) bool { return st.Opens == 2 })
	s.gateway.Configure("")
	s.awaitLatest("up", "offline")
	s.awaitLatest("$SYS/limpet/serial/dev", "")
}

func TestStatusIsPacedAndRestsWhenNothingChanges(t *testing.T) {
	t.Parallel()
	const topic = "$SYS/limpet/serial/dev"
	start := time.Now()
	s, device := startPort(t, "")
	counter := device.Count(time.Millisecond)
	counter.Advance(300)
	last := counter.Stop()
	s.awaitStatus("dev", "all readings", func(st status) bool { return st.Published == last })
	reports := len(s.Messages(topic))
	if limit := int(time.Since(start).Seconds()) + 2; reports > limit {
		t.Errorf("%d reports, want at most %d", reports, limit)
	}
	time.Sleep(2500 * time.Millisecond) // Only time can show that nothing comes.
	if now := len(s.Messages(topic)); now != reports {
		t.Errorf("%d reports about nothing", now-reports)
	}
}

func TestARefusedReadingIsShown(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "[limits]\nmax_packet_size = '4KiB'")
	device.Send(strings.Repeat("x", 5000) + "\nsmall\n")
	s.expect("serial/dev", "small")
	got := s.awaitStatus("dev", "both outcomes", func(st status) bool { return st.Refused == 1 && st.Published == 1 })
	if !strings.Contains(got.LastRefusal.Reason, "max_packet_size") {
		t.Errorf("%+v", got.LastRefusal)
	}
	s.AwaitPayload("$SYS/limpet/alarms", func(alarms string) bool { return strings.Contains(alarms, "being lost") })
}

func TestAFullQueueLosesNoReadingSilently(t *testing.T) {
	t.Parallel()
	const lines = 400
	s, device := startPort(t, "[sessions]\nmax_queued_bytes = '64KiB'\nwhen_full = 'reject'")
	s.Unsubscribe("#")
	away := rig.Connect(t, s.gateway.Addr, rig.ClientOptions{ID: "away", Persistent: true})
	away.Subscribe("serial/dev", 1)
	away.Close()
	device.Send(strings.Repeat(strings.Repeat("x", 1000)+"\n", lines))
	got := s.awaitStatus("dev", "an outcome for each", func(st status) bool { return st.Published+st.Refused == lines })
	if got.Published == 0 || !strings.Contains(got.LastRefusal.Reason, "is full") {
		t.Errorf("%+v", got)
	}
	rig.Connect(t, s.gateway.Addr, rig.ClientOptions{ID: "away", Persistent: true}).Await("serial/dev", got.Published)
}

func TestAPortIsAmongTheSessions(t *testing.T) {
	t.Parallel()
	s, _ := startPort(t, "")
	if sessions := s.gateway.Run("sessions", "list"); !strings.Contains(sessions, "$serial/dev") {
		t.Errorf("got %s", sessions)
	}
}

func TestReopensWithTwoThousandClients(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "")
	device.Unplug()
	s.awaitLatest(availability, "offline")
	for i := range 2000 {
		conn, err := net.Dial("tcp", s.gateway.Addr)
		rig.Check(t, err)
		defer conn.Close()
		rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
		_, err = fmt.Fprintf(conn, "\x10\x10\x00\x04MQTT\x04\x02\x00\x00\x00\x04%04d", i)
		rig.Check(t, err)
		connack := make([]byte, 4)
		if _, err := io.ReadFull(conn, connack); err != nil || connack[3] != 0 {
			t.Fatalf("client %d: % x, %v", i, connack, err)
		}
	}
	device.Plug()
	s.awaitLatest(availability, "online")
	device.Send("23.5\n")
	s.expect("serial/dev", "23.5")
}

// A pseudo-terminal would wait for a slow reader, so this shows that nothing is
// dropped or reordered at that pace, not that a UART's buffer would last.
func TestEightPortsAt115200LoseNothing(t *testing.T) {
	t.Parallel()
	const ports, lineBytes, linesPerTick, ticks, tick = 8, 32, 18, 60, 50 * time.Millisecond // 11,520 bytes a second
	const total = linesPerTick * ticks
	config, devices := "", make([]*rig.SerialDevice, ports)
	for i := range devices {
		devices[i] = rig.NewSerialDevice(t)
		config += block(fmt.Sprint(i), devices[i].Path, fmt.Sprintf("baud = 115200\ntopic = 'fast/%d'", i))
	}
	s := startSite(t, config)
	s.Unsubscribe("#")
	away := rig.Connect(t, s.gateway.Addr, rig.ClientOptions{ID: "away", Persistent: true})
	away.Subscribe("fast/#", 1)
	away.Close()

	var want []string
	for n := range total {
		want = append(want, fmt.Sprintf("%0*d", lineBytes-1, n))
	}
	for i := range devices {
		s.awaitStatus(fmt.Sprint(i), "the port", func(st status) bool { return st.State == "online" })
	}
	var sending sync.WaitGroup
	for _, device := range devices {
		sending.Go(func() {
			pace := time.NewTicker(tick)
			defer pace.Stop()
			for lines := range slices.Chunk(want, linesPerTick) {
				<-pace.C
				if _, err := io.WriteString(device, strings.Join(lines, "\n")+"\n"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	sending.Wait()
	for i := range devices {
		s.awaitStatus(fmt.Sprint(i), "every reading on disk", func(st status) bool { return st.Published == total })
	}
	s.gateway.Kill()
	s.gateway.Start()
	away = rig.Connect(t, s.gateway.Addr, rig.ClientOptions{ID: "away", Persistent: true})
	away.Await("", ports*total)
	for i := range devices {
		if got := away.Payloads(fmt.Sprint("fast/", i)); !slices.Equal(got, want) {
			t.Errorf("port %d: %d of %d readings, or out of order", i, len(got), total)
		}
	}
}
