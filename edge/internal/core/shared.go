package core

import "slices"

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
