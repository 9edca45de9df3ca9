package bridge

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/wal/waltest"
)

// randomFault returns the habits of an upstream that is troubled in one way, or in none.
func randomFault(random *rand.Rand) habits {
	answers := []answer{
		hangUp, ignore, answer(mqtt.QuotaExceeded), answer(mqtt.NotAuthorized), answer(mqtt.UnspecifiedError),
		disconnectWith + answer(mqtt.ServerBusy), disconnectWith + answer(mqtt.PacketTooLarge),
	}
	refusal, every, offered := answers[random.IntN(len(answers))], 1+random.IntN(5), 0
	refuse := func(v *visit, _ *mqtt.Publish) answer {
		offered++
		switch {
		case offered%every != 0:
			return accept
		case v.Version != mqtt.V5 && refusal > accept: // MQTT 3 has no codes
			return hangUp
		}
		return refusal
	}
	faults := []habits{
		{},
		{unreachable: errNoRoute},
		{silent: true},
		{lifetime: time.Duration(1+random.IntN(3000)) * time.Millisecond},
		{onConnect: func(*visit) answer { return answer(mqtt.ServerUnavailable) }},
		{onPublish: refuse},
		{onPublish: refuse},
	}
	fault := faults[random.IntN(len(faults))]
	fault.roundTrip = time.Duration(random.IntN(600)) * time.Millisecond
	return fault
}

// randomConfig has a rule for each way in which a message can leave.
func randomConfig(random *rand.Rand) Settings {
	return config(func(s *Settings) {
		s.ProtocolVersion = []string{"auto", "3.1.1"}[random.IntN(2)]
		s.MaxInflight, s.AckTimeout, s.MaxBackoff = 1<<random.IntN(6), 5*time.Second, 4*time.Second
		s.Out = []Rule{
			rule("single"), rule("urgent", priority(1)),
			rule("batched", batched(3*time.Second)), rule("summed", summarised(10*time.Second)),
		}
		for i := range s.Out {
			s.Out[i].RemotePrefix = "sites/a/"
		}
	})
}

// A card is a site's disk, on which syncs take time and the power can fail.
type card struct {
	*site
	files    *waltest.Disk
	syncTime time.Duration
	syncing  chan struct{}
}

// useCard restarts the broker, with no bridges, on a card.
func (s *site) useCard(syncTime time.Duration) *card {
	c := &card{site: s, syncTime: syncTime, syncing: make(chan struct{})}
	s.halt()
	c.mount()
	s.Cleanup(func() {
		s.halt()
		s.halt = func() {}
		c.files.Close()
	})
	return c
}

func (c *card) mount() {
	var err error
	c.files, err = waltest.New(c.dir)
	c.must(err)
	c.files.BeforeSync(func(waltest.Sync) error {
		offer(c.syncing, struct{}{})
		time.Sleep(c.syncTime)
		return nil
	})
	c.disk = c.files
	c.boot()
}

// cutPower waits for the middle of one of the next syncs, or else for a quiet spell, and
// starts the broker again from what a cut would leave.
func (c *card) cutPower(cloud *remote, random *rand.Rand) {
	for range random.IntN(4) {
		select {
		case <-c.syncing:
		case <-time.After(10 * time.Second):
		}
	}
	synctest.Wait()
	left := c.TempDir()
	c.must(c.files.Crash(left, random.Uint64()))
	unreachable := look(cloud, func(c *remote) error { return c.unreachable })
	cloud.cut(errNoRoute) // Nothing that the old broker still sends may count.
	c.halt()
	c.files.Close()
	c.dir = left
	c.mount()
	cloud.cut(unreachable)
}

// faultSeeds returns the first few, fresh ones in a soak, or the one in LIMPET_SEED.
func faultSeeds() (first, count uint64) {
	switch seed, err := strconv.ParseUint(os.Getenv("LIMPET_SEED"), 10, 64); {
	case err == nil:
		return seed, 1
	case os.Getenv("LIMPET_SOAK") == "1":
		return uint64(rand.Uint32()), 2000
	case testing.Short():
		return 0, 2
	default:
		return 0, 10
	}
}

func TestNothingAcknowledgedIsLostThroughFaults(t *testing.T) {
	t.Parallel()
	first, count := faultSeeds()
	for i := range count {
		t.Run(fmt.Sprint("LIMPET_SEED=", first+i), func(t *testing.T) {
			onSite(t, habits{}, func(s *site, cloud *remote) {
				s.expectAllArrive(cloud, s.publishThroughFaults(cloud, rand.New(rand.NewPCG(first+i, 0))))
			})
		})
	}
}

// publishThroughFaults returns how many readings were acknowledged on each topic.
func (s *site) publishThroughFaults(cloud *remote, random *rand.Rand) int {
	const steps, perStep = 25, 3
	memory, size := int64(2<<20)<<random.IntN(7), 8<<random.IntN(12)
	s.tune = func(s *edge.Settings) { s.Limits.MaxMemory = memory }
	card, settings := s.useCard(time.Millisecond<<random.IntN(8)), randomConfig(random)
	s.apply(settings)
	time.Sleep(time.Duration(random.IntN(10_000)) * time.Millisecond)
	for step := range steps {
		cloud.set(func(h *habits) { *h = randomFault(random) })
		for _, n := range span(step*perStep+1, (step+1)*perStep) {
			text := string(padded(n, size).Payload)
			s.publish(plain("single", text), plain("urgent", text), plain("batched", text), plain("summed", text))
		}
		time.Sleep(time.Duration(random.IntN(2)*random.IntN(20_000)) * time.Millisecond)
		switch random.IntN(10) {
		case 0:
			s.restart(settings)
		case 1:
			settings = randomConfig(random)
			s.apply(settings)
		case 2, 3:
			cloud.cut(nil)
		case 4, 5, 6:
			card.cutPower(cloud, random)
			s.apply(settings)
		}
	}
	return steps * perStep
}

// expectAllArrive ends the faults.
func (s *site) expectAllArrive(cloud *remote, published int) {
	cloud.set(func(h *habits) { *h = habits{} })
	s.awaitDrained()
	time.Sleep(time.Minute)                              // The readings of a folded window have left the spool before it closes.
	_, err := s.Retry(s.Context(), "cloud", Selection{}) // what was refused outright
	s.must(err)
	s.awaitDrained()
	equal(s, "dead letters", s.status().DeadLetters, 0)
	equal(s, "kinds of drops", len(s.status().Dropped), 0)

	arrived := map[string][]int{}
	for _, m := range s.unpacked(cloud) {
		n, _ := strconv.Atoi(string(bytes.TrimSpace(m.Payload)))
		arrived[m.Topic] = append(arrived[m.Topic], n)
	}
	for _, name := range []string{"single", "urgent", "batched"} {
		same(s, slices.Sorted(slices.Values(firsts(arrived["sites/a/"+name]))), span(1, published)...)
	}
	counted, summaries := 0, s.summaries(cloud)["sites/a/summed"]
	for _, one := range summaries {
		counted += one.Count
	}
	equal(s, fmt.Sprint("readings in ", summaries), counted, published)
}
