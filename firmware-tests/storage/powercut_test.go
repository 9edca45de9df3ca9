package storage

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// LIMPET_POWER_CUTS is shared among LIMPET_LANES gateways, each with its own disk.
func TestPowerCuts(t *testing.T) {
	t.Parallel()
	cuts, lanes := numberFromEnv(t, "LIMPET_POWER_CUTS", 20), max(1, numberFromEnv(t, "LIMPET_LANES", 1))
	var all tally
	var running sync.WaitGroup
	for lane := range lanes {
		running.Go(func() { // Not t.Parallel, which runs only one for each CPU.
			t.Run(fmt.Sprint("lane", lane), func(t *testing.T) { newOrdeal(t, "sync").endure((cuts+lane)/lanes, &all) })
		})
	}
	running.Wait()
	t.Logf("%d cuts, %d of them during a start; %d messages acknowledged; %d checkpoints and %d compacted segments seen",
		all.cuts.Load(), all.cutStarts.Load(), all.published.Load(), all.checkpoints.Load(), all.compacted.Load())
}

// tally adds up the lanes that have kept every promise.
type tally struct{ cuts, cutStarts, published, checkpoints, compacted atomic.Int64 }

func (o *ordeal) endure(cuts int, all *tally) {
	for o.cuts < cuts || !o.coveredMaintenance() && o.cuts < cuts+500 {
		if err := o.round(); err != nil {
			o.t.Fatalf("after %d cuts: %v", o.cuts, err)
		}
		if o.cuts%500 == 0 {
			o.t.Logf("%d cuts so far", o.cuts)
		}
	}
	o.start()
	rig.Check(o.t, errors.Join(o.verifyRegisters(), o.catchUp()))
	o.gateway.Stop()

	if !o.coveredMaintenance() {
		o.t.Error("the load never brought about a checkpoint and a compaction")
	}
	// Nothing here damages synced data, so there is no loss to warn of.
	for line := range strings.Lines(o.gateway.Log()) {
		if strings.Contains(line, "ERROR") && !strings.Contains(line, "storage/filling") || strings.Contains(line, "damage") {
			o.t.Fatalf("the gateway logged: %s", line)
		}
	}
	all.cuts.Add(int64(o.cuts))
	all.cutStarts.Add(int64(o.cutStarts))
	all.published.Add(o.published())
	all.checkpoints.Add(int64(len(o.checkpoints)))
	all.compacted.Add(int64(len(o.compacted)))
}

// The same ordeal must be too much for a broker that acknowledges first.
func TestPowerCutsExposeEarlyAcknowledgements(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, "async")
	var err error
	for err == nil && o.cuts < 100 {
		err = o.round()
	}
	if !errors.As(err, new(violation)) {
		t.Errorf("no loss was noticed in %d cuts: %v", o.cuts, err)
	}
	t.Logf("after %d cuts: %v", o.cuts, err)
}

func numberFromEnv(t *testing.T, name string, otherwise int) int {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

// ordeal is a gateway with a small store under mixed load, and all that its
// clients have been promised.
type ordeal struct {
	t          *testing.T
	random     *rand.Rand
	disk       *rig.Disk
	gateway    *rig.Gateway
	durability string

	streams   []*stream
	registers []*register
	// The visitor lets a backlog build up and then drains it. The straggler's
	// few messages stay for long among dead ones, which calls for compaction.
	online, visitor, straggler *consumer

	startTakes             time.Duration
	cuts, cutStarts        int
	checkpoints, compacted map[string]bool
}

func newOrdeal(t *testing.T, durability string) *ordeal {
	seed := numberFromEnv(t, "LIMPET_SEED", rand.IntN(1_000_000))
	t.Logf("LIMPET_SEED=%d", seed)
	var (
		passing = &stream{topic: "passing", qos: 1, window: 8}
		stored  = &stream{topic: "stored", qos: 1, window: 32}
		exact   = &stream{topic: "exact", qos: 2, window: 16}
		rare    = &stream{topic: "rare", qos: 1, window: 1, pause: 2 * time.Millisecond}
	)
	o := &ordeal{
		t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), disk: newDisk(t), durability: durability,
		streams:     []*stream{passing, stored, exact, rare},
		registers:   []*register{retainedValues(), subscriptions(), sessions()},
		online:      newConsumer("online", passing, stored, exact, rare),
		visitor:     newConsumer("visitor", stored, exact),
		straggler:   newConsumer("straggler", rare),
		checkpoints: map[string]bool{}, compacted: map[string]bool{},
	}
	o.gateway = o.disk.NewGateway()
	o.start()
	o.createSessions()
	o.gateway.Stop()
	return o
}

func (o *ordeal) consumers() []*consumer { return []*consumer{o.online, o.visitor, o.straggler} }

func (o *ordeal) createSessions() {
	create := func(id string) *rig.Client {
		return rig.Connect(o.t, o.gateway.Addr, rig.ClientOptions{ID: id, Persistent: true})
	}
	create("setup").Send(rig.Message{Topic: retainedFence, Payload: present, QoS: 1, Retain: true})
	for _, s := range o.streams {
		create(s.topic)
	}
	for _, r := range o.registers {
		create(r.name).Subscribe(r.name, 0)
	}
	for _, c := range o.consumers() {
		client := create(c.id)
		client.Subscribe(fenceTopic, 1)
		for topic := range c.positions {
			client.Subscribe(topic, 2)
		}
	}
}

