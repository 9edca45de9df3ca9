package format

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/crc"
	"github.com/limpet-mqtt/limpet/serialio/internal/number"
)

var binaryFormat = Format{
	Name: "binary", Baud: 9600,
	Keys:    []string{"poll", "checksum", "layout"},
	framing: "binary", newParser: func(o Options) (parser, error) { return o.Layout, nil }, verified: true,
}

// LayoutBytesMax bounds a binary frame, and so the work that a false header causes.
const LayoutBytesMax = 1024

// Layout describes binary frames: a header, values, a checksum and a trailer.
type Layout struct {
	Header, Trailer []byte
	// Length is the frame's size, or what is added to Stated to get it.
	Length int
	Stated *Cell
	// Checksum covers the bytes from ChecksumFrom up to itself.
	Checksum       Checksum
	ChecksumFrom   int
	ChecksumLittle bool
	Values         []LayoutValue
}

// Cell is a number in a frame.
type Cell struct {
	At, Size int
	Encoding number.Encoding
	// Little says that its least significant byte comes first.
	Little bool
}

// LayoutValue is a Cell that is published.
type LayoutValue struct {
	Cell
	Name, Unit    string
	Bit           *int
	Invalid       []float64
	Scale, Offset float64
}

// bytes returns the cell's bytes, most significant first.
func (c Cell) bytes(frame []byte) []byte {
	raw := frame[c.At:][:c.Size]
	if c.Little {
		raw = slices.Clone(raw)
		slices.Reverse(raw)
	}
	return raw
}

// TailBytes is the size of what follows the values.
func (l *Layout) TailBytes() int { return l.Checksum.Size + len(l.Trailer) }

func (l *Layout) header() []byte { return l.Header }
func (l *Layout) checked() bool  { return l.Checksum.Size > 0 }

func (l *Layout) measure(data []byte) (size int, err error) {
	size = l.Length
	if c := l.Stated; c != nil {
		if len(data) < c.At+c.Size {
			return 0, nil
		}
		size += int(min(number.Bits(c.bytes(data)), 1<<20))
		if size < max(len(l.Header), c.At+c.Size, l.ChecksumFrom)+l.TailBytes() || size > LayoutBytesMax {
			return 0, fmt.Errorf("the frame states a length of %d bytes, which cannot be", size)
		}
	}
	if len(data) < size {
		return 0, nil
	}
	if !bytes.HasSuffix(data[:size], l.Trailer) {
		return size, fmt.Errorf("the frame does not end in % X", l.Trailer)
	}
	if place := (Cell{At: size - l.TailBytes(), Size: l.Checksum.Size, Little: l.ChecksumLittle}); l.checked() {
		sum := uint64(l.Checksum.sum(data[l.ChecksumFrom:place.At])) & (1<<(8*place.Size) - 1)
		if claimed := number.Bits(place.bytes(data)); claimed != sum {
			return size, fmt.Errorf("wrong checksum: it says %02X, and the frame gives %02X", claimed, sum)
		}
	}
	return size, nil
}

func (l *Layout) parse(frame []byte) (r telemetry.Reading, err error) {
	for _, value := range l.Values {
		if value.At+value.Size > len(frame)-l.TailBytes() {
			return r, fmt.Errorf("a frame of %d bytes has no room for %s", len(frame), value.Name)
		}
		raw := value.bytes(frame)
		v := number.Decode(raw, value.Encoding, value.Invalid).Scaled(value.Scale, value.Offset).Of(value.Unit)
		if value.Bit != nil {
			v = telemetry.Boolean(number.Bits(raw)>>*value.Bit&1 == 1)
		}
		r.Fields = append(r.Fields, v.Named(value.Name))
	}
	return r, nil
}

// Checksum is a way to check a binary frame.
type Checksum struct {
	Name string
	Size int
	// Little says that it goes low byte first, whatever the order of the values.
	Little bool
	sum    func([]byte) uint32
}

func checksums() []Checksum {
	of := func(name string, c crc.CRC) Checksum { return Checksum{name, c.Bits / 8, c.Reflected, c.Sum} }
	return []Checksum{
		{"sum8", 1, false, total},
		{"sum8-negated", 1, false, func(data []byte) uint32 { return -total(data) }},
		{"sum16", 2, false, total},
		{"xor", 1, false, func(data []byte) uint32 { return uint32(xor(data)) }},
		of("crc8", crc.SMBus), of("crc8-maxim", crc.Maxim),
		of("crc16-modbus", crc.Modbus), of("crc16-arc", crc.ARC), of("crc16-kermit", crc.Kermit), of("crc16-x25", crc.X25),
		of("crc16-xmodem", crc.XModem), of("crc16-ccitt-false", crc.CCITT), of("crc32", crc.IEEE),
		{Name: "none"},
	}
}

// ParseChecksum reads the name of a checksum.
func ParseChecksum(name string) (Checksum, error) {
	var names []string
	for _, c := range checksums() {
		if c.Name == name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return Checksum{}, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
}

func total(data []byte) (sum uint32) {
	for _, b := range data {
		sum += uint32(b)
	}
	return sum
}
