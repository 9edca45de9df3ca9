package store

// DropReason is why a message was discarded. The numbers are stored.
type DropReason uint8

// The reasons for a discard.
const (
	DropQueueFull  DropReason = iota // its queue's limit, or the memory budget
	DropStoreFull                    // no room on disk
	DropExpired                      // the message or its session
	DropSlowReader                   // QoS 0 for a client that does not keep up
	DropOffline                      // QoS 0 for a client that is away
	DropDenied                       // an ACL
	DropTooLarge                     // the client's maximum packet size
	DropPurged                       // an operator, or the end of the session
	DropDamaged                      // unreadable on disk
	DropNoRule                       // a bridge has no rule for it
	dropReasons
)

func (r DropReason) String() string {
	return [dropReasons]string{"queue_full", "store_full", "expired", "slow_reader", "offline",
		"denied", "too_large", "purged", "damaged", "no_rule"}[r]
}

// isLoss reports whether the message was meant to be kept.
func (r DropReason) isLoss() bool {
	return r == DropQueueFull || r == DropStoreFull || r == DropDamaged
}

// Drops counts discards, indexed by DropReason.
type Drops [dropReasons]uint64

// Drops returns the queue's discards since it was made, or since ResetDrops.
func (q *Queue) Drops() Drops {
	if q.drops == nil {
		return Drops{}
	}
	return *q.drops
}

// ResetDrops zeroes the queue's counts with the returned commit, but not the
// store's totals.
func (q *Queue) ResetDrops() Commit {
	if q.drops == nil {
		return 0
	}
	*q.drops = Drops{}
	return q.markChanged(changedDrops, q.store.now)
}

// CountDrop records n messages that the queue's session will not get. The count
// of a loss takes the message's place in a commit. Any other waits for a commit
// that is made anyway.
func (q *Queue) CountDrop(why DropReason, n int64) { q.countDrop(why, n, q.store.FlushDue()) }

func (q *Queue) countDrop(why DropReason, n int64, due Time) {
	if n <= 0 {
		return
	}
	made(&q.drops)[why] += uint64(n)
	if q.policy.Sample {
		return
	}
	q.store.CountDrop(why, n)
	q.owner.Dropped(why)
	switch {
	case why.isLoss():
		q.markChanged(changedDrops, due)
	case q.Stored():
		q.enlist(forCounts)
	}
}

// CountDrop records discards that belong to no queue.
func (s *Store) CountDrop(why DropReason, n int64) {
	s.ledger.totals[why] += uint64(n)
	s.ledger.totalsChanged = true
}
