package wal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Position is the end of the log after a commit.
type Position struct {
	Segment uint64 // The segment's first index, which is its name.
	Index   uint64 // The frame that holds the commit, or that will.
	End     int64  // The segment's size.
	// Unpacked is the commits in the journal, end to end, or nil if this one went
	// to the segment. These bytes never change.
	Unpacked []byte
}

// Log makes commits durable in a directory of segments and a journal, for one
// goroutine at a time.
//
// It holds the directory, the journal and the last segment open. While it cannot
// have any more descriptors, or cannot create a file, it carries on in that
// segment, past the usual size.
type Log struct {
	dir          string
	dirFile      *os.File // Nil once closed.
	disk         Disk
	segmentBytes int
	pack         func(unpacked, data []byte) []byte
	encoder      encoder
	appender     appender
	journal      journal

	segment uint64
	file    *os.File // The segment; nil if Open found no room to create it.
	end     int64    // All before it is durable.
	next    uint64

	dirUnsynced bool   // A segment has come or gone since the directory was synced.
	leftovers   bool   // A failure may have left bytes past end, or the surplus segment.
	surplus     uint64 // A segment that may exist though it is not in use, or 0.
}

// Commit returns when data is durable: in the journal if it fits, and otherwise
// as by Append. After an error the log is as it was before the call.
func (l *Log) Commit(mark uint64, data []byte) (Position, error) {
	if !l.journal.load(l.next, mark, data) {
		return l.Append(mark, data)
	}
	if err := l.journal.commit(l.next, data); err != nil {
		return Position{}, err
	}
	return Position{Segment: l.segment, Index: l.next, End: l.end, Unpacked: l.journal.unpacked}, nil
}

// Append packs the journal's commits and data into one frame, and returns when
// that is durable. After an error the log is as it was before the call, and the
// next frame gets the same index.
func (l *Log) Append(mark uint64, data []byte) (Position, error) {
	if len(l.journal.unpacked) > 0 {
		data = l.pack(l.journal.unpacked, data)
	}
	frame, err := l.encoder.encode(l.end, l.next, mark, data)
	if err != nil {
		return Position{}, err
	}
	if err := l.Prepare(); err != nil {
		return Position{}, err
	}
	at := Position{Segment: l.segment, Index: l.next, End: l.end + int64(len(frame))}
	fills := l.full(at.End)
	// Even if it fails, the frame may reach the disk and void this generation.
	l.journal.sealed = true
	if err := l.write(frame, fills); err != nil {
		// After a failed sync the frame still reads back as good, though it may
		// never reach the disk. Cut it now, in case there is no next Append.
		l.abandon()
		return Position{}, err
	}
	l.end, l.next = at.End, l.next+1
	if fills && l.startSegment() != nil {
		l.abandon()
	}
	l.journal.begin(l.next)
	if l.journal.refitDue || fills {
		_ = l.journal.refit(l.next) // The segments serve meanwhile.
	}
	return at, nil
}

// SetJournalBytes gives the journal a size, now or once it has been packed. Zero
// is for a disk with no room to spare: the journal stays as it is, and a new one
// has the least size, as it does before the first call.
func (l *Log) SetJournalBytes(bytes int) {
	j := &l.journal
	if blocks := min(bytes/BlockBytes, ringBlocksMax); blocks != j.blocksWanted {
		j.blocksWanted, j.refitDue = blocks, true
		if len(j.unpacked) == 0 {
			_ = j.refit(l.next) // The segments serve meanwhile.
		}
	}
}

// Tail returns the segment that the next frame goes to, and that frame's index.
// The segments below it are sealed: the Log never touches them again.
func (l *Log) Tail() (segment, nextIndex uint64) { return l.segment, l.next }

// Close releases the log's files. All that was committed is durable already.
func (l *Log) Close() error {
	if l.dirFile == nil {
		return nil
	}
	err := errors.Join(l.cutBack(), l.appender.close(), closeIfOpen(l.journal.file), l.dirFile.Close(), closeIfOpen(l.file))
	*l = Log{segment: l.segment, next: l.next}
	return err
}

func (l *Log) full(size int64) bool { return size >= int64(l.segmentBytes) }

func (l *Log) path(segment uint64) string { return filepath.Join(l.dir, SegmentName(segment)) }

// Prepare catches up on whatever a failure or a full disk left undone, as Append
// does. Once it has returned nil, the directory has a journal for good.
func (l *Log) Prepare() error {
	if l.dirFile == nil {
		return fs.ErrClosed
	}
	if err := l.cutBack(); err != nil {
		return err
	}
	if l.journal.file == nil {
		if err := l.journal.refit(l.next); err != nil {
			return err
		}
	}
	if l.file == nil {
		if err := l.startSegment(); err != nil {
			return err
		}
	}
	if l.dirUnsynced {
		return l.syncBoth()
	}
	return nil
}

// write puts frame at the end of the segment and makes it durable. If that fills
// the segment, so is the name of the next, provided that it could be created.
func (l *Log) write(frame []byte, fills bool) error {
	if !l.appender.ready() && !l.full(l.end) {
		_ = l.appender.open(l.dir, l.segmentBytes, l.next) // It takes descriptors, so do without if need be.
	}
	if fills {
		l.surplus = l.next + 1
	}
	if !l.appender.write(l.next, frame, fills) {
		if _, err := l.file.WriteAt(frame, l.end); err != nil {
			return err
		}
	}
	if fills && exists(l.path(l.surplus)) {
		return l.syncBoth()
	}
	l.surplus = 0
	return l.disk.SyncFile(l.file)
}

func (l *Log) syncBoth() error {
	err := l.disk.SyncBoth(l.file, l.dirFile)
	l.dirUnsynced = err != nil
	return err
}

// startSegment moves on to the segment that starts with the next frame. The
// appender may have created it already.
func (l *Log) startSegment() error {
	file, err := os.OpenFile(l.path(l.next), os.O_CREATE|os.O_WRONLY, fileMode)
	if err != nil {
		return err
	}
	_ = closeIfOpen(l.file) // It is synced, so there is nothing to learn.
	l.dirUnsynced = l.surplus != l.next
	l.segment, l.file, l.end, l.surplus = l.next, file, 0, 0
	return nil
}

// abandon gives up on all that came after the last durable frame.
func (l *Log) abandon() {
	l.appender.retired = true
	l.leftovers = true
	_ = l.cutBack() // The next Append tries again, and reports it.
}

// cutBack removes the leftovers, which needs neither room nor a descriptor. The
// next frame's sync makes that durable; Open copes if the power fails first.
func (l *Log) cutBack() error {
	if !l.leftovers {
		return nil
	}
	if err := l.file.Truncate(l.end); err != nil {
		return err
	}
	if l.surplus != 0 {
		if err := remove(l.path(l.surplus)); err != nil {
			return err
		}
		l.dirUnsynced, l.surplus = true, 0
	}
	l.leftovers = false
	return nil
}
