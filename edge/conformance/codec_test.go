package conformance

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

func appendUint16(b []byte, n int) []byte  { return binary.BigEndian.AppendUint16(b, uint16(n)) }
func appendText(b []byte, s string) []byte { return append(appendUint16(b, len(s)), s...) }

// appendSized appends body behind its length as a Variable Byte Integer.
func appendSized(b, body []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(body))), body...)
}

// encode writes what it is told to, valid or not.
func encode(p packet, version int) []byte {
	first := slices.Index(packetNames, p.name) << 4
	var body []byte
	switch p.name {
	case "CONNECT":
		body = connectBody(p, version)
	case "PUBLISH":
		first |= p.int("dup")<<3 | p.int("qos")<<1 | p.int("retain")
		body = appendText(nil, p.get("topic"))
		if p.int("qos") > 0 {
			body = appendUint16(body, p.int("id"))
		}
		body = append(appendProperties(body, p, "", version), p.get("payload")...)
	case "SUBSCRIBE", "UNSUBSCRIBE":
		first |= 2
		body = appendFilters(appendProperties(appendUint16(nil, p.int("id")), p, "", version), p, version)
	case "PUBREL":
		first |= 2
		fallthrough
	case "PUBACK", "PUBREC", "PUBCOMP":
		body = appendUint16(nil, p.int("id"))
		fallthrough
	case "DISCONNECT", "AUTH":
		if props := appendProperties(nil, p, "", version); version == v5 && (p.has("reason") || len(props) > 1) {
			body = append(append(body, byte(p.int("reason"))), props...)
		}
	}
	return appendSized([]byte{byte(first)}, body)
}

func connectBody(p packet, version int) []byte {
	name := "MQTT"
	if version == v31 {
		name = "MQIsdp"
	}
	flags := p.int("clean")<<1 | p.int("will-qos")<<3 | p.int("will-retain")<<5
	payload := appendText(nil, p.get("client-id"))
	if p.has("will-topic") {
		flags |= 0x04
		payload = appendProperties(payload, p, "will-", version)
		payload = appendText(appendText(payload, p.get("will-topic")), p.get("will-payload"))
	}
	if p.has("username") {
		flags |= 0x80
		payload = appendText(payload, p.get("username"))
	}
	if p.has("password") {
		flags |= 0x40
		payload = appendText(payload, p.get("password"))
	}
	body := append(appendText(nil, name), byte(version|p.int("bridge")<<7), byte(flags))
	return append(appendProperties(appendUint16(body, p.int("keep-alive")), p, "", version), payload...)
}

// appendFilters gives each filter the options that follow it.
func appendFilters(b []byte, p packet, version int) []byte {
	shifts := map[string]int{"no-local": 2, "retain-as-published": 3, "retain-handling": 4}
	for _, f := range p.fields {
		if shift, isOption := shifts[f.name]; f.name == "qos" || isOption && version == v5 {
			b[len(b)-1] |= byte(number(f.value) << shift)
		} else if f.name == "filter" {
			if b = appendText(b, f.value); p.name == "SUBSCRIBE" {
				b = append(b, 0)
			}
		}
	}
	return b
}

func appendProperties(b []byte, p packet, prefix string, version int) []byte {
	if version < v5 {
		return b
	}
	var props []byte
	for _, f := range p.fields {
		name, hasPrefix := strings.CutPrefix(f.name, prefix)
		prop, known := propertyNamed(name)
		if !hasPrefix || !known {
			continue
		}
		props = append(props, prop.id)
		switch prop.typ {
		case oneByte:
			props = append(props, byte(number(f.value)))
		case twoBytes:
			props = appendUint16(props, number(f.value))
		case fourBytes:
			props = binary.BigEndian.AppendUint32(props, uint32(number(f.value)))
		case variable:
			props = binary.AppendUvarint(props, uint64(number(f.value)))
		case text:
			props = appendText(props, f.value)
		case textPair:
			key, value, _ := strings.Cut(f.value, ":")
			props = appendText(appendText(props, key), value)
		}
	}
	return appendSized(b, props)
}

