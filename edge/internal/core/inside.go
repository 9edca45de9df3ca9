package core

import (
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Inside is the broker as a request sees it while it runs on the core. Package ops
// needs no more of the state machine than this, and a Session's exported methods.
type Inside struct{ b *Broker }

// Within returns what may be used in a request to b, from Ask, Get or Await.
func Within(b *Broker) Inside { return Inside{b} }

// Now returns the time of this turn.
func (in Inside) Now() store.Time { return in.b.now }

// StartedAt tells this run from others. It may be called from any goroutine.
func (in Inside) StartedAt() store.Time { return in.b.startedAt }

// Store returns the broker's store.
func (in Inside) Store() *store.Store { return in.b.store }

// Settings returns those in force, which must not be modified.
func (in Inside) Settings() *Settings { return &in.b.settings }

// Budget returns what the accounts of memory hold.
func (in Inside) Budget() memory.Budget { return *in.b.budget }

// Sessions returns all of them by client id, in a map that must not be modified.
func (in Inside) Sessions() map[string]*Session { return in.b.sessions }

// WhenDurable calls done once a commit is on disk, or has taken too long.
func (in Inside) WhenDurable(commit store.Commit, done func(error)) { in.b.whenDurable(commit, done) }

// ScanRetained is a turn's part of a visit to the clients' retained values that match
// filter. Those for which visit returns true are cleared, within the flush interval.
func (in Inside) ScanRetained(filter, after string, visit func(*store.Retained) (remove bool)) (resume string, done bool) {
	return in.b.retained.tree.Scan(filter, after, SweepEffort, func(value *store.Retained) bool {
		if value.Publisher != statusOrigin && visit(value) {
			in.b.replaceRetained(string(value.Topic), nil, in.b.store.FlushDue())
		}
		return true
	})
}

// SaveRetained hurries the commit that has the last change to them, and returns it.
func (in Inside) SaveRetained() store.Commit {
	if in.b.retained.savedAt == in.b.store.OpenCommit() {
		in.b.store.CommitBy(in.b.now)
	}
	return in.b.retained.savedAt
}

// Queue returns the session's queue.
func (s *Session) Queue() *store.Queue { return s.queue }

// HasClient reports whether a client holds the session, be it paused.
func (s *Session) HasClient() bool { return s.conn != nil }

// Members returns how many a shared subscription has, and when it last lost one.
// Any other session has none.
func (s *Session) Members() (count int, leftAt store.Time) {
	if s.group == nil {
		return 0, 0
	}
	return len(s.group.members), s.group.leftAt
}

// Limits returns what the settings allow the session.
func (s *Session) Limits() (maxExpiry time.Duration, maxQueuedBytes int64) {
	return s.policy.maxExpiry, s.policy.queue.MaxBytes
}

// Traffic returns its PUBLISH packets by QoS.
func (s *Session) Traffic() (received, sent [3]uint64) { return s.traffic.received, s.traffic.sent }

// ResetCounters zeroes its traffic and drops, with the returned commit.
func (s *Session) ResetCounters() store.Commit {
	s.traffic = traffic{}
	return s.queue.ResetDrops()
}

// Disconnect ends its client's connection.
func (s *Session) Disconnect() { s.conn.endpoint.disconnect(mqtt.AdministrativeAction, "") }

// Remove ends a session that has no client, with the returned commit.
func (s *Session) Remove() store.Commit { return s.end(store.DropPurged) }

// Subscriptions yields them in the order of their filters.
func (s *Session) Subscriptions(yield func(Subscription) bool) {
	for _, sub := range s.subscriptions {
		if !yield(sub.Subscription) {
			return
		}
	}
}

// SubscriptionCount returns how many there are.
func (s *Session) SubscriptionCount() int { return len(s.subscriptions) }

// Subscribes reports whether it has a subscription with this filter.
func (s *Session) Subscribes(filter string) bool {
	_, exists := s.findSubscription(filter)
	return exists
}

// Subscribe does what its client's SUBSCRIBE would, but that only a new filter gets
// the retained values, be it after a restart.
func (s *Session) Subscribe(wanted Subscription) error {
	inner, shared, _ := CheckFilter(wanted.Filter)
	if s.access != nil && !s.access.MayReceiveSome(inner) {
		return Refuse(ErrConflict, "the ACL lets %.200q read nothing that %.200q matches; add a rule to its listener's acl_file first", s.ClientID, inner)
	}
	i, exists := s.findSubscription(wanted.Filter)
	replaying := exists && s.subscriptions[i].owedRetained
	wanted.RetainedOwed = !shared && wanted.RetainHandling != RetainedNever
	if exists {
		wanted.RetainedOwed = s.subscriptions[i].RetainedOwed
	}
	_, err := s.subscribe(wanted)
	if err == nil && exists && !replaying {
		s.stopReplay(s.subscriptions[i])
	}
	return err
}

// SavedAt returns the commit that has the last change of its subscriptions.
func (s *Session) SavedAt() store.Commit { return s.savedAt }
