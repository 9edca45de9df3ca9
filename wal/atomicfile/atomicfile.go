// Package atomicfile writes files that a power cut cannot tear: the name has
// either its old contents or all of the new.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// DraftSuffix ends the name of a file that is not yet committed. The name is
// fixed, so that power cuts leave no heap of drafts, and hidden from wildcards.
const DraftSuffix = ".tmp"

// A Syncer makes writes durable.
type Syncer interface {
	SyncFile(*os.File) error
	SyncDir(path string) error
}

// OS is the Syncer of the real disk.
type OS struct{}

// SyncFile makes a file's contents durable.
func (OS) SyncFile(file *os.File) error { return file.Sync() }

// SyncDir makes a directory's names durable.
func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// A Draft is a private file that takes its name when it is committed.
type Draft struct {
	file *os.File // nil once committed or aborted
	path string
	disk Syncer
}

// Create starts a file that will replace path. Of two drafts for one path, the
// earlier fails to commit.
func Create(path string, disk Syncer) (*Draft, error) {
	name := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+DraftSuffix)
	_ = os.Remove(name) // usually there is none
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &Draft{file: file, path: path, disk: disk}, nil
}

func (d *Draft) Write(data []byte) (int, error) { return d.file.Write(data) }

// Commit makes the draft durable under its name. Call it only if every Write succeeded.
func (d *Draft) Commit() error {
	if d.file == nil {
		return fs.ErrClosed
	}
	defer d.Abort()
	if err := d.disk.SyncFile(d.file); err != nil {
		return err
	}
	if !d.holdsName() {
		return fmt.Errorf("another program is writing %s", d.path)
	}
	if err := os.Rename(d.file.Name(), d.path); err != nil {
		return err
	}
	return d.disk.SyncDir(filepath.Dir(d.path))
}

// Abort discards the draft. After Commit it does nothing, so it can be deferred.
func (d *Draft) Abort() {
	if d.file == nil {
		return
	}
	if d.holdsName() {
		_ = os.Remove(d.file.Name()) // failing that, the next draft removes it
	}
	_ = d.file.Close() // what is kept has been synced
	d.file = nil
}

func (d *Draft) holdsName() bool {
	own, _ := d.file.Stat() // SameFile is false after a failure
	named, _ := os.Lstat(d.file.Name())
	return os.SameFile(own, named)
}

// Write replaces path with a private file that fill writes.
func Write(path string, disk Syncer, fill func(draft *os.File) error) error {
	draft, err := Create(path, disk)
	if err != nil {
		return err
	}
	defer draft.Abort()
	if err := fill(draft.file); err != nil {
		return err
	}
	return draft.Commit()
}

// Replace gives a file new contents. A new file is private. An old one keeps its
// owner, and its group's right to read, by which a service may be reaching it. A
// symlink is followed.
func Replace(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	err := Write(path, OS{}, func(draft *os.File) error {
		if _, err := draft.Write(data); err != nil {
			return err
		}
		return inheritOwner(draft, path)
	})
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		err = cause // the rest names a draft that is gone
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

func inheritOwner(draft *os.File, path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		if err := draft.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	return draft.Chmod(0o600 | info.Mode()&0o040)
}

// MakeDir is os.MkdirAll for a private directory that must survive a power cut.
func MakeDir(path string) error { return MakeDirOn(OS{}, path) }

// MakeDirOn is MakeDir with another Syncer.
func MakeDirOn(disk Syncer, path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeDirOn(disk, filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}
