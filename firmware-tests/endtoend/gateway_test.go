package endtoend

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const pace = 5 * time.Millisecond

var (
	historian = rig.ClientOptions{ID: "historian", Persistent: true}
	archive   = rig.ClientOptions{ID: "archive", Persistent: true}
)

func serialBlock(name string, device *rig.SerialDevice) string {
	return fmt.Sprintf("[[serial]]\nname = %q\nport = %q\ntopic = \"site/%[1]s\"\n", name, device.Path)
}

// bridgeBlock sends site/# to the cloud under gw/, and takes commands/# from there.
func bridgeBlock(url, extra string) string {
	return fmt.Sprintf(`[[bridge]]
name = "cloud"
urls = [%q]
max_backoff = "1s"
%s
[[bridge.out]]
filter = "site/#"
remote_prefix = "gw/"
[[bridge.in]]
filter = "commands/#"
remote_prefix = "gw/"
`, url, extra)
}

// latest waits for one more message on topic, and returns its number.
func latest(c *rig.Client, topic string) int {
	messages := c.Await(topic, len(c.Messages(topic))+1)
	return rig.Number(messages[len(messages)-1].Payload)
}

func TestSensorToCloudThroughPowerCut(t *testing.T) {
	for _, arch := range []rig.Arch{rig.Native, rig.ARMv6, rig.ARMv7, rig.ARM64} {
		t.Run(arch.String(), func(t *testing.T) {
			t.Parallel()
			sensorToCloud(t, arch)
		})
	}
}

func sensorToCloud(t *testing.T, arch rig.Arch) {
	ca := rig.NewCA(t)
	cert := ca.Issue("cloud")
	cloud := rig.StartMosquitto(t, fmt.Sprintf("certfile %s\nkeyfile %s\npersistence true", cert.CertFile, cert.KeyFile))
	overTLS := archive
	overTLS.TLS = ca.ClientConfig()
	subscribeAndLeave(t, cloud.Addr, overTLS, "gw/site/#")

	disk := rig.NewDisk(t, 256<<20)
	weather := rig.NewSerialDevice(t)
	config := bridgeBlock("mqtts://"+cloud.Addr, fmt.Sprintf("ca_file = %q", ca.CertFile)) + serialBlock("weather", weather)
	g := disk.NewGateway()
	g.Arch = arch
	g.Configure(config)
	g.Start()

	// Readings and messages flow to the cloud while the historian is away.
	subscribeAndLeave(t, g.Addr, historian, "site/#")
	panel := rig.Connect(t, g.Addr, rig.ClientOptions{})
	panel.Subscribe("site/weather", 0)
	readings := weather.Count(pace)
	firstReading := latest(panel, "site/weather")
	messages := rig.Connect(t, g.Addr, rig.ClientOptions{}).Count("site/meter", pace)
	online := rig.Connect(t, cloud.Addr, rig.ClientOptions{TLS: overTLS.TLS})
	online.Subscribe("gw/site/#", 0)
	online.Await("gw/site/weather", 5)
	online.Await("gw/site/meter", 5)

	// The cloud goes away, and then the power. A reading that the panel has seen
	// is older than the commit of any message that is published after that.
	cloud.Stop()
	readings.Advance(50)
	messages.Advance(10)
	committedReading := latest(panel, "site/weather")
	messages.Advance(2)
	disk.CutPower(g.Process)
	acknowledged := messages.Stop()
	t.Logf("power cut with %d messages acknowledged and %d readings committed", acknowledged, committedReading)

	g.Start()
	cloud.Start()
	upstream := resume(t, cloud.Addr, overTLS)
	local := resume(t, g.Addr, historian)
	laterReading := readings.Advance(20)
	for prefix, c := range map[string]*rig.Client{"gw/": upstream, "": local} {
		c.AwaitNumbers(prefix+"site/meter", 1, acknowledged)
		c.AwaitNumbers(prefix+"site/weather", firstReading, committedReading)
		c.AwaitPayload(prefix+"site/weather", func(p string) bool { return rig.Number(p) > laterReading })
		checkFirstArrivalsRise(t, c.Payloads(prefix+"site/weather"))
	}

	// A second sensor is added by saving the config.
	tank := rig.NewSerialDevice(t)
	g.Configure(config + serialBlock("tank", tank))
	tank.Count(pace)
	level := latest(upstream, "gw/site/tank")
	upstream.AwaitNumbers("gw/site/tank", level, level+10)
	local.AwaitNumbers("site/tank", level, level+10)
	upstream.AwaitNumbers("gw/site/weather", laterReading+10, readings.Advance(20))
	if !local.Connected() {
		t.Error("the reload disconnected the historian")
	}
	g.Stop()
}

func subscribeAndLeave(t *testing.T, addr string, options rig.ClientOptions, filter string) {
	t.Helper()
	c := rig.Connect(t, addr, options)
	c.Subscribe(filter, 1)
	c.Close()
}

