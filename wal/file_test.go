package wal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/limpet-mqtt/limpet/wal/waltest"
)

func writeFile(path string, disk Disk, frames ...string) error {
	f, err := Create(path, disk)
	if err != nil {
		return err
	}
	defer f.Abort()
	for mark, data := range frames {
		if err := f.Append(uint64(mark), []byte(data)); err != nil {
			return err
		}
	}
	_, err = f.Commit()
	return err
}

// contents joins the frames of a file that must have no damage.
func contents(t *testing.T, path string) (joined string) {
	t.Helper()
	found, damage := readFile(t, path)
	if damage != nil {
		t.Fatalf("damage: %+v", damage)
	}
	for _, r := range found {
		joined += string(r.data)
	}
	return joined
}

func TestFileRoundTrip(t *testing.T) {
	path := filepath.Join(t.TempDir(), "checkpoint")
	want := []record{{0, 7, readings(6000)}, {0, 8, nil}, {0, 1 << 63, noise(0, 5000)}}
	f, err := Create(path, RealDisk())
	check(t, err)
	for _, r := range want {
		check(t, f.Append(r.mark, r.data))
	}
	size, err := f.Commit()
	check(t, err)
	f.Abort()

	if info, err := os.Stat(path); err != nil || info.Size() != size {
		t.Errorf("Commit gave size %d; the file is %+v, %v", size, info, err)
	}
	if found, damage := readFile(t, path); !sameRecords(found, want) || damage != nil {
		t.Errorf("found %v and %+v", found, damage)
	}
	if _, err := f.Commit(); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("a second Commit: %v", err)
	}
}

func TestFileIsOldOrNewAfterAPowerCut(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "checkpoint")
	disk := simulate(t, dir)
	check(t, writeFile(path, disk, "o", "ld"))
	cut := func(earliest string) {
		for seed := range uint64(20) {
			after := t.TempDir()
			check(t, disk.Crash(after, seed))
			if got := contents(t, filepath.Join(after, "checkpoint")); got != earliest && got != "new" {
				t.Fatalf("seed %d: the file holds %q", seed, got)
			}
		}
	}
	disk.BeforeSync(func(waltest.Sync) error { cut("old"); return nil })
	check(t, writeFile(path, disk, "n", "ew"))
	cut("new")
}

func TestUnfinishedFileLeavesTheOldOne(t *testing.T) {
	for name, spoil := range map[string]func(*File, *waltest.Disk){
		"aborted":     func(f *File, _ *waltest.Disk) { f.Abort() },
		"failed sync": func(_ *File, disk *waltest.Disk) { disk.Fail(syscall.EIO) },
		"failed write": func(f *File, _ *waltest.Disk) {
			f.err = syscall.ENOSPC
		},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "checkpoint")
		disk := simulate(t, dir)
		check(t, writeFile(path, disk, "old"))
		f, err := Create(path, disk)
		check(t, err)
		check(t, f.Append(0, []byte("new")))
		spoil(f, disk)
		if _, err := f.Commit(); err == nil || contents(t, path) != "old" {
			t.Errorf("%s: Commit gave %v, and the file holds %q", name, err, contents(t, path))
		}
		if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
			t.Errorf("%s: left %v, %v", name, entries, err)
		}
	}
}
