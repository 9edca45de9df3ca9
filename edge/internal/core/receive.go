package core

import (
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// retryInterval is how often something that waits for memory or room looks again.
	retryInterval = 100 * time.Millisecond
	// soundDiskWait is how long a busy disk may take to make room. QoS 0 must keep
	// flowing, so it waits no longer.
	soundDiskWait = 250 * time.Millisecond
)

// Receive takes any fragment of the client's stream, and keeps no reference to it.
func (c *Conn) Receive(data []byte) {
	if c.state == closed {
		return
	}
	b := c.broker
	b.totals.bytesIn += uint64(len(data))
	c.heardAt = b.now
	// Only the packet that was cut is copied. The rest are parsed where they lie.
	for c.in != nil && !c.paused && len(data) > 0 {
		n := min(len(data), c.missing())
		if !c.keep(data[:n]) {
			return
		}
		data = data[n:]
		c.parseKept()
	}
	if c.in == nil && !c.paused {
		data = data[c.parse(data):]
	}
	if len(data) > 0 && c.state != closed {
		c.keep(data)
	}
}

// missing returns how many more bytes the kept packet, or its header, needs.
func (c *Conn) missing() int {
	h, complete, _ := mqtt.ParseHeader(c.in.Bytes())
	if !complete {
		return 1
	}
	return max(1, h.Size+h.Length-c.in.Len())
}

// keep holds bytes for later. Memory is spent as they arrive, never on the word
// of a header.
func (c *Conn) keep(data []byte) bool {
	b := c.broker
	if !b.budget.Allows(int64(c.in.Len()), int64(len(data))) && (!c.paused || !b.budget.Fits(int64(len(data)))) {
		c.overLimit(overMemory, mqtt.QuotaExceeded, "no memory for its packet")
		return false
	}
	if c.in == nil && c.state != greeting {
		c.partialSince = b.now
		c.wakeBy(b.now.Add(stallTimeout))
	}
	c.in = c.in.Reserve(len(data), &b.budget)
	c.in.Data = append(c.in.Data, data...)
	return true
}

func (c *Conn) parseKept() {
	in := c.in
	c.in = nil // A packet may close the connection while its bytes are in use.
	n := c.parse(in.Bytes())
	if c.state == closed {
		n = in.Len()
	} else if n > 0 {
		c.partialSince = c.broker.now
	}
	c.in = in.Consume(n, &c.broker.budget)
}

// parse handles the whole packets at the start of data, until one has to wait,
// and returns how many bytes they took.
func (c *Conn) parse(data []byte) (n int) {
	b := c.broker
	for n < len(data) && c.state != closed {
		h, complete, err := mqtt.ParseHeader(data[n:])
		size := h.Size + h.Length
		switch {
		case err != nil:
			c.fail(err)
		case !complete:
			return n
		case c.state == greeting && h.Type != mqtt.TypeConnect:
			c.disconnect(mqtt.ProtocolError, "the first packet is not CONNECT") // [MQTT-3.1.0-1]
		case int64(size) > b.settings.Limits.MaxPacketSize:
			c.refuseTooLarge(h, data[n+h.Size:])
		case size > len(data)-n:
			return n
		case c.mustWait() || !c.handle(h, data[n+h.Size:n+size]):
			c.pause()
			return n
		default:
			n += size
			b.totals.packetsIn++
		}
	}
	return n
}

// refuseTooLarge does not wait for the body. What has come of a CONNECT usually
// shows in which version to refuse it.
func (c *Conn) refuseTooLarge(h mqtt.Header, start []byte) {
	if c.state == greeting {
		const throughVersion = 9 // the longer protocol name, with its length, and the level
		var p mqtt.Connect
		_ = p.Decode(h, start[:min(len(start), throughVersion)]) // It fails, but after the version.
		c.version = p.Version
	}
	c.overLimit(overPacketSize, mqtt.PacketTooLarge, fmt.Sprintf("a %v of %d bytes", h.Type, h.Size+h.Length))
}

