package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/limpet-mqtt/limpet/wal/waltest"
)

const testRingBlocks = 8

// commitLetters commits each letter by itself, and returns where the last went.
func commitLetters(t failer, l *Log, letters string) (at Position) {
	t.Helper()
	for _, letter := range []byte(letters) {
		var err error
		at, err = l.Commit(uint64(letter), []byte{letter})
		check(t, err)
	}
	return at
}

func TestSmallCommitsArePackedWhenTheRingIsFull(t *testing.T) {
	dir := t.TempDir()
	for _, letters := range []string{"abcde", "fghijklmn", "opq"} {
		l := openWithRing(t, dir, testRingBlocks)
		commitLetters(t, l, letters)
		check(t, l.Close())
	}
	wantLog(t, dir, []record{{1, 'h', []byte("abcdefgh")}, {2, 'p', []byte("ijklmnop")}})
	if j, err := ReadJournal(dir, 3); err != nil || string(j.Unpacked) != "q" || j.Mark != 'q' || j.Next != 3 {
		t.Errorf("the journal holds %+v (%v)", j, err)
	}
}

func TestWhichCommitsTheJournalTakes(t *testing.T) {
	for name, c := range map[string]struct {
		data  []byte
		takes bool
	}{
		"a block of noise":           {noise(1, blockDataBytes), true},
		"a byte more":                {noise(1, blockDataBytes+1), false},
		"readings that compress":     {readings(60), true},
		"too many to be worth a try": {make([]byte, commitBytesMax+1), false},
	} {
		dir := t.TempDir()
		l := openWithRing(t, dir, testRingBlocks)
		commitLetters(t, l, "a")
		at, err := l.Commit(1, c.data)
		check(t, err)
		want := slices.Concat([]byte("a"), c.data)
		if !c.takes {
			wantLog(t, dir, []record{{1, 1, want}})
			want = nil
		}
		if j, err := ReadJournal(dir, l.next); err != nil || !bytes.Equal(j.Unpacked, want) || !bytes.Equal(at.Unpacked, want) {
			t.Errorf("%s: the journal holds %d bytes, want %d (%v)", name, len(j.Unpacked), len(want), err)
		}
	}
}

// wrappedRing returns a log with one frame, whose ring is "ijk" in blocks 7, 0 and
// 1, its end mark in block 2, and the packed "defg" after that.
func wrappedRing(t *testing.T) (dir string, ring []byte) {
	dir = t.TempDir()
	l := openWithRing(t, dir, testRingBlocks)
	commitLetters(t, l, "abcdefghijk")
	check(t, l.Close())
	ring, err := os.ReadFile(filepath.Join(dir, JournalName))
	check(t, err)
	return dir, ring
}

func TestDamageToTheJournalCostsOnlyItsBlocks(t *testing.T) {
	blocks := func(first, end int) func([]byte) []byte {
		return func(ring []byte) []byte { return zero(ring, first*BlockBytes, end*BlockBytes) }
	}
	for name, c := range map[string]struct {
		spoil               func([]byte) []byte
		left                string
		lost, damaged, torn bool
	}{
		"the first commit":  {spoil: blocks(7, 8), left: "jk", lost: true, damaged: true},
		"one in the middle": {spoil: func(ring []byte) []byte { return flip(ring, blockHeaderBytes) }, left: "ik", lost: true, damaged: true},
		"the last commit":   {spoil: blocks(1, 2), left: "ij", lost: true, damaged: true},
		"it and the mark":   {spoil: blocks(1, 3), left: "ij", lost: true, damaged: true},
		"the end mark":      {spoil: blocks(2, 3), left: "ijk", torn: true},
		"packed commits":    {spoil: blocks(4, 6), left: "ijk", damaged: true},
		"everything":        {spoil: blocks(0, 8), lost: true, damaged: true},
		"cut short":         {spoil: func(ring []byte) []byte { return ring[:4*BlockBytes+9] }, left: "jk", lost: true, damaged: true},
		"a misplaced block": {spoil: func(ring []byte) []byte {
			return slices.Concat(ring[:4*BlockBytes], ring[:BlockBytes], ring[5*BlockBytes:])
		}, left: "ijk", damaged: true},
	} {
		t.Run(name, func(t *testing.T) {
			dir, ring := wrappedRing(t)
			put(t, dir, JournalName, c.spoil(ring))
			j, err := ReadJournal(dir, 2)
			if err != nil || string(j.Unpacked) != c.left || j.Lost != c.lost || (j.Damage != nil) != c.damaged || j.Torn != c.torn {
				t.Fatalf("found %q, lost: %t, torn: %t, %v (%v)", j.Unpacked, j.Lost, j.Torn, j.Damage, err)
			}
			l := openWithRing(t, dir, testRingBlocks)
			commitLetters(t, l, "xy")
			j, err = ReadJournal(dir, l.next)
			if all := contents(t, l.path(1)) + string(j.Unpacked); err != nil || all != "abcdefgh"+c.left+"xy" || j.Lost || j.Damage != nil || j.Torn {
				t.Errorf("afterwards: %q, %+v (%v)", all, j, err)
			}
		})
	}
}

