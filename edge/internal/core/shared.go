package core

import (
	"math"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// group is a shared subscription. Its messages wait in the queue of its own session,
// which is stored once any member's is, and stay there until they are acknowledged.
// A member has only a lease. QoS 2 alone is moved to the member, as MQTT lets no
// other client have it once it has been sent [MQTT-4.8.2-5].
type group struct {
	session  *session     // whose client id is the whole $share/NAME/FILTER
	catch    subscription // in the tree, for all the members
	members  []*subscription
	turn     int
	online   int
	servedAt store.Time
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

func (b *Broker) newGroup(s *session) {
	s.group = &group{session: s}
	s.group.catch.session = s
}

func (g *group) add(member *subscription) {
	if len(g.members) == 0 {
		inner, _, _ := checkFilter(g.session.ClientID)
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
	g.members = slices.Delete(g.members, i, i+1)
	member.session.shared--
	if member.session.online() != nil {
		g.memberWent()
	}
	if len(g.members) == 0 {
		g.session.broker.subscriptions.Remove(g.catch.entry)
		g.session.end(DropPurged)
		return
	}
	g.session.queue.Unpark()
	g.session.Wake()
}

func (g *group) sessions() []*session {
	sessions := make([]*session, len(g.members))
	for i, member := range g.members {
		sessions[i] = member.session
	}
	return sessions
}

// persistFor keeps the group at least as safe as a stored member.
func (g *group) persistFor(member *session) {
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

func (s *session) eachGroup(do func(*group)) {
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

// offerToGroups tells the session's groups that its client may have room.
func (s *session) offerToGroups() {
	missed := s.missedSome && s.vacant()
	s.missedSome = s.missedSome && !missed
	s.eachGroup(func(g *group) {
		if missed {
			g.session.queue.Unpark()
		}
		if g.session.queue.Unsent() {
			g.session.Wake()
		}
	})
}

// vacant reports whether the session's client could be sent one more message at once.
func (s *session) vacant() bool {
	c := s.online()
	return c != nil && c.ready() && s.queue.Vacant(c.endpoint.window())
}

// accepts reports whether a member that is online may have a message, now or later.
func (member *subscription) accepts(c *store.Content) bool {
	s, options := member.session, member.optionsFor(c)
	return s.mayRead(c.Topic) && s.conn.endpoint.fits(c, options) && (options.QoS < 2 || int64(c.Size()) <= s.policy.queue.MaxBytes)
}

// pick returns the next member that is able and accepts the message, or nil.
func (g *group) pick(c *store.Content, able func(*session) bool) *subscription {
	for range g.members {
		g.turn = (g.turn + 1) % len(g.members)
		if member := g.members[g.turn]; able(member.session) && member.accepts(c) {
			return member
		}
	}
	return nil
}

// sendDirect sends a message at QoS 0, to a member that is not behind if there is one.
func (g *group) sendDirect(c *store.Content) {
	member := g.pick(c, func(s *session) bool { return s.receiving() && s.conn.ready() })
	if member == nil {
		member = g.pick(c, (*session).receiving)
	}
	if member == nil {
		g.session.queue.CountDrop(g.whyUnwanted(c), 1)
	} else if s := member.session; s.conn.send(outbound{content: c, DeliveryOptions: member.optionsFor(c)}) != sent {
		s.queue.CountDrop(DropSlowReader, 1)
	}
}

// distribute hands out what is queued, for as long as any member has room.
func (g *group) distribute() {
	for slices.ContainsFunc(g.members, func(m *subscription) bool { return m.session.vacant() }) {
		e := g.session.queue.Next(math.MaxUint16)
		if e == nil || !g.handOut(e) {
			return
		}
		g.servedAt = g.session.broker.now
	}
}

// handOut deals with the queue's next entry, and reports whether the rest may follow.
func (g *group) handOut(e *store.Entry) bool {
	q, c := g.session.queue, e.Content()
	member := g.pick(c, (*session).vacant)
	if member == nil {
		return g.passOver(c)
	}
	s, out := member.session, outbound{content: c, DeliveryOptions: member.optionsFor(c), seq: e.Seq()}
	switch out.QoS {
	case 2:
		return g.move(e, s, out.DeliveryOptions)
	case 1:
		out.packetID = s.queue.FreePacketID()
	}
	if s.conn.send(out) != sent {
		return !s.vacant() // Then it is another's turn.
	}
	if s.conn.servedAt = s.broker.now; out.QoS == 0 {
		q.Finish()
	} else {
		q.Lease(s.queue, out.packetID)
	}
	return true
}

// move hands a QoS 2 message over for good. It must not go out, to a clean session
// either, while a power cut can bring it back to the group.
func (g *group) move(e *store.Entry, to *session, options store.DeliveryOptions) bool {
	b, c := to.broker, e.Content()
	one, room := to.planMove(c, options)
	if room != store.Free {
		b.timers.wakeBy(&g.session.timer, b.now.Add(retryInterval))
		return false
	}
	one.enqueue(c, one.Durable || g.session.queue.Stored())
	g.session.queue.Moved(e.PacketID)
	return true
}

// passOver is for a message that no member with room accepts. It waits for one that
// is merely busy. For one that is away or hangs it is parked, so as to hold up nothing.
func (g *group) passOver(c *store.Content) bool {
	b, wanted := g.session.broker, false
	for _, member := range g.members {
		switch s := member.session; {
		case s.online() == nil:
			wanted = wanted || member.QoS > 0 && s.mayRead(c.Topic)
		case !member.accepts(c):
		case s.conn.hung():
			wanted, s.missedSome = true, true
		default:
			b.timers.wakeBy(&g.session.timer, min(b.now.Add(stallTimeout), c.Expires))
			return false
		}
	}
	if wanted {
		return g.session.queue.Park()
	}
	g.session.queue.Skip(g.whyUnwanted(c))
	return true
}

func (g *group) whyUnwanted(c *store.Content) DropReason {
	why := DropDenied
	for _, member := range g.members {
		switch s := member.session; {
		case !s.mayRead(c.Topic):
		case s.online() != nil:
			return DropTooLarge
		default:
			why = DropOffline
		}
	}
	return why
}
