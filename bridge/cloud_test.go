package bridge

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// A remote is a scriptable upstream, reached through in-memory connections so
// that tests can run on a fake clock. It acknowledges everything unless its
// habits say otherwise.
type remote struct {
	mu sync.Mutex
	habits
	dials     []time.Time
	bytes     int64 // in both directions
	connects  []mqtt.Connect
	pings     int
	offered   int       // publishes, taken or not
	taken     []arrival // the publishes that were taken
	requests  []string  // "+filter" and "-filter"
	acks      []mqtt.Ack
	goodbyes  []mqtt.Reason
	peak      int // of unacknowledged publishes
	peakBytes int
	current   *visit
}

type habits struct {
	unreachable error
	silent      bool
	roundTrip   time.Duration
	lifetime    time.Duration // of each connection
	tls         *tls.Config
	connack     mqtt.Connack
	onConnect   func(*visit) answer
	onPublish   func(*visit, *mqtt.Publish) answer
	onAck       func(*visit, int)
	onSubscribe func(*visit, *mqtt.Subscribe) answer
}

// An answer is a reason code, or one of the other ways to respond.
type answer int

const (
	accept answer = 0
	hangUp answer = -1
	ignore answer = -2
	// disconnectWith is added to a reason code.
	disconnectWith answer = 0x100
)

type arrival struct {
	mqtt.Publish
	at time.Time
}

// A visit is one connection to a cloud.
type visit struct {
	mqtt.Connect
	cloud         *remote
	conn          net.Conn
	replies       chan *reply
	subscriptions []mqtt.Subscription
	aliases       map[uint16][]byte
	unacked       int
	unackedBytes  int
}

type reply struct {
	due    time.Time
	packet []byte // nil hangs up
	frees  int    // the size of the publish that it acknowledges
}

func newRemote(h habits) *remote { return &remote{habits: h} }

func (c *remote) set(change func(*habits)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.habits)
}

// look reads the cloud's records.
func look[T any](c *remote, read func(*remote) T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return read(c)
}

func (c *remote) arrivals() []arrival {
	return look(c, func(c *remote) []arrival { return slices.Clone(c.taken) })
}

func (c *remote) count() int { return look(c, func(c *remote) int { return len(c.taken) }) }

func (c *remote) logins() []mqtt.Connect {
	return look(c, func(c *remote) []mqtt.Connect { return slices.Clone(c.connects) })
}

// seen returns "topic=payload" for each arrival.
func (c *remote) seen() []string {
	var seen []string
	for _, a := range c.arrivals() {
		seen = append(seen, string(a.Topic)+"="+string(a.Payload))
	}
	return seen
}

func (c *remote) asked() []string {
	return look(c, func(c *remote) []string { return slices.Clone(c.requests) })
}

func (c *remote) acked() []int {
	return look(c, func(c *remote) (ids []int) {
		for _, ack := range c.acks {
			ids = append(ids, int(ack.PacketID))
		}
		return ids
	})
}

// cut ends the connection, and makes further dials fail with err unless it is nil.
func (c *remote) cut(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unreachable = err
	if c.current != nil {
		c.current.conn.Close()
	}
}

func (c *remote) restore() { c.set(func(h *habits) { h.unreachable, h.silent = nil, false }) }

// push sends packets to the bridge.
func (c *remote) push(packets ...interface {
	Append([]byte, mqtt.Version) []byte
}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []byte
	for _, p := range packets {
		all = p.Append(all, c.current.Version)
	}
	c.current.reply(all, 0)
}

func (c *remote) dial(context.Context, string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dials = append(c.dials, time.Now())
	if c.unreachable != nil {
		return nil, c.unreachable
	}
	near, far := net.Pipe()
	v := &visit{cloud: c, conn: far, replies: make(chan *reply, 8192)}
	if c.lifetime > 0 {
		time.AfterFunc(c.lifetime, func() { far.Close() })
	}
	var stream io.ReadWriter = tap{far, c}
	if c.tls != nil {
		stream = tls.Server(tap{far, c}, c.tls)
	}
	c.current = v
	go v.serve(stream)
	return near, nil
}

// A tap counts a cloud's bytes.
type tap struct {
	net.Conn
	cloud *remote
}

func (t tap) Read(p []byte) (int, error)  { return t.count(t.Conn.Read(p)) }
func (t tap) Write(p []byte) (int, error) { return t.count(t.Conn.Write(p)) }

func (t tap) count(n int, err error) (int, error) {
	t.cloud.mu.Lock()
	defer t.cloud.mu.Unlock()
	t.cloud.bytes += int64(n)
	return n, err
}

func (v *visit) serve(stream io.ReadWriter) {
	gone := make(chan struct{})
	defer close(gone)
	defer v.conn.Close()
	go v.answer(stream, gone)
	conn := upstream.NewConn(stream, func() {})
	for open := true; ; {
		h, body, err := conn.Read(mqtt.MaxBodyBytes)
		if err != nil {
			return
		}
		v.cloud.mu.Lock()
		if open && !v.cloud.silent {
			if open = v.handle(h, body); !open {
				v.reply(nil, 0)
			}
		}
		v.cloud.mu.Unlock()
	}
}

func (v *visit) reply(packet []byte, frees int) {
	v.replies <- &reply{time.Now().Add(v.cloud.roundTrip), packet, frees}
}