func (o *ordeal) chance(oneIn int) bool { return o.random.IntN(oneIn) == 0 }

func (o *ordeal) pick(choices ...string) string { return choices[o.random.IntN(len(choices))] }

func (o *ordeal) start() {
	o.gateway.Configure(fmt.Sprintf(`[storage]
durability = %q
commit_delay = %q
flush_interval = %q
timeout = "1m"
max_size = "1MiB"
min_free = "1MiB"
`, o.durability, o.pick("1ms", "10ms", "250ms"), o.pick("10ms", "1s")))
	began := time.Now()
	o.gateway.Start()
	o.startTakes = time.Since(began)
}

func (o *ordeal) cut() {
	o.disk.CutPower(o.gateway.Process)
	o.cuts++
	files, err := os.ReadDir(filepath.Join(o.gateway.DataDir, "log"))
	rig.Check(o.t, err)
	for _, file := range files {
		if name := file.Name(); isCheckpoint(name) {
			o.checkpoints[name] = true
		} else if isCompacted(name) {
			o.compacted[name] = true
		}
	}
}

func (o *ordeal) coveredMaintenance() bool { return len(o.checkpoints) > 0 && len(o.compacted) > 0 }

func (o *ordeal) published() (total int64) {
	for _, s := range o.streams {
		total += s.sent.Load() - int64(len(s.inFlight))
	}
	return total
}

// round goes from one cut to the next. What a cut lost shows in a later round.
func (o *ordeal) round() error {
	if o.cuts > 0 && o.chance(5) {
		o.gateway.Launch()
		time.Sleep(time.Duration(o.random.Int64N(int64(o.startTakes))))
		o.cut()
		o.cutStarts++
		return nil
	}
	o.start()
	if err := o.verifyRegisters(); err != nil {
		return err
	}
	if o.chance(8) {
		if err := o.catchUp(); err != nil {
			return err
		}
	}
	return o.workUntilCut()
}

func (o *ordeal) verifyRegisters() error {
	for _, r := range o.registers {
		if err := r.verify(o.gateway.Addr); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	return nil
}

// catchUp publishes nothing new, and checks that every consumer gets everything.
func (o *ordeal) catchUp() error {
	addr, fence := o.gateway.Addr, strconv.Itoa(o.cuts)
	var publishers, consumers crew
	for _, c := range o.consumers() {
		consumers.hire(func() error { return c.run(addr, fence) })
	}
	stopped, stop := context.WithCancel(context.Background())
	stop()
	for _, s := range o.streams {
		publishers.hire(func() error { return s.run(stopped, addr, new(atomic.Int64)) })
	}
	if err := publishers.wait(); err != nil {
		return err
	}
	rig.Connect(o.t, addr, rig.ClientOptions{}).Publish(fenceTopic, fence)
	if err := consumers.wait(); err != nil {
		return err
	}
	return errors.Join(o.online.checkCaughtUp(), o.visitor.checkCaughtUp(), o.straggler.checkCaughtUp())
}

// workUntilCut sets a random few of the actors to work. With fewer of them there
// are fewer commits, and so more is at risk between two.
func (o *ordeal) workUntilCut() error {
	addr := o.gateway.Addr
	working, stop := context.WithCancel(context.Background())
	defer stop()
	var publishers, others crew
	var acks atomic.Int64
	for _, s := range o.streams {
		if !o.chance(4) {
			publishers.hire(func() error { return s.run(working, addr, &acks) })
		}
	}
	for _, r := range o.registers {
		if random := rand.New(rand.NewPCG(o.random.Uint64(), 0)); o.chance(2) {
			others.hire(func() error { return r.run(working, addr, random) })
		}
	}
	for _, c := range o.consumers() {
		if c.holdsBack() || c == o.online && !o.chance(8) || c == o.visitor && o.chance(2) {
			others.hire(func() error { return c.run(addr, "never") })
		}
	}

	// Most rounds are short: the ring wraps and is packed every 16 commits anyway.
	goal, deadline := o.random.Int64N(4000>>o.random.IntN(5)), time.Now().Add(100*time.Millisecond)
	for acks.Load() < goal && time.Now().Before(deadline) {
		time.Sleep(200 * time.Microsecond)
	}
	if o.chance(5) { // With nothing left to send again, nothing can paper over a loss.
		stop()
		publishers.group.Wait()
	}
	publishers.powerOff.Store(true)
	others.powerOff.Store(true)
	o.cut()
	stop()
	return errors.Join(publishers.wait(), others.wait())
}

// crew runs actors. Once the power is off, a lost connection is no error.
type crew struct {
	group    sync.WaitGroup
	powerOff atomic.Bool
	mu       sync.Mutex
	err      error
}

func (c *crew) hire(act func() error) {
	c.group.Go(func() {
		if err := act(); !c.powerOff.Load() || errors.As(err, new(violation)) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.err = errors.Join(c.err, err)
		}
	})
}

func (c *crew) wait() error {
	c.group.Wait()
	return c.err
}
