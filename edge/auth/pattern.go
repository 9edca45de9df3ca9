package auth

import (
	"strings"

	"github.com/limpet-mqtt/limpet/edge/topic"
)

// An identity is what a pattern's %c and %u stand for.
type identity struct {
	clientID string
	user     string // empty unless proved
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
	// A # also matches its parent, except in these two, whose parent is no name.
	switch string(subject) {
	case "#":
		return walk(pattern, who, "+/#", grant)
	case "/#":
		return walk(pattern, who, "/+/#", grant)
	}
	return walk(pattern, who, subject, grant)
}

// walk is covers without the special cases at the start of a topic.
func walk[T topic.Text](pattern string, who *identity, subject T, grant bool) bool {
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
