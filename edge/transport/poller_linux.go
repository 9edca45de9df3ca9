package transport

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A turn reads about turnBytes, shared equally among the ready sockets, so
	// that a flood delays the others by little and what it fans out stays small.
	turnBytes    = 256 << 10
	maxReadBytes = 64 << 10
	minReadBytes = 4 << 10
	// maxLingering bounds the closed sockets that wait for their peers.
	maxLingering = 1024
)

// A poller serves plain sockets on the core's goroutine.
type poller struct {
	epoll
	sockets   []*socket // by descriptor
	serial    int32     // of the latest socket
	lingering []lingerer
	buffer    []byte // shared by all reads
}

type lingerer struct {
	socket *socket
	until  time.Duration
}

func newPoller() (*poller, error) {
	p := &poller{buffer: make([]byte, maxReadBytes)}
	if err := p.open(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *poller) add(s *socket) error {
	p.serial++
	s.serial = p.serial
	if err := p.watch(unix.EPOLL_CTL_ADD, s); err != nil {
		return err
	}
	if missing := int(s.fd) + 1 - len(p.sockets); missing > 0 {
		p.sockets = append(p.sockets, make([]*socket, missing)...)
	}
	p.sockets[s.fd] = s
	return nil
}

func (p *poller) watch(operation int, s *socket) error {
	return unix.EpollCtl(p.fd, operation, int(s.fd), &unix.EpollEvent{Events: s.interest(), Fd: s.fd, Pad: s.serial})
}

func (p *poller) remove(s *socket) {
	// Closing would not be enough while a child process held a copy.
	_ = p.watch(unix.EPOLL_CTL_DEL, s)
	p.sockets[s.fd] = nil
	s.release()
}

func (p *poller) wait(timeout time.Duration) error {
	if len(p.lingering) > 0 {
		timeout = min(timeout, p.reap())
	}
	return p.epoll.wait(timeout)
}

// dispatch serves the sockets that the last wait found ready.
func (p *poller) dispatch() {
	if p.ready == 0 {
		return
	}
	buffer := p.buffer[:min(max(turnBytes/p.ready, minReadBytes), maxReadBytes)]
	for _, event := range p.events[:p.ready] {
		if event.Fd < 0 {
			continue
		}
		// The socket may have been closed since, and its number given to another.
		if s := p.sockets[event.Fd]; s != nil && s.serial == event.Pad {
			s.serve(event.Events, buffer)
		}
	}
}

// linger keeps s open until its peer closes too, or lingerTime has passed.
func (p *poller) linger(s *socket) {
	p.lingering = append(p.lingering, lingerer{s, p.now() + lingerTime})
}

// reap closes the sockets that have lingered enough and returns the time until
// the next has.
func (p *poller) reap() time.Duration {
	now := p.now()
	for ; len(p.lingering) > 0; p.lingering = p.lingering[1:] {
		oldest := p.lingering[0]
		if oldest.socket.state == released {
			continue
		}
		if now < oldest.until && len(p.lingering) <= maxLingering {
			return oldest.until - now
		}
		p.remove(oldest.socket)
	}
	p.lingering = nil
	return maxSleep
}

func (p *poller) dropUnlisted() {
	for _, s := range p.sockets {
		if s != nil && s.state == serving && s.retired() {
			s.conn.Lost(errUnlisted)
		}
	}
}

// close lets sockets linger until the deadline at most, then closes them all.
func (p *poller) close(deadline time.Time) {
	for _, s := range p.sockets {
		if s != nil {
			s.Close()
		}
	}
	for p.reap(); len(p.lingering) > 0 && time.Now().Before(deadline); p.reap() {
		if p.wait(time.Until(deadline)) != nil {
			break
		}
		p.dispatch()
	}
	for _, s := range p.sockets {
		if s != nil {
			p.remove(s)
		}
	}
	p.epoll.close()
}
