package transport

import (
	"errors"
	"math"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// spareDescriptors are kept from clients, for the store, bridges and serial
	// ports. Under a low limit, half of it is.
	spareDescriptors = 128
	// acceptPause is the wait before accepting is tried again.
	acceptPause = 50 * time.Millisecond

	raiseFileLimit = "raise the limit on open files (ulimit -n, or LimitNOFILE under systemd)"
)

// accept takes connections from p until it closes. Whatever goes wrong only
// pauses it; newcomers wait in the kernel's queue meanwhile.
func (s *Server) accept(p *port) {
	for {
		if open := s.descriptors.Load(); open >= descriptorsForClients() {
			s.log.Warn("accepting is paused: file descriptors are running out; "+raiseFileLimit,
				"listener", p.address, "connections", open)
		} else if err := s.acceptOne(p); err == nil {
			continue
		} else if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			s.log.Warn("accepting is paused: no file descriptor is left; "+raiseFileLimit, "listener", p.address)
		} else if !errors.Is(err, net.ErrClosed) {
			s.log.Warn("accepting is paused", "listener", p.address, "error", err)
		}
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(acceptPause):
		}
	}
}

func (s *Server) acceptOne(p *port) error {
	conn, err := p.socket.Accept()
	if err != nil {
		return err
	}
	s.descriptors.Add(1)
	service := p.service.Load()
	if service.WebSocket || service.TLS != nil {
		s.greet(newStream(conn, service))
	} else if link, ok := detach(conn, service); ok {
		s.arrive(service.ctx, link)
	} else {
		s.arrive(service.ctx, newStream(conn, service))
	}
	return nil
}

// descriptorsForClients reads the limit afresh, as prlimit can change it.
func descriptorsForClients() int64 {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	total := int64(min(limit.Cur, math.MaxInt32))
	return total - min(spareDescriptors, total/2)
}
