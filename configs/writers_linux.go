package configs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// writers tells a slow copy from a finished one, by the files that have been
// written to and not yet closed. It needs its own inotify, as fsnotify does not
// pass closes on. Without one, it knows of no writers.
type writers struct {
	fd   int
	dirs map[uint32]string // by watch
	open map[string]bool
}

func newWriters() *writers {
	fd, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC) // Every call on -1 just fails.
	return &writers{fd: fd, dirs: map[uint32]string{}, open: map[string]bool{}}
}

func (w *writers) close() { _ = unix.Close(w.fd) }

func (w *writers) aim(t *targets) {
	earlier := w.dirs
	w.dirs = map[uint32]string{}
	for dir := range t.dirs {
		if watch, err := unix.InotifyAddWatch(w.fd, dir, unix.IN_MODIFY|unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_DELETE); err == nil {
			w.dirs[uint32(watch)] = dir
		}
	}
	for watch := range earlier {
		if w.dirs[watch] == "" {
			_, _ = unix.InotifyRmWatch(w.fd, watch) // It may have gone with its directory.
		}
	}
}

// isOpenForWriting asks for a read lease, which the kernel refuses while anyone
// writes. It answers only root and the file's owner; for others this is false.
func isOpenForWriting(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }() // which ends the lease
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

// busy catches up with the kernel, and says whether any of the targets is being written.
func (w *writers) busy(t *targets) bool {
	buffer := make([]byte, 4<<10)
	for n, _ := unix.Read(w.fd, buffer); n > 0; n, _ = unix.Read(w.fd, buffer) {
		for events := buffer[:n]; len(events) > 0; {
			watch, mask := binary.NativeEndian.Uint32(events), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			path := filepath.Join(w.dirs[watch], string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")))
			if t.concern(path) {
				w.open[path] = mask&unix.IN_MODIFY != 0
			}
			events = events[end:]
		}
	}
	maps.DeleteFunc(w.open, func(_ string, open bool) bool { return !open })
	// A write that began before its watch has raised no event.
	return len(w.open) > 0 || slices.ContainsFunc(slices.Collect(maps.Keys(t.names)), isOpenForWriting)
}

// forget gives up on the writers that are left.
func (w *writers) forget() { clear(w.open) }
