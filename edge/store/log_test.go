package store

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

// trickle commits each of the readings in [first, end) by itself.
func (b *bench) trickle(first, end int, to ...*client) {
	for n := first; n < end; n++ {
		b.publishReadings(n, n+1, to...)
	}
}

// pack empties the journal into the log.
func (b *bench) pack() {
	b.maintenance.checkpointsOwed = 1
	b.settle()
}

func TestPackingLeavesOutWhatNoLongerMatters(t *testing.T) {
	dir := t.TempDir()
	b := openBench(t, dir)
	quick, slow, gone := b.addNamed("quick"), b.addNamed("slow"), b.addNamed("gone")
	b.pack()
	b.trickle(0, 2, quick)
	b.trickle(2, 3, quick, slow)
	b.trickle(3, 4, gone)
	for _, state := range []string{"superseded", "current"} {
		b.retained["valve"] = &Retained{Content: Content{Topic: []byte("valve"), Payload: []byte(state), Expires: Forever}}
		b.SaveRetained("valve", b.retained["valve"], 0)
		b.settle()
	}
	wantPayloads(t, b.drain(quick, math.MaxInt), readings(0, 3))
	gone.Queue.Remove(DropPurged)
	b.pack()
	b.kill()

	segment := logFiles(t, dir, "0*")[0]
	wantPayloads(t, payloadsIn(t, segment), readings(2, 3))
	if data, err := os.ReadFile(segment); err != nil || strings.Contains(string(data), "superseded") || !strings.Contains(string(data), "current") {
		t.Errorf("the log should have only the last retained value: %q (%v)", data, err)
	}
	for _, checkpoint := range logFiles(t, dir, checkpointPrefix+"*") {
		check(t, os.Remove(checkpoint)) // So that the packed frame is replayed.
	}
	b = openBench(t, dir)
	wantPayloads(t, b.drain(b.clients["slow"], math.MaxInt), readings(2, 3))
	if got := b.drain(b.clients["quick"], math.MaxInt); len(got) > 0 || len(b.clients) != 2 || string(b.retained["valve"].Payload) != "current" {
		t.Errorf("got %q, sessions %v and %v", got, b.clients, b.retained)
	}
}

func TestAReadIsWholeAcrossPacking(t *testing.T) {
	b := openBench(t, t.TempDir())
	spool := b.addNamed("spool")
	var got []string
	for n := 0; n < 600; n += 6 {
		b.trickle(n, n+6, spool)
		got = append(got, b.drain(spool, 5)...)
	}
	wantPayloads(t, append(got, b.drain(spool, math.MaxInt)...), readings(0, 600))
}

func TestDamageToABlockOfTheJournalCostsAtMostItsCommit(t *testing.T) {
	const count = 25 // The ring has wrapped, and holds commits of two generations.
	intact := t.TempDir()
	b := openBench(t, intact)
	b.trickle(0, count, b.addNamed("spool"))
	b.kill()
	costly := 0
	for block := range int(b.space.journalBytes() / wal.BlockBytes) {
		dir := copyStore(t, intact)
		rewrite(t, logFiles(t, dir, wal.JournalName)[0], func(data []byte) []byte { data[block*wal.BlockBytes+9] ^= 1; return data })
		first := openBench(t, dir)
		first.kill() // Before it can record anything, so the next start must find the loss too.
		b := openBench(t, dir)
		lost := count - len(b.drain(b.clients["spool"], math.MaxInt))
		if lost > 1 || first.recordsLost != (lost > 0) || b.recordsLost != (lost > 0) || (len(b.losses) > 0) != (lost > 0) {
			t.Errorf("block %d cost %d messages; the starts reported %v and %v", block, lost, first.losses, b.losses)
		}
		costly += lost
		b.close()
		if again := openBench(t, dir); len(again.losses) > 0 {
			t.Errorf("block %d: a later start still finds %v", block, again.losses)
		}
	}
	if costly == 0 {
		t.Error("no block held a message")
	}
}

func TestRecordsAreLostOnlyToDamageThatIsReplayed(t *testing.T) {
	intact := t.TempDir()
	b := openBench(t, intact)
	spool := b.addNamed("spool")
	b.publishReadings(0, 6000, spool)
	b.pack()
	b.publishReadings(6000, 7000, spool)
	b.kill()
	segments, checkpoints := logFiles(t, intact, "0*"), logFiles(t, intact, checkpointPrefix+"*")
	segments = slices.DeleteFunc(segments, func(path string) bool { return len(payloadsIn(t, path)) == 0 })
	for _, c := range []struct {
		victims []string
		lost    bool
	}{
		{segments[:1], false}, {checkpoints[:1], false}, {checkpoints[1:], false},
		{checkpoints, false}, // The log is whole from its start.
		{segments[len(segments)-1:], true}, {append(segments[:1:1], checkpoints...), true},
	} {
		dir := copyStore(t, intact)
		for _, victim := range c.victims {
			injuries["zeros"](t, filepath.Join(dir, logFolder, filepath.Base(victim)))
		}
		if b := openBench(t, dir); b.recordsLost != c.lost || (len(b.losses) > 0) != c.lost {
			t.Errorf("damage to %v: records lost: %t, %v", c.victims, b.recordsLost, b.losses)
		}
	}
}

