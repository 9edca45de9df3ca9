package store

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"
)

// The sample is a small store with every kind of record and file. There is one
// in testdata for each format. They are never made again: they stand for the
// cards that are out in the field.

func sampleSession() Session {
	return Session{
		Identity: Identity{
			ClientID: "historian", User: "ada", Family: "site", Note: "\x00\x01\x02", Expiry: 48 * time.Hour, Kind: 2, Proof: 1,
			Will: &Will{Content: Content{Topic: []byte("gone"), Payload: []byte("x"), Properties: []byte{1, 1}, QoS: 1, Retain: true}, Delay: time.Minute, Lifetime: time.Hour},
		},
		Presence: Presence{Address: "[::1]:4000", ConnectedAt: 1e6, DisconnectedAt: 2e6, KeepAlive: 60, Version: 5, CleanStart: true, WillArmed: true},
		Subscriptions: map[string]Subscription{
			"meter/#": {Filter: "meter/#", ID: 268_435_455, QoS: 2, RetainHandling: 2, NoLocal: true, RetainAsPublished: true, Upgrade: true},
		},
		Unreleased: map[uint16]struct{}{65535: {}},
	}
}

func sampleContent() Content {
	return Content{
		Topic: []byte("Küche/温度"), Payload: []byte{0, 0xff, '\n'}, Properties: []byte{1, 0},
		Received: 3e6, Expires: Time(100 * 365 * 24 * time.Hour), QoS: 2, Retain: true,
	}
}

const sampleReadings = 1500

func writeSample(t *testing.T, dir string) {
	b := openBench(t, dir)
	historian, spool, gone := b.add(sampleSession()), b.addNamed("spool"), b.addNamed("gone")
	b.retained["Küche/温度"] = &Retained{Content: sampleContent(), Publisher: "ada"}
	b.SaveRetained("Küche/温度", b.retained["Küche/温度"], 0)
	b.publish(sampleContent(), Terms{QoS: 2, Retain: true, SubIDs: []uint32{7, 300}}, historian)
	historian.Queue.Attach()
	for b.settle(); historian.Queue.Next(1) == nil; {
		b.settle()
	}
	historian.Queue.Sent()
	historian.Queue.Detach(nil)
	b.publishReadings(0, 8000, gone)
	b.publishReadings(0, sampleReadings, spool, gone)
	gone.Queue.Remove(DropPurged)
	b.drain(spool, 100)

	// What follows is only in the log, not in a checkpoint.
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
	b.kill()
	check(t, os.Remove(filepath.Join(dir, reserveFile)))
	check(t, os.Remove(filepath.Join(dir, lockFile)))
}

func checkSample(t *testing.T, dir string) {
	b := openBench(t, copyStore(t, dir))
	if len(b.losses) > 0 || len(b.clients) != 2 {
		t.Fatalf("losses %v, sessions %v", b.losses, b.clients)
	}
	if !slices.ContainsFunc(b.segments, func(s *segment) bool { return s.id.generation > 0 }) || len(b.upkeep.checkpoints) != 2 {
		t.Error("the sample lacks a compacted segment or a checkpoint")
	}
	historian, want := b.clients["historian"], sampleSession()
	if want.Queue = historian.Queue; !reflect.DeepEqual(*historian.Session, want) {
		t.Errorf("got session %+v, want %+v", *historian.Session, want)
	}
	if want := map[string]*Retained{"Küche/温度": {Content: sampleContent(), Publisher: "ada"}}; !reflect.DeepEqual(b.retained, want) {
		t.Errorf("got retained values %+v", b.retained)
	}
	historian.Queue.Peek(2, func(got []Peeked, err error) {
		if want := []Peeked{{sampleContent(), Terms{QoS: 2, Retain: true, SubIDs: []uint32{7, 300}}, 1}}; !reflect.DeepEqual(got, want) {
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
		dir := filepath.Join("testdata", fmt.Sprint("format-", format))
		if _, err := os.Stat(dir); format == Format && os.IsNotExist(err) {
			writeSample(t, dir)
			t.Fatalf("wrote the sample of a new format to %s: commit it", dir)
		}
		checkSample(t, dir)
	}
}

func TestWhatIsWrittenTodayOpensWhole(t *testing.T) {
	dir := t.TempDir()
	writeSample(t, dir)
	checkSample(t, dir)
}
