package system

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/card"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const pace = 50 * time.Millisecond

const config = `[[listener]]
address = ":1883"
allow_anonymous = true

[[serial]]
name = "weather"
port = "/dev/ttyS0"
topic = "site/weather"

[[bridge]]
name = "cloud"
urls = ["mqtt://` + cloudAddress + `"]
max_backoff = "2s"

[[bridge.out]]
filter = "site/#"
remote_prefix = "gw/"
`

var archive = rig.ClientOptions{ID: "archive", Persistent: true}

func TestOnePartition(t *testing.T) {
	m := prepare(t, "/dev/vda1 / ext4 rw 0 0\n")
	survivePowerCut(t, m)
	checkSupervision(t, m)
	checkPackage(t, m)
}

func TestReadOnlyRoot(t *testing.T) {
	m := prepare(t, "/dev/vda1 / ext4 ro 0 0\n/dev/vda2 /var/lib/limpet ext4 noatime,lazytime 0 0\n")
	survivePowerCut(t, m)
	m.expect("findmnt -no OPTIONS /", "ro,")
	m.expect("findmnt -no SOURCE -T /var/lib/limpet/admin.token", "/dev/vda2")
}

// prepare returns a machine whose image has been through "make card".
func prepare(t *testing.T, fstab string) *machine {
	if os.Getenv("LIMPET_TEST_SYSTEM") != "1" {
		t.Skip("run by 'make test-system'")
	}
	rig.Need(t, rig.Root, "qemu-system-aarch64", "busybox", "mosquitto")
	checkout := rig.ModuleRoot(t)
	arches := "ARCHES=" + strings.Join(slices.Compact([]string{"arm64", runtime.GOARCH}), " ")
	card.Run(t, "make", "-C", checkout, "dist", arches)
	debs, _ := filepath.Glob(filepath.Join(checkout, "dist", "*_arm64.deb"))
	root := newRoot(t, fstab)
	card.Run(t, "cp", append(debs, filepath.Join(root, "limpet.deb"))...)

	image := card.NewImage(t, card.Partition{Dir: root, Bytes: 512 << 20}, card.Partition{Dir: t.TempDir(), Bytes: 256 << 20})
	file := rig.WriteFile(t, filepath.Join(t.TempDir(), "gateway.toml"), config)
	card.Run(t, "make", "-C", checkout, "card", arches, "CARD="+image, "CONFIG="+file)
	return &machine{t: t, image: image, sensor: rig.NewSerialDevice(t), cloud: rig.StartMosquitto(t, "persistence true"), addr: rig.FreeAddr(t)}
}

// latestReading waits for one more reading, and returns its number.
func latestReading(c *rig.Client, topic string) int {
	messages := c.Await(topic, len(c.Messages(topic))+1)
	return rig.Number(messages[len(messages)-1].Payload)
}

func survivePowerCut(t *testing.T, m *machine) {
	upstream := rig.Connect(t, m.cloud.Addr, archive)
	upstream.Subscribe("gw/#", 1)
	upstream.Close()

	m.boot()
	m.expect("systemctl status limpet", `Status: "Serving"`)
	m.expect("stat -c %U /proc/"+m.service("MainPID"), "limpet")
	m.expect("stat -c %G:%a /dev/ttyS0", "dialout:660")
	panel := rig.Connect(t, m.addr, rig.ClientOptions{})
	panel.Subscribe("site/weather", 0)
	readings := m.sensor.Count(pace)
	firstReading := latestReading(panel, "site/weather")
	messages := rig.Connect(t, m.addr, rig.ClientOptions{}).Count("site/meter", pace)
	online := rig.Connect(t, m.cloud.Addr, rig.ClientOptions{})
	online.Subscribe("gw/#", 0)
	online.Await("gw/site/weather", 20)
	online.Await("gw/site/meter", 20)

	// With the cloud away, the card has the only copy. A reading that the panel
	// has seen is older than the commit of any message published after that.
	m.cloud.Stop()
	messages.Advance(40)
	committedReading := latestReading(panel, "site/weather")
	messages.Advance(2)
	m.Kill()
	acknowledged := messages.Stop()
	readings.Stop()
	t.Logf("killed with %d messages acknowledged and %d readings committed", acknowledged, committedReading)

	m.cloud.Start()
	m.boot()
	upstream = rig.Connect(t, m.cloud.Addr, archive)
	upstream.AwaitNumbers("gw/site/meter", 1, acknowledged)
	upstream.AwaitNumbers("gw/site/weather", firstReading, committedReading)
	checkReadingsFlow(t, m)
	t.Log(m.run("limpet status"))
}

func checkReadingsFlow(t *testing.T, m *machine) {
	t.Helper()
	cloud := rig.Connect(t, m.cloud.Addr, rig.ClientOptions{})
	defer cloud.Close()
	cloud.Subscribe("gw/site/weather", 0)
	line := time.Now().Format(time.RFC3339Nano)
	sensor := rig.Count(t, 10*pace, func(int) error {
		_, err := m.sensor.Write([]byte(line + "\n"))
		return err
	})
	defer sensor.Stop()
	cloud.AwaitPayload("gw/site/weather", func(p string) bool { return p == line })
}

func checkSupervision(t *testing.T, m *machine) {
	pid := m.service("MainPID")
	m.run("systemctl reload limpet")
	m.run("mv /etc/limpet/limpet.toml /etc/limpet/away; ! systemctl reload limpet")
	if now := m.service("MainPID"); now != pid || m.service("NRestarts") != "0" {
		t.Fatalf("the service has restarted: its process was %s and is %s", pid, now)
	}

	// Both restarts are without the config file, on the last one that worked.
	for _, signal := range []string{"KILL", "STOP"} {
		m.run("kill -" + signal + " " + pid)
		m.await("a restart after SIG"+signal, func() bool { return m.service("MainPID") != pid && m.service("SubState") == "running" })
		pid = m.service("MainPID")
		checkReadingsFlow(t, m)
	}
	m.expect("journalctl -b -u limpet | grep -i watchdog", "Watchdog timeout")
	m.run("mv /etc/limpet/away /etc/limpet/limpet.toml && systemctl reload limpet")
}

// checkPackage puts the package over what prepare-card installed, under a live systemd.
func checkPackage(t *testing.T, m *machine) {
	// The image's packages were unpacked behind dpkg's back.
	const install = "dpkg --force-depends -i /limpet.deb"
	const fingerprint = "cat /etc/limpet/limpet.toml /var/lib/limpet/admin.token | sha256sum"
	before := m.run(fingerprint)
	for _, step := range []string{"installing", "upgrading"} {
		pid := m.service("MainPID")
		m.run(install)
		if m.service("MainPID") == pid || m.service("SubState") != "running" {
			t.Fatalf("%s the package did not restart the service", step)
		}
	}
	checkReadingsFlow(t, m)
	m.run("dpkg -r limpet && ! systemctl is-active limpet")
	m.run(install + " && systemctl is-active limpet")
	m.expect(fingerprint, before)
}
