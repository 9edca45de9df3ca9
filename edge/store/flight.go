package store

import (
	"math"
	"sort"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// Entry is one message in one queue.
type Entry struct {
	message *message // nil while the disk has the only copy
	lender  *Queue
	Terms
	seq      Seq
	received Time
	gate     Commit // must be durable before the entry is sent
	size     int32
	PacketID uint16
	// Dup says that it may have been sent before.
	Dup bool
	// Released says that only the packet id is left of a QoS 2 message, and that
	// the packet to send is PUBREL.
	Released bool
	logged   bool
}

// Content returns the message of an entry from Next that is not Released.
func (e *Entry) Content() *Content { return &e.message.Content }

// Seq returns the message's sequence number.
func (e *Entry) Seq() Seq { return e.seq }

// Next returns the entry to send now, or nil if there is none or window entries
// are unacknowledged. The caller follows it with Sent or Skip, or asks again later.
func (q *Queue) Next(window int) *Entry {
	q.declined = false
	q.shedFlight()
	q.shed()
	if int(q.sent) == q.flight.Len() && !q.launchNext(window) {
		return nil
	}
	e := q.flight.At(int(q.sent))
	if e.QoS == 2 && max(e.gate, q.gate) > q.store.durable {
		// Let one commit open the gate for a whole window of QoS 2.
		for q.launchNext(window) {
			q.shed()
		}
		enlist(&q.store.gated, &q.gated, q)
		return nil
	}
	if !e.Released && (e.message == nil || int(q.sent) >= window) {
		return nil
	}
	return e
}

// Vacancy returns how many more messages could be sent at once.
func (q *Queue) Vacancy(window int) int {
	if !q.Flowing() {
		return 0
	}
	return window - q.flight.Len() - q.ready.Len() - q.loose.Len()
}

// InFlight returns the number of messages sent and not yet acknowledged.
func (q *Queue) InFlight() int { return q.flight.Len() }

// oldestRing returns the ring whose front is the oldest unsent message, or nil
// if that message is on disk or there is none.
func (q *Queue) oldestRing() *memory.Ring[Entry] {
	ready, loose := q.ready.Front(), q.loose.Front()
	switch {
	case ready != nil && (loose == nil || ready.seq < loose.seq):
		return &q.ready
	case loose != nil && (!q.behind() || loose.seq < q.loaded):
		return &q.loose
	default:
		return nil
	}
}

func (q *Queue) launchNext(window int) bool {
	ring := q.oldestRing()
	if ring == nil || q.flight.Len() >= window {
		return false
	}
	q.launch(ring)
	return true
}

// takeUnsent moves the front of ring to e.
func (q *Queue) takeUnsent(ring *memory.Ring[Entry], e *Entry) {
	*e = *ring.Front()
	if ring.Remove(0); e.logged {
		q.next = e.seq + 1
	}
}

// launch gives the front of ring a packet id. For QoS 2 that id, and the
// message, must be on disk before the client hears of them.
func (q *Queue) launch(ring *memory.Ring[Entry]) {
	s, packetID := q.store, q.freePacketID()
	e := q.flight.Add()
	q.takeUnsent(ring, e)
	e.PacketID = packetID
	if e.QoS == 2 {
		if e.logged {
			s.pin(e.message)
		}
		e.gate = max(e.message.pinnedAt, q.note(changedProgress, s.now))
		if e.gate == s.open {
			s.Need(s.now)
		}
	}
}

// freePacketID counts upwards. It need not look for a clash until the count
// has come all the way round to a message that is still in flight.
func (q *Queue) freePacketID() uint16 {
	for {
		q.packetID = q.packetID%math.MaxUint16 + 1
		front := q.flight.Front()
		q.idsWrapped = front != nil && (q.idsWrapped || front.PacketID == q.packetID)
		if !q.idsWrapped || q.findPacket(q.packetID, q.flight.Len()) < 0 {
			return q.packetID
		}
	}
}

// Sent records that the entry from Next has gone out.
func (q *Queue) Sent() {
	e := q.flight.At(int(q.sent))
	if e.QoS == 0 {
		q.finish(int(q.sent))
		return
	}
	e.Dup = true
	q.stripIfStored(e)
	q.sent++
}

// stripIfStored lets go of a sent entry's body if a resend can read it again. A loan
// at QoS 1 keeps its body, to be given back.
func (q *Queue) stripIfStored(e *Entry) {
	if e.logged && e.seq < q.store.mark && (e.lender == nil || e.QoS == 2) {
		q.strip(e)
	}
}

// Skip discards the entry from Next.
func (q *Queue) Skip(why DropReason) { q.discard(int(q.sent), why) }

// Acknowledge ends the QoS 1 message with this packet id, and reports whether
// there was one.
//
// It only counts for what was sent on this connection: after a crash, an old id
// may stand for another message.
func (q *Queue) Acknowledge(packetID uint16) bool {
	i := q.findPacket(packetID, int(q.sent))
	if i < 0 || q.flight.At(i).QoS != 1 {
		return false
	}
	q.finish(i)
	return true
}

// SentAs returns the entry that went out on this connection with a packet id, or nil.
func (q *Queue) SentAs(packetID uint16) *Entry {
	if i := q.findPacket(packetID, int(q.sent)); i >= 0 {
		return q.flight.At(i)
	}
	return nil
}

// AwaitedAcks returns how many QoS 1 messages Acknowledge has yet to end.
func (q *Queue) AwaitedAcks() (n uint16) {
	for i := range int(q.sent) {
		if q.flight.At(i).QoS == 1 {
			n++
		}
	}
	return n
}

// Awaits reports whether this packet id stands for this message, sent and not
// yet acknowledged.
func (q *Queue) Awaits(packetID uint16, seq Seq) bool {
	i := q.findPacket(packetID, int(q.sent))
	return i >= 0 && q.flight.At(i).seq == seq
}

// Moved is Acknowledge for a message that the caller has published again,
// pinned, so that one commit takes it out of this queue and into another.
func (q *Queue) Moved(packetID uint16) {
	if i := q.findPacket(packetID, q.flight.Len()); i >= 0 {
		q.moved(i)
	}
}

func (q *Queue) moved(i int) {
	if q.flight.At(i).logged {
		q.progressAt = q.note(changedProgress, q.store.FlushDue())
	}
	q.finish(i)
}

// Received handles PUBREC. PUBREL may go out after the returned commit.
//
// QoS 2 ids are on disk before they are used, so here an answer to an earlier
// connection's PUBLISH counts too.
func (q *Queue) Received(packetID uint16) (c Commit, known bool) {
	i := q.findPacket(packetID, q.flight.Len())
	if i < 0 || q.flight.At(i).QoS != 2 || !q.flight.At(i).Dup {
		return 0, false
	}
	q.releaseID(i)
	return q.flight.At(i).gate, true
}

// Complete ends a QoS 2 exchange: by PUBCOMP, or by a PUBREC that refuses it.
func (q *Queue) Complete(packetID uint16, refused bool) {
	i := q.findPacket(packetID, q.flight.Len())
	if i >= 0 && q.flight.At(i).QoS == 2 && q.flight.At(i).Dup && q.flight.At(i).Released != refused {
		q.finish(i)
		q.note(changedProgress, q.store.FlushDue())
	}
}

// releaseID consumes a QoS 2 message and keeps its packet id.
func (q *Queue) releaseID(i int) {
	if e := q.flight.At(i); !e.Released {
		q.consume(e, false, q.store.now)
		e.Released, e.gate = true, q.note(changedProgress, q.store.now)
	}
}

// finish consumes the message at place i of flight and removes it.
//
// Recovery has to resend each QoS 2 message that it finds with a packet id. If
// one ends unsent, newer QoS 2 waits until the disk knows, or it would come after that.
func (q *Queue) finish(i int) {
	e := q.flight.At(i)
	if e.QoS == 2 && !e.Dup && e.logged {
		q.gate = q.note(changedProgress, q.store.now)
	}
	q.consume(e, i > 0 && e.logged && q.floor() < e.seq, q.store.FlushDue())
	q.removeFromFlight(i)
}

// discard drops the message at place i of flight, and reports whether its entry
// went too. A QoS 2 id that the client may hold is kept until it is released.
func (q *Queue) discard(i int, why DropReason) bool {
	q.CountDrop(why, 1)
	if e := q.flight.At(i); e.QoS == 2 && e.Dup {
		q.releaseID(i)
		return false
	}
	q.finish(i)
	return true
}

// emptyFlight is Purge's part for flight. The caller has done the accounting.
func (q *Queue) emptyFlight() {
	for range q.flight.Len() {
		e := q.flight.Pop()
		q.strip(&e)
		if e.QoS == 2 && e.Dup {
			e.logged, e.Released, e.gate = false, true, q.note(changedProgress, q.store.now)
			q.flight.Push(e)
		}
	}
	q.sent = 0
	if q.online {
		q.owner.Wake()
	}
}

func (q *Queue) removeFromFlight(i int) {
	q.flight.Remove(i)
	if i < int(q.sent) {
		q.sent--
	}
}

// findPacket returns the place of a packet id among the first n in flight, or -1.
func (q *Queue) findPacket(packetID uint16, n int) int {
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

// findLogged returns the place of a logged message in flight, or -1.
func (q *Queue) findLogged(seq Seq) int {
	if i := q.flightFrom(seq); i < q.flight.Len() && q.flight.At(i).seq == seq && q.flight.At(i).logged {
		return i
	}
	return -1
}

// enlist adds q to one of the Store's lists, unless listed says it is there.
func enlist(list *memory.Ring[*Queue], listed *bool, q *Queue) {
	if !*listed {
		*listed = true
		list.Push(q)
	}
}
