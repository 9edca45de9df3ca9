// Package number reads the binary numbers in registers and frames.
package number

import (
	"math"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Encoding is how bytes stand for a number.
type Encoding uint8

// The encodings. A Float has 4 or 8 bytes.
const (
	Unsigned Encoding = iota
	Signed
	Float
)

// Bits returns up to 8 bytes, most significant first, as one word.
func Bits(raw []byte) (bits uint64) {
	for _, b := range raw {
		bits = bits<<8 | uint64(b)
	}
	return bits
}

// Decode reads 1 to 8 bytes, most significant first. It returns null for one of the
// invalid numbers, which for an integer may be given with either sign: 0x8000 is -32768.
func Decode(raw []byte, e Encoding, invalid []float64) telemetry.Value {
	bits, unused := Bits(raw), 64-8*len(raw)
	signed := int64(bits<<unused) >> unused
	var v telemetry.Value
	switch {
	case e == Float && len(raw) == 4:
		v = telemetry.Float(float64(math.Float32frombits(uint32(bits))), 32)
	case e == Float:
		v = telemetry.Float(math.Float64frombits(bits), 64)
	case slices.Contains(invalid, float64(bits)), slices.Contains(invalid, float64(signed)):
	case e == Signed:
		v = telemetry.Int(signed)
	default:
		v = telemetry.Uint(bits)
	}
	if slices.Contains(invalid, v.Float) {
		return telemetry.Value{}
	}
	return v
}
