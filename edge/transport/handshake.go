package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"time"
)

const (
	// maxHandshakes bounds the TLS and WebSocket handshakes under way.
	maxHandshakes = 256
	// handshakeTimeout is how long, in all, a handshake may wait for its client.
	handshakeTimeout = 10 * time.Second
	// When there is no room for another handshake, one whose client has kept it
	// waiting for slowAfter gives way, or for silentAfter without a single byte.
	slowAfter   = time.Second
	silentAfter = 200 * time.Millisecond
)

var errCrowdedOut = errors.New("the client was slow while others were waiting")

func stalled(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, errCrowdedOut)
}

// greet starts the handshakes that the listener asks for, once there is room.
func (s *Server) greet(link *stream) {
	h := s.handshakes.begin(link.ctx, link.socket)
	if h == nil {
		link.release()
		return
	}
	s.greeters.Go(func() {
		defer s.handshakes.end(h)
		defer context.AfterFunc(link.ctx, link.abort)()
		err := h.run(link)
		if err == nil {
			s.arrive(link.ctx, link)
			return
		}
		// Port scans and health checks hang up without a word.
		if probe := errors.Is(err, io.EOF) && !h.heard; !probe && !link.retired() {
			s.log.Warn(handshakeFailure(err), "listener", link.Address, "address", link.RemoteAddr(), "error", err.Error())
		}
		link.release()
	})
}

// handshakeFailure sorts failures into a few log messages, so that a flood of
// one kind does not hide another.
func handshakeFailure(err error) string {
	if stalled(err) {
		return "a client stalled in its handshake"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "a client did not speak TLS to a TLS listener; check its port and its TLS settings"
	}
	if errors.Is(err, errForeignOrigin) {
		return "a web page from another site was refused"
	}
	if errors.Is(err, errNotWebSocket) {
		return "a WebSocket handshake failed; check the client's port and protocol"
	}
	return "a TLS handshake failed"
}

// handshakes bounds the handshakes under way, and those that compute at once.
type handshakes struct {
	// processors keeps a storm of key exchanges from crowding out the core.
	processors chan struct{}
	ended      chan struct{}

	mu      sync.Mutex // also guards each handshake's record of waiting
	pending map[*handshake]struct{}
}

func newHandshakes() *handshakes {
	return &handshakes{
		processors: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1)),
		ended:      make(chan struct{}, 1),
		pending:    make(map[*handshake]struct{}),
	}
}

// begin waits for room. It returns nil if ctx ends first.
func (all *handshakes) begin(ctx context.Context, conn net.Conn) *handshake {
	for ctx.Err() == nil {
		all.mu.Lock()
		if len(all.pending) < maxHandshakes || all.crowdOut(time.Now()) {
			h := &handshake{Conn: conn, all: all}
			all.pending[h] = struct{}{}
			all.mu.Unlock()
			return h
		}
		all.mu.Unlock()
		select {
		case <-all.ended:
		case <-time.After(acceptPause):
		}
	}
	return nil
}

// crowdOut ends the handshake that is the most overdue, if any is. Time spent
// waiting for a processor does not count, or in a storm of honest clients none
// would ever finish.
func (all *handshakes) crowdOut(now time.Time) bool {
	var slowest *handshake
	var most time.Duration
	for h := range all.pending {
		if overdue := h.overdue(now); overdue > most {
			slowest, most = h, overdue
		}
	}
	if slowest == nil {
		return false
	}
	slowest.crowdedOut = true
	_ = slowest.SetDeadline(now)
	delete(all.pending, slowest)
	return true
}

func (all *handshakes) end(h *handshake) {
	all.mu.Lock()
	delete(all.pending, h)
	all.mu.Unlock()
	select {
	case all.ended <- struct{}{}:
	default:
	}
}

// A handshake is a connection that, until it is done, holds a processor except
// while it waits for its client, and keeps count of that time.
type handshake struct {
	net.Conn
	all   *handshakes
	done  bool
	stall error // why it stopped waiting, if it did

	waitingSince time.Time // zero while it computes
	waited       time.Duration
	heard        bool
	crowdedOut   bool
}

// run lays the TLS and WebSocket that its listener asks for over the stream's socket.
func (h *handshake) run(s *stream) (err error) {
	h.all.processors <- struct{}{}
	defer func() {
		<-h.all.processors
		h.done = true
		_ = h.SetDeadline(time.Time{})
		if h.stall != nil {
			err = h.stall // An HTTP request that was cut off would pass for a malformed one.
		}
	}()

	var conn net.Conn = h
	if s.TLS != nil {
		conn, err = s.acceptTLS(conn)
		s.wire = conn
	}
	if s.WebSocket && err == nil {
		s.wire, err = upgrade(conn, &s.Listener)
		s.wireBytes += webSocketBytes
	}
	return err
}

func (h *handshake) Read(p []byte) (int, error)  { return h.await(net.Conn.Read, p) }
func (h *handshake) Write(p []byte) (int, error) { return h.await(net.Conn.Write, p) }

// await makes a call that depends on the client.
func (h *handshake) await(call func(net.Conn, []byte) (int, error), p []byte) (int, error) {
	if h.done {
		return call(h.Conn, p)
	}
	<-h.all.processors
	defer func() { h.all.processors <- struct{}{} }()

	h.all.mu.Lock()
	h.waitingSince = time.Now()
	if !h.crowdedOut {
		_ = h.SetDeadline(h.waitingSince.Add(handshakeTimeout - h.waited))
	}
	h.all.mu.Unlock()

	n, err := call(h.Conn, p)

	h.all.mu.Lock()
	defer h.all.mu.Unlock()
	h.waited += time.Since(h.waitingSince)
	h.waitingSince = time.Time{}
	h.heard = h.heard || n > 0
	if h.crowdedOut {
		n, err = 0, errCrowdedOut
	}
	if stalled(err) {
		h.stall = err
	}
	return n, err
}

func (h *handshake) overdue(now time.Time) time.Duration {
	switch {
	case h.waitingSince.IsZero():
		return 0
	case h.heard:
		return h.waited + now.Sub(h.waitingSince) - slowAfter
	default:
		return now.Sub(h.waitingSince) - silentAfter
	}
}
