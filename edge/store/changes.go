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

// markChanged returns the commit that will hold the change, or zero if the queue is
// not stored.
func (q *Queue) markChanged(c change, due Time) Commit {
	if !q.Stored() {
		return 0
	}
	if q.changed == 0 {
		q.store.changed = append(q.store.changed, q)
	}
	if c&^q.changed&changedIdentity != 0 {
		who, _ := q.owner.Describe()
		q.store.identityBytes += int64(who.size())
	}
	q.changed |= c
	return q.store.CommitBy(due)
}

// The Save methods have a change to the queue's session committed by due. They
// return the commit that will hold it, or zero if the session is not stored.

// SaveIdentity saves the owner's Identity and Presence.
func (q *Queue) SaveIdentity(due Time) Commit {
	return q.markChanged(changedIdentity|changedPresence, due)
}

// SavePresence saves the owner's Presence.
func (q *Queue) SavePresence(due Time) Commit { return q.markChanged(changedPresence, due) }

// SaveSubscription adds or replaces a subscription.
func (q *Queue) SaveSubscription(sub Subscription, due Time) Commit {
	return q.save(recordSubscribe, due, sub.fields)
}

// SaveUnsubscribe removes a subscription.
func (q *Queue) SaveUnsubscribe(filter string, due Time) Commit {
	return q.save(recordUnsubscribe, due, func(c *codec) { c.string(&filter) })
}

// SaveReceive records that a QoS 2 publish with this packet id was accepted.
// Its message must be pinned.
func (q *Queue) SaveReceive(packetID uint16, due Time) Commit {
	return q.save(recordReceive, due, func(c *codec) { number(c, &packetID) })
}

// SaveRelease frees a packet id from SaveReceive.
func (q *Queue) SaveRelease(packetID uint16, due Time) Commit {
	return q.save(recordRelease, due, func(c *codec) { number(c, &packetID) })
}

func (q *Queue) save(t recordType, due Time, fields func(*codec)) Commit {
	if !q.Stored() {
		return 0
	}
	q.store.records.write(t, q.id, fields)
	return q.store.CommitBy(due)
}

// writeDetails writes the subscriptions and unreleased packet ids of q's session.
func (q *Queue) writeDetails(write func(recordType, queueID, func(*codec))) {
	q.owner.Details(
		func(sub Subscription) { write(recordSubscribe, q.id, sub.fields) },
		func(packetID uint16) { write(recordReceive, q.id, func(c *codec) { number(c, &packetID) }) })
}

// writeChanges writes these of q's records, if it is still stored.
func (q *Queue) writeChanges(c *codec, which change) {
	if !q.Stored() {
		return
	}
	identity, presence := q.owner.Describe()
	if which&changedIdentity != 0 {
		c.write(recordIdentity, q.id, identity.fields)
	}
	if which&changedPresence != 0 {
		c.write(recordPresence, q.id, presence.fields)
	}
	if which&changedProgress != 0 {
		c.write(recordProgress, q.id, q.writeProgress)
	}
	if which&changedDrops != 0 && q.drops != nil {
		c.write(recordDrops, q.id, q.drops.fields)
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
	if old, changed := r.values[topic]; !changed {
		r.topics = append(r.topics, topic)
		r.weight += int64(len(topic) + entryOverhead)
	} else if old != nil {
		r.weight -= int64(old.Size())
	}
	if set(&r.values, topic, value); value != nil {
		r.weight += int64(value.Size())
		s.growState(value.stateBytes())
	}
	return s.CommitBy(due)
}

// Outdated tells of a value that SaveRetained is about to replace or clear.
func (s *Store) Outdated(value *Retained) { s.growState(-value.stateBytes()) }

func (r *retainedChanges) drainTo(c *codec) {
	for _, topic := range r.topics {
		if value := r.values[topic]; value != nil {
			c.write(recordRetain, 0, value.fields)
		} else {
			c.write(recordUnretain, 0, func(c *codec) { c.string(&topic) })
		}
	}
	*r = retainedChanges{}
}
