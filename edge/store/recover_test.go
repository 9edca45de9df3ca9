package store

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/wal"
)

var sampleDir = sampleOf(Format)

func logFiles(t testing.TB, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, logFolder, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no file matches %s (%v)", pattern, err)
	}
	return paths
}

func rewrite(t testing.TB, path string, edit func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, edit(data), fileMode))
}

var injuries = map[string]func(testing.TB, string){
	"a flipped bit": func(t testing.TB, path string) {
		rewrite(t, path, func(data []byte) []byte { data[len(data)/2] ^= 1; return data })
	},
	"zeros": func(t testing.TB, path string) {
		rewrite(t, path, func(data []byte) []byte { return make([]byte, len(data)) })
	},
	"half cut off": func(t testing.TB, path string) {
		rewrite(t, path, func(data []byte) []byte { return data[:len(data)/2] })
	},
	"emptied": func(t testing.TB, path string) { check(t, os.Truncate(path, 0)) },
	"deleted": func(t testing.TB, path string) { check(t, os.Remove(path)) },
}

// payloadsIn returns those of the messages in one file.
func payloadsIn(t testing.TB, path string) []string {
	src := source{path: path, fileBytes: math.MaxInt64}
	if filepath.Base(path) == wal.JournalName {
		in, err := Inspect(filepath.Join(path, "..", ".."))
		check(t, err)
		in.Close()
		src = source{unpacked: in.recovery.journal.Unpacked}
	}
	return payloadsOf(t, src)
}

func payloadsOf(t testing.TB, src source) (payloads []string) {
	_, err := new(scanner).scan(src, 0, func(m *storedMessage) bool {
		payloads = append(payloads, string(m.Payload))
		return true
	})
	check(t, err)
	return payloads
}

func TestDamageToAnyFileCostsOnlyWhatWasInIt(t *testing.T) {
	const count = 4000
	intact := t.TempDir()
	b := openBench(t, intact)
	b.publishReadings(0, count, b.addNamed("spool"))
	b.close()

	for _, file := range logFiles(t, intact, "*") {
		atRisk := payloadsIn(t, file)
		for name, injure := range injuries {
			t.Run(filepath.Base(file)+"/"+name, func(t *testing.T) {
				t.Parallel()
				dir := copyStore(t, intact)
				injure(t, filepath.Join(dir, logFolder, filepath.Base(file)))
				b := openBench(t, dir)
				b.publishReadings(count, count+1, b.clients["spool"])
				got := b.drain(b.clients["spool"], math.MaxInt)

				lost := 0
				for _, payload := range readings(0, count+1) {
					if len(got) > 0 && got[0] == payload {
						got = got[1:]
					} else if lost++; !slices.Contains(atRisk, payload) {
						t.Fatalf("%q was in another file, and is missing or out of order", payload)
					}
				}
				if lost > 0 && len(b.losses) == 0 {
					t.Errorf("%d messages were lost, and nothing reported", lost)
				}
				if counted := b.Stats().Drops[DropDamaged]; counted != uint64(lost) || len(got) > 0 || b.clients["spool"].Queue.Load() != (Load{}) {
					t.Errorf("%d lost, %d counted, %d extra, %v left", lost, counted, len(got), b.clients["spool"].Queue.Load())
				}
				b.close()
				if again := openBench(t, dir); len(again.losses) > 0 || again.clients["spool"].Queue.Load().Count > 0 {
					t.Errorf("the next start finds %v", again.losses)
				}
			})
		}
	}
}

func TestMessagesOutliveBothCheckpoints(t *testing.T) {
	dir := copyStore(t, sampleDir)
	for _, path := range logFiles(t, dir, checkpointPrefix+"*") {
		injuries["zeros"](t, path)
	}
	in, err := Inspect(dir)
	check(t, err)
	defer in.Close()
	var found []string
	check(t, in.Messages(func(m Queued) error {
		found = append(found, string(m.Payload))
		return nil
	}, func(int64) {}))
	if want := readings(100, sampleReadings+1); len(in.Losses) < 2 || !slices.Equal(found[max(0, len(found)-len(want)):], want) {
		t.Errorf("found %d messages, and losses %v", len(found), in.Losses)
	}
}

func TestBadBytesAreSetAsideWithinACap(t *testing.T) {
	dir := t.TempDir()
	b := openBench(t, dir)
	b.publishReadings(0, 6000, b.addNamed("spool"))
	b.close()
	for _, path := range logFiles(t, dir, "0*") {
		injuries["zeros"](t, path)
	}
	b = openBench(t, dir)
	b.drain(b.clients["spool"], math.MaxInt)
	if held := trimFolder(b.Store.dir.file(damagedFolder), math.MaxInt64); held == 0 || held > setAsideSegments*b.space.segmentBytes {
		t.Errorf("%d bytes were set aside", held)
	}
}

