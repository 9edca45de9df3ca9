package store

// backlog is what a queue knows about its messages that are not in memory. A
// queue gets a new one whenever its position jumps, which voids a running read.
type backlog struct {
	// Where the last read stopped.
	segment segmentID
	offset  int64

	// The message at loaded.
	headKnown                 bool
	headBytes                 int64 // of memory
	headReceived, headExpires Time

	trimming bool
}

// bytesWanted returns how much the queue would read now. An online queue reads
// to deliver. An offline one reads only to drop its oldest, or to learn their age.
func (q *Queue) bytesWanted() int64 {
	if !q.behind() {
		return 0
	}
	switch b := q.backlog; {
	case q.Purging():
		return readBytesMax
	case q.shedding() && (!q.online || q.loaded >= q.next):
		b.trimming = q.overLimit()
		return min(max(q.excess(), q.evictBytes)+1, readBytesMax)
	case q.online && q.wantsRead():
		return readBytesMax
	case q.online:
		return 0
	case !b.headKnown:
		return 1
	case b.headExpires <= q.store.now:
		return readBytesMax / 4
	default:
		return 0
	}
}

// wantsRead reports whether an online queue has a use for its next messages.
func (q *Queue) wantsRead() bool {
	if uncommitted := q.store.uncommitted.oldest; q.hungry && (uncommitted == nil || q.loaded < uncommitted.seq) {
		return true
	}
	return !q.idle && q.durableBytesHeld() <= readAheadMax/2 && q.mayReadAhead(q.backlog.headBytes)
}

func (q *Queue) mayReadAhead(bytes int64) bool {
	return q.durableBytesHeld() < readAheadMax && q.MayHold(bytes+q.slotCost(true))
}

// read puts the queue in line for the disk, if it has a use for it.
func (q *Queue) read() {
	switch {
	case q.bytesWanted() == 0:
	case q.online:
		q.enlist(forRead)
	default:
		q.enlist(forProbe)
	}
}

// evictSurplus ends a turn. Until then a queue may keep all that a read has brought,
// to send it at once, so that a backlog drains however full the Queued account is.
// There is one read at a time, so that is a fixed amount.
func (s *Store) evictSurplus() {
	for s.waiting[forEviction].Len() > 0 {
		s.dequeue(forEviction).Evict()
	}
}

// absorb takes the queue's next durable message, and reports whether it wants more.
func (q *Queue) absorb(m *message, options DeliveryOptions, fromDisk bool) bool {
	seq, c := m.seq, &m.Content
	resend := q.findDurable(seq)
	if seq < q.loaded || seq < q.next && (resend < 0 || !q.flight.At(resend).needsBody()) {
		return true
	}
	q.loaded = seq
	b := q.backlog
	b.headKnown, b.headBytes = true, Footprint(c.Size())+options.idBytes()
	b.headReceived, b.headExpires = c.Received, q.store.Expiry(c)
	switch {
	case !q.online:
	case q.mayReadAhead(b.headBytes):
		q.hungry = false
	case q.hungry && fromDisk, resend < 0 && q.shedding():
		q.enlist(forEviction)
	default:
		return false
	}
	var survives bool
	if resend >= 0 {
		survives = q.absorbResend(resend, options, m)
	} else {
		survives = q.absorbUnsent(options, m)
	}
	if survives && !q.online {
		q.loaded, b.trimming = seq, false
		q.watchExpiry(b.headExpires)
		return false
	}
	q.loaded, b.headKnown, b.headBytes = seq+1, false, 0
	return true
}

// absorbResend and absorbUnsent report whether the message is still wanted. An
// offline queue then leaves it on disk.
func (q *Queue) absorbResend(i int, options DeliveryOptions, m *message) bool {
	e := q.flight.At(i)
	e.DeliveryOptions = options // Only the QoS is kept without the body.
	q.give(e, m)
	e.received, q.backlog.headExpires = m.Received, q.expires(e)
	if why, drop := q.mustDrop(e); drop && (why == DropExpired || !q.online) {
		q.evicted(e)
		q.discard(i, why)
		return false
	}
	if !q.online {
		q.strip(e)
	}
	return true
}

func (q *Queue) absorbUnsent(options DeliveryOptions, m *message) bool {
	e := q.enter(&q.ready, m, &Recipient{DeliveryOptions: options, Durable: true})
	q.watchExpiry(m.Expires)
	q.loaded = e.seq + 1
	if q.online {
		q.shedMemory()
		return true
	}
	if why, drop := q.mustDrop(e); drop {
		q.dropFront(&q.ready, why)
		return false
	}
	q.strip(e)
	q.ready.Remove(0)
	return true
}

// absorbUncommitted continues from the end of the disk into memory.
func (q *Queue) absorbUncommitted() {
	for m := q.store.uncommitted.oldest; m != nil; {
		newer := m.newer // m may be dropped, and leave the list.
		if r := m.recipient(q); r != nil && !q.absorb(m, r.DeliveryOptions, false) {
			return
		}
		m = newer
	}
	q.loaded = q.end
}

// afterRead moves past what the queue does not need, and writes off what a read
// should have found and did not.
func (q *Queue) afterRead() {
	q.hungry = false // Until its owner, woken below, asks again.
	q.loaded = max(q.loaded, q.firstOwed())
	if q.ready.Len() == 0 {
		q.next = max(q.next, q.loaded)
	}
	if !q.behind() {
		q.backlog = nil
		q.recount()
	}
	q.shed()
	q.wake()
}

// firstOwed returns the oldest message that the queue has yet to read.
func (q *Queue) firstOwed() Seq {
	for i := q.cursor(); i < q.flight.Len(); i++ {
		switch e := q.flight.At(i); {
		case !e.needsBody():
		case e.seq >= q.loaded:
			return e.seq
		case q.discard(i, DropDamaged):
			i--
		}
	}
	return q.next
}

// recount corrects the queue's counts now that all its messages are in memory.
// They are off only if some were lost to damage.
func (q *Queue) recount() {
	var found Load
	for i := range q.flight.Len() {
		if e := q.flight.At(i); e.durable {
			found.add(e.size)
		}
	}
	for i := range q.ready.Len() {
		found.add(q.ready.At(i).size)
	}
	if found != q.durable {
		q.CountDrop(DropDamaged, q.durable.Count-found.Count)
		q.durable = found
		q.note(changedProgress, q.store.FlushDue())
		q.store.maintenance.garbage = true
	}
}
