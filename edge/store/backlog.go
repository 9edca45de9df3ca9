package store

// backlog is what a queue knows about its messages that are not in memory. A
// queue gets a new one whenever its position jumps, which voids a running read.
type backlog struct {
	// Where the last read stopped.
	segment segmentID
	offset  int64

	// The message at nextToRead.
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
	case q.shedding() && (!q.online || q.nextToRead >= q.nextToSend):
		b.trimming = q.overLimit()
		return min(max(q.excess(), q.bytesToDrop)+1, readBytesMax)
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
	if uncommitted := q.store.uncommitted.oldest; q.starved && (uncommitted == nil || q.nextToRead < uncommitted.seq) {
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

// loadEntry takes the queue's next durable message, and reports whether it wants more.
func (q *Queue) loadEntry(m *message, options DeliveryOptions, fromDisk bool) bool {
	seq, c := m.seq, &m.Content
	resend := q.findDurable(seq)
	if seq < q.nextToRead || seq < q.nextToSend && (resend < 0 || !q.flight.At(resend).needsBody()) {
		return true
	}
	q.nextToRead = seq
	b := q.backlog
	b.headKnown, b.headBytes = true, Footprint(c.Size())+options.idBytes()
	b.headReceived, b.headExpires = c.Received, q.store.Expiry(c)
	switch {
	case !q.online:
	case q.mayReadAhead(b.headBytes):
		q.starved = false
	case q.starved && fromDisk, resend < 0 && q.shedding():
		q.enlist(forEviction)
	default:
		return false
	}
	var survives bool
	if resend >= 0 {
		survives = q.loadResend(resend, options, m)
	} else {
		survives = q.loadUnsent(options, m)
	}
	if survives && !q.online {
		q.nextToRead, b.trimming = seq, false
		q.watchExpiry(b.headExpires)
		return false
	}
	q.nextToRead, b.headKnown, b.headBytes = seq+1, false, 0
	return true
}

// loadResend and loadUnsent report whether the message is still wanted. An
// offline queue then leaves it on disk.
func (q *Queue) loadResend(i int, options DeliveryOptions, m *message) bool {
	e := q.flight.At(i)
	e.DeliveryOptions = options // Only the QoS is kept without the body.
	q.attachBody(e, m)
	e.received, q.backlog.headExpires = m.Received, q.expires(e)
	if why, drop := q.mustDrop(e); drop && (why == DropExpired || !q.online) {
		q.noteDropped(e)
		q.discard(i, why)
		return false
	}
	if !q.online {
		q.releaseBody(e)
	}
	return true
}

func (q *Queue) loadUnsent(options DeliveryOptions, m *message) bool {
	e := q.enter(&q.ready, m, &Recipient{DeliveryOptions: options, Durable: true})
	q.watchExpiry(m.Expires)
	q.nextToRead = e.seq + 1
	if q.online {
		q.shedMemory()
		return true
	}
	if why, drop := q.mustDrop(e); drop {
		q.dropFront(&q.ready, why)
		return false
	}
	q.releaseBody(e)
	q.ready.Drop()
	return true
}

// loadUncommitted continues from the end of the disk into memory.
func (q *Queue) loadUncommitted() {
	for m := q.store.uncommitted.oldest; m != nil; {
		newer := m.newer // m may be dropped, and leave the list.
		if r := m.recipient(q); r != nil && !q.loadEntry(m, r.DeliveryOptions, false) {
			return
		}
		m = newer
	}
	q.nextToRead = q.end
}

// afterRead moves past what the queue does not need, and writes off what a read
// should have found and did not.
func (q *Queue) afterRead() {
	q.starved = false // Until its owner, woken below, asks again.
	q.nextToRead = max(q.nextToRead, q.firstOwed())
	if q.ready.Len() == 0 {
		q.nextToSend = max(q.nextToSend, q.nextToRead)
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
		case e.seq >= q.nextToRead:
			return e.seq
		case q.discard(i, DropDamaged):
			i--
		}
	}
	return q.nextToSend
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
		q.markChanged(changedProgress, q.store.FlushDue())
		q.store.maintenance.garbage = true
	}
}
