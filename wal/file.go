package wal

import (
	"os"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// File is a new, standalone file of frames that appears whole or not at all, such
// as a checkpoint. Its frames all have the index 0.
type File struct {
	draft   *atomicfile.Draft
	encoder encoder
	path    string
	size    int64
	err     error // The first failure: a file with a hole must not be committed.
}

// Create starts a file that takes the name path when it is committed.
func Create(path string, disk Disk) (*File, error) {
	draft, err := atomicfile.Create(path, disk)
	if err != nil {
		return nil, err
	}
	return &File{draft: draft, path: path}, nil
}

// Append writes one frame. After an error, Commit fails too.
func (f *File) Append(mark uint64, data []byte) error {
	if f.err != nil {
		return f.err
	}
	var frame []byte
	frame, f.err = f.encoder.encode(f.size, 0, mark, data)
	if f.err == nil {
		_, f.err = f.draft.Write(frame)
		f.size += int64(len(frame))
	}
	return f.err
}

// Commit makes the file durable under its name and returns its size. After an
// error the name is free, unless a power cut brings the whole file back.
func (f *File) Commit() (size int64, err error) {
	defer f.Abort()
	if f.err == nil {
		f.err = f.draft.Commit()
	}
	if f.err != nil {
		_ = os.Remove(f.path) // It may have been renamed, and nothing would count or delete it.
		return 0, f.err
	}
	return f.size, nil
}

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (f *File) Abort() { f.draft.Abort() }
