package serial

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
	"github.com/limpet-mqtt/limpet/serialio"
)

func TestAUnitIsKeptThroughACrashAndAnnouncedOnce(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "format = 'kv'\nretain = true")
	away := rig.Connect(t, s.gateway.Addr, rig.ClientOptions{ID: "away", Persistent: true})
	away.Subscribe("serial/dev/units", 1)
	away.Close()
	device.Send("v=998 mV n=1\nv=999 mV n=2\n")
	s.awaitStatus("dev", "the commit", func(st status) bool { return st.Published == 2 })
	s.gateway.Kill()
	s.gateway.Start()
	s = watch(t, s.gateway)
	s.awaitLatest(availability, "online")
	device.Send("v=1 A n=3\nv=1 V n=oops\nv=1.2 V n=4 t=20 C\n")
	s.expect("serial/dev", `{"v":999,"n":2}`, `{"v":1200,"n":4,"t":20}`)
	s.awaitStatus("dev", "two rejects", func(st status) bool { return st.Rejects == 2 })
	away = rig.Connect(t, s.gateway.Addr, rig.ClientOptions{ID: "away", Persistent: true})
	away.AwaitPayload("serial/dev/units", func(units string) bool { return strings.Contains(units, "°C") })
	if got := fmt.Sprint(away.Payloads("serial/dev/units")); got != `[{"v":"mV"} {"v":"mV","t":"°C"}]` {
		t.Errorf("the units were %s", got)
	}
}

func TestTheLastReadingIsWholeThoughHeldBack(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "format = 'kv'\nsplit_fields = true\nfield = [{name = 't', deadband = 5}]")
	device.Send("t=20 C h=40\nt=21 C h=41\n")
	got := s.awaitStatus("dev", "both readings", func(st status) bool { return st.Readings == 2 })
	if got.LastReading.Text != `{"t":21,"h":41}` || got.Unchanged != 1 || fmt.Sprintf("%s", got.Values) != "[{t °C 21} {h  41}]" {
		t.Errorf("%+v", got)
	}
}

func TestGarbledIsNotSilent(t *testing.T) {
	t.Parallel()
	noise, endless, silent := rig.NewSerialDevice(t), rig.NewSerialDevice(t), rig.NewSerialDevice(t)
	s := startSite(t, block("noise", noise.Path, "format = 'json'")+block("endless", endless.Path, "format = 'kv'")+
		block("silent", silent.Path, "idle_timeout = '1s'"))
	s.awaitLatest("serial/endless/availability", "online")
	noise.Send(strings.Repeat("\xfe\x80\x9e\n", 5))
	endless.Send("t=1*t=2*")
	for name, cure := range map[string]string{"noise": "baud rate", "endless": "baud rate", "silent": "cable and power"} {
		got := s.awaitStatus(name, "a verdict", func(st status) bool { return st.Cure != "" })
		if !strings.Contains(got.Cure, cure) || (got.State == "garbled") == (name == "silent") {
			t.Errorf("%s: %+v", name, got)
		}
		s.awaitAlarm("serial port " + name + " is " + got.State)
	}
	s.awaitStatus("endless", "the bytes", func(st status) bool {
		return st.Unfinished.Text == "t=1*t=2*" && strings.Contains(st.Cause, "terminator")
	})
	s.awaitLatest("serial/noise/availability", "offline")
	noise.Send("{\"t\":1}\n")
	s.awaitLatest("serial/noise/availability", "online")
}

func TestARefusedOfflineIsTriedAgain(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "[sessions]\nmax_queued_bytes = '64KiB'")
	s.Unsubscribe("#")
	s.Subscribe(availability, 0)
	away := rig.Connect(t, s.gateway.Addr, rig.ClientOptions{ID: "away", Persistent: true})
	away.Subscribe("serial/#", 1)
	away.Await(availability, 1)
	away.Close()
	for size := 1 << 13; size > 0; size /= 2 { // Not even the smallest fits in the end.
		device.Send(strings.Repeat(strings.Repeat("x", size)+"\n", 10))
	}
	s.awaitStatus("dev", "every outcome", func(st status) bool { return st.Published+st.Refused == 140 })
	s.awaitAlarm("being lost")
	device.Unplug()
	s.awaitLatest(availability, "offline")
	away = rig.Connect(t, s.gateway.Addr, rig.ClientOptions{ID: "away", Persistent: true})
	away.AwaitPayload(availability, func(state string) bool { return state == "offline" })
}

