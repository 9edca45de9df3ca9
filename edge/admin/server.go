package admin

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

const (
	headerTimeout  = 10 * time.Second
	readTimeout    = 30 * time.Second
	requestTimeout = time.Minute
	writeTimeout   = requestTimeout + 30*time.Second
	idleTimeout    = time.Minute
	// closeGrace is how long requests under way get to finish.
	closeGrace = 2 * time.Second

	// headerBytesMax has room for the longest client id, escaped in a query.
	headerBytesMax = 208 << 10
	connectionsMax = 64
	listersMax     = 2
	watchersMax    = 8
	// readersMax is the read-only token's share of the watchers.
	readersMax = watchersMax / 2
)

// Site is the rest of the gateway. It supplies its own JSON, in the shapes that
// openapi.json gives.
type Site interface {
	Bridges() json.RawMessage
	SerialPorts() json.RawMessage
	LastReload() json.RawMessage
	Reload() json.RawMessage
	// Revert returns from a pushed config to the gateway's own.
	Revert(ctx context.Context) (json.RawMessage, error)
	// Diagnose returns the archive of 'limpet diagnose'.
	Diagnose(ctx context.Context) ([]byte, error)
	WriteMetrics(*Metrics)

	// An unknown bridge is an edge.ErrNotFound. The numbers are IDs, and zero leaves an end open.
	DeadLetters(ctx context.Context, bridge string, after uint64, limit, payloadLimit int) ([]DeadLetter, error)
	CountDeadLetters(ctx context.Context, bridge string) (count int64, through uint64, _ error)
	RetryDeadLetters(ctx context.Context, bridge string, from, through uint64) (int64, error)
	ClearDeadLetters(ctx context.Context, bridge string, from, through uint64) (int64, error)
}

// Settings is what can change while a Server runs.
type Settings struct {
	// Address is host:port, or empty for no HTTP.
	Address string
	TLS     *tls.Config
	// Token, if set, stands in for the admin token in the data directory.
	Token string
	// Hosts has further names under which browsers may reach Address.
	Hosts []string
}

// Server serves one gateway. Prepare, Change's methods and Close must not be
// called at the same time.
type Server struct {
	broker  *edge.Broker
	ops     ops.Operator
	site    Site
	dataDir string
	log     *slog.Logger
	quiet   *slog.Logger // for what any stranger can cause

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup

	socket *door
	web    *door
	access atomic.Pointer[access] // nil while there is no HTTP

	history  history
	logouts  *logouts
	watchers chan struct{} // one for each stream
	readers  chan struct{} // one more for each of the read-only token's
	listers  chan struct{} // one for each list of sessions under way
}

// NewServer returns a server that has no doors until a Change is committed. It
// keeps the socket and the tokens in dataDir, which the broker has locked.
func NewServer(broker *edge.Broker, site Site, dataDir string, log *slog.Logger) *Server {
	s := &Server{
		broker: broker, ops: ops.On(broker), site: site, dataDir: dataDir, log: log, quiet: logs.Throttle(log, 1, time.Minute),
		logouts:  loadLogouts(filepath.Join(dataDir, logoutsName)),
		watchers: make(chan struct{}, watchersMax), readers: make(chan struct{}, readersMax),
		listers: make(chan struct{}, listersMax),
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.workers.Go(s.recordHistory)
	return s
}

// URL returns the console's address, or "" if there is no HTTP.
func (s *Server) URL() string {
	if a := s.access.Load(); a != nil {
		return a.url
	}
	return ""
}

// Close ends every request and removes the socket. Call it while the broker
// still runs, and so still holds the data directory.
func (s *Server) Close() {
	s.stop()
	if s.socket != nil {
		s.retire(s.socket)
		removeSocket(s.dataDir)
	}
	if s.web != nil {
		s.retire(s.web)
	}
	s.workers.Wait()
}

// door is a listening socket with its connections.
type door struct {
	net.Listener
	address string // as configured
	tls     atomic.Pointer[tls.Config]
	server  *http.Server
	open    atomic.Int32
}

func (s *Server) openDoor(listener net.Listener, address string, tlsConfig *tls.Config, serve func(*call) error) *door {
	d := &door{Listener: listener, address: address}
	d.tls.Store(tlsConfig)
	d.server = &http.Server{
		Handler:           s.handler(serve),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: headerBytesMax,
		BaseContext:    func(net.Listener) context.Context { return s.ctx },
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelDebug), // Any stranger can cause these.
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				d.open.Add(-1)
			}
		},
	}
	s.workers.Go(func() { _ = d.server.Serve(d) }) // It ends only by being closed.
	return d
}

// Accept implements net.Listener.
func (d *door) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if d.open.Load() >= connectionsMax {
			conn.Close()
			continue
		}
		d.open.Add(1)
		if config := d.tls.Load(); config != nil {
			return tls.Server(conn, config), nil
		}
		return conn, nil
	}
}

// retire frees a door's address at once, and lets its requests finish: one of
// them may be the reload that closes it.
func (s *Server) retire(d *door) {
	d.Close()
	s.workers.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
		defer cancel()
		_ = d.server.Shutdown(ctx)
		_ = d.server.Close()
	})
}
