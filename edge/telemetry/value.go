package telemetry

import (
	"math"
	"math/big"
	"strconv"
	"strings"
)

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
	// Unit is what a Number is measured in, or a Null would be. Empty means unknown.
	Unit    string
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

// Of returns v with that unit, and the same number.
func (v Value) Of(unit string) Value {
	v.Unit = unit
	return v
}

// Scaled returns v*scale+offset, without the error that binary arithmetic
// adds: 658 times 0.1 is 65.8. The result has no unit.
func (v Value) Scaled(scale, offset float64) Value {
	if v.Kind != Number || scale == 1 && offset == 0 {
		return v.Of("")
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
