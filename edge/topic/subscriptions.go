package topic

// Subscriptions holds any number of values under each filter. The zero value is
// empty and ready.
//
// On a 64-bit machine an entry costs 24 bytes plus its value, and a distinct
// filter about 100 more (at most 256) whatever its levels. The filter's string
// is kept, not copied.
type Subscriptions[V any] struct {
	root node[*Entry[V]]
}

// Entry is one value under one filter.
type Entry[V any] struct {
	// Value is the caller's to change in place.
	Value V

	// The entries of a filter form a ring, and its node points to the oldest.
	previous, next *Entry[V]
	node           *node[*Entry[V]]
}

// Filter returns the string that the tree keeps for all entries of e's filter. e must be in it.
func (e *Entry[V]) Filter() string { return e.node.key }

// Add puts v under filter, behind any values already there.
func (s *Subscriptions[V]) Add(filter string, v V) *Entry[V] {
	e := &Entry[V]{Value: v, node: s.root.insert(filter, false)}
	if !e.node.hasValue {
		e.node.value, e.node.hasValue = e, true
		e.previous, e.next = e, e
		return e
	}
	oldest := e.node.value
	e.previous, e.next = oldest.previous, oldest
	e.previous.next, oldest.previous = e, e
	return e
}

// Remove takes e out, if it is still in. Its Value stays.
func (s *Subscriptions[V]) Remove(e *Entry[V]) {
	switch {
	case e.node == nil:
		return
	case e.next == e:
		s.root.remove(e.node.key)
	case e.node.value == e:
		e.node.value = e.next
	}
	e.previous.next, e.next.previous = e.next, e.previous
	e.previous, e.next, e.node = nil, nil, nil
}

// Match appends the entries whose filters match name, in an order that depends
// only on the filters and, under one filter, on age.
func (s *Subscriptions[V]) Match(name []byte, into []*Entry[V]) []*Entry[V] {
	return collect(&s.root, name, 0, into)
}

// collect appends the matches at and below n, whose key has matched name up to
// the offset at.
func collect[V any](n *node[*Entry[V]], name []byte, at int, into []*Entry[V]) []*Entry[V] {
	if n.hasValue && at == len(name) {
		into = append(into, n.value)
		for e := n.value.next; e != n.value; e = e.next {
			into = append(into, e)
		}
	}
	if len(n.edges) == 0 {
		return into
	}
	literal := byteAt(name, at)
	// A wildcard begins a level, and at the start it does not match a $ (MQTT-4.7.2-1).
	beginsLevel := n.key == "" && literal != '$' || n.key != "" && n.key[len(n.key)-1] == '/'
	if beginsLevel && n.edges[0].first <= '+' { // Neither wildcard sorts higher.
		into = collectEdge(n, '#', name, at, into)
		into = collectEdge(n, '+', name, at, into)
	}
	if isWildcard(literal) {
		return into
	}
	return collectEdge(n, literal, name, at, into)
}

func collectEdge[V any](n *node[*Entry[V]], first byte, name []byte, at int, into []*Entry[V]) []*Entry[V] {
	if _, child := n.edge(first); child != nil {
		if at = follow(child.key[len(n.key):], name, at); at != mismatch {
			return collect(child, name, at, into)
		}
	}
	return into
}
