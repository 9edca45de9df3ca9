package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// The sample is a small store with every kind of record and file. There is one
// in testdata for each format. They are never made again: they stand for the
// cards that are out in the field.

func sampleSession(format int) Session {
	s := Session{
		Identity: Identity{
			ClientID: "historian", User: "ada", Family: "site", Note: "\x00\x01\x02", Expiry: 48 * time.Hour, Kind: 2, AuthMethod: 1,
			Will: &Will{Content: Content{Topic: []byte("gone"), Payload: []byte("x"), Properties: []byte{1, 1}, QoS: 1, Retain: true}, Delay: time.Minute, Lifetime: time.Hour},
		},
		Presence: Presence{Address: "[::1]:4000", ConnectedAt: 1e6, DisconnectedAt: 2e6, KeepAlive: 60, Version: 5, CleanStart: true, WillArmed: true},
		Subscriptions: map[string]Subscription{
			"meter/#": {Filter: "meter/#", ID: 268_435_455, QoS: 2, RetainHandling: 2, NoLocal: true, RetainAsPublished: true, Upgrade: true},
		},
		Unreleased: map[uint16]struct{}{65535: {}},
	}
	if format >= 2 {
		s.Listener, s.Resubscribe, s.GraceUntil = "lan", true, 4e6
	}
	return s
}

func sampleContent() Content {
	return Content{
		Topic: []byte("Küche/温度"), Payload: []byte{0, 0xff, '\n'}, Properties: []byte{1, 0},
		Received: 3e6, Expires: Time(100 * 365 * 24 * time.Hour), QoS: 2, Retain: true,
	}
}

func sampleMessage(format int) Content {
	c := sampleContent()
	if format >= 2 {
		c.Waited, c.Stamped = time.Minute, true
	}
	return c
}

func sampleRetained(format int) *Retained {
	r := &Retained{Content: sampleContent(), Publisher: "ada"}
	if format >= 2 {
		r.Author = &Author{Listener: "lan", User: "ada", AuthMethod: 1}
	}
	return r
}

func sampleAlarms() []Alarm {
	return []Alarm{{Name: "storage/damage", Since: time.Unix(1_800_000_000, 0).UTC(), Subjects: []string{"journal"}}}
}

func sampleWill() *Identity { return &Identity{ClientID: "plug", Will: sampleSession(1).Will} }

const sampleReadings = 1500

func sampleOf(format int) string { return filepath.Join("testdata", fmt.Sprint("format-", format)) }

func writeSample(t *testing.T, dir string) {
	b := openBench(t, dir)
	historian, spool, gone := b.add(sampleSession(Format)), b.addNamed("spool"), b.addNamed("gone")
	b.retained["Küche/温度"] = sampleRetained(Format)
	b.KeepWill(*sampleWill())
	b.SaveRetained("Küche/温度", b.retained["Küche/温度"], 0)
	b.publish(sampleMessage(Format), DeliveryOptions{QoS: 2, Retain: true, SubIDs: []uint32{7, 300}}, historian)
	historian.Queue.Attach()
	for b.settle(); historian.Queue.Next(1) == nil; {
		b.settle()
	}
	historian.Queue.Sent()
	historian.Queue.Detach()
	b.publishReadings(0, 8000, gone)
	b.publishReadings(0, sampleReadings, spool, gone)
	gone.Queue.Remove(DropPurged)
	b.drain(spool, 100)

	// What follows is only in the log and the journal, not in a checkpoint.
	b.SaveAlarms(sampleAlarms(), 0)
	historian.Queue.CountDrop(DropDamaged, 3)
	brief := b.addNamed("brief")
	historian.Queue.SaveSubscription(Subscription{Filter: "brief"}, 0)
	historian.Queue.SaveReceive(9, 0)
	b.SaveRetained("brief", &Retained{Content: Content{Topic: []byte("brief"), Payload: []byte("x")}}, 0)
	b.settle()
	historian.Queue.SaveUnsubscribe("brief", 0)
	historian.Queue.SaveRelease(9, 0)
	b.SaveRetained("brief", nil, 0)
	brief.Queue.Remove(DropPurged)
	b.publishReadings(sampleReadings, sampleReadings+1, spool)
	if len(payloadsOf(t, source{unpacked: b.unpacked()})) == 0 {
		t.Fatal("the sample has no message in its journal")
	}
	b.kill()
	check(t, os.Remove(filepath.Join(dir, reserveFile)))
	check(t, os.Remove(filepath.Join(dir, lockFile)))
}

