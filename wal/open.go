package wal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Options are the settings of a Log.
type Options struct {
	// SegmentBytes is the size at which a segment is sealed. The last frame takes
	// it past that. The open segment is also held in memory.
	SegmentBytes int
	// MinIndex is the least index that the next frame may have.
	MinIndex uint64
	// Journal is what ReadJournal has just found, and the owner has taken in.
	Journal Journal
	// Pack returns the data of one frame that stands for the journal's commits and
	// one more. It must not change its arguments.
	Pack func(unpacked, data []byte) []byte
	Disk Disk
	// SetAside, if not nil, is called before a damaged tail is cut off.
	SetAside func(Damage)
}

// Open opens the log in dir, creating both if need be. It removes unfinished
// files, cuts off a damaged tail and syncs what is left, reading no more than
// the last segment that has frames. If that has damage before good frames, it is
// left as it is and a new one is begun. A full disk does not stop an existing
// log from opening.
func Open(dir string, o Options) (*Log, error) {
	l := &Log{dir: filepath.Clean(dir), disk: o.Disk, segmentBytes: o.SegmentBytes, pack: o.Pack}
	if err := l.open(o); err != nil {
		_ = l.Close()
		return nil, fmt.Errorf("open the log in %s: %w", dir, err)
	}
	return l, nil
}

func (l *Log) open(o Options) (err error) {
	if o.MinIndex > indexMax {
		return fmt.Errorf("index %d is past the highest, %d", o.MinIndex, uint64(indexMax))
	}
	if err := os.MkdirAll(l.dir, dirMode); err != nil {
		return err
	}
	if l.dirFile, err = os.Open(l.dir); err != nil {
		return err
	}
	segments, err := tidy(l.dir)
	if err != nil {
		return err
	}
	l.next = max(o.MinIndex, o.Journal.Next, 1)
	if len(segments) == 0 {
		err = syncParents(l.dir, l.disk)
	} else {
		err = l.resume(segments, o.SetAside)
	}
	if err != nil {
		return err
	}
	if l.file == nil {
		l.segment, l.end = l.next, 0
		if err := l.startSegment(); err != nil && !noRoom(err) {
			return err
		}
	}
	if err := l.disk.SyncDir(l.dir); err != nil {
		return err
	}
	l.dirUnsynced = false
	return l.openJournal(&o.Journal)
}

// openJournal carries on where the ring ended. If there is no room for a ring
// that is needed, the next Append tries again.
func (l *Log) openJournal(found *Journal) (err error) {
	j := &l.journal
	*j = journal{
		path:        filepath.Join(l.dir, JournalName),
		disk:        l.disk,
		unpackedMax: min(unpackedBytesMax, l.segmentBytes),
		blocks:      found.blocks,
		head:        found.head,
		unpacked:    found.Unpacked,
		buf:         make([]byte, BlockBytes),
	}
	j.unfit = !found.Exists || found.Lost || len(found.Damage) > 0 || found.Bytes != offsetOf(j.blocks)
	j.refitDue = j.unfit
	if found.Next == l.next {
		j.ordinal = found.ordinal
	}
	// Commits of an earlier generation are safe only once they are in a frame.
	j.sealed = len(j.unpacked) > 0 && found.oldest != l.next
	if found.Exists {
		if j.file, err = os.OpenFile(j.path, os.O_WRONLY, 0); err != nil {
			return err
		}
		// After a kill, the last commit may be in the page cache alone.
		if err := l.disk.SyncFile(j.file); err != nil {
			return err
		}
	}
	if len(j.unpacked) == 0 {
		err = j.refit(l.next)
	}
	if noRoom(err) {
		return nil
	}
	return err
}

func noRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// resume repairs and syncs the last segment, and keeps it open if the next frame
// belongs in it.
func (l *Log) resume(segments []uint64, setAside func(Damage)) error {
	last, err := l.findLast(segments)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(l.path(last.segment), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if last.orderly && last.torn != nil {
		if setAside != nil {
			setAside(*last.torn)
		}
		err = file.Truncate(last.end)
	}
	if err == nil {
		// After a kill, the last frame may be in the page cache alone.
		err = l.disk.SyncFile(file)
	}
	l.next = max(l.next, last.next)
	if err == nil && last.orderly && last.next == l.next && !l.full(last.end) {
		l.segment, l.file, l.end = last.segment, file, last.end
		return nil
	}
	if err == nil && last.end == 0 {
		err = remove(file.Name())
	}
	return errors.Join(err, file.Close())
}

// findLast examines the segment that the log ends in, first removing any empty
// one after it that was created for a roll which then did not happen.
func (l *Log) findLast(segments []uint64) (outline, error) {
	var reader Reader
	n := len(segments) - 1
	last, err := l.examine(&reader, segments[n])
	for ; err == nil && n > 0 && last.end == 0 && last.torn == nil; n-- {
		var before outline
		if before, err = l.examine(&reader, segments[n-1]); err != nil {
			break
		}
		if l.sealed(before, last.segment) {
			return last, l.syncSealed(before.segment)
		}
		last, err = before, remove(l.path(last.segment))
	}
	return last, err
}

// syncSealed is for a kill in the middle of a roll, which may have left the last
// frame of the segment in the page cache alone.
func (l *Log) syncSealed(segment uint64) error {
	file, err := os.Open(l.path(segment))
	if err != nil {
		return err
	}
	return errors.Join(l.disk.SyncFile(file), file.Close())
}

// sealed reports whether the log really moved on from s to the next segment.
func (l *Log) sealed(s outline, nextSegment uint64) bool {
	switch {
	case s.next > nextSegment:
		return false // It took another frame instead.
	case !s.orderly:
		return true
	case s.next == nextSegment:
		return s.torn == nil // Or else it was taking another.
	case s.next == nextSegment-1:
		// Or else the frame that was to fill it is missing. If SegmentBytes has been
		// lowered since, only a torn tail or the owner's MinIndex shows that.
		return l.full(s.end) && s.torn == nil && s.next != l.next
	default:
		return true
	}
}

// outline is what reading a whole segment found.
type outline struct {
	segment uint64
	next    uint64  // One past the highest index.
	end     int64   // Where the last good frame ends.
	orderly bool    // Up to end, frames count up from the name with nothing between.
	torn    *Damage // What follows end, if anything.
}

func (l *Log) examine(reader *Reader, segment uint64) (outline, error) {
	s := outline{segment: segment, next: segment, orderly: true}
	damage, err := reader.Scan(l.path(segment), 0, -1, func(f *Frame) bool {
		if _, err := f.Data(); err == nil {
			s.orderly = s.orderly && f.Index == s.next && f.Offset == s.end
			s.next, s.end = f.Index+1, f.End
		}
		return true
	})
	if n := len(damage); n > 0 && damage[n-1].Tail {
		s.torn = &damage[n-1]
	}
	return s, err
}
