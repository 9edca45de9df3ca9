package configs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ReplaceFile gives a file new contents in one step that a power cut cannot
// tear. A new file is private. An old one keeps its owner, and its group's
// right to read, by which a service may be reaching it. A symlink is followed.
// Callers that may write the same file must take turns.
func ReplaceFile(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := replace(path, data); err != nil {
		if cause, ok := errors.AsType[syscall.Errno](err); ok {
			err = cause // the rest names a draft that is gone
		}
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func replace(path string, data []byte) error {
	dir := filepath.Dir(path)
	// One fixed name, so that power cuts do not leave a heap of drafts.
	name := filepath.Join(dir, "."+filepath.Base(path)+".draft")
	_ = os.Remove(name) // usually there is none
	draft, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(name) }() // gone already, unless a step failed
	_, err = draft.Write(data)
	if err := errors.Join(err, inheritOwner(draft, path), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(name, path); err != nil {
		return err
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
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