// assemble turns the words of a raw step into bytes, up to an unmatched ")".
func assemble(words []string, version int) (b []byte, rest []string) {
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		word, onlyV5 := strings.CutPrefix(word, "5:")
		switch {
		case onlyV5 && version < v5:
		case word == ")":
			return b, words
		case word == "(":
			var inner []byte
			inner, words = assemble(words, version)
			b = appendSized(b, inner)
		case word[0] == '"':
			b = appendText(b, literal(word))
		default:
			bytes, err := hex.DecodeString(word)
			if err != nil {
				panic(err)
			}
			b = append(b, bytes...)
		}
	}
	return b, nil
}

// readPacket panics at anything that a server must not send.
func readPacket(r *bufio.Reader, version int) (packet, error) {
	first, err := r.ReadByte()
	if err != nil {
		return packet{}, err
	}
	length, err := binary.ReadUvarint(r)
	if err != nil {
		return packet{}, err
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return packet{}, err
	}
	d := decoder{packet: packet{name: packetNames[first>>4]}, rest: slices.Clip(body), version: version}
	d.decode(first & 0x0f)
	if len(d.rest) > 0 {
		panic(fmt.Sprintf("%v has %d bytes too many", d.packet, len(d.rest)))
	}
	return d.packet, nil
}

type decoder struct {
	packet
	rest    []byte
	version int
}

func (d *decoder) decode(flags byte) {
	if want := map[string]byte{"PUBREL": 2, "PUBLISH": flags}[d.name]; flags != want {
		panic(fmt.Sprintf("%s has the flags %04b", d.name, flags))
	}
	switch d.name {
	case "CONNACK":
		d.integer("present", 1)
		d.integer("reason", 1)
		d.properties()
	case "PUBLISH":
		d.add("topic", d.text())
		d.add("qos", strconv.Itoa(int(flags>>1&3)))
		d.add("retain", strconv.Itoa(int(flags&1)))
		d.add("dup", strconv.Itoa(int(flags>>3)))
		if flags&6 != 0 {
			d.integer("id", 2)
		}
		d.properties()
		d.add("payload", string(d.take(len(d.rest))))
	case "SUBACK", "UNSUBACK":
		d.integer("id", 2)
		d.properties()
		for len(d.rest) > 0 && (d.name == "SUBACK" || d.version == v5) {
			d.add("code", fmt.Sprintf("%#x", d.take(1)[0]))
		}
	case "PUBACK", "PUBREC", "PUBREL", "PUBCOMP":
		d.integer("id", 2)
		fallthrough
	case "DISCONNECT":
		if d.version == v5 && len(d.rest) > 0 {
			d.add("reason", fmt.Sprintf("%#x", d.take(1)[0]))
		}
		d.byDefault("reason", "0")
		if len(d.rest) > 0 {
			d.properties()
		}
	}
}

func (d *decoder) take(n int) []byte {
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) text() string { return string(d.take(int(binary.BigEndian.Uint16(d.take(2))))) }

func (d *decoder) integer(name string, size int) {
	var n uint64
	for _, b := range d.take(size) {
		n = n<<8 | uint64(b)
	}
	d.add(name, strconv.FormatUint(n, 10))
}

func (d *decoder) variable() int {
	n, size := binary.Uvarint(d.rest)
	d.take(size)
	return int(n)
}

func (d *decoder) properties() {
	if d.version < v5 {
		return
	}
	length := d.variable()
	for after := len(d.rest) - length; len(d.rest) != after; {
		id := d.take(1)[0]
		prop := properties[slices.IndexFunc(properties, func(p property) bool { return p.id == id })]
		switch prop.typ {
		case oneByte, twoBytes, fourBytes:
			d.integer(prop.name, 1<<prop.typ)
		case variable:
			d.add(prop.name, strconv.Itoa(d.variable()))
		case text:
			d.add(prop.name, d.text())
		case textPair:
			d.add(prop.name, d.text()+":"+d.text())
		}
	}
}