// checkSample takes a store that began as the sample of a format.
func checkSample(t *testing.T, dir string, format int) {
	b := openBench(t, copyStore(t, dir))
	if len(b.losses) > 0 || len(b.clients) != 2 {
		t.Fatalf("losses %v, sessions %v", b.losses, b.clients)
	}
	if !slices.ContainsFunc(b.segments, func(s *segment) bool { return s.id.generation > 0 }) || len(b.maintenance.checkpoints) != 2 {
		t.Error("the sample lacks a compacted segment or a checkpoint")
	}
	historian, want := b.clients["historian"], sampleSession(format)
	if want.Queue = historian.Queue; !reflect.DeepEqual(*historian.Session, want) {
		t.Errorf("got session %+v, want %+v", *historian.Session, want)
	}
	if want := map[string]*Retained{"Küche/温度": sampleRetained(format)}; !reflect.DeepEqual(b.retained, want) {
		t.Errorf("got retained values %+v", b.retained)
	}
	if l := &b.ledger; format >= 2 && (!reflect.DeepEqual(l.alarms, sampleAlarms()) || !reflect.DeepEqual(l.wills["plug"], sampleWill()) ||
		l.totals != Drops{DropPurged: 8000 + sampleReadings, DropDamaged: 3} || historian.Queue.Drops() != Drops{DropDamaged: 3} || len(l.eras) < 2) {
		t.Errorf("got the ledger %+v, and drops %v", l, historian.Queue.Drops())
	}
	historian.Queue.Peek(0, 2, func(got []Peeked, err error) {
		if want := []Peeked{{sampleMessage(format), DeliveryOptions{QoS: 2, Retain: true, SubIDs: []uint32{7, 300}}, 1}}; !reflect.DeepEqual(got, want) {
			t.Errorf("got queue %+v (%v)", got, err)
		}
	})
	historian.Queue.Attach()
	b.settle()
	if e := historian.Queue.Next(1); e == nil || e.PacketID != 1 || !e.Dup || e.Released {
		t.Errorf("the message in flight came back as %+v", e)
	}
	wantPayloads(t, b.drain(b.clients["spool"], math.MaxInt), readings(100, sampleReadings+1))
}

func TestEveryFormatOpensWhole(t *testing.T) {
	for format := 1; format <= Format; format++ {
		dir := sampleOf(format)
		if _, err := os.Stat(dir); format == Format && os.IsNotExist(err) {
			writeSample(t, dir)
			t.Fatalf("wrote the sample of a new format to %s: commit it", dir)
		}
		checkSample(t, dir, format)
	}
}

func TestWhatIsWrittenTodayOpensWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeSample(t, dir)
	checkSample(t, dir, Format)
}

func TestNoFlippedBitInTheFormatFileStopsAStart(t *testing.T) {
	t.Parallel()
	for version := 1; version <= Format; version++ {
		dir, text := copyStore(t, sampleOf(version)), formatText(version)
		for bit := range 8 * len(text) {
			flipped := []byte(text)
			flipped[bit/8] ^= 1 << (bit % 8)
			check(t, os.WriteFile(filepath.Join(dir, formatFile), flipped, fileMode))
			if found, err := directory(dir).readFormat(); err != nil || found != (format{version: version, damaged: true}) {
				t.Errorf("%q was read as %+v (%v)", flipped, found, err)
			}
		}
		checkSample(t, dir, version)
	}
	dir := copyStore(t, sampleOf(Format))
	check(t, directory(dir).writeFormat(Format+1, waltest.NoSync{}))
	if _, err := directory(dir).readFormat(); !errors.Is(err, errLaterFormat) {
		t.Errorf("the next format: %v", err)
	}
}

