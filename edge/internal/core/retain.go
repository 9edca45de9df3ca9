package core

import (
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	retainedOverhead = 256 // counted against max_retained_bytes for each value
	// retainedSweepInterval is how long an expired value may keep its memory. It
	// is never sent.
	retainedSweepInterval = 10 * time.Second

	// backfillEffort is how many values one session's turn looks at.
	backfillEffort = 1024
	// backfillCredit is how many may be queued behind other messages.
	backfillCredit = 64
	// eagerBackfillsMax is how many SUBSCRIBE packets in a turn get their values at once.
	eagerBackfillsMax = 8
)

type retainedValues struct {
	tree    topic.Retained[*store.Retained]
	count   int // like bytes, without the broker's own
	bytes   int64
	savedAt store.Commit // has the last change
	expiry  timer
}

// retainedBytes leaves out the broker's own status, which must always fit.
func retainedBytes(r *store.Retained) int64 {
	if r == nil || r.Publisher == statusOrigin {
		return 0
	}
	return int64(r.Size() + len(r.Topic) + len(r.Publisher) + retainedOverhead)
}

// mayRetain reports whether a new value stays within the limit, or at least
// takes no more than the one that it replaces.
func (b *Broker) mayRetain(in *incoming) bool {
	if len(in.Payload) == 0 {
		return true
	}
	old, _ := b.retained.tree.Get(in.Topic)
	growth := retainedBytes(&store.Retained{Content: in.Content, Publisher: in.origin}) - retainedBytes(old)
	return growth <= 0 || b.retained.bytes+growth <= b.settings.Limits.MaxRetainedBytes
}

// retain sets or clears a topic's value [MQTT-3.3.1-5, -6], and returns the
// commit after which the disk agrees.
func (b *Broker) retain(in *incoming, due store.Time) store.Commit {
	var value *store.Retained
	switch {
	case len(in.Payload) == 0:
	case in.origin == statusOrigin || b.mayRetain(in):
		value = &store.Retained{Content: in.Clone(), Publisher: in.origin, Author: in.author, Transient: in.retainAs == Memory || in.room >= roomSoon}
	default:
		// The old value is out of date all the same.
		b.report(overRetainedBytes, in.origin, "")
		b.store.CountDrop(DropQueueFull, 1)
	}
	b.replaceRetained(string(in.Topic), value, due)
	if b.retained.savedAt == b.store.Open() && in.retainAs != Memory {
		b.store.Need(due)
	}
	return b.retained.savedAt
}

// replaceRetained sets a value, or clears it if nil, in memory and on disk.
func (b *Broker) replaceRetained(name string, value *store.Retained, due store.Time) {
	old := b.setRetained(name, value)
	wasStored := old != nil && !old.Transient
	if wasStored {
		b.store.Outdated(old)
	}
	if value != nil && !value.Transient {
		b.retained.savedAt = b.store.SaveRetained(name, value, due)
	} else if wasStored {
		b.retained.savedAt = b.store.SaveRetained(name, nil, due)
	}
}

func (b *Broker) setRetained(name string, value *store.Retained) (old *store.Retained) {
	r := &b.retained
	if value == nil {
		old, _ = r.tree.Delete(name)
	} else {
		old, _ = r.tree.Set(name, value)
		b.timers.wakeBy(&r.expiry, value.Expires.Add(retainedSweepInterval))
	}
	added, removed := retainedBytes(value), retainedBytes(old)
	r.bytes += added - removed
	b.heapBudget.Add(added - removed)
	r.count += int(min(added, 1) - min(removed, 1))
	return old
}

func (b *Broker) expireRetained() {
	for value := range b.retained.tree.All() {
		if value.Expires > b.now {
			b.timers.wakeBy(&b.retained.expiry, value.Expires.Add(retainedSweepInterval))
			continue
		}
		// Not worth a commit of its own: after a crash it would expire again.
		b.replaceRetained(string(value.Topic), nil, store.Forever)
		b.store.CountDrop(DropExpired, 1)
	}
}

