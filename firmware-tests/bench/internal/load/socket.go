package load

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

const readBytes = 64 << 10

// socket is a non-blocking connection that the run polls itself.
type socket struct {
	fd     int
	unread []byte // the start of a packet
	unsent []byte
}

// detach takes the connection away from Go's poller, which would otherwise wake
// a thread for every packet.
func (c *Conn) detach() (socket, error) {
	buffered, _ := c.in.Peek(c.in.Buffered())
	fd, err := c.duplicate()
	return socket{fd: fd, unread: bytes.Clone(buffered)}, errors.Join(err, c.tcp.Close())
}

// Hold keeps the connection open, past the end of a run, until release is called.
func (c *Conn) Hold() (release func(), err error) {
	fd, err := c.duplicate()
	return (&socket{fd: fd}).close, err
}

func (c *Conn) duplicate() (duplicate int, err error) {
	raw, err := c.tcp.SyscallConn()
	if err != nil {
		return -1, err
	}
	var dupErr error
	err = raw.Control(func(fd uintptr) { duplicate, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return duplicate, errors.Join(err, dupErr)
}

func (s *socket) pollFor(writing bool) unix.PollFd {
	p := unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN}
	if writing || len(s.unsent) > 0 {
		p.Events |= unix.POLLOUT
	}
	return p
}

// read reads once, hands over each whole packet, and reports whether more may be waiting.
func (s *socket) read(buffer []byte, handle func(first byte, body []byte) error) (more bool, err error) {
	kept := copy(buffer, s.unread)
	n, err := unix.Read(s.fd, buffer[kept:])
	switch {
	case errors.Is(err, unix.EAGAIN):
		n = 0
	case err != nil:
		return false, err
	case n == 0:
		return false, io.ErrUnexpectedEOF
	}
	data := buffer[:kept+n]
	for len(data) >= 2 {
		length, size := binary.Uvarint(data[1:])
		if size <= 0 || length > uint64(len(data)-1-size) {
			break
		}
		end := 1 + size + int(length)
		if err := handle(data[0], data[1+size:end]); err != nil {
			return false, err
		}
		data = data[end:]
	}
	s.unread = append(s.unread[:0], data...)
	return kept+n == len(buffer), nil
}

func (s *socket) flush() error {
	if len(s.unsent) == 0 {
		return nil
	}
	n, err := unix.Write(s.fd, s.unsent)
	if errors.Is(err, unix.EAGAIN) {
		return nil
	} else if err != nil {
		return err
	}
	s.unsent = s.unsent[:copy(s.unsent, s.unsent[n:])]
	return nil
}

func (s *socket) close() { _ = unix.Close(s.fd) }
