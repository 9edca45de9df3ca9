package serialio

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/format"
	"github.com/limpet-mqtt/limpet/serialio/internal/number"
)

var cellTypes = []struct {
	name     string
	size     int
	encoding number.Encoding
}{
	{"uint8", 1, number.Unsigned}, {"int8", 1, number.Signed}, {"uint16", 2, number.Unsigned}, {"int16", 2, number.Signed},
	{"uint24", 3, number.Unsigned}, {"int24", 3, number.Signed}, {"uint32", 4, number.Unsigned}, {"int32", 4, number.Signed},
	{"uint64", 8, number.Unsigned}, {"int64", 8, number.Signed}, {"float32", 4, number.Float}, {"float64", 8, number.Float},
}

// compileLayout describes the frames of the binary format.
func (p *plan) compileLayout(report reporter) *format.Layout {
	l := &format.Layout{
		Header: report.hex("header", p.Header), Trailer: report.hex("trailer", p.Trailer), ChecksumFrom: p.ChecksumFrom,
	}
	if p.Header == "" {
		report("header", `give the bytes that every frame starts with, as in "42 4D"`)
	}
	little := report.isLittle("byte_order", p.ByteOrder, false)
	var err error
	if l.Checksum, err = format.ParseChecksum(p.Checksum); p.Checksum == "" {
		report("checksum", `say how a frame is checked, as in "sum8" or "crc16-modbus", or write "none"`)
	} else {
		report.ifError("checksum", err)
	}
	l.ChecksumLittle = report.isLittle("checksum_order", p.ChecksumOrder, little || l.Checksum.Little)
	room := p.compileLength(report, l, little) - l.TailBytes()
	report.within("checksum_from", p.ChecksumFrom, 0, max(room-1, 0))
	if len(p.Values) == 0 {
		report("format", "binary needs to know what a frame holds: add [[serial.value]] blocks, or set profile")
	}
	for i, v := range p.Values {
		taken := v.Name == compose.UnitsLevel || slices.ContainsFunc(p.Values[:i], func(e FrameValue) bool { return e.Name == v.Name })
		report.under("value", i).name(v.Name, taken)
		l.Values = append(l.Values, v.compile(report.under("value", i), little, room))
	}
	return l
}

// compileLength returns the size of the longest frame.
func (p *plan) compileLength(report reporter, l *format.Layout, little bool) int {
	longest := min(format.LayoutBytesMax, int(p.MaxLength))
	switch {
	case p.LengthAt == nil && p.Length == 0:
		report("length", "give the size of a frame in bytes, or set length_at to where the frame states it")
	case p.LengthAt == nil && (p.LengthType != "" || p.LengthExtra != 0):
		report("length_at", "length_type and length_extra need it; set it in place of length, or remove them")
	case p.LengthAt == nil:
		report.within("length", p.Length, len(l.Header)+l.TailBytes(), longest)
		l.Length = p.Length
		return p.Length
	case p.Length != 0:
		report("length", "set either length or length_at, not both")
	default:
		stated := report.cell("length_type", cmp.Or(p.LengthType, "uint8"), *p.LengthAt, little)
		if stated.Encoding != number.Unsigned {
			report("length_type", `a length has no sign; use "uint8" or "uint16"`)
		}
		report.within("length_at", stated.At, 0, longest-stated.Size)
		report.within("length_extra", p.LengthExtra, 0, longest)
		l.Stated, l.Length = &stated, p.LengthExtra
	}
	return longest
}

func (v FrameValue) compile(report reporter, little bool, room int) format.LayoutValue {
	if v.At == nil {
		report("name", "say where the value is: at = 0 is the frame's first byte")
	}
	cell := report.cell("type", cmp.Or(v.Type, "uint8"), *cmp.Or(v.At, new(0)), report.isLittle("byte_order", v.ByteOrder, little))
	if cell.At < 0 || cell.At > room-cell.Size {
		report("at", fmt.Sprintf("a value must lie in bytes 0 to %d, before the checksum and the trailer", room-1))
	}
	if v.Bit != nil {
		report.within("bit", *v.Bit, 0, 8*cell.Size-1)
		if v.Scale != nil || v.Offset != 0 || v.Invalid != nil || v.Unit != "" {
			report("bit", "only numbers can have scale, offset, invalid or unit")
		}
	}
	report.arithmetic(v.Scale, v.Offset, nil)
	return format.LayoutValue{
		Cell: cell, Name: v.Name, Unit: v.Unit, Bit: v.Bit, Invalid: v.Invalid, Scale: *cmp.Or(v.Scale, new(1.0)), Offset: v.Offset,
	}
}

func (r reporter) cell(key, typeName string, at int, little bool) format.Cell {
	var names []string
	for _, t := range cellTypes {
		if t.name == typeName {
			return format.Cell{At: at, Size: t.size, Encoding: t.encoding, Little: little}
		}
		names = append(names, t.name)
	}
	r.notOneOf(key, typeName, names)
	return format.Cell{Size: 1}
}

func (r reporter) isLittle(key, order string, usual bool) bool {
	if order != "" && order != "big" && order != "little" {
		r.notOneOf(key, order, []string{"big", "little"})
	}
	return order == "little" || order == "" && usual
}

// hex reads bytes as data sheets print them: "42 4D", "0x42, 0x4d" or "424D".
func (r reporter) hex(key, text string) (data []byte) {
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(c rune) bool { return strings.ContainsRune(" \t,:-", c) }) {
		more, err := hex.DecodeString(strings.TrimPrefix(word, "0x"))
		if err != nil || len(more) == 0 || len(data)+len(more) > format.LayoutBytesMax {
			r(key, fmt.Sprintf(`%.40q is not bytes in hexadecimal; write two digits for each, as in "42 4D"`, text))
			return nil
		}
		data = append(data, more...)
	}
	if text != "" && data == nil {
		r(key, `it has no bytes; write them as in "42 4D"`)
	}
	return data
}
