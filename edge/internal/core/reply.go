package core

import (
	"context"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// receiveMaximum is how many QoS 1 and 2 publishes a client may have open.
	receiveMaximum = 1024
	// repliesMax leaves room for other requests beside those.
	repliesMax = 2 * receiveMaximum
	replyBytes = 96
	// A connection has paid for this many replies, and for this much of packets in them,
	// which is enough to answer any request within its allowance.
	freeReplies     = 4
	freePacketBytes = memory.Allowance / 2
)

// reply is an answer that may have to wait for the disk. A connection's replies
// go out in the order of their requests.
type reply struct {
	receipt  store.Receipt
	deadline store.Time
	packet   []byte      // the whole of a CONNACK, SUBACK or UNSUBACK
	done     func(error) // an in-process client's
	mqtt.Ack
	bypassed bool // it is the store's lack of room that keeps it waiting
}

func (r *reply) answersPublish() bool { return r.Type == mqtt.TypePuback || r.Type == mqtt.TypePubrec }

// after returns a receipt for a commit alone.
func after(commit store.Commit) store.Receipt { return store.Receipt{}.And(commit) }

// busy reports whether no request can be taken now.
func (c *connection) busy() bool {
	growth := int64(c.replies.Growth()) * replyBytes
	return c.stalled || c.replies.Len() >= repliesMax ||
		(growth > 0 && c.replies.Len() >= freeReplies || c.packetBytes > 0) && !c.broker.budget.Input.Allows(int64(c.replyBytes), growth+freePacketBytes)
}

// reply sends r once it is safe and all earlier ones have gone.
func (c *connection) reply(r reply) {
	b := c.broker
	if r.answersPublish() {
		c.unanswered++
	}
	if c.replies.Len() == 0 && b.store.Safe(r.receipt) && c.endpoint.mayAnswer(max(len(r.packet), ackBytesMax)) {
		c.sendReply(&r)
		return
	}
	if r.deadline == 0 {
		r.deadline = b.deadline()
	}
	*c.replies.Add() = r
	c.packetBytes += int32(len(r.packet))
	c.chargeReplies()
	enlist(&b.waiting, &c.waiting, c)
	c.wakeBy(r.deadline)
}

func (c *connection) popReply() reply {
	r := c.replies.Pop()
	if r.packet != nil {
		c.packetBytes -= int32(len(r.packet))
		c.chargeReplies()
	}
	return r
}

func (c *connection) chargeReplies() {
	c.broker.budget.Input.Recharge(&c.replyBytes, max(0, c.replies.Cap()-freeReplies)*replyBytes+max(0, int(c.packetBytes)-freePacketBytes))
}

func (c *connection) shrinkReplies() {
	c.replies.Shrink()
	c.chargeReplies()
}

// sendReplies sends those that are safe or overdue.
func (c *connection) sendReplies() {
	b := c.broker
	for first := c.replies.Front(); first != nil; first = c.replies.Front() {
		safe := b.store.Safe(first.receipt)
		if !safe && b.now < first.deadline {
			c.wakeBy(first.deadline)
			return
		}
		if !c.endpoint.mayAnswer(max(len(first.packet), ackBytesMax)) {
			return
		}
		r := c.popReply()
		switch {
		case safe:
		case r.bypassed:
			b.report(b.storeLimit(), c.session.ClientID, "")
			r.Reason = mqtt.QuotaExceeded
		default:
			r.Reason = mqtt.UnspecifiedError
		}
		c.sendReply(&r)
	}
}

func (c *connection) sendReply(r *reply) {
	b := c.broker
	b.store.ReleaseReceipt(r.receipt)
	if r.answersPublish() {
		c.pace.Answered(time.Duration(b.now))
		c.unanswered--
		if r.Reason.Failed() {
			b.totals.refused++
		}
	}
	c.endpoint.answer(*r)
}

func (c *connection) dropReplies() {
	for c.replies.Len() > 0 {
		r := c.popReply()
		c.broker.store.ReleaseReceipt(r.receipt)
		if r.done != nil {
			r.done(ErrClosed)
		}
	}
	c.shrinkReplies()
}

// releaseCommitted answers all that a new commit has made safe.
func (b *Broker) releaseCommitted() {
	if durable := b.store.Durable(); durable != b.durable {
		b.durable = durable
		var expected int32
		for range b.waiting.Len() {
			c := b.waiting.Pop()
			before := c.unanswered
			c.waiting = false
			c.sendReplies()
			if c.pace.Hurried() {
				expected += before - c.unanswered
			}
			if c.replies.Len() > 0 {
				enlist(&b.waiting, &c.waiting, c)
			}
			c.endpoint.resume()
		}
		b.linger.Start(time.Duration(b.now), int(expected), b.store.LastSync())
	}
	for len(b.commitWaiters) > 0 && (b.commitWaiters[0].commit <= b.durable || b.commitWaiters[0].deadline <= b.now) {
		w := b.commitWaiters[0]
		b.commitWaiters = slices.Delete(b.commitWaiters, 0, 1)
		if w.commit <= b.durable {
			w.done(nil)
		} else {
			w.done(ErrStorage)
		}
	}
}

type commitWaiter struct {
	commit   store.Commit
	deadline store.Time
	done     func(error)
}

// afterCommit calls done at the end of a turn, once commit is on disk or has
// taken too long.
func (b *Broker) afterCommit(commit store.Commit, done func(error)) {
	b.commitWaiters = append(b.commitWaiters, commitWaiter{commit, b.deadline(), done})
}

func (b *Broker) commitWaitersDue() store.Time {
	switch {
	case len(b.commitWaiters) == 0:
		return store.Forever
	case b.commitWaiters[0].commit <= b.durable:
		return b.now
	default:
		return b.commitWaiters[0].deadline
	}
}

// whenDurable is afterCommit for an operator's change.
func (b *Broker) whenDurable(commit store.Commit, done func(error)) {
	if commit <= b.store.Durable() {
		done(nil)
		return
	}
	b.afterCommit(commit, func(err error) {
		if err != nil {
			err = Refuse(err, "the change is made, but was %v, so a power cut could undo it; see the alarms", err)
		}
		done(err)
	})
}

// Sync returns once all that in-process clients have changed so far is on disk.
func (b *Broker) Sync(ctx context.Context) error {
	return Await(ctx, b, func(done func(error)) { b.whenDurable(b.store.Flush(), done) })
}
