package simulation

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// seeds yields the same ones for a short time, fresh ones for a long time in a
// soak, or the one in LIMPET_SEED.
func seeds(t *testing.T, short, long time.Duration) iter.Seq[uint64] {
	first, budget := uint64(0), short
	if os.Getenv("LIMPET_SOAK") == "1" {
		first, budget = uint64(rand.Uint32()), long
	}
	if text := os.Getenv("LIMPET_SEED"); text != "" {
		var err error
		if first, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("LIMPET_SEED: %v", err)
		}
		budget = 0
	}
	t.Logf("seeds from %d on", first)
	return func(yield func(uint64) bool) {
		for seed, start := first, time.Now(); yield(seed) && time.Since(start) < budget; {
			seed++
		}
	}
}

// eachSeed plays a random scene with one seed after another, until one fails.
func eachSeed(t *testing.T, play func(*testing.T, uint64)) {
	runs := 0
	for seed := range seeds(t, 3*time.Second, 10*time.Minute) {
		if !t.Run(fmt.Sprint("LIMPET_SEED=", seed), func(t *testing.T) { play(t, seed) }) {
			return
		}
		runs++
	}
	t.Logf("%d runs", runs)
}

func replay(t *testing.T, seed uint64) {
	t.Helper()
	if _, err := simulate(newPlan(seed)); err != nil {
		t.Error(err)
	}
}

func TestRandomRunsKeepEveryPromise(t *testing.T) {
	var runs, acknowledged, cuts int
	for seed := range seeds(t, 12*time.Second, 30*time.Minute) {
		trial, err := simulate(newPlan(seed))
		if err != nil {
			t.Fatalf("LIMPET_SEED=%d: %v", seed, err)
		}
		runs, acknowledged, cuts = runs+1, acknowledged+trial.model.acknowledgements, cuts+trial.disk.cuts
	}
	t.Logf("%d runs, %d acknowledged messages, %d power cuts", runs, acknowledged, cuts)
}

// In this run a publisher waits for room that a compaction has claimed, and there
// is nothing to commit meanwhile.
func TestWaitingForACompactionIsNoBusyLoop(t *testing.T) {
	replay(t, 3842541003)
}

func TestSeedRepeatsItsRun(t *testing.T) {
	type outcome struct {
		now                       time.Duration
		events                    uint64
		syncs, receipts, refusals int
	}
	for seed := range uint64(3) {
		var outcomes [2]outcome
		for i := range outcomes {
			trial, err := simulate(newPlan(seed))
			if err != nil {
				t.Fatalf("LIMPET_SEED=%d: %v", seed, err)
			}
			outcomes[i] = outcome{trial.now, trial.events.count, trial.disk.syncs, trial.model.receipts, trial.model.refusals}
		}
		if outcomes[0] != outcomes[1] {
			t.Errorf("seed %d gave %+v and then %+v", seed, outcomes[0], outcomes[1])
		}
	}
}

func TestSimulationCatchesBrokenPromises(t *testing.T) {
	for name, tc := range map[string]struct {
		sabotage func(*plan)
		want     string
	}{
		"a commit without its fsync": {func(p *plan) {
			// The sessions get to the disk, so that it is messages that are missed.
			p.lies = func(s waltest.Sync) bool { return isCommit(s) && s.Number > 40 }
		}, "acknowledged messages are lost"},
		"a new segment without a sync of its directory": {func(p *plan) {
			p.lies = func(s waltest.Sync) bool { return s.Dir && s.Number > 10 }
		}, "lost"},
		"a checkpoint or packed file without its fsync": {func(p *plan) {
			p.lies = func(s waltest.Sync) bool { return strings.HasSuffix(s.Path, ".tmp") }
		}, "nothing was damaged"},
		"an acknowledgement before the commit": {func(p *plan) {
			p.settings.Storage.Durability, p.claims = edge.Async, edge.Sync
		}, "acknowledged messages are lost"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(200) {
				p := newPlan(seed)
				if p.calm || p.smallQueues || p.crowd > 0 || p.settings.Storage.Durability != edge.Sync {
					continue
				}
				tc.sabotage(&p)
				if _, err := simulate(p); err != nil && strings.Contains(err.Error(), tc.want) {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("no run ended with %q", tc.want)
		})
	}
}
