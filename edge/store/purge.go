package store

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
func (q *Queue) Purging() bool { return q.behind() && q.loaded < q.purgeBelow }
