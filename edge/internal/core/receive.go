package core

import (
	"fmt"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Readable returns how many bytes, up to most, the driver may pass to Receive now.
// If none, it has paused the link.
//
// Any of them may have to be kept. So reading is free only while Input would still
// have room for two of the largest packets. Past that, a client gets its allowance,
// and the rest of a longer packet only with room for the whole of it and its copy in
// the store. So every packet that has begun can end.
func (c *Conn) Readable(most int) int {
	b := c.broker
	switch {
	case b.budget.Input.Fits(memory.Cost(c.in.SizeFor(most)) + 2*store.Footprint(int(b.largestPacket))):
		return most
	case c.in == nil:
		return min(most, memory.Allowance)
	case !c.paused && c.reservePacket():
		return min(most, c.missing())
	case !c.paused:
		c.wantsInput = true
		b.pressure.readers.join(c, &b.budget.Input)
		c.pause()
	}
	return 0
}

// reservePacket makes room for the rest of the packet that has begun, if it can.
func (c *Conn) reservePacket() bool {
	input, size := &c.broker.budget.Input, c.in.Len()+c.missing()
	if c.in.Spare() >= c.missing() {
		return true
	}
	if cost := memory.Cost(size); cost > 0 && !input.Fits(cost+store.PendingBytes(size)+c.broker.dueWillBytes()) {
		return false
	}
	c.in = c.in.Resize(size, input)
	return true
}

// readOn is a turn in the line for Input.
func (c *Conn) readOn() bool {
	c.wantsInput = c.state != closed && !c.reservePacket()
	c.resume()
	return !c.wantsInput
}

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
		c.keep(data[:n])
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

// keep holds bytes for later. While there is plenty, memory is spent as they arrive,
// and not on the word of a header.
func (c *Conn) keep(data []byte) {
	b := c.broker
	if c.in == nil && c.state != greeting {
		c.partialSince = b.now
		c.wakeBy(b.now.Add(stallTimeout))
	}
	if c.in.Spare() < len(data) {
		size := c.in.SizeFor(len(data))
		if c.in != nil {
			size = min(size, c.in.Len()+max(len(data), c.missing(), memory.Allowance-c.in.Len()))
		}
		c.in = c.in.Resize(size, &b.budget.Input)
	}
	c.in.Data = append(c.in.Data, data...)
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
	c.in = in.Consume(n, &c.broker.budget.Input)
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
		case int64(size) > b.largestPacket:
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
	return c.state == admitted || c.login != nil && !c.login.done || c.wantsInput || c.busy()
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
		if !c.mayChangeSession(len(body)) {
			return false
		}
		c.onSubscribe(h, body)
	case mqtt.TypeUnsubscribe:
		if !c.mayChangeSession(len(body)) {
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
	c.pong()
}

// mayChangeSession holds back changes to a stored session while too many wait
// for the disk already, and any request whose answer Input has no room for.
func (c *Conn) mayChangeSession(size int) bool {
	b, answer := c.broker, int64(ackBytesMax+size/3) // A byte for each filter.
	if c.session.queue.Stored() && b.store.Congested() || answer > freePacketBytes && !b.budget.Input.Fits(answer) {
		c.stallOrFail()
		return false
	}
	c.stalledSince = 0
	return true
}

func (c *Conn) stallOrFail() {
	if c.mayStall(c.broker.settings.Storage.Timeout) {
		c.stall()
	} else {
		c.disconnect(mqtt.ServerBusy, ErrStorage.Error())
	}
}

func (c *Conn) pause() {
	if !c.paused && c.state != closed {
		c.paused = true
		c.transport.PauseReads(true)
	}
}

func (c *Conn) resume() {
	if !c.paused || c.state == closed || c.mustWait() {
		return
	}
	c.paused = false
	c.transport.PauseReads(false)
	c.heardAt, c.partialSince = c.broker.now, c.broker.now
	c.parseKept()
	c.watchSilence()
}
