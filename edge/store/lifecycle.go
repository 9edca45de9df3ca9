package store

import (
	"slices"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// Attach brings the queue online.
func (q *Queue) Attach() {
	q.online = true
	q.read()
}

// GiveBack is offered a message that a shared subscription lent to a queue whose
// client has left. It reports whether it has published it again, pinned.
type GiveBack func(lender *Queue, c *Content, terms Terms) bool

// Detach takes the queue offline. It keeps in memory only what the disk cannot
// give back.
func (q *Queue) Detach(giveBack GiveBack) {
	q.returnLent(giveBack)
	q.online, q.sent = false, 0
	if q.floor() < q.next {
		q.note(changedProgress, q.store.FlushDue()) // Keeps the packet ids for the resend.
	}
	q.unload()
	q.read()
	q.Shrink()
}

// unload lets go of the messages that can be read again.
func (q *Queue) unload() {
	for q.ready.Len() > 0 {
		e := q.ready.Pop()
		q.strip(&e)
	}
	for i := range q.flight.Len() {
		if e := q.flight.At(i); e.logged {
			q.strip(e)
		}
	}
	q.rewind()
}

// returnLent offers giveBack each lent message that another member may send.
// QoS 2 that has gone out must stay with its client [MQTT-4.8.2-4].
func (q *Queue) returnLent(giveBack GiveBack) {
	// Only what is in flight can leave out of order. Lending never goes past the
	// client's window, so neither does this.
	var end Seq
	for _, ring := range [...]*memory.Ring[Entry]{&q.ready, &q.loose} {
		for i := range ring.Len() {
			if e := ring.At(i); e.lender != nil {
				end = max(end, e.seq+1)
			}
		}
	}
	for ring := q.oldestRing(); ring != nil && ring.Front().seq < end; ring = q.oldestRing() {
		q.launch(ring)
	}
	for i := 0; i < q.flight.Len(); i++ {
		e := q.flight.At(i)
		if e.lender != nil && e.message != nil && !e.lender.removed && (e.QoS < 2 || !e.Dup) &&
			giveBack(e.lender, &e.message.Content, e.Terms) {
			q.moved(i)
			i--
		}
	}
}

// rewind makes the next read start at the oldest message that is still owed.
func (q *Queue) rewind() {
	q.loaded, q.backlog = q.floor(), nil
	if q.logged.Count == 0 && q.loaded == q.next {
		q.next, q.loaded = q.end, q.end
	}
	if q.behind() {
		q.backlog = new(backlog)
	}
}

// floor returns the lowest sequence number that the queue may still need.
func (q *Queue) floor() Seq {
	for i := range q.flight.Len() {
		if e := q.flight.At(i); e.logged {
			return e.seq
		}
	}
	return q.next
}

// Shrink gives back the memory that a past burst needed.
func (q *Queue) Shrink() {
	q.flight.Shrink()
	q.ready.Shrink()
	q.loose.Shrink()
}

// Purge discards every message, and returns how many there were. A QoS 2
// exchange that has begun is still completed.
func (q *Queue) Purge(why DropReason) int64 {
	s, count := q.store, q.Load().Count
	if q.logged.Count > 0 || q.behind() {
		q.progressAt = q.note(changedProgress, s.now)
		s.upkeep.garbage = true
	}
	for m := s.uncommitted.newest; m != nil && m.pending && q.pending.Count > 0; {
		older := m.older
		if m.recipient(q) != nil {
			q.pending.remove(int32(m.Size()))
			s.consumePending(m, q, false)
		}
		m = older
	}
	for _, ring := range [...]*memory.Ring[Entry]{&q.ready, &q.loose} {
		for ring.Len() > 0 {
			e := ring.Pop()
			q.strip(&e)
		}
	}
	q.emptyFlight()
	q.next, q.loaded, q.backlog = q.end, q.end, nil
	q.logged, q.unlogged, q.evictBytes = Load{}, Load{}, 0
	q.CountDrop(why, count)
	return count
}

// Remove ends the queue, and its stored session with the returned commit.
func (q *Queue) Remove(why DropReason) Commit {
	q.Purge(why)
	q.removed, q.online = true, false
	return q.Forget()
}

// Persist makes the queue's session a stored one, with the returned commit.
func (q *Queue) Persist(due Time) Commit {
	s := q.store
	q.id = s.nextQueue
	s.nextQueue++
	s.queues = append(s.queues, q)
	s.growState(sessionStateBytes)
	s.journal.details(q)
	return q.note(changedAll, due)
}

// Forget takes the session off the disk with the returned commit, and leaves it
// in memory. It must have no logged messages.
func (q *Queue) Forget() Commit {
	s := q.store
	if !q.Stored() {
		return 0
	}
	i := s.queueIndex(q.id)
	s.queues = slices.Delete(s.queues, i, i+1)
	s.growState(-sessionStateBytes)
	s.ledger.forget(q)
	s.journal.beginFor(recordRemove, q.id)
	s.journal.end()
	q.id, q.next, q.loaded, q.backlog = 0, q.end, q.end, nil
	// Until then a cut would bring it back, without the packet ids used from now on.
	q.gate = s.Need(s.now)
	return q.gate
}
