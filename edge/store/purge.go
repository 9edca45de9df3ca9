package store

// Purge discards every message, and returns how many there were. A QoS 2
// exchange that has begun is still completed.
func (q *Queue) Purge(why DropReason) int64 {
	s, count := q.store, q.Load().Count
	if q.durable.Count > 0 || q.behind() {
		q.progressAt = q.markChanged(changedProgress, s.now)
		s.maintenance.garbage = true
	}
	for m := s.uncommitted.newest; m != nil && m.pending && q.pending.Count > 0; {
		older := m.older
		if m.recipient(q) != nil {
			q.pending.remove(int32(m.Size()))
			s.consumePending(m, q, false)
		}
		m = older
	}
	q.empty(&q.ready)
	q.empty(&q.volatile)
	q.emptyFlight()
	q.nextToSend, q.nextToRead, q.backlog = q.end, q.end, nil
	q.durable, q.memoryOnly, q.bytesToDrop = Load{}, Load{}, 0
	q.CountDrop(why, count)
	return count
}

// emptyFlight is Purge's part for flight. The caller has done the accounting.
func (q *Queue) emptyFlight() {
	for range q.flight.Len() {
		e := q.flight.Pop()
		q.releaseBody(&e)
		if e.exchanging() {
			e.durable, e.Released, e.gate = false, true, q.markChanged(changedProgress, q.store.now)
			e.state = waiting
			q.flight.Push(e)
		}
	}
	q.sent, q.parked = 0, 0
	q.wake()
}

// KeepWindow comes before a Purge of which the client knows nothing. What it has
// yet to acknowledge goes on counting against its Receive Maximum.
func (q *Queue) KeepWindow() {
	for i := range q.cursor() {
		if e := q.flight.At(i); e.QoS == 1 {
			q.holdPlace(e.PacketID)
		}
	}
}

func (q *Queue) holdPlace(packetID uint16) {
	q.addLease(lease{packetID: packetID})
	q.idsWrapped = true // The leases are out of order.
}

// HasFrom reports whether the queue may hold a message with this number or a higher one.
func (q *Queue) HasFrom(seq Seq) bool {
	last := q.volatile.Len() - 1
	return q.end > seq || last >= 0 && q.volatile.At(last).seq >= seq || q.flightFrom(seq) < q.flight.Len()
}

// PurgeBelow begins to discard the messages before seq, which must all have been
// committed. Those on disk go as they are read, until Purging reports false.
// keepWindow does what KeepWindow does for Purge.
func (q *Queue) PurgeBelow(seq Seq, keepWindow bool) {
	q.purgeBelow = max(q.purgeBelow, seq)
	q.Unpark()
	for i := q.flightFrom(seq) - 1; i >= 0; i-- {
		if e := q.flight.At(i); !e.Released {
			if keepWindow && e.state == sent && e.QoS == 1 {
				q.holdPlace(e.PacketID)
			}
			q.discard(i, DropPurged)
		}
	}
	q.unload()
	q.shed()
}

// Purging reports whether PurgeBelow has yet to finish.
func (q *Queue) Purging() bool { return q.behind() && q.nextToRead < q.purgeBelow }
