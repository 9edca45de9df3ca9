package core

import (
	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// largePayload is the size from which a payload is not copied for each client.
const largePayload = 16 << 10

// heldPayload is a large payload that some links have yet to take. Transit pays for
// it once, so any number of slow readers of a message cost no more than one.
type heldPayload struct {
	key     payloadKey
	bytes   []byte
	readers int
}

// payloadKey names a message: a queued one by its number, and any other by its place
// in the count of those that were sent straight out.
type payloadKey struct {
	seq    store.Seq
	direct uint64
}

// tail is what a connection has yet to write of a payload. It follows all else in its
// output, and nothing can be added until it has gone.
type tail struct {
	*heldPayload
	rest []byte
}

// sendLarge writes as much of a packet as the link takes, and holds the rest.
func (c *Conn) sendLarge(m *outbound, p *mqtt.Publish, size int, aliased bool) sendResult {
	b, key := c.broker, payloadKey{seq: m.seq}
	if m.seq == 0 {
		key.direct = b.publishSerial
	}
	if c.flush(); c.backedUp() {
		return noMemory
	}
	head := size - len(p.Payload)
	cost := memory.Cost(head)
	if b.payloads[key] == nil {
		cost += int64(memory.Allocated(len(p.Payload)))
	}
	if cost > 0 && !c.mayTransit(0, cost) {
		c.awaitTransit(cost)
		return noMemory
	}
	if aliased {
		c.applyAlias(p)
	}
	c.out = c.out.Resize(head, &b.budget.Transit)
	c.out.Data = p.AppendHead(c.out.Data, c.version)
	rest := p.Payload
	if c.flush(); !c.backedUp() {
		rest = rest[c.write(rest):]
	}
	if len(rest) > 0 {
		held := b.holdPayload(key, p.Payload)
		c.tail = &tail{held, held.bytes[len(p.Payload)-len(rest):]}
	}
	return sent
}

func (b *Broker) holdPayload(key payloadKey, payload []byte) *heldPayload {
	held := b.payloads[key]
	if held == nil {
		held = &heldPayload{key: key, bytes: append(memory.Make(len(payload)), payload...)}
		b.payloads[key] = held
		b.budget.Transit.Charge(int64(memory.Allocated(len(payload))))
	}
	held.readers++
	return held
}

func (c *Conn) dropTail() {
	b, t := c.broker, c.tail
	if t == nil {
		return
	}
	c.tail = nil
	if t.readers--; t.readers == 0 {
		delete(b.payloads, t.key)
		b.budget.Transit.Charge(-int64(memory.Allocated(len(t.bytes))))
	}
}
