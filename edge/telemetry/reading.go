// Package telemetry holds what a device measured, whatever wire it came over:
// typed values, their units, the time of capture, and their encoding as JSON.
package telemetry

import (
	"strings"
	"time"
)

// Reading is one line, frame or poll. It has either Fields or Raw.
type Reading struct {
	At     time.Time
	Fields []Field
	// Raw is published as it is. It is valid only during the call that passes it.
	Raw []byte
	// Binary says that Raw is not text.
	Binary bool
}

// Field is a named value. The elements of an array have no name.
type Field struct {
	Name string
	Value
}

// Named returns v as a Field.
func (v Value) Named(name string) Field { return Field{name, v} }

// Find returns the value at path, in which a.b is b inside the object a.
func Find(fields []Field, path string) (Value, bool) {
	for _, f := range fields {
		if f.Name == path {
			return f.Value, true
		}
		if f.Kind != Object {
			continue
		}
		if rest, inside := strings.CutPrefix(path, f.Name+"."); inside {
			if v, found := Find(f.Members, rest); found {
				return v, true
			}
		}
	}
	return Value{}, false
}

// Duplicate returns a name that two of the fields share.
func Duplicate(fields []Field) (name string, found bool) {
	seen := make(map[string]bool, len(fields))
	for _, f := range fields {
		if seen[f.Name] {
			return f.Name, true
		}
		seen[f.Name] = true
	}
	return "", false
}

// Leaves appends the values that are not objects, each named by its path.
func Leaves(into, fields []Field, prefix string) []Field {
	for _, f := range fields {
		if f.Kind == Object {
			into = Leaves(into, f.Members, prefix+f.Name+".")
		} else {
			into = append(into, Field{prefix + f.Name, f.Value})
		}
	}
	return into
}
