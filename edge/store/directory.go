package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/wal"
	"github.com/limpet-mqtt/limpet/wal/atomicfile"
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
	if err := atomicfile.MakeDirOn(disk, d.file(logFolder)); err != nil {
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

// hasReserve removes a reserve of any other size, which nothing would count.
func (d directory) hasReserve(size int64) bool {
	info, err := os.Stat(d.file(reserveFile))
	if err == nil && info.Size() != size {
		_ = os.Remove(d.file(reserveFile)) // Failing that, makeReserve overwrites it.
		return false
	}
	return err == nil
}

// writeFile creates or overwrites a file, and does not sync it.
func writeFile(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}

// copyToFile is writeFile for what a reader has.
func copyToFile(path string, data io.Reader) error {
	return writeFile(path, func(file *os.File) error {
		// Hiding ReadFrom, which would dress a reader's error up as the file's.
		_, err := io.Copy(struct{ io.Writer }{file}, data)
		return err
	})
}

// list returns the store's files in the log's folder, each kind in order. Of a
// segment only id and fileBytes are set.
func (d directory) list() (files segments, checkpoints []checkpointFile, err error) {
	entries, err := os.ReadDir(d.file(logFolder))
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, nil, err
		}
		if id, ok := parseSegmentID(entry.Name()); ok {
			files = append(files, &segment{id: id, fileBytes: info.Size()})
		} else if index, ok := parseCheckpointName(entry.Name()); ok {
			checkpoints = append(checkpoints, checkpointFile{index: index, bytes: info.Size()})
		}
	}
	slices.SortFunc(files, func(a, b *segment) int { return a.id.compare(b.id) })
	return files, checkpoints, nil
}

// storedFile is a file in the log's folder.
type storedFile struct {
	name   string
	bytes  int64
	needed bool // damage to it may cost data
}

func storedFiles(checkpoints []checkpointFile, all segments, needed func(*segment) bool) (files []storedFile) {
	for _, c := range checkpoints {
		files = append(files, storedFile{c.name(), c.bytes, false})
	}
	for _, seg := range all {
		if seg.fileBytes > 0 {
			files = append(files, storedFile{seg.id.name(), seg.fileBytes, needed(seg)})
		}
	}
	return files
}

func anySegment(*segment) bool { return true }
