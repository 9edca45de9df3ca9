package bridge

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	siteOut   = sensorsOut + "remote_prefix = \"sites/a/\"\n"
	unbatchIn = "status_topic = \"up\"\n[[bridge.in]]\nfilter = \"sites/+/batch\"\nunbatch = true\n"
)

func TestGunzipReadsABatch(t *testing.T) {
	t.Parallel()
	cloud := rig.StartMosquitto(t, "")
	backend := subscriber(t, cloud.Addr, "sites/#")
	g := rig.StartGateway(t, cloudAt(cloud.Addr)+siteOut+"batch = \"100ms\"\n")
	connect(t, g.Addr).Publish(readings, `{"V": 13.10,"captured_at":"2026-03-15T10:15:00.123Z"}`)
	gunzip := exec.Command(rig.Program(t, "gunzip"))
	gunzip.Stdin = strings.NewReader(backend.Await("sites/a/batch", 1)[0].Payload)
	expect(t, []string{rig.Run(t, gunzip).Stdout},
		`{"topic":"sites/a/sensors/n","time":1773569700123,"payload":{"V": 13.10,"captured_at":"2026-03-15T10:15:00.123Z"}}`+"\n")
}

func TestBatchesAreInvisibleBehindASecondLimpet(t *testing.T) {
	t.Parallel()
	const total = 3000
	link, disk := newUplink(t), rig.NewDisk(t, 256<<20)
	consumer := subscriber(t, rig.StartGateway(t, bridgeTo("sites", "mqtt://"+link.cloud.Addr)+unbatchIn).Addr, "sites/#")
	awaitReady(t, link.cloud.Addr)
	link.Cut()
	link.SetRoundTrip(20 * time.Millisecond)
	g := disk.NewGateway()
	g.Configure(cloudAt(link.Addr) + "max_inflight = 1\nmax_packet_size = 400\n" + siteOut + "batch = \"200ms\"\ncompression = \"zstd\"\n")
	g.Start()
	sensor := connect(t, g.Addr)
	sensor.Publish("sensors/binary", "\x00\xff\n")
	sensor.PublishNumbers(readings, 1, total)

	link.Restore()
	consumer.Await("sites/a/"+readings, 300)
	disk.CutPower(g.Process)
	g.Start()
	consumer.AwaitNumbers("sites/a/"+readings, 1, total)
	consumer.AwaitPayload("sites/a/sensors/binary", is("\x00\xff\n"))
}

func TestEachReadingCountsOnceThroughPowerCuts(t *testing.T) {
	t.Parallel()
	link, disk := newUplink(t), rig.NewDisk(t, 256<<20)
	g := disk.NewGateway()
	g.Configure(cloudAt(link.Addr) + sensorsOut + "summary = \"1s\"\n")
	g.Start()
	const rounds, perRound = 3, 300
	for round := range rounds {
		connect(t, g.Addr).PublishNumbers(readings, round*perRound+1, (round+1)*perRound)
		if round == 1 {
			link.backend.Await(readings, 1)
		}
		disk.CutPower(g.Process)
		g.Start()
	}
	rig.Eventually(t, "every reading to be counted once", func() bool {
		counts, total := map[string]int{}, 0
		for _, payload := range link.backend.Payloads(readings) {
			var summary struct {
				Start string
				Count int
			}
			rig.Check(t, json.Unmarshal([]byte(payload), &summary))
			total += summary.Count - counts[summary.Start] // a repeat replaces the first
			counts[summary.Start] = summary.Count
		}
		return total == rounds*perRound
	})
}

func TestBytesAreCountedAsBilledAndTLSIsResumed(t *testing.T) {
	t.Parallel()
	ca, addr := rig.NewCA(t), rig.FreeAddr(t)
	cert := ca.Issue("cloud")
	cloud := rig.StartMosquitto(t, listenerOn(t, addr)+fmt.Sprintf("certfile %s\nkeyfile %s\n", cert.CertFile, cert.KeyFile))
	backend, link := subscriber(t, cloud.Addr, readings), rig.NewMeteredProxy(t, addr)
	g := rig.StartGateway(t, bridgeTo("cloud", "mqtts://"+link.Addr)+fmt.Sprintf("ca_file = %q\n", ca.CertFile)+sensorsOut)
	sensor := connect(t, g.Addr)
	for n := 1; n <= 100; n++ {
		sensor.Publish(readings, fmt.Sprint(n))
		backend.Await(readings, n)
	}
	s := awaitStatus(t, g, "cloud", func(s status) bool {
		billed := link.Billed() // Either count may be a packet behind the other.
		return s.SpoolMessages == 0 && s.BytesToday > billed*95/100 && s.BytesToday <= billed
	})
	if billed := link.Billed(); s.BytesSent+s.BytesReceived > billed*2/3 || s.TLSResumed {
		t.Fatalf("the link carried %d bytes, and the status has %+v", billed, s)
	}

	link.Cut()
	link.Restore()
	awaitStatus(t, g, "cloud", func(s status) bool { return isUp(s) && s.TLSResumed })
}
