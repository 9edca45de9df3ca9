package modbus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/number"
)

// Encoding is how a point's bytes stand for a value.
type Encoding uint8

// The encodings.
const (
	Unsigned = Encoding(number.Unsigned)
	Signed   = Encoding(number.Signed)
	Float    = Encoding(number.Float)
	Bit      = Float + 1
	String   = Float + 2
)

// Order is how a value's bytes lie in its registers. The zero Order is ABCD,
// most significant first.
type Order struct{ SwapWords, SwapBytes bool }

// Point is one value in a unit's register map.
type Point struct {
	Name    string
	Table   Table
	Address int
	// Count is how many registers it takes, or 1 for a coil or discrete input.
	Count    int
	Encoding Encoding
	Order    Order
	// Bit is which bit of a register, from 0 for the lowest.
	Bit int
	// Invalid lists the numbers by which the unit means "no value", before any scaling.
	Invalid []float64
	// ScaleAddress, if set, holds the power of ten to multiply by.
	ScaleAddress        *int
	Scale, Offset       float64
	Unit                string
	Min, Max            float64
	Writable, WriteOnly bool
	// Models, if set, lists the SunSpec models that have the point. Its addresses
	// then count from the model's id.
	Models []int
	// marks is the id that the point must hold, if it stands for a model's place.
	marks int
}

// Extent is what must be read in one request to know the point's value.
func (p *Point) Extent() Span {
	start, end := p.Address, p.Address+p.Count
	if at := p.ScaleAddress; at != nil {
		start, end = min(start, *at), max(end, *at+1)
	}
	return Span{p.Table, start, end - start}
}

// decode picks the point's value from the reply to a read of from.
func (p *Point) decode(from Span, data []byte) telemetry.Value {
	at := p.Address - from.Start
	if p.Table.HoldsBits() {
		return telemetry.Boolean(data[at/8]>>(at%8)&1 == 1)
	}
	raw := p.reordered(data[2*at:][:2*p.Count])
	switch p.Encoding {
	case String:
		return telemetry.String(textIn(raw))
	case Bit:
		return telemetry.Boolean(number.Bits(raw)>>p.Bit&1 == 1)
	}
	v := number.Decode(raw, number.Encoding(p.Encoding), p.Invalid)
	if p.ScaleAddress != nil {
		// SunSpec allows no more, and says "no value" with -32768.
		const exponentMax = 10
		exponent := int(int16(binary.BigEndian.Uint16(data[2*(*p.ScaleAddress-from.Start):])))
		if exponent < -exponentMax || exponent > exponentMax {
			return telemetry.Value{}
		}
		v = v.Scaled(math.Pow10(exponent), 0)
	}
	return v.Scaled(p.Scale, p.Offset)
}

// MeansUnscaled reports whether n can only be meant as what the registers hold: it is
// the least or the greatest of their type, or the scaled value is never n.
func (p *Point) MeansUnscaled(n float64) bool {
	least, end := 0.0, math.Ldexp(1, 16*p.Count)
	if p.Encoding == Signed {
		least, end = -end/2, end/2
	}
	raw := (n - p.Offset) / p.Scale
	unreachable := raw < least || raw >= end || math.Abs(raw-math.Round(raw)) > 1e-6
	return (p.Encoding == Signed || p.Encoding == Unsigned) && (n == least && n != 0 || n == end-1 || unreachable)
}

func textIn(raw []byte) string {
	text, _, _ := bytes.Cut(raw, []byte{0})
	return strings.TrimSpace(string(text))
}

// reordered converts between the point's order and ABCD, in either direction.
func (p *Point) reordered(raw []byte) []byte {
	out := slices.Clone(raw)
	swapBytes := p.Order.SwapBytes
	if p.Order.SwapWords && p.Encoding != String {
		slices.Reverse(out)
		swapBytes = !swapBytes
	}
	for i := 0; swapBytes && i < len(out); i += 2 {
		out[i], out[i+1] = out[i+1], out[i]
	}
	return out
}

// encode returns the data that writes text to the point. It refuses a value
// that the point cannot hold exactly, floats aside.
func (p *Point) encode(text string) ([]byte, error) {
	switch p.Encoding {
	case Bit:
		return encodeBit(text)
	case String:
		if len(text) > 2*p.Count {
			return nil, fmt.Errorf("the text is %d bytes long, and the point holds %d", len(text), 2*p.Count)
		}
		return p.reordered(append([]byte(text), make([]byte, 2*p.Count-len(text))...)), nil
	}
	bits, err := p.encodeNumber(strings.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	return p.reordered(binary.BigEndian.AppendUint64(nil, bits)[8-2*p.Count:]), nil
}

func encodeBit(text string) ([]byte, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "on", "1":
		return []byte{1}, nil
	case "false", "off", "0":
		return []byte{0}, nil
	}
	return nil, errors.New("a coil takes true, false, on, off, 1 or 0")
}

func (p *Point) encodeNumber(text string) (uint64, error) {
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || len(text) > 64 || strings.TrimLeft(text, "0123456789+-.eE") != "":
		return 0, fmt.Errorf("%.40q is not a number", text)
	case value < p.Min:
		return 0, fmt.Errorf("%s is below the minimum of %g", text, p.Min)
	case value > p.Max:
		return 0, fmt.Errorf("%s is above the maximum of %g", text, p.Max)
	}
	raw := (value - p.Offset) / p.Scale
	switch {
	case math.IsInf(raw, 0), p.Count == 2 && math.Abs(raw) > math.MaxFloat32:
		return 0, errOutOfRange(text)
	case p.Encoding == Float && p.Count == 2:
		return uint64(math.Float32bits(float32(raw))), nil
	case p.Encoding == Float:
		return math.Float64bits(raw), nil
	case value == 0:
		return p.encodeInteger("0") // The text could be 1e-999999, at great cost.
	}
	return p.encodeInteger(text)
}

// encodeInteger does without floats, which would round a 64-bit integer.
func (p *Point) encodeInteger(text string) (uint64, error) {
	raw, _ := new(big.Rat).SetString(text) // encodeNumber has checked it.
	raw.Quo(raw.Sub(raw, telemetry.AsWritten(p.Offset)), telemetry.AsWritten(p.Scale))
	n, _ := new(big.Int).SetString(raw.FloatString(0), 10)
	// The margin is for senders whose arithmetic gives 0.30000000000000004.
	if off, _ := raw.Sub(raw, new(big.Rat).SetInt(n)).Float64(); math.Abs(off) > 1e-6 {
		return 0, fmt.Errorf("%s lies between the point's steps of %g", text, math.Abs(p.Scale))
	}
	unused := 64 - 16*p.Count
	switch {
	case p.Encoding == Unsigned && n.IsUint64() && n.Uint64()<<unused>>unused == n.Uint64():
		return n.Uint64(), nil
	case p.Encoding == Signed && n.IsInt64() && n.Int64()<<unused>>unused == n.Int64():
		return uint64(n.Int64()), nil
	}
	return 0, errOutOfRange(text)
}

func errOutOfRange(text string) error { return fmt.Errorf("%s does not fit the point's type", text) }