// answer writes each reply a round trip after its cause.
func (v *visit) answer(stream io.Writer, gone <-chan struct{}) {
	defer v.conn.Close()
	for {
		var r *reply
		select {
		case r = <-v.replies:
		case <-gone:
			return
		}
		select {
		case <-time.After(time.Until(r.due)):
		case <-gone:
			return
		}
		v.cloud.mu.Lock()
		silent := v.cloud.silent
		if r.frees > 0 {
			v.unacked, v.unackedBytes = v.unacked-1, v.unackedBytes-r.frees
		}
		v.cloud.mu.Unlock()
		if r.packet == nil {
			return
		}
		if silent {
			continue
		}
		if _, err := stream.Write(r.packet); err != nil {
			return
		}
	}
}

// handle reports whether the connection stays open.
func (v *visit) handle(h mqtt.Header, body []byte) bool {
	c := v.cloud
	switch h.Type {
	case mqtt.TypeConnect:
		sound(v.Decode(h, body))
		c.connects = append(c.connects, v.Connect)
		ack, a := c.connack, accept
		if c.onConnect != nil {
			a = c.onConnect(v)
		}
		ack.Reason = mqtt.Reason(a)
		if ack.Reason == mqtt.UnsupportedProtocolVersion {
			v.Version = mqtt.V311
		}
		return v.respond(a, ack.Append(nil, v.Version), 0) && a <= accept
	case mqtt.TypePublish:
		return v.handlePublish(h, body)
	case mqtt.TypeSubscribe:
		return v.handleSubscribe(h, body)
	case mqtt.TypeUnsubscribe:
		var p mqtt.Unsubscribe
		sound(p.Decode(v.Version, h, body))
		c.requests = append(c.requests, "-"+p.Filters[0])
		v.reply((&mqtt.Suback{Type: mqtt.TypeUnsuback, PacketID: p.PacketID, Reasons: []mqtt.Reason{0}}).Append(nil, v.Version), 0)
	case mqtt.TypePingreq:
		c.pings++
		v.reply(mqtt.AppendPing(nil, mqtt.TypePingresp), 0)
	case mqtt.TypeDisconnect:
		var p mqtt.Disconnect
		sound(p.Decode(v.Version, h, body))
		c.goodbyes = append(c.goodbyes, p.Reason)
		return false
	default:
		var p mqtt.Ack
		sound(p.Decode(v.Version, h, body))
		if c.acks = append(c.acks, p); c.onAck != nil {
			c.onAck(v, int(p.PacketID))
		}
	}
	return true
}

func (v *visit) handlePublish(h mqtt.Header, body []byte) bool {
	c, p, a := v.cloud, new(mqtt.Publish), accept
	sound(p.Decode(v.Version, h, body))
	c.offered++
	if v.aliases == nil {
		v.aliases = map[uint16][]byte{}
	}
	if p.TopicAlias > c.connack.TopicAliasMaximum {
		return v.respond(disconnectWith+answer(mqtt.TopicAliasInvalid), nil, 0)
	}
	if len(p.Topic) == 0 {
		p.Topic = v.aliases[p.TopicAlias]
	}
	v.aliases[p.TopicAlias] = p.Topic
	if p.QoS > 0 {
		v.unacked, v.unackedBytes = v.unacked+1, v.unackedBytes+h.Length
		c.peak, c.peakBytes = max(c.peak, v.unacked), max(c.peakBytes, v.unackedBytes)
	}
	if c.onPublish != nil {
		a = c.onPublish(v, p)
	}
	if a == accept {
		c.taken = append(c.taken, arrival{*p, time.Now()})
		v.echo(p)
	}
	if p.QoS == 0 && a != hangUp {
		return true
	}
	return v.respond(a, (&mqtt.Ack{Type: mqtt.TypePuback, PacketID: p.PacketID, Reason: mqtt.Reason(a)}).Append(nil, v.Version), h.Length)
}

// echo delivers a publish to its sender, as any broker would unless told not to.
func (v *visit) echo(p *mqtt.Publish) {
	for _, s := range v.subscriptions {
		if topic.Match(s.Filter, p.Topic) && !s.NoLocal && !v.Bridge {
			v.reply((&mqtt.Publish{Topic: p.Topic, Payload: bytes.Clone(p.Payload)}).Append(nil, v.Version), 0)
		}
	}
}

func (v *visit) handleSubscribe(h mqtt.Header, body []byte) bool {
	c, p, a := v.cloud, new(mqtt.Subscribe), accept
	sound(p.Decode(v.Version, h, body))
	c.requests = append(c.requests, "+"+p.Subscriptions[0].Filter)
	if c.onSubscribe != nil {
		a = c.onSubscribe(v, p)
	}
	if a == accept {
		v.subscriptions = append(v.subscriptions, p.Subscriptions...)
	}
	ack := mqtt.Suback{Type: mqtt.TypeSuback, PacketID: p.PacketID, Reasons: []mqtt.Reason{mqtt.Reason(a)}}
	return v.respond(a, ack.Append(nil, v.Version), 0)
}

func (v *visit) respond(a answer, ack []byte, frees int) (open bool) {
	switch {
	case a >= disconnectWith:
		v.reply((&mqtt.Disconnect{Reason: mqtt.Reason(a)}).Append(nil, v.Version), 0)
		return false
	case a >= accept:
		v.reply(ack, frees)
	}
	return a != hangUp
}

func sound(err error) {
	if err != nil {
		panic("the bridge sent a bad packet: " + err.Error())
	}
}

// only311 is the habit of a server that knows neither MQTT 5 nor the bridge bit.
func only311(v *visit) answer {
	if v.Version != mqtt.V311 || v.Bridge {
		return answer(mqtt.UnsupportedProtocolVersion)
	}
	return accept
}
