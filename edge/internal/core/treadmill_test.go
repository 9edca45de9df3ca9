package core

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// echoLink is a client that acknowledges what it is sent.
type echoLink struct {
	conn               *Conn
	answers            []byte
	publish            mqtt.Publish
	messages, receipts int
}

func (*echoLink) PauseReads(bool)    {}
func (*echoLink) Close()             {}
func (*echoLink) RemoteAddr() string { return "test" }

func (l *echoLink) Write(p []byte) int {
	for rest := p; len(rest) > 0; {
		h, _, _ := mqtt.ParseHeader(rest)
		if h.Type == mqtt.TypePuback {
			l.receipts++
		} else if h.Type == mqtt.TypePublish && l.publish.Decode(mqtt.V5, h, rest[h.Size:h.Size+h.Length]) == nil {
			if l.messages++; l.publish.QoS > 0 {
				l.answers = (&mqtt.Ack{Type: mqtt.TypePuback, PacketID: l.publish.PacketID}).Append(l.answers, mqtt.V5)
			}
		}
		rest = rest[h.Size+h.Length:]
	}
	return len(p)
}

// treadmill turns a broker, and runs its jobs, on the test's goroutine.
type treadmill struct {
	*Broker
	elapsed time.Duration
	links   []*echoLink
}

func newTreadmill(t testing.TB) *treadmill {
	m, settings := new(treadmill), DefaultSettings()
	settings.Storage.Dir, settings.Authenticators = t.TempDir(), map[string]Authenticator{"": anyone{}}
	settings.Sessions.MaxInflight = batch
	env := store.RealEnvironment(nil)
	env.Go = func(work, done func()) { work(); m.Post(done) }
	env.Elapsed = func() time.Duration { return m.elapsed }
	env.FreeBytes = func(string) int64 { return math.MaxInt64 }
	var err error
	if m.Broker, err = Open(Options{Settings: settings, Environment: &env}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		m.shutdown(func(error) {})
		m.turns(10)
	})
	return m
}

func (m *treadmill) turns(n int) {
	for range n {
		m.elapsed += 100 * time.Microsecond
		m.BeginTurn()
		for _, l := range m.links {
			l.conn.Receive(l.answers)
			l.answers = l.answers[:0]
		}
		m.EndTurn()
	}
}

func (m *treadmill) connect(id, filter string) *echoLink {
	l := new(echoLink)
	l.conn = m.Accept(l, Peer{})
	l.answers = (&mqtt.Connect{Version: mqtt.V5, ClientID: id, SessionExpiry: 3600}).Append(nil)
	l.answers = (&mqtt.Subscribe{PacketID: 1, Subscriptions: []mqtt.Subscription{{Filter: filter, QoS: 1}}}).Append(l.answers, mqtt.V5)
	m.links = append(m.links, l)
	m.turns(10)
	return l
}

const batch = 500

func publishes(qos byte) (packets []byte) {
	for i := range batch {
		p := mqtt.Publish{Topic: []byte("sensors/1"), Payload: fmt.Appendf(nil, "%0200d", i), QoS: qos, PacketID: uint16(i + 1)}
		packets = p.Append(packets, mqtt.V5)
	}
	return packets
}

// anyone admits every client with every right.
type anyone struct{}

func (anyone) Admit(login Login) (Principal, error) { return Principal{ClientID: login.ClientID}, nil }
func (anyone) Renew(p Principal) (Principal, error) { return p, nil }
func (anyone) Access(Principal) Access              { return nil }
