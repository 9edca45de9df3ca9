package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
)

// Listener describes one address that clients connect to.
type Listener struct {
	// Address is host:port or unix:PATH, and the key into edge.Settings.Authenticators.
	Address   string
	WebSocket bool
	TLS       *tls.Config
	// Origins lists the hosts, other than the listener's own, whose web pages may
	// open a WebSocket, as patterns for path.Match; "*" admits all.
	Origins []string
}

// A service is one protocol spoken on one port. Connections last no longer
// than the service that accepted them.
type service struct {
	server   *Server
	listener atomic.Pointer[Listener]
	retired  atomic.Bool
}

// A port is a listening socket. It outlives a change of protocol.
type port struct {
	address string
	socket  net.Listener
	service atomic.Pointer[service] // nil until committed
	closed  chan struct{}
}

// serve makes the port speak as l says, from the next connection on.
func (p *port) serve(s *Server, l *Listener) {
	current := p.service.Load()
	if current != nil {
		if old := current.listener.Load(); old.WebSocket == l.WebSocket && (old.TLS == nil) == (l.TLS == nil) {
			current.listener.Store(l)
			return
		}
	}
	next := &service{server: s}
	next.listener.Store(l)
	p.service.Store(next)
	if current != nil {
		current.retired.Store(true)
		return
	}
	s.greeters.Go(func() { s.accept(p) })
}

func (p *port) close() {
	if current := p.service.Load(); current != nil {
		current.retired.Store(true)
	}
	close(p.closed)
	_ = p.socket.Close()
}

// A Change is a set of listeners that is bound but not yet in use. It must be
// committed or aborted before the next is prepared.
type Change struct {
	server    *Server
	listeners []Listener
	ports     []*port // one for each listener
	opened    []*port // those of ports that are new
	removed   []*port
}

// Prepare binds what listeners adds to the running set, and disturbs nothing.
func (s *Server) Prepare(listeners []Listener) (*Change, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, errors.New("cannot listen: the server has stopped")
	}
	c := &Change{
		server:    s,
		listeners: slices.Clone(listeners),
		ports:     make([]*port, len(listeners)),
		removed:   slices.Clone(s.ports),
	}
	for i, l := range listeners {
		if l.TLS != nil && l.TLS.MinVersion < tls.VersionTLS12 {
			c.listeners[i].TLS = l.TLS.Clone()
			c.listeners[i].TLS.MinVersion = tls.VersionTLS12
		}
		if kept := slices.IndexFunc(c.removed, func(p *port) bool { return p.address == l.Address }); kept >= 0 {
			c.ports[i] = c.removed[kept]
			c.removed = slices.Delete(c.removed, kept, kept+1)
		}
	}
	for i, l := range listeners {
		if c.ports[i] != nil {
			continue
		}
		socket, err := bind(l.Address, c.ports, c.removed)
		if err != nil {
			c.Abort()
			return nil, fmt.Errorf("cannot listen on %s: %w", l.Address, err)
		}
		c.ports[i] = &port{address: l.Address, socket: socket, closed: make(chan struct{})}
		c.opened = append(c.opened, c.ports[i])
	}
	return c, nil
}

// Commit puts the listeners to use. Connections end if their listener is gone
// or speaks another protocol, which includes turning TLS on or off. A new TLS
// configuration applies from the next handshake.
func (c *Change) Commit() {
	s := c.server
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		c.Abort()
		return
	}
	for _, p := range c.removed {
		p.close()
	}
	for i, p := range c.ports {
		p.serve(s, &c.listeners[i])
	}
	s.ports = c.ports
	s.broker.Post(s.dropUnlisted)
	c.server, c.opened = nil, nil
}

// Abort releases what Prepare bound. After Commit it does nothing.
func (c *Change) Abort() {
	for _, p := range c.opened {
		p.close()
	}
	c.server, c.opened = nil, nil
}

// Addrs returns the bound address of each listener, in the order given to Prepare.
func (s *Server) Addrs() []net.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	addrs := make([]net.Addr, len(s.ports))
	for i, p := range s.ports {
		addrs[i] = p.socket.Addr()
	}
	return addrs
}
