package store

import (
	"math"
	"sort"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// readyBytesMax bounds the logged messages that an online queue holds in memory
// ahead of its client. The rest wait on disk.
const readyBytesMax = 512 << 10

// Overflow is what gives way when a queue is full.
type Overflow uint8

// The overflow rules.
const (
	DropOldest Overflow = iota
	DropNewest
	Reject
)

// Policy bounds a queue.
type Policy struct {
	MaxBytes int64
	Overflow Overflow
	// Spool spares the queue, when the store is full, until abandoned sessions
	// have given way.
	Spool bool
	// Sample marks a live view. What it misses is lost to nobody.
	Sample bool
}

// Queue is the messages that one session has yet to acknowledge.
//
// Its logged messages lie along the sequence numbers like this:
//
//	  consumed, or in flight | in ready | on disk or pending |
//	-------------------------+----------+--------------------+---->
//	                        next      loaded                end
//
// When the client leaves, loaded goes back to the first message in flight.
type Queue struct {
	store  *Store
	owner  Owner
	id     queueID // zero unless stored
	policy Policy

	next, loaded, end Seq
	logged            Load
	pending           Load // the part of logged that no commit has taken
	unlogged          Load // in loose or in flight

	flight     memory.Ring[Entry] // those that have a packet id, in the order sent
	ready      memory.Ring[Entry]
	loose      memory.Ring[Entry]
	heldBytes  int64 // memory that the entries keep
	evictBytes int64 // still to be dropped because the store is full
	sent       int32 // how much of flight has gone out on this connection
	packetID   uint16
	idsWrapped bool

	progressAt Commit // holds, or will hold, the last consumption of a stored message
	gate       Commit // must be durable before QoS 2 is sent
	backlog    *backlog
	drops      *queueDrops
	changed    change
	online     bool
	removed    bool
	declined   bool

	// Whether it is in each of the Store's lists of queues.
	readWanted, probeWanted, starved, gated, expiring bool
}

// NewQueue returns an empty queue that is offline and lives in memory only.
func (s *Store) NewQueue(owner Owner) *Queue {
	return &Queue{store: s, owner: owner, policy: Policy{MaxBytes: math.MaxInt64}}
}

// Adopt gives a recovered queue its owner.
func (q *Queue) Adopt(owner Owner) { q.owner = owner }

// SetPolicy changes the queue's bound, and applies it to what is queued.
func (q *Queue) SetPolicy(p Policy) {
	if p != q.policy && q.Stored() && q.store.pressed() {
		q.store.upkeep.garbage = true // Another queue may have to give way now.
	}
	q.policy = p
	q.shed()
}

// Stored reports whether the queue and its session survive a restart.
func (q *Queue) Stored() bool { return q.id != 0 }

// Load returns all that is queued, in flight or not.
func (q *Queue) Load() Load {
	return Load{q.logged.Count + q.unlogged.Count, q.logged.Bytes + q.unlogged.Bytes}
}

// Unsent reports whether any message has yet to be taken by Next.
func (q *Queue) Unsent() bool {
	return q.ready.Len() > 0 || q.loose.Len() > 0 || q.behind() || int(q.sent) < q.flight.Len()
}

// Flowing reports whether a new message would go straight to the client's
// window, without a detour by the disk.
func (q *Queue) Flowing() bool { return q.online && !q.behind() && q.heldBytes < readyBytesMax }

// loggedBytesHeld is heldBytes without what is loose, which must never keep
// older messages from being read.
func (q *Queue) loggedBytesHeld() int64 {
	return q.heldBytes - q.unlogged.Bytes - q.unlogged.Count*entryOverhead
}

// behind reports whether some logged message is not in memory.
func (q *Queue) behind() bool { return q.loaded < q.end }

// Oldest returns when the oldest queued message arrived, or Forever if there is
// none or it has not been read yet.
func (q *Queue) Oldest() Time {
	oldest := Forever
	for _, e := range [...]*Entry{q.flight.Front(), q.ready.Front(), q.loose.Front()} {
		if e != nil && e.received != 0 && !e.Released {
			oldest = min(oldest, e.received)
		}
	}
	if q.behind() && q.backlog.headKnown {
		oldest = min(oldest, q.backlog.headReceived)
	}
	return oldest
}

// Fit reports whether the queue can take a message of this size, and if not,
// why. The queue's Overflow then says whether the publisher should be refused.
func (q *Queue) Fit(size int, logged bool) (why DropReason, ok bool) {
	dropsOldest := q.policy.Overflow == DropOldest
	switch {
	case q.TooSmallFor(size), !dropsOldest && !q.withinLimit(size):
		return DropQueueFull, false
	case logged:
		return DropStoreFull, q.store.space.blocked != q || q.Flowing()
	}
	// Under drop-oldest, its own older messages pay for a loose one.
	return DropQueueFull, q.mayHold(size) || dropsOldest && q.loose.Len() > 0
}

// TooSmallFor reports whether a message of this size can never fit.
func (q *Queue) TooSmallFor(size int) bool { return int64(size) > q.policy.MaxBytes }

func (q *Queue) withinLimit(more int) bool { return q.Load().Bytes+int64(more) <= q.policy.MaxBytes }

// HasRoom is Fit with nothing dropped for the message.
func (q *Queue) HasRoom(size int, logged bool) bool {
	_, fits := q.Fit(size, logged)
	return fits && q.withinLimit(size) && (logged || q.mayHold(size))
}

// Rejects reports whether a message that does not fit fails its publisher.
func (q *Queue) Rejects() bool { return q.policy.Overflow == Reject }

func (q *Queue) mayHold(size int) bool {
	return q.store.budget.Allows(q.heldBytes, int64(size+messageOverhead))
}

func (q *Queue) push(m *message, r *Recipient) {
	switch {
	case r.Logged:
		m.needed = !q.pushLogged(m, r) || m.needed
	case r.Ahead:
		q.pushAhead(m, r)
	default:
		borrowed := r.Lender != nil && q.online // The lender has seen to the room.
		for !borrowed && q.loose.Len() > 0 && q.policy.Overflow == DropOldest && !q.mayHold(0) {
			q.dropFront(&q.loose, DropQueueFull)
		}
		q.unlogged.add(q.enter(q.loose.Add(), m, r).size)
	}
	if m.Expires != Forever {
		q.watchExpiry(m.Expires)
	}
	if q.online {
		q.owner.Wake()
	}
}

// pushLogged reports whether the entry was kept in memory.
func (q *Queue) pushLogged(m *message, r *Recipient) bool {
	// The disk does not record the lender, who has seen to the room.
	keep, wasBehind := q.Flowing() && (r.Lender != nil || q.mayHold(0)), q.behind()
	if !wasBehind && q.ready.Len() == 0 {
		q.next = m.seq // Nothing older is left to send, so no read need look there.
	}
	q.logged.add(int32(m.Size()))
	q.pending.add(int32(m.Size()))
	q.end = m.seq + 1
	switch {
	case keep:
		q.enter(q.ready.Add(), m, r)
		q.loaded = q.end
	case !wasBehind:
		q.loaded = m.seq
		q.backlog = &backlog{headKnown: true, headReceived: m.Received, headExpires: m.Expires}
	}
	return keep
}

// pushAhead numbers the entry zero, which is older than any message.
func (q *Queue) pushAhead(m *message, r *Recipient) {
	place := sort.Search(q.loose.Len(), func(i int) bool { return q.loose.At(i).seq > 0 })
	e := q.enter(q.loose.Insert(place), m, r)
	e.seq = 0
	q.unlogged.add(e.size)
}

// enter fills in a new entry.
func (q *Queue) enter(e *Entry, m *message, r *Recipient) *Entry {
	e.Terms, e.logged, e.lender = r.Terms, r.Logged, r.Lender
	e.seq, e.received, e.size = m.seq, m.Received, int32(m.Size())
	q.give(e, m)
	return e
}

// give puts m's body behind e.
func (q *Queue) give(e *Entry, m *message) {
	e.message = m.hold()
	q.store.lastResort.count(e, +1)
	q.heldBytes += int64(e.size) + entryOverhead
	q.store.budget.Charge(e.overhead())
}

// strip lets go of e's body, if it has one.
func (q *Queue) strip(e *Entry) {
	if e.message != nil {
		q.store.lastResort.count(e, -1)
		q.store.release(e.message)
		q.heldBytes -= int64(e.size) + entryOverhead
		q.store.budget.Charge(-e.overhead())
		e.message, e.SubIDs = nil, nil
	}
}

// consume accounts for the end of e's message in this queue. Its removal from
// the disk's view is committed by due.
func (q *Queue) consume(e *Entry, overtook bool, due Time) {
	switch {
	case e.Released:
	case !e.logged:
		q.unlogged.remove(e.size)
	case e.seq < q.store.mark:
		q.logged.remove(e.size)
		q.progressAt = q.note(changedProgress, due)
		q.store.upkeep.garbage = true
	default:
		q.logged.remove(e.size)
		q.pending.remove(e.size)
		q.store.consumePending(e.message, q, overtook)
	}
	q.strip(e)
	e.logged = false
}

// withdraw gives up the claim on a pending message that will never be stored.
func (q *Queue) withdraw(m *message) {
	size := int32(m.Size())
	q.logged.remove(size)
	q.pending.remove(size)
	if i := q.findLogged(m.seq); i >= 0 {
		if e := q.flight.At(i); e.message != nil {
			e.logged = false
			q.unlogged.add(size)
			return
		}
		q.removeFromFlight(i)
	}
	for i := range q.ready.Len() {
		if q.ready.At(i).seq == m.seq {
			q.strip(q.ready.At(i))
			q.ready.Remove(i)
			break
		}
	}
	q.CountDrop(DropStoreFull, 1)
}
