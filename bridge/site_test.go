package bridge

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/wal"
	"github.com/limpet-mqtt/limpet/wal/waltest"
)

var errNoRoute = errors.New("network is unreachable")

// dayOne is when onSite starts. Before it, the fake clock passes for unset.
var dayOne = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// A site is a real broker with a Manager, on a fake clock.
type site struct {
	*testing.T
	*Manager
	dir    string
	disk   wal.Disk
	dial   upstream.DialFunc
	broker *edge.Broker
	sensor *edge.Client
	halt   func()
	tune   func(*edge.Settings)
}

// onSite runs a test against a site whose bridges all dial one cloud.
func onSite(t *testing.T, h habits, test func(*site, *remote)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(dayOne))
		c := newRemote(h)
		test(newSite(t, c.dial), c)
	})
}

func newSite(t *testing.T, dial upstream.DialFunc) *site {
	s := &site{T: t, dir: t.TempDir(), disk: waltest.NoSync{}, dial: dial}
	s.boot()
	t.Cleanup(func() { s.halt() })
	return s
}

func (s *site) boot() {
	settings := edge.DefaultSettings()
	settings.Storage.Dir, settings.Storage.MinFree = filepath.Join(s.dir, "data"), 0
	if s.tune != nil {
		s.tune(&settings)
	}
	log := slog.New(slog.DiscardHandler)
	var broker *edge.Broker
	env := store.RealEnvironment(func(task func()) { broker.Post(task) })
	// The kernel's clocks would add the real time that a restart takes to the fake time.
	env.Clocks = func() store.Clocks { return store.Clocks{Boot: 1, Uptime: time.Hour + time.Since(dayOne)} }
	env.Disk = s.disk
	broker, err := edge.Open(edge.Options{Settings: settings, Log: log, Environment: &env})
	s.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { broker.Serve(ctx) })
	s.broker, s.Manager = broker, NewManager(broker, log)
	s.Dial = s.dial
	s.sensor = s.client(edge.ClientOptions{ID: "$test/sensor"})
	s.halt = func() {
		s.Close()
		s.sensor.Close()
		if err := broker.Shutdown(ctx); err != nil {
			s.Error(err)
		}
		cancel()
		serving.Wait()
	}
}

func (s *site) restart(bridges ...Settings) {
	s.halt()
	s.boot()
	s.apply(bridges...)
}

// retune restarts the broker, with no bridges, on other settings.
func (s *site) retune(tune func(*edge.Settings)) {
	s.tune = tune
	s.restart()
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) client(o edge.ClientOptions) *edge.Client {
	client, err := s.broker.OpenClient(s.Context(), o)
	s.must(err)
	return client
}

