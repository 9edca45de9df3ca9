package bridge

import (
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// An uplink is a Mosquitto behind a link that can be made bad.
type uplink struct {
	*rig.Proxy
	cloud   *rig.Mosquitto
	backend *rig.Client // subscribed to the readings
}

func newUplink(t *testing.T) uplink {
	cloud := rig.StartMosquitto(t, "")
	return uplink{rig.NewProxy(t, cloud.Addr), cloud, subscriber(t, cloud.Addr, readings)}
}

func TestOutagesAndStallsMidDrain(t *testing.T) {
	t.Parallel()
	const total = 3000
	link := newUplink(t)
	link.Cut()
	link.SetRoundTrip(20 * time.Millisecond)
	g := rig.StartGateway(t, cloudAt(link.Addr)+"ack_timeout = \"1s\"\nmax_inflight = 20\n"+sensorsOut)
	connect(t, g.Addr).PublishNumbers(readings, 1, total)

	for _, fail := range []func(){link.Cut, link.Stall, link.Swallow, link.Cut} {
		link.Restore()
		link.backend.Await(readings, min(total, len(link.backend.Messages(readings))+200))
		fail()
		awaitStatus(t, g, "cloud", isDown)
	}
	link.Restore()
	link.backend.AwaitNumbers(readings, 1, total)
	s := awaitStatus(t, g, "cloud", func(s status) bool { return isUp(s) && s.SpoolMessages == 0 })
	if s.DeadLetters != 0 {
		t.Fatalf("outages set %d messages aside", s.DeadLetters)
	}
}

func TestPowerCutMidDrain(t *testing.T) {
	t.Parallel()
	const total, window = 2000, 20
	link, disk := newUplink(t), rig.NewDisk(t, 256<<20)
	link.Cut()
	link.SetRoundTrip(20 * time.Millisecond)
	g := disk.NewGateway()
	g.Configure(cloudAt(link.Addr) + "max_inflight = 20\n" + sensorsOut)
	g.Start()
	connect(t, g.Addr).PublishNumbers(readings, 1, total)

	// The link dies unnoticed, and the removals so far reach the disk with a later message.
	link.Restore()
	link.backend.Await(readings, 300)
	link.Swallow()
	awaitStatus(t, g, "cloud", func(s status) bool {
		return s.SpoolMessages > 0 && total-s.SpoolMessages >= len(link.backend.Messages(readings))-window
	})
	connect(t, g.Addr).Publish("sensors/other", "x")
	disk.CutPower(g.Process)
	before := len(link.backend.Messages(readings))
	link.Restore()
	g.Start()
	after := link.backend.Await(readings, before+window+300)
	if repeats := len(after) - rig.Number(after[len(after)-1].Payload); repeats > window {
		t.Errorf("%d repeats, with a window of %d and no unsynced removals", repeats, window)
	}

	// This time the power goes in full flow.
	disk.CutPower(g.Process)
	g.Start()
	link.backend.AwaitNumbers(readings, 1, total)
}

func TestCommandsSurvivePowerCutsAroundTheirAck(t *testing.T) {
	t.Parallel()
	cloud, disk := rig.StartMosquitto(t, ""), rig.NewDisk(t, 256<<20)
	g := disk.NewGateway()
	g.Configure(cloudAt(cloud.Addr) + "status_topic = \"up\"\n" + commandsIn)
	g.Start()
	sleeper := rig.ClientOptions{ID: "valve", Persistent: true}
	device := rig.Connect(t, g.Addr, sleeper)
	device.Subscribe("cmd/#", 1)
	device.Close()
	awaitReady(t, cloud.Addr)

	commands := connect(t, cloud.Addr).Count("cmd/n", 5*time.Millisecond)
	for range 4 {
		subscriber(t, g.Addr, "cmd/#").Await("cmd/n", 50)
		disk.CutPower(g.Process)
		g.Start()
	}
	last := commands.Stop()
	rig.Connect(t, g.Addr, sleeper).AwaitNumbers("cmd/n", 1, last)
}

func TestSilentLinkIsNoticedAndBytesAreCounted(t *testing.T) {
	t.Parallel()
	link := newUplink(t)
	g := rig.StartGateway(t, cloudAt(link.Addr)+"keep_alive = \"2s\"\n"+sensorsOut)
	connect(t, g.Addr).PublishNumbers(readings, 1, 100)
	link.backend.AwaitNumbers(readings, 1, 100)
	link.Swallow()
	s := awaitStatus(t, g, "cloud", func(s status) bool { return isDown(s) && strings.Contains(s.Cause, "keep-alive") })
	if seen := link.Traffic(); s.BytesSent < 1000 || s.BytesSent > seen.Up || s.BytesReceived < 1 || s.BytesReceived > seen.Down {
		t.Fatalf("the status has %+v, the link saw %+v", s, seen)
	}
}
