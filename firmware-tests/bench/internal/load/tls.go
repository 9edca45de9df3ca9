package load

import (
	"crypto/tls"
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// carrier is what TLS runs over: a blocking connection at first, and from the
// start of a run a descriptor.
type carrier struct {
	net.Conn
	detached bool
	fd       descriptor
	unsent   []byte // encrypted
}

func (c *carrier) Read(buffer []byte) (int, error) {
	if !c.detached {
		return c.Conn.Read(buffer)
	}
	n, err := c.fd.read(buffer)
	if n == 0 && err == nil {
		err = unix.EAGAIN // It is temporary, so TLS can go on afterwards.
	}
	return n, err
}

func (c *carrier) Write(data []byte) (int, error) {
	if !c.detached {
		return c.Conn.Write(data)
	}
	c.unsent = append(c.unsent, data...)
	return len(data), nil
}

// secure is a descriptor with TLS.
type secure struct {
	conn    *tls.Conn
	carrier *carrier
}

func detachTLS(conn *tls.Conn, fd descriptor) *secure {
	c := conn.NetConn().(*carrier)
	c.detached = true
	c.fd = fd
	return &secure{conn, c}
}

// read goes on while there is room, as poll does not see the records that TLS holds.
func (s *secure) read(buffer []byte) (total int, err error) {
	for total < len(buffer) && err == nil {
		var n int
		n, err = s.conn.Read(buffer[total:])
		total += n
	}
	if errors.Is(err, unix.EAGAIN) {
		return total, nil
	}
	return total, err
}

// write encrypts more only when the socket has taken what came before.
func (s *secure) write(unsent *[]byte) error {
	if len(*unsent) > 0 && len(s.carrier.unsent) == 0 {
		if _, err := s.conn.Write(*unsent); err != nil {
			return err
		}
		*unsent = (*unsent)[:0]
	}
	return s.carrier.fd.write(&s.carrier.unsent)
}
