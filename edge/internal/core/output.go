package core

import (
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// Bytes gather for one write per turn, up to a share of turnBytes that lies
	// between writeBytesMin and writeBytesMax.
	turnBytes     = 4 << 20
	writeBytesMin = 4 << 10
	writeBytesMax = 96 << 10

	// slowReaderBytes is how much QoS 0 may wait for a link that is full.
	slowReaderBytes = 1 << 20
	// answerBytesMax is how many answers may, before we stop reading requests.
	answerBytesMax = 64 << 10

	ackBytesMax = 8
)

// reserve makes room to append a packet of this size to c.out.Data.
func (c *Conn) reserve(size int) {
	b := c.broker
	if c.out.Len() >= writeBytesMin && c.out.Len()+size > min(writeBytesMax, turnBytes/(b.dirty.Len()+1)) {
		c.flush()
	}
	c.out = c.out.Reserve(size, &b.budget)
	c.enlist(&b.dirty, &c.dirty)
	b.totals.packetsOut++
}

// sendBytes sends an answer, unless it is over the client's Maximum Packet Size
// [MQTT-3.1.2-25].
func (c *Conn) sendBytes(packet []byte) {
	if c.tooLarge(len(packet)) {
		return
	}
	c.reserveAnswer(len(packet))
	c.out.Data = append(c.out.Data, packet...)
}

func (c *Conn) sendAck(ack mqtt.Ack) {
	c.reserveAnswer(ackBytesMax)
	c.out.Data = ack.Append(c.out.Data, c.version)
}

func (c *Conn) reserveAnswer(size int) {
	c.reserve(size)
	c.answerBytes += int32(size)
}

// ignoresAnswers reports whether too many wait for the link to take more requests.
func (c *Conn) ignoresAnswers() bool { return c.blockedSince != 0 && c.answerBytes >= answerBytesMax }

// finishTurn sends what the turn has left for this client.
func (c *Conn) finishTurn() {
	c.sendReplies()
	if c.link != nil && c.state != closed {
		if c.owesPrompt && c.out == nil {
			c.prompt()
		}
		c.flush()
		// An answer cannot be refused for lack of memory, so this is what bounds them.
		if c.answerBytes > writeBytesMin && !c.broker.budget.Fits(0) {
			c.disconnect(mqtt.QuotaExceeded, "it does not read its answers, and memory is short")
		}
	}
	c.dirty, c.owesPrompt = false, false
	c.resume()
}

func (c *Conn) prompt() {
	if link, ok := c.link.(Prompter); ok {
		link.Prompt()
	}
}

func (c *Conn) flush() {
	if c.out == nil || c.blockedSince != 0 {
		return
	}
	b := c.broker
	n := c.link.Write(c.out.Bytes())
	b.totals.bytesOut += uint64(n)
	if c.out = c.out.Consume(n, &b.budget); c.out == nil {
		c.answerBytes = 0
		return
	}
	c.answerBytes = min(c.answerBytes, int32(c.out.Len()))
	c.blockedSince = b.now
	c.wakeBy(b.now.Add(stallTimeout))
}

// Writable tells the core that the link has room again.
func (c *Conn) Writable() {
	if c.state == closed {
		return
	}
	c.blockedSince = 0
	c.flush()
	c.enlist(&c.broker.dirty, &c.dirty)
	if c.receiving {
		c.session.Wake()
	}
}

// checkBlocked lets a client read as slowly as it likes, unless it has stopped
// altogether and holds memory that others need.
func (c *Conn) checkBlocked() {
	b := c.broker
	if b.now.Sub(c.blockedSince) >= stallTimeout && !b.budget.Allows(int64(c.out.Len()), b.settings.Limits.MaxPacketSize) {
		c.disconnect(mqtt.QuotaExceeded, "it has stopped reading, and memory is short")
		return
	}
	c.wakeBy(b.now.Add(stallTimeout))
}

// backedUp reports whether queued messages should wait for the link.
func (c *Conn) backedUp() bool {
	if c.local != nil {
		return c.local.backedUp()
	}
	return c.blockedSince != 0
}
