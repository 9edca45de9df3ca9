package wal

import (
	"errors"
	"os"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// Disk makes every sync that durability relies on, so that a test can see what a
// power cut would keep, and inject errors.
type Disk interface {
	atomicfile.Syncer
	// SyncBoth makes a file's contents and a directory's names durable, in either order.
	SyncBoth(file, dir *os.File) error
}

// RealDisk returns the Disk that really syncs.
func RealDisk() Disk { return realDisk{} }

type realDisk struct{ atomicfile.OS }

func (realDisk) SyncFile(f *os.File) error { return syncData(f) }

func (realDisk) SyncBoth(file, dir *os.File) error {
	dirErr := make(chan error, 1)
	go func() { dirErr <- dir.Sync() }()
	return errors.Join(syncData(file), <-dirErr)
}
