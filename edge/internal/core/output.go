package core

import (
	"math"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/internal/pace"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// Bytes gather for one write per turn, up to a share of turnBytes that lies
	// between writeBytesMin and writeBytesMax.
	turnBytes     = 4 << 20
	writeBytesMin = 4 << 10
	writeBytesMax = 96 << 10

	// slowReaderBytes is how much QoS 0 may wait for a client that does not keep up,
	// and answerBytes how many answers on top of that.
	slowReaderBytes = 1 << 20
	answerBytes     = 64 << 10

	ackBytesMax = 8
)

// reserve makes room to append a packet of this size to c.out.Data, unless limit
// bytes wait for a full link already.
func (c *Conn) reserve(size, limit int) sendResult {
	b := c.broker
	if c.out.Len() >= writeBytesMin && (c.out.Len()+size > writeBytesMax || (c.out.Len()+size)>>10*b.dirty.Len() > turnBytes>>10) {
		c.flush()
	}
	if c.backedUp() && c.out.Len() >= limit {
		return slow
	}
	if c.tail != nil {
		return noMemory
	}
	if c.out.Spare() < size && !c.growOutput(size) {
		if c.flush(); !c.growOutput(size) {
			if !c.backedUp() {
				c.awaitTransit(memory.Cost(size))
			}
			return noMemory
		}
	}
	c.Wake()
	return sent
}

func (c *Conn) growOutput(more int) bool {
	b, size := c.broker, c.out.SizeFor(more)
	if cost := memory.Cost(size); cost > 0 && !c.mayTransit(c.out.Cost(), cost) {
		return false
	}
	c.out = c.out.Resize(size, &b.budget.Transit)
	return true
}

func (c *Conn) window() int {
	if c.receiveMax == 0 {
		return c.session.policy.window
	}
	return min(int(c.receiveMax), c.session.policy.window)
}

func (c *Conn) backedUp() bool { return c.blockedSince != 0 }

func (c *Conn) tooLarge(size int) bool {
	return size > mqtt.MaxBodyBytes || c.maxPacketSize != 0 && int64(size) > int64(c.maxPacketSize)
}

func (c *Conn) fits(content *store.Content, options store.DeliveryOptions) bool {
	unlimited := c.maxPacketSize == 0 && content.Size() < mqtt.MaxBodyBytes/2
	return unlimited || !c.tooLarge(c.broker.packetFor(content, options).Size(c.version))
}

// packetFor returns the PUBLISH for a message. It lasts until the next call.
func (b *Broker) packetFor(c *store.Content, options store.DeliveryOptions) *mqtt.Publish {
	p := &b.outbound
	p.Topic, p.Payload, p.Properties = c.Topic, c.Payload, c.Properties
	p.QoS, p.Retain, p.SubscriptionIDs = options.QoS, options.Retain, options.SubIDs
	p.PacketID, p.Dup, p.TopicAlias = 0, false, 0
	if p.HasExpiry = c.Expires != store.Forever; p.HasExpiry {
		left := (b.store.Expiry(c).Sub(b.now) - time.Millisecond + time.Second - 1) / time.Second // [MQTT-3.3.2-6]
		p.Expiry = uint32(min(max(left, 0), math.MaxUint32))
	}
	return p
}

func (c *Conn) send(m outbound) sendResult {
	if m.fanOut && len(m.SubIDs) == 0 && !c.aliases.sends() && m.content.Size() < writeBytesMin {
		return c.sendEncoded(&m)
	}
	p := c.broker.packetFor(m.content, m.DeliveryOptions)
	p.PacketID, p.Dup = m.packetID, m.dup
	size := p.Size(c.version)
	aliased := c.aliases.sends() && !c.tooLarge(size+aliasBytesMax)
	if aliased {
		size += aliasBytesMax
	}
	if len(p.Payload) >= largePayload {
		return c.sendLarge(&m, p, size, aliased)
	}
	result := c.reserve(size, slowReaderBytes)
	if result != sent {
		return result
	}
	if aliased {
		c.applyAlias(p)
	}
	c.out.Data = p.Append(c.out.Data, c.version)
	return sent
}

