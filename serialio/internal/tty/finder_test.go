package tty

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// machine is a directory laid out as Linux lays out /dev and /sys.
type machine struct {
	*testing.T
	root string
	*Finder
}

func newMachine(t *testing.T) *machine {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return &machine{t, root, NewFinder(System(root))}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (m *machine) write(path, text string) {
	path = filepath.Join(m.root, path)
	must(m.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(m.T, os.WriteFile(path, []byte(text+"\n"), 0o644))
}

func (m *machine) link(path, target string) {
	path = filepath.Join(m.root, path)
	must(m.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(m.T, os.Symlink(filepath.Join(m.root, target), path))
}

// plug adds a USB adapter whose id is vendor:product:serial.
func (m *machine) plug(name, socket, id string) {
	usb := "sys/devices/usb1/" + socket
	device := usb + "/" + socket + ":1.0/" + name
	for i, part := range strings.Split(id, ":") {
		m.write(usb+"/"+[]string{"idVendor", "idProduct", "serial"}[i], part)
	}
	m.write(usb+"/product", "Adapter")
	m.write(filepath.Dir(device)+"/bInterfaceNumber", "00")
	m.write(device+"/port_number", "0")
	m.link(device+"/driver", "sys/bus/usb-serial/drivers/ftdi_sio")
	m.link("sys/class/tty/"+name+"/device", device)
	m.write("dev/"+name, "")
}

// unplugAll empties the machine, and lets go of what the seekers hold.
func (m *machine) unplugAll() {
	must(m.T, os.RemoveAll(filepath.Join(m.root, "sys")))
	must(m.T, os.RemoveAll(filepath.Join(m.root, "dev")))
	for _, s := range m.seekers {
		s.Release()
	}
}

func (m *machine) seek(name, what string) *Seeker {
	selector, err := ByUSB(what)
	if strings.HasPrefix(what, "dev/") {
		selector, err = ByPath(filepath.Join(m.root, what))
	}
	must(m.T, err)
	return m.Seek(name, selector)
}

// takes checks which device s gets, or that its problem mentions want.
func (m *machine) takes(s *Seeker, want string) {
	m.Helper()
	path, err := s.Take()
	if got := filepath.Base(path); err == nil && got != want || err != nil && (strings.HasPrefix(want, "tty") || !strings.Contains(err.Error(), want)) {
		m.Errorf("%s got %q, %v; want %s", s.name, path, err, want)
	}
}

func TestList(t *testing.T) {
	m := newMachine(t)
	m.plug("ttyUSB10", "1-1", "0403:6001:A1")
	m.plug("ttyUSB2", "1-2", "1a86:7523")
	m.link("dev/serial/by-path/platform-1-1", "dev/ttyUSB10")
	m.link("dev/serial/by-id/usb-A1", "dev/ttyUSB10")
	m.link("dev/serial/by-id/usb-gone", "dev/ttyUSB7")
	m.write("sys/class/tty/tty1/dev", "4:1")
	for name, kind := range map[string]string{"ttyAMA0": "32", "ttyS1": "0"} {
		m.link("sys/devices/"+name+"/driver", "sys/bus/amba/drivers/uart-pl011")
		m.link("sys/devices/"+name+"/port/driver", "sys/bus/serial-base/drivers/port")
		m.link("sys/class/tty/"+name+"/device", "sys/devices/"+name+"/port")
		m.write("sys/class/tty/"+name+"/type", kind)
		m.write("dev/"+name, "")
	}
	m.link("dev/serial0", "dev/ttyAMA0")

	got := strings.ReplaceAll(fmt.Sprint(m.system.List()), m.root, "")
	const want = "[{/dev/ttyAMA0 uart-pl011 [/dev/serial0] {    } } {/dev/ttyUSB2 ftdi_sio [] {1a86 7523  000 1-2} Adapter} " +
		"{/dev/ttyUSB10 ftdi_sio [/dev/serial/by-id/usb-A1 /dev/serial/by-path/platform-1-1] {0403 6001 A1 000 1-1} Adapter}]"
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestUSBIDFollowsAReplug(t *testing.T) {
	m := newMachine(t)
	arduino := m.seek("arduino", "0x2341:004A")
	m.takes(arduino, "nothing matches usb 2341:004a")
	m.plug("ttyUSB0", "1-1", "0403:6001:A1")
	m.plug("ttyACM0", "1-2", "2341:004a:X")
	m.takes(arduino, "ttyACM0")
	m.unplugAll()
	m.plug("ttyACM1", "1-3", "2341:004a:X")
	m.takes(arduino, "ttyACM1")
}

func TestTwoMatchesAreNeverGuessedBetween(t *testing.T) {
	for _, selector := range []string{"0403:6001", "dev/ttyUSB*"} {
		m := newMachine(t)
		m.plug("ttyUSB0", "1-1", "0403:6001:A1")
		m.plug("ttyUSB1", "1-2", "0403:6001:B2")
		loose := m.seek("loose", selector)
		m.takes(loose, "/ttyUSB0 and ")
		m.seek("exact", "0403:6001:A1")
		m.takes(loose, "ttyUSB1")
	}
}

func TestOneDeviceForTwoLooseClaimsGoesToNeither(t *testing.T) {
	m := newMachine(t)
	m.plug("ttyUSB0", "1-1", "0403:6001:A1")
	a, b := m.seek("a", "0403:6001"), m.seek("b", "dev/ttyUSB*")
	m.takes(a, `port "b"`)
	m.takes(b, `port "a"`)
	b.Withdraw()
	m.takes(a, "ttyUSB0")
}

func TestAdaptersThatSwapNamesKeepTheirPorts(t *testing.T) {
	for _, c := range []struct{ why, firstID, secondID, firstSocket, secondSocket string }{
		{"serial numbers", "0403:6001:A1", "0403:6001:B2", "1-2", "1-1"},
		{"different models", "1a86:7523", "067b:2303", "1-2", "1-1"},
		{"twins in their own sockets", "1a86:7523", "1a86:7523", "1-1", "1-2"},
	} {
		t.Run(c.why, func(t *testing.T) {
			m := newMachine(t)
			m.plug("ttyUSB0", "1-1", c.firstID)
			m.plug("ttyUSB1", "1-2", c.secondID)
			first, second := m.seek("first", "dev/ttyUSB0"), m.seek("second", "dev/ttyUSB1")
			m.takes(first, "ttyUSB0")
			m.takes(second, "ttyUSB1")

			m.unplugAll()
			m.plug("ttyUSB0", c.secondSocket, c.secondID)
			m.takes(first, `port "second"`)
			m.takes(second, "ttyUSB0")
			m.plug("ttyUSB1", c.firstSocket, c.firstID)
			m.takes(first, "ttyUSB1")
		})
	}
}

func TestALinkIsFollowedWhereverItLeads(t *testing.T) {
	m := newMachine(t)
	s, other := m.seek("meter", "dev/serial/by-path/one"), m.seek("other", "dev/ttyUSB0")
	m.takes(s, "is not there")
	m.plug("ttyUSB0", "1-1", "0403:6001:A1")
	m.link("dev/serial/by-path/one", "dev/ttyUSB0")
	m.takes(other, `port "meter"`)
	m.takes(s, "ttyUSB0")
	m.unplugAll()
	m.plug("ttyUSB0", "1-2", "0403:6001:A1")
	m.plug("ttyUSB1", "1-1", "0403:6001:B2")
	m.link("dev/serial/by-path/one", "dev/ttyUSB1")
	m.takes(s, "ttyUSB1")
}
