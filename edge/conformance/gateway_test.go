package conformance

import (
	"context"
	"crypto/sha512"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/auth"
	"github.com/limpet-mqtt/limpet/edge/stats"
	"github.com/limpet-mqtt/limpet/edge/transport"
)

// patience bounds every wait. A passing test never uses it up.
const patience = 45 * time.Second

// A gateway is a broker with its store and one listener, and the clients that
// talk to it. It starts when it is first needed.
type gateway struct {
	t       *testing.T
	carrier carrier
	version int // of clients that name none

	settings  edge.Settings
	policy    auth.Policy
	acl       string
	listener  transport.Listener
	clientTLS *tls.Config

	broker *edge.Broker
	server *transport.Server
	halt   func()
	log    logBuffer

	clients map[string]*client
	vars    variables
	step    string // the one being played
}

func newGateway(t *testing.T, over carrier, version int) *gateway {
	t.Helper()
	if over == overIPv6 {
		probe, err := net.Listen("tcp", over.address)
		if err != nil && os.Getenv("LIMPET_TEST_ALL") != "1" {
			t.Skipf("this machine has no IPv6: %v", err)
		}
		_ = must(probe, err).Close()
	}
	dir := must(os.MkdirTemp("", "limpet")) // t.TempDir is too long for a Unix socket.
	g := &gateway{
		t: t, carrier: over, version: version,
		settings:  edge.DefaultSettings(),
		policy:    auth.Policy{AllowAnonymous: true},
		listener:  over.listener(dir),
		clientTLS: trusting(serverCertificate()),
		clients:   make(map[string]*client),
		vars:      make(variables),
	}
	g.settings.NodeID = "test"
	g.settings.Storage.Dir = filepath.Join(dir, "data")
	g.settings.Storage.CommitDelay = 5 * time.Millisecond
	g.settings.Storage.Timeout = patience
	t.Cleanup(func() {
		g.stop()
		if t.Failed() {
			t.Logf("the broker's log:\n%.8000s", g.log.String())
		}
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return g
}

func (g *gateway) fatalf(format string, args ...any) {
	g.t.Helper()
	g.t.Fatalf("%s\n%s", g.step, fmt.Sprintf(format, args...))
}

func (g *gateway) check(err error) {
	g.t.Helper()
	if err != nil {
		g.fatalf("%v", err)
	}
}

func (g *gateway) currentSettings() edge.Settings {
	settings, policy := g.settings, g.policy
	if g.acl != "" {
		policy.ACL = must(auth.ParseACL("acl", []byte(g.acl)))
	}
	settings.Authenticators = map[string]edge.Authenticator{g.listener.Address: &policy}
	return settings
}

func (g *gateway) start() {
	if g.broker != nil {
		return
	}
	log := slog.New(slog.NewTextHandler(&g.log, nil))
	broker, err := edge.Open(edge.Options{Settings: g.currentSettings(), Log: log, Version: "test"})
	g.check(err)
	server, err := transport.NewServer(broker, log)
	g.check(err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- server.Run(ctx) }()
	g.broker, g.server = broker, server
	g.halt = func() {
		cancel()
		if err := <-ended; err != nil {
			g.t.Error(err)
		}
	}
	g.listen()
}

// listen applies g.listener.
func (g *gateway) listen() {
	change, err := g.server.Prepare([]transport.Listener{g.listener})
	g.check(err)
	change.Commit()
}

func (g *gateway) shutDown() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := g.broker.Shutdown(ctx); err != nil && !errors.Is(err, edge.ErrClosed) {
		g.t.Error(err)
	}
}

func (g *gateway) stop() {
	if g.broker == nil {
		return
	}
	g.shutDown()
	for _, c := range g.clients {
		c.close()
	}
	g.halt()
	g.broker = nil
}

// crash goes on from the files as they are now, as after SIGKILL.
func (g *gateway) crash() {
	dir := g.settings.Storage.Dir
	err := os.CopyFS(dir+"x", os.DirFS(dir))
	for errors.Is(err, fs.ErrNotExist) { // The store removed a file meanwhile.
		g.check(os.RemoveAll(dir + "x"))
		err = os.CopyFS(dir+"x", os.DirFS(dir))
	}
	g.check(err)
	g.stop()
	g.settings.Storage.Dir = dir + "x"
	g.start()
}

func (g *gateway) reload() { g.check(g.broker.Configure(g.t.Context(), g.currentSettings())) }

// settle returns once the core has read what was written to its plain sockets.
func (g *gateway) settle() {
	for range 3 {
		g.check(g.broker.Ping(g.t.Context()))
	}
}

func (g *gateway) stats() stats.Broker {
	st, err := g.broker.Stats(g.t.Context())
	g.check(err)
	return st
}

func (g *gateway) set(key, value string) {
	limits, sessions := &g.settings.Limits, &g.settings.Sessions
	counts := map[string]*int{
		"max_connections": &limits.MaxConnections, "max_topic_levels": &limits.MaxTopicLevels,
		"max_subscriptions": &limits.MaxSubscriptions, "max_sessions": &limits.MaxSessions, "max_inflight": &sessions.MaxInflight,
	}
	sizes := map[string]*int64{
		"max_packet_size": &limits.MaxPacketSize, "max_retained_bytes": &limits.MaxRetainedBytes,
		"max_memory": &limits.MaxMemory, "max_queued_bytes": &sessions.MaxQueuedBytes,
	}
	flags := map[string]*bool{"allow_anonymous": &g.policy.AllowAnonymous, "queue_qos0": &sessions.QueueQoS0}
	switch {
	case counts[key] != nil:
		*counts[key] = number(value)
	case sizes[key] != nil:
		*sizes[key] = int64(number(value))
	case flags[key] != nil:
		*flags[key] = value == "true"
	case key == "max_expiry" && value == "never":
		sessions.MaxExpiry = edge.Never
	case key == "max_expiry":
		sessions.MaxExpiry = must(time.ParseDuration(value))
	case key == "max_keep_alive":
		limits.MaxKeepAlive = must(time.ParseDuration(value))
	case key == "when_full":
		g.check(sessions.WhenFull.UnmarshalText([]byte(value)))
	default:
		g.fatalf("unknown setting %s", key)
	}
}

// setUsers writes a password file in Mosquitto's quicker format.
func (g *gateway) setUsers(names []string) {
	const salt = "twelve bytes"
	var file []byte
	for _, name := range names {
		hash := sha512.Sum512([]byte(name + "-secret" + salt))
		file = fmt.Appendf(file, "%s:$6$%s$%s\n", name, base64.StdEncoding.EncodeToString([]byte(salt)), base64.StdEncoding.EncodeToString(hash[:]))
	}
	g.policy.Passwords = must(auth.ParsePasswords("passwords", file))
	g.policy.AllowAnonymous = false
}

// dial returns a bare socket that is closed with the test.
func (g *gateway) dial() net.Conn {
	g.start()
	addr := g.server.Addrs()[0]
	socket, err := net.DialTimeout(addr.Network(), addr.String(), patience)
	g.check(err)
	g.check(socket.SetDeadline(time.Now().Add(patience)))
	g.t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func (g *gateway) eventually(what string, done func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.fatalf("timed out waiting for %s", what)
		}
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
