package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/wal"
)

// The entries of a data directory that belong to the store.
const (
	formatFile    = "format"
	lockFile      = "lock"
	reserveFile   = "reserve"
	logFolder     = "log"
	damagedFolder = "damaged"
	stagingFolder = "staging" // a replacement for the store, while it is being made
	stagedFolder  = "staged"  // and once it is whole
)

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// ErrLocked says that another process has the data directory.
var ErrLocked = errors.New("in use by another limpet")

// directory is the path of a data directory.
type directory string

func (d directory) file(name string) string    { return filepath.Join(string(d), name) }
func (d directory) logFile(name string) string { return filepath.Join(string(d), logFolder, name) }

func (d directory) unusable(cause error) error {
	return fmt.Errorf("cannot use data directory %s: %w: make it writable for this user, "+
		"or choose another with --data or storage.dir", d, cause)
}

// lock creates the directory if need be, and takes it until the file is closed.
func (d directory) lock(disk wal.Disk) (*os.File, error) {
	if err := makeDirs(d.file(logFolder), disk); err != nil {
		return nil, d.unusable(err)
	}
	file, err := os.OpenFile(d.file(lockFile), os.O_CREATE|os.O_RDWR, fileMode)
	if err != nil {
		return nil, d.unusable(err)
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("data directory %s is %w: stop that one, choose another directory "+
				"with --data, or wait for it with --standby", d, ErrLocked)
		}
		return nil, d.unusable(err)
	}
	if err := d.finishReplacing(disk); err != nil {
		return nil, errors.Join(d.unusable(err), file.Close())
	}
	return file, nil
}

// makeDirs is os.MkdirAll that survives a power cut.
func makeDirs(path string, disk wal.Disk) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDirs(parent, disk); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(parent)
}

// hasReserve removes a reserve of any other size, which nothing would count.
func (d directory) hasReserve(size int64) bool {
	info, err := os.Stat(d.file(reserveFile))
	if err == nil && info.Size() != size {
		_ = os.Remove(d.file(reserveFile)) // Failing that, reserve overwrites it.
		return false
	}
	return err == nil
}

func (d directory) reserve(size int64) error {
	path := d.file(reserveFile)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	return errors.Join(allocate(file, size), file.Close())
}

// listing is the store's files in the log's folder, each kind in order.
type listing struct {
	segments    segments // with only id and fileBytes set
	checkpoints []checkpointFile
}

func (d directory) list() (listing, error) {
	var l listing
	entries, err := os.ReadDir(d.file(logFolder))
	if err != nil {
		return l, err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return l, err
		}
		if id, ok := parseSegmentID(entry.Name()); ok {
			l.segments = append(l.segments, &segment{id: id, fileBytes: info.Size()})
		} else if index, ok := parseCheckpointName(entry.Name()); ok {
			l.checkpoints = append(l.checkpoints, checkpointFile{index: index, bytes: info.Size()})
		}
	}
	slices.SortFunc(l.segments, func(a, b *segment) int { return a.id.compare(b.id) })
	return l, nil
}

// dropUnused leaves out the empty segments that the log ends in, and returns the
// index of the first, or zero. They are the log's own, to fill or to remove.
func (l *listing) dropUnused() (index uint64) {
	for n := len(l.segments) - 1; n >= 0 && l.segments[n].fileBytes == 0 && l.segments[n].id.generation == 0; n-- {
		index, l.segments = l.segments[n].id.index, l.segments[:n]
	}
	return index
}

// trimFolder deletes a folder's oldest files down to limit, and returns the rest's size.
func trimFolder(folder string, limit int64) int64 {
	entries, _ := os.ReadDir(folder)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range files {
		if size := max(file.Size(), blockBytes); total+size <= limit {
			total += size
		} else {
			_ = os.Remove(filepath.Join(folder, file.Name()))
		}
	}
	return total
}
