package wal

import (
	"errors"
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
}

func TestFileIsWholeOrAbsentAfterAPowerCut(t *testing.T) {
	dir := t.TempDir()
	disk := simulate(t, dir)
	cut := func(mayBeAbsent bool) {
		for seed := range uint64(20) {
			after := t.TempDir()
			check(t, disk.Crash(after, seed))
			if path := filepath.Join(after, "checkpoint"); (exists(path) || !mayBeAbsent) && contents(t, path) != "new" {
				t.Fatalf("seed %d: the file holds %q", seed, contents(t, path))
			}
		}
	}
	disk.BeforeSync(func(waltest.Sync) error { cut(true); return nil })
	check(t, writeFile(filepath.Join(dir, "checkpoint"), disk, "n", "ew"))
	cut(false)
}

func TestFailedFileLeavesNothing(t *testing.T) {
	for _, failing := range []int{1, 2} { // The sync of the file, and of its name.
		dir := t.TempDir()
		disk := simulate(t, dir)
		disk.BeforeSync(func(s waltest.Sync) error {
			if s.Number == failing {
				return syscall.EIO
			}
			return nil
		})
		err := writeFile(filepath.Join(dir, "checkpoint"), disk, "new")
		if entries, _ := os.ReadDir(dir); !errors.Is(err, syscall.EIO) || len(entries) > 0 {
			t.Errorf("sync %d failed: got %v, and %v is left", failing, err, entries)
		}
	}
}
