package store

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/limpet-mqtt/limpet/wal"
)

// frameBytes is the size, before compression, of the frames in files that are
// written in one go.
const frameBytes = 64 << 10

// compaction rewrites neighbouring segments as one that has only the messages,
// and of each only the recipients, that are still wanted. They keep their
// sequence numbers and their place in the list, so order holds.
type compaction struct {
	scanner
	sources   []*segment // which the core does not change while maintenance is busy
	dir       directory
	positions positions
	ranges    []recipientRange

	result *segment // nil if a rewrite would gain too little, or not fit
	damage [][]wal.Damage
}

func (s *Store) compact(sources []*segment) {
	c := &compaction{dir: s.dir, sources: slices.Clone(sources), damage: make([][]wal.Damage, len(sources))}
	var all summary
	var fileBytes int64
	id := sources[0].id
	for _, seg := range sources {
		all.merge(&seg.summary)
		fileBytes += seg.fileBytes
		id.generation = max(id.generation, seg.id.generation)
	}
	id.generation++
	for _, sp := range all.spans {
		for i := s.queueIndex(sp.first); i < len(s.queues) && s.queues[i].id <= sp.last; i++ {
			c.positions = append(c.positions, s.queues[i].position())
		}
	}
	room := s.claimForCopy(fileBytes)
	s.runMaintenance("compact", func() error {
		// The summaries only estimate. Reading is cheap, and writing wears the card.
		var live int64
		err := c.eachSurvivor(func(m *storedMessage) { live += int64(m.Size() + messageRecordSize) })
		if err != nil || live > all.recordBytes/8*7 || scale(fileBytes, live, all.recordBytes) > room {
			return err
		}
		return c.write(id, s.env.Disk)
	}, func() { s.finishCompaction(c) })
}

// eachSurvivor visits the messages that are still wanted, with c.ranges set to
// their remaining recipients.
func (c *compaction) eachSurvivor(visit func(*storedMessage)) (err error) {
	var from Seq
	for i, seg := range c.sources {
		src := c.dir.source(seg)
		c.damage[i], err = c.scan(src, from, func(m *storedMessage) bool {
			clear(c.ranges)
			c.ranges = c.ranges[:0]
			for i, options := range c.positions.needing(m) {
				c.ranges = extendRanges(c.ranges, c.positions[i].id, options)
			}
			if len(c.ranges) > 0 {
				from = m.seq + 1
				visit(m)
			}
			return true
		})
		if errors.Is(err, fs.ErrNotExist) {
			c.damage[i] = []wal.Damage{{Path: src.path, Length: src.fileBytes}}
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *compaction) write(id segmentID, disk wal.Disk) error {
	file, err := wal.Create(c.dir.logFile(id.name()), disk)
	if err != nil {
		return err
	}
	defer file.Abort()
	c.result = &segment{id: id}
	var frame codec
	flushFrom := func(bytes int) {
		if len(frame.buf) >= bytes {
			c.result.recordBytes += int64(len(frame.buf))
			_ = file.Append(uint64(c.result.end), frame.buf) // Commit reports a failure.
			frame.reset()
		}
	}
	err = c.eachSurvivor(func(m *storedMessage) {
		frame.writeMessage(m.seq, c.ranges, &m.Content, &c.result.summary)
		flushFrom(frameBytes)
	})
	if flushFrom(1); err == nil && c.result.recordBytes > 0 {
		c.result.fileBytes, err = file.Commit()
	}
	return err
}

func (s *Store) finishCompaction(c *compaction) {
	for i, seg := range c.sources {
		s.reportDamage(seg, c.damage[i])
		if c.result == nil {
			seg.compactedEstimate = s.estimateLive(seg)
		} else {
			s.dropSegment(seg)
		}
	}
	if c.result == nil {
		return
	}
	at, _ := s.segments.find(c.result.id)
	if c.result.recordBytes > 0 {
		c.result.compactedEstimate = s.estimateLive(c.result)
		s.segments = slices.Insert(s.segments, at, c.result)
		s.records.write(recordSegment, 0, c.result.fields)
		at++
	}
	s.maintenance.scan.at = at
	s.stats.Compactions++
	s.stats.BytesWritten += c.result.fileBytes
}
