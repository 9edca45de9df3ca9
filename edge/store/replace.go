package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/limpet-mqtt/limpet/wal"
)

// Edit changes the stopped store in dir, or makes one, all or nothing. edit works
// on a copy in the directory that it is given, and must leave a store there that
// is closed. Only if it returns nil does the copy take the store's place.
func Edit(dir string, edit func(staging string) error) error {
	d := directory(dir)
	if _, err := d.readFormat(); err != nil {
		return err
	}
	return d.replace(wal.RealDisk(), func(staging directory) error {
		found, err := d.readFormat()
		if err != nil {
			return err
		}
		err = os.CopyFS(staging.file(logFolder), os.DirFS(d.file(logFolder)))
		if err == nil && !found.missing {
			err = staging.writeFormat(found.version, wal.RealDisk())
		}
		if err != nil {
			return d.unusable(err)
		}
		return edit(string(staging))
	})
}

// replace puts the store that build makes in the place of this one. A power cut
// leaves one or the other: renaming the staging folder is what decides.
func (d directory) replace(disk wal.Disk, build func(staging directory) error) (err error) {
	lock, err := d.lock(disk)
	if err != nil {
		return err
	}
	staging := directory(d.file(stagingFolder))
	defer func() { err = errors.Join(err, os.RemoveAll(string(staging)), lock.Close()) }()
	if err := os.MkdirAll(staging.file(logFolder), dirMode); err != nil {
		return d.unusable(err)
	}
	if err := build(staging); err != nil {
		return err
	}
	if err := syncTree(string(staging), disk); err != nil {
		return d.unusable(err)
	}
	if err := os.Rename(string(staging), d.file(stagedFolder)); err != nil {
		return d.unusable(err)
	}
	return d.finishReplacing(disk)
}

// effective returns where the store is: in the staged folder, if a power cut has
// kept it from moving in.
func (d directory) effective() directory {
	staged := directory(d.file(stagedFolder))
	if _, err := os.Stat(staged.file(logFolder)); err == nil {
		return staged
	}
	return d
}

// finishReplacing moves a staged store in, and removes what is left of any other.
func (d directory) finishReplacing(disk wal.Disk) error {
	if staged := d.effective(); staged != d {
		if err := d.moveIn(staged, disk); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(d.file(stagedFolder)), os.RemoveAll(d.file(stagingFolder)))
}

// moveIn moves the log last, so that it can be repeated until that is done.
func (d directory) moveIn(staged directory, disk wal.Disk) error {
	found, err := staged.readFormat()
	if err != nil {
		return err
	}
	if err := disk.SyncDir(string(d)); err != nil {
		return err
	}
	if err := os.RemoveAll(d.file(logFolder)); err != nil {
		return err
	}
	if err := d.writeFormat(found.version, disk); err != nil {
		return err
	}
	if err := os.Rename(staged.file(logFolder), d.file(logFolder)); err != nil {
		return err
	}
	return errors.Join(disk.SyncDir(string(d)), disk.SyncDir(string(staged)))
}

// syncTree makes all under root durable, and private.
func syncTree(root string, disk wal.Disk) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return disk.SyncDir(path)
		case !entry.Type().IsRegular():
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_ = file.Chmod(fileMode) // Some file systems have no modes.
		return errors.Join(disk.SyncFile(file), file.Close())
	})
}
