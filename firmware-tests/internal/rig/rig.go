// Package rig is the workbench for testing the built binary from outside: it
// runs gateways, Mosquitto and Paho clients on loopback, and supplies disks that
// lose power, serial ports that are unplugged and links that fail.
//
// Whatever a function here starts ends with the test, or with the test process
// if that is killed. Anything that goes wrong fails the test, so only the
// functions that return an error may be called from other goroutines.
package rig

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Patience bounds every wait. It is long because a passing test never uses it
// up, and a loaded machine running an emulator is very slow.
const Patience = 60 * time.Second

// T is the part of testing.TB that the rig needs. The benchmark has its own.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Root is the requirement of running as the superuser.
const Root = "root"

// Need skips the test unless each requirement, Root or the name of a program,
// is met. With LIMPET_TEST_ALL=1 it fails the test instead.
func Need(t T, requirements ...string) {
	t.Helper()
	for _, name := range requirements {
		if name != Root {
			Program(t, name)
		} else if os.Geteuid() != 0 {
			Unavailable(t, "needs root")
		}
	}
}

// Program returns the path of a program that the test needs.
func Program(t T, name string) string {
	t.Helper()
	// An ordinary user's PATH lacks the directories that hold servers.
	for _, dir := range []string{"", "/usr/sbin", "/sbin", "/usr/local/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	Unavailable(t, "needs the program "+name)
	return ""
}

// Unavailable ends a test that this machine cannot run, by the rule of Need.
func Unavailable(t T, reason string) {
	t.Helper()
	if os.Getenv("LIMPET_TEST_ALL") == "1" {
		t.Fatalf("%s, and LIMPET_TEST_ALL=1 forbids skipping", reason)
	}
	t.Skipf("%s", reason)
}

// Eventually waits until done reports true. The description completes the
// sentence "timed out waiting for ...".
func Eventually(t T, description string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("timed out waiting for %s", description)
	}
}

func poll(done func() bool) bool {
	for start := time.Now(); !done(); {
		waited := time.Since(start)
		if waited > Patience {
			return false
		}
		time.Sleep(min(time.Millisecond+waited/10, 50*time.Millisecond))
	}
	return true
}

// FreeAddr returns a loopback address that belongs to this test until it ends,
// even while nothing listens there.
//
// The port is below the range that the kernel gives to outgoing connections.
// Other test processes are kept off it by holding the UDP port of that number.
func FreeAddr(t T) string {
	t.Helper()
	for range 1000 {
		port := 20000 + rand.IntN(12000)
		addr := fmt.Sprintf("127.0.0.1:%d", port)
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		closeLater(t, claim)
		if mayBind(t, port) {
			return addr
		}
	}
	t.Fatalf("found no free loopback port")
	return ""
}

// mayBind does not listen: a child that is being started would keep a copy of the
// socket for a moment, and so the port.
func mayBind(t T, port int) bool {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	Check(t, err)
	defer func() { Check(t, syscall.Close(fd)) }()
	Check(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// TempDir is like testing.T's, but its path is short enough to hold a Unix socket.
// It avoids /tmp, which may be in memory and then cannot hold a data directory.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "limpet")
	Check(t, err)
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	return dir
}

// WriteFile replaces a file in one step, as a careful editor does, and returns its path.
func WriteFile(t T, path, text string) string {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path+"~", []byte(text), 0o600))
	Check(t, os.Rename(path+"~", path))
	return path
}

// Check fails the test if err is not nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func closeLater(t T, c io.Closer) { t.Cleanup(func() { c.Close() }) }
