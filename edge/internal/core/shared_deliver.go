package core

import (
	"math"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// leaseTimeout is how long a member may keep a message that another could have. It is
// long, as some workers acknowledge a job only when it is done.
const leaseTimeout = 5 * time.Minute

// offerToGroups tells the session's groups that its client may have room.
func (s *Session) offerToGroups() {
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
func (s *Session) vacant() bool {
	c := s.online()
	return c != nil && c.ready() && s.queue.Vacant(c.endpoint.window())
}

// accepts reports whether a member that is online may have a message, now or later.
func (member *subscription) accepts(c *store.Content) bool {
	s, options := member.session, member.optionsFor(c)
	return member.mayRead(c.Topic) && s.conn.endpoint.fits(c, options) && (options.QoS < 2 || int64(c.Size()) <= s.policy.queue.MaxBytes)
}

// pick returns the next member that is able and accepts the message, or nil.
func (g *group) pick(c *store.Content, able func(*Session) bool) *subscription {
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
	member := g.pick(c, func(s *Session) bool { return s.Receiving() && s.conn.ready() })
	if member == nil {
		member = g.pick(c, (*Session).Receiving)
	}
	if member == nil {
		g.session.queue.CountDrop(g.whyUnwanted(c), 1)
	} else if s := member.session; s.conn.send(outbound{content: c, DeliveryOptions: member.optionsFor(c)}) != sent {
		s.queue.CountDrop(store.DropSlowReader, 1)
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
	member := g.pick(c, (*Session).vacant)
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
		s.conn.wakeBy(s.broker.now.Add(leaseTimeout))
	}
	return true
}

// move hands a QoS 2 message over for good. It must not go out, to a clean session
// either, while a power cut can bring it back to the group.
func (g *group) move(e *store.Entry, to *Session, options store.DeliveryOptions) bool {
	b, c := to.broker, e.Content()
	one, room := to.planMove(c, options)
	if room != store.Free || one.mode == overflow { // From there it could not be given back.
		b.timers.wakeBy(&g.session.timer, b.now.Add(retryInterval))
		return false
	}
	if to.Expiry == 0 {
		unsent := slices.DeleteFunc(b.moves[to], func(m move) bool { return !to.queue.NeverSent(m.seq) })
		b.moves[to] = append(unsent, move{g, b.store.NextSeq()})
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
			wanted = wanted || member.QoS > 0 && member.mayRead(c.Topic)
		case !member.accepts(c):
		case s.conn.hung():
			wanted, s.missedSome = true, true
		default:
			b.timers.wakeBy(&g.session.timer, min(b.now.Add(stallTimeout), c.Expires))
			return false
		}
	}
	if !wanted {
		g.session.queue.Skip(g.whyUnwanted(c))
	} else if !g.session.queue.Park() {
		b.report(groupHeldUp, g.session.ClientID, "")
		b.timers.wakeBy(&g.session.timer, b.now.Add(stallTimeout))
		return false
	}
	return true
}

func (g *group) whyUnwanted(c *store.Content) store.DropReason {
	why := store.DropDenied
	for _, member := range g.members {
		switch {
		case !member.mayRead(c.Topic):
		case member.session.online() != nil:
			return store.DropTooLarge
		default:
			why = store.DropOffline
		}
	}
	return why
}

// reviewLeases disconnects a member that has sat on a message for too long, so that
// another gets it. MQTT has no other way to take it back.
func (c *Conn) reviewLeases() {
	if !c.receiving {
		return
	}
	owner, since := c.session.queue.OldestLease()
	from, holdsAny := owner.(*Session)
	isOther := func(m *subscription) bool { return m.session != c.session && m.session.Receiving() }
	switch now := c.broker.now; {
	case !holdsAny:
	case now.Sub(since) < leaseTimeout:
		c.wakeBy(since.Add(leaseTimeout))
	case slices.ContainsFunc(from.group.members, isOther):
		c.overLimit(hung, mqtt.QuotaExceeded, "it does not acknowledge a shared subscription's messages")
	default:
		c.wakeBy(now.Add(stallTimeout))
	}
}