// cutAtEverySync runs work on a copy of a store. At each sync, and at the end, it
// gives inspect several of the states that a power cut could leave, but for those
// that it has seen. fault decides which syncs fail.
func cutAtEverySync(t *testing.T, store string, fault func(waltest.Sync) error, work func(string, *waltest.Disk), inspect func(string)) {
	dir := copyStore(t, store)
	disk, err := waltest.New(dir)
	check(t, err)
	defer disk.Close()
	var seed uint64
	seen := map[[sha256.Size]byte]bool{}
	cut := func() {
		for range 4 {
			after := t.TempDir()
			seed++
			check(t, disk.Crash(after, seed))
			if state := digest(t, after); !seen[state] {
				seen[state] = true
				inspect(after)
			}
		}
	}
	disk.BeforeSync(func(s waltest.Sync) error { cut(); return fault(s) })
	work(dir, disk)
	clear(seen) // More is expected once the work is done.
	cut()
}

// digest sums up the names and contents of all under dir.
func digest(t *testing.T, dir string) [sha256.Size]byte {
	sum, files := sha256.New(), os.DirFS(dir)
	check(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = fs.ReadFile(files, name)
		}
		fmt.Fprintln(sum, name, entry.IsDir(), len(data))
		sum.Write(data)
		return err
	}))
	return [sha256.Size]byte(sum.Sum(nil))
}

func TestMigrationSurvivesACutAtEveryStep(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	for name, full := range map[string]func(waltest.Sync) bool{
		"with room":                   func(waltest.Sync) bool { return false },
		"no room for the journal":     func(s waltest.Sync) bool { return filepath.Base(s.Path) == ".journal.tmp" && s.Number < 8 },
		"no room for the format file": func(s waltest.Sync) bool { return filepath.Base(s.Path) == ".format.tmp" && s.Number < 8 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cutAtEverySync(t, sampleOf(1), func(s waltest.Sync) error {
				if full(s) {
					return syscall.ENOSPC
				}
				return nil
			}, func(dir string, disk *waltest.Disk) {
				b := openBenchOn(t, dir, disk)
				b.settle()
				b.close()
				if found, err := b.Store.dir.readFormat(); err != nil || !found.current() {
					t.Errorf("it ended as %+v (%v)", found, err)
				}
			}, func(dir string) { checkSample(t, dir, 1) })
		})
	}
}

func backUp(t *testing.T, dir string) *bytes.Buffer {
	in, err := Inspect(dir)
	check(t, err)
	defer in.Close()
	var archive bytes.Buffer
	check(t, in.Backup().WriteTar(&archive))
	return &archive
}

func TestABackupOfEveryFormatRestoresOverEveryOther(t *testing.T) {
	t.Parallel()
	for format := 1; format <= Format; format++ {
		for old := 1; old <= Format; old++ {
			dir := copyStore(t, sampleOf(old))
			if damage, err := Restore(dir, backUp(t, sampleOf(format)), true); err != nil || damage.Found() {
				t.Fatalf("format %d over %d: %v, %v", format, old, err, damage)
			}
			checkSample(t, dir, format)
		}
	}
}

func TestACutDuringARestoreLeavesTheOldStoreOrTheNew(t *testing.T) {
	t.Parallel()
	old := t.TempDir()
	b := openBench(t, old)
	b.trickle(0, 20, b.addNamed("old"))
	b.kill()
	var replaced bool
	cutAtEverySync(t, old, func(waltest.Sync) error { return nil }, func(dir string, disk *waltest.Disk) {
		check(t, directory(dir).replace(disk, func(staging directory) error { return staging.extract(backUp(t, sampleOf(1))) }))
		replaced = true
	}, func(dir string) {
		if b := openBench(t, copyStore(t, dir)); b.clients["old"] == nil || replaced || len(b.losses) > 0 {
			checkSample(t, dir, 1)
		} else {
			wantPayloads(t, b.drain(b.clients["old"], math.MaxInt), readings(0, 20))
		}
	})
}

func TestAStoreWithoutItsFormatFileKeepsItsFormat(t *testing.T) {
	for version := 1; version <= Format; version++ {
		dir := copyStore(t, sampleOf(version))
		check(t, os.Remove(filepath.Join(dir, formatFile)))
		archive := backUp(t, dir)
		if !bytes.Contains(archive.Bytes(), []byte(formatText(version))) {
			t.Errorf("the backup is not of format %d", version)
		}
		if damage, err := CopyTar(io.Discard, archive); err != nil || len(damage.Harmless) != 1 || len(damage.Losses) > 0 {
			t.Errorf("format %d: %+v (%v)", version, damage, err)
		}
		checkSample(t, dir, version)
	}
}
