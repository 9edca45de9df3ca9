package core

import (
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/pace"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// receiveMaximum is how many QoS 1 and 2 publishes a client may have open.
	receiveMaximum = 1024
	// repliesMax leaves room for other requests beside those.
	repliesMax = 2 * receiveMaximum
	replyBytes = 96
)

// reply is an answer that may have to wait for the disk. A connection's replies
// go out in the order of their requests.
type reply struct {
	receipt  store.Receipt
	deadline store.Time
	packet   []byte      // the whole of a CONNACK, SUBACK or UNSUBACK
	done     func(error) // an in-process client's
	mqtt.Ack
}

func (r *reply) answersPublish() bool { return r.Type == mqtt.TypePuback || r.Type == mqtt.TypePubrec }

func (r *reply) bytes() int64 { return int64(replyBytes + len(r.packet)) }

// after returns a receipt for a commit alone.
func after(commit store.Commit) store.Receipt { return store.Receipt{}.And(commit) }

// reply sends r once it is safe and all earlier ones have gone.
func (c *Conn) reply(r reply) {
	b := c.broker
	if r.answersPublish() {
		c.unanswered++
	}
	if c.replies.Len() == 0 && b.store.Outcome(r.receipt) == store.Safe {
		c.answer(&r, store.Safe)
		return
	}
	if r.deadline == 0 {
		r.deadline = b.deadline()
	}
	b.budget.Charge(r.bytes())
	c.replies.Push(r)
	c.enlist(&b.waiting, &c.waiting)
	c.wakeBy(r.deadline)
}

// Wake implements store.Waiter.
func (c *Conn) Wake() { c.enlist(&c.broker.dirty, &c.dirty) }

// sendReplies sends those that are settled or overdue.
func (c *Conn) sendReplies() {
	b := c.broker
	for first := c.replies.Front(); first != nil; first = c.replies.Front() {
		outcome := b.store.Outcome(first.receipt)
		if outcome == store.Waiting && b.now < first.deadline {
			return
		}
		r := c.replies.Pop()
		b.budget.Charge(-r.bytes())
		c.answer(&r, outcome)
	}
}

// answer sends a reply. One that is still Waiting has timed out.
func (c *Conn) answer(r *reply, outcome store.Outcome) {
	b := c.broker
	b.store.Return(r.receipt)
	switch outcome {
	case store.Refused:
		b.report(b.storeLimit(), c.name(), "")
		r.Reason = mqtt.QuotaExceeded
	case store.Waiting:
		r.Reason = mqtt.UnspecifiedError
	case store.Safe:
	}
	if r.answersPublish() {
		c.pace.Answered(time.Duration(b.now))
		c.unanswered--
		if r.Reason.Failed() {
			b.totals.refused++
		}
	}
	switch {
	case c.local != nil:
		r.done(errorOf(r.Reason))
	case outcome == store.Waiting && (r.Type != mqtt.TypePuback || c.version != mqtt.V5):
		// Any other request has changed the session, and a refusal would tell the
		// client that it had not. It will ask again when it is back.
		c.disconnect(mqtt.ServerBusy, ErrStorage.Error())
	case r.Reason == mqtt.QuotaExceeded && c.version != mqtt.V5:
		c.closeForRefusal()
	case c.tooLarge(len(r.packet)):
		c.disconnect(mqtt.PacketTooLarge, "its Maximum Packet Size leaves no room for "+r.Type.String())
	case r.packet == nil:
		c.sendAck(r.Ack)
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
		deadline, _, _ := c.silenceDeadline()
		c.wakeBy(deadline)
	case mqtt.TypeSuback:
		c.subacksOwed--
		c.session.Wake()
	default:
	}
}

func errorOf(reason mqtt.Reason) error {
	switch {
	case !reason.Failed():
		return nil
	case reason == mqtt.QuotaExceeded:
		return ErrNoRoom
	case reason == mqtt.UnspecifiedError:
		return ErrStorage
	default:
		return ErrInvalid
	}
}

func (c *Conn) dropReplies() {
	for c.replies.Len() > 0 {
		r := c.replies.Pop()
		c.broker.budget.Charge(-r.bytes())
		c.broker.store.Return(r.receipt)
		if r.done != nil {
			r.done(ErrClosed)
		}
	}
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
				c.enlist(&b.waiting, &c.waiting)
			}
			c.resume()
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
