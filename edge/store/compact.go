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
	paths     []string
	positions positions
	runs      []run

	result *segment // nil if a rewrite would gain too little, or not fit
	damage [][]wal.Damage
}

func (s *Store) compact(sources []*segment) {
	c := &compaction{sources: slices.Clone(sources), damage: make([][]wal.Damage, len(sources))}
	var all summary
	var fileBytes int64
	id := sources[0].id
	for _, seg := range sources {
		c.paths = append(c.paths, s.dir.logFile(seg.id.name()))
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
		live, err := c.measure()
		if err != nil || live > all.recordBytes/8*7 || scale(fileBytes, live, all.recordBytes) > room {
			return err
		}
		return c.write(id, s.dir.logFile(id.name()), s.env.Disk)
	}, func() { s.finishCompaction(c) })
}

// eachSurvivor visits the messages that are still wanted, with c.runs set to
// their remaining recipients.
func (c *compaction) eachSurvivor(visit func(*storedMessage) error) error {
	var from Seq
	for i, path := range c.paths {
		var err, visitErr error
		c.damage[i], err = c.scan(source{path: path, fileBytes: c.sources[i].fileBytes}, 0, from, func(m *storedMessage, _ int64) bool {
			if c.narrow(m); len(c.runs) > 0 {
				from, visitErr = m.seq+1, visit(m)
			}
			return visitErr == nil
		})
		if errors.Is(err, fs.ErrNotExist) {
			c.damage[i], err = []wal.Damage{{Path: path, Length: c.sources[i].fileBytes}}, nil
		}
		if err = errors.Join(err, visitErr); err != nil {
			return err
		}
	}
	return nil
}

func (c *compaction) narrow(m *storedMessage) {
	c.runs = c.runs[:0]
	for i, options := range c.positions.needing(m) {
		c.runs = extendRuns(c.runs, c.positions[i].id, options)
	}
}

func (c *compaction) measure() (int64, error) {
	var live int64
	err := c.eachSurvivor(func(m *storedMessage) error {
		live += int64(m.Size() + messageRecordSize)
		return nil
	})
	return live, err
}

func (c *compaction) write(id segmentID, path string, disk wal.Disk) error {
	file, err := wal.Create(path, disk)
	if err != nil {
		return err
	}
	result := &segment{id: id}
	var frame codec
	flush := func() error {
		defer frame.reset()
		result.recordBytes += int64(len(frame.buf))
		return file.Append(uint64(result.end), frame.buf)
	}
	err = c.eachSurvivor(func(m *storedMessage) error {
		frame.writeMessage(m.seq, c.runs, &m.Content, &result.summary)
		if len(frame.buf) < frameBytes {
			return nil
		}
		return flush()
	})
	if err == nil && len(frame.buf) > 0 {
		err = flush()
	}
	if err != nil || result.recordBytes == 0 {
		file.Abort()
	} else {
		result.fileBytes, err = file.Commit()
	}
	c.result = result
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
