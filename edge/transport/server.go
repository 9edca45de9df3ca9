// Package transport connects a broker to sockets: TCP, Unix, TLS and WebSocket.
//
// A [Server] owns the goroutine that the broker's core runs on. On Linux that
// goroutine also reads and writes plain sockets, through epoll, so an idle
// client costs neither a goroutine nor a buffer. TLS, WebSocket and other
// systems take a goroutine per connection, behind the same [edge.Transport].
//
// Each listening socket has a goroutine that accepts. A connection reaches the
// core, as an arrival, only once any TLS or WebSocket handshake is over.
package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/logs"
)

const (
	// lingerTime is how long a closed link may take to get its last bytes out.
	lingerTime = 2 * time.Second
	// stopTime takes the place of lingerTime when the server stops.
	stopTime = 250 * time.Millisecond
	// maxArrivals bounds the connections that wait for the core's next turn.
	maxArrivals = 64
)

// Why a link was lost, other than by an error of the system.
var (
	errHungUp   = errors.New("the client closed the connection")
	errUnlisted = errors.New("its listener was removed")
)

// A Server runs a broker's core and carries its clients' bytes.
type Server struct {
	broker     *edge.Broker
	log        *slog.Logger // throttled, as strangers cause these lines
	poller     *poller
	arrivals   chan arrival
	handshakes *handshakes
	streams    streamSet
	// descriptors counts the accepted sockets that are still open.
	descriptors atomic.Int64
	// greeters are the goroutines that may yet send an arrival.
	greeters sync.WaitGroup

	mu      sync.Mutex
	ports   []*port
	stopped bool
}

// An arrival is a link that the core has not met yet.
type arrival interface {
	retired() bool
	// join introduces the link to the core, on the core.
	join()
	// release closes its socket for good.
	release()
}

// NewServer returns a server for b that has no listeners yet.
func NewServer(b *edge.Broker, log *slog.Logger) (*Server, error) {
	poller, err := newPoller()
	if err != nil {
		return nil, fmt.Errorf("cannot start the event loop: %w", err)
	}
	b.SetWaker(poller.wake)
	return &Server{
		broker:     b,
		log:        logs.Throttle(log, 1, time.Minute),
		poller:     poller,
		arrivals:   make(chan arrival, maxArrivals),
		handshakes: newHandshakes(),
	}, nil
}

// Run is the core's goroutine. It returns when ctx ends, having closed every
// listener and connection. For clients to be told, shut the broker down first.
func (s *Server) Run(ctx context.Context) error {
	var ended atomic.Bool
	defer context.AfterFunc(ctx, func() {
		ended.Store(true)
		s.poller.wake()
	})()
	defer s.stop()

	var timeout time.Duration
	for !ended.Load() {
		if err := s.poller.wait(timeout); err != nil {
			return fmt.Errorf("the event loop failed: %w", err)
		}
		s.broker.BeginTurn()
		s.poller.dispatch()
		s.takeArrivals()
		timeout = s.broker.EndTurn()
	}
	return nil
}

// arrive hands a link to the core, waiting while too many others do.
func (s *Server) arrive(ctx context.Context, link arrival) {
	select {
	case s.arrivals <- link:
		s.poller.wake()
	case <-ctx.Done():
		link.release()
	}
}

func (s *Server) takeArrivals() {
	for range len(s.arrivals) {
		if link := <-s.arrivals; link.retired() {
			link.release()
		} else {
			link.join()
		}
	}
}

// dropUnlisted ends the connections of every retired service. It runs on the core.
func (s *Server) dropUnlisted() {
	s.poller.dropUnlisted()
	for _, link := range s.streams.list() {
		if link.retired() {
			link.conn.Lost(errUnlisted)
		}
	}
}

func (s *Server) stop() {
	s.mu.Lock()
	s.stopped = true
	for _, p := range s.ports {
		p.close()
	}
	s.ports = nil
	s.mu.Unlock()

	s.greeters.Wait()
	s.takeArrivals()

	s.broker.BeginTurn()
	s.dropUnlisted()
	s.broker.EndTurn()

	deadline := time.Now().Add(stopTime)
	s.poller.close(deadline)
	s.streams.close(deadline)
}
