package core

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	sessionBytes    = 896 // charged for a session and its queue
	unreleasedBytes = 16
	// retainedWillCopies is charged because a commit or checkpoint takes all the wills of
	// keepWill at once, with their client ids. No CONNECT waits for that.
	retainedWillCopies = 8
)

// Session is all that belongs to a client id. It may be used only on the core.
type Session struct {
	broker *Broker
	store.Identity
	store.Presence
	queue         *store.Queue
	conn          *connection
	access        Access // nil if it may do anything
	policy        *policy
	group         *group              // if it is a shared subscription's queue
	subscriptions []*subscription     // by filter
	filterBytes   int64               // of those
	unreleased    map[uint16]struct{} // QoS 2 packet ids that await PUBREL
	replay        *replay
	options       *ClientOptions // of its last in-process client
	willOwner     *willOwner
	author        *store.Author // shared by the values that it retains, from the first
	timer         timer
	traffic       traffic

	// savedAt is the commit that has the last change which a client waited for.
	// Asking for the same again must wait for it too.
	savedAt store.Commit
	// releasedAt is the same for PUBREL, which CONNACK need not wait for.
	releasedAt store.Commit
	// disarmedAt is the commit that says that the will has gone.
	disarmedAt store.Commit

	drainingDue store.Time // when a crowded session is next looked at

	targetIndex    int32 // its place among the targets of the last routing that picked it
	shared         int32 // how many of its subscriptions are
	mostUnreleased int32 // that the map has held
	awake          bool
	ended          bool
	crowded        bool // its queue has outgrown its share of memory
	deferring      bool // QoS 0 waits in its queue, and none may overtake that
	missedSome     bool // a group has parked messages while its client hung
	willWaits      bool // it is in Broker.dueWills
	abandoned      bool // a spool whose bridge has left the config

	eagerReplays uint8 // in this turn
}

// newSession adds a session, with a recovered queue or else a new one.
func (b *Broker) newSession(clientID string, queue *store.Queue) *Session {
	s := &Session{broker: b, Identity: store.Identity{ClientID: clientID}, queue: queue}
	s.timer.owner = s
	if queue == nil {
		s.queue = b.store.NewQueue(s)
	} else {
		queue.Adopt(s)
	}
	b.sessions[clientID] = s
	b.budget.State.Charge(identityBytes(&s.Identity))
	return s
}

func identityBytes(who *store.Identity) int64 {
	bytes := memory.Allocated(len(who.ClientID)) + memory.Allocated(len(who.User))
	if who.Will != nil {
		bytes += memory.Allocated(who.Will.Size())
		if who.Will.Retain {
			bytes *= retainedWillCopies
		}
	}
	return int64(sessionBytes + bytes)
}

func (s *Session) setIdentity(who store.Identity) {
	s.broker.budget.State.Charge(identityBytes(&who) - identityBytes(&s.Identity))
	who.ClientID = s.ClientID // The string that the map of sessions holds.
	s.Identity = who
}

// Type returns what the session stands for, by its profile if that says.
func (s *Session) Type() Kind { return cmp.Or(s.policy.kind, Kind(s.Kind)) }

// Internal reports whether the session is a bridge's, a port's, a shared
// subscription's or another that no network client can have.
func (s *Session) Internal() bool { return strings.HasPrefix(s.ClientID, reservedIDPrefix) }

// Connected reports whether the session has a client; for a bridge, an upstream.
func (s *Session) Connected() bool { return s.Receiving() || s.conn != nil && Kind(s.Kind) != Bridge }

// OldestAge is zero if the queue is empty, or its head has not been read yet.
func (s *Session) OldestAge() time.Duration {
	if oldest := s.queue.Oldest(); oldest != store.Forever {
		return max(0, s.broker.now.Sub(oldest))
	}
	return 0
}

// origin names the publisher whose messages No Local keeps from this session.
func (s *Session) origin() string { return cmp.Or(s.Family, s.ClientID) }

