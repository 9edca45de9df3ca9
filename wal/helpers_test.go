package wal

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// recoverLog opens a log as an owner does. It packs commits by joining them.
func recoverLog(dir string, o Options) (_ *Log, err error) {
	if o.Disk == nil {
		o.Disk = waltest.NoSync{}
	}
	o.SegmentBytes = cmp.Or(o.SegmentBytes, 512<<10)
	o.Pack = func(unpacked, data []byte) []byte { return slices.Concat(unpacked, data) }
	segments, _ := filepath.Glob(filepath.Join(dir, "0*[0-9]"))
	var next uint64
	for i := len(segments) - 1; i >= 0 && next == 0; i-- {
		_, _ = new(Reader).Scan(segments[i], 0, -1, func(f *Frame) bool {
			if _, err := f.Data(); err == nil {
				next = f.Index + 1
			}
			return true
		})
	}
	if o.Journal, err = ReadJournal(dir, next); err != nil {
		return nil, err
	}
	return Open(dir, o)
}

func openLog(t *testing.T, dir string, o Options) *Log {
	t.Helper()
	l, err := recoverLog(dir, o)
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func openWithRing(t *testing.T, dir string, blocks int) *Log {
	t.Helper()
	l := openLog(t, dir, Options{})
	l.SetJournalBytes(blocks * BlockBytes)
	return l
}

func simulate(t *testing.T, root string) *waltest.Disk {
	t.Helper()
	disk, err := waltest.New(root)
	check(t, err)
	t.Cleanup(disk.Close)
	return disk
}

// noise returns n bytes that do not compress.
func noise(seed uint64, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

// readings returns n sensor readings of 200 bytes each.
func readings(n int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	data := make([]byte, 0, 200*n)
	for i := range n {
		data = fmt.Appendf(data, `{"device":"greenhouse-%03d","seq":%07d,"time":%d,"temperature_c":%.2f,"humidity_percent":%.1f,`+
			`"pressure_hpa":%.1f,"battery_mv":%d,"rssi_dbm":%d,"status":"ok","firmware":"2.4.11"}`,
			random.IntN(200), i, 1_800_000_000_000+int64(i*250+random.IntN(50)), 15+10*random.Float64(), 40+30*random.Float64(),
			1000+20*random.Float64(), 3000+random.IntN(300), -50-random.IntN(40))
		data = data[:200*(i+1)]
	}
	return data
}

// record is a frame as a test sees it.
type record struct {
	index, mark uint64
	data        []byte
}

func (r record) String() string { return fmt.Sprintf("#%d/%d(%d B)", r.index, r.mark, len(r.data)) }

func sameRecords(a, b []record) bool {
	return slices.EqualFunc(a, b, func(x, y record) bool {
		return x.index == y.index && x.mark == y.mark && bytes.Equal(x.data, y.data)
	})
}

// fill appends a frame of noise for each size.
func fill(t failer, l *Log, sizes ...int) (written []record) {
	t.Helper()
	for _, size := range sizes {
		segment, index := l.Tail()
		r := record{index, index * 10, noise(index, size)}
		at, err := l.Append(r.mark, r.data)
		check(t, err)
		if at.Segment != segment || at.Index != index {
			t.Fatalf("the frame went to %+v, but Tail promised segment %d, index %d", at, segment, index)
		}
		written = append(written, r)
	}
	return written
}

func readFile(t failer, path string) (found []record, damage []Damage) {
	t.Helper()
	damage, err := new(Reader).Scan(path, 0, -1, func(f *Frame) bool {
		if data, err := f.Data(); err == nil {
			found = append(found, record{f.Index, f.Mark, bytes.Clone(data)})
		}
		return true
	})
	check(t, err)
	return found, damage
}

func segmentsIn(t failer, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "0*[0-9]"))
	check(t, err)
	return paths
}

// readLog returns all the frames of a log that must have no damage.
func readLog(t failer, dir string) (found []record) {
	t.Helper()
	for _, path := range segmentsIn(t, dir) {
		records, damage := readFile(t, path)
		if damage != nil {
			t.Fatalf("damage: %+v", damage)
		}
		found = append(found, records...)
	}
	return found
}

func wantLog(t failer, dir string, want []record) {
	t.Helper()
	if got := readLog(t, dir); !sameRecords(got, want) {
		t.Fatalf("the log holds %v, want %v", got, want)
	}
}

func wantTail(t failer, l *Log, segment, next uint64) {
	t.Helper()
	if gotSegment, gotNext := l.Tail(); gotSegment != segment || gotNext != next {
		t.Fatalf("the tail is segment %d, index %d; want %d, %d", gotSegment, gotNext, segment, next)
	}
}

// layOut returns a file of the records, and the offsets of their starts and its end.
func layOut(t failer, records []record) (file []byte, offsets []int) {
	t.Helper()
	var e encoder
	for _, r := range records {
		frame, err := e.encode(int64(len(file)), r.index, r.mark, r.data)
		check(t, err)
		offsets = append(offsets, len(file))
		file = append(file, frame...)
	}
	return file, append(offsets, len(file))
}

func put(t failer, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, data, fileMode))
	return path
}

// childDirEnv marks a test that runs in a process of its own, and gives it a directory.
const childDirEnv = "LIMPET_WAL_TEST_DIR"

// runChild runs the current test again in a new process, under wrapper if given.
func runChild(t *testing.T, dir string, wrapper ...string) {
	t.Helper()
	args := slices.Concat(wrapper, []string{os.Args[0], "-test.v", "-test.run=^" + t.Name() + "$"})
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), childDirEnv+"="+dir, "GORACE=atexit_sleep_ms=0")
	if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
		t.Fatalf("%v\n%s", err, out)
	}
}

// isolated runs body in a new process, whose heap and limits are its alone.
func isolated(t *testing.T, body func(dir string)) {
	t.Helper()
	if dir := os.Getenv(childDirEnv); dir != "" {
		body(dir)
	} else {
		runChild(t, t.TempDir())
	}
}
