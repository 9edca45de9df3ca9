package core

import (
	"slices"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// group is a shared subscription. Its messages wait in the queue of its own session,
// which is stored once any member's is, and stay there until they are acknowledged.
// A member has only a lease. QoS 2 alone is moved to the member, as MQTT lets no
// other client have it once it has been sent [MQTT-4.8.2-5].
type group struct {
	session  *Session     // whose client id is the whole $share/NAME/FILTER
	catch    subscription // in the tree, for all the members
	members  []*subscription
	turn     int
	online   int
	servedAt store.Time
	leftAt   store.Time // when it last lost a member
}

func (b *Broker) groupFor(filter string) *group {
	s := b.sessions[filter]
	if s == nil {
		s = b.newSession(filter, nil)
		s.Kind = byte(SharedGroup)
		b.newGroup(s)
		s.applyPolicy()
	}
	return s.group
}

func (b *Broker) newGroup(s *Session) {
	s.group = &group{session: s}
	s.group.catch.session = s
}

func (g *group) add(member *subscription) {
	if len(g.members) == 0 {
		inner, _, _ := CheckFilter(g.session.ClientID)
		g.catch.entry = g.session.broker.subscriptions.Add(inner, &g.catch)
	}
	g.members = append(g.members, member)
	g.raiseQoS(member.QoS)
	member.group = g
	member.session.shared++
	if member.session.online() != nil {
		g.memberCame()
	}
}

func (g *group) raiseQoS(qos byte) { g.catch.QoS = max(g.catch.QoS, min(qos, 1)) }

// remove ends the group, with what it has queued, when the last member leaves (4.8.2).
// A member keeps its leases until it acknowledges them or disconnects.
func (g *group) remove(member *subscription) {
	i := slices.Index(g.members, member)
	g.members, g.leftAt = slices.Delete(g.members, i, i+1), g.session.broker.now
	if len(g.members) < cap(g.members)/4 {
		g.members = append([]*subscription(nil), g.members...) // Nothing pays for the spare room.
	}
	member.session.shared--
	if member.session.online() != nil {
		g.memberWent()
	}
	if len(g.members) == 0 {
		g.session.broker.subscriptions.Remove(g.catch.entry)
		g.session.end(store.DropPurged)
		return
	}
	g.session.queue.Unpark()
	g.session.Wake()
}

func (g *group) sessions() []*Session {
	sessions := make([]*Session, len(g.members))
	for i, member := range g.members {
		sessions[i] = member.session
	}
	return sessions
}

// persistFor keeps the group at least as safe as a stored member.
func (g *group) persistFor(member *Session) {
	s := g.session
	if s.Expiry == 0 {
		s.Expiry = Never
		s.queue.SaveIdentity(s.broker.now) // It may have overflowed to disk before.
	} else if !member.policy.durability.saferThan(s.policy.durability) {
		return
	}
	s.applyPolicy()
}

// raise returns p with the durability of the safest member, if that is safer.
func (g *group) raise(p policy) *policy {
	for _, member := range g.members {
		if own := member.session.choosePolicy(); own.stores(&member.session.Identity) && own.durability.saferThan(p.durability) {
			p.durability = own.durability
		}
	}
	p.queue.Shared = true
	return &p
}

func (s *Session) eachGroup(do func(*group)) {
	if s.shared == 0 {
		return
	}
	for _, sub := range s.subscriptions {
		if sub.group != nil {
			do(sub.group)
		}
	}
}

func (g *group) memberCame() {
	if g.online++; g.online == 1 {
		g.session.queue.Attach()
	}
	g.session.queue.Unpark()
	g.session.Wake()
}

func (g *group) memberWent() {
	if g.online--; g.online == 0 {
		g.session.queue.Detach()
	}
	g.session.Wake()
}

// move is a QoS 2 message that a clean member has from a group.
type move struct {
	from *group
	seq  store.Seq
}

// leaveGroups comes before a session's end. What was moved to it but never sent goes
// back. A stored group that ends with it for any reason but a request is a loss.
func (s *Session) leaveGroups(why store.DropReason) {
	b := s.broker
	for _, m := range b.moves[s] {
		if s.queue.NeverSent(m.seq) && !m.from.session.ended {
			m.from.takeBack(new(s.queue.Withdraw(m.seq)))
		}
	}
	delete(b.moves, s)
	s.eachGroup(func(g *group) {
		unasked := why == store.DropExpired || s.Expiry == 0 && g.session.Expiry > 0
		if q := g.session.queue; len(g.members) == 1 && unasked && q.Load().Count > 0 {
			b.report(lostWithSession, g.session.ClientID, "")
			q.Purge(store.DropExpired)
		}
	})
}

func (g *group) takeBack(c *store.Content) {
	options := store.DeliveryOptions{QoS: 1}
	one, room := g.session.planMove(c, options)
	if room != store.Free {
		one = g.session.planFor(c, options, Memory)
	}
	one.enqueue(c, one.Durable)
}

// keepsAGroup reports whether a group's backlog will end with the session.
func (s *Session) keepsAGroup() (keeps bool) {
	outlasts := func(m *subscription) bool { return m.session.ExpiresAt() > s.ExpiresAt() }
	s.eachGroup(func(g *group) {
		keeps = keeps || g.session.queue.Load().Count > 0 && !slices.ContainsFunc(g.members, outlasts)
	})
	return keeps
}
