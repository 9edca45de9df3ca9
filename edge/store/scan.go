package store

import (
	"errors"
	"io/fs"

	"github.com/limpet-mqtt/limpet/wal"
)

// source is what a job may read of a segment while the core moves on.
type source struct {
	path      string
	fileBytes int64
	unpacked  []byte // the records that follow, in the journal
}

func (s *Store) source(seg *segment) source {
	return source{path: s.dir.logFile(seg.id.name()), fileBytes: seg.fileBytes, unpacked: seg.unpacked()}
}

// scanner reads the message records of segments. One job uses it at a time.
type scanner struct {
	reader  wal.Reader
	message storedMessage
	// enough, set by a visitor, ends the scan with the current frame.
	enough bool
}

// scan visits the messages at or after seq from, starting with the frame at
// offset, with the offset of each one's frame, until visit returns false.
func (sc *scanner) scan(src source, offset int64, from Seq, visit func(m *storedMessage, frame int64) bool) (damage []wal.Damage, err error) {
	sc.enough = false
	more := true
	if offset < src.fileBytes {
		damage, err = sc.reader.Scan(src.path, offset, src.fileBytes, func(frame *wal.Frame) bool {
			if Seq(frame.Mark) <= from {
				return true
			}
			if data, err := frame.Data(); err == nil { // Scan reports a failure.
				more = sc.scanFrame(data, frame.Offset, from, visit)
			}
			return more
		})
	}
	// After any other error, what came before may yet be read.
	if more && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		sc.scanFrame(src.unpacked, src.fileBytes, from, visit)
	}
	return damage, err
}

func (sc *scanner) scanFrame(data []byte, offset int64, from Seq, visit func(*storedMessage, int64) bool) bool {
	for c, m := newDecoder(data), &sc.message; c.next(); {
		if c.kind == recordMessage && c.readMessage(m) && m.seq >= from && !visit(m, offset) {
			return false
		}
	}
	return !sc.enough
}
