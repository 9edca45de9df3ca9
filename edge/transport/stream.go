package transport

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

const (
	// streamReadBytes is the only buffer that an idle stream holds. TLS and
	// WebSocket have buffers of their own beneath it.
	streamReadBytes = 1 << 10
	// streamBytes is about what a stream costs with that and its goroutine.
	streamBytes = 8 << 10
)

// A stream is a link whose wire blocks. One goroutine reads it, and another
// exists while there is something to write. Each has at most one task waiting
// for the core.
type stream struct {
	*service
	socket  net.Conn
	conn    *edge.Conn
	deliver func() // deliverInbox, bound once

	// A handshake sets these.
	wire      io.ReadWriter // the socket, or the TLS or WebSocket over it
	wireBytes int32         // about how much memory those keep, beside what gauge knows of
	gauge     gauge
	certName  string

	mu      sync.Mutex
	changed sync.Cond // the inbox has room, reading is over, or the link is closed
	closed  bool
	cutOff  *time.Timer // ends a closed link that takes too long

	inbox   *chunk
	taken   *chunk // the inbox before it, while the core has not had all of that
	rest    []byte // what it has not had
	readErr error  // what follows the inbox
	grown   bool   // the wire holds more than the core knows
	paused  bool
	posted  bool // deliver is waiting for the core

	outbox  []*chunk // the writer has taken the first if sending is set
	sending bool
	writing bool // the writer exists
	blocked bool // Write fell short
	broken  bool // the wire takes no more
}

func newStream(socket net.Conn, from *service) *stream {
	s := &stream{service: from, socket: socket, wire: socket}
	s.changed.L = &s.mu
	s.deliver = s.deliverInbox
	return s
}

func (s *stream) join() {
	s.server.streams.add(s)
	s.conn = s.server.broker.Accept(s, edge.Peer{Listener: s.Address, CertName: s.certName})
	s.account()
	s.gauge.widened = s.grew
	// A fresh goroutine leaves behind the deep stack of the handshake.
	go s.readAll()
}

func (s *stream) account() { s.conn.TransportHolds(streamBytes + s.wireBytes + s.gauge.widest.Load()) }

// grew does not wait for data, which a record that is left unfinished never yields.
func (s *stream) grew() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grown = true
	s.postInbox()
}

func (s *stream) release() {
	s.abort()
	s.server.descriptors.Add(-1)
}

func (s *stream) readAll() {
	buffer := make([]byte, streamReadBytes)
	for {
		n, err := s.wire.Read(buffer)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errHungUp
		}
		s.received(buffer[:n], err)
		if err != nil {
			return
		}
	}
}

// received adds to the inbox, waiting for room. After Close it discards.
func (s *stream) received(data []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closed && s.inbox != nil && s.inbox.room() < len(data) {
		s.changed.Wait()
	}
	if !s.closed && len(data) > 0 {
		if s.inbox == nil {
			s.inbox = borrowChunk(&s.server.streams.inboxes, sharedInboxes)
		}
		s.inbox.fill(data)
	}
	if s.readErr = err; err != nil {
		s.changed.Broadcast()
	}
	s.postInbox()
}

func (s *stream) postInbox() {
	if !s.posted && !s.paused && !s.closed && (s.inbox != nil || s.taken != nil || s.readErr != nil || s.grown) {
		s.posted = true
		s.server.broker.Post(s.deliver)
	}
}

// deliverInbox runs on the core. A hang-up is reported a turn after the last
// bytes, so that the answers to those are written first.
func (s *stream) deliverInbox() {
	s.mu.Lock()
	s.posted = false
	if s.paused || s.closed {
		s.mu.Unlock()
		return
	}
	taken, rest, err := s.taken, s.rest, s.readErr
	if s.taken, s.grown = nil, false; taken == nil && s.inbox != nil {
		taken, rest, s.inbox = s.inbox, s.inbox.bytes, nil
		s.changed.Broadcast()
	}
	s.mu.Unlock()

	if s.account(); taken == nil {
		if err != nil {
			s.conn.Lost(err)
		}
		return
	}
	for len(rest) > 0 && !s.paused && !s.closed { // Only the core writes these two.
		n := s.conn.Readable(len(rest))
		s.conn.Receive(rest[:n])
		rest = rest[n:]
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if len(rest) > 0 && !s.closed {
		s.taken, s.rest = taken, rest
	} else {
		s.rest = nil
		taken.free()
	}
	s.postInbox()
}

// PauseReads implements edge.Transport.
func (s *stream) PauseReads(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = paused
	s.postInbox()
}

// Write implements edge.Transport.
func (s *stream) Write(p []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(p) == 0 || s.broken || s.closed {
		return len(p)
	}
	n := 0
	for n < len(p) && s.makeRoom() {
		n += s.outbox[len(s.outbox)-1].fill(p[n:])
	}
	s.blocked = n < len(p)
	s.startWriter()
	return n
}

// makeRoom sees to it that the last chunk of the outbox can be filled.
func (s *stream) makeRoom() bool {
	n := len(s.outbox)
	if taken := n == 1 && s.sending; n > 0 && !taken && s.outbox[n-1].room() > 0 {
		return true
	}
	next := s.server.streams.lendChunk(n)
	if next != nil {
		s.outbox = append(s.outbox, next)
	}
	return next != nil
}

func (s *stream) startWriter() {
	if !s.writing {
		s.writing = true
		go s.writeAll()
	}
}

func (s *stream) writeAll() {
	s.mu.Lock()
	for len(s.outbox) > 0 {
		s.sendChunk()
	}
	s.writing = false
	closed := s.closed
	s.mu.Unlock()
	if closed {
		s.finish()
	}
}

// sendChunk writes the first chunk of the outbox, unlocking meanwhile.
func (s *stream) sendChunk() {
	first := s.outbox[0]
	if !s.broken {
		s.sending = true
		s.mu.Unlock()
		_, err := s.wire.Write(first.bytes)
		s.mu.Lock()
		// The reader reports the loss, after what the peer sent before it.
		s.sending, s.broken = false, err != nil
	}
	s.outbox = slices.Delete(s.outbox, 0, 1)
	first.free()
	if s.blocked {
		s.blocked = false
		s.server.broker.Post(s.conn.Writable)
	}
}

// Close implements edge.Transport.
func (s *stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.inbox.free()
	s.taken.free()
	s.closed, s.inbox, s.taken, s.rest = true, nil, nil, nil
	s.cutOff = time.AfterFunc(s.server.streams.linger(), s.abort)
	s.changed.Broadcast()
	s.startWriter()
}

// finish waits for the peer to close too: closing a socket that has unread
// input resets the connection and discards unsent output.
func (s *stream) finish() {
	for _, layer := range []io.Writer{s.wire, s.socket} {
		if half, ok := layer.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}
	s.mu.Lock()
	for s.readErr == nil {
		s.changed.Wait()
	}
	s.cutOff.Stop()
	s.mu.Unlock()
	s.release()
	s.server.streams.remove(s)
}

// abort makes every blocked call on the wire fail.
func (s *stream) abort() { _ = s.socket.Close() }

// RemoteAddr implements edge.Transport.
func (s *stream) RemoteAddr() string {
	if tcp, ok := s.socket.RemoteAddr().(*net.TCPAddr); ok {
		return tcp.String()
	}
	return s.Address
}
