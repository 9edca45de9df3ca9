// Package document parses TOML into a tree that remembers where each value was
// written. It carries on after a syntax error, so that one run finds them all.
package document

import (
	"fmt"
	"slices"
	"strconv"
)

// Position is a place in a file. Line is 0 for the file as a whole.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Report takes a problem: its cause and its fix. It never quotes a value,
// which might be a secret.
type Report func(at Position, problem string)

// Kind is the type of a Node.
type Kind uint8

// The kinds of node.
const (
	Broken Kind = iota // a value with a syntax error, already reported
	Table
	Array
	String
	Literal // a number, a boolean or a date, as it was written
)

// Node is a value, an array or a table.
type Node struct {
	Kind Kind
	At   Position
	// Text is the value of a String or a Literal.
	Text string
	// Items are the elements of an Array.
	Items []*Node
	// Keys are a Table's keys in the order written.
	Keys []string

	fields   map[string]*Node
	declared bool // a Table that had a [header] of its own
}

// NewTable returns an empty table.
func NewTable(at Position) *Node {
	return &Node{Kind: Table, At: at, fields: map[string]*Node{}}
}

// Get returns the node under key, or nil. A nil node has no keys.
func (n *Node) Get(key string) *Node {
	if n == nil {
		return nil
	}
	return n.fields[key]
}

func (n *Node) set(key string, value *Node) {
	n.Keys = append(n.Keys, key)
	n.fields[key] = value
}

// Merge adds the keys of other to the table n. Tables are joined, lists of
// blocks grow, and a value that both have is a problem.
func (n *Node) Merge(other *Node, report Report) {
	for _, key := range other.Keys {
		old, value := n.fields[key], other.fields[key]
		switch {
		case old == nil:
			n.set(key, value)
		case old.Kind == Table && value.Kind == Table:
			old.Merge(value, report)
		case old.holdsBlocks() && value.holdsBlocks():
			old.Items = append(old.Items, value.Items...)
		default:
			report(value.At, setTwice(key, old))
		}
	}
}

// Take removes the node under key and returns it, or nil.
func (n *Node) Take(key string) *Node {
	value := n.fields[key]
	delete(n.fields, key)
	n.Keys = slices.DeleteFunc(n.Keys, func(k string) bool { return k == key })
	return value
}

func (n *Node) holdsBlocks() bool {
	return n.Kind == Array && len(n.Items) > 0 && n.Items[0].Kind == Table
}

func setTwice(key string, first *Node) string {
	return fmt.Sprintf("%q is already set at %s; keep one of the two", key, first.At)
}
