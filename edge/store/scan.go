package store

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"slices"

	"github.com/limpet-mqtt/limpet/wal"
)

// source is what a job may read of a file while the core moves on.
type source struct {
	path      string
	offset    int64 // of the first frame to read
	fileBytes int64
	unpacked  []byte // the records that follow, in the journal
}

func (d directory) source(seg *segment) source {
	return source{path: d.logFile(seg.id.name()), fileBytes: seg.fileBytes, unpacked: seg.unpacked()}
}

// scanner reads the message records of segments. One job uses it at a time.
type scanner struct {
	reader  wal.Reader
	message storedMessage
	frame   int64 // the offset of the one that has the message
	enough  bool  // set by a visitor, it ends the scan with this frame
}

// scan visits the messages at or after seq from, until visit returns false.
func (sc *scanner) scan(src source, from Seq, visit func(*storedMessage) bool) (damage []wal.Damage, err error) {
	sc.enough = false
	more := true
	if src.offset < src.fileBytes {
		damage, err = sc.reader.Scan(src.path, src.offset, src.fileBytes, func(frame *wal.Frame) bool {
			if Seq(frame.Mark) <= from {
				return true
			}
			data, _ := frame.Data() // Scan reports a failure.
			more = sc.scanFrame(data, frame.Offset, from, visit)
			return more
		})
	}
	// After any other error, what came before may yet be read.
	if more && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		sc.scanFrame(src.unpacked, src.fileBytes, from, visit)
	}
	return damage, err
}

func (sc *scanner) scanFrame(data []byte, offset int64, from Seq, visit func(*storedMessage) bool) bool {
	sc.frame = offset
	for c, m := newDecoder(data), &sc.message; c.next(); {
		if c.kind == recordMessage && c.readMessage(m) && m.seq >= from && !visit(m) {
			return false
		}
	}
	return !sc.enough
}

// position is a snapshot of which durable messages a queue still needs.
type position struct {
	id     queueID
	next   Seq
	flight []Seq
}

func (q *Queue) position() position {
	p := position{id: q.id, next: q.nextToSend}
	for i := range q.flight.Len() {
		if e := q.flight.At(i); e.durable {
			p.flight = append(p.flight, e.seq)
		}
	}
	return p
}

func (p *position) needs(seq Seq) bool {
	_, inFlight := slices.BinarySearch(p.flight, seq)
	return inFlight || seq >= p.next
}

// positions is sorted by queue id.
type positions []position

// needing yields the place and options of each queue that still needs m.
func (ps positions) needing(m *storedMessage) iter.Seq2[int, DeliveryOptions] {
	return func(yield func(int, DeliveryOptions) bool) {
		for _, r := range m.ranges {
			i, _ := slices.BinarySearchFunc(ps, r.first, func(p position, id queueID) int { return cmp.Compare(p.id, id) })
			for ; i < len(ps) && ps[i].id <= r.last; i++ {
				if ps[i].needs(m.seq) && !yield(i, r.DeliveryOptions) {
					return
				}
			}
		}
	}
}