func TestSessionsMayChangeWhileACheckpointIsWritten(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	b := openBench(t, dir)
	var made int
	add := func() {
		made++
		filter := fmt.Sprint(strings.Repeat("long/", 200), made)
		b.add(Session{Identity: Identity{ClientID: fmt.Sprint(made)}, Subscriptions: map[string]Subscription{filter: {Filter: filter}}})
	}
	for range 500 {
		add()
	}
	b.settle()
	b.maintenance.checkpointsOwed = 1
	turns := 0
	for before := b.stats.Checkpoints; b.stats.Checkpoints == before; turns++ {
		b.turn()
		ids := slices.Sorted(maps.Keys(b.clients))
		for range 10 {
			c := b.clients[ids[random.IntN(len(ids))]]
			switch filter := fmt.Sprint(random.IntN(2)); {
			case c == nil:
			case random.IntN(5) == 0:
				c.Queue.Remove(DropPurged)
				delete(b.clients, c.ClientID)
				add()
			case c.Subscriptions[filter].Filter != "":
				delete(c.Subscriptions, filter)
				c.Queue.SaveUnsubscribe(filter, b.now)
			default:
				c.Subscriptions[filter] = Subscription{Filter: filter}
				c.Queue.SaveSubscription(c.Subscriptions[filter], b.now)
				b.publish(Content{Topic: []byte(filter), Expires: Forever}, DeliveryOptions{QoS: 1}, c)
			}
		}
	}
	b.Flush()
	b.turn()
	b.kill()

	after := openBench(t, dir)
	if turns < 8 || len(after.clients) != len(b.clients) || len(after.losses) > 0 {
		t.Fatalf("after %d turns: %d sessions of %d, and losses %v", turns, len(after.clients), len(b.clients), after.losses)
	}
	for id, want := range b.clients {
		if got := after.clients[id]; !reflect.DeepEqual(got.Subscriptions, want.Subscriptions) || got.Queue.Load() != want.Queue.Load() {
			t.Errorf("session %s has %d subscriptions and %v, want %d and %v", id, len(got.Subscriptions), got.Queue.Load(), len(want.Subscriptions), want.Queue.Load())
		}
	}
}

func TestDamageToWhatIsConsumedIsNoLoss(t *testing.T) {
	intact := t.TempDir()
	b := openBench(t, intact)
	spool := b.addNamed("spool")
	b.trickle(0, 40, spool)
	b.drain(spool, math.MaxInt)
	b.close()
	for name, injure := range injuries {
		dir := copyStore(t, intact)
		injure(t, logFiles(t, dir, "0*")[0])
		if damage, err := Restore(t.TempDir(), backUp(t, dir), false); err != nil || len(damage.Losses) > 0 || !damage.Found() {
			t.Errorf("%s: a restore finds %+v (%v)", name, damage, err)
		}
		if b := openBench(t, dir); len(b.losses) > 0 || b.clients["spool"] == nil {
			t.Errorf("%s: a start finds %v", name, b.losses)
		}
	}
}

func TestAPeekThatIsCutShortSkipsNothing(t *testing.T) {
	b := openBench(t, t.TempDir())
	b.Configure(Config{FlushInterval: time.Second, MaxSize: 64 << 20})
	spool := b.addNamed("spool")
	large := Content{Payload: make([]byte, peekBytesMax), Expires: Forever}
	small := Content{Payload: []byte("x"), Expires: Forever}
	b.publish(large, DeliveryOptions{QoS: 1}, spool)
	b.publish(small, DeliveryOptions{QoS: 1}, spool)
	b.Publish(&AppendRequest{Content: small, Recipients: []Recipient{{Queue: spool.Queue}}})
	b.settle()
	var got []Seq
	for from, pages := Seq(0), 0; pages < 3; pages++ {
		spool.Queue.Peek(from, 10, func(page []Peeked, err error) {
			check(t, err)
			for _, m := range page {
				got, from = append(got, m.Seq), m.Seq+1
			}
		})
		b.settle()
	}
	if !slices.Equal(got, []Seq{1, 2, 3}) {
		t.Errorf("the pages hold messages %v", got)
	}
}
