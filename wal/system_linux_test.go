package wal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// need skips a test that cannot run here, unless all tests are required.
func need(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if os.Getenv("LIMPET_TEST_ALL") == "1" {
		t.Fatalf("needs %s: %v", what, err)
	}
	t.Skipf("needs %s: %v", what, err)
}

func setLimit(t *testing.T, resource int, value uint64) (restore func()) {
	var old syscall.Rlimit
	check(t, syscall.Getrlimit(resource, &old))
	check(t, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: value, Max: old.Max}))
	return func() { check(t, syscall.Setrlimit(resource, &old)) }
}

func TestAppendGoesOnWithoutDescriptors(t *testing.T) {
	isolated(t, func(root string) {
		// With none to spare, the appender cannot create the next segment. With
		// just the one that it closes, it can, but the Log cannot open it too.
		for _, limit := range []uint64{0, 64} {
			dir := filepath.Join(root, fmt.Sprint(limit))
			l := openLog(t, dir, Options{SegmentBytes: smallSegmentBytes, Disk: RealDisk()})
			want := fill(t, l, 10)

			restore := setLimit(t, syscall.RLIMIT_NOFILE, limit)
			var flood []int
			for fd, err := syscall.Dup(0); err == nil; fd, err = syscall.Dup(0) {
				flood = append(flood, fd)
			}
			want = append(want, fill(t, l, workload...)...)
			for _, fd := range flood {
				check(t, syscall.Close(fd))
			}
			restore()

			want = append(want, fill(t, l, 10, 10)...)
			if segment, _ := l.Tail(); segment == 1 || !l.appender.ready() {
				t.Errorf("limit %d: the log has not gone back to normal", limit)
			}
			wantLog(t, dir, want)
		}
	})
}

func TestHalfWrittenFrameIsUndone(t *testing.T) {
	isolated(t, func(dir string) {
		l := openLog(t, dir, Options{})
		want := fill(t, l, 100)
		restore := setLimit(t, syscall.RLIMIT_FSIZE, 500)
		for range 3 {
			if _, err := l.Append(0, noise(0, 1000)); !errors.Is(err, syscall.EFBIG) {
				t.Errorf("got %v", err)
			}
		}
		restore()
		want = append(want, fill(t, l, 50)...)
		check(t, l.Close())
		wantLog(t, dir, append(want, fill(t, openLog(t, dir, Options{}), 50)...))
	})
}

func mountTmpfs(t *testing.T, options string) string {
	dir := t.TempDir()
	need(t, "root, to mount a small file system", syscall.Mount("tmpfs", dir, "tmpfs", 0, options))
	t.Cleanup(func() { check(t, syscall.Unmount(dir, 0)) })
	return dir
}

func TestFullDisk(t *testing.T) {
	dir := mountTmpfs(t, "size=128k")
	ballast := put(t, dir, "ballast", make([]byte, 64<<10))
	options := Options{SegmentBytes: 20_000, Disk: RealDisk()}
	l := openLog(t, dir, options)
	want := fill(t, l, 15_000, 15_000, 15_000)
	for range 2 {
		if _, err := l.Append(0, noise(0, 30_000)); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("got %v", err)
		}
		want = append(want, fill(t, l, 10)...) // What fits still goes in.
		check(t, l.Close())
		l = openLog(t, dir, options)
	}
	check(t, os.Remove(ballast))
	wantLog(t, dir, append(want, fill(t, l, 30_000, 10)...))
}

func TestNoRoomForAnotherSegment(t *testing.T) {
	dir := mountTmpfs(t, "size=128k,nr_inodes=4")
	ballast := put(t, dir, "ballast", nil)
	options := Options{SegmentBytes: smallSegmentBytes, Disk: RealDisk()}
	l := openLog(t, dir, options)
	want := fill(t, l, 400, 400, 10)
	wantTail(t, l, 1, 4)
	check(t, l.Close())

	l = openLog(t, dir, options)
	if _, err := l.Append(0, nil); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v", err)
	}
	check(t, os.Remove(ballast))
	wantLog(t, dir, append(want, fill(t, l, 10)...))
}