func bridgeTo(addr, rule string) string {
	return fmt.Sprintf("\n[[bridge]]\nname = 'cloud'\nurls = ['mqtt://%s']\nmax_backoff = '1s'\nstatus_topic = 'status'\n%s\n", addr, rule)
}

func TestACommandThatWaitedUpstreamIsNotObeyed(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	cloud, server, device := startSite(t, ""), rig.NewModbusServer(t), rig.NewSerialDevice(t)
	link, keys := rig.NewProxy(t, cloud.gateway.Addr), fmt.Sprintf("command_timeout = '%v'\n", timeout)
	s := startSite(t, block("dev", device.Path, keys+"command_topic = 'cmd/line'")+
		block("bus", "tcp://"+server.Addr, keys+"format = 'modbus'"+unitBlock("d", "topic = 'cmd/d'\n"+quickUnit+"1"))+
		bridgeTo(link.Addr, "[[bridge.in]]\nfilter = 'cmd/#'"))
	cloud.awaitLatest("status", "online")
	link.Cut()
	cloud.awaitLatest("status", "offline")
	cloud.Publish("cmd/line", "stale")
	cloud.Publish("cmd/d/a/set", "1")
	time.Sleep(timeout)
	link.Restore()
	for _, topic := range []string{"cmd/line/result", "cmd/d/a/result"} {
		if got := s.Await(topic, 1)[0].Payload; !strings.Contains(got, "time upstream") {
			t.Errorf("%s: %s", topic, got)
		}
	}
	cloud.awaitLatest("status", "online")
	cloud.Publish("cmd/line", "fresh")
	expectSent(t, device, "fresh\n")
	if s.awaitStatus("bus", "the count", func(st status) bool { return st.DroppedCommands == 1 }); server.Writes.Load() > 0 {
		t.Error("the register was written")
	}
}

// readWithUnsetClock takes one reading into a stopped gateway's store, at a time
// when the clock says 2000.
func readWithUnsetClock(t *testing.T, dataDir string, device *rig.SerialDevice) {
	synctest.Test(t, func(t *testing.T) {
		settings, log := edge.DefaultSettings(), slog.New(slog.DiscardHandler)
		settings.Storage.Dir = dataDir
		broker, err := edge.Open(edge.Options{Settings: settings, Log: log})
		rig.Check(t, err)
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		go broker.Serve(ctx)
		var port serialio.Settings
		port.SetDefaults()
		port.Name, port.Port, port.Format = "dev", device.Path, "json"
		ports := serialio.NewManager(broker, log)
		change, err := ports.Prepare(ctx, []serialio.Settings{port})
		rig.Check(t, err)
		change.Commit()
		for ports.Status()[0].Readings == 0 { // This clock stands still while a port is read.
			runtime.Gosched()
		}
		if at := ports.Status()[0].LastReading.Time; at.Year() != 2000 {
			t.Errorf("the reading was taken at %v", at)
		}
		ports.Close()
		rig.Check(t, broker.Shutdown(ctx))
	})
}

func TestAReadingFromBeforeTheClockWasSetLeavesWithItsTrueTime(t *testing.T) {
	t.Parallel()
	cloud, device := startSite(t, ""), rig.NewSerialDevice(t)
	link := rig.NewProxy(t, cloud.gateway.Addr)
	link.Cut()
	g := rig.StartGateway(t, bridgeTo(link.Addr, "[[bridge.out]]\nfilter = 'serial/dev'"))
	g.Stop()
	device.Send("{\"t\":1}\n")
	before := time.Now()
	readWithUnsetClock(t, g.DataDir, device)
	link.Restore()
	g.Start()

	var got struct {
		At    time.Time `json:"captured_at"`
		Unset bool      `json:"clock_unset"`
	}
	payload := cloud.Await("serial/dev", 1)[0].Payload
	if rig.Check(t, json.Unmarshal([]byte(payload), &got)); got.Unset || got.At.Sub(before).Abs() > time.Minute {
		t.Errorf("a reading taken at %v arrived as %s", before, payload)
	}
}
