package bridge

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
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

func TestNothingAcknowledgedIsLostThroughFaults(t *testing.T) {
	t.Parallel()
	seeds := uint64(10)
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onSite(t, habits{}, func(s *site, cloud *remote) {
				random := rand.New(rand.NewPCG(seed, 0))
				settings := randomConfig(random)
				s.apply(settings)
				const steps, perStep = 25, 3
				for step := range steps {
					cloud.set(func(h *habits) { *h = randomFault(random) })
					for _, n := range span(step*perStep+1, (step+1)*perStep) {
						text := strconv.Itoa(n)
						s.publish(plain("single", text), plain("urgent", text), plain("batched", text), plain("summed", text))
					}
					time.Sleep(time.Duration(random.IntN(20_000)) * time.Millisecond)
					switch random.IntN(10) {
					case 0:
						s.restart(settings)
					case 1:
						settings = randomConfig(random)
						s.apply(settings)
					case 2, 3:
						cloud.cut(nil)
					}
				}

				cloud.set(func(h *habits) { *h = habits{} })
				s.awaitDrained()
				_, err := s.Retry(s.Context(), "cloud", Selection{}) // what was refused outright
				s.must(err)
				s.awaitDrained()
				equal(s, "dead letters", s.status().DeadLetters, 0)
				equal(s, "kinds of drops", len(s.status().Dropped), 0)

				arrived := map[string][]int{}
				for _, m := range s.unpacked(cloud) {
					n, _ := strconv.Atoi(string(m.Payload))
					arrived[m.Topic] = append(arrived[m.Topic], n)
				}
				for _, name := range []string{"single", "urgent", "batched"} {
					same(s, slices.Sorted(slices.Values(firsts(arrived["sites/a/"+name]))), span(1, steps*perStep)...)
				}
				counted := 0
				for _, one := range s.summaries(cloud)["sites/a/summed"] {
					counted += one.Count
				}
				equal(s, "readings in summaries", counted, steps*perStep)
			})
		})
	}
}
