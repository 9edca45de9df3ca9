package bridge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// inboxWindow is how many messages an MQTT 5 upstream may have
	// unacknowledged, and how many the broker is offered at once.
	inboxWindow = 64
	// An MQTT 3 upstream cannot be told a window, and QoS 0 has none.
	inboxMessagesMax = 2048
	inboxBytesMax    = 2 << 20
)

// The reasons under which inbound messages are counted as dropped.
const (
	dropInvalid  = "inbound_invalid"
	dropTooLarge = "inbound_too_large"
	dropNoRule   = "inbound_no_rule"
	dropNoRoom   = "inbound_no_room"
)

// An inbound is a message from the upstream.
type inbound struct {
	edge.Message
	// unbatch is the rule of a batch that is still packed, under its upstream topic.
	unbatch *spool.Route
	ack     mqtt.Ack // no PacketID at QoS 0, or ahead of a batch's last message
	size    int
	arrived time.Time
	settled bool // it is safe here, or was never to be published
}

// An inbox publishes one connection's inbound messages in order, and releases
// the acknowledgement of each once it is safe. While the broker has no room it
// retries. It never stops the reader for that, since acknowledgements and pings
// come the same way: what does not fit is left unacknowledged, and fetched
// again by reconnecting.
type inbox struct {
	*bridge
	version mqtt.Version
	routes  spool.Routes // those that are not barred on this connection

	incoming chan *inbound
	safe     chan mqtt.Ack
	leave    chan<- error // asks for a new connection

	lag               atomic.Pointer[lag] // nil while messages arrive as they are published
	arrived, answered atomic.Int64

	// These belong to run.
	queue    []*inbound // in the order of arrival
	unpacked int        // how many at its head have come out of a batch
	bytes    int        // of the others
	next     int        // the first in queue that has not been offered
	offered  []*inbound // with the broker
	results  chan error // for offered, in order
	refused  bool       // nothing more is offered before a retry
	stuck    bool       // the oldest message has been refused
	skipping bool       // a message has been left unacknowledged, so all later ones must be
	retries  backoff
}

func newInbox(b *bridge, d upstream.Dialect, leave chan<- error) *inbox {
	barred := func(r spool.Route) bool { return b.plan.wouldEcho(r) && !b.plan.allowsOverlap(d) }
	return &inbox{
		bridge: b, version: d.Version, routes: slices.DeleteFunc(slices.Clone(b.plan.in), barred),
		incoming: make(chan *inbound), safe: make(chan mqtt.Ack, inboxWindow), leave: leave,
		results: make(chan error, inboxWindow),
		retries: backoff{first: 50 * time.Millisecond, last: 2 * time.Second},
	}
}

// receive runs on the reader. A message that can never be published is
// acknowledged and counted, or the upstream would send it for ever.
func (b *inbox) receive(ctx context.Context, h mqtt.Header, body []byte) error {
	wireTopic, ack := outline(h, body)
	m := &inbound{ack: ack, size: len(body), arrived: time.Now()}
	if b.arrived.Add(1); ack.PacketID == 0 {
		b.answered.Add(1)
	}
	var publish mqtt.Publish
	switch {
	case slices.Contains(b.plan.ControlTopics, wireTopic):
		if h.Length <= MaxControlBytes && b.controller != nil && publish.Decode(b.version, h, body) == nil {
			b.controller.Receive(wireTopic, publish.Payload)
		}
	case slices.Contains(b.plan.ReservedTopics, wireTopic): // The Controller's own words have come back.
	case int64(h.Length) > b.plan.MaxInboundSize:
		b.tracker.countDrop(dropTooLarge, fmt.Sprintf("%.100q has %d bytes, more than max_inbound_size", wireTopic, h.Length))
	default:
		if err := publish.Decode(b.version, h, body); err != nil {
			b.tracker.countDrop(dropInvalid, err.Error())
		} else {
			b.translate(&publish, m)
		}
	}
	if m.Topic == "" {
		m.size, m.settled = 0, true
	}
	send(ctx, b.incoming, m)
	return ctx.Err()
}

// outline finds the topic and the acknowledgement of a PUBLISH that may not decode.
func outline(h mqtt.Header, body []byte) (name string, ack mqtt.Ack) {
	if len(body) < 2 {
		return "", ack
	}
	end := min(len(body), 2+int(binary.BigEndian.Uint16(body)))
	if qos := h.Flags >> 1 & 3; qos > 0 && len(body) >= end+2 {
		ack = mqtt.Ack{Type: mqtt.TypePuback, PacketID: binary.BigEndian.Uint16(body[end:])}
		if qos == 2 { // from a subscription that another program left in the session
			ack.Type = mqtt.TypePubrec
		}
	}
	return string(body[2:end]), ack
}

// translate gives m the local message for a PUBLISH, if there is to be one.
func (b *inbox) translate(publish *mqtt.Publish, m *inbound) {
	name, properties := b.plan.preset.FromWire(string(publish.Topic), publish.Properties)
	r := b.routes.Match(name)
	waited := b.lag.Load().waited(m.arrived, publish.Retain)
	switch {
	case r == nil:
		b.tracker.countDrop(dropNoRule, fmt.Sprintf("no in rule takes %.100q", name))
	case r.Unbatch:
		m.unbatch, m.Message = r, edge.Message{Topic: name, Payload: publish.Payload, QoS: publish.QoS, Waited: waited}
	default:
		remote := batch.Message{Topic: name, Payload: publish.Payload, Retain: publish.Retain, Properties: properties}
		if publish.HasExpiry {
			remote.Expiry = max(publish.Expiry, 1)
		}
		m.Message = b.local(r, &remote, publish.QoS, waited)
	}
}

