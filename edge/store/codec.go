package store

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"
)

var errBadRecord = errors.New("malformed record")

// codec writes a run of records, or reads one. Each is a type byte, a length and a
// body. Methods that take a pointer work both ways, so that one description of a
// record serves for both, and they only read it while encoding. The zero value encodes.
type codec struct {
	buf []byte // what has been encoded

	// After an error, decoding gives zeros. The slices that it gives alias its input.
	decoding bool
	kind     recordType
	record   []byte // the current one, whole
	body     []byte // what is left of it
	rest     []byte // records not yet begun
	err      error

	// A message's number and time are written as differences from the one
	// before it in the frame, which compresses far better.
	lastSeq    Seq
	lastMillis int64
}

func newDecoder(records []byte) *codec { return &codec{decoding: true, rest: records} }

func (c *codec) reset() { *c = codec{buf: c.buf[:0]} }

// write adds a record. One that is about a session starts with its id; others have zero.
func (c *codec) write(t recordType, id queueID, fields func(*codec)) {
	c.buf = append(c.buf, byte(t), 0)
	start := len(c.buf)
	if id != 0 {
		c.put(uint64(id))
	}
	fields(c)
	var scratch [binary.MaxVarintLen64]byte
	length := binary.AppendUvarint(scratch[:0], uint64(len(c.buf)-start))
	if c.buf[start-1] = length[0]; len(length) > 1 {
		c.buf = slices.Insert(c.buf, start, length[1:]...)
	}
}

func noFields(*codec) {}

// next moves to the following record, if there is one and all was well so far.
func (c *codec) next() bool {
	if c.err != nil || len(c.rest) == 0 {
		return false
	}
	c.kind, c.body = recordType(c.rest[0]), c.rest[1:]
	size := c.count(0)
	end := len(c.rest) - len(c.body) + size
	c.record, c.body, c.rest = c.rest[:end], c.body[:size], c.rest[end:]
	if c.kind == recordStamp { // A commit stands alone, also among others in the journal.
		c.lastSeq, c.lastMillis = 0, 0
	}
	return c.err == nil
}

func (c *codec) fail() { c.err, c.body = errBadRecord, nil }

// optional reports whether the fields that may end a record are there. While
// encoding, present decides.
func (c *codec) optional(present bool) bool { return len(c.body) > 0 || !c.decoding && present }

func (c *codec) put(n uint64)      { c.buf = binary.AppendUvarint(c.buf, n) }
func (c *codec) putSigned(n int64) { c.buf = binary.AppendVarint(c.buf, n) }
func (c *codec) putBytes(b []byte) { c.buf = append(binary.AppendUvarint(c.buf, uint64(len(b))), b...) }

// get reads a number that must not exceed limit.
func (c *codec) get(limit uint64) uint64 {
	n, size := binary.Uvarint(c.body)
	if size <= 0 || n > limit {
		c.fail()
		return 0
	}
	c.body = c.body[size:]
	return n
}

func (c *codec) getSigned() int64 {
	zigzag := c.get(math.MaxUint64)
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (c *codec) getID() queueID { return queueID(c.get(math.MaxUint64)) }

func (c *codec) getString() (s string) {
	c.string(&s)
	return s
}

// number is a varint that must not be negative, and must fit its type.
func number[T ~uint16 | ~uint32 | ~uint64 | ~int32 | ~int64](c *codec, n *T) {
	if !c.decoding {
		c.put(uint64(*n))
	} else if got := c.get(math.MaxUint64); T(got) >= 0 && uint64(T(got)) == got {
		*n = T(got)
	} else {
		c.fail()
	}
}

// delta is a number that is written as its distance from base.
func delta[T ~uint64](c *codec, n *T, base T) {
	if c.decoding {
		*n = base + T(c.get(math.MaxUint64))
	} else {
		c.put(uint64(*n - base))
	}
}

// millis is a time or a duration, in milliseconds.
func millis[T Time | time.Duration](c *codec, t *T) {
	if c.decoding {
		*t = T(fromMillis(c.getSigned()))
	} else {
		c.putSigned(toMillis(int64(*t)))
	}
}

// toMillis rounds up, so that nothing expires early, and gives -1 for forever.
func toMillis(nanos int64) int64 {
	if nanos > math.MaxInt64-1e6 {
		return -1
	}
	return (max(nanos, 0) + 1e6 - 1) / 1e6
}

func fromMillis(millis int64) int64 {
	if millis < 0 || millis > math.MaxInt64/1_000_000 {
		return math.MaxInt64
	}
	return millis * 1e6
}

func (c *codec) byte(b *byte) {
	switch {
	case !c.decoding:
		c.buf = append(c.buf, *b)
	case len(c.body) == 0:
		c.fail()
	default:
		*b, c.body = c.body[0], c.body[1:]
	}
}

func (c *codec) qos(qos *byte) {
	if c.decoding {
		*qos = byte(c.get(2))
	} else {
		c.buf = append(c.buf, *qos)
	}
}

// flags packs up to eight booleans, the first into the lowest bit.
func (c *codec) flags(flags ...*bool) {
	var packed byte
	if c.decoding {
		c.byte(&packed)
		for i, flag := range flags {
			*flag = packed&(1<<i) != 0
		}
		return
	}
	for i, flag := range flags {
		packed |= bit(*flag) << i
	}
	c.buf = append(c.buf, packed)
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// count is the length of a list whose items take at least a byte each.
func (c *codec) count(n int) int {
	if !c.decoding {
		c.put(uint64(n))
	} else if n = int(c.get(math.MaxInt)); n > len(c.body) {
		c.fail()
		return 0
	}
	return n
}

func (c *codec) bytes(b *[]byte) {
	if c.decoding {
		n := c.count(0)
		*b, c.body = c.body[:n:n], c.body[n:]
	} else {
		c.putBytes(*b)
	}
}

func (c *codec) string(s *string) {
	if n := c.count(len(*s)); c.decoding {
		*s, c.body = string(c.body[:n]), c.body[n:]
	} else {
		c.buf = append(c.buf, *s...)
	}
}

// counted is a list that starts with its length, which it returns. The caller
// describes each item.
func counted[T any](c *codec, list *[]T) int {
	if n := c.count(len(*list)); c.decoding && n > 0 {
		*list = make([]T, n)
	}
	return len(*list)
}

// hasItem is a list that runs to the end of its record. It reports whether item i,
// which the caller then describes, exists.
func hasItem[T any](c *codec, list *[]T, i int) bool {
	if c.decoding {
		*list = append((*list)[:i], make([]T, min(len(c.body), 1))...)
	}
	return i < len(*list)
}
