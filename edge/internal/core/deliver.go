package core

import (
	"math"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// deliver sends what the session's client has room for.
func (s *session) deliver() {
	s.awake, s.eagerBackfills = false, 0
	if s.group != nil && !s.ended {
		s.group.distribute()
		return
	}
	c := s.online()
	if c == nil {
		s.sendRetained()
		return
	}
	c.sendQueued()
	if s.backfill != nil && c.subacksOwed == 0 {
		s.sendRetained()
	}
	s.eachGroup((*group).memberReady)
}

// window returns how many messages the client may leave unacknowledged.
func (c *Conn) window() int {
	switch {
	case c.local != nil:
		return int(c.receiveMax)
	case c.receiveMax == 0:
		return c.session.policy.window
	default:
		return min(int(c.receiveMax)-int(c.purgedUnacked), c.session.policy.window)
	}
}

func (c *Conn) sendQueued() {
	b, q, window := c.broker, c.session.queue, c.window()
	for !c.backedUp() {
		e := q.Next(window)
		if e == nil {
			return
		}
		if e.Released {
			c.sendAck(mqtt.Ack{Type: mqtt.TypePubrel, PacketID: e.PacketID})
			q.Sent()
			continue
		}
		// Checked here as well, because rights change while messages wait.
		content := e.Content()
		if !c.mayReceive(content.Topic) {
			q.Skip(DropDenied)
			continue
		}
		if c.local != nil {
			c.local.deliverQueued(e)
			q.Sent()
			continue
		}
		p := b.outgoing(content, e.Terms)
		p.PacketID, p.Dup = e.PacketID, e.Dup
		size := p.Size(c.version)
		if c.tooLarge(size) {
			q.Skip(DropTooLarge) // [MQTT-3.1.2-25]
			continue
		}
		if !c.mayBuffer(size) {
			c.wakeBy(b.now.Add(retryInterval))
			return
		}
		c.sendPublish(p, size)
		q.Sent()
	}
}

// Receptive implements store.Owner.
func (s *session) Receptive(size int) bool {
	if s.group != nil {
		return s.group.hasIdleMember(size)
	}
	c := s.online()
	return c != nil && c.window() > 0 && !c.backedUp()
}

// Refuses implements store.Owner.
func (s *session) Refuses(e *store.Entry) (store.DropReason, bool) {
	switch c := s.online(); {
	case c == nil:
		return 0, false
	case !c.mayReceive(e.Content().Topic):
		return DropDenied, true
	default:
		return DropTooLarge, c.local == nil && c.tooLarge(s.broker.outgoing(e.Content(), e.Terms).Size(c.version))
	}
}

// mayBuffer reports whether memory allows a packet for a link that is not full.
func (c *Conn) mayBuffer(size int) bool {
	budget := &c.broker.budget
	if budget.Allows(int64(c.out.Len()), int64(size)) {
		return true
	}
	c.flush()
	return c.out == nil && (size <= writeBytesMin || budget.AllowsProgress(int64(size)) || c.overdraw())
}

// overdraw lets one connection at a time send a packet that the budget has no
// room for. The messages that wait to be sent may be what fills it.
func (c *Conn) overdraw() bool {
	b := c.broker
	if b.overdrawn == nil || b.overdrawn.out == nil {
		b.overdrawn = c
	}
	return b.overdrawn == c
}

func (c *Conn) tooLarge(size int) bool {
	return size > mqtt.MaxBodyBytes || c.maxPacketSize != 0 && int64(size) > int64(c.maxPacketSize)
}

// outgoing returns the PUBLISH for a message. It lasts until the next call.
func (b *Broker) outgoing(c *store.Content, terms store.Terms) *mqtt.Publish {
	p := &b.outbound
	p.Topic, p.Payload, p.Properties = c.Topic, c.Payload, c.Properties
	p.QoS, p.Retain, p.SubscriptionIDs = terms.QoS, terms.Retain, terms.SubIDs
	p.PacketID, p.Dup, p.TopicAlias = 0, false, 0
	if p.HasExpiry = c.Expires != store.Forever; p.HasExpiry {
		left := (b.store.Expiry(c).Sub(b.now) - time.Millisecond + time.Second - 1) / time.Second // [MQTT-3.3.2-6]
		p.Expiry = uint32(min(max(left, 0), math.MaxUint32))
	}
	return p
}

func (c *Conn) sendPublish(p *mqtt.Publish, size int) {
	if c.aliases.sends() && !c.tooLarge(size+aliasBytesMax) {
		c.applyAlias(p)
		size += aliasBytesMax
	}
	c.reserve(size)
	c.out.Data = p.Append(c.out.Data, c.version)
	c.countSent(p.QoS, len(p.Payload))
}

func (c *Conn) countSent(qos byte, payloadBytes int) {
	c.session.traffic.sent[qos]++
	c.broker.totals.sent[qos]++
	c.broker.totals.payloadOut += uint64(payloadBytes)
}

// fanOut is the QoS 0 packets of the message being dispatched, each form encoded
// once for all the clients that get it.
type fanOut struct {
	packets [2][2][]byte // by whether it is MQTT 5, and whether Retain is set
}

func (f *fanOut) reset() {
	for i := range f.packets {
		f.packets[i][0], f.packets[i][1] = f.packets[i][0][:0], f.packets[i][1][:0]
	}
}

func (f *fanOut) slot(v5, retain bool) *[]byte {
	index := func(set bool) int {
		if set {
			return 1
		}
		return 0
	}
	return &f.packets[index(v5)][index(retain)]
}

// sendDirect sends the message being dispatched at QoS 0, or drops it if the
// client is too far behind.
func (c *Conn) sendDirect(content *store.Content, terms store.Terms) {
	b := c.broker
	if c.session.awake {
		c.sendQueued() // So that, as far as the window allows, it overtakes nothing.
	}
	if len(b.router.targets) == 1 || c.local != nil || len(terms.SubIDs) > 0 || c.aliases.sends() {
		c.sendOnce(content, terms)
		return
	}
	packet := b.router.fanOut.slot(c.version == mqtt.V5, terms.Retain)
	if len(*packet) == 0 {
		*packet = b.outgoing(content, terms).Append(*packet, c.version)
	}
	if c.admitsDirect(len(*packet)) {
		c.reserve(len(*packet))
		c.out.Data = append(c.out.Data, *packet...)
		c.countSent(0, len(content.Payload))
	}
}

// sendOnce sends a message at QoS 0 in a packet of its own.
func (c *Conn) sendOnce(content *store.Content, terms store.Terms) {
	if c.local != nil {
		c.local.deliverDirect(content, terms)
		return
	}
	p := c.broker.outgoing(content, terms)
	if size := p.Size(c.version); c.admitsDirect(size) {
		c.sendPublish(p, size)
	}
}

// admitsDirect reports whether a QoS 0 packet may be sent, and counts it if not.
func (c *Conn) admitsDirect(size int) bool {
	switch {
	case c.tooLarge(size):
		c.session.queue.CountDrop(DropTooLarge, 1)
	case c.blockedSince == 0 && c.mayBuffer(size),
		c.out.Len() < slowReaderBytes && c.broker.budget.Allows(int64(c.out.Len()), int64(size)):
		return true
	default:
		c.session.queue.CountDrop(DropSlowReader, 1)
	}
	return false
}

func (c *Conn) onAck(h mqtt.Header, body []byte) {
	var ack mqtt.Ack
	if err := ack.Decode(c.version, h, body); err != nil {
		c.fail(err)
		return
	}
	s := c.session
	switch {
	case !ack.Reason.Fits(ack.Type):
		c.disconnect(mqtt.ProtocolError, ack.Type.String()+" has a reason code of another packet type")
		return
	case ack.Type != mqtt.TypePubrel && !s.expects(ack):
		c.disconnect(mqtt.ProtocolError, ack.Type.String()+" is not what the message with its packet id awaits")
		return
	case ack.Type == mqtt.TypePubrel:
		c.onRelease(ack.PacketID)
		return
	case ack.Type == mqtt.TypePuback:
		if !s.queue.Acknowledge(ack.PacketID) && c.purgedUnacked > 0 {
			c.purgedUnacked--
		}
	case ack.Type == mqtt.TypePubcomp || ack.Reason.Failed():
		s.queue.Complete(ack.PacketID, ack.Type == mqtt.TypePubrec)
	default:
		release := mqtt.Ack{Type: mqtt.TypePubrel, PacketID: ack.PacketID}
		commit, known := s.queue.Received(ack.PacketID)
		if !known {
			release.Reason = mqtt.PacketIdentifierNotFound
		}
		c.reply(reply{receipt: after(commit), Ack: release})
	}
	s.acknowledged()
}

// expects reports whether an acknowledgement is of a type that the message in
// flight with its packet id, if any, may get now (4.3.2, 4.3.3).
func (s *session) expects(ack mqtt.Ack) bool {
	switch e := s.queue.SentAs(ack.PacketID); {
	case e == nil:
		return true
	case e.QoS == 1:
		return ack.Type == mqtt.TypePuback
	default:
		return ack.Type == mqtt.TypePubrec || ack.Type == mqtt.TypePubcomp && e.Released
	}
}

// acknowledged lets the session use the place that an acknowledgement has freed.
func (s *session) acknowledged() {
	if s.backfill != nil {
		s.backfill.credit = min(s.backfill.credit+1, backfillCredit)
	}
	s.Wake()
}
