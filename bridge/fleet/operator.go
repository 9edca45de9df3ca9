package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	answerTimeout = 30 * time.Second
	gatewaysMax   = 100_000
	// healthBytesMax is several times what a gateway sends at its worst.
	healthBytesMax = 64 << 10
)

// Upstream says how to reach the broker that the gateways bridge into.
type Upstream struct {
	URL                string
	ClientID           string // made up if empty
	Username, Password string
	TLS                *tls.Config
	// Topic is the gateways' fleet.topic, with its {node_id}.
	Topic string
}

// An Operator is a connection to the fleet's broker, for one goroutine. It
// speaks MQTT 3.1.1, which every upstream does.
type Operator struct {
	template string
	conn     *upstream.Conn
	close    context.CancelFunc
	messages chan mqtt.Publish

	lastID uint16
	answer mqtt.Ack  // the last to that id
	heard  time.Time // when a retained message last came

	healths  map[string]*Health // by node id
	presence map[string]string  // by topic
	watched  map[string]bool    // by filter: whether a message has come on exactly that topic
	archive  []byte             // the latest on a diagnostics topic
}

// Dial connects.
func Dial(ctx context.Context, u Upstream) (*Operator, error) {
	endpoint, err := upstream.ParseEndpoint(u.URL)
	if err != nil {
		return nil, fmt.Errorf("the URL %w", err)
	}
	if topic.CheckName(topicOf(u.Topic, "node")) != nil {
		return nil, fmt.Errorf("%q is no topic; write it as in the gateways' [fleet], like %q", u.Topic, DefaultTopic)
	}
	config := u.TLS.Clone()
	config.ServerName = endpoint.URL.Hostname()
	dialer := upstream.Dialer{Dial: upstream.DialTCP, Meter: new(upstream.Meter), Timeout: answerTimeout}
	conn, err := dialer.Open(ctx, &endpoint, config)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", &endpoint, err)
	}
	conn.Version = mqtt.V311
	hello := &mqtt.Connect{
		ClientID: cmp.Or(u.ClientID, "limpet-fleet-"+rand.Text()[:10]), CleanStart: true, KeepAlive: 60,
		User: u.Username, Password: []byte(u.Password),
	}
	if err := conn.Handshake(ctx, hello, answerTimeout); err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot log in to %s: %w", &endpoint, err)
	}
	life, end := context.WithCancel(context.Background())
	o := &Operator{
		template: u.Topic, conn: conn, close: end, messages: make(chan mqtt.Publish),
		healths: map[string]*Health{}, presence: map[string]string{}, watched: map[string]bool{},
	}
	go conn.Run(life, bridge.MaxControlBytes, o.decode)
	return o, nil
}

// Close disconnects.
func (o *Operator) Close() {
	o.conn.Send(new(mqtt.Disconnect))
	o.conn.Drain(time.Second)
	o.close()
	o.conn.Close()
}

// decode runs on the reader. It skips a message that was too large to be read whole.
func (o *Operator) decode(ctx context.Context, h mqtt.Header, body []byte) error {
	if len(body) < h.Length {
		return nil
	}
	var m mqtt.Publish
	if err := m.Decode(mqtt.V311, h, body); err != nil {
		return err
	}
	select {
	case o.messages <- m:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// await serves the connection until done reports true, or ctx ends.
func (o *Operator) await(ctx context.Context, done func() bool) error {
	for !done() {
		o.conn.Flush(time.Now())
		pingDue := o.conn.PingDue(time.Now(), false)
		pinged, waiting := o.conn.Pinged()
		if waiting {
			pingDue = pinged.Add(o.conn.KeepAlive)
		}
		select {
		case m := <-o.messages:
			o.receive(string(m.Topic), m.Payload, m.Retain)
		case reply := <-o.conn.Replies:
			switch {
			case reply.Err != nil:
				return fmt.Errorf("the connection to the broker failed: %w", reply.Err)
			case reply.Type == mqtt.TypePingresp:
				o.conn.Pong()
			case reply.PacketID == o.lastID:
				o.answer = reply.Ack
			}
		case <-o.conn.Written:
			o.conn.Recycle()
		case now := <-time.After(time.Until(pingDue)):
			if waiting {
				return errors.New("the broker has stopped answering")
			}
			o.conn.Ping(now)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// receive believes a health only on the topic of the gateway that it names.
func (o *Operator) receive(name string, payload []byte, retained bool) {
	if retained {
		o.heard = time.Now()
	}
	if _, subscribed := o.watched[name]; subscribed {
		o.watched[name] = true
	}
	var h Health
	switch {
	case strings.HasSuffix(name, diagnosticsLeaf):
		o.archive = payload
	case len(payload) > healthBytesMax:
	case json.Unmarshal(payload, &h) == nil && name == topicOf(o.template, h.NodeID)+healthLeaf:
		if len(o.healths) < gatewaysMax || o.healths[h.NodeID] != nil {
			o.healths[h.NodeID] = &h
		}
	case len(o.presence) < 2*gatewaysMax:
		o.presence[name] = string(payload[:min(len(payload), 4*textBytesMax)])
	}
}

func (o *Operator) nextID() uint16 {
	o.lastID = max(o.lastID+1, 1)
	return o.lastID
}

// ask sends a packet that has the latest id, and waits for its acknowledgement.
func (o *Operator) ask(ctx context.Context, what string, p upstream.Packet) error {
	o.conn.Send(p)
	if err := o.await(ctx, func() bool { return o.answer.PacketID == o.lastID }); err != nil {
		return fmt.Errorf("cannot %s: %w", what, err)
	}
	if o.answer.Reason.Failed() {
		return fmt.Errorf("cannot %s: the broker refused", what)
	}
	return nil
}

// subscribe is at QoS 0, which costs the broker no session.
func (o *Operator) subscribe(ctx context.Context, filter string) error {
	if _, subscribed := o.watched[filter]; subscribed {
		return nil
	}
	o.watched[filter] = false
	p := &mqtt.Subscribe{PacketID: o.nextID(), Subscriptions: []mqtt.Subscription{{Filter: filter}}}
	return o.ask(ctx, fmt.Sprintf("subscribe to %q", filter), p)
}

func (o *Operator) publish(ctx context.Context, name string, payload []byte, retain bool) error {
	p := &mqtt.Publish{PacketID: o.nextID(), Topic: []byte(name), Payload: payload, QoS: 1, Retain: retain}
	return o.ask(ctx, fmt.Sprintf("publish to %q", name), p)
}
