package wal

import (
	"errors"
	"os"
)

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// Disk makes the syncs that durability relies on, so that a test can see what a
// power cut would keep, and inject errors.
//
// Leave it nil outside tests. Any other Disk, even a wrapper around [RealDisk],
// is shown every sync in turn, which adds two to the wait at each new segment
// and needs a free descriptor for the directory.
type Disk interface {
	SyncFile(f *os.File) error
	SyncDir(dir string) error
}

// RealDisk returns the Disk that really syncs, which is what nil stands for.
func RealDisk() Disk { return realDisk{} }

type realDisk struct{}

func (realDisk) SyncFile(f *os.File) error { return syncData(f) }

func (realDisk) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func orReal(disk Disk) Disk {
	if disk == nil {
		return realDisk{}
	}
	return disk
}
