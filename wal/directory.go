package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

const segmentNameBytes = 20

// SegmentName is the file name of the segment that starts with firstIndex.
func SegmentName(firstIndex uint64) string {
	return fmt.Sprintf("%0*d", segmentNameBytes, firstIndex)
}

// ParseSegmentName returns the first index of the segment with this file name,
// or 0 and false if it is not the name of a segment.
func ParseSegmentName(name string) (uint64, bool) {
	if len(name) != segmentNameBytes {
		return 0, false
	}
	index, err := strconv.ParseUint(name, 10, 64)
	if err != nil || index == 0 || index > indexMax {
		return 0, false
	}
	return index, true
}

// syncParents makes the path to dir durable, whoever created it and however
// recently. A directory that we cannot sync is not one that we have added to.
func syncParents(dir string, disk Disk) error {
	dir, err := filepath.Abs(dir)
	for err == nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		err = disk.SyncDir(dir)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) {
			err = nil
		}
	}
	return err
}

// tidy removes the unfinished files in dir and returns its segments in order.
func tidy(dir string) ([]uint64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var segments []uint64
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		if index, ok := ParseSegmentName(entry.Name()); ok {
			segments = append(segments, index)
		} else if unfinished(entry.Name()) {
			if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	return segments, nil
}

// unfinished reports whether name is left over from a File or from a truncation
// by tidwall/wal. We never ask for one, but if tidwall/wal saw such a file it
// would finish the job by deleting segments.
func unfinished(name string) bool {
	stem, suffix, _ := strings.Cut(name, ".")
	if _, ok := ParseSegmentName(stem); ok && slices.Contains([]string{"START", "END", "START.TEMP", "END.TEMP"}, suffix) {
		return true
	}
	return strings.HasSuffix(name, atomicfile.DraftSuffix)
}

// remove is os.Remove for a file that may be gone already.
func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func closeIfOpen(file *os.File) error {
	if file == nil {
		return nil
	}
	return file.Close()
}
