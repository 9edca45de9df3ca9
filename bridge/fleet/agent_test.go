package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// A bench stands in for both the gateway and its upstream, on a fake clock.
type bench struct {
	t     *testing.T
	agent *Agent
	dir   string
	cut   context.CancelFunc

	mu      sync.Mutex
	health  Health
	choice  Choice
	tries   int
	deaf    bool // the upstream sends nothing back
	worn    bool // no stored push can be loaded
	reports []Health
	bytes   int
	onStep  func() // at each call from the agent
}

func startBench(t *testing.T, dir, bootID string) *bench {
	b := &bench{t: t, dir: dir, choice: Stored(dir), onStep: func() {}}
	b.agent = NewAgent(Options{Site: b, DataDir: dir, BootID: bootID, Log: slog.New(slog.DiscardHandler)})
	b.agent.Configure(testSettings())
	b.agent.Start()
	t.Cleanup(b.agent.Close)
	b.connect()
	return b
}

func (b *bench) connect() {
	ctx, cancel := context.WithCancel(b.t.Context())
	b.cut = cancel
	go b.agent.Serve(ctx, b)
	synctest.Wait()
}

// do changes or reads the bench between the agent's steps.
func (b *bench) do(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

func (b *bench) step(f func()) { b.do(func() { b.onStep(); f() }) }

func (b *bench) after(d time.Duration) (last Health, count int) {
	time.Sleep(d)
	synctest.Wait()
	b.do(func() { last, count = b.reports[len(b.reports)-1], len(b.reports) })
	return last, count
}

func (b *bench) push(serial int64, text string) {
	b.agent.Receive("limpet/gw/push", sealed(b.t, pushOf(b.t, serial, text), testKey))
	synctest.Wait()
}

func (b *bench) inForce() (serial int64) {
	b.do(func() {
		if b.choice.Push != nil {
			serial = b.choice.Push.Serial
		}
	})
	return serial
}

func (b *bench) Observe(context.Context) (h Health, _ error) {
	b.do(func() { h = b.health })
	h.Config.Serial = b.inForce()
	return h, nil
}

func (b *bench) Try(c Choice) []Problem {
	b.step(func() { b.choice, b.tries = c, b.tries+1 })
	return nil
}

func (b *bench) Use(c Choice) (err error) {
	b.step(func() {
		if b.worn && c.Push != nil {
			err = errors.New("its files are damaged")
		} else {
			b.choice = c
		}
	})
	return err
}

func (b *bench) Diagnose(context.Context) ([]byte, error) { return nil, errors.New("no archive") }
func (b *bench) Baseline() (string, Local)                { b.step(func() {}); return "kept", Local{} }
func (b *bench) Announce()                                { b.step(func() {}) }
func (b *bench) RaiseAlarm(string, string)                {}
func (b *bench) ClearAlarm(string)                        {}
func (b *bench) Echoes() bool                             { return true }

func (b *bench) Publish(_ context.Context, topic string, payload []byte, _ bool) (err error) {
	b.do(func() {
		switch topic {
		case "limpet/gw/health":
			var h Health
			err = json.Unmarshal(payload, &h)
			b.reports, b.bytes = append(b.reports, h), b.bytes+len(payload)
		case "limpet/gw/echo":
			if b.onStep(); !b.deaf {
				b.agent.Receive(topic, payload)
			}
		}
	})
	return err
}

func TestWhatHealthCosts(t *testing.T) {
	t.Parallel()
	const day, overhead = 24 * time.Hour, 300 // MQTT, TLS and TCP, both ways
	synctest.Test(t, func(t *testing.T) {
		b := startBench(t, t.TempDir(), "boot")
		for hour := range 48 {
			// Figures move all the time, and a batch fills and leaves.
			b.do(func() { b.health.Backlog.Messages, b.health.BytesThisMonth = int64(hour%2*300), int64(hour) })
			time.Sleep(time.Hour)
		}
		_, quiet := b.after(0)
		if month := (b.bytes + quiet*overhead) * 31 / 2; quiet < 8 || month > 1_000_000/2 {
			t.Errorf("%d reports in two days, which is %d bytes a month", quiet, month)
		}

		b.do(func() { b.health.Alarms = []edge.Alarm{{Name: "first"}} })
		if last, _ := b.after(lookInterval); len(last.Alarms) != 1 {
			t.Errorf("a change was not reported: %+v", last)
		}
		for minute := range int(day / time.Minute) {
			b.do(func() {
				b.health.Alarms = []edge.Alarm{{Name: fmt.Sprint(minute), Message: strings.Repeat("long ", 999)}}
			})
			time.Sleep(time.Minute)
		}
		last, count := b.after(changeInterval)
		if most := changeBurst + int(day/changeInterval) + 2; count-quiet > most || last.Alarms[0].Name != "1439" || len(last.Events) != eventsPerKind {
			t.Errorf("%d reports of a restless day, the last %+v", count-quiet, last)
		}
	})
}

func TestWhatEndedInAnOutageIsReportedAfterIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := startBench(t, t.TempDir(), "first boot")
		b.cut()
		b.do(func() {
			b.health.Alarms, b.health.Dropped = []edge.Alarm{{Name: "storage/full"}}, map[string]uint64{"expired": 7}
			b.health.Bridges.Add(Part{"cloud", "down", "no route"}, false)
		})
		time.Sleep(time.Hour)
		b.do(func() { b.health.Alarms = nil })
		time.Sleep(time.Hour)
		b.connect()
		time.Sleep(saveInterval)
		synctest.Wait()

		last, _ := startBench(t, copyOf(t, b.dir), "second boot").after(0)
		var got []string
		for _, e := range last.Events {
			got = append(got, fmt.Sprint(e.Kind, " ", (e.Seconds+30)/60, " ", e.Detail))
		}
		if want := "drops 0 7 expired; alarm 60 storage/full; outage 120 no route; power_cut 0 "; strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
		b.agent.Close()
		if last, _ := startBench(t, b.dir, "second boot").after(0); len(last.Events) != 3 {
			t.Errorf("after a stop in good order: %+v", last.Events)
		}
	})
}

