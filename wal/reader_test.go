package wal

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestScanKeepsToItsRange(t *testing.T) {
	_, file, at := threeFrames(t)
	path := put(t, t.TempDir(), "frames", file)
	var r Reader
	for name, c := range map[string]struct {
		from, limit, stopAfter int
		marks                  []uint64
		damage                 []Damage
	}{
		"all":             {0, -1, 9, []uint64{1, 2, 3}, nil},
		"one":             {at[1], at[2], 9, []uint64{2}, nil},
		"none":            {0, 0, 9, nil, nil},
		"stopped":         {0, -1, 2, []uint64{1, 2}, nil},
		"limit past end":  {at[2], 1 << 30, 9, []uint64{3}, nil},
		"start past end":  {1 << 30, -1, 9, nil, nil},
		"start mid-frame": {1, -1, 9, []uint64{2, 3}, []Damage{{path, 1, int64(at[1] - 1), false}}},
		"limit mid-frame": {0, at[1] + 50, 9, []uint64{1}, []Damage{{path, int64(at[1]), 50, true}}},
	} {
		var marks []uint64
		damage, err := r.Scan(path, int64(c.from), int64(c.limit), func(f *Frame) bool {
			marks = append(marks, f.Mark)
			if f.Offset != int64(at[f.Mark-1]) || f.End != int64(at[f.Mark]) {
				t.Errorf("%s: frame %d is at %d to %d", name, f.Mark, f.Offset, f.End)
			}
			return len(marks) < c.stopAfter
		})
		if err != nil || !slices.Equal(marks, c.marks) || !slices.Equal(damage, c.damage) {
			t.Errorf("%s: got %v, %+v, %v", name, marks, damage, err)
		}
	}
}

func TestDataIsCheckedOnDemand(t *testing.T) {
	_, file, at := threeFrames(t)
	path := put(t, t.TempDir(), "frames", flip(file, 100))
	var r Reader
	if damage, err := r.Scan(path, 0, -1, func(*Frame) bool { return true }); damage != nil || err != nil {
		t.Errorf("without Data: %+v, %v", damage, err)
	}
	damage, err := r.Scan(path, 0, -1, func(f *Frame) bool {
		if data, err := f.Data(); data != nil || !errors.Is(err, ErrDamaged) {
			t.Errorf("Data gave %d bytes and %v", len(data), err)
		}
		return false
	})
	if err != nil || !slices.Equal(damage, []Damage{{path, 0, int64(at[1]), false}}) {
		t.Errorf("with Data: %+v, %v", damage, err)
	}
}

func TestReadErrorsAreNotDamage(t *testing.T) {
	dir := t.TempDir()
	var r Reader
	if _, err := r.Scan(filepath.Join(dir, "missing"), 0, -1, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	file, _ := layOut(t, []record{{0, 0, noise(0, 4*readAheadBytes)}})
	path := put(t, dir, "frames", file)
	damage, err := r.Scan(path, 0, -1, func(f *Frame) bool {
		check(t, os.Truncate(path, 0))
		_, _ = f.Data()
		return true
	})
	if damage != nil || err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("a file cut during the scan: %+v, %v", damage, err)
	}
}

// forge returns a frame with good checksums, whatever h says.
func forge(offset int, h header, stored []byte) []byte {
	h.storedBytes, h.dataCRC = len(stored), checksum(int64(offset), stored)
	body := append(h.append(nil, int64(offset)), stored...)
	return append(binary.AppendUvarint(nil, uint64(len(body))), body...)
}

func TestFramesThatContradictThemselves(t *testing.T) {
	packed, _, err := appendStored(nil, make([]byte, 1<<20))
	check(t, err)
	for name, file := range map[string][]byte{
		"unknown codec":     forge(0, header{codec: 7, plainBytes: 3}, []byte("abc")),
		"lengths differ":    forge(0, header{plainBytes: 4}, []byte("abc")),
		"not zstd":          forge(0, header{codec: codecZstd, plainBytes: 9}, []byte("abc")),
		"unpacks to more":   forge(0, header{codec: codecZstd, plainBytes: 2000}, packed),
		"unpacks to less":   forge(0, header{codec: codecZstd, plainBytes: 2 << 20}, packed),
		"past the size cap": forge(0, header{codec: codecZstd, plainBytes: MaxFrameBytes + 1}, packed),
		"index overflows":   forge(0, header{index: indexMax + 1}, nil),
	} {
		if found, damage := readFile(t, put(t, t.TempDir(), "frames", file)); found != nil || len(damage) != 1 {
			t.Errorf("%s: found %v and %+v", name, found, damage)
		}
	}
}

// A publisher who can guess the offset can put a perfect frame in a payload.
func TestTornFrameWithAGoodHeaderIsSkippedWhole(t *testing.T) {
	const size = 100
	outer := forge(0, header{plainBytes: size}, make([]byte, size))
	start := len(outer) - size
	copy(outer[start:], forge(start, header{plainBytes: 4}, []byte("evil")))
	for name, file := range map[string][]byte{"cut": outer[:len(outer)-1], "bad data": outer, "bad length": flip(outer, 0)} {
		if found, _ := readFile(t, put(t, t.TempDir(), "frames", file)); found != nil {
			t.Errorf("%s: found %v", name, found)
		}
	}
}

func TestFrameIsFoundWhereverTheReadAheadEnds(t *testing.T) {
	dir := t.TempDir()
	for offset := readAheadBytes - 60; offset < readAheadBytes+5; offset++ {
		file := append(make([]byte, offset), forge(offset, header{plainBytes: 200}, noise(0, 200))...)
		if found, damage := readFile(t, put(t, dir, "frames", file)); len(found) != 1 || damage[0].Length != int64(offset) {
			t.Fatalf("offset %d: found %v and %+v", offset, found, damage)
		}
	}
}

// These bytes are format version 1. They must stay readable.
func TestFormatIsStable(t *testing.T) {
	want := []record{{1, 300, []byte("limpet")}, {2, 301, bytes.Repeat([]byte("limpet"), 200)}}
	file, err := hex.DecodeString("16b74c0001ac020606790f33ce8ba394b86c696d70657429b74c0102ad0218b009c9db8874d4f9c65f28b52ffd60b003750000306c696d706574015406032ea724")
	check(t, err)
	dir := t.TempDir()
	put(t, dir, SegmentName(1), file)
	wantLog(t, dir, want)
}