// local applies a rule to a message. One that has been here before gets no topic.
func (b *inbox) local(r *spool.Route, m *batch.Message, qos byte, waited time.Duration) edge.Message {
	if b.plan.hasLeft(m.Properties, b.plan.NodeID) {
		return edge.Message{}
	}
	return edge.Message{
		Topic: r.Rename(m.Topic), Payload: m.Payload, QoS: min(qos, r.QoS), Retain: r.Retains(m.Retain), Waited: waited,
		Properties: b.plan.markHop(m.Properties, b.plan.Peer), Expiry: stricter(r.TTL, time.Duration(m.Expiry)*time.Second),
	}
}

// unpack returns the messages of a batch, and then its acknowledgement.
func (b *inbox) unpack(packed *inbound) (all []*inbound) {
	messages, err := batch.Decode(packed.Topic, packed.Payload, b.plan.MaxInboundSize)
	if errors.Is(err, batch.ErrTooLarge) {
		b.tracker.countDrop(dropTooLarge, fmt.Sprintf("the batch on %.100q is %v; see max_inbound_size", packed.Topic, err))
	} else if err != nil {
		b.tracker.countDrop(dropInvalid, fmt.Sprintf("the batch on %.100q: %v", packed.Topic, err))
	}
	for i := range messages {
		m := &messages[i]
		waited := max(packed.Waited, packed.arrived.Sub(m.Time))
		if m.ClockUnset {
			waited = edge.Never
		}
		if packed.unbatch.Stamp != stampNone {
			m.Properties = stampLate(m, packed.arrived)
		}
		local := b.local(packed.unbatch, m, packed.QoS, waited)
		all = append(all, &inbound{Message: local, arrived: packed.arrived, settled: local.Topic == ""})
	}
	return append(all, &inbound{ack: packed.ack, settled: true})
}

func (b *inbox) run(ctx context.Context) {
	defer b.tracker.warn(warnInbound, "")
	var retry <-chan time.Time
	for b.release(ctx) && b.publish(ctx) {
		if b.refused && len(b.offered) == 0 && retry == nil {
			retry = time.After(b.retries.next())
		}
		incoming := b.incoming
		if b.full() && !b.stuck {
			incoming = nil // the disk is about to catch up
		}
		select {
		case m := <-incoming:
			b.accept(m)
		case err := <-b.results:
			b.takeResult(err)
		case <-retry:
			retry, b.refused, b.next = nil, false, 0
		case <-ctx.Done():
			return
		}
	}
}

func (b *inbox) full() bool {
	return len(b.queue)-b.unpacked >= inboxMessagesMax || b.bytes >= inboxBytesMax
}

func (b *inbox) accept(m *inbound) {
	resent := m.ack.PacketID != 0
	if !b.full() && (!b.skipping || !resent) {
		b.queue = append(b.queue, m)
		b.bytes += m.size
		return
	}
	b.skipping = b.skipping || resent
	if !m.settled && (!resent || b.plan.cleanStart()) {
		b.tracker.countDrop(dropNoRoom, "the broker has no room, and the upstream will not send it again")
	}
}

// publish offers the broker what is queued, up to the next batch. It returns false once the broker is gone.
func (b *inbox) publish(ctx context.Context) bool {
	window := inboxWindow
	if b.stuck {
		window = 1
	}
	for ; b.next < len(b.queue) && b.queue[b.next].unbatch == nil && len(b.offered) < window && !b.refused; b.next++ {
		m := b.queue[b.next]
		if m.settled {
			continue
		}
		local := m.Message
		local.Follows = len(b.offered) > 0
		local.Waited += min(time.Since(m.arrived).Truncate(time.Millisecond), edge.Never-local.Waited)
		if err := b.spool.Main.Publish(ctx, local, func(err error) { b.results <- err }); err != nil {
			return false
		}
		b.offered = append(b.offered, m)
	}
	return true
}

// takeResult takes the broker's answer for the oldest offered message.
func (b *inbox) takeResult(err error) {
	m := b.offered[0]
	b.offered = without(b.offered, 0)
	switch {
	case err == nil:
		b.tracker.countReceived()
	case errors.Is(err, edge.ErrInvalid):
		b.tracker.countDrop(dropInvalid, fmt.Sprintf("the broker refused %.100q: %v", m.Topic, err))
	default:
		b.refused, b.stuck = true, true
		b.lag.CompareAndSwap(nil, &lag{since: m.arrived, noticed: time.Now()}) // later ones now wait at the upstream
		b.tracker.warn(warnInbound, fmt.Sprintf("inbound messages wait unacknowledged, as the broker cannot store them (%v)", err))
		return
	}
	m.settled = true
	if b.stuck && !b.refused {
		b.stuck = false
		b.retries.reset()
		b.tracker.warn(warnInbound, "")
	}
}

// release acknowledges settled messages in the order in which they came. A batch is
// unpacked only at the head of the queue, and so one at a time.
func (b *inbox) release(ctx context.Context) bool {
	for len(b.queue) > 0 && (b.queue[0].settled || b.queue[0].unbatch != nil) {
		m := b.queue[0]
		b.queue, b.bytes = without(b.queue, 0), b.bytes-m.size
		b.next, b.unpacked = max(0, b.next-1), max(0, b.unpacked-1)
		if m.unbatch != nil {
			messages := b.unpack(m)
			b.queue, b.unpacked = append(messages, b.queue...), len(messages)
		} else if m.ack.PacketID != 0 && !send(ctx, b.safe, m.ack) {
			return false
		}
	}
	if b.skipping && len(b.queue) == 0 {
		offer(b.leave, errRedeliver)
	}
	return true
}
