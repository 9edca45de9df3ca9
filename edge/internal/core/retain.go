package core

import (
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	retainedOverhead = 256 // counted against max_retained_bytes for each value
	// retainedSweepInterval is how long an expired value may keep its memory. It
	// is never sent.
	retainedSweepInterval = 10 * time.Second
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
func (b *Broker) mayRetain(in *publication) bool {
	if len(in.Payload) == 0 {
		return true
	}
	old, _ := b.retained.tree.Get(in.Topic)
	growth := retainedBytes(&store.Retained{Content: in.Content, Publisher: in.origin}) - retainedBytes(old)
	return growth <= 0 || b.retained.bytes+growth <= b.settings.Limits.MaxRetainedBytes
}

// retain sets or clears a topic's value [MQTT-3.3.1-5, -6], and returns the
// commit after which the disk agrees.
func (b *Broker) retain(in *publication, as Durability, bypassed bool, due store.Time) store.Commit {
	var value *store.Retained
	switch {
	case len(in.Payload) == 0:
	case in.origin == statusOrigin || b.mayRetain(in):
		value = &store.Retained{Content: in.Clone(), Publisher: in.origin, Author: in.author, Transient: as == Memory || bypassed}
	default:
		// The old value is out of date all the same.
		b.report(overRetainedBytes, in.origin, "")
		b.store.CountDrop(store.DropQueueFull, 1)
	}
	b.replaceRetained(string(in.Topic), value, due)
	if b.retained.savedAt == b.store.OpenCommit() && as != Memory {
		b.store.CommitBy(due)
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
		b.store.CountDrop(store.DropExpired, 1)
	}
}
