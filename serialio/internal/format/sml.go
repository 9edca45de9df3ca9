package format

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/crc"
	"github.com/limpet-mqtt/limpet/serialio/internal/number"
)

// An SML frame, as German meters push it, is words of four bytes: a start
// sequence, messages, padding, an escape, then 1A, the padding's length and a CRC.
var smlFormat = Format{
	Name: "sml", Baud: 9600, Periodic: true,
	framing: "sml", newParser: func(Options) (parser, error) { return sml{}, nil }, verified: true,
}

const (
	smlEscape = "\x1b\x1b\x1b\x1b"
	smlStart  = smlEscape + "\x01\x01\x01\x01"
	smlEnd    = 0x1A
	// smlReadings tags the message that holds a meter's values.
	smlReadings = 0x0701
	// smlPublicKey is 48 bytes in every frame, and measures nothing.
	smlPublicKey = "129-129:199.130.5"
)

// smlUnits has DLMS's numbers for units.
var smlUnits = [...]string{
	5: "h", 6: "min", 7: "s", 8: "°", 9: "°C", 11: "m", 13: "m³", 14: "m³", 15: "m³/h", 16: "m³/h", 19: "L", 20: "kg", 23: "Pa", 24: "bar",
	27: "W", 28: "VA", 29: "var", 30: "Wh", 31: "VAh", 32: "varh", 33: "A", 35: "V", 44: "Hz",
}

type sml struct{}

func (sml) header() []byte { return []byte(smlStart) }
func (sml) checked() bool  { return true }

func (sml) measure(data []byte) (size int, err error) {
	for at := len(smlStart); at+len(smlStart) <= len(data); at += len(smlEscape) {
		switch rest := data[at:]; {
		case bytes.HasPrefix(rest, []byte(smlEscape+smlEscape)): // These stand for one in the data.
			at += len(smlEscape)
		case bytes.HasPrefix(rest, []byte(smlEscape)) && rest[4] == smlEnd:
			if claimed, sum := binary.LittleEndian.Uint16(rest[6:]), crc.X25.Sum(data[:at+6]); uint32(claimed) != sum {
				return at + len(smlStart), fmt.Errorf("wrong CRC: it says %04X, and the frame gives %04X", claimed, sum)
			}
			return at + len(smlStart), nil
		case bytes.Contains(rest[:min(len(rest), len(smlStart)+3)], []byte(smlStart)):
			return at, errUnfinished
		}
	}
	return 0, nil
}

func (sml) parse(frame []byte) (r telemetry.Reading, err error) {
	body := bytes.ReplaceAll(frame[len(smlStart):len(frame)-len(smlStart)], []byte(smlEscape+smlEscape), []byte(smlEscape))
	o := obis{further: true}
	for len(body) > 0 {
		var message smlNode
		if message, body, err = cutSML(body, 0); err != nil {
			return r, err
		}
		// A message is an id, a group, an abort code, and then a tag with its content.
		if content := message.at(3); number.Bits(content.at(0).data) == smlReadings {
			serverID, entries := content.at(1).at(1).data, content.at(1).at(4).items
			for _, entry := range entries[:min(len(entries), fieldsMax+1)] {
				o.addSML(entry, serverID)
			}
		}
		if len(o.fields) > fieldsMax {
			return r, errTooManyFields
		}
	}
	if o.fields == nil {
		return r, errors.New("the SML frame holds no values")
	}
	return telemetry.Reading{Fields: o.fields}, nil
}

