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

func (l *Listener) sameProtocol(other *Listener) bool {
	return l.WebSocket == other.WebSocket && (l.TLS == nil) == (other.TLS == nil)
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
	if current != nil && current.listener.Load().sameProtocol(l) {
		current.listener.Store(l)
		return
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
		c.listeners[i].TLS = atLeastTLS12(l.TLS)
		c.ports[i] = c.keep(l.Address)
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

// keep saves the running port with this address, if there is one, from removal.
func (c *Change) keep(address string) *port {
	i := slices.IndexFunc(c.removed, func(p *port) bool { return p.address == address })
	if i < 0 {
		return nil
	}
	kept := c.removed[i]
	c.removed = slices.Delete(c.removed, i, i+1)
	return kept
}

func atLeastTLS12(config *tls.Config) *tls.Config {
	if config == nil || config.MinVersion >= tls.VersionTLS12 {
		return config
	}
	config = config.Clone()
	config.MinVersion = tls.VersionTLS12
	return config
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
