package wal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	tidwall "github.com/tidwall/wal"
)

func TestFramesComeBackAcrossRollsAndRestarts(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data", "log")
	var want []record
	for range 3 {
		l := openLog(t, dir, Options{SegmentBytes: 1000, Disk: RealDisk()})
		want = append(want, fill(t, l, 0, 1, 110, 600, 600, 20_000, 5)...)
		check(t, l.Close())
		wantLog(t, dir, want)
	}
	if n := len(segmentsIn(t, dir)); n != 7 {
		t.Errorf("%d segments, want 7", n)
	}
}

func TestPositionGivesTheSegmentSize(t *testing.T) {
	l := openLog(t, t.TempDir(), Options{SegmentBytes: 300})
	for range 10 {
		at, err := l.Append(0, noise(0, 100))
		check(t, err)
		info, err := os.Stat(l.path(at.Segment))
		check(t, err)
		if info.Size() != at.End {
			t.Fatalf("%+v, but the segment has %d bytes", at, info.Size())
		}
	}
}

func TestSegmentsAreWrittenByAndReadableWithTidwall(t *testing.T) {
	dir := t.TempDir()
	l := openLog(t, dir, Options{SegmentBytes: 1000})
	fill(t, l, 10, 2000, 200, 200)
	if last, err := l.appender.log.LastIndex(); err != nil || last != 4 {
		t.Errorf("the appender is at %d (%v), want 4", last, err)
	}
	check(t, l.Close())

	log, err := tidwall.Open(dir, nil)
	check(t, err)
	for index := range uint64(4) {
		if entry, err := log.Read(index + 1); err != nil || string(entry[:2]) != magic {
			t.Errorf("entry %d: %x, %v", index+1, entry, err)
		}
	}
	check(t, log.Close())
}

func TestMinIndex(t *testing.T) {
	dir := t.TempDir()
	var want []record
	for _, step := range []struct {
		minIndex, segment, next uint64
		sizes                   []int
	}{
		{5, 5, 5, nil},
		{7, 7, 7, []int{10, 10}},
		{3, 7, 9, nil},
		{9, 7, 9, nil},
		{10, 10, 10, nil},
		{10, 10, 10, []int{10}},
		{1 << 40, 1 << 40, 1 << 40, []int{10}},
	} {
		l := openLog(t, dir, Options{MinIndex: step.minIndex})
		wantTail(t, l, step.segment, step.next)
		want = append(want, fill(t, l, step.sizes...)...)
		check(t, l.Close())
	}
	wantLog(t, dir, want)
	if segments := segmentsIn(t, dir); len(segments) != 3 {
		t.Errorf("an empty segment was left behind: %v", segments)
	}
}

func TestOwnerMayRemoveSealedSegments(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "checkpoint-00000000000000000009", []byte("the owner's"))
	l := openLog(t, dir, Options{SegmentBytes: 1})
	want := fill(t, l, 10)
	for range rollsPerOpen + 10 {
		check(t, os.Remove(l.path(fill(t, l, 10)[0].index)))
	}
	if l.appender.rolls > 11 || !l.appender.ready() {
		t.Errorf("the appender was not reopened, and remembers %d segments", l.appender.rolls)
	}
	segment, next := l.Tail()
	check(t, l.Close())

	l = openLog(t, dir, Options{})
	wantTail(t, l, segment, next)
	wantLog(t, dir, append(want, fill(t, l, 10)...))
}

func TestOpenRemovesUnfinishedFilesAndNoOthers(t *testing.T) {
	dir := t.TempDir()
	l := openLog(t, dir, Options{SegmentBytes: 1})
	want := fill(t, l, 10, 10, 10)
	check(t, l.Close())
	second := SegmentName(2)
	stray := []string{"checkpoint.tmp", second + ".tmp", second + ".START", second + ".END", second + ".START.TEMP"}
	owned := []string{"checkpoint", "lock", "notes.END"}
	for _, name := range slices.Concat(stray, owned) {
		put(t, dir, name, nil)
	}

	want = append(want, fill(t, openLog(t, dir, Options{}), 10)...)
	wantLog(t, dir, want)
	for _, name := range slices.Concat(stray, owned) {
		if _, err := os.Stat(filepath.Join(dir, name)); (err == nil) != slices.Contains(owned, name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestReadersRunBesideTheLog(t *testing.T) {
	l := openLog(t, t.TempDir(), Options{})
	path, data := l.path(1), readings(10)
	var readers sync.WaitGroup
	defer readers.Wait()
	for range 50 {
		at, err := l.Append(0, data)
		check(t, err)
		readers.Go(func() {
			var good uint64
			damage, err := new(Reader).Scan(path, 0, at.End, func(f *Frame) bool {
				good++
				_, err := f.Data()
				return err == nil
			})
			if good != at.Index || damage != nil || err != nil {
				t.Errorf("read %d of %d frames: %v, %v", good, at.Index, damage, err)
			}
		})
	}
}

func TestAppendAfterClose(t *testing.T) {
	l := openLog(t, t.TempDir(), Options{})
	check(t, l.Close())
	if _, err := l.Append(0, nil); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestSegmentNames(t *testing.T) {
	for name, want := range map[string]uint64{
		"00000000000000000001": 1, SegmentName(indexMax): indexMax,
		"00000000000000000000": 0, "99999999999999999999": 0, "+0000000000000000001": 0,
		"1": 0, "00000000000000000001.tmp": 0, "checkpoint-000000001": 0,
	} {
		if got, ok := ParseSegmentName(name); got != want || ok != (want != 0) {
			t.Errorf("%s: got %d, %t", name, got, ok)
		}
	}
}
