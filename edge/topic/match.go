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
func Overlap(a, b string) bool { return !hidden(b, a) && agree(a, b, true) }

// Covers reports whether outer matches every name that inner does.
func Covers(outer, inner string) bool { return agree(outer, inner, false) }

// agree compares two filters level by level. A wildcard of a stands for whatever b
// has there, and if mutual is set, the reverse holds too.
func agree(a, b string, mutual bool) bool {
	if hidden(a, b) {
		return false
	}
	for a, b = spellOut(a), spellOut(b); ; {
		x, restOfA, moreOfA := strings.Cut(a, "/")
		y, restOfB, moreOfB := strings.Cut(b, "/")
		switch {
		case x == "#" || y == "#":
			return x == "#" || mutual
		case x != y && x != "+" && (y != "+" || !mutual):
			return false
		case !moreOfA || !moreOfB: // A # also matches its parent.
			return moreOfA == moreOfB || restOfA == "#" || restOfB == "#" && mutual
		}
		a, b = restOfA, restOfB
	}
}

// spellOut rewrites the two filters whose # does not match its parent, as that is no name.
func spellOut(filter string) string {
	switch filter {
	case "#":
		return "+/#"
	case "/#":
		return "/+/#"
	}
	return filter
}