func rule(filter string, edits ...func(*Rule)) Rule {
	r := Rule{Filter: filter}
	r.SetDefaults()
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

func priority(n int) func(*Rule) { return func(r *Rule) { r.Priority = n } }

func batched(d time.Duration) func(*Rule) { return func(r *Rule) { r.Batch = d } }

// config returns the smallest config, edited.
func config(edits ...func(*Settings)) Settings {
	s := Settings{NodeID: "gw", Name: "cloud", URLs: []string{"mqtt://cloud.test"}, Out: []Rule{rule("sensors/#")}}
	s.SetDefaults()
	for _, edit := range edits {
		edit(&s)
	}
	return s
}

func withAlarms(s *Settings)   { s.Out = append(s.Out, rule("alarms/#", priority(1))) }
func withCommands(s *Settings) { s.In = []Rule{rule("cmd/#")} }

func (s *site) apply(bridges ...Settings) []string {
	s.Helper()
	change, err := s.Prepare(s.Context(), bridges)
	s.must(err)
	return change.Commit()
}

// offer publishes messages back to back, and returns the broker's answers.
func (s *site) offer(messages ...edge.Message) []error {
	answers := make([]error, len(messages))
	var pending sync.WaitGroup
	for i, m := range messages {
		pending.Add(1)
		s.must(s.sensor.Publish(s.Context(), m, func(err error) { answers[i] = err; pending.Done() }))
	}
	pending.Wait()
	return answers
}

func (s *site) publish(messages ...edge.Message) {
	s.Helper()
	s.must(errors.Join(s.offer(messages...)...))
}

func plain(topic, payload string) edge.Message {
	return edge.Message{Topic: topic, Payload: []byte(payload), QoS: 1}
}

func retained(topic, payload string) edge.Message {
	m := plain(topic, payload)
	m.Retain = true
	return m
}

// padded is a reading whose payload starts with n.
func padded(n, size int) edge.Message { return plain("sensors/n", fmt.Sprintf("%-*d", size, n)) }

func readings(first, last int) (messages []edge.Message) {
	for _, n := range span(first, last) {
		messages = append(messages, padded(n, 8))
	}
	return messages
}

func span(first, last int) (numbers []int) {
	for n := first; n <= last; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// numbers returns the numbered readings that the cloud took, repeats included.
func (c *remote) numbers() (numbers []int) {
	for _, a := range c.arrivals() {
		if n, err := strconv.Atoi(string(bytes.TrimSpace(a.Payload))); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// firsts drops repeats.
func firsts(numbers []int) []int {
	seen := map[int]bool{}
	return slices.DeleteFunc(numbers, func(n int) bool {
		defer func() { seen[n] = true }()
		return seen[n]
	})
}

func (s *site) status() Status { return s.Status()[0] }

// alarms returns the names of those that are raised.
func (s *site) alarms() (names []string) {
	settle()
	for _, alarm := range s.broker.Alarms() {
		names = append(names, alarm.Name)
	}
	return names
}

// within waits for a condition, looking more rarely as time goes on.
func (s *site) within(limit time.Duration, what string, done func() bool) {
	s.Helper()
	for start := time.Now(); ; {
		synctest.Wait()
		if done() {
			return
		}
		if time.Since(start) >= limit {
			s.Fatalf("not within %v: %s\n%+v", limit, what, s.Status())
		}
		time.Sleep(10*time.Millisecond + time.Since(start)/50)
	}
}

func (s *site) awaitState(state State) {
	s.Helper()
	s.within(time.Hour, "state "+string(state), func() bool { return s.status().State == state })
}

func (s *site) awaitDrained() {
	s.Helper()
	s.within(time.Hour, "an empty spool", func() bool { status := s.status(); return status.State == Up && status.SpoolMessages == 0 })
}

// settle lets all that will happen soon happen.
func settle() {
	time.Sleep(10 * time.Second)
	synctest.Wait()
}

// A listener is a local subscriber that acknowledges everything.
type listener struct {
	mu       sync.Mutex
	messages []edge.Message
}

func (s *site) listen(filter string) *listener {
	client := s.client(edge.ClientOptions{ID: "$test/listener/" + filter})
	s.must(client.SetSubscriptions(s.Context(), []edge.Subscription{{Filter: filter, QoS: 1, RetainAsPublished: true}}))
	return s.consume(client)
}

func (s *site) consume(client *edge.Client) *listener {
	l, deliveries := new(listener), client.Resume(64)
	go func() {
		for d := range deliveries {
			l.mu.Lock()
			l.messages = append(l.messages, d.Message)
			l.mu.Unlock()
			client.Ack(d.Claim)
		}
	}()
	s.Cleanup(client.Close)
	return l
}

func (l *listener) all() []edge.Message {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.messages)
}

func (l *listener) seen() (seen []string) {
	for _, m := range l.all() {
		seen = append(seen, m.Topic+"="+string(m.Payload))
	}
	return seen
}

func (l *listener) latest() string {
	all := append([]edge.Message{{}}, l.all()...)
	return string(all[len(all)-1].Payload)
}

func same[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d: %.200v\nwant %d: %.200v", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q does not mention %q", text, part)
		}
	}
}

func writeFile(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// An identity is a self-signed certificate for cloud.test, good for either end.
type identity struct {
	certFile, keyFile string
	pair              tls.Certificate
}

func newIdentity(t testing.TB, notBefore time.Time, edits ...func(*x509.Certificate)) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	sound(err)
	template := &x509.Certificate{DNSNames: []string{"cloud.test"}, NotBefore: notBefore, NotAfter: notBefore.AddDate(1, 0, 0)}
	for _, edit := range edits {
		edit(template)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	sound(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	sound(err)
	dir := t.TempDir()
	return identity{
		certFile: writeFile(t, filepath.Join(dir, "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		keyFile:  writeFile(t, filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
		pair:     tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
	}
}

// secure puts a cloud behind TLS, and returns the edit by which a bridge trusts it.
func (c *remote) secure(id identity) func(*Settings) {
	// An in-memory connection has no buffer for session tickets to wait in.
	c.set(func(h *habits) {
		h.tls = &tls.Config{Certificates: []tls.Certificate{id.pair}, SessionTicketsDisabled: true}
	})
	return func(s *Settings) { s.URLs, s.CAFile = []string{"mqtts://cloud.test"}, id.certFile }
}