func TestReadOnlyDirectoryIsRefused(t *testing.T) {
	dir := mountTmpfs(t, "size=128k")
	check(t, openLog(t, dir, Options{}).Close())
	check(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	if _, err := recoverLog(dir, Options{}); !errors.Is(err, syscall.EROFS) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
}

func TestFailingCloseLeaksNoDescriptors(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink(os.DevNull, filepath.Join(dir, SegmentName(1)))) // It cannot be synced.
	var a appender
	check(t, a.open(dir, 100, 1))
	first := a.log
	for range 3 {
		if err := a.open(dir, 100, 1); !errors.Is(err, syscall.EINVAL) || a.log != first || a.ready() {
			t.Fatalf("the log that could not be closed was dropped or used (%v)", err)
		}
	}
}

func bytesRead(t *testing.T) (n int) {
	counters, err := os.ReadFile("/proc/self/io")
	need(t, "I/O accounting", err)
	_, err = fmt.Sscanf(string(counters), "rchar: %d", &n)
	check(t, err)
	return n
}

func TestGarbageIsReadOnce(t *testing.T) {
	const size = 1 << 20
	nearMiss := forge(0, header{plainBytes: size / 2}, make([]byte, size/2))[:30]
	for name, unit := range map[string][]byte{"zeros": {0}, "magic": []byte(magic), "headers": nearMiss, "noise": noise(0, size)} {
		path := put(t, t.TempDir(), "garbage", bytes.Repeat(unit, size/len(unit)))
		before := bytesRead(t)
		found, damage := readFile(t, path)
		if n := bytesRead(t) - before; found != nil || len(damage) != 1 || n > size+size/10 {
			t.Errorf("%s: read %d bytes to find %v and %+v", name, n, found, damage)
		}
	}
}

func TestOpenReadsOnlyTheEnd(t *testing.T) {
	dir := t.TempDir()
	l := openLog(t, dir, Options{SegmentBytes: 50_000})
	fill(t, l, slices.Repeat([]int{50_000}, 20)...)
	check(t, l.Close())
	before := bytesRead(t)
	openLog(t, dir, Options{})
	if n := bytesRead(t) - before; n > 150_000 {
		t.Errorf("read %d bytes", n)
	}
}

// traceSyncs runs the current test again under strace and returns its report.
func traceSyncs(t *testing.T, options ...string) string {
	need(t, "strace", exec.Command("strace", "-o", os.DevNull, "true").Run())
	report := filepath.Join(t.TempDir(), "report")
	strace := []string{"strace", "-f", "-y", "-o", report, "-e", "trace=fsync,fdatasync"}
	runChild(t, t.TempDir(), append(strace, options...)...)
	trace, err := os.ReadFile(report)
	check(t, err)
	return string(trace)
}

func TestRealDiskSyncsEachCommitOnce(t *testing.T) {
	if dir := os.Getenv(childDirEnv); dir != "" {
		l := openLog(t, filepath.Join(dir, "log"), Options{Disk: RealDisk()})
		l.SetJournalBytes(4 * BlockBytes)
		for range 3*4 + 1 {
			_, err := l.Commit(0, []byte("reading"))
			check(t, err)
		}
		return
	}
	trace := traceSyncs(t)
	for name, want := range map[string]int{JournalName: 3*3 + 1, SegmentName(1): 3 + 1} { // Close makes one.
		if got := strings.Count(trace, "/"+name+">"); got != want {
			t.Errorf("%s was synced %d times, want %d:\n%s", name, got, want, trace)
		}
	}
}

func TestRealSyncErrors(t *testing.T) {
	dir := os.Getenv(childDirEnv)
	if dir == "" {
		traceSyncs(t, "-e", "inject=fsync,fdatasync:error=EIO:when=6+3")
		return
	}
	put(t, dir, SegmentName(1), nil) // So that Open is done before the first error.
	l := openLog(t, dir, Options{SegmentBytes: smallSegmentBytes, Disk: RealDisk()})
	var want []record
	for i, size := range slices.Repeat(workload, 10) {
		r := record{uint64(len(want)) + 1, uint64(i), noise(uint64(i), size)}
		if _, err := l.Append(r.mark, r.data); !errors.Is(err, syscall.EIO) {
			check(t, err)
			want = append(want, r)
		}
	}
	if len(want) == 0 || len(want) == 10*len(workload) {
		t.Errorf("%d appends succeeded, want some but not all", len(want))
	}
	wantLog(t, dir, want)
}
