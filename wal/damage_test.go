package wal

import (
	"bytes"
	"os"
	"slices"
	"testing"
)

func threeFrames(t failer) (records []record, file []byte, offsets []int) {
	records = []record{{11, 1, noise(1, 200)}, {12, 2, readings(20)}, {13, 3, noise(3, 200)}}
	file, offsets = layOut(t, records)
	return records, file, offsets
}

func flip(file []byte, offset int) []byte {
	file = bytes.Clone(file)
	file[offset] ^= 0x10
	return file
}

func zero(file []byte, from, to int) []byte {
	file = bytes.Clone(file)
	clear(file[from:to])
	return file
}

func TestOpenCutsOffADamagedTail(t *testing.T) {
	records, file, at := threeFrames(t)
	stale, _ := layOut(t, append(records[:2:2], record{5, 0, noise(5, 200)}))
	older, _ := layOut(t, []record{{1, 0, noise(1, 200)}})
	quoting, _ := layOut(t, append(records[:2:2], record{13, 0, slices.Concat(noise(1, 9), file[at[2]:])}))
	for name, c := range map[string]struct {
		file []byte
		kept int
	}{
		"torn length":                    {file[:at[2]+1], 2},
		"torn header":                    {file[:at[2]+8], 2},
		"torn data":                      {file[:at[3]-1], 2},
		"zeroed data":                    {zero(file, at[3]-100, at[3]), 2},
		"zeroed header":                  {zero(file, at[2], at[2]+10), 2},
		"flipped bit":                    {flip(file, at[3]-5), 2},
		"zeros after the last frame":     {slices.Concat(file, make([]byte, 4096)), 3},
		"garbage after the last frame":   {slices.Concat(file, noise(9, 40_000)), 3},
		"last frame repeated":            {slices.Concat(file, file[at[2]:]), 3},
		"stale frame at its own offset":  {stale, 2},
		"an older segment's first block": {older, 0},
		"frame quoted in a torn frame":   {zero(quoting, at[2], at[2]+10), 2},
		"empty":                          {nil, 0},
		"all zeros":                      {make([]byte, 8192), 0},
		"all garbage":                    {noise(9, 8192), 0},
		"only a damaged first frame":     {flip(file[:at[1]], 100), 0},
		"claims a length of exabytes":    {slices.Concat(file, bytes.Repeat([]byte{0xff}, 8), []byte{0x7f}), 3},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := put(t, dir, SegmentName(11), c.file)
			var setAside []byte
			l := openLog(t, dir, Options{SetAside: func(d Damage) {
				before, err := os.ReadFile(d.Path)
				if err != nil || d.Path != path || !d.Tail {
					t.Fatalf("%+v: %v", d, err)
				}
				setAside = append(setAside, before[d.Offset:d.Offset+d.Length]...)
			}})
			if want := c.file[at[c.kept]:]; !bytes.Equal(setAside, want) {
				t.Errorf("%d bytes were set aside, want %d", len(setAside), len(want))
			}
			wantTail(t, l, 11, 11+uint64(c.kept))
			wantLog(t, dir, slices.Concat(records[:c.kept], fill(t, l, 10)))
		})
	}
}

