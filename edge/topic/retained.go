package topic

import (
	"iter"
	"math"
	"strings"
)

// Retained holds one value under each name. The zero value is empty and ready.
//
// On a 64-bit machine, with a pointer for a value, a name costs about 100 bytes
// (at most 256) whatever its levels. Its string is kept, not copied.
type Retained[V any] struct {
	root node[V]
}

// Get returns the value under name.
func (r *Retained[V]) Get(name []byte) (v V, ok bool) {
	if n := find(&r.root, name); n != nil {
		return n.value, true
	}
	return v, false
}

// Set puts v under name, and returns the value that was there.
func (r *Retained[V]) Set(name string, v V) (old V, replaced bool) {
	n := r.root.insert(name, true)
	old, replaced = n.value, n.hasValue
	n.value, n.hasValue = v, true
	return old, replaced
}

// Delete removes name, and returns the value that was there.
func (r *Retained[V]) Delete(name string) (old V, ok bool) {
	n := find(&r.root, name)
	if n == nil {
		return old, false
	}
	old = n.value
	r.root.remove(name)
	return old, true
}

// All yields every value in the byte order of the names. The loop may delete
// the name that it stands on.
func (r *Retained[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) { r.root.each(yield) }
}

// Scan visits the values whose names match filter and sort after the string
// after, in byte order. It stops when visit returns false or it has looked at
// about effort entries, matching or not, and always gets past at least one.
//
// Unless it is done, pass resume as after to go on; it need not be a name. The
// tree may change between calls, and visit may delete the name that it is given.
func (r *Retained[V]) Scan(filter, after string, effort int, visit func(V) bool) (resume string, done bool) {
	s := scan[V]{filter: filter, effort: effort, visit: visit}
	if s.below(&r.root, 0, after) {
		return "", true
	}
	return s.last, false
}

// bytesPerEffort is how much of a long name counts as one more entry.
const bytesPerEffort = 64

// A scan is the state of one walk over the names that a filter can match.
type scan[V any] struct {
	filter string
	effort int
	visit  func(V) bool
	last   string // the key of the last node looked at
}

// below walks what is under n, and reports whether it got through. The key of n
// has used the filter up to the offset at. The part of the starting point that
// lies beyond that key is after.
func (s *scan[V]) below(n *node[V], at int, after string) bool {
	if at == len(s.filter) {
		return true
	}
	low, high := 0, math.MaxUint8
	if c := s.filter[at]; !isWildcard(c) {
		low, high = int(c), int(c)
	}
	if after != "" {
		low = max(low, int(after[0]))
	}
	// Each edge is looked up afresh, because visit may have removed the last.
	for i := n.search(low); i < len(n.edges) && int(n.edges[i].first) <= high; i = n.search(low) {
		e := n.edges[i]
		if !s.enter(e.child, e.child.key[len(n.key):], at, after) {
			return false
		}
		low = int(e.first) + 1
	}
	return true
}

// enter is like below, but starts at the piece of key that leads to n.
func (s *scan[V]) enter(n *node[V], piece string, at int, after string) bool {
	if at = consume(s.filter, at, piece); hidden(s.filter, n.key) {
		at = mismatch
	}
	if piece <= after { // An earlier call has looked at n, and perhaps at all below it.
		rest, onPath := strings.CutPrefix(after, piece)
		return !onPath || at == mismatch || s.below(n, at, rest)
	}
	s.last = n.key
	if at != mismatch && n.hasValue && acceptsEnd(s.filter[at:]) && !s.visit(n.value) {
		return false
	}
	cost := 1 + len(piece)/bytesPerEffort
	if s.effort <= cost {
		return false
	}
	s.effort -= cost
	return at == mismatch || s.below(n, at, "")
}

// consume matches a piece of a name against filter from the offset at, and
// returns the offset reached, or mismatch. It stays on a wildcard for as long
// as that could match more.
func consume(filter string, at int, piece string) int {
	for i := range len(piece) {
		if at < len(filter) && filter[at] == '+' {
			if piece[i] != '/' {
				continue
			}
			at++
		}
		switch {
		case at == len(filter):
			return mismatch
		case filter[at] == '#':
			return at
		case filter[at] != piece[i]:
			return mismatch
		}
		at++
	}
	return at
}

// acceptsEnd reports whether the rest of a filter is content with a name
// that ends here.
func acceptsEnd(rest string) bool {
	rest = strings.TrimPrefix(rest, "+")
	return rest == "" || rest == "#" || rest == "/#"
}
