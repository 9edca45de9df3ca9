package wire

import (
	"errors"
	"math"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// limitWriteLife has the kernel end the connection if data stays unacknowledged for that long.
func limitWriteLife(conn *net.TCPConn, life time.Duration) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	failure := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(min(max(life.Milliseconds(), 1), math.MaxInt32)))
	})
	if errors.Is(err, unix.ENOPROTOOPT) { // An emulator lacks the option.
		return failure
	}
	return errors.Join(err, failure)
}
