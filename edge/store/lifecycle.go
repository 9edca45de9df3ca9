package store

import (
	"slices"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// Attach brings the queue online.
func (q *Queue) Attach() {
	q.online, q.idle = true, false
	q.read()
}

// Detach takes the queue offline. It gives up its leases, and keeps in memory only
// what the disk cannot give back.
func (q *Queue) Detach() {
	q.revokeLeases()
	q.online, q.starved = false, false
	q.recall(sent)
	q.recall(parked)
	if q.floor() < q.nextToSend && !q.policy.Shared {
		q.markChanged(changedProgress, q.store.FlushDue()) // Keeps the packet ids for the resend.
	}
	q.unload()
	q.Shrink()
}

// DropQoS0 discards what waits in memory at QoS 0, for a client that has left.
func (q *Queue) DropQoS0() {
	for i := q.flight.Len() - 1; i >= 0; i-- {
		if e := q.flight.At(i); e.QoS == 0 && !e.durable {
			q.discard(i, DropOffline)
		}
	}
	for range q.volatile.Len() {
		if q.volatile.Front().QoS == 0 {
			q.dropFront(&q.volatile, DropOffline)
		} else {
			q.volatile.Push(q.volatile.Pop())
		}
	}
}

// Evict gives up what the queue has read ahead, until its client asks for more.
func (q *Queue) Evict() {
	if q.online && q.durableBytesHeld() > 0 {
		q.idle = true
		q.unload()
	}
	q.Shrink()
}

// unload lets go of the unsent messages that can be read again.
func (q *Queue) unload() {
	q.empty(&q.ready)
	for i := range q.flight.Len() {
		if e := q.flight.At(i); e.durable && e.state == waiting {
			q.releaseBody(e)
		}
	}
	q.rewind()
	q.read()
}

func (q *Queue) empty(ring *memory.Ring[Entry]) {
	for ring.Len() > 0 {
		q.releaseBody(ring.Front())
		ring.Drop()
	}
}

// rewind makes the next read start at the oldest message that is still to be sent.
func (q *Queue) rewind() {
	q.nextToRead, q.backlog = q.nextToSend, nil
	for i := q.flight.Len() - 1; i >= q.cursor(); i-- {
		if e := q.flight.At(i); e.needsBody() {
			q.nextToRead = e.seq
		}
	}
	if q.durable.Count == 0 && q.nextToRead == q.nextToSend {
		q.nextToSend, q.nextToRead = q.end, q.end
	}
	if q.behind() {
		q.backlog = new(backlog)
	}
}

// floor returns the lowest sequence number that the queue may still need.
func (q *Queue) floor() Seq {
	for i := range q.flight.Len() {
		if e := q.flight.At(i); e.durable {
			return e.seq
		}
	}
	return q.nextToSend
}

// Shrink gives back the memory that a past burst needed.
func (q *Queue) Shrink() {
	q.flight.Shrink()
	q.ready.Shrink()
	q.volatile.Shrink()
	if q.leases.Len() == 0 {
		q.leases = nil
	}
	q.chargeSlots()
}

// Remove ends the queue, and its stored session with the returned commit.
func (q *Queue) Remove(why DropReason) Commit {
	for i := q.flight.Len() - 1; i >= 0; i-- {
		if q.flight.At(i).state == leased {
			q.finish(i) // Its member has it, and nobody is left to have it instead.
		}
	}
	q.online = false
	q.Purge(why)
	q.flight = memory.Ring[Entry]{}
	q.Shrink()
	return q.Forget()
}

// Persist makes the queue's session a stored one, with the returned commit.
func (q *Queue) Persist(due Time) Commit {
	s := q.store
	q.id = s.nextQueue
	s.nextQueue++
	s.queues = append(s.queues, q)
	s.growState(sessionStateBytes)
	q.writeDetails(s.records.write)
	return q.markChanged(changedAll, due)
}

// Forget takes the session off the disk with the returned commit, and leaves it
// in memory. It must have no durable messages.
func (q *Queue) Forget() Commit {
	s := q.store
	if !q.Stored() {
		return 0
	}
	i := s.queueIndex(q.id)
	s.queues = slices.Delete(s.queues, i, i+1)
	s.growState(-sessionStateBytes)
	q.delist(forCounts) // Or sessions that come and go would pile up while nothing is committed.
	s.records.write(recordRemove, q.id, noFields)
	q.id, q.nextToSend, q.nextToRead, q.backlog = 0, q.end, q.end, nil
	// Until then a cut would bring it back, without the packet ids used from now on.
	q.gate = s.CommitBy(s.now)
	return q.gate
}
