package wal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/limpet-mqtt/limpet/wal/waltest"
)

const smallSegmentBytes = 300

// workload fills and wraps a ring of four blocks, packs it for each reason, and
// has plain rolls, a roll on a segment's first frame, and two in a row.
var workload = []int{50, 50, 20, 20, 20, 200, 200, 50, 400, 400, 400, 50, 50, 200, 50}

// ledger is a log on a simulated disk, with what has been promised about it.
type ledger struct {
	t        failer
	root     string
	disk     *waltest.Disk
	log      *Log
	durable  []byte   // The commits, end to end.
	doubtful [][]byte // Attempts at the next that failed or are under way.
	attempts uint64
}

// newLedger takes over the tree at root, whose log holds durable.
func newLedger(t failer, root string, durable []byte) *ledger {
	check(t, os.MkdirAll(root, dirMode))
	disk, err := waltest.New(root)
	check(t, err)
	return &ledger{t: t, root: root, disk: disk, durable: slices.Clone(durable)}
}

func logDir(root string) string { return filepath.Join(root, "data", "log") }

func (g *ledger) open() (err error) {
	g.log, err = recoverLog(logDir(g.root), Options{SegmentBytes: smallSegmentBytes, Disk: g.disk})
	if err == nil {
		g.log.SetJournalBytes(4 * BlockBytes)
	}
	return err
}

func (g *ledger) close() {
	if g.log != nil {
		check(g.t, g.log.Close())
	}
	g.disk.Close()
}

func (g *ledger) commit(size int) error {
	g.attempts++
	data := noise(g.attempts, size)
	g.doubtful = append(g.doubtful, data)
	if _, err := g.log.Commit(g.attempts, data); err != nil {
		return err
	}
	g.durable, g.doubtful = append(g.durable, data...), nil
	return nil
}

// audit checks that the opened log holds what was promised, and returns all it holds.
func (g *ledger) audit() (found []byte, err error) {
	frames := readLog(g.t, g.log.dir)
	for _, frame := range frames {
		found = append(found, frame.data...)
	}
	_, next := g.log.Tail()
	journal, err := ReadJournal(g.log.dir, next)
	check(g.t, err)
	found = append(found, journal.Unpacked...)
	extra, ok := bytes.CutPrefix(found, g.durable)
	ok = ok && (len(extra) == 0 || slices.ContainsFunc(g.doubtful, func(data []byte) bool { return bytes.Equal(data, extra) }))
	if !ok || next != uint64(len(frames))+1 || journal.Lost || journal.Damage != nil {
		return nil, fmt.Errorf("found %d bytes, want %d; frames %v, then %d; journal lost: %t, %v",
			len(found), len(g.durable), frames, next, journal.Lost, journal.Damage)
	}
	return found, nil
}

// cut simulates a power cut now, and checks that the log recovers and works.
// With depth above 1 it also cuts the power at each sync of the recovery.
func (g *ledger) cut(seed uint64, depth int) error {
	root := g.root + "-cut"
	check(g.t, g.disk.Crash(root, seed))
	after := newLedger(g.t, root, g.durable)
	defer func() {
		after.close()
		check(g.t, os.RemoveAll(root))
	}()
	after.doubtful, after.attempts = g.doubtful, g.attempts
	if depth > 1 {
		after.disk.BeforeSync(func(s waltest.Sync) error { return after.cut(seed+uint64(s.Number), depth-1) })
	}
	if err := after.open(); err != nil {
		return err
	}
	found, err := after.audit()
	if err != nil {
		return fmt.Errorf("seed %d: %w", seed, err)
	}
	after.durable, after.doubtful = found, nil
	if err := after.commit(20); err != nil {
		return err
	}
	_, err = after.audit()
	return err
}

// runWithCuts runs the workload with power cuts at every sync and at the end.
// The syncs for which fault returns an error suffer it.
func runWithCuts(t *testing.T, cuts, depth int, fault func(waltest.Sync) error) (syncs int, broken error) {
	g := newLedger(t, filepath.Join(t.TempDir(), "root"), nil)
	defer g.close()
	var seed uint64
	cut := func() {
		for i := 0; i < cuts && broken == nil; i++ {
			seed++
			broken = g.cut(seed, depth)
		}
	}
	g.disk.BeforeSync(func(s waltest.Sync) error { cut(); return fault(s) })
	retry := func(step func() error) {
		if err := step(); errors.Is(err, syscall.EIO) {
			cut()
			check(t, step())
		} else {
			check(t, err)
		}
	}
	retry(g.open)
	for _, size := range workload {
		// The second try is small, so that a roll is undone and not made again.
		retry(func() error { defer func() { size = 10 }(); return g.commit(size) })
	}
	cut()
	return g.disk.Syncs(), broken
}

func noFault(waltest.Sync) error { return nil }

func TestPowerCutAtEverySync(t *testing.T) {
	t.Parallel()
	_, broken := runWithCuts(t, 8, 1, noFault)
	check(t, broken)
}

func TestPowerCutDuringRecovery(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	_, broken := runWithCuts(t, 3, 2, noFault)
	check(t, broken)
}

func TestPowerCutsAroundEveryFailedSync(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	syncs, _ := runWithCuts(t, 0, 1, noFault)
	for failing := 1; failing <= syncs; failing++ {
		_, broken := runWithCuts(t, 1, 1, func(s waltest.Sync) error {
			if s.Number == failing {
				return syscall.EIO
			}
			return nil
		})
		if broken != nil {
			t.Errorf("sync %d failed: %v", failing, broken)
		}
	}
}

func TestPowerCutsExposeMissingSyncs(t *testing.T) {
	for _, dirs := range []bool{false, true} {
		_, broken := runWithCuts(t, 4, 1, func(s waltest.Sync) error {
			if s.Dir == dirs && s.Number > 8 {
				return waltest.ErrSkip
			}
			return nil
		})
		if broken == nil {
			t.Errorf("nothing was lost without syncs (of directories: %t)", dirs)
		}
	}
}

// After a kill, the page cache holds frames and names that the disk does not.
func TestOpenSyncsWhatAKilledProcessLeft(t *testing.T) {
	dir := t.TempDir()
	disk := simulate(t, dir)
	want := fill(t, openLog(t, dir, Options{}), 10, 10)

	openLog(t, dir, Options{Disk: disk})
	after := t.TempDir()
	check(t, disk.Synced(after))
	wantLog(t, after, want)
}

func TestFailedFrameIsCutAtOnce(t *testing.T) {
	for name, size := range map[string]int{"within a segment": 10, "at a roll": 400} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			disk := simulate(t, dir)
			l := openLog(t, dir, Options{SegmentBytes: smallSegmentBytes, Disk: disk})
			want := fill(t, l, 10)
			disk.Fail(syscall.EIO)
			for range 3 {
				if _, err := l.Append(0, noise(0, size)); !errors.Is(err, syscall.EIO) {
					t.Fatalf("got %v", err)
				}
				wantTail(t, l, 1, 2)
				wantLog(t, dir, want)
			}
			disk.Fail(nil)
			wantLog(t, dir, append(want, fill(t, l, 20, 400, 20)...))
		})
	}
}
