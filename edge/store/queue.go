package store

import (
	"math"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// readAheadMax bounds the durable messages that an online queue holds in memory
// ahead of its client. The rest wait on disk.
const readAheadMax = 512 << 10

// Policy bounds a queue.
type Policy struct {
	MaxBytes int64
	// DropOldest has old messages give way to new ones, at that limit or the store's.
	DropOldest bool
	// Spool spares the queue, when the store is full, until abandoned sessions
	// have given way.
	Spool bool
	// Sample marks a live view. What it misses is lost to nobody.
	Sample bool
	// Shared marks a shared subscription, which leases its messages and keeps no order.
	Shared bool
}

// Queue is the messages that one session has yet to acknowledge.
//
// Its durable messages lie along the sequence numbers like this:
//
//	  consumed, or in flight | in ready | on disk or pending |
//	-------------------------+----------+--------------------+---->
//	                    nextToSend  nextToRead             end
//
// When a message in flight has to be sent again, nextToRead goes back to it.
// Volatile messages, which only memory has, are merged in by their numbers.
type Queue struct {
	store  *Store
	owner  Owner
	id     queueID // zero unless stored
	policy Policy

	nextToSend, nextToRead, end Seq
	purgeBelow                  Seq
	durable                     Load
	pending                     Load // the part of durable that no commit has taken
	memoryOnly                  Load // in volatile or in flight

	flight      memory.Ring[Entry] // those that have a packet id, by sequence number
	ready       memory.Ring[Entry]
	volatile    memory.Ring[Entry]
	leases      *memory.Ring[lease] // what it holds of shared subscriptions; most hold none
	heldBytes   int64               // of the entries that have a body
	bytesToDrop int64               // still to be dropped because the store is full
	sent        int32               // the place in flight of the first entry that is waiting
	parked      int16
	packetID    uint16

	// What is charged for the slots of the rings: to State for those of the window,
	// and to Queued for the others.
	windowBytes, slotBytes int32

	progressAt Commit // holds, or will hold, the last consumption of a stored message
	gate       Commit // must be durable before QoS 2 is sent
	backlog    *backlog
	drops      *Drops // most never need any
	changed    change
	idsWrapped bool
	online     bool
	starved    bool  // its client waits for a message that is not in memory
	idle       bool  // it does not read ahead until it is starved
	listed     uint8 // a bit for each waitList that it is in
}

// NewQueue returns an empty queue that is offline and lives in memory only.
func (s *Store) NewQueue(owner Owner) *Queue {
	return &Queue{store: s, owner: owner, policy: Policy{MaxBytes: math.MaxInt64}}
}

// Adopt gives a recovered queue its owner.
func (q *Queue) Adopt(owner Owner) {
	q.owner = owner
	q.chargeSlots()
}

// SetPolicy changes the queue's bound, and applies it to what is queued.
func (q *Queue) SetPolicy(p Policy) {
	if p != q.policy && q.Stored() && q.store.overSoftLimit() {
		q.store.maintenance.garbage = true // Another queue may have to give way now.
	}
	q.policy = p
	q.shed()
}

// Stored reports whether the queue and its session survive a restart.
func (q *Queue) Stored() bool { return q.id != 0 }

// Load returns all that is queued, in flight or not.
func (q *Queue) Load() Load {
	return Load{q.durable.Count + q.memoryOnly.Count, q.durable.Bytes + q.memoryOnly.Bytes}
}

// DurableBytes returns the part of Load that is on disk, or on its way there.
func (q *Queue) DurableBytes() int64 { return q.durable.Bytes }

// Unsent reports whether any message has yet to be taken by Next.
func (q *Queue) Unsent() bool {
	return q.ready.Len() > 0 || q.volatile.Len() > 0 || q.behind() || q.cursor() < q.flight.Len()
}

// CaughtUp reports whether a new message would go straight to the client's
// window, without a detour by the disk.
func (q *Queue) CaughtUp() bool { return q.online && !q.behind() && q.heldBytes < readAheadMax }

// durableBytesHeld is heldBytes without what is volatile, which must never keep
// older messages from being read.
func (q *Queue) durableBytesHeld() int64 {
	return q.heldBytes - q.memoryOnly.Bytes - q.memoryOnly.Count*entryOverhead
}

// behind reports whether some durable message is not in memory.
func (q *Queue) behind() bool { return q.nextToRead < q.end }

// Oldest returns when the oldest queued message arrived, or Forever if there is
// none or it has not been read yet.
func (q *Queue) Oldest() Time {
	oldest := Forever
	for _, e := range [...]*Entry{q.flight.Front(), q.ready.Front(), q.volatile.Front()} {
		if e != nil && e.received != 0 && !e.Released {
			oldest = min(oldest, e.received)
		}
	}
	if q.behind() && q.backlog.headKnown {
		oldest = min(oldest, q.backlog.headReceived)
	}
	return oldest
}

// Fit reports whether the queue's limit, and for a durable message the store's, lets
// it have a message of this size, and if not, why.
func (q *Queue) Fit(size int, durable bool) (why DropReason, ok bool) {
	room := q.policy.MaxBytes
	if !q.policy.DropOldest {
		room -= q.Load().Bytes
	}
	if int64(size) > room {
		return DropQueueFull, false
	}
	return DropStoreFull, !durable || q.store.space.blocked != q || q.CaughtUp()
}

// Held returns about how much memory the queue's messages take.
func (q *Queue) Held() int64 { return q.heldBytes + int64(q.slotBytes) }

// MayHold reports whether the Queued account has so many bytes for the queue.
func (q *Queue) MayHold(bytes int64) bool { return q.store.budget.Queued.Allows(q.Held(), bytes) }

// slotCost returns what one more entry in memory would cost, beside its message.
func (q *Queue) slotCost(durable bool) int64 {
	if durable {
		return int64(q.ready.Growth()) * entryOverhead
	}
	return int64(q.volatile.Growth()) * entryOverhead
}

// chargeSlots follows a change in the size of a ring. A session has paid for one
// message in flight.
func (q *Queue) chargeSlots() {
	budget := q.store.budget
	window := max(q.flight.Cap()-1, 0) * entryOverhead
	if q.leases != nil {
		window += q.leases.Cap() * leaseBytes
	}
	budget.State.Recharge(&q.windowBytes, window)
	budget.Queued.Recharge(&q.slotBytes, (q.ready.Cap()+q.volatile.Cap())*entryOverhead)
}

func (q *Queue) wake() {
	if q.online {
		q.owner.Wake()
	}
}

func (q *Queue) push(m *message, r *Recipient) {
	if r.Durable {
		m.mustBeWritten = !q.pushDurable(m, r) || m.mustBeWritten
	} else {
		q.memoryOnly.add(q.enter(&q.volatile, m, r).size)
	}
	if m.Expires != Forever {
		q.watchExpiry(m.Expires)
	}
	q.wake()
}

// pushDurable reports whether the entry was kept in memory.
func (q *Queue) pushDurable(m *message, r *Recipient) bool {
	keep, wasBehind := r.InMemory && q.CaughtUp(), q.behind()
	if !wasBehind && q.ready.Len() == 0 {
		q.nextToSend = m.seq // Nothing older is left to send, so no read need look there.
	}
	q.durable.add(int32(m.Size()))
	q.pending.add(int32(m.Size()))
	q.end = m.seq + 1
	switch {
	case keep:
		q.enter(&q.ready, m, r)
		q.nextToRead = q.end
	case !wasBehind:
		q.nextToRead = m.seq
		q.backlog = &backlog{headKnown: true, headReceived: m.Received, headExpires: m.Expires}
	}
	return keep
}

// enter adds an entry to ready or volatile.
func (q *Queue) enter(ring *memory.Ring[Entry], m *message, r *Recipient) *Entry {
	grows, e := ring.Growth() > 0, ring.Add()
	if grows {
		q.chargeSlots()
	}
	e.DeliveryOptions, e.durable, e.bypassed = r.DeliveryOptions, r.Durable, r.Bypassed
	e.seq, e.received, e.size = m.seq, m.Received, int32(m.Size())
	q.attachBody(e, m)
	return e
}

// heldBytes is e's part of its queue's, while it has a body. Identifiers count towards
// the read-ahead, as they can be far larger than their message.
func (e *Entry) heldBytes() int64 {
	if e.durable {
		return int64(e.size) + entryOverhead + e.idBytes()
	}
	return int64(e.size) + entryOverhead
}

// attachBody puts m's body behind e.
func (q *Queue) attachBody(e *Entry, m *message) {
	queued := &q.store.budget.Queued
	if m.entries++; m.entries == 1 {
		queued.Charge(int64(cap(m.buf) + messageOverhead))
	}
	queued.Charge(e.idBytes())
	q.heldBytes += e.heldBytes()
	e.message = m.hold()
}

// releaseBody lets go of e's body, if it has one. For a volatile entry that is the end.
func (q *Queue) releaseBody(e *Entry) {
	m, queued := e.message, &q.store.budget.Queued
	if m == nil {
		return
	}
	if e.bypassed {
		q.store.consumeBypassed(m, q)
	}
	if m.entries--; m.entries == 0 {
		queued.Charge(-int64(cap(m.buf) + messageOverhead))
	}
	queued.Charge(-e.idBytes())
	q.heldBytes -= e.heldBytes()
	e.message, e.SubIDs = nil, nil
	m.release()
}

// consume accounts for the end of e's message in this queue. Its removal from
// the disk's view is committed by due.
func (q *Queue) consume(e *Entry, overtook bool, due Time) {
	switch {
	case e.Released:
	case !e.durable:
		q.memoryOnly.remove(e.size)
	case e.seq < q.store.takenBelow:
		q.durable.remove(e.size)
		q.progressAt = q.markChanged(changedProgress, due)
		q.store.maintenance.garbage = true
	default:
		q.durable.remove(e.size)
		q.pending.remove(e.size)
		q.store.consumePending(e.message, q, overtook)
	}
	q.releaseBody(e)
	e.durable = false
}

// committed says that the disk now has the message, so that the queue need not.
func (q *Queue) committed(seq Seq) {
	if i := q.findDurable(seq); i >= 0 && q.flight.At(i).state != waiting {
		q.releaseBody(q.flight.At(i))
	}
	if q.behind() {
		q.wake()
	}
}