// backfill is the retained values that new subscriptions have yet to get. It is
// a place in the tree, not a list, so a slow reader costs nothing and misses none.
type backfill struct {
	subscriptions []*subscription
	after         string // where the first of them has got to
	credit        int
}

func (s *session) startBackfill(sub *subscription) {
	if s.backfill == nil {
		s.backfill = &backfill{credit: backfillCredit}
	}
	if f := s.backfill; !sub.owedRetained {
		f.subscriptions, sub.owedRetained = append(f.subscriptions, sub), true
	} else if f.subscriptions[0] == sub {
		f.after = ""
	}
	s.Wake()
}

func (s *session) stopBackfill(sub *subscription) {
	if !sub.owedRetained {
		return
	}
	f := s.backfill
	sub.owedRetained = false
	switch i := slices.Index(f.subscriptions, sub); {
	case len(f.subscriptions) == 1:
		s.backfill = nil
	case i == 0:
		f.subscriptions, f.after = f.subscriptions[1:], ""
	default:
		f.subscriptions = slices.Delete(f.subscriptions, i, i+1)
	}
}

// sendRetained goes on with the backfill for as long as the client keeps up.
func (s *session) sendRetained() {
	c := s.conn
	for effort := backfillEffort; c != nil && s.backfill != nil && c.wantsRetained(); {
		if effort <= 0 {
			s.Wake()
			return
		}
		const slice = backfillEffort / 16
		f, sub := s.backfill, s.backfill.subscriptions[0]
		var done bool
		f.after, done = s.broker.retained.tree.Scan(sub.Filter, f.after, slice, func(value *store.Retained) bool {
			c.sendRetained(sub, value)
			return c.wantsRetained()
		})
		if effort -= slice; done {
			s.stopBackfill(sub)
		}
	}
}

func (c *Conn) wantsRetained() bool {
	s := c.session
	if !c.receiving {
		return c.spoolsRetained()
	}
	if c.local != nil && !c.local.hasSpareRoom() {
		c.wakeBy(c.broker.now.Add(retryInterval))
		return false
	}
	return !c.backedUp() && (s.backfill.credit > 0 || s.hasVacancy())
}

// spoolsRetained reports whether a paused Client can queue the next value now.
// Left until Resume, it would follow its own live copy, or be lost in a restart.
func (c *Conn) spoolsRetained() bool {
	b := c.broker
	if c.local == nil || !c.session.backfill.subscriptions[0].Upgrade {
		return false
	}
	room := b.store.Room(0)
	if room == store.Busy {
		c.wakeBy(b.now.Add(retryInterval))
	}
	return room == store.Free
}

func (c *Conn) sendRetained(sub *subscription, value *store.Retained) {
	b, s := c.broker, c.session
	if b.store.Expiry(&value.Content) <= b.now || !c.mayReceive(value.Topic) || sub.NoLocal && value.Publisher == s.origin() {
		return
	}
	if !b.mayStillPublish(value.Publisher, value.Author, value.Topic) || s.excludes(value.Topic) {
		return
	}
	terms := sub.termsFor(&value.Content)
	terms.Retain = true // [MQTT-3.3.1-9]
	if terms.QoS == 0 {
		c.sendOnce(&value.Content, terms)
		return
	}
	// Without room on disk it is better sent from memory than not at all.
	logged := !value.Transient && s.logs(&value.Content) && b.store.Room(value.Size()) == store.Free
	if why, fits := s.queue.Fit(value.Size(), logged); !fits {
		s.queue.CountDrop(why, 1)
		return
	}
	s.backfill.credit = max(0, s.backfill.credit-1)
	s.take(&value.Content, store.Recipient{Terms: terms, Logged: logged}, false)
	if c.receiving {
		c.sendQueued()
	}
}
