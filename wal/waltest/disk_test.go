package waltest_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// bench is a tree that starts with the file "old", and a Disk that watches it.
type bench struct {
	*testing.T
	root string
	disk *waltest.Disk
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t, root: t.TempDir()}
	b.check(os.WriteFile(b.path("old"), []byte("1"), 0o600))
	var err error
	b.disk, err = waltest.New(b.root)
	b.check(err)
	t.Cleanup(b.disk.Close)
	return b
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) path(name string) string { return filepath.Join(b.root, name) }

func (b *bench) write(name, data string) { b.check(os.WriteFile(b.path(name), []byte(data), 0o600)) }

func (b *bench) writeSynced(name, data string) {
	b.write(name, data)
	f, err := os.Open(b.path(name))
	b.check(err)
	b.check(errors.Join(b.disk.SyncFile(f), f.Close()))
}

// cut describes what a power cut leaves, as "name=contents" for each file.
func (b *bench) cut(write func(dst string) error) string {
	dst := b.TempDir()
	b.check(write(dst))
	var files []string
	b.check(fs.WalkDir(os.DirFS(dst), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dst, name))
		files = append(files, name+"="+string(data))
		return err
	}))
	return strings.Join(files, " ")
}

// outcomes returns the distinct results of many power cuts, in order.
func (b *bench) outcomes() []string {
	seen := map[string]bool{}
	for seed := range uint64(40) {
		seen[b.cut(func(dst string) error { return b.disk.Crash(dst, seed) })] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestWhatBecomesOfNames(t *testing.T) {
	for name, c := range map[string]struct {
		change        func(*bench)
		before, after string
	}{
		"create": {func(b *bench) { b.writeSynced("new", "2") }, "old=1", "new=2 old=1"},
		"remove": {func(b *bench) { b.check(os.Remove(b.path("old"))) }, "old=1", ""},
		"rename": {func(b *bench) { b.check(os.Rename(b.path("old"), b.path("new"))) }, "old=1", "new=1"},
		"replace": {func(b *bench) {
			b.writeSynced("new", "2")
			b.check(os.Rename(b.path("new"), b.path("old")))
		}, "old=1", "old=2"},
		"subdirectory": {func(b *bench) {
			b.check(os.Mkdir(b.path("sub"), 0o700))
			b.writeSynced("sub/new", "3")
			b.check(b.disk.SyncDir(b.path("sub")))
		}, "old=1", "old=1 sub/new=3"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			c.change(b)
			if got := b.cut(b.disk.Synced); got != c.before {
				t.Errorf("synced: %q", got)
			}
			if got := b.outcomes(); len(got) != 2 || !slices.Contains(got, c.before) || !slices.Contains(got, c.after) {
				t.Errorf("before the directory is synced: %q", got)
			}
			b.check(b.disk.SyncDir(b.root))
			if got := b.outcomes(); !slices.Equal(got, []string{c.after}) {
				t.Errorf("after: %q", got)
			}
		})
	}
}

func TestWhatBecomesOfUnsyncedBytes(t *testing.T) {
	b := newBench(t)
	const synced, whole = "old=1", "old=1abcdefghijklmnop"
	b.write("old", strings.TrimPrefix(whole, "old="))
	fates := map[string]bool{}
	outcomes := b.outcomes()
	for _, got := range outcomes {
		switch {
		case !strings.HasPrefix(got, synced):
			t.Errorf("synced bytes were lost: %q", got)
		case got == synced:
			fates["dropped"] = true
		case got == whole:
			fates["kept"] = true
		case strings.HasPrefix(whole, got):
			fates["cut"] = true
		case strings.Contains(got, "\x00\x00"):
			fates["zeroed"] = true
		default:
			fates["scrambled"] = true
		}
	}
	if len(fates) != 5 {
		t.Errorf("only saw %v", fates)
	}
	if !slices.Equal(outcomes, b.outcomes()) {
		t.Error("the same seeds gave other results")
	}
}

func TestTruncationMayBeForgotten(t *testing.T) {
	b := newBench(t)
	b.write("old", "")
	if got := b.outcomes(); !slices.Equal(got, []string{"old=", "old=1"}) {
		t.Errorf("got %q", got)
	}
}

func TestSyncingANameDoesNotSyncTheFile(t *testing.T) {
	b := newBench(t)
	b.write("new", "2")
	b.check(b.disk.SyncDir(b.root))
	if got := b.cut(b.disk.Synced); got != "new= old=1" {
		t.Errorf("got %q", got)
	}
}

func TestFailedAndSkippedSyncsKeepNothing(t *testing.T) {
	b := newBench(t)
	var seen []waltest.Sync
	b.disk.BeforeSync(func(s waltest.Sync) error {
		seen = append(seen, s)
		if s.Dir {
			return nil
		}
		return waltest.ErrSkip
	})
	b.writeSynced("old", "2")
	b.write("new", "3")
	b.disk.Fail(syscall.EIO)
	if err := b.disk.SyncDir(b.root); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
	if got := b.cut(b.disk.Synced); got != "old=1" {
		t.Errorf("got %q", got)
	}
	want := []waltest.Sync{{Number: 1, Path: b.path("old")}, {Number: 2, Path: b.root, Dir: true}}
	if !slices.Equal(seen, want) || b.disk.Syncs() != 2 {
		t.Errorf("the hook saw %+v of %d syncs", seen, b.disk.Syncs())
	}
}
