// Package waltest simulates power cuts and failing storage for users of package
// wal. The code under test works on real files, and a [Disk] stands in for its
// syncs: it notes what each one would have made durable, and can write out what
// a power cut might leave of the rest.
//
// Syncs that do not go through the Disk, such as those that tidwall/wal makes by
// itself, count for nothing, so the simulation errs on the side of losing data.
package waltest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// Sync describes a sync that is about to happen.
type Sync struct {
	Number int // 1 for the Disk's first.
	Path   string
	Dir    bool
}

// ErrSkip is what a hook returns to make a sync report success and do nothing.
var ErrSkip = errors.New("skip this sync")

// Disk is a wal.Disk for one directory tree, safe for concurrent use. It keeps a
// descriptor for each file there, and a copy in memory of what has been synced.
type Disk struct {
	mu    sync.Mutex
	path  string
	root  *node
	nodes map[uint64]*node // By inode number.
	syncs int
	hook  func(Sync) error
	fault error
}

// New returns a Disk for the directory root. What is there now counts as durable.
func New(root string) (d *Disk, err error) {
	d = &Disk{nodes: map[uint64]*node{}}
	if d.path, err = filepath.Abs(root); err == nil {
		d.root, err = d.lookUp(d.path)
	}
	if err == nil {
		err = d.syncAll(d.root, d.path)
	}
	if err != nil {
		d.Close()
		return nil, fmt.Errorf("watch %s: %w", root, err)
	}
	return d, nil
}

// Close releases the Disk's descriptors.
func (d *Disk) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range d.nodes {
		_ = n.file.Close()
	}
	clear(d.nodes)
}

// BeforeSync has hook called before each sync, on the goroutine that asks for
// it. The hook may block, and may call the Disk's methods. If it returns an
// error, the sync makes nothing durable and, but for [ErrSkip], fails with it.
func (d *Disk) BeforeSync(hook func(Sync) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// Fail makes every sync fail with err, until it is called with nil. Given
// [ErrSkip], it makes a card that lies about flushing.
func (d *Disk) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = err
}

// Syncs returns how many syncs have been asked for.
func (d *Disk) Syncs() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.syncs
}

// SyncFile notes the contents of f as durable, though not its name.
func (d *Disk) SyncFile(f *os.File) error {
	return d.sync(Sync{Path: f.Name()}, func() error { return d.syncFile(f) })
}

// SyncDir notes the names in dir as durable, though not the files' contents.
// It ignores directories above the root, so that a run is the same wherever that is.
func (d *Disk) SyncDir(dir string) error {
	if d.above(dir) {
		return nil
	}
	return d.sync(Sync{Path: filepath.Clean(dir), Dir: true}, func() error { return d.syncDir(dir) })
}

// SyncBoth syncs the two in turn, in an order that varies.
func (d *Disk) SyncBoth(file, dir *os.File) error {
	if d.Syncs()%2 == 0 {
		return errors.Join(d.SyncFile(file), d.SyncDir(dir.Name()))
	}
	return errors.Join(d.SyncDir(dir.Name()), d.SyncFile(file))
}

func (d *Disk) sync(s Sync, record func() error) (err error) {
	d.mu.Lock()
	d.syncs++
	s.Number = d.syncs
	hook := d.hook
	d.mu.Unlock()
	if hook != nil {
		err = hook(s)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if err = cmp.Or(err, d.fault); err == nil {
		err = record()
	}
	if err == nil || errors.Is(err, ErrSkip) {
		return nil
	}
	return &os.PathError{Op: "sync", Path: s.Path, Err: err}
}

// NoSync is the wal.Disk for tests that cut no power.
type NoSync struct{}

// SyncFile does nothing.
func (NoSync) SyncFile(*os.File) error { return nil }

// SyncDir does nothing.
func (NoSync) SyncDir(string) error { return nil }

// SyncBoth does nothing.
func (NoSync) SyncBoth(_, _ *os.File) error { return nil }
