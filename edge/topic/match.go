package topic

import "strings"

// Match reports whether filter matches name.
func Match[T Text](filter string, name T) bool {
	return !hidden(filter, name) && follow(filter, name, 0) == len(name)
}

// hidden reports whether name starts with $ and filter with a wildcard, which
// never match (MQTT-4.7.2-1).
func hidden[T Text](filter string, name T) bool {
	return len(name) > 0 && name[0] == '$' && filter != "" && isWildcard(filter[0])
}

const mismatch = -1

// follow matches a piece of a filter against name from the offset at, and
// returns the offset reached, or mismatch. A slash just behind the name leads
// to len(name)+1, where only # can go on: that is how a/# matches a.
func follow[T Text](piece string, name T, at int) int {
	for i := range len(piece) {
		switch c := piece[i]; {
		case c == '#':
			return len(name)
		case at > len(name):
			return mismatch
		case c == '+':
			for at < len(name) && name[at] != '/' {
				at++
			}
		case c == byteAt(name, at):
			at++
		default:
			return mismatch
		}
	}
	return at
}

// byteAt reads name as if a slash followed it.
func byteAt[T Text](name T, at int) byte {
	if at < len(name) {
		return name[at]
	}
	return '/'
}

// Overlap reports whether some name matches both filters.
func Overlap(a, b string) bool {
	if hidden(a, b) || hidden(b, a) {
		return false
	}
	for x, y := levelsOf(a), levelsOf(b); ; x, y = x.next(), y.next() {
		switch {
		case x.level == "#" || y.level == "#":
			return true
		case x.ended || y.ended:
			return x.ended && y.ended
		case x.level != y.level && x.level != "+" && y.level != "+":
			return false
		}
	}
}

// Covers reports whether outer matches every name that inner does.
func Covers(outer, inner string) bool {
	if hidden(outer, inner) {
		return false
	}
	for o, i := levelsOf(outer), levelsOf(inner); ; o, i = o.next(), i.next() {
		switch {
		case o.level == "#":
			return true
		case o.ended || i.ended:
			return o.ended && i.ended
		case i.level == "#" || o.level != i.level && o.level != "+":
			return false
		}
	}
}

// A cursor stands on one level of a filter, or behind the last.
type cursor struct {
	level, rest string
	more, ended bool
}

func levelsOf(filter string) cursor {
	// A # also matches its parent, except in these two, whose parent is no name.
	switch filter {
	case "#":
		filter = "+/#"
	case "/#":
		filter = "/+/#"
	}
	return cursor{rest: filter, more: true}.next()
}

func (c cursor) next() cursor {
	level, rest, more := strings.Cut(c.rest, "/")
	return cursor{level: level, rest: rest, more: more, ended: !c.more}
}