func TestTheJournalTellsOfALostFrameAndGivesBackWhatItCan(t *testing.T) {
	dir, _ := wrappedRing(t)
	check(t, os.Remove(filepath.Join(dir, SegmentName(1))))
	if j, err := ReadJournal(dir, 1); err != nil || j.Next != 2 || string(j.Unpacked) != "defgijk" {
		t.Fatalf("found %q before frame %d (%v)", j.Unpacked, j.Next, err)
	}
	commitLetters(t, openWithRing(t, dir, testRingBlocks), "x")
	wantLog(t, dir, []record{{2, 'x', []byte("defgijkx")}})
}

func TestTheJournalChangesSizeWithoutLoss(t *testing.T) {
	for _, blocks := range []int{2, 16} {
		dir, _ := wrappedRing(t)
		l := openWithRing(t, dir, blocks)
		commitLetters(t, l, "vwxyz!")
		j, err := ReadJournal(dir, 3)
		if all := contents(t, l.path(1)) + string(j.Unpacked); err != nil || all != "abcdefghijkvwxyz!" || j.Bytes != offsetOf(blocks) {
			t.Errorf("%q, and a journal of %d bytes (%v)", all, j.Bytes, err)
		}
	}
}

func TestAJournalThatFailsIsReplaced(t *testing.T) {
	dir := t.TempDir()
	disk := simulate(t, dir)
	l := openLog(t, dir, Options{Disk: disk})
	l.SetJournalBytes(testRingBlocks * BlockBytes)
	commitLetters(t, l, "ab")
	bad := l.journal.file
	disk.BeforeSync(func(s waltest.Sync) error {
		if l.journal.file == bad && s.Path == bad.Name() {
			return syscall.EIO
		}
		return nil
	})
	if _, err := l.Commit(0, []byte("c")); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}
	if at := commitLetters(t, l, "cd"); string(at.Unpacked) != "d" || contents(t, l.path(1)) != "abc" {
		t.Errorf("the log holds %q, and the journal %q", contents(t, l.path(1)), at.Unpacked)
	}
}

// FuzzJournal gives its blocks good checksums, or nothing would get past them.
func FuzzJournal(f *testing.F) {
	first, second := make([]byte, BlockBytes), make([]byte, BlockBytes)
	(&block{generation: 1, ringBlocks: 2, plainBytes: 1, stored: []byte("a")}).encode(first, 0)
	(&block{generation: 1, ordinal: 1, ringBlocks: 2}).encode(second, 1)
	f.Add(first[:64], second[:64])
	f.Fuzz(func(t *testing.T, first, second []byte) {
		ring := make([]byte, 2*BlockBytes)
		for place, data := range [][]byte{first, second} {
			buf := ring[offsetOf(place):][:BlockBytes]
			copy(buf, data)
			end := min(blockHeaderBytes+int(buf[25])+int(buf[26])<<8, BlockBytes)
			binary.LittleEndian.PutUint32(buf, checksum(offsetOf(place), buf[checksumBytes:end]))
		}
		dir := t.TempDir()
		put(t, dir, JournalName, ring)
		l := openLog(t, dir, Options{})
		at := commitLetters(t, l, "x")
		j, err := ReadJournal(dir, l.next)
		if all := contents(t, l.path(at.Segment)) + string(j.Unpacked); err != nil || !strings.HasSuffix(all, "x") {
			t.Fatalf("the commit is not at the end of %q (%v)", all, err)
		}
	})
}
