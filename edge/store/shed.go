package store

import (
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// expirySweepInterval is how late an offline queue may notice an expiry.
const expirySweepInterval = time.Second

// shed drops the oldest unsent messages for as long as they have to go, and asks
// for a read if the next ones are on disk.
func (q *Queue) shed() {
	q.shedMemory()
	if q.behind() {
		q.read()
	} else if q.ready.Len() == 0 {
		q.bytesToDrop = 0
	}
}

func (q *Queue) shedMemory() {
	for ring := q.oldestRing(); ring != nil; ring = q.oldestRing() {
		why, drop := q.mustDrop(ring.Front())
		if !drop {
			return
		}
		q.dropFront(ring, why)
	}
}

// shedFlight drops what has its packet id, but expired as it waited to go out.
func (q *Queue) shedFlight() {
	for q.cursor() < q.flight.Len() {
		if e := q.flight.At(q.cursor()); e.message == nil || q.expires(e) > q.store.now {
			return
		}
		q.Skip(DropExpired)
	}
}

// mustDrop reports whether e, the oldest message in the queue, has to go.
func (q *Queue) mustDrop(e *Entry) (DropReason, bool) {
	switch {
	case e.seq < q.purgeBelow:
		return DropPurged, true
	case q.expires(e) <= q.store.now:
		return DropExpired, true
	case q.overLimit():
		return DropQueueFull, true
	case q.bytesToDrop > 0:
		return DropStoreFull, true
	case e.QoS == 2 && q.online:
		return q.owner.Refuses(e) // Skip would cost a commit.
	default:
		return 0, false
	}
}

// expires is Forever for QoS 2 that has gone out [MQTT-4.3.3-7].
func (q *Queue) expires(e *Entry) Time {
	if e.exchanging() {
		return Forever
	}
	return q.store.Expiry(&e.message.Content)
}

func (q *Queue) dropFront(ring *memory.Ring[Entry], why DropReason) {
	var e Entry
	q.takeUnsent(ring, &e)
	due := Forever // Not worth a commit: a crash only brings it back, uncounted.
	if why == DropStoreFull {
		due = q.store.FlushDue() // Only a commit frees its space.
	}
	q.noteDropped(&e)
	q.consume(&e, false, due)
	q.countDrop(why, 1, due)
}

func (q *Queue) noteDropped(e *Entry) {
	if e.durable {
		q.bytesToDrop = max(0, q.bytesToDrop-int64(e.size))
	}
}

// MakeRoom drops the oldest volatile messages until MayHold says yes, and reports
// whether it does.
func (q *Queue) MakeRoom(bytes int64) bool {
	for q.volatile.Len() > 0 && !q.MayHold(bytes) {
		q.dropFront(&q.volatile, DropQueueFull)
	}
	return q.MayHold(bytes)
}

// excess returns how many bytes drop-oldest has to drop. Once a large queue has
// to read from disk for that, it drops 1/256 more, so that it reads seldom.
func (q *Queue) excess() int64 {
	if !q.policy.DropOldest {
		return 0
	}
	limit := q.policy.MaxBytes
	if q.backlog != nil && q.backlog.trimming {
		limit -= limit >> 20 << 12
	}
	return max(0, q.Load().Bytes-limit)
}

func (q *Queue) overLimit() bool { return q.excess() > 0 }

// shedding reports whether the next message from disk would only be dropped.
func (q *Queue) shedding() bool {
	return q.ready.Len() == 0 && (q.bytesToDrop > 0 || q.overLimit() || q.Purging())
}

// watchExpiry has the queue looked at again at time t.
func (q *Queue) watchExpiry(t Time) {
	if t != Forever {
		q.enlist(forSweep)
		q.store.expiryDue = min(q.store.expiryDue, max(t, q.store.lastSweep.Add(expirySweepInterval)))
	}
}

// sweepExpired drops expired messages from the fronts of queues that nobody is
// reading. One that waits behind a longer-lived message goes when it is reached.
func (s *Store) sweepExpired() Time {
	if s.now < s.expiryDue {
		return s.expiryDue
	}
	s.expiryDue, s.lastSweep = Forever, s.now
	for range s.waiting[forSweep].Len() {
		q := s.dequeue(forSweep)
		q.shed()
		if ring := q.oldestRing(); ring != nil {
			q.watchExpiry(q.expires(ring.Front()))
		} else if q.behind() && q.backlog.headKnown {
			q.watchExpiry(q.backlog.headExpires)
		}
	}
	return s.expiryDue
}
