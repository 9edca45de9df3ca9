package tty

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"go.bug.st/serial"
	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// BufferBytes is how much input the kernel keeps for a port that nobody reads.
const BufferBytes = 4095

// Device is an open port. One goroutine may read while another writes.
//
// go.bug.st/serial only sets up the line. Its Read panics on descriptors from
// 1024 up and holds a thread, and its Close does not wake a Write, so the I/O
// goes through a non-blocking file and the runtime's poller.
type Device struct {
	file *os.File
	raw  syscall.RawConn
	// pseudo says that it is a pseudo-terminal.
	pseudo bool
}

// Open opens the device at path for this process alone. Its error is a *wire.Problem.
func Open(path string, line Line) (*Device, error) {
	if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeCharDevice == 0 {
		return nil, notSerial(path)
	}
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, diagnose(path, err)
	}
	d := &Device{file: file}
	if d.raw, err = file.SyscallConn(); err == nil {
		// The lock comes first, so that a port in use keeps its settings.
		err = d.control(func(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) })
	}
	if err == nil {
		d.pseudo = isPseudo(file)
		err = d.SetLine(line)
	}
	if err != nil {
		_ = file.Close() // Nothing was written.
		return nil, diagnose(path, err)
	}
	return d, nil
}

// SetLine changes the line's settings. The device sees no close, and so no reset.
func (d *Device) SetLine(line Line) error {
	d.setExclusive(false)
	port, err := serial.Open(d.file.Name(), line.mode())
	if err != nil {
		return err
	}
	err = errors.Join(setLevel(port.SetDTR, line.DTR), setLevel(port.SetRTS, line.RTS))
	_ = port.Close() // It has done its work, and was never written to.
	if err != nil {
		return trouble("the driver cannot set DTR or RTS", "remove dtr and rts from the config")
	}
	if line.RS485 {
		if err := d.control(enableRS485); err != nil {
			return trouble(
				fmt.Sprintf("the driver of %s has no RS-485 mode (%v)", d.file.Name(), err),
				"remove rs485; most USB adapters switch direction by themselves",
			)
		}
	}
	d.setExclusive(true)
	return nil
}

func setLevel(set func(bool) error, level Level) error {
	if level == Untouched {
		return nil
	}
	return set(level == High)
}

// setExclusive keeps out programs that ignore the lock, where the driver can.
// On a pseudo-terminal the flag would outlive a crash and keep us out too.
func (d *Device) setExclusive(on bool) {
	request := uint(unix.TIOCNXCL)
	if on && !d.pseudo {
		request = unix.TIOCEXCL
	}
	_ = d.control(func(fd int) error { return unix.IoctlSetInt(fd, request, 0) })
}

// Read implements wire.Wire.
func (d *Device) Read(ctx context.Context, buf []byte, wait time.Duration) (int, error) {
	return wire.Read(ctx, d.file, buf, wait)
}

// Lossless reports whether the other end waits when the kernel's buffer is full.
func (d *Device) Lossless() bool { return d.pseudo }

// Write sends data, or gives up at the deadline and takes back what has not
// left, so that it cannot reach the device later.
func (d *Device) Write(data []byte, deadline time.Time) error {
	if err := d.file.SetWriteDeadline(deadline); err != nil {
		return err
	}
	_, err := d.file.Write(data)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = d.control(discardOutput) // The timeout is the error to report.
	}
	return err
}

// Close closes the port and ends a Read or Write that is under way.
func (d *Device) Close() {
	d.setExclusive(false)
	if !d.pseudo {
		// The kernel would wait half a minute for a stuck device to take it.
		_ = d.control(discardOutput)
	}
	_ = d.file.Close() // A port that was unplugged has nothing more to say.
}

func (d *Device) control(call func(fd int) error) (err error) {
	failure := d.raw.Control(func(fd uintptr) { err = call(int(fd)) })
	return errors.Join(err, failure)
}