// sendEncoded sends the message being applied, each form of which is encoded once.
func (c *Conn) sendEncoded(m *outbound) sendResult {
	b := c.broker
	packet := &b.router.packets[index(c.version == mqtt.V5)][index(m.Retain)]
	if packet.of != b.publishSerial {
		*packet = encoded{b.packetFor(m.content, m.DeliveryOptions).Append(packet.bytes[:0], c.version), b.publishSerial}
	}
	result := c.reserve(len(packet.bytes), slowReaderBytes)
	if result == sent {
		c.out.Data = append(c.out.Data, packet.bytes...)
	}
	return result
}

func index(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (c *Conn) mayAnswer(size int) bool { return c.reserve(size, slowReaderBytes+answerBytes) == sent }

// sendBytes sends a packet, unless there is no room or it is over the client's
// Maximum Packet Size [MQTT-3.1.2-25].
func (c *Conn) sendBytes(packet []byte) bool {
	if c.tooLarge(len(packet)) || !c.mayAnswer(len(packet)) {
		return false
	}
	c.out.Data = append(c.out.Data, packet...)
	c.broker.totals.packetsOut++
	return true
}

func (c *Conn) answer(r reply) {
	switch {
	case r.Reason == mqtt.UnspecifiedError && (r.Type != mqtt.TypePuback || c.version != mqtt.V5):
		// Any other request has changed the session, and a refusal would tell the
		// client that it had not. It will ask again when it is back.
		c.disconnect(mqtt.ServerBusy, ErrStorage.Error())
	case r.Reason == mqtt.QuotaExceeded && c.version != mqtt.V5:
		c.closeForRefusal()
	case c.tooLarge(len(r.packet)):
		c.disconnect(mqtt.PacketTooLarge, "its Maximum Packet Size leaves no room for "+r.Type.String())
	case r.packet == nil:
		c.out.Data = r.Append(c.out.Data, c.version)
		c.broker.totals.packetsOut++
	default:
		c.sendBytes(r.packet)
		c.answered(r.Type)
	}
}

// answered starts what had to wait for a CONNACK or SUBACK.
func (c *Conn) answered(t mqtt.Type) {
	switch t {
	case mqtt.TypeConnack:
		c.state = connected
		c.pace = pace.New(time.Duration(c.broker.now))
		c.session.attach()
		c.watchSilence()
	case mqtt.TypeSuback:
		c.subacksOwed--
		c.session.Wake()
	default:
	}
}

// pong answers a ping, now or when there is room.
func (c *Conn) pong() {
	var packet [2]byte
	c.owesPong = !c.sendBytes(mqtt.AppendPing(packet[:0], mqtt.TypePingresp))
}

func (c *Conn) answerHeld() {
	c.owesTCPAck = true
	c.Wake()
}

func (c *Conn) endTurn() {
	if c.state == closed {
		return
	}
	if c.owesPong {
		c.pong()
	}
	if c.owesTCPAck && c.out == nil {
		if transport, ok := c.transport.(Prompter); ok {
			transport.Prompt()
		}
	}
	c.owesTCPAck = false
	c.flush()
}

func (c *Conn) flush() {
	if c.out != nil && !c.backedUp() {
		c.out = c.out.Consume(c.write(c.out.Bytes()), &c.broker.budget.Transit)
	}
	if t := c.tail; t != nil && !c.backedUp() {
		if t.rest = t.rest[c.write(t.rest):]; len(t.rest) == 0 {
			c.dropTail()
		}
	}
}

func (c *Conn) write(p []byte) int {
	n := c.transport.Write(p)
	if c.broker.totals.bytesOut += uint64(n); n < len(p) {
		if c.blockedSince = c.broker.now; c.paused {
			c.watchSilence()
		}
	}
	return n
}

// Writable tells the core that the link has room again.
func (c *Conn) Writable() {
	if c.state == closed {
		return
	}
	c.blockedSince = 0
	c.flush()
	c.sendReplies()
	c.Wake()
	if c.receiving {
		c.session.Wake()
	}
}
