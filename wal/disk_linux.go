package wal

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// syncData makes the contents and size of f durable, but not its timestamps.
func syncData(f *os.File) error {
	for {
		err := syscall.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}
