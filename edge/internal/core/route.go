package core

import (
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// A message goes through three steps. plan decides who gets it and how, and admit
// whether it gets in. Neither changes anything, so its publisher can still be made
// to wait, or be refused. Then apply carries the plan out, and nothing is taken back.

// publication is a message on its way in.
type publication struct {
	store.Content
	origin    string
	author    *store.Author
	atomic    bool // it shares a commit with a change to its publisher's session
	transient bool
}

// router is the working space of one routing, reused by the next.
type router struct {
	in      publication // a client's, which would otherwise be allocated
	matches []*topic.Entry[*subscription]
	plan    plan
	request store.AppendRequest
	packets [2][2]encoded // at QoS 0, by whether it is MQTT 5 and whether Retain is set
}

// encoded is a packet, and the number in Broker.publishSerial of its message.
type encoded struct {
	bytes []byte
	of    uint64
}

// route takes a client's message through those steps, and fills in its answer. It returns false
// if the message must wait for room.
func (c *connection) route(in *publication, answer *reply) bool {
	b := c.broker
	timeout := b.settings.Storage.Timeout
	if in.QoS == 0 {
		timeout = min(timeout, soundDiskWait)
	}
	p := b.plan(in)
	room := b.room(p, in.Size())
	how := admit(p, room, c.mayStall(timeout), in.QoS > 0)
	switch {
	case how == wait:
		c.stall()
		return false
	case how == accept && (p.needsDisk || p.bytes > 0):
		c.stalledSince = 0
	}
	if in.QoS == 0 {
		b.apply(in, p, how, b.flushDeadlines(), nil)
		return true
	}
	paced := c.ackDeadlines()
	if how == reject {
		b.reportRejection(in, p, room)
		answer.Reason = mqtt.QuotaExceeded
		return true
	}
	awaited := p.waitsForDisk || how == bypass || p.retainAs == Sync || in.atomic && b.settings.Storage.Durability != Async
	due := b.flushDeadlines()
	if awaited {
		due = paced
		if !p.caughtUp && due.backlogged > b.now {
			c.endpoint.answerHeld()
		}
	}
	answer.receipt, answer.bypassed = b.apply(in, p, how, due, c), how == bypass
	answer.deadline = due.backlogged.Add(b.settings.Storage.Timeout)
	if in.QoS == 2 { // Its packet id goes into the commit that has the message.
		if commit := c.session.awaitRelease(answer.PacketID, due.backlogged); awaited {
			answer.receipt = answer.receipt.And(commit)
		}
	}
	return true
}
