package wal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Position is where a frame went.
type Position struct {
	Segment uint64 // The segment's first index, which is its name.
	Index   uint64
	End     int64 // The segment's size with this frame.
}

// Log appends frames to a directory of segments, for one goroutine at a time.
//
// It holds the directory and the last segment open. While it cannot have any
// more descriptors, or cannot create a file, it carries on in that segment,
// past the usual size.
type Log struct {
	dir          string
	dirFile      *os.File // Nil once closed.
	disk         Disk
	segmentBytes int
	encoder      encoder
	appender     appender

	segment uint64
	file    *os.File // The segment; nil if Open found no room to create it.
	end     int64    // All before it is durable.
	next    uint64

	dirUnsynced bool   // A segment has come or gone since the directory was synced.
	leftovers   bool   // A failure may have left bytes past end, or the surplus segment.
	surplus     uint64 // A segment that may exist though it is not in use, or 0.
}

// Append writes data as one frame and returns when it is durable. After an error
// the log is as it was before the call, and the next frame gets the same index.
func (l *Log) Append(mark uint64, data []byte) (Position, error) {
	if l.dirFile == nil {
		return Position{}, fs.ErrClosed
	}
	frame, err := l.encoder.encode(l.end, l.next, mark, data)
	if err != nil {
		return Position{}, err
	}
	if err := l.prepare(); err != nil {
		return Position{}, err
	}
	at := Position{Segment: l.segment, Index: l.next, End: l.end + int64(len(frame))}
	fills := l.full(at.End)
	if fills {
		l.surplus = l.next + 1
	}
	if err := l.commit(frame, fills); err != nil {
		// After a failed sync the frame still reads back as good, though it may
		// never reach the disk. Cut it now, in case there is no next Append.
		l.abandon()
		return Position{}, err
	}
	l.end, l.next = at.End, l.next+1
	if fills && l.startSegment() != nil {
		l.abandon()
	}
	return at, nil
}

// Tail returns the segment that the next frame goes to, and that frame's index.
// The segments below it are sealed: the Log never touches them again.
func (l *Log) Tail() (segment, nextIndex uint64) { return l.segment, l.next }

// Close releases the log's files. All that was appended is durable already.
func (l *Log) Close() error {
	if l.dirFile == nil {
		return nil
	}
	err := errors.Join(l.cutBack(), l.appender.close(), l.dirFile.Close())
	if l.file != nil {
		err = errors.Join(err, l.file.Close())
	}
	*l = Log{segment: l.segment, next: l.next}
	return err
}

func (l *Log) full(size int64) bool { return size >= int64(l.segmentBytes) }

func (l *Log) path(segment uint64) string { return filepath.Join(l.dir, SegmentName(segment)) }

// prepare catches up on whatever an earlier failure left undone.
func (l *Log) prepare() error {
	if err := l.cutBack(); err != nil {
		return err
	}
	if l.file == nil {
		if err := l.startSegment(); err != nil {
			return err
		}
	}
	if !l.appender.ready() && !l.full(l.end) {
		// This takes descriptors, so commit can do without it.
		_ = l.appender.open(l.dir, l.segmentBytes, l.next)
	}
	return nil
}

// commit writes frame at the end of the segment and makes it durable.
func (l *Log) commit(frame []byte, fills bool) error {
	if !l.appender.ready() {
		if _, err := l.file.WriteAt(frame, l.end); err != nil {
			return err
		}
		return l.sync()
	}
	if fills && l.dirUnsynced {
		// Otherwise the next segment could outlive this one.
		if err := l.syncDir(); err != nil {
			return err
		}
	}
	if err := l.appender.write(l.next, frame, fills); err != nil {
		return err
	}
	if fills && l.disk == RealDisk() {
		return nil // The appender has synced it, which only another Disk needs telling.
	}
	return l.sync()
}

// sync makes the segment durable, its directory entry included.
func (l *Log) sync() error {
	if !l.dirUnsynced {
		return l.disk.SyncFile(l.file)
	}
	if l.disk != RealDisk() {
		if err := l.disk.SyncFile(l.file); err != nil {
			return err
		}
		return l.syncDir()
	}
	// Their order does not matter, so wait for both at once.
	dirErr := make(chan error, 1)
	go func() { dirErr <- l.syncDir() }()
	return errors.Join(l.disk.SyncFile(l.file), <-dirErr)
}

func (l *Log) syncDir() (err error) {
	if l.disk == RealDisk() {
		err = l.dirFile.Sync()
	} else {
		err = l.disk.SyncDir(l.dir)
	}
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
	if l.file != nil {
		_ = l.file.Close() // It is synced, so there is nothing to learn.
	}
	l.segment, l.file, l.end = l.next, file, 0
	l.dirUnsynced, l.surplus = true, 0
	return nil
}

// abandon gives up on all that came after the last durable frame.
func (l *Log) abandon() {
	l.appender.retire()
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