func copyOf(t *testing.T, dir string) string {
	copied := t.TempDir()
	for _, pattern := range []string{"fleet/*.json", "fleet/files/[^.]*"} {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			data, _ := os.ReadFile(path)
			target := strings.Replace(path, dir, copied, 1)
			if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o700), os.WriteFile(target, data, 0o600)); err != nil {
				t.Error(err)
			}
		}
	}
	return copied
}

// Each file is replaced in one step, so a copy of the directory is what a cut leaves.
func TestACutAtAnyStepLeavesAProvenConfig(t *testing.T) {
	t.Parallel()
	for _, works := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			b := startBench(t, t.TempDir(), "boot")
			b.push(1, "proven")
			var cuts []string
			b.do(func() { b.deaf, b.onStep = !works, func() { cuts = append(cuts, copyOf(t, b.dir)) } })
			b.push(2, "new")
			last, _ := b.after(10 * time.Minute)
			if want := map[bool]Verdict{true: Confirmed, false: RolledBack}[works]; last.Push.Verdict != want || (b.inForce() == 2) != works {
				t.Fatalf("without a cut: %+v, with push %d in force", last.Push, b.inForce())
			}
			seen := map[Verdict]bool{}
			for _, dir := range cuts {
				again := startBench(t, dir, "next boot")
				again.push(2, "new") // It may still be retained.
				again.push(1, "proven")
				last, _ := again.after(lookInterval)
				seen[last.Push.Verdict] = true
				text, err := again.choice.Push.Read(dir, "limpet.toml")
				if want := map[Verdict]string{Confirmed: "new", RolledBack: "proven"}[last.Push.Verdict]; string(text) != want || err != nil || again.tries > 0 {
					t.Errorf("%+v, with %q in force (%v) after %d tries", last.Push, text, err, again.tries)
				}
			}
			if !seen[RolledBack] || seen[Confirmed] != works {
				t.Errorf("%d cuts led to %v", len(cuts), seen)
			}
		})
	}
}

func TestARevertEndsAProbationAndAllowsNoReplay(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := startBench(t, t.TempDir(), "boot")
		b.push(1, "first")
		b.do(func() { b.deaf = true })
		b.push(2, "second")
		check(t, b.agent.Revert(t.Context()))
		b.push(1, "first")
		if last, _ := b.after(time.Hour); last.Push.Verdict != Reverted || last.Rejected == nil || b.inForce() != 0 {
			t.Errorf("%+v, with push %d in force", last.Push, b.inForce())
		}
	})
}

func TestARollbackToADamagedPushEndsOnTheLocalConfig(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := startBench(t, t.TempDir(), "boot")
		b.push(1, "first")
		b.do(func() { b.deaf, b.worn = true, true })
		b.push(2, "breaks the uplink")
		if last, _ := b.after(time.Hour); last.Push.Verdict != RolledBack || b.inForce() != 0 {
			t.Errorf("%+v, with push %d in force", last.Push, b.inForce())
		}
		b.do(func() { b.deaf = false })
		b.push(3, "mends it")
		if last, _ := b.after(lookInterval); last.Push.Verdict != Confirmed {
			t.Errorf("the next push: %+v", last.Push)
		}
	})
}

func TestAPushThatIsNotInForceHasToProveItselfAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := startBench(t, t.TempDir(), "boot")
		b.push(1, "worked once")
		b.after(lookInterval)
		b.do(func() { b.choice, b.deaf = Choice{}, true }) // as after a start that could not load it
		b.push(2, "worked once")
		if stored := Stored(b.dir).Push; stored != nil {
			t.Errorf("a cut in the probation would start on push %d, which has the same files", stored.Serial)
		}
		if last, _ := b.after(time.Hour); last.Push.Verdict != RolledBack || b.inForce() != 0 {
			t.Errorf("%+v, with push %d in force", last.Push, b.inForce())
		}
	})
}

func TestAPowerCutIsRedatedWhenTheClockIsSet(t *testing.T) {
	var c chronicle
	c.add(powerCutEvent, 0, "")
	c.Events[0].Ended = time.Unix(30, 0)
	if events := c.recent(); len(events) != 1 {
		t.Errorf("got %+v", events)
	}
}

func TestDamagedStateAllowsNoReplay(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, folder), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, folder, stateName), []byte("\x00\x00"), 0o600))
	s, err := loadState(dir)
	if hourAgo := time.Now().Add(-time.Hour).UnixMilli(); err == nil || s.Push != nil || s.PushSerial < hourAgo {
		t.Errorf("got %+v, %v", s, err)
	}
}
