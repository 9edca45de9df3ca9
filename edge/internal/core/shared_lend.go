package core

import (
	"slices"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// pick returns the next member that is online, may read the message and is usable, or nil.
func (g *group) pick(c *store.Content, usable func(*subscription) bool) *subscription {
	for range g.members {
		g.turn = (g.turn + 1) % len(g.members)
		member := g.members[g.turn]
		if conn := member.session.online(); conn != nil && conn.mayReceive(c.Topic) && usable(member) {
			return member
		}
	}
	return nil
}

// pickAbsent returns, of the members that are away and have room, the one that
// would keep the message best, or nil. Whether it may read it is known only when it
// returns. anyAway says that it is room that lacks.
func (g *group) pickAbsent(c *store.Content) (best *subscription, anyAway bool) {
	for _, member := range g.members {
		s := member.session
		if s.online() != nil || member.QoS == 0 || s.queue.TooSmallFor(c.Size()) {
			continue
		}
		anyAway = true
		if s.queue.HasRoom(c.Size(), s.logs(c)) && (best == nil || s.keepsLonger(c, best.session)) {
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

// hasIdleMember reports whether a message is worth reading however short memory is.
// One that is too large for an idle member may have to be dropped or moved.
func (g *group) hasIdleMember(size int) bool {
	lender := g.session.queue
	return slices.ContainsFunc(g.members, func(m *subscription) bool {
		s, q := m.session, m.session.queue
		return s.online() != nil && s.hasVacancy() && !q.Owes(lender) && (q.TooSmallFor(size) || q.MayBorrow(lender, size))
	})
}

func (g *group) mayLend(c *store.Content, to *session) bool {
	return to.hasVacancy() && to.queue.MayBorrow(g.session.queue, c.Size())
}

func (s *session) hasVacancy() bool { return s.queue.Vacancy(s.conn.window()) > 0 }

// target returns where a new message for the group goes.
func (g *group) target(c *store.Content) target {
	own := target{session: g.session, Terms: store.Terms{QoS: min(c.QoS, g.catch.QoS, 1)}}
	if own.QoS > 0 && g.session.queue.Unsent() {
		return own
	}
	member := g.pick(c, func(m *subscription) bool {
		// One message can be in a queue only once. A member that gets it anyway gets
		// the group's copy later, as a message of its own.
		s := m.session
		return m.termsFor(c).QoS == 0 || !s.broker.router.has(s) && g.mayLend(c, s)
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
		member, wanted := g.pickForBacklog(content)
		if !wanted {
			q.Skip(g.whyUnwanted(content))
			continue
		}
		if member == nil {
			q.Decline()
			b.timers.wakeBy(&g.session.timer, content.Expires)
			return
		}
		to := store.Recipient{Terms: member.termsFor(content), Lender: q}
		to.Logged = to.QoS > 0 && member.session.logs(content)
		if to.Logged && member.session.queue.RoomToMoveIn(content.Size()) != store.Free {
			q.Decline()
			b.timers.wakeBy(&g.session.timer, b.now.Add(retryInterval))
			return
		}
		// QoS 2 must not go out, to a clean session either, while a cut can bring it back here.
		member.session.take(content, to, to.Logged || to.QoS == 2 && g.session.logs(content))
		q.Moved(packetID)
	}
}

// pickForBacklog returns who gets a message that has waited, or nil. wanted says
// whether anyone will take it in time.
func (g *group) pickForBacklog(c *store.Content) (member *subscription, wanted bool) {
	b := g.session.broker
	var cramped bool
	member = g.pick(c, func(m *subscription) bool {
		if m.session.queue.TooSmallFor(c.Size()) {
			return false
		}
		wanted, cramped = true, cramped || m.session.hasVacancy()
		// At QoS 0 too, or a backlog would pour from the disk into a slow member's memory.
		return g.mayLend(c, m.session)
	})
	if !wanted {
		member, wanted = g.pickAbsent(c) // Or it would hold up all that is behind it.
		cramped = wanted
	}
	if member == nil && cramped {
		b.timers.wakeBy(&g.session.timer, b.now.Add(retryInterval)) // Nobody says when such room comes free.
	}
	return member, wanted
}

func (g *group) whyUnwanted(c *store.Content) DropReason {
	why := DropQueueFull
	for _, member := range g.members {
		switch s := member.session; {
		case s.queue.TooSmallFor(c.Size()):
		case s.online() != nil:
			return DropDenied
		default:
			why = DropOffline // It subscribed at QoS 0.
		}
	}
	return why
}

// giveBack implements store.GiveBack. A session that stays keeps what the store
// has no room to move. What a clean one had was in memory, and may stay there. It
// then goes out first, or each return would draw more of the backlog into memory.
func (s *session) giveBack(lender *store.Queue, c *store.Content, terms store.Terms) bool {
	b := s.broker
	// A busy disk is no obstacle: the message takes memory whether it waits or not.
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
