package transport

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
)

// tlsBytes is about what a TLS connection keeps beside its read buffer.
const tlsBytes = 6 << 10

// secure is a TLS connection as a wire.
type secure struct {
	*tls.Conn
	socket gauge
}

func acceptTLS(conn net.Conn, config *tls.Config) (*secure, error) {
	s := &secure{socket: gauge{Conn: conn}}
	s.Conn = tls.Server(&s.socket, config)
	return s, s.HandshakeContext(context.Background())
}

func (s *secure) hangUp() { _ = s.CloseWrite() }

func (s *secure) heldBytes() int32 { return tlsBytes + s.socket.widestRead.Load() }

// certificateName is the common name of a verified client certificate, or else
// its first DNS name.
func (s *secure) certificateName() string {
	chains := s.ConnectionState().VerifiedChains
	if len(chains) == 0 {
		return ""
	}
	leaf := chains[0][0]
	if leaf.Subject.CommonName == "" && len(leaf.DNSNames) > 0 {
		return leaf.DNSNames[0]
	}
	return leaf.Subject.CommonName
}

// A gauge learns the size of its reader's buffer. That of crypto/tls grows with
// the records that the client chooses to send, and never shrinks.
type gauge struct {
	net.Conn
	widestRead atomic.Int32
}

func (g *gauge) Read(p []byte) (int, error) {
	if width := int32(len(p)); width > g.widestRead.Load() {
		g.widestRead.Store(width)
	}
	return g.Conn.Read(p)
}