func TestBackupIsWholeWhileTheStoreMovesOn(t *testing.T) {
	t.Parallel()
	b := openBench(t, t.TempDir())
	spool := b.addNamed("spool")
	b.publishReadings(0, 3000, spool)
	b.drain(spool, 500)
	backup := b.Freeze()
	b.publishReadings(3000, 9000, spool)
	b.drain(spool, math.MaxInt)
	var archive bytes.Buffer
	check(t, backup.WriteTar(&archive))
	held := b.Stats().DiskBytes
	b.Thaw()
	if b.settle(); b.Stats().DiskBytes >= held {
		t.Error("nothing was reclaimed after the backup")
	}

	dir := t.TempDir()
	if damage, err := Restore(dir, bytes.NewReader(archive.Bytes()), false); err != nil || damage.Found() {
		t.Fatal(err, damage)
	}
	if _, err := Restore(dir, bytes.NewReader(archive.Bytes()), false); !errors.Is(err, ErrExists) {
		t.Errorf("restoring over a store: %v", err)
	}
	for _, size := range []int{0, 100, archive.Len() / 2, archive.Len() - 2048} {
		if _, err := Restore(dir, bytes.NewReader(archive.Bytes()[:size]), true); err == nil || !strings.Contains(err.Error(), "nothing was changed") {
			t.Errorf("restoring the first %d bytes: %v", size, err)
		}
	}
	restored := openBench(t, dir)
	wantPayloads(t, restored.drain(restored.clients["spool"], math.MaxInt), readings(500, 3000))
	if _, err := Restore(dir, &archive, true); !errors.Is(err, ErrLocked) || len(restored.losses) > 0 {
		t.Errorf("restoring under a running broker: %v; losses %v", err, restored.losses)
	}
}

// FuzzRecovery overwrites part of a file. The store must open, give back nothing
// that was not put in, and work.
func FuzzRecovery(f *testing.F) {
	for file := range len(logFiles(f, sampleDir, "*")) {
		f.Add(uint8(file), uint16(40*file), []byte{0, 0xff, 3}, file%2 == 0)
	}
	genuine := map[string]bool{string(sampleContent().Payload): true}
	for _, payload := range readings(0, 8000) {
		genuine[payload] = true
	}
	f.Fuzz(func(t *testing.T, file uint8, offset uint16, junk []byte, cut bool) {
		dir := copyStore(t, sampleDir)
		paths := logFiles(t, dir, "*")
		rewrite(t, paths[int(file)%len(paths)], func(data []byte) []byte {
			at := int(offset) % (len(data) + 1)
			if cut {
				return append(data[:at], junk...)
			}
			copy(data[at:], junk)
			return data
		})
		b := openBench(t, dir)
		for _, c := range b.clients {
			for _, payload := range b.drain(c, math.MaxInt) {
				if !genuine[payload] {
					t.Fatalf("delivered %q", payload)
				}
			}
		}
		b.publishReadings(0, 3, b.addNamed("new"))
		b.close()
		b = openBench(t, dir)
		wantPayloads(t, b.drain(b.clients["new"], math.MaxInt), readings(0, 3))
	})
}

// FuzzRecords stands for a frame whose checksum holds by chance.
func FuzzRecords(f *testing.F) {
	for _, path := range logFiles(f, sampleDir, "*") {
		_, err := new(wal.Reader).Scan(path, 0, -1, func(frame *wal.Frame) bool {
			if data, err := frame.Data(); err == nil && len(data) < 600 {
				f.Add(slices.Clone(data))
			}
			return true
		})
		check(f, err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var in summary
		im := newImage()
		if err := im.apply(data, 1, &in); err != nil && !errors.Is(err, errBadRecord) || len(in.spans) > maxSpans {
			t.Fatalf("%v, with %d spans", err, len(in.spans))
		}
		for id := range im.sessions {
			if id >= im.stamp.nextQueue && id != math.MaxUint64 {
				t.Fatalf("queue %d could be given out again", id)
			}
		}
	})
}

func TestAnInspectionCountsAnEmptiedSegment(t *testing.T) {
	dir := t.TempDir()
	b := openBench(t, dir)
	b.publishReadings(0, 4000, b.addNamed("spool"))
	b.close()
	count := func() int {
		in, err := Inspect(dir)
		check(t, err)
		defer in.Close()
		return in.Files
	}
	want := count()
	injuries["emptied"](t, logFiles(t, dir, "0*")[0])
	if got := count(); got != want {
		t.Errorf("%d files, want %d", got, want)
	}
}
