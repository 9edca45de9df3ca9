package wal

import (
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
)

func TestBytesOnDisk(t *testing.T) {
	for name, c := range map[string]struct {
		data []byte
		most int
	}{
		"a lone reading":            {readings(1), 200 + 30},
		"500 readings":              {readings(500), 500 * 50},
		"data that does not shrink": {noise(0, 100_000), 100_000 + 30},
	} {
		file, _ := layOut(t, []record{{1 << 24, 1 << 32, c.data}})
		t.Logf("%s: %d bytes take %d", name, len(c.data), len(file))
		if len(file) > c.most {
			t.Errorf("%s: want at most %d", name, c.most)
		}
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	info, _ := debug.ReadBuildInfo()
	raceDetector := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	for _, data := range [][]byte{readings(1), readings(50)} {
		l := openLog(t, t.TempDir(), Options{})
		// The average rounds down, which forgives the growth of the segment's buffer.
		if allocs := testing.AllocsPerRun(200, func() {
			_, err := l.Append(1, data)
			check(t, err)
		}); allocs != 0 {
			t.Errorf("Append of %d bytes allocates %v times", len(data), allocs)
		}
		if raceDetector && len(data) >= compressBytesMin {
			continue // It empties the pools of zstd's decoder at random.
		}
		var r Reader
		if allocs := testing.AllocsPerRun(3, func() {
			_, err := r.Scan(l.path(1), 0, -1, func(f *Frame) bool {
				_, err := f.Data()
				return err == nil
			})
			check(t, err)
		}); allocs > 20 {
			t.Errorf("a scan of 200 frames of %d bytes allocates %v times", len(data), allocs)
		}
	}
}

func liveHeapKiB() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 10)
}

func TestMemoryStaysSmall(t *testing.T) {
	isolated(t, func(dir string) {
		base := liveHeapKiB()
		atMost := func(kib int, when string) {
			used := liveHeapKiB() - base
			t.Logf("%s: %d KiB", when, used)
			if used > kib {
				t.Errorf("want at most %d KiB", kib)
			}
		}
		l := openLog(t, dir, Options{})
		for range 20 {
			_, err := l.Append(0, readings(2))
			check(t, err)
		}
		atMost(100, "after small frames")

		for range 300 {
			fill(t, l, 20_000)
		}
		atMost(1300, "after a dozen segments")

		fill(t, l, 1<<20)
		_, err := l.Append(0, readings(5000))
		check(t, err)
		fill(t, l, 1<<20)
		var r Reader
		for _, path := range segmentsIn(t, dir) {
			_, err := r.Scan(path, 0, -1, func(f *Frame) bool {
				_, err := f.Data()
				return err == nil
			})
			check(t, err)
		}
		atMost(1023, "after writing and reading frames of 1 MiB")
		runtime.KeepAlive(&r)
	})
}
