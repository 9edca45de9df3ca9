package core

import (
	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// apply delivers, queues and retains a message that was admitted. A waiter must
// return the receipt to the store.
func (b *Broker) apply(in *publication, p *plan, how admission, due deadlines, waiter store.Waiter) store.Receipt {
	r := &b.router
	b.publishSerial++
	recipients := r.request.Recipients[:0]
	for i := range p.targets {
		t := &p.targets[i]
		if t.mode == direct {
			p.sendDirect(t, &in.Content)
		} else if how == bypass {
			t.bypass()
		}
		if t.mode != direct && p.prepare(t, in.Size()) {
			recipients = append(recipients, t.Recipient)
		}
	}
	if !p.waitsForDisk && how != bypass {
		waiter = nil
	}
	var receipt store.Receipt
	if request := &r.request; len(recipients) > 0 {
		request.Content, request.Atomic, request.Waiter = in.Content, in.atomic, waiter
		request.Recipients = memory.Refilled(request.Recipients, recipients)
		request.Due, request.CaughtUpDue = due.backlogged, due.caughtUp
		receipt = b.store.Publish(request)
	}
	if in.Retain {
		if commit := b.retain(in, p.retainAs, how == bypass && len(in.Payload) > 0, due.backlogged); p.retainAs == Sync {
			receipt = receipt.And(commit)
		}
	}
	return receipt
}

// bypass keeps a copy off the disk.
func (t *target) bypass() {
	switch {
	case t.mode == durable && t.InMemory:
		t.mode, t.Durable, t.Bypassed = volatile, false, true
	case t.mode == durable, t.mode == overflow:
		t.mode, t.dropReason = dropped, store.DropStoreFull
	}
}

// prepare readies a target's queue and reports whether it is to get the message, or
// else counts the drop.
func (p *plan) prepare(t *target, size int) bool {
	switch t.mode {
	case volatile, durable:
		return true
	case overflow:
		t.session.overflow()
		return true
	case displacing:
		if t.session.watchDraining(); t.Queue.MakeRoom(p.need(t, size)) {
			return p.hold(t, size)
		}
		t.Queue.CountDrop(store.DropQueueFull, 1)
	case dropped:
		if t.dropReason == store.DropQueueFull {
			t.session.watchDraining()
		}
		t.Queue.CountDrop(t.dropReason, 1)
	case direct, ignored:
	}
	return false
}

// sendDirect sends a copy at QoS 0, or else changes its mode. A client that is too
// far behind loses it. If only memory lacks, it waits in the client's queue, where
// all clients share one body.
func (p *plan) sendDirect(t *target, c *store.Content) {
	s := t.session
	if s.group != nil {
		s.group.sendDirect(c)
		return
	}
	conn := s.conn
	if s.awake {
		conn.sendQueued() // So that, as far as the window allows, it overtakes nothing.
	}
	if !conn.endpoint.fits(c, t.DeliveryOptions) {
		t.mode, t.dropReason = dropped, store.DropTooLarge
		return
	}
	result := noMemory
	if s.deferring = s.deferring && s.queue.Unsent(); !s.deferring {
		result = conn.send(outbound{content: c, DeliveryOptions: t.DeliveryOptions, fanOut: len(p.targets) > 1})
	}
	switch {
	case result == sent:
	case result == noMemory && s.queue.Held() < 2*slowReaderBytes && p.hold(t, c.Size()):
		t.mode, s.deferring = volatile, true
	default:
		t.mode, t.dropReason = dropped, store.DropSlowReader
	}
}

// publishOwn publishes what has no publisher that could be refused: a will,
// or the broker's status. Those who can get it, do. It need not wait for a disk that is
// making room, as a will has waited already while too much was uncommitted.
func (b *Broker) publishOwn(in *publication) {
	p, room := b.plan(in), store.Free
	if p.needsDisk && (b.store.Room(in.Size()) == store.Full || b.piledUp(in.Size()) && b.diskFailing()) {
		room = store.Full
	}
	b.apply(in, p, admit(p, room, false, false), b.flushDeadlines(), nil)
}

// single is a message that the broker holds already, planned for one more queue.
type single struct {
	plan
	target
}

func (s *Session) planFor(c *store.Content, options store.DeliveryOptions, byTopic Durability) single {
	one := single{target: s.target(options)}
	one.chooseQueue(&one.target, c.Size(), byTopic)
	return one
}

// enqueue carries out planFor. If atomic, it shares a commit with the message's removal
// from another queue.
func (one *single) enqueue(c *store.Content, atomic bool) {
	if b := one.session.broker; one.prepare(&one.target, c.Size()) {
		o, due := &b.router.request, b.flushDeadlines()
		recipients := memory.Refilled(o.Recipients, append(o.Recipients[:0], one.Recipient))
		*o = store.AppendRequest{Content: *c, Recipients: recipients, Due: due.backlogged, CaughtUpDue: due.caughtUp, Atomic: atomic}
		b.store.Publish(o)
	}
}

// planMove is planFor for a message that leaves another queue, with the room for it.
func (s *Session) planMove(c *store.Content, options store.DeliveryOptions) (single, store.Room) {
	b := s.broker
	one := s.planFor(c, options, b.ruleFor(c.Topic).Durability)
	if one.mode == dropped && one.dropReason == store.DropStoreFull {
		one.mode = durable // Being the largest queue bars only what adds to the store.
	}
	switch {
	case one.mode == dropped:
		return one, store.Full
	case one.Durable:
		return one, b.withInput(s.queue.RoomToMoveIn(c.Size()), c.Size())
	default:
		return one, store.Free
	}
}
