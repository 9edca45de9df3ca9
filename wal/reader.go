package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// ErrDamaged is what [Frame.Data] returns for data that is not as it was written.
var ErrDamaged = errors.New("the frame's data is damaged")

// readAheadBytes is how much a Reader asks the file for at a time.
const readAheadBytes = 16 << 10

// Damage is a range of a file that holds no good frame.
type Damage struct {
	Path           string
	Offset, Length int64
	Tail           bool // It reaches the end of what was scanned.
}

// Frame is a frame whose header is good. It is valid during one visit.
type Frame struct {
	Index, Mark uint64
	Offset, End int64

	reader *Reader
	header header
	err    error // From Data.
}

// Data reads, verifies and decompresses the frame's data, which stays valid
// until the Reader comes to another frame. Scan reports a failure too.
func (f *Frame) Data() (data []byte, err error) {
	h := &f.header
	stored, err := f.reader.read(f.End-int64(h.storedBytes), h.storedBytes)
	if err == nil && checksum(f.Offset, stored) != h.dataCRC {
		err = ErrDamaged
	}
	if err == nil {
		data, err = f.reader.decoder.decode(h.codec, stored, h.plainBytes)
	}
	f.err = err
	return data, err
}

// Reader streams frames from files. The zero value is ready for use, by one
// goroutine at a time. It shares nothing with a Log or with other Readers.
type Reader struct {
	decoder decoder
	frame   Frame

	file         *os.File
	limit        int64
	window       []byte // The bytes of file from windowOffset on.
	windowOffset int64
}

// Scan visits the frames that lie within [from, limit) of a file until visit
// returns false. A negative limit means the end of the file. It returns the
// ranges that it had to skip, which include frames whose Data failed; the data
// of a frame is not checked unless visit asks for it. The error is for I/O only.
func (r *Reader) Scan(path string, from, limit int64, visit func(*Frame) bool) ([]Damage, error) {
	// The flag means nothing for a plain file, but spares package os four system calls.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	r.file = file
	defer r.release()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	r.limit = info.Size()
	if limit >= 0 {
		r.limit = min(limit, r.limit)
	}
	return r.scan(path, max(from, 0), visit)
}

func (r *Reader) scan(path string, from int64, visit func(*Frame) bool) ([]Damage, error) {
	var damage []Damage
	good := from // Where the last good frame ended.
	skipTo := func(offset int64) {
		if offset > good {
			damage = append(damage, Damage{Path: path, Offset: good, Length: offset - good, Tail: offset == r.limit})
		}
	}
	indexMin, _ := ParseSegmentName(filepath.Base(path))
	for more := true; more; {
		f, err := r.find(from, indexMin)
		if err != nil {
			return damage, err
		}
		if f == nil {
			from = r.limit
			break
		}
		more = visit(f)
		from = f.End
		if f.err == nil {
			skipTo(f.Offset)
			good, indexMin = f.End, f.Index
		} else if !errors.Is(f.err, ErrDamaged) {
			return damage, f.err
		}
	}
	skipTo(from)
	return damage, nil
}

// find returns the first whole frame at or after from, or nil if there is none.
func (r *Reader) find(from int64, indexMin uint64) (*Frame, error) {
	for at := from; r.limit-at >= int64(len(magic)); {
		b, err := r.peek(at, lengthBytesMax+headerBytesMax)
		if err != nil {
			return nil, err
		}
		i := bytes.Index(b, []byte(magic))
		if i < 0 {
			at += int64(len(b) - len(magic) + 1)
			continue
		}
		at += int64(i)
		if b, err = r.peek(at, headerBytesMax); err != nil {
			return nil, err
		}
		f, ok := parseHeader(b, at)
		if !ok || f.Offset < from || f.Index < indexMin {
			at++
			continue
		}
		if f.End > r.limit {
			break
		}
		prefix, err := r.read(f.Offset, int(at-f.Offset))
		if err != nil {
			return nil, err
		}
		if length, n := binary.Uvarint(prefix); n == len(prefix) && length == uint64(f.End-at) {
			f.reader = r
			r.frame = f
			return &r.frame, nil
		}
		from, at = f.End, f.End
	}
	return nil, nil
}

// read returns the n bytes at offset, which must end within the limit.
func (r *Reader) read(offset int64, n int) ([]byte, error) {
	b, err := r.peek(offset, n)
	if err != nil {
		return nil, err
	}
	return b[:n:n], nil
}

// peek returns the bytes from offset on: n or more, unless the limit comes first.
func (r *Reader) peek(offset int64, n int) ([]byte, error) {
	left := r.limit - offset
	start := offset - r.windowOffset
	if start >= 0 && start+min(int64(n), left) <= int64(len(r.window)) {
		return r.window[start:], nil
	}
	size := int(min(int64(max(n, readAheadBytes)), left))
	r.window, r.windowOffset = slices.Grow(r.window[:0], size)[:size], offset
	if _, err := r.file.ReadAt(r.window, offset); err != nil {
		r.window = r.window[:0]
		return nil, fmt.Errorf("read %s at offset %d: %w", r.file.Name(), offset, err)
	}
	return r.window, nil
}

// release closes the file and lets go of what a large frame made grow.
func (r *Reader) release() {
	_ = r.file.Close() // It was only read.
	r.file, r.frame, r.window = nil, Frame{}, r.window[:0]
	if cap(r.window) > keepBytesMax || cap(r.decoder.buf) > keepBytesMax {
		*r = Reader{} // The zstd decoder points into both buffers.
	}
}
