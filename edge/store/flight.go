package store

import (
	"math"
	"sort"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// Entry is one message in one queue.
type Entry struct {
	message *message // nil while the disk has the only copy
	DeliveryOptions
	seq      Seq
	received Time
	gate     Commit // must be durable before the entry is sent
	size     int32
	PacketID uint16
	state    flightState
	// Dup says that it may have been sent before.
	Dup bool
	// Released says that only the packet id is left of a QoS 2 message, and that
	// the packet to send is PUBREL.
	Released bool
	durable  bool
	bypassed bool
}

type flightState uint8

const (
	waiting flightState = iota // to be sent
	sent                       // on this connection
	leased                     // to a member of the shared subscription
	parked                     // until a member comes that can take it
)

func (e *Entry) needsBody() bool { return e.state == waiting && e.durable && e.message == nil }

// exchanging reports whether the client may hold the entry's QoS 2 packet id.
func (e *Entry) exchanging() bool { return e.QoS == 2 && e.Dup }

// Content returns the message of an entry from Next that is not Released.
func (e *Entry) Content() *Content { return &e.message.Content }

// Seq returns the message's sequence number.
func (e *Entry) Seq() Seq { return e.seq }

// Next returns the entry to send now, or nil if window entries are unacknowledged
// or there is none in memory; then the owner is woken when that has changed. The
// caller follows it with Sent, Skip, Lease or Park, or asks again later.
func (q *Queue) Next(window int) *Entry {
	window -= q.leases.Len()
	q.starved = false
	q.shedFlight()
	q.shed()
	if q.cursor() == q.flight.Len() && !q.launchNext(window) {
		if q.behind() && q.oldestRing() == nil && q.flight.Len() < window {
			q.askForRead()
		}
		return nil
	}
	switch e := q.flight.At(q.cursor()); {
	case e.QoS == 2 && max(e.gate, q.gate) > q.store.durable:
		// Let one commit open the gate for a whole window of QoS 2.
		for q.launchNext(window) {
			q.shed()
		}
		q.enlist(forGate)
	case e.Released:
		return e
	case q.cursor() >= window:
	case e.message == nil:
		q.askForRead()
	default:
		return e
	}
	return nil
}

func (q *Queue) askForRead() {
	q.starved, q.idle = true, false
	if q.read(); q.behind() && !q.wantsRead() {
		q.store.Flush() // With no memory to spare, the message has to come by the disk.
	}
}

// cursor returns the place in flight of the entry to send next.
func (q *Queue) cursor() int { return int(q.sent) }

func (q *Queue) advance() {
	for q.cursor() < q.flight.Len() && q.flight.At(q.cursor()).state != waiting {
		q.sent++
	}
}

// Vacant reports whether one more message could be sent at once.
func (q *Queue) Vacant(window int) bool {
	return q.CaughtUp() && q.InFlight()+q.ready.Len()+q.volatile.Len() < window && q.mayLease()
}

// WindowFull reports whether the client must acknowledge something to be sent more.
func (q *Queue) WindowFull(window int) bool {
	return q.InFlight() >= window || !q.mayLease() || q.flight.Len() > 0 && !q.mayWiden(q.flight.Growth()*entryOverhead)
}

func (q *Queue) mayLease() bool {
	return q.leases.Len() == 0 || q.mayWiden(q.leases.Growth()*leaseBytes)
}

// mayWiden reports whether State has more bytes for a window that is in use. A narrower
// one only slows its client.
func (q *Queue) mayWiden(bytes int) bool {
	return bytes == 0 || q.store.budget.State.Allows(int64(q.windowBytes), int64(bytes))
}

// InFlight returns the number of messages sent and not yet acknowledged.
func (q *Queue) InFlight() int { return q.flight.Len() + q.leases.Len() }

// oldestRing returns the ring whose front is the oldest unsent message, or nil
// if that message is on disk or there is none.
func (q *Queue) oldestRing() *memory.Ring[Entry] {
	ready, volatile := q.ready.Front(), q.volatile.Front()
	switch {
	case ready != nil && (volatile == nil || ready.seq < volatile.seq):
		return &q.ready
	case volatile != nil && (!q.behind() || volatile.seq < q.nextToRead):
		return &q.volatile
	default:
		return nil
	}
}

func (q *Queue) launchNext(window int) bool {
	ring := q.oldestRing()
	if ring == nil || q.flight.Len() >= window {
		return false
	}
	growth := q.flight.Growth() * entryOverhead
	if q.flight.Len() > 0 && !q.mayWiden(growth) {
		return false
	}
	if q.putInFlight(ring); growth > 0 {
		q.chargeSlots()
	}
	return true
}

// takeUnsent moves the front of ring to e.
func (q *Queue) takeUnsent(ring *memory.Ring[Entry], e *Entry) {
	*e = *ring.Front()
	if ring.Drop(); e.durable {
		q.nextToSend = e.seq + 1
	}
}

// putInFlight gives the front of ring a packet id. For QoS 2 that id, and the
// message, must be on disk before the client hears of them.
func (q *Queue) putInFlight(ring *memory.Ring[Entry]) {
	s, packetID := q.store, q.FreePacketID()
	e := q.flight.Add()
	q.takeUnsent(ring, e)
	e.PacketID = packetID
	if e.QoS == 2 {
		if e.durable {
			s.pin(e.message)
		}
		e.gate = max(e.message.pinnedAt, q.markChanged(changedProgress, s.now))
		if e.gate == s.openCommit {
			s.CommitBy(s.now)
		}
	}
}

// TakeOver puts in flight a QoS 2 message that another broker has sent under
// packetID, so that its client can end the exchange here. It reports false if
// that id is taken, or if any message is waiting to be sent.
//
// The queue must be stored and offline, and stay so until the store is opened again.
func (q *Queue) TakeOver(c *Content, options DeliveryOptions, packetID uint16, released bool) bool {
	if q.behind() || q.findPacket(packetID, q.flight.Len()) >= 0 {
		return false
	}
	s, to := q.store, []Recipient{{Queue: q, DeliveryOptions: options, Durable: true}}
	s.Publish(&AppendRequest{Content: *c, Recipients: to, Due: s.now, Atomic: true})
	q.enter(&q.ready, s.uncommitted.newest, &to[0])
	q.nextToRead, q.backlog = q.end, nil
	q.putInFlight(&q.ready)

	last := q.flight.Len() - 1
	e := q.flight.At(last)
	e.PacketID, q.packetID = packetID, packetID
	e.Dup = true
	if released {
		q.releaseID(last)
	}
	q.releaseBody(e)
	return true
}

// FreePacketID counts upwards. It need not look for a clash until the count
// has come all the way round to an id that is still in use.
func (q *Queue) FreePacketID() uint16 {
	for {
		q.packetID = q.packetID%math.MaxUint16 + 1
		own, held := q.flight.Front(), q.leases.Front()
		lapped := own != nil && own.PacketID == q.packetID || held != nil && held.packetID == q.packetID
		q.idsWrapped = q.InFlight() > 0 && (q.idsWrapped || lapped)
		if !q.idsWrapped || q.findPacket(q.packetID, q.flight.Len()) < 0 && q.findLease(q.packetID) < 0 {
			return q.packetID
		}
	}
}

// Sent records that the entry from Next has gone out.
func (q *Queue) Sent() {
	if e := q.flight.At(q.cursor()); e.QoS == 0 {
		q.Finish()
	} else {
		e.Dup = true
		q.pass(sent)
	}
}

// pass moves on from the entry from Next, which keeps its body only if the disk
// could not give it back.
func (q *Queue) pass(state flightState) {
	e := q.flight.At(q.cursor())
	if e.state = state; e.durable && e.seq < q.store.takenBelow {
		q.releaseBody(e)
	}
	q.advance()
}

// Finish ends the entry from Next, which needs no acknowledgement.
func (q *Queue) Finish() { q.finish(q.cursor()) }

// Skip discards the entry from Next.
func (q *Queue) Skip(why DropReason) { q.discard(q.cursor(), why) }

// Acknowledge ends the QoS 1 message with this packet id, if there is one.
//
// It only counts for what was sent on this connection: after a crash, an old id
// may stand for another message.
func (q *Queue) Acknowledge(packetID uint16) {
	if i := q.findPacket(packetID, q.cursor()); i < 0 {
		q.endLease(packetID)
	} else if q.flight.At(i).QoS == 1 {
		q.finish(i)
	}
}

// SentAs returns the QoS of what went out on this connection with a packet id, or
// zero, and whether it has been released.
func (q *Queue) SentAs(packetID uint16) (qos byte, released bool) {
	if i := q.findPacket(packetID, q.cursor()); i >= 0 {
		return q.flight.At(i).QoS, q.flight.At(i).Released
	}
	if q.findLease(packetID) >= 0 {
		return 1, false
	}
	return 0, false
}

// Awaits reports whether this packet id stands for this message, sent and not
// yet acknowledged.
func (q *Queue) Awaits(packetID uint16, seq Seq) bool {
	if i := q.findPacket(packetID, q.cursor()); i >= 0 {
		return q.flight.At(i).seq == seq
	}
	i := q.findLease(packetID)
	return i >= 0 && q.leases.At(i).seq == seq
}

// NeverSent reports whether the volatile message with this number has yet to go out.
func (q *Queue) NeverSent(seq Seq) bool {
	ring, _ := q.findNeverSent(seq)
	return ring != nil
}

// Withdraw takes such a message out of the queue, and returns a copy.
func (q *Queue) Withdraw(seq Seq) Content {
	ring, i := q.findNeverSent(seq)
	c := ring.At(i).Content().Clone()
	if ring == &q.flight {
		q.finish(i)
	} else {
		q.consume(ring.At(i), false, Forever)
		ring.Remove(i)
	}
	return c
}

func (q *Queue) findNeverSent(seq Seq) (*memory.Ring[Entry], int) {
	for _, ring := range [...]*memory.Ring[Entry]{&q.flight, &q.volatile} {
		for i := range ring.Len() {
			if e := ring.At(i); e.seq == seq && e.message != nil && !e.Dup {
				return ring, i
			}
		}
	}
	return nil, 0
}

// Moved ends a message in flight that the caller has published again, pinned, so
// that one commit takes it out of this queue and into another.
func (q *Queue) Moved(packetID uint16) {
	i := q.findPacket(packetID, q.flight.Len())
	if i < 0 {
		q.endLease(packetID)
		return
	}
	if q.flight.At(i).durable {
		q.progressAt = q.markChanged(changedProgress, q.store.FlushDue())
	}
	q.finish(i)
}

// Received handles PUBREC. PUBREL may go out after the returned commit.
//
// QoS 2 ids are on disk before they are used, so here an answer to an earlier
// connection's PUBLISH counts too.
func (q *Queue) Received(packetID uint16) (c Commit, known bool) {
	i := q.findPacket(packetID, q.flight.Len())
	if i < 0 || !q.flight.At(i).exchanging() {
		return 0, false
	}
	q.releaseID(i)
	return q.flight.At(i).gate, true
}

// Complete ends a QoS 2 exchange: by PUBCOMP, or by a PUBREC that refuses it.
func (q *Queue) Complete(packetID uint16, refused bool) {
	i := q.findPacket(packetID, q.flight.Len())
	if i >= 0 && q.flight.At(i).exchanging() && q.flight.At(i).Released != refused {
		q.finish(i)
		q.markChanged(changedProgress, q.store.FlushDue())
	}
}

// releaseID consumes a QoS 2 message and keeps its packet id.
func (q *Queue) releaseID(i int) {
	if e := q.flight.At(i); !e.Released {
		q.consume(e, false, q.store.now)
		e.Released, e.gate = true, q.markChanged(changedProgress, q.store.now)
	}
}

// finish consumes the message at place i of flight and removes it.
//
// Recovery has to resend each QoS 2 message that it finds with a packet id. If
// one ends unsent, newer QoS 2 waits until the disk knows, or it would come after that.
func (q *Queue) finish(i int) {
	e := q.flight.At(i)
	if e.QoS == 2 && !e.Dup && e.durable {
		q.gate = q.markChanged(changedProgress, q.store.now)
	}
	q.consume(e, i > 0 && e.durable && !q.policy.Shared && q.floor() < e.seq, q.store.FlushDue())
	if q.flight.Remove(i); i < q.cursor() {
		q.sent--
	}
	q.advance()
}

// discard drops the message at place i of flight, and reports whether its entry
// went too. A QoS 2 id that the client may hold is kept until it is released.
func (q *Queue) discard(i int, why DropReason) bool {
	q.CountDrop(why, 1)
	if q.flight.At(i).exchanging() {
		q.releaseID(i)
		return false
	}
	q.finish(i)
	return true
}

// findPacket returns the place of a packet id among the first n in flight, or -1.
func (q *Queue) findPacket(packetID uint16, n int) int {
	if n > 0 { // Ids count upwards, so most are as far from the front as they say.
		if i := int(packetID - q.flight.Front().PacketID); i < n && q.flight.At(i).PacketID == packetID {
			return i
		}
	}
	for i := range n {
		if q.flight.At(i).PacketID == packetID {
			return i
		}
	}
	return -1
}

// flightFrom returns the place of the first entry in flight at or after seq.
func (q *Queue) flightFrom(seq Seq) int {
	return sort.Search(q.flight.Len(), func(i int) bool { return q.flight.At(i).seq >= seq })
}

// findDurable returns the place of a durable message in flight, or -1.
func (q *Queue) findDurable(seq Seq) int {
	if i := q.flightFrom(seq); i < q.flight.Len() && q.flight.At(i).seq == seq && q.flight.At(i).durable {
		return i
	}
	return -1
}
