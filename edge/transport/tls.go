package transport

import (
	"crypto/tls"
	"net"
	"sync/atomic"
)

// tlsBytes is about what a TLS connection keeps beside its read buffer, after a
// handshake in which the client sent up to usualHandshakeBytes.
const tlsBytes, usualHandshakeBytes = 6 << 10, 2 << 10

// acceptTLS secures conn. The client's name is the common name of its verified
// certificate, or else the first DNS name.
func (s *stream) acceptTLS(conn net.Conn) (net.Conn, error) {
	s.gauge.Conn = conn
	secured := tls.Server(&s.gauge, s.TLS)
	if err := secured.Handshake(); err != nil {
		return nil, err
	}
	// crypto/tls goes on holding the bytes of a long handshake.
	s.wireBytes += tlsBytes + int32(max(0, s.gauge.bytesRead-usualHandshakeBytes))
	if chains := secured.ConnectionState().VerifiedChains; len(chains) > 0 {
		leaf := chains[0][0]
		if s.certName = leaf.Subject.CommonName; s.certName == "" && len(leaf.DNSNames) > 0 {
			s.certName = leaf.DNSNames[0]
		}
	}
	return secured, nil
}

// A gauge learns the size of its reader's buffer. That of crypto/tls grows with
// the records that the client chooses to send, and never shrinks.
type gauge struct {
	net.Conn
	widest    atomic.Int32
	widened   func()
	bytesRead int64
}

func (g *gauge) Read(p []byte) (int, error) {
	if width := int32(len(p)); width > g.widest.Load() {
		if g.widest.Store(width); g.widened != nil {
			g.widened()
		}
	}
	n, err := g.Conn.Read(p)
	g.bytesRead += int64(n)
	return n, err
}
