package store

import (
	"slices"

	"github.com/limpet-mqtt/limpet/wal"
)

// journalBytesMin keeps packing rare enough to pay, even in the smallest store.
const journalBytesMin = 64 << 10

// journalTail is the commits in the journal. Readers see them as the last frame
// of the newest segment, at the offset where packing will put them.
type journalTail struct {
	records []byte  // which never change, so that a job can read them
	before  summary // of the segment without them
}

func (sp *space) journalBytes() int64 {
	return max(sp.segmentBytes/wal.BlockBytes*wal.BlockBytes, journalBytesMin)
}

// affordableJournalBytes is zero on a disk whose last room is needed for draining.
func (s *Store) affordableJournalBytes() int {
	if bytes := s.space.journalBytes(); s.spareDisk() >= bytes {
		return int(bytes)
	}
	return 0
}

// unpacked returns the records in the journal.
func (s *Store) unpacked() []byte {
	if len(s.segments) == 0 {
		return nil
	}
	return s.segments[len(s.segments)-1].unpacked()
}

func (seg *segment) unpacked() []byte {
	if seg.journal == nil {
		return nil
	}
	return seg.journal.records
}

// writeCommit makes records durable. If pack is set, it leaves the journal empty.
// It belongs to whoever has the log: Open, or the commit job.
func (s *Store) writeCommit(mark Seq, records []byte, pack bool) (wal.Position, error) {
	if !s.commit.formatted {
		// The journal comes first, so that this format without one means a loss, and
		// records last, so that an older release never meets one that it does not know.
		if err := s.log.Prepare(); err != nil {
			return wal.Position{}, err
		}
		if err := s.dir.writeFormat(Format, s.env.Disk); err != nil {
			return wal.Position{}, err
		}
		s.commit.formatted = true
	}
	s.log.SetJournalBytes(s.commit.journalBytes)
	if pack {
		return s.log.Append(uint64(mark), records)
	}
	return s.log.Commit(uint64(mark), records)
}

// noteWritten adds a commit to the newest segment, and returns the bytes written.
func (s *Store) noteWritten(at wal.Position, added *summary) int64 {
	seg := s.segments.get(segmentID{index: at.Segment})
	grown, isNew := at.End-seg.fileBytes, seg.fileBytes == 0
	s.space.used += grown + int64(len(at.Unpacked)-len(seg.unpacked()))
	s.maintenance.garbage = s.maintenance.garbage || s.wantsReclaim()
	if at.Unpacked != nil {
		s.commit.nextIndex = at.Index
		seg.addUnpacked(at.Unpacked, added)
		return wal.BlockBytes
	}
	if seg.journal != nil {
		seg.summary, seg.journal = seg.journal.before, nil
		added = &s.commit.packer.summary
	}
	s.commit.nextIndex = at.Index + 1
	seg.fileBytes = at.End
	seg.merge(added)
	s.maintenance.replayCost += grown
	if isNew {
		s.measure()
	}
	return grown
}

// addUnpacked notes that the journal has grown to records, by what added sums up.
func (seg *segment) addUnpacked(records []byte, added *summary) {
	if seg.journal == nil {
		seg.journal = &journalTail{before: seg.summary}
		seg.spans = slices.Clone(seg.spans)
	}
	seg.journal.records = records
	seg.merge(added)
}
