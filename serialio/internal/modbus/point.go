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
)

// Encoding is how a point's bytes stand for a value.
type Encoding uint8

// The encodings.
const (
	Unsigned Encoding = iota
	Signed
	Float
	Bit
	String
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
	Bit                 int
	Scale, Offset       float64
	Min, Max            float64
	Writable, WriteOnly bool
}

func (p *Point) span() span { return span{p.Table, p.Address, p.Count} }

// decode picks the point's value from the reply to a read of from.
func (p *Point) decode(from span, data []byte) telemetry.Value {
	at := p.Address - from.start
	if p.Table.HoldsBits() {
		return telemetry.Boolean(data[at/8]>>(at%8)&1 == 1)
	}
	raw := p.reordered(data[2*at:][:2*p.Count])
	if p.Encoding == String {
		text, _, _ := bytes.Cut(raw, []byte{0})
		return telemetry.String(strings.TrimSpace(string(text)))
	}
	var bits uint64
	for _, b := range raw {
		bits = bits<<8 | uint64(b)
	}
	return p.number(bits).Scaled(p.Scale, p.Offset)
}

func (p *Point) number(bits uint64) telemetry.Value {
	switch unused := 64 - 16*p.Count; {
	case p.Encoding == Bit:
		return telemetry.Boolean(bits>>p.Bit&1 == 1)
	case p.Encoding == Signed:
		return telemetry.Int(int64(bits<<unused) >> unused)
	case p.Encoding == Unsigned:
		return telemetry.Uint(bits)
	case p.Count == 2:
		return telemetry.Float(float64(math.Float32frombits(uint32(bits))), 32)
	default:
		return telemetry.Float(math.Float64frombits(bits), 64)
	}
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
