package store

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

var errBadRecord = errors.New("malformed record")

// encoder builds a run of records. Each is a type byte, a length and a body.
type encoder struct {
	buf   []byte
	start int // of the open record's body
	// A message's number and time are written as differences from the one
	// before it in the frame, which compresses far better.
	lastSeq    Seq
	lastMillis int64
}

func (e *encoder) reset() { *e = encoder{buf: e.buf[:0]} }

func (e *encoder) begin(t recordType) {
	e.buf = append(e.buf, byte(t), 0)
	e.start = len(e.buf)
}

// end fills in the open record's length, and makes room if one byte is too few.
func (e *encoder) end() {
	var scratch [binary.MaxVarintLen64]byte
	size := len(e.buf) - e.start
	length := binary.AppendUvarint(scratch[:0], uint64(size))
	if extra := len(length) - 1; extra > 0 {
		e.buf = append(e.buf, length[:extra]...)
		copy(e.buf[e.start+extra:], e.buf[e.start:e.start+size])
	}
	copy(e.buf[e.start-1:], length)
}

func (e *encoder) byte(b byte)     { e.buf = append(e.buf, b) }
func (e *encoder) uint(n uint64)   { e.buf = binary.AppendUvarint(e.buf, n) }
func (e *encoder) int(n int64)     { e.buf = binary.AppendVarint(e.buf, n) }
func (e *encoder) count(n int)     { e.uint(uint64(n)) }
func (e *encoder) bytes(b []byte)  { e.count(len(b)); e.buf = append(e.buf, b...) }
func (e *encoder) string(s string) { e.count(len(s)); e.buf = append(e.buf, s...) }

func (e *encoder) duration(d time.Duration) { e.int(toMillis(int64(d))) }
func (e *encoder) time(t Time)              { e.int(toMillis(int64(t))) }

// flags packs up to eight booleans, the first into the lowest bit.
func (e *encoder) flags(flags ...bool) {
	var packed byte
	for i, set := range flags {
		if set {
			packed |= 1 << i
		}
	}
	e.byte(packed)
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

// decoder reads a run of records. After an error it returns zeros. The slices
// that it returns alias its input.
type decoder struct {
	rest       []byte // records not yet begun
	body       []byte // what is left of the current one
	err        error
	lastSeq    Seq
	lastMillis int64
}

// next moves to the following record, if there is one and all was well so far.
func (d *decoder) next() (recordType, bool) {
	if d.err != nil || len(d.rest) == 0 {
		return 0, false
	}
	d.body = d.rest
	t, body := recordType(d.byte()), d.bytes()
	d.rest, d.body = d.body, body
	if t == recordStamp { // A commit stands alone, also among others in the journal.
		d.lastSeq, d.lastMillis = 0, 0
	}
	return t, d.err == nil
}

// more reports whether the current record has further fields.
func (d *decoder) more() bool { return len(d.body) > 0 }

func (d *decoder) fail() { d.err, d.body = errBadRecord, nil }

func (d *decoder) byte() byte {
	if len(d.body) == 0 {
		d.fail()
		return 0
	}
	b := d.body[0]
	d.body = d.body[1:]
	return b
}

func (d *decoder) uint() uint64 {
	if len(d.body) > 0 && d.body[0] < 0x80 { // Most are.
		n := d.body[0]
		d.body = d.body[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(d.body)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.body = d.body[size:]
	return n
}

func (d *decoder) int() int64 {
	zigzag := d.uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// upTo reads a number that must not exceed limit.
func (d *decoder) upTo(limit uint64) uint64 {
	n := d.uint()
	if n > limit {
		d.fail()
		return 0
	}
	return n
}

// count reads the length of a list whose items take at least a byte each.
func (d *decoder) count() int {
	n := d.uint()
	if n > uint64(len(d.body)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() []byte {
	n := d.count()
	b := d.body[:n:n]
	d.body = d.body[n:]
	return b
}

func (d *decoder) string() string          { return string(d.bytes()) }
func (d *decoder) uint16() uint16          { return uint16(d.upTo(math.MaxUint16)) }
func (d *decoder) qos() byte               { return byte(d.upTo(2)) }
func (d *decoder) size() int64             { return int64(d.upTo(math.MaxInt64)) }
func (d *decoder) duration() time.Duration { return time.Duration(fromMillis(d.int())) }
func (d *decoder) time() Time              { return Time(fromMillis(d.int())) }

func (d *decoder) flags(flags ...*bool) {
	packed := d.byte()
	for i, flag := range flags {
		*flag = packed&(1<<i) != 0
	}
}
