package transport

import (
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/edge"
)

// A socket is a plain connection that the core reads and writes itself. With
// its slot in the poller's table, it is all that an idle client costs here:
// 48 bytes on a 64-bit machine.
type socket struct {
	*service
	conn   *edge.Conn
	fd     int32
	serial int32 // tells it from earlier sockets with the same descriptor
	// The peer is noted at once, since the kernel forgets it at a reset. The port
	// is zero for a Unix socket.
	peerIP   [16]byte
	peerPort uint16
	state    socketState
	paused   bool
	blocked  bool // a write fell short
}

type socketState uint8

const (
	serving   socketState = iota
	lost                  // the peer is gone; the core has yet to close the link
	lingering             // the core has closed the link; the peer has yet to
	released
)

// detach takes conn's socket away from Go's poller. If it fails, conn is still good.
func detach(conn net.Conn, from *service) (arrival, bool) {
	fd := -1 // as fcntl returns if it fails
	control(conn, func(original uintptr) { fd, _ = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if fd < 0 {
		return nil, false
	}
	s := &socket{service: from, fd: int32(fd)}
	if tcp, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		peer := tcp.AddrPort()
		s.peerIP, s.peerPort = peer.Addr().As16(), peer.Port()
	}
	_ = conn.Close()
	return s, true
}

func (s *socket) join() {
	if err := s.server.poller.add(s); err != nil {
		s.server.log.Warn("cannot watch a new connection; check free memory and fs.epoll.max_user_watches", "listener", s.Address, "error", err)
		s.release()
		return
	}
	s.conn = s.server.broker.Accept(s, edge.Peer{Listener: s.Address})
}

func (s *socket) release() {
	_ = unix.Close(int(s.fd))
	s.state, s.conn = released, nil
	s.server.descriptors.Add(-1)
}

func (s *socket) interest() uint32 {
	var events uint32
	if s.state != lost && !s.paused {
		events |= unix.EPOLLIN
	}
	if s.state == serving && s.blocked {
		events |= unix.EPOLLOUT
	}
	if events == 0 {
		// A hang-up cannot be masked, but this way it is reported only once.
		return unix.EPOLLET
	}
	return events
}

// rewatch cannot fail: changing a watched descriptor needs no memory.
func (s *socket) rewatch() { _ = s.server.poller.watch(unix.EPOLL_CTL_MOD, s) }

func (s *socket) serve(events uint32, buffer []byte) {
	const broken = unix.EPOLLHUP | unix.EPOLLERR
	if s.state == serving && s.blocked && events&(unix.EPOLLOUT|broken) != 0 {
		s.blocked = false
		s.rewatch()
		s.conn.Writable()
	}
	if (s.state == serving || s.state == lingering) && !s.paused && events&(unix.EPOLLIN|broken) != 0 {
		s.read(buffer)
	}
}

func (s *socket) read(buffer []byte) {
	if s.state == serving {
		if buffer = buffer[:s.conn.Readable(len(buffer))]; len(buffer) == 0 {
			return
		}
	}
	n, errno := transfer(unix.SYS_READ, s.fd, buffer)
	switch {
	case n > 0 && s.state == serving:
		s.conn.Receive(buffer[:n])
	case n > 0 || errno == unix.EAGAIN:
	case s.state == lingering:
		s.server.poller.remove(s)
	case errno != 0:
		s.lose(errno)
	default:
		s.lose(errHungUp)
	}
}

func (s *socket) lose(cause error) {
	s.state = lost
	s.conn.Lost(cause)
	if s.state == lost {
		s.rewatch()
	}
}

// Write implements edge.Transport.
func (s *socket) Write(p []byte) int {
	if len(p) == 0 || s.state > lost {
		return len(p)
	}
	n, errno := transfer(unix.SYS_WRITE, s.fd, p)
	if errno != 0 && errno != unix.EAGAIN {
		// Reading reports the loss, after what the peer sent before it. The
		// shutdown sees to that even if the error was a passing one.
		_ = unix.Shutdown(int(s.fd), unix.SHUT_RDWR)
		return len(p)
	}
	if n < len(p) && !s.blocked {
		s.blocked = true
		s.rewatch()
	}
	return n
}

// PauseReads implements edge.Transport.
func (s *socket) PauseReads(paused bool) {
	if s.state == serving && s.paused != paused {
		s.paused = paused
		s.rewatch()
	}
}

// Close implements edge.Transport. Closing a socket that has unread input resets the
// connection and discards unsent output, so a live one is drained for a while.
func (s *socket) Close() {
	switch s.state {
	case serving:
		_ = unix.Shutdown(int(s.fd), unix.SHUT_WR)
		s.state, s.paused = lingering, false
		s.rewatch()
		s.server.poller.linger(s)
	case lost:
		s.server.poller.remove(s)
	case lingering, released:
	}
}

// RemoteAddr implements edge.Transport.
func (s *socket) RemoteAddr() string {
	if s.peerPort == 0 {
		return s.Address
	}
	return netip.AddrPortFrom(netip.AddrFrom16(s.peerIP).Unmap(), s.peerPort).String()
}