// join gives the session to a connection. Only what a power cut must not undo
// is committed at once; that a client came back can wait.
func (s *Session) join(c *connection, who store.Identity, presence store.Presence) {
	b := s.broker
	if who.Will == nil {
		who.Will = s.Will // Unarmed, it means nothing and need not be written out.
	}
	changed := who.User != s.User || who.AuthMethod != s.AuthMethod || who.Expiry != s.Expiry ||
		who.Listener != s.Listener || who.Family != s.Family || who.Kind != s.Kind || !sameWill(who.Will, s.Will)
	// The disk goes on saying "armed" until the commit that disarms is cut.
	armedOnDisk := s.WillArmed || s.disarmedAt == b.store.OpenCommit()
	changed = changed || presence.WillArmed != armedOnDisk

	s.conn, c.session = c, s
	who.Note = s.Note
	s.setIdentity(who)
	presence.Resubscribe = s.Resubscribe
	s.Presence, s.author, s.willOwner, s.disarmedAt, s.crowded = presence, nil, nil, 0, false
	b.timers.stop(&s.timer)
	if changed {
		s.savedAt = s.queue.SaveIdentity(b.now)
	} else {
		s.queue.SavePresence(b.store.FlushDue())
	}
	s.applyPolicy()
}

// attach starts deliveries to the session's connection.
func (s *Session) attach() {
	s.conn.receiving, s.conn.servedAt = true, s.broker.now
	s.queue.Attach()
	s.Wake()
	s.eachGroup((*group).memberCame)
	s.resumeStatistics()
}

// detach stops them.
func (s *Session) detach() {
	if s.conn.receiving {
		s.conn.receiving = false
		if !s.policy.queueQoS0 {
			s.queue.DropQoS0()
		}
		s.queue.Detach()
		s.eachGroup((*group).memberWent)
	}
}

// online returns the connection that takes deliveries, or nil.
func (s *Session) online() *connection {
	if s.conn != nil && s.conn.receiving {
		return s.conn
	}
	return nil
}

// Receiving reports whether anyone takes from the session's queue.
func (s *Session) Receiving() bool { return s.online() != nil || s.group != nil && s.group.online > 0 }

// leave is called when the session's connection has closed.
func (s *Session) leave() {
	b := s.broker
	s.detach()
	s.conn, s.Online, s.DisconnectedAt = nil, false, b.now
	if s.Expiry > 0 {
		s.queue.SavePresence(b.store.FlushDue())
	}
	s.reviewAbsence()
}

// end removes a session that has no connection, and returns the commit that does.
func (s *Session) end(why store.DropReason) store.Commit {
	b := s.broker
	s.ended = true
	delete(b.sessions, s.ClientID)
	delete(b.statistics.readers, s)
	b.timers.stop(&s.timer)
	s.leaveGroups(why)
	commit := s.queue.Remove(why)
	for len(s.subscriptions) > 0 {
		s.Unsubscribe(s.subscriptions[len(s.subscriptions)-1].Filter)
	}
	b.discards.add(s.ClientID, commit, b.store.Durable())
	b.budget.State.Charge(-identityBytes(&s.Identity) - int64(len(s.unreleased))*unreleasedBytes)
	s.publishWill()
	return commit
}

// Wake implements store.Owner.
func (s *Session) Wake() {
	if !s.awake {
		s.awake = true
		s.broker.awake.Push(s)
	}
}

// Describe implements store.Owner.
func (s *Session) Describe() (*store.Identity, *store.Presence) { return &s.Identity, &s.Presence }

// Details implements store.Owner.
func (s *Session) Details(subscription func(store.Subscription), unreleased func(uint16)) {
	if s.Expiry == 0 {
		return // It has only overflowed to disk, and recovery discards it.
	}
	for _, sub := range s.subscriptions {
		subscription(sub.Subscription)
	}
	if len(s.unreleased) > 0 {
		for _, id := range slices.Sorted(maps.Keys(s.unreleased)) {
			unreleased(id)
		}
	}
}

// discards remembers the sessions whose removal is not on disk yet. A client
// must not be told that it has no session while a power cut could bring one back.
type discards struct {
	commits map[string]store.Commit
	latest  store.Commit
}

func (d *discards) add(clientID string, commit, durable store.Commit) {
	if commit == 0 {
		return
	}
	if d.commits == nil || d.latest <= durable {
		d.commits = make(map[string]store.Commit)
	} else if commit != d.latest {
		maps.DeleteFunc(d.commits, func(_ string, c store.Commit) bool { return c <= durable })
	}
	d.commits[clientID], d.latest = commit, commit
}

func (d *discards) of(clientID string, durable store.Commit) store.Commit {
	if d.latest <= durable {
		d.commits = nil
	}
	return d.commits[clientID]
}
