package store

import "github.com/limpet-mqtt/limpet/edge/internal/memory"

const leaseBytes = 32

// lease is all that a member keeps of a shared subscription's message. The
// subscription's queue owns the message until it is acknowledged, so losing a lease
// loses nothing, and a member that hangs holds no body.
type lease struct {
	from     *Queue // nil if the message was purged from the holder's own queue
	seq      Seq
	since    Time
	packetID uint16
}

// find returns the place of the message in its queue's flight, or -1 if it has gone.
func (l *lease) find() int {
	if q := l.from; q != nil {
		if i := q.flightFrom(l.seq); i < q.flight.Len() && q.flight.At(i).seq == l.seq {
			return i
		}
	}
	return -1
}

// Lease records that the entry from Next has gone to a member's client, with an id
// from its FreePacketID. The member's Acknowledge ends it, and its Detach returns it.
func (q *Queue) Lease(member *Queue, packetID uint16) {
	member.addLease(lease{q, q.flight.At(q.cursor()).seq, q.store.now, packetID})
	q.pass(leased)
}

func (q *Queue) addLease(l lease) {
	if q.leases == nil {
		q.leases = new(memory.Ring[lease])
	}
	q.leases.Push(l)
	q.chargeSlots()
}

// OldestLease returns the group whose message the queue's client has held for longest,
// and since when, or nil.
func (q *Queue) OldestLease() (group Owner, since Time) {
	for i := range q.leases.Len() {
		if l := q.leases.At(i); l.find() >= 0 {
			return l.from.owner, l.since
		}
	}
	return nil, Forever
}

func (q *Queue) findLease(packetID uint16) int {
	for i := range q.leases.Len() {
		if q.leases.At(i).packetID == packetID {
			return i
		}
	}
	return -1
}

func (q *Queue) endLease(packetID uint16) {
	held := q.findLease(packetID)
	if held < 0 {
		return
	}
	l := *q.leases.At(held)
	q.leases.Remove(held)
	if i := l.find(); i >= 0 {
		l.from.finish(i)
		l.from.owner.Wake()
	}
}

func (q *Queue) revokeLeases() {
	for q.leases.Len() > 0 {
		l := q.leases.Pop()
		if i := l.find(); i >= 0 {
			l.from.resend(i)
		}
	}
}

// resend makes the entry at place i of flight wait again.
func (q *Queue) resend(i int) {
	e := q.flight.At(i)
	e.state, q.sent = waiting, min(q.sent, int32(i))
	if e.needsBody() && e.seq < q.nextToRead {
		q.unload()
	}
	q.wake()
}

// recall resends all entries that are in a state.
func (q *Queue) recall(state flightState) {
	for i := range q.flight.Len() {
		if q.flight.At(i).state == state {
			q.resend(i)
		}
	}
	if state == parked {
		q.parked = 0
	}
}

// parkedMax bounds the list that each commit of the queue's progress repeats.
const parkedMax = 1024

// Park passes over the entry from Next until Unpark, and reports whether it could.
func (q *Queue) Park() bool {
	if q.parked == parkedMax {
		return false
	}
	q.parked++
	q.pass(parked)
	return true
}

// Unpark offers the parked messages again.
func (q *Queue) Unpark() {
	if q.parked > 0 {
		q.recall(parked)
	}
}
