//go:build linux

package tty

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func openPair(t *testing.T, setting string, baud int) (sensor *os.File, device *Device) {
	sensor, port, err := pty.Open()
	must(t, err)
	line, err := ParseLine(baud, setting)
	must(t, err)
	device, err = Open(port.Name(), line)
	must(t, err)
	must(t, port.Close())
	t.Cleanup(func() {
		device.Close()
		_ = sensor.Close()
	})
	return sensor, device
}

func TestLineSettingsReachTheDriver(t *testing.T) {
	_, device := openPair(t, "8-n-2", 74880)
	must(t, device.control(func(fd int) error {
		termios, err := unix.IoctlGetTermios(fd, unix.TCGETS2)
		if err == nil && (termios.Ospeed != 74880 || termios.Cflag&unix.CSTOPB == 0 || termios.Lflag&(unix.ECHO|unix.ICANON) != 0) {
			t.Errorf("got %+v", termios)
		}
		return err
	}))
	for _, setting := range []string{"", "9N1", "8X1", "8N3", "8N1.5"} {
		if _, err := ParseLine(9600, setting); err == nil {
			t.Errorf("%q was accepted", setting)
		}
	}
}

func TestReadTellsSilenceFromCancelFromUnplug(t *testing.T) {
	sensor, device := openPair(t, "8N1", 9600)
	buf := make([]byte, 16)
	if n, err := device.Read(t.Context(), buf, time.Millisecond); n != 0 || err != nil {
		t.Errorf("silence: got %d, %v", n, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := device.Read(ctx, buf, time.Hour); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("cancel: got %v", err)
	}
	_, err := sensor.WriteString("\r")
	must(t, err)
	if n, _ := device.Read(ctx, buf, time.Hour); n != 0 {
		t.Error("a cancelled read took bytes")
	}
	if n, err := device.Read(t.Context(), buf, time.Hour); string(buf[:n]) != "\r" || err != nil {
		t.Errorf("data: got %q, %v", buf[:n], err)
	}
	must(t, sensor.Close())
	if _, err := device.Read(t.Context(), buf, time.Hour); err == nil {
		t.Error("unplugging went unnoticed")
	}
}

func TestAStuckWriteEnds(t *testing.T) {
	sensor, device := openPair(t, "8N1", 9600)
	flood := make([]byte, 1<<20)
	if err := device.Write(flood, time.Now().Add(10*time.Millisecond)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("at its deadline: got %v", err)
	}
	result := make(chan error)
	go func() { result <- device.Write(flood, time.Now().Add(time.Hour)) }()
	_, err := sensor.Read(make([]byte, 1))
	must(t, err)
	device.Close()
	if <-result == nil {
		t.Error("at Close: no error")
	}
}

func TestProblemsComeWithACure(t *testing.T) {
	_, held := openPair(t, "8N1", 9600)
	sensor, free, err := pty.Open()
	must(t, err)
	defer func() { must(t, errors.Join(sensor.Close(), free.Close())) }()
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))

	line, _ := ParseLine(9600, "8N1")
	rs485, lowDTR := line, line
	rs485.RS485, lowDTR.DTR = true, Low
	for _, c := range []struct {
		path string
		line Line
		want string
	}{
		{file + "-not", line, "plug the device in"},
		{file, line, "not a serial port"},
		{held.file.Name(), line, "fuser"},
		{free.Name(), rs485, "remove rs485"},
		{free.Name(), lowDTR, "remove dtr"},
	} {
		if _, err := Open(c.path, c.line); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q in it", err, c.want)
		}
	}
}

func TestAForbiddenPortNamesTheGroupToJoin(t *testing.T) {
	sensor, port, err := pty.Open()
	must(t, err)
	defer func() { must(t, errors.Join(sensor.Close(), port.Close())) }()
	const dialout, nobody = 20, 65534
	must(t, port.Chmod(0o060))
	if os.Geteuid() == 0 {
		// Nothing stops root, so this thread becomes another user, and ends with the test.
		must(t, port.Chown(0, dialout))
		runtime.LockOSThread()
		must(t, unix.Setfsuid(nobody))
	}
	line, _ := ParseLine(9600, "8N1")
	if _, err := Open(port.Name(), line); err == nil || !strings.Contains(err.Error(), "sudo usermod -aG ") {
		t.Errorf("got %v", err)
	}
}
