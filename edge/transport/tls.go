package transport

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
)

// tlsBytes is about what a TLS connection keeps beside its read buffer, after a
// handshake in which the client sent up to usualHandshakeBytes.
const tlsBytes, usualHandshakeBytes = 6 << 10, 2 << 10

// secure is a TLS connection as a wire.
type secure struct {
	*tls.Conn
	socket gauge
	kept   int32 // of a long handshake, which crypto/tls goes on holding
}

func acceptTLS(conn net.Conn, config *tls.Config) (*secure, error) {
	s := &secure{socket: gauge{Conn: conn}}
	s.Conn = tls.Server(&s.socket, config)
	err := s.HandshakeContext(context.Background())
	s.kept = int32(max(0, s.socket.bytesRead-usualHandshakeBytes))
	return s, err
}

func (s *secure) hangUp() { _ = s.CloseWrite() }

func (s *secure) heldBytes() int32 { return tlsBytes + s.kept + s.socket.widestRead.Load() }

func (s *secure) onGrowth(grew func()) { s.socket.widened = grew }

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
	widened    func()
	bytesRead  int64
}

func (g *gauge) Read(p []byte) (int, error) {
	if width := int32(len(p)); width > g.widestRead.Load() {
		if g.widestRead.Store(width); g.widened != nil {
			g.widened()
		}
	}
	n, err := g.Conn.Read(p)
	g.bytesRead += int64(n)
	return n, err
}