// addSML reads an entry: an OBIS code, a status, a time, a unit, a power of ten and the value.
func (o *obis) addSML(entry smlNode, serverID []byte) {
	c, unit, exponent, value := entry.at(0).data, entry.at(3), entry.at(4), entry.at(5)
	if len(c) != 6 {
		return
	}
	code := fmt.Sprintf("%d-%d:%d.%d.%d", c[0], c[1], c[2], c[3], c[4])
	if c[5] != 255 {
		code += fmt.Sprint("*", c[5])
	}
	if code == smlPublicKey || o.isRepeat(code) {
		return
	}
	if code == "1-0:16.7.0" && value.kind == smlSigned && len(value.data) <= 2 && omitsSignByte(serverID) {
		value.kind = smlUnsigned
	}
	v := value.value()
	if len(exponent.data) > 0 {
		v = v.Scaled(math.Pow10(int(int8(exponent.data[len(exponent.data)-1]))), 0)
	}
	if n := number.Bits(unit.data); n < uint64(len(smlUnits)) && (v.Kind == telemetry.Number || v.Kind == telemetry.Null) {
		v.Unit = smlUnits[n]
	}
	o.add(o.lookup(code), v)
}

// meterID reads the id that is printed on a meter, as in 1 DZG 00 42000000.
func meterID(id []byte) (maker string, serial uint32, ok bool) {
	if len(id) != 10 || id[0] != 0x09 && id[0] != 0x0A || strings.Trim(string(id[2:5]), "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return "", 0, false
	}
	return string(id[2:5]), binary.BigEndian.Uint32(id[6:]), true
}

// omitsSignByte spots the DZG meters that send 356.24 W as the two bytes of -299.12.
func omitsSignByte(serverID []byte) bool {
	maker, serial, _ := meterID(serverID)
	millions := serial / 1_000_000
	return maker == "DZG" && (millions >= 42 && millions <= 48 || millions >= 55 && millions <= 58)
}

// The kinds of smlNode.
const (
	smlBytes    = 0
	smlBool     = 4
	smlSigned   = 5
	smlUnsigned = 6
	smlList     = 7

	smlDepthMax = 8
)

// An smlNode is a value or a list. The zero smlNode is one that is absent.
type smlNode struct {
	kind  byte
	data  []byte
	items []smlNode
}

func (n smlNode) at(i int) smlNode {
	if i < len(n.items) {
		return n.items[i]
	}
	return smlNode{}
}

func (n smlNode) value() telemetry.Value {
	maker, serial, isID := meterID(n.data)
	switch {
	case len(n.data) == 0, n.kind != smlBytes && len(n.data) > 8:
		return telemetry.Value{}
	case n.kind == smlSigned:
		return number.Decode(n.data, number.Signed, nil)
	case n.kind == smlUnsigned:
		return number.Decode(n.data, number.Unsigned, nil)
	case n.kind == smlBool:
		return telemetry.Boolean(n.data[0] != 0)
	case isID:
		return telemetry.String(fmt.Sprintf("%X%s%02X%08d", n.data[1], maker, n.data[5], serial))
	case bytes.ContainsFunc(n.data, func(r rune) bool { return r < ' ' || r > '~' }):
		return telemetry.String(hex.EncodeToString(n.data))
	}
	return telemetry.String(string(n.data))
}

// cutSML reads one node. Its first byte has the kind and four bits of the length,
// and its top bit says that the next byte has four more. A list counts its items;
// any other length includes these bytes. A zero ends a message, or pads.
func cutSML(data []byte, depth int) (n smlNode, rest []byte, err error) {
	const more = 0x80
	length, head := 0, 0
	for ; head == 0 || data[head-1]&more != 0; head++ {
		if head == len(data) || length > len(data) {
			return n, nil, errSMLLength
		}
		length = length<<4 | int(data[head]&0x0F)
	}
	n.kind, rest = data[0]>>4&7, data[head:]
	switch {
	case data[0] == 0:
		return n, rest, nil
	case n.kind != smlList && (length < head || length > len(data)):
		return n, nil, errSMLLength
	case n.kind != smlList:
		n.data = data[head:length]
		return n, data[length:], nil
	case depth == smlDepthMax:
		return n, nil, fmt.Errorf("SML lists nested more than %d deep", smlDepthMax)
	}
	for range length {
		var item smlNode
		if item, rest, err = cutSML(rest, depth+1); err != nil {
			return n, nil, err
		}
		n.items = append(n.items, item)
	}
	return n, rest, nil
}

var errSMLLength = errors.New("a length in the SML frame runs past its end")