func resume(t *testing.T, addr string, options rig.ClientOptions) *rig.Client {
	t.Helper()
	c := rig.Connect(t, addr, options)
	if !c.SessionPresent {
		t.Fatalf("the session of %s is gone", options.ID)
	}
	return c
}

// checkFirstArrivalsRise checks the order of numbers that may have gaps and repeats.
func checkFirstArrivalsRise(t *testing.T, payloads []string) {
	t.Helper()
	var seen []int
	for _, payload := range payloads {
		n := rig.Number(payload)
		if at, repeat := slices.BinarySearch(seen, n); !repeat && at < len(seen) {
			t.Fatalf("%d first arrived after %d", n, seen[len(seen)-1])
		} else if !repeat {
			seen = append(seen, n)
		}
	}
}

func TestBridgeComesAndGoesWithTheConfig(t *testing.T) {
	t.Parallel()
	cloud := rig.StartMosquitto(t, "")
	operator := rig.Connect(t, cloud.Addr, rig.ClientOptions{})
	operator.Subscribe("gw/site/#", 1)
	operator.Send(rig.Message{Topic: "gw/commands/valve", Payload: "open", QoS: 1, Retain: true})
	g := rig.StartGateway(t, "")
	valve := rig.Connect(t, g.Addr, rig.ClientOptions{})
	valve.Subscribe("commands/#", 1)

	g.Configure(bridgeBlock("mqtt://"+cloud.Addr, `client_id = "uplink"`))
	g.Signal(syscall.SIGHUP)
	valve.AwaitPayload("commands/valve", func(p string) bool { return p == "open" })
	valve.PublishNumbers("site/valve", 1, 10)
	operator.AwaitNumbers("gw/site/valve", 1, 10)

	g.Configure("")
	cloud.AwaitLog("Client uplink disconnected")
	valve.Publish("site/valve", "still connected")
}

func TestSerialPortIsReopenedAfterReplug(t *testing.T) {
	t.Parallel()
	weather := rig.NewSerialDevice(t)
	g := rig.StartGateway(t, serialBlock("weather", weather))
	panel := rig.Connect(t, g.Addr, rig.ClientOptions{})
	panel.Subscribe("site/#", 1)
	for _, line := range []string{"before", "after"} {
		sensor := rig.Count(t, pace, func(int) error {
			_, err := fmt.Fprintln(weather, line)
			return err
		})
		panel.AwaitPayload("site/weather", func(p string) bool { return p == line })
		sensor.Stop()
		weather.Plug()
	}
}

func TestTerminationCommitsWhatNobodyAwaited(t *testing.T) {
	t.Parallel()
	disk := rig.NewDisk(t, 256<<20)
	weather := rig.NewSerialDevice(t)
	g := disk.NewGateway()
	g.Configure("[storage]\nflush_interval = \"1m\"\n" + serialBlock("weather", weather))
	g.Start()
	subscribeAndLeave(t, g.Addr, historian, "site/#")
	panel := rig.Connect(t, g.Addr, rig.ClientOptions{})
	panel.Subscribe("site/#", 0)
	readings := weather.Count(pace)
	first := latest(panel, "site/weather")
	readings.Advance(20)
	last := latest(panel, "site/weather")

	g.Stop()
	disk.CutPower()
	g.Start()

	resume(t, g.Addr, historian).AwaitNumbers("site/weather", first, last)
}

// One card is moved from board to board. Each finds all that the others wrote.
func TestStoreMovesBetweenArchitectures(t *testing.T) {
	t.Parallel()
	const batch = 300
	boards := []rig.Arch{rig.Native, rig.ARMv6, rig.ARM64, rig.ARMv7, rig.Native}
	reader := func(i int) rig.ClientOptions { return rig.ClientOptions{ID: fmt.Sprint("reader", i), Persistent: true} }
	g := rig.StartGateway(t, "")
	for i := range boards {
		subscribeAndLeave(t, g.Addr, reader(i), "site/#")
	}
	g.Stop()

	for i, arch := range boards {
		g.Arch = arch
		g.Start()
		c := rig.Connect(t, g.Addr, rig.ClientOptions{})
		c.Send(rig.Message{Topic: fmt.Sprint("board/", i), Payload: arch.String(), QoS: 1, Retain: true})
		c.PublishNumbers("site/meter", i*batch+1, (i+1)*batch)
		g.Stop() // What is above can go into a checkpoint,

		g.Start()
		c = rig.Connect(t, g.Addr, rig.ClientOptions{})
		c.Publish("site/boots", fmt.Sprint(i+1))
		c.Subscribe("board/+", 1)
		for j, writer := range boards[:i+1] {
			if got := c.Await(fmt.Sprint("board/", j), 1)[0].Payload; got != writer.String() {
				t.Errorf("%s reads the value retained by %s as %q", arch, writer, got)
			}
		}
		backlog := resume(t, g.Addr, reader(i))
		backlog.AwaitNumbers("site/meter", 1, (i+1)*batch)
		backlog.AwaitNumbers("site/boots", 1, i+1)
		g.Kill() // and this is left in the log.
	}
}
