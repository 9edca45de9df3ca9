package simulation

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// soakTime is how long LIMPET_SOAK=1 goes on trying fresh seeds.
const soakTime = 30 * time.Minute

// seeds yields a worker's share of the first few, of fresh ones in a soak, or of the
// one in LIMPET_SEED.
func seeds(t *testing.T, worker, workers uint64) iter.Seq[uint64] {
	first, count, end := uint64(0), uint64(120), time.Now().Add(soakTime)
	switch text := os.Getenv("LIMPET_SEED"); {
	case text != "":
		var err error
		if first, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("LIMPET_SEED: %v", err)
		}
		count = 1
	case os.Getenv("LIMPET_SOAK") == "1":
		first, count = uint64(rand.Uint32()), math.MaxUint32
	case testing.Short():
		count = 20
	}
	return func(yield func(uint64) bool) {
		for seed := first + worker; seed < first+count && time.Now().Before(end) && yield(seed); {
			seed += workers
		}
	}
}

// Nothing acknowledged is lost, every account stays within its bound, and every
// backlog drains once the faults have ended.
func TestRandomRunsKeepEveryPromise(t *testing.T) {
	t.Parallel()
	workers := uint64(runtime.GOMAXPROCS(0))
	for worker := range workers {
		t.Run(fmt.Sprint("worker", worker), func(t *testing.T) {
			t.Parallel()
			var runs, acknowledged, cuts, failures int
			for seed := range seeds(t, worker, workers) {
				trial, err := simulate(newPlan(seed))
				if err != nil {
					t.Errorf("LIMPET_SEED=%d: %v", seed, err)
					if failures++; failures == 10 {
						break
					}
				}
				runs, acknowledged, cuts = runs+1, acknowledged+trial.model.acknowledgements, cuts+trial.disk.cuts
			}
			t.Logf("%d runs, %d acknowledged messages, %d power cuts", runs, acknowledged, cuts)
		})
	}
}

func TestSeedRepeatsItsRun(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	for name, tc := range map[string]struct {
		sabotage func(*plan)
		want     string
	}{
		"a commit without its fsync": {func(p *plan) {
			// The sessions get to the disk, so that it is messages that are missed.
			p.lies = func(s waltest.Sync) bool { return isCommit(s) && s.Number > 40 }
		}, "lost"},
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
			t.Parallel()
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
