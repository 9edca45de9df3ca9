package wal

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// checkProperty runs with a fixed seed, unless -rapid.seed gives another.
func checkProperty(t *testing.T, property func(*rapid.T)) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		check(t, seed.Set("1"))
	}
	rapid.Check(t, property)
}

func TestDamageCostsExactlyTheFramesItTouches(t *testing.T) {
	dir := t.TempDir()
	payload := rapid.Custom(func(t *rapid.T) []byte {
		return bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "unit"), rapid.IntRange(0, 400).Draw(t, "times"))
	})
	checkProperty(t, func(t *rapid.T) {
		var records []record
		index := rapid.Uint64Max(indexMax-20).Draw(t, "index")
		for i, data := range rapid.SliceOfN(payload, 1, 20).Draw(t, "frames") {
			records = append(records, record{index + uint64(i), rapid.Uint64().Draw(t, "mark"), data})
		}
		file, at := layOut(t, records)
		damaged := bytes.Clone(file)
		for range rapid.IntRange(0, 3).Draw(t, "hits") {
			copy(damaged[rapid.IntRange(0, len(file)).Draw(t, "at"):], rapid.SliceOf(rapid.Byte()).Draw(t, "junk"))
		}
		var want []record
		for i, r := range records {
			if bytes.Equal(file[at[i]:at[i+1]], damaged[at[i]:at[i+1]]) {
				want = append(want, r)
			}
		}
		path := put(t, dir, "frames", damaged)
		if found, _ := readFile(t, path); !sameRecords(found, want) {
			t.Fatalf("found %v, want %v", found, want)
		}
		wantEveryByteAccountedFor(t, path, len(damaged))
	})
}

func TestPromisesHoldThroughFaultsRestartsAndPowerCuts(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	root := filepath.Join(t.TempDir(), "root")
	checkProperty(t, func(t *rapid.T) {
		check(t, os.RemoveAll(root))
		g := newLedger(t, root, nil)
		defer g.close()
		check(t, g.open())
		// Rapid stops a run by panicking, so all is drawn outside the hook.
		var faults []bool
		var cutAt int
		var seed uint64
		var broken error
		g.disk.BeforeSync(func(s waltest.Sync) error {
			if s.Number == cutAt {
				broken = g.cut(seed, 1)
			}
			if faults[s.Number%len(faults)] {
				return syscall.EIO
			}
			return nil
		})
		for range rapid.IntRange(1, 15).Draw(t, "steps") {
			faults = rapid.SliceOfN(rapid.SampledFrom([]bool{false, false, false, true}), 3, 3).Draw(t, "faults")
			cutAt, seed = g.disk.Syncs()+rapid.IntRange(0, 3).Draw(t, "cutAt"), rapid.Uint64().Draw(t, "seed")
			if rapid.IntRange(0, 5).Draw(t, "restart") == 5 {
				faults = []bool{false}
				check(t, g.log.Close())
				check(t, g.open())
			} else if err := g.commit(rapid.SampledFrom(workload).Draw(t, "size")); !errors.Is(err, syscall.EIO) {
				check(t, err)
			}
			check(t, broken)
		}
		if found, err := g.audit(); err != nil || len(found) != len(g.durable) {
			t.Fatalf("%d bytes of %d are there: %v", len(found), len(g.durable), err)
		}
		check(t, g.cut(seed, 1))
	})
}

// wantEveryByteAccountedFor checks that good frames and damage tile the file.
func wantEveryByteAccountedFor(t failer, path string, size int) {
	t.Helper()
	ends := map[int64]int64{}
	damage, err := new(Reader).Scan(path, 0, -1, func(f *Frame) bool {
		if _, err := f.Data(); err == nil {
			ends[f.Offset] = f.End
		}
		return true
	})
	check(t, err)
	pieces := len(ends) + len(damage)
	for _, d := range damage {
		ends[d.Offset] = d.Offset + d.Length
		if d.Length <= 0 || d.Tail != (ends[d.Offset] == int64(size)) {
			t.Fatalf("%+v in a file of %d bytes", d, size)
		}
	}
	var offset int64
	for range pieces {
		offset = ends[offset]
	}
	if offset != int64(size) {
		t.Fatalf("frames and damage do not add up to %d bytes: %v", size, ends)
	}
}

func fuzzSeeds(f *testing.F) [][]byte {
	_, file, at := threeFrames(f)
	return [][]byte{nil, file, file[:at[3]-9], flip(file, 100), zero(file, at[1], at[2]), bytes.Repeat([]byte(magic), 50)}
}

func FuzzScan(f *testing.F) {
	for _, seed := range fuzzSeeds(f) {
		f.Add(seed)
	}
	packed, _, err := appendStored(nil, readings(20))
	check(f, err)
	f.Add(packed)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		// Checksums keep mutations from the decompressor, so also give them good ones.
		file := slices.Concat(data, forge(len(data), header{codec: codecZstd, index: indexMax, plainBytes: 4000}, data))
		for _, file := range [][]byte{data, file} {
			wantEveryByteAccountedFor(t, put(t, dir, "frames", file), len(file))
		}
	})
}

func FuzzOpen(f *testing.F) {
	for _, seed := range fuzzSeeds(f) {
		f.Add(seed, []byte{}, uint8(2), uint8(0))
		f.Add([]byte{}, seed, uint8(0), uint8(13))
	}
	f.Fuzz(func(t *testing.T, first, second []byte, gap, minIndex uint8) {
		dir := t.TempDir()
		salvage := func() (found []record) {
			for _, path := range segmentsIn(t, dir) {
				records, _ := readFile(t, path)
				found = append(found, records...)
			}
			return found
		}
		put(t, dir, SegmentName(11), first)
		put(t, dir, SegmentName(12+uint64(gap)), second)
		want := salvage()
		for range 2 {
			l := openLog(t, dir, Options{SegmentBytes: 2000, MinIndex: uint64(minIndex)})
			want = append(want, fill(t, l, 10)...)
			check(t, l.Close())
		}
		if got := salvage(); !sameRecords(got, want) || got[len(got)-2].index < uint64(minIndex) {
			t.Fatalf("the log holds %v, want %v", got, want)
		}
	})
}
