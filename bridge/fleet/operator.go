package fleet

import (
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
	packets  chan packet

	lastID  uint16
	answers map[uint16]mqtt.Reason
	heard   time.Time // when a retained message last came

	healths  map[string]*Health // by node id
	presence map[string]string  // by topic
	watched  map[string]bool    // by filter: whether a message has come on exactly that topic
	archive  []byte             // the latest on a diagnostics topic
}

type packet struct {
	header mqtt.Header
	body   []byte
	err    error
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
	if u.ClientID == "" {
		u.ClientID = "limpet-fleet-" + rand.Text()[:10]
	}
	conn.Version = mqtt.V311
	if err := conn.Handshake(ctx, &mqtt.Connect{
		Version: mqtt.V311, ClientID: u.ClientID, CleanStart: true, KeepAlive: 60,
		User: u.Username, HasUser: u.Username != "", Password: []byte(u.Password), HasPassword: u.Password != "",
	}, answerTimeout); err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot log in to %s: %w", &endpoint, err)
	}
	o := &Operator{
		template: u.Topic, conn: conn, packets: make(chan packet), answers: map[uint16]mqtt.Reason{},
		healths: map[string]*Health{}, presence: map[string]string{}, watched: map[string]bool{},
	}
	life, end := context.WithCancel(context.Background())
	o.close = end
	go conn.WriteLoop(life)
	go o.read(life)
	return o, nil
}

// Close disconnects.
func (o *Operator) Close() {
	o.conn.Send(new(mqtt.Disconnect))
	o.conn.Drain(time.Second)
	o.close()
	o.conn.Close()
}

func (o *Operator) read(ctx context.Context) {
	for p := (packet{}); p.err == nil; {
		p.header, p.body, p.err = o.conn.Read(bridge.MaxControlBytes)
		select {
		case o.packets <- p:
		case <-ctx.Done():
			return
		}
	}
}

// await serves the connection until done reports true, or ctx ends.
func (o *Operator) await(ctx context.Context, done func() bool) error {
	for !done() {
		o.conn.Flush(time.Now())
		pingDue := o.conn.PingDue(time.Now(), false)
		pinged, waiting := o.conn.Pinged()
		if waiting {
			pingDue = pinged.Add(o.conn.KeepAlive())
		}
		select {
		case p := <-o.packets:
			if err := o.handle(p); err != nil {
				return fmt.Errorf("the connection to the broker failed: %w", err)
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

func (o *Operator) handle(p packet) (err error) {
	switch kind := p.header.Type; {
	case p.err != nil:
		return p.err
	case kind == mqtt.TypePingresp:
		o.conn.Pong()
	case kind == mqtt.TypePuback:
		var ack mqtt.Ack
		if err = ack.Decode(mqtt.V311, p.header, p.body); err == nil {
			o.answers[ack.PacketID] = ack.Reason
		}
	case kind == mqtt.TypeSuback:
		var ack mqtt.Suback
		if err = ack.Decode(mqtt.V311, p.header, p.body); err == nil && len(ack.Reasons) > 0 {
			o.answers[ack.PacketID] = ack.Reasons[0]
		}
	case kind == mqtt.TypePublish && len(p.body) == p.header.Length:
		var m mqtt.Publish
		if err = m.Decode(mqtt.V311, p.header, p.body); err == nil {
			o.receive(string(m.Topic), m.Payload, m.Retain)
		}
	}
	return err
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

// ask sends the packet that build makes, and waits for its acknowledgement.
func (o *Operator) ask(ctx context.Context, build func(id uint16) upstream.Packet) error {
	o.lastID = max(o.lastID+1, 1)
	id := o.lastID
	delete(o.answers, id)
	o.conn.Send(build(id))
	err := o.await(ctx, func() bool { _, answered := o.answers[id]; return answered })
	if err == nil && o.answers[id].Failed() {
		return errors.New("the broker refused")
	}
	return err
}

// subscribe is at QoS 0, which costs the broker no session.
func (o *Operator) subscribe(ctx context.Context, filter string) error {
	if _, subscribed := o.watched[filter]; subscribed {
		return nil
	}
	o.watched[filter] = false
	if err := o.ask(ctx, func(id uint16) upstream.Packet {
		return &mqtt.Subscribe{PacketID: id, Subscriptions: []mqtt.Subscription{{Filter: filter}}}
	}); err != nil {
		return fmt.Errorf("cannot subscribe to %q: %w", filter, err)
	}
	return nil
}

func (o *Operator) publish(ctx context.Context, name string, payload []byte, retain bool) error {
	if err := o.ask(ctx, func(id uint16) upstream.Packet {
		return &mqtt.Publish{PacketID: id, Topic: []byte(name), Payload: payload, QoS: 1, Retain: retain}
	}); err != nil {
		return fmt.Errorf("cannot publish to %q: %w", name, err)
	}
	return nil
}
