package wal

import (
	"path/filepath"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// File is a standalone file of frames that appears whole or not at all, such as
// a checkpoint or a rewritten segment. Its frames all have the same index: the
// one in its name if it is a segment, otherwise 0.
type File struct {
	draft   *atomicfile.Draft
	encoder encoder
	index   uint64
	size    int64
	err     error // The first failure: a file with a hole must not be committed.
}

// Create starts a file that replaces path when it is committed.
func Create(path string, disk Disk) (*File, error) {
	draft, err := atomicfile.Create(path, disk)
	if err != nil {
		return nil, err
	}
	index, _ := ParseSegmentName(filepath.Base(path))
	return &File{draft: draft, index: index}, nil
}

// Append writes one frame. After an error, Commit fails too.
func (f *File) Append(mark uint64, data []byte) error {
	if f.err != nil {
		return f.err
	}
	var frame []byte
	frame, f.err = f.encoder.encode(f.size, f.index, mark, data)
	if f.err == nil {
		_, f.err = f.draft.Write(frame)
		f.size += int64(len(frame))
	}
	return f.err
}

// Commit makes the file durable under its name and returns its size. After an
// error the name has either its old contents or all of the new.
func (f *File) Commit() (size int64, err error) {
	defer f.Abort()
	if f.err != nil {
		return 0, f.err
	}
	return f.size, f.draft.Commit()
}

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (f *File) Abort() { f.draft.Abort() }
