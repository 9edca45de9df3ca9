package mqtt

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// A reader takes fields off the front of a body. It keeps the first error and
// yields zeros from then on, so a decoder checks once, at the end.
type reader struct {
	rest []byte
	err  *Error
}

// newReader applies the rules of the fixed header that depend on the version.
func newReader(v Version, h Header, body []byte) (r reader) {
	r.rest = body
	switch {
	case len(body) != h.Length:
		r.malformed("the body is not as long as the header says")
	case v == V5 && h.Size > 1+varintSize(h.Length):
		// MQTT-1.5.5-1. Older versions have no such rule, and small devices pad.
		r.malformed("the remaining length is not in its shortest form")
	case v != V31 && h.Type != TypePublish && h.Flags != h.Type.fixedFlags():
		r.malformed(h.Type.String() + " has wrong reserved flags") // MQTT-2.1.3-1. MQTT 3.1 leaves them free.
	}
	return r
}

func (r *reader) fail(reason Reason, detail string) {
	if r.err == nil {
		r.err = &Error{reason, detail}
	}
	r.rest = nil
}

// malformed is for a packet that cannot be parsed.
func (r *reader) malformed(detail string) { r.fail(MalformedPacket, detail) }

// forbidden is for a packet that parses but says what the protocol does not allow.
func (r *reader) forbidden(detail string) { r.fail(ProtocolError, detail) }

func (r *reader) more() bool { return len(r.rest) > 0 }

// finish returns the first error, counting bytes left over as one.
func (r *reader) finish() error {
	if r.more() {
		r.malformed("bytes follow the last field")
	}
	if r.err != nil {
		return r.err
	}
	return nil
}

// take returns the next n bytes, capped so that an append cannot reach the rest.
func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.malformed("a field is cut short")
		return nil
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

func (r *reader) uint8() byte {
	if field := r.take(1); len(field) == 1 {
		return field[0]
	}
	return 0
}

func (r *reader) uint16() uint16 {
	if field := r.take(2); len(field) == 2 {
		return binary.BigEndian.Uint16(field)
	}
	return 0
}

func (r *reader) uint32() uint32 {
	if field := r.take(4); len(field) == 4 {
		return binary.BigEndian.Uint32(field)
	}
	return 0
}

func (r *reader) varint() uint32 {
	value, size := parseVarint(r.rest)
	if size != varintSize(int(value)) {
		r.malformed("a variable byte integer is cut short or not in its shortest form") // MQTT-1.5.5-1
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

func (r *reader) packetID() uint16 {
	id := r.uint16()
	if id == 0 {
		r.forbidden("the packet identifier is 0") // MQTT-2.2.1-3
	}
	return id
}

func (r *reader) binary() []byte { return r.take(int(r.uint16())) }

func (r *reader) text() []byte {
	text := r.binary()
	r.checkText(text)
	return text
}

func (r *reader) checkText(text []byte) {
	if !utf8.Valid(text) {
		r.malformed("a string is not valid UTF-8") // MQTT-1.5.4-1
	} else if bytes.IndexByte(text, 0) >= 0 {
		r.malformed("a string contains U+0000") // MQTT-1.5.4-2
	}
}

// topicName reads a string that may hold no wildcard. It may be empty.
func (r *reader) topicName() []byte {
	name := r.binary()
	if !plainASCII(name) {
		r.checkText(name)
		if bytes.IndexByte(name, '+') >= 0 || bytes.IndexByte(name, '#') >= 0 {
			r.forbidden("a topic name contains a wildcard") // MQTT-3.3.2-2, MQTT-3.3.2-14
		}
	}
	return name
}

// plainASCII clears the usual topic in one pass: NUL and both wildcards sort
// below the digits, letters and separators that it is made of.
func plainASCII(name []byte) bool {
	for _, c := range name {
		if c <= '+' || c >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
