package store

// change is a set of a queue's records that the next commit must write.
type change uint8

const (
	changedIdentity change = 1 << iota
	changedPresence
	changedProgress
	changedDrops

	changedAll = changedIdentity | changedPresence | changedProgress | changedDrops
)

// note returns the commit that will hold the change, or zero if the queue is
// not stored.
func (q *Queue) note(c change, due Time) Commit {
	if !q.Stored() {
		return 0
	}
	if q.changed == 0 {
		q.store.changed = append(q.store.changed, q)
	}
	q.changed |= c
	return q.store.Need(due)
}

// The Save methods have a change to the queue's session committed by due. They
// return the commit that will hold it, or zero if the session is not stored.

// SaveIdentity saves the owner's Identity and Presence.
func (q *Queue) SaveIdentity(due Time) Commit { return q.note(changedIdentity|changedPresence, due) }

// SavePresence saves the owner's Presence.
func (q *Queue) SavePresence(due Time) Commit { return q.note(changedPresence, due) }

// SaveSubscription adds or replaces a subscription.
func (q *Queue) SaveSubscription(sub Subscription, due Time) Commit {
	return q.save(due, func(e *encoder) { e.subscription(q.id, sub) })
}

// SaveUnsubscribe removes a subscription.
func (q *Queue) SaveUnsubscribe(filter string, due Time) Commit {
	return q.save(due, func(e *encoder) {
		e.beginFor(recordUnsubscribe, q.id)
		e.string(filter)
		e.end()
	})
}

// SaveReceive records that a QoS 2 publish with this packet id was accepted.
// Its message must be pinned.
func (q *Queue) SaveReceive(packetID uint16, due Time) Commit {
	return q.save(due, func(e *encoder) { e.packetID(recordReceive, q.id, packetID) })
}

// SaveRelease frees a packet id from SaveReceive.
func (q *Queue) SaveRelease(packetID uint16, due Time) Commit {
	return q.save(due, func(e *encoder) { e.packetID(recordRelease, q.id, packetID) })
}

func (q *Queue) save(due Time, write func(*encoder)) Commit {
	if !q.Stored() {
		return 0
	}
	write(&q.store.records)
	return q.store.Need(due)
}

// details writes the subscriptions and unreleased packet ids of q's session.
func (e *encoder) details(q *Queue) {
	q.owner.Details(
		func(sub Subscription) { e.subscription(q.id, sub) },
		func(packetID uint16) { e.packetID(recordReceive, q.id, packetID) })
}

// changes writes these of q's records.
func (e *encoder) changes(q *Queue, c change, mark Seq) {
	identity, presence := q.owner.Describe()
	if c&changedIdentity != 0 {
		e.identity(q.id, identity)
	}
	if c&changedPresence != 0 {
		e.presence(q.id, presence)
	}
	if c&changedProgress != 0 {
		e.progress(q, mark)
	}
	if c&changedDrops != 0 {
		e.queueDrops(q)
	}
}

// retainedChanges is the latest uncommitted value of each topic that changed.
type retainedChanges struct {
	values map[string]*Retained // nil for a cleared topic
	topics []string             // in order of first change
	weight int64
}

// SaveRetained sets a topic's retained value, or clears it if value is nil.
func (s *Store) SaveRetained(topic string, value *Retained, due Time) Commit {
	r := &s.retained
	if r.values == nil {
		r.values = make(map[string]*Retained)
	}
	if old, changed := r.values[topic]; !changed {
		r.topics = append(r.topics, topic)
		r.weight += int64(len(topic) + entryOverhead)
	} else if old != nil {
		r.weight -= int64(old.Size())
	}
	if r.values[topic] = value; value != nil {
		r.weight += int64(value.Size())
		s.growState(value.stateBytes())
	}
	return s.Need(due)
}

// Outdated tells of a value that SaveRetained is about to replace or clear.
func (s *Store) Outdated(value *Retained) { s.growState(-value.stateBytes()) }

func (r *retainedChanges) drainTo(e *encoder) {
	for _, topic := range r.topics {
		if value := r.values[topic]; value != nil {
			e.retained(value)
			continue
		}
		e.begin(recordUnretain)
		e.string(topic)
		e.end()
	}
	*r = retainedChanges{}
}
