package topic

import "slices"

// A node is part of a radix tree over the bytes of its keys. Splitting by byte
// rather than by level gives each key at most two nodes however many levels it
// has, and each node at most 256 edges however many siblings a level has.
//
// Walks recurse once per node. Reaching depth d takes d keys of d²/2 bytes in
// all, so the stack stays far smaller than what the tree holds.
type node[V any] struct {
	// key is the whole path from the root. A node with no value borrows it from
	// a key below, so the tree copies no text and keeps no deleted key alive.
	key string
	// edges is sorted. Except at the root, a node with no value has two or more.
	edges    []edge[V]
	value    V
	hasValue bool
}

type edge[V any] struct {
	first byte // of the child's key, behind the parent's
	child *node[V]
}

// search returns the index of the first edge at or above the byte value first.
func (n *node[V]) search(first int) int {
	low, high := 0, len(n.edges)
	for low < high {
		if middle := (low + high) / 2; int(n.edges[middle].first) < first {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// edge returns the index that the edge for first has or would have, and the
// child if there is one.
func (n *node[V]) edge(first byte) (int, *node[V]) {
	i := n.search(int(first))
	if i < len(n.edges) && n.edges[i].first == first {
		return i, n.edges[i].child
	}
	return i, nil
}

// find returns the node that holds a value for key, or nil.
func find[V any, T Text](n *node[V], key T) *node[V] {
	for n != nil && len(n.key) < len(key) {
		_, n = n.edge(key[len(n.key)])
	}
	if n == nil || !n.hasValue || n.key != string(key) {
		return nil
	}
	return n
}

// insert returns the node for key, making it if need be. The caller gives it a
// value, and its address then holds until that is removed. If the key is there
// already, replace says that the tree is to keep this string and let go of the old.
func (n *node[V]) insert(key string, replace bool) *node[V] {
	for len(n.key) < len(key) {
		at := len(n.key)
		if replace && !n.hasValue {
			n.key = key[:at] // What it borrowed may be the string that key replaces.
		}
		i, child := n.edge(key[at])
		if child == nil {
			child = &node[V]{key: key}
			n.edges = slices.Insert(n.edges, i, edge[V]{key[at], child})
		} else if fork := at + commonPrefix(child.key[at:], key[at:]); fork < len(child.key) {
			child = &node[V]{key: key[:fork], edges: []edge[V]{{child.key[fork], child}}}
			n.edges[i].child = child
		}
		n = child
	}
	if replace || !n.hasValue {
		n.key = key
	}
	return n
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// remove takes out the value of key, which must have one, and the nodes that
// only it needed. A node that drops out keeps its edges, for a walk that stands
// on it.
func (n *node[V]) remove(key string) {
	if len(n.key) == len(key) {
		var zero V
		n.value, n.hasValue = zero, false
	} else {
		i, child := n.edge(key[len(n.key)])
		child.remove(key)
		n.prune(i)
	}
	switch {
	case n.key == "":
		n.key = "" // Even an empty slice of a string keeps it alive.
	case !n.hasValue && len(n.edges) > 0:
		n.key = n.edges[0].child.key[:len(n.key)]
	}
}

// prune drops the child at edge i if it neither holds a value nor forks.
func (n *node[V]) prune(i int) {
	switch child := n.edges[i].child; {
	case child.hasValue || len(child.edges) > 1:
	case len(child.edges) == 1:
		n.edges[i].child = child.edges[0].child
	default:
		n.edges = slices.Delete(n.edges, i, i+1)
		if len(n.edges) <= cap(n.edges)/4 {
			n.edges = append([]edge[V](nil), n.edges...)
		}
	}
}

// each yields the values at and below n in order, and reports whether it got
// through. Each edge is looked up afresh, because yield may have removed the last.
func (n *node[V]) each(yield func(V) bool) bool {
	if n.hasValue && !yield(n.value) {
		return false
	}
	for i := 0; i < len(n.edges); {
		e := n.edges[i]
		if !e.child.each(yield) {
			return false
		}
		i = n.search(int(e.first) + 1)
	}
	return true
}