func TestDamageInTheMiddleCostsOnlyWhatItHit(t *testing.T) {
	records, file, at := threeFrames(t)
	for name, c := range map[string]struct {
		file        []byte
		first, next int // The frames that are lost.
	}{
		"length":             {flip(file, at[1]), 1, 2},
		"magic":              {flip(file, at[1]+2), 1, 2},
		"mark":               {flip(file, at[1]+6), 1, 2},
		"compressed data":    {flip(file, at[2]-20), 1, 2},
		"first frame":        {flip(file, 100), 0, 1},
		"zeros across two":   {zero(file, 50, at[1]+50), 0, 2},
		"data, then a magic": {flip(flip(file, 100), at[1]+2), 0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := put(t, dir, SegmentName(11), c.file)
			l := openLog(t, dir, Options{SetAside: func(d Damage) { t.Errorf("set aside %+v", d) }})
			wantTail(t, l, 14, 14)
			fill(t, l, 10)

			if after, err := os.ReadFile(path); err != nil || !bytes.Equal(after, c.file) {
				t.Errorf("the damaged segment was changed (%v)", err)
			}
			found, damage := readFile(t, path)
			want := []Damage{{Path: path, Offset: int64(at[c.first]), Length: int64(at[c.next] - at[c.first])}}
			if !sameRecords(found, slices.Concat(records[:c.first], records[c.next:])) || !slices.Equal(damage, want) {
				t.Errorf("found %v and %+v, want %+v", found, damage, want)
			}
		})
	}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	records := []record{{1, 300, noise(1, 20)}, {2, 301, bytes.Repeat([]byte("ab"), 600)}}
	file, at := layOut(t, records)
	dir := t.TempDir()
	for bit := range 8 * len(file) {
		damaged := bytes.Clone(file)
		damaged[bit/8] ^= 1 << (bit % 8)
		want := records[:1]
		if bit/8 < at[1] {
			want = records[1:]
		}
		if found, damage := readFile(t, put(t, dir, "frames", damaged)); !sameRecords(found, want) || len(damage) != 1 {
			t.Fatalf("bit %d: found %v and %+v", bit, found, damage)
		}
	}
}

// An empty last segment may be left over from a roll that was undone.
func TestOpenLooksBehindAnEmptySegment(t *testing.T) {
	records, file, at := threeFrames(t)
	for name, c := range map[string]struct {
		before        []byte
		empty         uint64
		kept          int
		segment, next uint64
	}{
		"the roll happened":               {file, 14, 3, 14, 14},
		"its last frame is torn":          {file[:at[3]-9], 14, 2, 11, 13},
		"its last frame is missing":       {file[:at[2]], 14, 2, 11, 13},
		"its only frame is missing":       {nil, 12, 0, 11, 11},
		"it took another frame":           {file[:at[2]], 12, 2, 11, 13},
		"it was taking another frame":     {file[:at[3]-9], 13, 2, 11, 13},
		"a segment between was removed":   {file, 15, 3, 15, 15},
		"segments between have gone away": {file[:at[1]], 40, 1, 40, 40},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			put(t, dir, SegmentName(11), c.before)
			put(t, dir, SegmentName(c.empty), nil)
			l := openLog(t, dir, Options{SegmentBytes: len(file)})
			wantTail(t, l, c.segment, c.next)
			wantLog(t, dir, slices.Concat(records[:c.kept], fill(t, l, 10)))
		})
	}
}

func TestAnUnfinishedRollIsUndoneWithSmallerSegmentsToo(t *testing.T) {
	records, file, at := threeFrames(t)
	for name, c := range map[string]struct {
		before   []byte
		minIndex uint64
	}{
		"its last frame is torn":    {file[:at[3]-9], 0},
		"its last frame is missing": {file[:at[2]], 13},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			put(t, dir, SegmentName(11), c.before)
			put(t, dir, SegmentName(14), nil)
			l := openLog(t, dir, Options{SegmentBytes: at[1], MinIndex: c.minIndex})
			wantTail(t, l, 13, 13)
			wantLog(t, dir, slices.Concat(records[:2], fill(t, l, 10)))
		})
	}
}

func TestShortOrMissingSegmentsDoNotStopTheLog(t *testing.T) {
	dir := t.TempDir()
	l := openLog(t, dir, Options{SegmentBytes: 200})
	written := fill(t, l, 100, 100, 100, 100, 100, 100, 100)
	check(t, l.Close())
	check(t, os.Remove(segmentsIn(t, dir)[1]))
	first := segmentsIn(t, dir)[0]
	check(t, os.Truncate(first, 150))

	wantTail(t, openLog(t, dir, Options{}), 7, 8)
	if found, damage := readFile(t, first); !sameRecords(found, written[:1]) || len(damage) != 1 || !damage[0].Tail {
		t.Errorf("found %v and %+v", found, damage)
	}
}
