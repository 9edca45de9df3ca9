package auth

import (
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/topic"
)

// An identity is what a pattern's %c and %u stand for.
type identity struct {
	clientID string
	user     string // empty unless proved
}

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
	c := &access{identity: who, own: a.byUser[who.user], patterns: &a.patterns}
	if c.own == nil {
		c.own = &noRules
	}
	// Mosquitto gives a client with a wildcard in either name no pattern at all.
	if strings.ContainsAny(who.clientID, "+#") || strings.ContainsAny(who.user, "+#") {
		c.patterns = &noRules
	}
	return c
}

func (c *access) MayPublish(name []byte) bool { return c.may(name, c.own.write, c.patterns.write) }

func (c *access) MayReceive(name []byte) bool { return c.may(name, c.own.read, c.patterns.read) }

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

// covers reports whether pattern, filled in for who, matches every name that
// subject does. The subject is a filter or simply a name.
//
// In a grant, a value that would reach outside its own level matches nothing. In
// a deny it is plain text, so that an odd client id is no way around the rule.
func covers[T topic.Text](pattern string, who *identity, subject T, grant bool) bool {
	if len(subject) == 0 || subject[0] == '$' && (pattern[0] == '+' || pattern[0] == '#' || grant && pattern[0] != '$') {
		return false
	}
	at := 0
	for ; pattern != "" && pattern != "#"; pattern = pattern[1:] {
		value, isPlaceholder := who.fill(pattern)
		switch rest := subject[at:]; {
		case isPlaceholder:
			if value == "" || len(rest) < len(value) || string(rest[:len(value)]) != value ||
				grant && strings.Contains(value, "/") {
				return false
			}
			at, pattern = at+len(value), pattern[1:]
		case len(rest) == 0 && pattern[0] != '+':
			return pattern == "/#"
		case pattern[0] == '+' && string(rest) != "#":
			for at < len(subject) && subject[at] != '/' {
				at++
			}
		case pattern[0] == rest[0]:
			at++
		default:
			return false
		}
	}
	return pattern == "#" || at == len(subject)
}

// fill returns the value of the placeholder that pattern starts with, if any.
func (who *identity) fill(pattern string) (value string, isPlaceholder bool) {
	switch {
	case strings.HasPrefix(pattern, "%c"):
		return who.clientID, true
	case strings.HasPrefix(pattern, "%u"):
		return who.user, true
	}
	return "", false
}
