// Package wire is what serial ports and TCP connections have in common: a read
// that can tell silence from lateness, and problems that name their cure.
package wire

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Wire carries bytes to and from a device. One goroutine may read while another writes.
type Wire interface {
	// Read returns the bytes that have arrived, waiting up to wait for the first.
	// It returns 0 and no error only if the line really was silent for that long,
	// however late this goroutine runs. Once ctx has ended, it takes no bytes.
	Read(ctx context.Context, buf []byte, wait time.Duration) (int, error)
	// Write sends data, or gives up at the deadline.
	Write(data []byte, deadline time.Time) error
}

// Problem is why a device cannot be used, and what to do about it.
type Problem struct{ Cause, Cure string }

func (p *Problem) Error() string { return p.Cause + "; " + p.Cure }

// Descriptor is a non-blocking file or socket.
type Descriptor interface {
	syscall.Conn
	SetReadDeadline(time.Time) error
}

// Read implements Wire's on d.
func Read(ctx context.Context, d Descriptor, buf []byte, wait time.Duration) (n int, err error) {
	deadline := time.Now().Add(wait)
	raw, err := d.SyscallConn()
	if err != nil {
		return 0, err
	}
	try := func(fd uintptr) (done bool) {
		n, err = readOnce(ctx, int(fd), buf)
		return n > 0 || err != nil
	}
	defer context.AfterFunc(ctx, func() { _ = d.SetReadDeadline(time.Now()) })()
	for time.Now().Before(deadline) && ctx.Err() == nil {
		if err := d.SetReadDeadline(deadline); err != nil {
			return 0, err
		}
		if failure := raw.Read(try); !errors.Is(failure, os.ErrDeadlineExceeded) {
			return n, errors.Join(err, failure)
		}
	}
	failure := raw.Control(func(fd uintptr) { try(fd) })
	return n, errors.Join(err, failure)
}

func readOnce(ctx context.Context, fd int, buf []byte) (int, error) {
	for ctx.Err() == nil {
		switch n, err := unix.Read(fd, buf); {
		case n > 0:
			return n, nil
		case err == nil:
			return 0, io.EOF
		case errors.Is(err, unix.EAGAIN):
			return 0, nil
		case !errors.Is(err, unix.EINTR):
			return 0, err
		}
	}
	return 0, ctx.Err()
}
