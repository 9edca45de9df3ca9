package transport

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/auth"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// patience bounds every wait. A passing test never uses it up.
const patience = 45 * time.Second

// A fixture is a running server with a real broker. What is said over its
// sockets is tested in package conformance.
type fixture struct {
	*Server
	t        *testing.T
	settings edge.Settings
	stop     func()
}

func newFixture(t *testing.T, addresses ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, settings: edge.DefaultSettings()}
	f.settings.Storage.Dir = t.TempDir()
	log := slog.New(slog.DiscardHandler)
	broker, err := edge.Open(edge.Options{Settings: f.settings, Log: log})
	check(t, err)
	f.Server, err = NewServer(broker, log)
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- f.Run(ctx) }()
	f.stop = sync.OnceFunc(func() {
		err := broker.Shutdown(ctx)
		cancel()
		check(t, <-ended)
		check(t, err)
	})
	t.Cleanup(f.stop)
	f.prepare(addresses...).Commit()
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listenersOn(addresses ...string) []Listener {
	var listeners []Listener
	for _, address := range addresses {
		listeners = append(listeners, Listener{Address: address})
	}
	return listeners
}

// prepare also opens the addresses to anonymous clients.
func (f *fixture) prepare(addresses ...string) *Change {
	f.t.Helper()
	gates := make(map[string]edge.Authenticator)
	maps.Copy(gates, f.settings.Authenticators)
	for _, address := range addresses {
		gates[address] = auth.Policy{AllowAnonymous: true}
	}
	f.settings.Authenticators = gates
	check(f.t, f.broker.Configure(f.t.Context(), f.settings))
	change, err := f.Prepare(listenersOn(addresses...))
	check(f.t, err)
	return change
}

// onCore runs task on the core and waits for it.
func (f *fixture) onCore(task func()) {
	done := make(chan struct{})
	f.broker.Post(func() { task(); close(done) })
	<-done
}

func (f *fixture) eventually(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

type peer struct {
	net.Conn
	t *testing.T
}

func connect(t *testing.T, network, address string) peer {
	t.Helper()
	conn, err := net.DialTimeout(network, address, patience)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	p := peer{conn, t}
	p.exchange((&mqtt.Connect{Version: mqtt.V311, CleanStart: true}).Append(nil), []byte{0x20, 2, 0, 0})
	return p
}

func (p peer) exchange(request, want []byte) {
	p.t.Helper()
	_, err := p.Write(request)
	check(p.t, err)
	got := make([]byte, len(want))
	_, err = io.ReadFull(p, got)
	check(p.t, err)
	if !bytes.Equal(got, want) {
		p.t.Fatalf("got % x, want % x", got, want)
	}
}

func (p peer) ping() { p.t.Helper(); p.exchange([]byte{0xc0, 0}, []byte{0xd0, 0}) }

func (p peer) expectClosed() {
	p.t.Helper()
	_, err := io.Copy(io.Discard, p.Conn)
	check(p.t, err)
}
