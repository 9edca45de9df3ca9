package system

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/card"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	// patience allows for a boot under software emulation on a busy machine.
	patience = 10 * time.Minute
	// cloudAddress is the one place that the guest's network leads to.
	cloudAddress = "10.0.2.100:1883"
	prompt       = "shell-is-ready"
)

// debian returns the directory with the kernel and the root's files. They are
// made again only when the script that makes them has changed.
func debian(t *testing.T) string {
	dir := filepath.Join(rig.ModuleRoot(t), ".tools", "debian-arm64")
	script, err := os.Stat("mkimage.sh")
	rig.Check(t, err)
	if made, err := os.Stat(filepath.Join(dir, "root.tar")); err != nil || made.ModTime().Before(script.ModTime()) {
		rig.Need(t, "mmdebstrap", "cpio", "depmod", "systemd-sysusers")
		t.Log("building Debian in", dir)
		card.Run(t, "./mkimage.sh", dir)
	}
	return dir
}

// newRoot unpacks Debian, with a network and a shell on the console.
func newRoot(t *testing.T, fstab string) string {
	root := filepath.Join(rig.TempDir(t), "root")
	rig.Check(t, os.Mkdir(root, 0o755))
	card.Run(t, "tar", "--numeric-owner", "-C", root, "-xf", filepath.Join(debian(t), "root.tar"))
	card.Write(t, root, "etc/fstab", fstab)
	card.Write(t, root, "var/lib/dpkg/status", "")
	card.Write(t, root, "etc/systemd/network/wired.network", "[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n")
	card.Write(t, root, "etc/systemd/system/console-shell.service", `[Unit]
After=multi-user.target
[Service]
Environment=PS1=`+prompt+` SYSTEMD_PAGER= TERM=dumb
ExecStart=/bin/sh -i
StandardInput=tty
TTYPath=/dev/ttyAMA0
`)
	card.Link(t, root, "etc/systemd/system/multi-user.target.wants/console-shell.service", "../console-shell.service")
	card.Link(t, root, "etc/systemd/system/multi-user.target.wants/systemd-networkd.service", "/lib/systemd/system/systemd-networkd.service")
	card.Link(t, root, "etc/systemd/system/serial-getty@ttyAMA0.service", "/dev/null")
	return root
}

// A machine is a board with 256 MiB, a card, a serial port and an uplink.
type machine struct {
	*rig.Process // QEMU, since the latest boot

	t       *testing.T
	image   string
	sensor  *rig.SerialDevice
	cloud   *rig.Mosquitto
	addr    string // on the host's loopback, and leads to the guest's port 1883
	console io.Writer
}

// boot returns once systemd has started everything that is enabled.
func (m *machine) boot() {
	m.t.Helper()
	dir, began := debian(m.t), time.Now()
	relay := rig.Program(m.t, "busybox") + " nc " + strings.Replace(m.cloud.Addr, ":", " ", 1)
	cmd := exec.Command(rig.Program(m.t, "qemu-system-aarch64"),
		"-machine", "virt", "-cpu", "cortex-a53", "-m", "256", "-nodefaults", "-display", "none", "-no-reboot",
		"-kernel", filepath.Join(dir, "vmlinuz"), "-initrd", filepath.Join(dir, "initrd"),
		"-append", "console=ttyAMA0 quiet panic=-1 systemd.default_timeout_start_sec=600", "-serial", "stdio",
		"-drive", "if=virtio,format=raw,file="+m.image,
		"-chardev", "serial,id=sensor,path="+m.sensor.Path, "-device", "pci-serial,chardev=sensor",
		"-netdev", fmt.Sprintf("user,id=uplink,restrict=on,ipv6=off,guestfwd=tcp:%s-cmd:%s,hostfwd=tcp:%s-:1883", cloudAddress, relay, m.addr),
		"-device", "virtio-net-pci,netdev=uplink,romfile=")
	console, err := cmd.StdinPipe()
	rig.Check(m.t, err)
	m.console, m.Process = console, rig.Start(m.t, cmd)
	m.await("the boot", func() bool { return strings.Contains(m.Log(), prompt) })
	m.t.Logf("booted in %.0f s", time.Since(began).Seconds())
}

func (m *machine) await(description string, done func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(200 * time.Millisecond) {
		if !m.Running() || time.Now().After(deadline) {
			m.t.Fatalf("gave up waiting for %s", description)
		}
	}
}

// The echo of the command itself does not match, as it has quotes in the marks.
var answer = regexp.MustCompile(`(?s)BEGIN\r?\n(.*)END (\d+)\r?\n`)

// run runs a command as root in the guest, and returns its output if it succeeds.
func (m *machine) run(command string) string {
	m.t.Helper()
	from := len(m.Log())
	_, err := fmt.Fprintf(m.console, "echo BEG''IN; { %s; } 2>&1 | cat; echo E''ND $(cat /run/code)\n",
		"("+command+"); echo $? >/run/code")
	rig.Check(m.t, err)
	var match []string
	m.await(command, func() bool {
		match = answer.FindStringSubmatch(m.Log()[from:])
		return match != nil
	})
	output := strings.TrimSpace(strings.ReplaceAll(match[1], "\r", ""))
	if match[2] != "0" {
		m.t.Fatalf("%s: exit code %s\n%s", command, match[2], output)
	}
	return output
}

// expect runs a command whose output must contain want.
func (m *machine) expect(command, want string) {
	m.t.Helper()
	if got := m.run(command); !strings.Contains(got, want) {
		m.t.Fatalf("%s: got %q, want %q in it", command, got, want)
	}
}

// service returns one of systemd's properties of limpet.service.
func (m *machine) service(property string) string {
	m.t.Helper()
	return m.run("systemctl show limpet --value -p " + property)
}
