package document

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The bounds that end the reading of what is plainly not a config.
const (
	maxSyntaxErrors = 20
	maxNodes        = 50_000
)

type parser struct {
	toml       unstable.Parser
	file       string
	text       []byte
	lineStarts []int
	report     Report

	nodes   int   // made so far
	base    int   // offset in text of what toml is reading
	root    *Node // the whole file
	current *Node // the table that the latest header opened
}

// Parse reads text, which is UTF-8 with LF line ends, and returns its root
// table. Its error, for a text that is too much to read, follows on from the
// file's name.
func Parse(file string, text []byte, report Report) (*Node, error) {
	p := &parser{file: file, text: text, report: report, lineStarts: []int{0}}
	for i, c := range text {
		if c == '\n' {
			p.lineStarts = append(p.lineStarts, i+1)
		}
	}
	p.root = NewTable(Position{File: file})
	p.current = p.root
	for range maxSyntaxErrors {
		failure := p.readExpressions()
		if p.isFull() {
			return nil, fmt.Errorf("has more than %d keys and values; check that it is the right file", maxNodes)
		} else if failure == nil {
			break
		}
		p.base = p.recoverFrom(failure)
	}
	return p.root, nil
}

func (p *parser) isFull() bool { return p.nodes > maxNodes }

func (p *parser) readExpressions() *unstable.ParserError {
	p.toml.Reset(p.text[p.base:])
	for !p.isFull() && p.toml.NextExpression() {
		if e := p.toml.Expression(); e.Kind == unstable.KeyValue {
			p.assign(p.current, e)
		} else {
			p.current = p.open(e)
		}
	}
	failure, _ := errors.AsType[*unstable.ParserError](p.toml.Error())
	return failure
}

// recoverFrom reports a syntax error and returns the offset at which the next
// statement seems to begin.
func (p *parser) recoverFrom(failure *unstable.ParserError) int {
	// The highlight is a piece of text, so their capacities end together.
	at := p.position(min(cap(p.text)-cap(failure.Highlight), len(p.text)-1))
	line := p.line(at.Line)
	key, value, isAssignment := splitAssignment(line)
	salvaged := &Node{Kind: Broken, At: at}
	if isAssignment && isBool(value) && value != strings.ToLower(value) {
		salvaged.Kind, salvaged.Text = Literal, value
	} else {
		p.report(at, explain(line, failure.Message))
	}
	if isAssignment {
		p.put(p.current, key, salvaged)
	} else if strings.HasPrefix(line, "[") {
		p.current = NewTable(at) // its keys belong nowhere
	}
	inValue := mayContinue(line, value)
	for next := at.Line + 1; next <= len(p.lineStarts); next++ {
		if !inValue || startsStatement(p.line(next)) {
			return p.lineStarts[next-1]
		}
	}
	return len(p.text)
}

func (p *parser) position(offset int) Position {
	line, _ := slices.BinarySearch(p.lineStarts, offset+1)
	return Position{File: p.file, Line: max(line, 1)}
}

func (p *parser) line(number int) string {
	line, _, _ := bytes.Cut(p.text[p.lineStarts[number-1]:], []byte("\n"))
	return strings.Trim(string(line), " \t")
}

// keyOf returns the parts of an expression's dotted key.
func (p *parser) keyOf(e *unstable.Node) (parts []string, at Position) {
	for it := e.Key(); it.Next() && (parts == nil || !p.isFull()); p.nodes++ {
		parts = append(parts, string(it.Node().Data))
		at = p.position(p.base + int(it.Node().Raw.Offset))
	}
	return parts, at
}

// open handles a [header] or [[header]] and returns the table for the keys below it.
func (p *parser) open(header *unstable.Node) *Node {
	parts, at := p.keyOf(header)
	parent, key := p.descend(p.root, parts, at)
	table, old := NewTable(at), parent.Get(key)
	table.declared = true
	name := strings.Join(parts, ".")
	switch isBlock := header.Kind == unstable.ArrayTable; {
	case old == nil && isBlock:
		parent.set(key, &Node{Kind: Array, At: at, Items: []*Node{table}})
	case old == nil:
		parent.set(key, table)
	case isBlock && old.holdsBlocks():
		old.Items = append(old.Items, table)
	case !isBlock && old.Kind == Table && !old.declared:
		old.declared = true
		return old
	case old.Kind == Table || old.holdsBlocks():
		p.report(at, fmt.Sprintf("%q already began at line %d; join the two, or write each as [[%s]] if there can be several", name, old.At.Line, name))
	default:
		p.report(at, setTwice(name, old))
	}
	return table
}

// descend follows all but the last part of a dotted key, making tables on the way.
func (p *parser) descend(table *Node, parts []string, at Position) (parent *Node, key string) {
	for _, part := range parts[:len(parts)-1] {
		next := table.Get(part)
		switch {
		case next == nil:
			next = NewTable(at)
			table.set(part, next)
		case next.holdsBlocks():
			next = next.Items[len(next.Items)-1]
		}
		if next.Kind != Table {
			p.report(at, setTwice(part, next))
			next = NewTable(at)
		}
		table = next
	}
	return table, parts[len(parts)-1]
}

func (p *parser) assign(table *Node, e *unstable.Node) {
	parts, at := p.keyOf(e)
	p.put(table, parts, p.value(e.Value(), at))
}

func (p *parser) put(table *Node, parts []string, value *Node) {
	parent, key := p.descend(table, parts, value.At)
	if old := parent.Get(key); old == nil {
		parent.set(key, value)
	} else if value.Kind != Broken {
		p.report(value.At, setTwice(key, old))
	}
}

func (p *parser) value(v *unstable.Node, at Position) *Node {
	if v.Raw.Length > 0 {
		at = p.position(p.base + int(v.Raw.Offset))
	}
	switch v.Kind {
	case unstable.Array:
		array := &Node{Kind: Array, At: at}
		for it := v.Children(); it.Next() && !p.isFull(); p.nodes++ {
			array.Items = append(array.Items, p.value(it.Node(), at))
		}
		return array
	case unstable.InlineTable:
		table := NewTable(at)
		for it := v.Children(); it.Next() && !p.isFull(); {
			p.assign(table, it.Node())
		}
		return table
	case unstable.String:
		return &Node{Kind: String, At: at, Text: string(v.Data)}
	default:
		return &Node{Kind: Literal, At: at, Text: string(v.Data)}
	}
}
