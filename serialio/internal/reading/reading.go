// Package reading holds what a device measured, whatever format it came in, and
// turns it into MQTT messages: field rules, topics, timestamps and deadbands.
package reading

import (
	"math"
	"math/big"
	"strconv"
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

// Kind is the JSON type of a Value.
type Kind uint8

// The kinds. A device's "unknown", "nan" or empty cell is Null, never zero.
const (
	Null Kind = iota
	Number
	Bool
	Text
	Object
	Array
)

// Value is a JSON value. The zero Value is null.
type Value struct {
	Kind Kind
	// Text is the value as the device wrote it, so that the id 007 can stay 007.
	Text string
	// Literal is the JSON of a Number or Bool. It is exact where Float is not.
	Literal string
	Float   float64
	Members []Field
}

// String returns a Text value.
func String(text string) Value { return Value{Kind: Text, Text: text} }

// Boolean returns a Bool value.
func Boolean(b bool) Value { return literal(Bool, strconv.FormatBool(b), 0) }

// Int returns an exact Number.
func Int(n int64) Value { return literal(Number, strconv.FormatInt(n, 10), float64(n)) }

// Uint returns an exact Number.
func Uint(n uint64) Value { return literal(Number, strconv.FormatUint(n, 10), float64(n)) }

// Float returns a Number, or null for what JSON cannot say. bits is 32 or 64:
// a float32 prints as 0.1, not as 0.10000000149.
func Float(f float64, bits int) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return Value{}
	}
	if f == 0 {
		return Int(0)
	}
	notation := byte('f')
	if size := math.Abs(f); size < 1e-9 || size >= 1e21 {
		notation = 'e'
	}
	text := strconv.FormatFloat(f, notation, -1, bits)
	f, _ = strconv.ParseFloat(text, 64) // It was a number a line ago.
	return literal(Number, text, f)
}

// Scaled returns v*scale+offset, without the error that binary arithmetic
// adds: 658 times 0.1 is 65.8.
func (v Value) Scaled(scale, offset float64) Value {
	if v.Kind != Number || scale == 1 && offset == 0 {
		return v
	}
	// A float64 holds 15 digits, and a 64-bit counter has up to 20.
	if size := math.Abs(v.Float); size >= 1e15 && size < 1e20 && !strings.Contains(v.Literal, ".") {
		return v.scaledExactly(scale, offset)
	}
	product := v.Float * scale
	// An offset can cancel the leading digits, so the larger term sets the precision.
	size := max(math.Abs(product), math.Abs(offset))
	if size == 0 || math.IsInf(size, 0) {
		return Float(size, 64)
	}
	decimals := max(0, 14-int(math.Floor(math.Log10(size))))
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(product+offset, 'f', decimals, 64), 64)
	return Float(rounded, 64)
}

func (v Value) scaledExactly(scale, offset float64) Value {
	n, _ := new(big.Rat).SetString(v.Literal) // It is a whole number.
	n.Add(n.Mul(n, AsWritten(scale)), AsWritten(offset))
	f, _ := n.Float64()
	decimals, _ := n.FloatPrec()
	return literal(Number, n.FloatString(decimals), f)
}

// AsWritten returns the decimal number that a finite f stands for in a config:
// for 0.1, exactly a tenth.
func AsWritten(f float64) *big.Rat {
	n, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64))
	return n
}

func literal(kind Kind, text string, f float64) Value {
	return Value{Kind: kind, Text: text, Literal: text, Float: f}
}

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

// leaves appends the values that are not objects, each named by its path.
func leaves(into, fields []Field, prefix string) []Field {
	for _, f := range fields {
		if f.Kind == Object {
			into = leaves(into, f.Members, prefix+f.Name+".")
		} else {
			into = append(into, Field{prefix + f.Name, f.Value})
		}
	}
	return into
}
