package rig

import (
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// SerialDevice is the sensor's end of a pseudo-terminal. The gateway's end is
// behind a symbolic link, as under /dev/serial/by-id.
type SerialDevice struct {
	Path string

	t      T
	sensor atomic.Pointer[os.File]
	port   *os.File // Held open, or the sensor's reads would fail while the gateway is away.
}

// NewSerialDevice returns a device that is plugged in.
func NewSerialDevice(t T) *SerialDevice {
	t.Helper()
	d := &SerialDevice{Path: filepath.Join(TempDir(t), "port"), t: t}
	d.Plug()
	t.Cleanup(d.Unplug)
	return d
}

// Plug points Path at a new pseudo-terminal, after unplugging the old one.
func (d *SerialDevice) Plug() {
	d.t.Helper()
	d.Unplug()
	blocking, port, err := pty.Open()
	Check(d.t, err)
	_, err = term.MakeRaw(int(port.Fd()))
	Check(d.t, err)

	// Only a non-blocking file lets Close interrupt a Read or Write.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	Check(d.t, err)
	Check(d.t, blocking.Close())
	Check(d.t, unix.SetNonblock(fd, true))
	d.sensor.Store(os.NewFile(uintptr(fd), "sensor"))
	d.port = port
	Check(d.t, os.Symlink(port.Name(), d.Path))
}

// Unplug removes Path and hangs up, so that both ends get errors.
func (d *SerialDevice) Unplug() {
	d.t.Helper()
	if d.port != nil {
		Check(d.t, os.Remove(d.Path))
		Check(d.t, d.sensor.Load().Close())
		Check(d.t, d.port.Close())
		d.port = nil
	}
}

// Write sends bytes to the gateway. Unlike a wire, it blocks once a few KiB are unread.
func (d *SerialDevice) Write(p []byte) (int, error) { return d.sensor.Load().Write(p) }

// Read receives what the gateway sent.
func (d *SerialDevice) Read(p []byte) (int, error) { return d.sensor.Load().Read(p) }

// Send is Write for text that must get through.
func (d *SerialDevice) Send(text string) {
	d.t.Helper()
	_, err := d.Write([]byte(text))
	Check(d.t, err)
}
