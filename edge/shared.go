package edge

import (
	"slices"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// group is a shared subscription. A message goes straight to a member that has
// room for it, in turn. If none has, it waits in the queue of the group's own
// session, which is stored once any member's is. What a member leaves
// unacknowledged goes back there.
type group struct {
	session *session     // whose client id is the whole $share/NAME/FILTER
	catch   subscription // in the tree, for all the members
	members []*subscription
	turn    int
	online  int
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

func (g *group) raiseQoS(qos byte) { g.catch.QoS = max(g.catch.QoS, qos) }

// remove ends the group, with what it has queued, when the last member leaves (4.8.2).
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
	g.session.Wake()
}

// persistGroups keeps the groups of a stored session at least as safe as it is.
func (s *session) persistGroups() { s.eachGroup(func(g *group) { g.persistFor(s) }) }

func (g *group) persistFor(member *session) {
	if s := g.session; s.Expiry == 0 || member.policy.durability.saferThan(s.policy.durability) {
		s.Expiry = Never
		s.applyPolicy()
	}
}

// raise returns p with the durability of the safest member, if that is safer.
func (g *group) raise(p policy) *policy {
	for _, member := range g.members {
		if own := member.session.choosePolicy(); own.stores(&member.session.Identity) && own.durability.saferThan(p.durability) {
			p.durability = own.durability
		}
	}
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
	g.session.Wake()
}

func (g *group) memberWent() {
	if g.online--; g.online == 0 {
		g.session.queue.Detach(g.session.giveBack)
	}
}

func (g *group) memberReady() {
	if g.session.queue.Unsent() {
		g.session.Wake()
	}
}

// pick returns the next member that can take the message now, or nil. readable
// says whether any that is online may read it.
func (g *group) pick(c *store.Content, usable func(*subscription) bool) (member *subscription, readable bool) {
	for range g.members {
		g.turn = (g.turn + 1) % len(g.members)
		member = g.members[g.turn]
		if conn := member.session.online(); conn != nil && conn.mayReceive(c.Topic) {
			if readable = true; usable(member) {
				return member, true
			}
		}
	}
	return nil, readable
}

// pickAbsent returns, of the members that are away and have room, the one that
// would keep the message best, or nil. Whether it may read it is known only when it
// returns. anyAway says that it is room that lacks.
func (g *group) pickAbsent(c *store.Content) (best *subscription, anyAway bool) {
	for _, member := range g.members {
		s := member.session
		if s.online() != nil || member.QoS == 0 {
			continue
		}
		anyAway = true
		if _, fits := s.queue.Fit(c.Size(), s.logs(c)); fits && (best == nil || s.keepsLonger(c, best.session)) {
			best = member
		}
	}
	return best, anyAway
}

func (s *session) keepsLonger(c *store.Content, other *session) bool {
	if logs := s.logs(c); logs != other.logs(c) {
		return logs
	}
	return s.expiresAt() > other.expiresAt()
}

func (sub *subscription) idle() bool {
	s := sub.session
	return s.online() != nil && s.hasVacancy() && s.queue.Load().Count == 0
}

// hasRoom counts memory too, for what is lent stays there until it is acknowledged.
func (sub *subscription) hasRoom(c *store.Content) bool {
	return sub.session.hasVacancy() && sub.session.queue.HasRoom(c.Size())
}

func (s *session) hasVacancy() bool { return s.queue.Vacancy(s.conn.window()) > 0 }

// target returns where a new message for the group goes.
func (g *group) target(c *store.Content) target {
	own := target{session: g.session, Terms: store.Terms{QoS: min(c.QoS, g.catch.QoS, 1)}}
	if own.QoS > 0 && g.session.queue.Unsent() {
		return own
	}
	// One message can be in a queue only once. A member that gets it anyway gets
	// the group's copy later, as a message of its own.
	member, _ := g.pick(c, func(m *subscription) bool {
		return min(c.QoS, m.QoS) == 0 || !g.session.broker.router.has(m.session) && m.hasRoom(c)
	})
	if member == nil {
		return own
	}
	return target{session: member.session, Terms: member.termsFor(c), lender: g.session.queue}
}

// distribute moves what has waited to the members that have room.
func (g *group) distribute() {
	b, q := g.session.broker, g.session.queue
	for g.online > 0 {
		e := q.Next(1)
		if e == nil {
			return
		}
		content, packetID := e.Content(), e.PacketID
		// At QoS 0 too, or a backlog would pour from the disk into a slow member's memory.
		member, wanted := g.pick(content, func(m *subscription) bool { return m.hasRoom(content) || m.idle() })
		if !wanted {
			member, wanted = g.pickAbsent(content) // Or it would hold up all that is behind it.
		}
		if !wanted {
			q.Skip(DropDenied)
			continue
		}
		if member == nil {
			b.timers.wakeBy(&g.session.timer, content.Expires)
			return
		}
		to := store.Recipient{Terms: member.termsFor(content), Lender: q}
		to.Logged = to.QoS > 0 && member.session.logs(content)
		if to.Logged && member.session.queue.RoomToMoveIn(content.Size()) != store.Free {
			b.timers.wakeBy(&g.session.timer, b.now.Add(retryInterval))
			return
		}
		// QoS 2 must not go out, to a clean session either, while a cut can bring it back here.
		member.session.take(content, to, to.Logged || to.QoS == 2 && g.session.logs(content))
		q.Moved(packetID)
	}
}

// giveBack implements store.GiveBack. A session that stays keeps what the store
// has no room to move. What a clean one had was in memory, and may stay there. It
// then goes out first, or each return would draw more of the backlog into memory.
func (s *session) giveBack(lender *store.Queue, c *store.Content, terms store.Terms) bool {
	// It is in memory already, so however much waits for a working disk, it may too.
	b := s.broker
	room := lender.RoomToMoveIn(c.Size()) == store.Free || b.store.Fits(c.Size()) && !b.diskFailing()
	if s.Expiry > 0 && !room {
		return false
	}
	for _, sub := range s.subscriptions {
		if g := sub.group; g != nil && g.session.queue == lender && terms.QoS > 0 {
			logs := g.session.logs(c)
			to := store.Recipient{Terms: store.Terms{QoS: 1}, Logged: logs && room, Ahead: logs && !room}
			g.session.take(c, to, to.Logged)
			return true
		}
	}
	return false
}
