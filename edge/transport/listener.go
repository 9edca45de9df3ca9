package transport

import (
	"context"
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

// A service is what a port speaks, by one config. The services that follow each
// other with the same protocol share a context, and connections end with that.
type service struct {
	Listener
	server *Server
	ctx    context.Context
	retire context.CancelFunc
}

func (s *service) retired() bool { return s.ctx.Err() != nil }

// A port is a listening socket. It outlives a change of protocol.
type port struct {
	address string
	socket  net.Listener
	service atomic.Pointer[service] // nil until committed
	ctx     context.Context         // ends when it closes, and its services with it
	cancel  context.CancelFunc
}

// serve makes the port speak as l says, from the next connection on.
func (p *port) serve(s *Server, l Listener) {
	if l.TLS != nil && l.TLS.MinVersion < tls.VersionTLS12 {
		l.TLS = l.TLS.Clone()
		l.TLS.MinVersion = tls.VersionTLS12
	}
	old, next := p.service.Load(), &service{Listener: l, server: s}
	if old != nil && old.WebSocket == l.WebSocket && (old.TLS == nil) == (l.TLS == nil) {
		next.ctx, next.retire = old.ctx, old.retire
		p.service.Store(next)
		return
	}
	next.ctx, next.retire = context.WithCancel(p.ctx)
	p.service.Store(next)
	if old != nil {
		old.retire()
	} else {
		s.greeters.Go(func() { s.accept(p) })
	}
}

func (p *port) close() {
	p.cancel()
	p.socket.Close()
}

// A Change is a set of listeners that is bound but not yet in use. It must be
// committed or aborted before the next is prepared.
type Change struct {
	server    *Server
	listeners []Listener
	ports     []*port // one for each listener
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
		ctx, cancel := context.WithCancel(context.Background())
		c.ports[i] = &port{address: l.Address, socket: socket, ctx: ctx, cancel: cancel}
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
		p.serve(s, c.listeners[i])
	}
	s.ports = c.ports
	s.broker.Post(s.dropUnlisted)
	c.server = nil
}

// Abort releases what Prepare bound. After Commit it does nothing.
func (c *Change) Abort() {
	for _, p := range c.ports {
		if p != nil && p.service.Load() == nil {
			p.close()
		}
	}
	c.server = nil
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
