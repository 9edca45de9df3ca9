package auth

import (
	"cmp"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/topic"
)

// access is one client's view of an ACL, and implements [edge.Access]. Patterns
// are filled in while they are matched, so it takes 48 bytes however many there
// are.
type access struct {
	identity
	own      *rules
	patterns *rules
}

var noRules rules

func (a *ACL) access(who identity) *access {
	c := &access{identity: who, own: cmp.Or(a.byUser[who.user], &noRules), patterns: &a.patterns}
	// Mosquitto gives a client with a wildcard in either name no pattern at all.
	if strings.ContainsAny(who.clientID, "+#") || strings.ContainsAny(who.user, "+#") {
		c.patterns = &noRules
	}
	return c
}

func (c *access) MayPublish(name []byte) bool { return c.may(name, c.own.write, c.patterns.write) }

func (c *access) MayReceive(name []byte) bool { return c.may(name, c.own.read, c.patterns.read) }

func (c *access) MayReceiveQueued(name []byte) bool { return c.MayReceive(name) }

// may takes the first verdict in Mosquitto's order, in which a user's own grant
// comes before a pattern's deny.
func (c *access) may(name []byte, ownGrants, patternGrants []string) bool {
	matches := func(filter string) bool { return topic.Match(filter, name) }
	denies := func(pattern string) bool { return covers(pattern, &c.identity, name, false) }
	grants := func(pattern string) bool { return covers(pattern, &c.identity, name, true) }
	switch {
	case slices.ContainsFunc(c.own.deny, matches):
		return false
	case slices.ContainsFunc(ownGrants, matches):
		return true
	case slices.ContainsFunc(c.patterns.deny, denies):
		return false
	}
	return slices.ContainsFunc(patternGrants, grants)
}

// MaySubscribe refuses only a filter that a deny rule empties. Any other is let
// through, as by Mosquitto, and each delivery is checked.
func (c *access) MaySubscribe(filter string) bool {
	switch {
	case slices.ContainsFunc(c.own.deny, func(deny string) bool { return topic.Covers(deny, filter) }):
		return false
	case slices.ContainsFunc(c.own.read, func(grant string) bool { return topic.Overlap(grant, filter) }):
		return true
	}
	return !slices.ContainsFunc(c.patterns.deny, func(deny string) bool { return covers(deny, &c.identity, filter, false) })
}

// MayReceiveSome reports whether any topic that the filter matches is granted.
func (c *access) MayReceiveSome(filter string) bool {
	overlaps := func(grant string) bool { return topic.Overlap(grant, filter) }
	fill := strings.NewReplacer("%c", c.clientID, "%u", c.user)
	grants := func(pattern string) bool {
		filled := fill.Replace(pattern)
		return overlaps(filled) && covers(pattern, &c.identity, filled, true) // Not every value may be filled in.
	}
	return c.MaySubscribe(filter) && (slices.ContainsFunc(c.own.read, overlaps) || slices.ContainsFunc(c.patterns.read, grants))
}

// queuedAccess is an access that also knows the ACLs before its own.
type queuedAccess struct {
	*access
	// earlier has nil for a time without an ACL.
	earlier []*access
}

func (c queuedAccess) MayReceiveQueued(name []byte) bool {
	return c.MayReceive(name) || slices.ContainsFunc(c.earlier, func(was *access) bool { return was == nil || was.MayReceive(name) })
}
