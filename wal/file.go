package wal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const tempSuffix = ".tmp"

// File is a standalone file of frames that appears whole or not at all, such as
// a checkpoint or a rewritten segment. Its frames all have the same index: the
// one in its name if it is a segment, otherwise 0.
type File struct {
	path    string
	disk    Disk
	temp    *os.File // Nil once committed or aborted.
	encoder encoder
	index   uint64
	size    int64
	err     error // The first failure: a file with a hole must not be committed.
}

// Create starts a file that replaces path when it is committed. Until then it
// is path.tmp. A nil disk is the real one.
func Create(path string, disk Disk) (*File, error) {
	temp, err := os.OpenFile(path+tempSuffix, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, fileMode)
	if err != nil {
		return nil, err
	}
	index, _ := ParseSegmentName(filepath.Base(path))
	return &File{path: path, disk: orReal(disk), temp: temp, index: index}, nil
}

// Append writes one frame. After an error, Commit fails too.
func (f *File) Append(mark uint64, data []byte) error {
	if f.err != nil {
		return f.err
	}
	var frame []byte
	if frame, f.err = f.encoder.encode(f.size, f.index, mark, data); f.err == nil {
		_, f.err = f.temp.Write(frame)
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
	if err := errors.Join(f.disk.SyncFile(f.temp), f.temp.Close()); err != nil {
		return 0, err
	}
	if err := os.Rename(f.temp.Name(), f.path); err != nil {
		return 0, err
	}
	f.temp = nil
	if err := f.disk.SyncDir(filepath.Dir(f.path)); err != nil {
		return 0, err
	}
	return f.size, nil
}

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (f *File) Abort() {
	if f.temp != nil {
		_ = f.temp.Close()
		_ = os.Remove(f.temp.Name()) // Failing that, Open removes it.
	}
	*f = File{err: fs.ErrClosed}
}
