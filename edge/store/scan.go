package store

import "github.com/limpet-mqtt/limpet/wal"

// source is what a job may read of a segment while the core moves on.
type source struct {
	path      string
	fileBytes int64
}

func (s *Store) source(seg *segment) source {
	return source{path: s.dir.logFile(seg.id.name()), fileBytes: seg.fileBytes}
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
func (sc *scanner) scan(src source, offset int64, from Seq, visit func(m *storedMessage, frame int64) bool) ([]wal.Damage, error) {
	sc.enough = false
	return sc.reader.Scan(src.path, offset, src.fileBytes, func(frame *wal.Frame) bool {
		if Seq(frame.Mark) <= from {
			return true
		}
		data, err := frame.Data()
		if err != nil {
			return true // Scan reports it.
		}
		d := decoder{rest: data}
		for t, ok := d.next(); ok; t, ok = d.next() {
			if t != recordMessage {
				continue
			}
			if d.message(&sc.message); d.err == nil && sc.message.seq >= from && !visit(&sc.message, frame.Offset) {
				return false
			}
		}
		return !sc.enough
	})
}
