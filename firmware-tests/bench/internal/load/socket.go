package load

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

const readBytes = 64 << 10

// socket is a non-blocking connection that the run polls itself.
type socket struct {
	fd     descriptor
	secure *secure // nil without TLS
	unread []byte  // the start of a packet
	unsent []byte
}

// detach takes the connection away from Go's poller, which would otherwise wake
// a thread for every packet.
func (c *Conn) detach() (socket, error) {
	buffered, _ := c.in.Peek(c.in.Buffered())
	fd, err := c.duplicate()
	s := socket{fd: descriptor(fd), unread: bytes.Clone(buffered)}
	if conn, ok := c.stream.(*tls.Conn); ok {
		s.secure = detachTLS(conn, s.fd)
	}
	return s, errors.Join(err, c.tcp.Close())
}

// Hold keeps the connection open, past the end of a run, until release is called.
func (c *Conn) Hold() (release func(), err error) {
	fd, err := c.duplicate()
	return (&socket{fd: descriptor(fd)}).close, err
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
	if writing || len(s.unsent) > 0 || s.secure != nil && len(s.secure.carrier.unsent) > 0 {
		p.Events |= unix.POLLOUT
	}
	return p
}

// read reads once, hands over each whole packet, and reports whether more may be waiting.
func (s *socket) read(buffer []byte, handle func(first byte, body []byte) error) (more bool, err error) {
	kept := copy(buffer, s.unread)
	var n int
	if s.secure != nil {
		n, err = s.secure.read(buffer[kept:])
	} else {
		n, err = s.fd.read(buffer[kept:])
	}
	if err != nil {
		return false, err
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
	if s.secure != nil {
		return s.secure.write(&s.unsent)
	}
	return s.fd.write(&s.unsent)
}

func (s *socket) close() { _ = unix.Close(int(s.fd)) }

// A descriptor never blocks.
type descriptor int

// read returns 0 if nothing is waiting.
func (d descriptor) read(buffer []byte) (int, error) {
	n, err := unix.Read(int(d), buffer)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.ErrUnexpectedEOF
	}
	return n, nil
}

// write takes from unsent as much as the socket has room for.
func (d descriptor) write(unsent *[]byte) error {
	data := *unsent
	if len(data) == 0 {
		return nil
	}
	n, err := unix.Write(int(d), data)
	if errors.Is(err, unix.EAGAIN) {
		return nil
	} else if err != nil {
		return err
	}
	*unsent = data[:copy(data, data[n:])]
	return nil
}
