package bridge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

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
	ack     mqtt.Ack // no PacketID at QoS 0
	size    int
	settled bool // it is safe here, or was never to be published
}

// An inbox publishes one connection's inbound messages in order, and releases
// the acknowledgement of each once it is safe. While the broker has no room it
// retries. It never stops the reader for that, since acknowledgements and pings
// come the same way: what does not fit is left unacknowledged, and fetched
// again by reconnecting.
type inbox struct {
	plan    *plan
	tracker *tracker
	client  *edge.Client
	version mqtt.Version
	routes  spool.Routes // those that cannot echo on this connection

	incoming chan *inbound
	safe     chan mqtt.Ack
	missed   chan struct{} // asks for a new connection

	// These belong to run.
	queue    []*inbound
	bytes    int
	next     int        // the first in queue that has not been offered
	offered  []*inbound // with the broker
	results  chan error // for offered, in order
	refused  bool       // nothing more is offered before a retry
	stuck    bool       // the oldest message has been refused
	skipping bool       // a message has been left unacknowledged, so all later ones must be
	retries  backoff
}

func newInbox(u *uplink, d upstream.Dialect) *inbox {
	usable := u.plan.in
	if !u.plan.preventsEcho(d) {
		usable = slices.DeleteFunc(slices.Clone(usable), u.plan.wouldEcho)
	}
	return &inbox{
		plan: u.plan, tracker: u.tracker, client: u.spool.Main, version: d.Version, routes: usable,
		incoming: make(chan *inbound), safe: make(chan mqtt.Ack, inboxWindow), missed: make(chan struct{}, 1),
		results: make(chan error, inboxWindow),
		retries: backoff{first: 50 * time.Millisecond, last: 2 * time.Second},
	}
}

// receive runs on the reader. A message that can never be published is
// acknowledged and counted, or the upstream would send it for ever.
func (b *inbox) receive(ctx context.Context, h mqtt.Header, body []byte) {
	m := &inbound{ack: ackFor(h, body), size: len(body)}
	drop, detail := b.translate(h, body, &m.Message)
	if drop != "" {
		b.tracker.countDrop(drop, detail)
	}
	if drop != "" || b.plan.cameFromHere(m.Properties) {
		*m = inbound{ack: m.ack, settled: true}
	}
	send(ctx, b.incoming, m)
}

// ackFor finds the acknowledgement for a PUBLISH that may not decode.
func ackFor(h mqtt.Header, body []byte) mqtt.Ack {
	qos := h.Flags >> 1 & 3
	if qos == 0 || len(body) < 2 {
		return mqtt.Ack{}
	}
	at := 2 + int(binary.BigEndian.Uint16(body))
	if len(body) < at+2 {
		return mqtt.Ack{}
	}
	ack := mqtt.Ack{Type: mqtt.TypePuback, PacketID: binary.BigEndian.Uint16(body[at:])}
	if qos == 2 { // from a subscription that another program left in the session
		ack.Type = mqtt.TypePubrec
	}
	return ack
}

// translate turns a PUBLISH into a local message, or says why it is dropped.
func (b *inbox) translate(h mqtt.Header, body []byte, m *edge.Message) (drop, detail string) {
	if int64(h.Length) > b.plan.MaxInboundSize {
		return dropTooLarge, fmt.Sprintf("it has %d bytes, more than max_inbound_size", h.Length)
	}
	var publish mqtt.Publish
	if err := publish.Decode(b.version, h, body); err != nil {
		return dropInvalid, err.Error()
	}
	name, properties := b.plan.preset.FromWire(string(publish.Topic), publish.Properties)
	r := b.routes.Match(name)
	if r == nil {
		return dropNoRule, fmt.Sprintf("no in rule takes %q", name)
	}
	*m = edge.Message{
		Topic: r.Rename(name), Payload: publish.Payload, QoS: min(publish.QoS, r.QoS), Retain: r.Retains(publish.Retain),
		Properties: b.plan.markHop(properties, b.plan.Peer), Expiry: r.TTL,
	}
	if left := time.Duration(max(publish.Expiry, 1)) * time.Second; publish.HasExpiry && (r.TTL == 0 || left < r.TTL) {
		m.Expiry = left
	}
	return "", ""
}

func (b *inbox) run(ctx context.Context) {
	defer b.tracker.warn(warnInbound, "")
	var retry <-chan time.Time
	for b.offer(ctx) && b.release(ctx) {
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
			b.settle(err)
		case <-retry:
			retry, b.refused, b.next = nil, false, 0
		case <-ctx.Done():
			return
		}
	}
}

func (b *inbox) full() bool { return len(b.queue) >= inboxMessagesMax || b.bytes >= inboxBytesMax }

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

// offer publishes what is waiting. It returns false once the broker is gone.
func (b *inbox) offer(ctx context.Context) bool {
	window := inboxWindow
	if b.stuck {
		window = 1
	}
	for ; b.next < len(b.queue) && len(b.offered) < window && !b.refused; b.next++ {
		m := b.queue[b.next]
		if m.settled {
			continue
		}
		m.Follows = len(b.offered) > 0
		if err := b.client.Publish(ctx, m.Message, func(err error) { b.results <- err }); err != nil {
			return false
		}
		b.offered = append(b.offered, m)
	}
	return true
}

// settle takes the broker's answer for the oldest offered message.
func (b *inbox) settle(err error) {
	m := b.offered[0]
	b.offered = without(b.offered, 0)
	switch {
	case err == nil:
		b.tracker.countReceived()
	case errors.Is(err, edge.ErrInvalid):
		b.tracker.countDrop(dropInvalid, fmt.Sprintf("the broker refused %q: %v", m.Topic, err))
	default:
		b.refused, b.stuck = true, true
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

// release acknowledges settled messages in the order in which they came.
func (b *inbox) release(ctx context.Context) bool {
	for len(b.queue) > 0 && b.queue[0].settled {
		m := b.queue[0]
		b.queue, b.bytes, b.next = without(b.queue, 0), b.bytes-m.size, max(0, b.next-1)
		if m.ack.PacketID != 0 && !send(ctx, b.safe, m.ack) {
			return false
		}
	}
	if b.skipping && len(b.queue) == 0 {
		poke(b.missed)
	}
	return true
}
