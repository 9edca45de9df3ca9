package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"

	tidwall "github.com/tidwall/wal"
)

// rollsPerOpen bounds what tidwall/wal remembers of segments that are long gone.
const rollsPerOpen = 256

// appender writes frames through tidwall/wal, and keeps it from the states in
// which that misbehaves. Nothing relies on the syncs that it makes by itself.
type appender struct {
	log     *tidwall.Log
	batch   tidwall.Batch
	rolls   int
	retired bool // The log no longer matches the files, and is out of use until it is opened again.
}

func (a *appender) ready() bool { return a.log != nil && !a.retired }

// open starts on the last segment in dir, which must hold only whole frames,
// up to the one before next.
func (a *appender) open(dir string, segmentBytes int, next uint64) error {
	if err := a.close(); err != nil {
		return err
	}
	log, err := tidwall.Open(dir, &tidwall.Options{
		NoSync: true, AllowEmpty: true, SegmentSize: segmentBytes, SegmentCacheSize: 1,
		DirPerms: dirMode, FilePerms: fileMode,
	})
	if err != nil {
		return err
	}
	a.log = log
	if last, err := log.LastIndex(); err != nil || last+1 != next {
		a.retired = true
		return fmt.Errorf("the last segment in %s does not end before frame %d", dir, next)
	}
	return nil
}

// write adds a frame, and reports whether it did. If the frame fills its segment,
// the next may exist from now on, whatever the result.
func (a *appender) write(index uint64, frame []byte, fills bool) bool {
	if !a.ready() {
		return false
	}
	_, n := binary.Uvarint(frame)
	a.batch.Write(index, frame[n:]) // It puts the same length in front.
	err := a.log.WriteBatch(&a.batch)
	if len(frame) > keepBytesMax {
		a.batch = tidwall.Batch{}
	}
	if fills {
		a.rolls++
	}
	a.retired = err != nil || fills && a.log.ClearCache() != nil || a.rolls == rollsPerOpen
	return err == nil
}

// close releases the log. If its parting sync fails, tidwall/wal leaves the file
// open, so the log is kept for another try rather than leaked.
func (a *appender) close() error {
	if a.log != nil {
		// A roll that failed halfway leaves it with a closed file, or none.
		if err := a.log.Close(); err != nil && !errors.Is(err, fs.ErrClosed) && !errors.Is(err, fs.ErrInvalid) {
			a.retired = true
			return err
		}
	}
	*a = appender{}
	return nil
}