// mustWait reports whether no packet at all can be handled now.
func (c *Conn) mustWait() bool {
	return c.state == admitted || c.login != nil && !c.login.done || c.stalled ||
		c.replies.Len() >= repliesMax || c.ignoresAnswers()
}

// handle acts on one packet, or returns false if it must be offered again later.
func (c *Conn) handle(h mqtt.Header, body []byte) bool {
	switch h.Type {
	case mqtt.TypePublish:
		return c.onPublish(h, body)
	case mqtt.TypePuback, mqtt.TypePubrec, mqtt.TypePubrel, mqtt.TypePubcomp:
		c.onAck(h, body)
	case mqtt.TypeConnect:
		return c.onConnect(h, body)
	case mqtt.TypeSubscribe:
		if !c.mayChangeSession() {
			return false
		}
		c.onSubscribe(h, body)
	case mqtt.TypeUnsubscribe:
		if !c.mayChangeSession() {
			return false
		}
		c.onUnsubscribe(h, body)
	case mqtt.TypePingreq:
		c.onPing(h)
	case mqtt.TypeDisconnect:
		c.onDisconnect(h, body)
	default:
		c.disconnect(mqtt.ProtocolError, "unexpected "+h.Type.String())
	}
	return true
}

func (c *Conn) onPing(h mqtt.Header) {
	if err := mqtt.DecodePing(c.version, h); err != nil {
		c.fail(err)
		return
	}
	c.reserveAnswer(ackBytesMax)
	c.out.Data = mqtt.AppendPing(c.out.Data, mqtt.TypePingresp)
}

// mayChangeSession holds back changes to a stored session while too many wait
// for the disk already.
func (c *Conn) mayChangeSession() bool {
	if !c.session.queue.Stored() || !c.broker.store.Congested() {
		return true
	}
	c.stallOrFail()
	return false
}

// stall has the current packet offered again, unless it has waited for patience
// already or the disk is known to fail: the client's pings wait behind it. The
// wait ends only when something gets through, so that a client is not held up
// anew for each packet.
func (c *Conn) stall(patience time.Duration) bool {
	b := c.broker
	if c.stalledSince == 0 {
		c.stalledSince = b.now
	}
	if b.now.Sub(c.stalledSince) >= patience || b.diskFailing() {
		return false
	}
	c.enlist(&b.stalled, &c.stalled)
	c.wakeBy(b.now.Add(retryInterval))
	return true
}

func (b *Broker) diskFailing() bool {
	return b.storeWatch.health.Failure != nil || b.storeWatch.health.Stalled
}

func (c *Conn) stallOrFail() {
	if !c.stall(c.broker.settings.Storage.Timeout) {
		c.disconnect(mqtt.ServerBusy, ErrStorage.Error())
	}
}

func (b *Broker) retryStalled() {
	for range b.stalled.Len() {
		c := b.stalled.Pop()
		if b.store.Room(0) == store.Busy && b.now.Sub(c.stalledSince) < soundDiskWait && c.state != closed {
			b.stalled.Push(c)
			continue
		}
		c.stalled = false
		c.resume()
	}
}

func (c *Conn) pause() {
	if !c.paused && c.state != closed {
		c.paused = true
		if c.link != nil {
			c.link.PauseReads(true)
		}
	}
}

// resume takes up the packets that had to wait, if they no longer have to.
func (c *Conn) resume() {
	if !c.paused || c.state == closed || c.mustWait() {
		return
	}
	c.paused = false
	if c.local != nil {
		c.local.publishWaiting()
		return
	}
	c.link.PauseReads(false)
	c.heardAt, c.partialSince = c.broker.now, c.broker.now
	c.parseKept()
	if c.state != closed {
		deadline, _, _ := c.silenceDeadline()
		c.wakeBy(deadline)
	}
}
