package bridge

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/poison"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

func overSize(limit int, a answer) func(*visit, *mqtt.Publish) answer {
	return func(_ *visit, p *mqtt.Publish) answer {
		if len(p.Payload) > limit {
			return a
		}
		return accept
	}
}

func always(a answer) func(*visit, *mqtt.Publish) answer { return overSize(-1, a) }

func (s *site) deadLetters() []DeadLetter {
	letters, err := s.DeadLetters(s.Context(), "cloud", 0, 0)
	s.must(err)
	return letters
}

func TestUndeliverableMessageIsSetAside(t *testing.T) {
	t.Parallel()
	const limit = 128 << 10
	for name, c := range map[string]struct {
		habits
		reason string
	}{
		"hang-up":        {habits{onConnect: only311, onPublish: overSize(limit, hangUp)}, "closed the connection"},
		"no ack":         {habits{onPublish: overSize(limit, ignore)}, "ack_timeout"},
		"disconnect":     {habits{onPublish: overSize(limit, disconnectWith+answer(mqtt.PacketTooLarge))}, "0x95"},
		"forbidden":      {habits{onPublish: overSize(limit, answer(mqtt.NotAuthorized))}, "0x87"},
		"vague error":    {habits{onPublish: overSize(limit, answer(mqtt.UnspecifiedError))}, "0x80"},
		"announced size": {habits{onPublish: overSize(limit, hangUp), connack: mqtt.Connack{MaxPacketSize: limit}}, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			c.unreachable, c.roundTrip = errNoRoute, 100*time.Millisecond
			onSite(t, c.habits, func(s *site, cloud *remote) {
				s.apply(config())
				messages := readings(1, 100)
				messages[49] = padded(50, limit+1)
				s.publish(messages...)
				cloud.restore()
				s.awaitDrained()

				same(s, firsts(cloud.numbers()), append(span(1, 49), span(51, 100)...)...)
				letters := s.deadLetters()
				if len(letters) != 1 || letters[0].Topic != "sensors/n" || len(letters[0].Payload) != limit+1 {
					s.Fatalf("%d dead letters: %.300v", len(letters), fmt.Sprint(letters))
				}
				mentions(s, letters[0].Reason, c.reason)
				status := s.status()
				if status.DeadLetters != 1 || status.BytesSent > 7*limit {
					s.Fatalf("%+v", status)
				}
				s.restart(config())
				same(s, s.alarms(), "bridge/cloud/dead-letters")
			})
		})
	}
}

func TestRunsOfUndeliverableMessages(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute, onConnect: only311, onPublish: overSize(100, hangUp)}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.MaxInflight, s.MaxBackoff = 4, 5*time.Second }))
		for n := 1; n <= 40; n++ {
			size := 200
			if n%20 == 0 {
				size = 8
			}
			s.publish(padded(n, size))
		}
		cloud.restore()
		s.awaitDrained()
		same(s, firsts(cloud.numbers()), 20, 40)
		equal(s, "dead letters", s.status().DeadLetters, 38)
	})
}

func TestRunOfLargeUndeliverableMessages(t *testing.T) {
	t.Parallel()
	for memory, size := range map[int64]int{128 << 20: 1_000_000, 32 << 20: 200_000} {
		t.Run(fmt.Sprint(memory>>20, " MiB"), func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute, onPublish: overSize(100, hangUp)}, func(s *site, cloud *remote) {
				s.retune(func(s *edge.Settings) { s.Limits.MaxMemory = memory })
				s.apply(config())
				s.publish(slices.Repeat([]edge.Message{padded(0, size)}, 7)...)
				s.publish(readings(1, 3)...)
				cloud.restore()
				s.awaitDrained()
				same(s, firsts(cloud.numbers()), 1, 2, 3)
				equal(s, "dead letters", s.status().DeadLetters, 7)
			})
		})
	}
}

func TestLoneUndeliverableMessageWaitsCheaplyForACanary(t *testing.T) {
	onSite(t, habits{onConnect: only311, onPublish: overSize(100, hangUp)}, func(s *site, cloud *remote) {
		s.apply(config())
		s.publish(padded(1, 200_000))
		time.Sleep(4 * time.Hour)
		status := s.status()
		if tries := cloud.offered; tries > 20 || status.DeadLetters != 0 {
			s.Fatalf("%d tries: %+v", tries, status)
		}
		mentions(s, strings.Join(status.Warnings, ""), "stay in the spool")

		s.publish(padded(2, 8))
		s.within(5*time.Minute, "a dead letter", func() bool { return s.status().DeadLetters == 1 })
		same(s, cloud.numbers(), 2)
	})
}

func TestFlapsSetNothingAside(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute, roundTrip: 200 * time.Millisecond}, func(s *site, cloud *remote) {
				s.apply(config(func(s *Settings) { s.MaxInflight, s.MaxBackoff = 4, 2*time.Second }))
				s.publish(readings(1, 300)...)
				cloud.restore()
				random := rand.New(rand.NewPCG(seed, 0))
				for range 300 {
					cloud.set(func(h *habits) { h.lifetime = time.Duration(1+random.IntN(600*int(1+seed))) * time.Millisecond })
					time.Sleep(time.Second)
				}
				cloud.set(func(h *habits) { h.lifetime = 0 })
				s.awaitDrained()
				equal(s, "dead letters", s.status().DeadLetters, 0)
				same(s, firsts(cloud.numbers()), span(1, 300)...)
			})
		})
	}
}

func TestUpstreamThatHangsUpOnEverythingCostsNothing(t *testing.T) {
	onSite(t, habits{onConnect: only311, onPublish: always(hangUp)}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.MaxBackoff = 5 * time.Second }))
		s.publish(readings(1, 400)...)
		time.Sleep(2 * time.Hour)
		mentions(s, strings.Join(s.status().Warnings, ""), fmt.Sprint(poison.SuspectsMax, " so far"), "policy and quota")

		cloud.set(func(h *habits) { h.onPublish = nil })
		s.awaitDrained()
		equal(s, "dead letters", s.status().DeadLetters, 0)
		same(s, cloud.numbers(), span(1, 400)...)
	})
}

func TestCanaryIsRepeatedIfTheSuspectPasses(t *testing.T) {
	onSite(t, habits{onPublish: always(hangUp)}, func(s *site, cloud *remote) {
		s.apply(config())
		s.publish(readings(1, 5)...)
		s.within(time.Hour, "a suspect", func() bool { return len(s.status().Warnings) > 0 })
		cloud.set(func(h *habits) { h.onPublish = nil })
		s.awaitDrained()
		same(s, cloud.numbers(), 2, 1, 2, 3, 4, 5)
	})
}

func TestProbeEndsWhenTheSuspectExpires(t *testing.T) {
	onSite(t, habits{onPublish: overSize(100, hangUp)}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.Out[0].TTL = 5 * time.Minute }))
		s.publish(padded(1, 200))
		time.Sleep(time.Hour)
		s.publish(readings(2, 9)...)
		s.awaitDrained()
		same(s, cloud.numbers(), span(2, 9)...)
		same(s, s.alarms(), "loss/bridge")
	})
}

func TestQuotaRefusalIsRetried(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]answer{
		"in PUBACK":     answer(mqtt.QuotaExceeded),
		"in DISCONNECT": disconnectWith + answer(mqtt.QuotaExceeded),
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{roundTrip: 50 * time.Millisecond, onPublish: always(refusal)}, func(s *site, cloud *remote) {
				s.apply(config())
				s.publish(readings(1, 200)...)
				time.Sleep(time.Hour)
				s.within(time.Minute, "the cause", func() bool { return strings.Contains(s.status().Cause, "0x97") })
				same(s, s.alarms(), "bridge/cloud/quota")
				cloud.set(func(h *habits) { h.onPublish = nil })
				s.awaitDrained()
				same(s, cloud.numbers(), span(1, 200)...)
				same(s, s.alarms())
				equal(s, "dead letters", s.status().DeadLetters, 0)
			})
		})
	}
}

func TestFullDeadLettersPauseTheBridge(t *testing.T) {
	onSite(t, habits{onPublish: always(answer(mqtt.NotAuthorized))}, func(s *site, cloud *remote) {
		settings := config(func(s *Settings) { s.MaxDeadLetterBytes = 2000 })
		s.apply(settings)
		s.publish(readings(1, 300)...)
		time.Sleep(time.Hour)
		s.restart(settings)
		alarms := s.listen("$SYS/limpet/alarms")
		s.awaitState(Paused)
		settle()
		paused := s.status()
		if paused.DeadLetters == 0 || paused.DeadLetters > 100 || paused.DeadLetters+paused.SpoolMessages != 300 {
			s.Fatalf("%+v", paused)
		}
		mentions(s, alarms.latest(), "bridge/cloud/dead-letters")
		mentions(s, paused.Cause, "dead letters are full", "0x87")

		cloud.set(func(h *habits) { h.onPublish = nil })
		moved, err := s.Retry(s.Context(), "cloud", Selection{})
		s.must(err)
		equal(s, "retried", moved, paused.DeadLetters)
		s.within(time.Second, "the whole spool", func() bool { return cloud.count() == 300 })
		same(s, cloud.numbers(), append(span(int(moved)+1, 300), span(1, int(moved))...)...)
		settle()
		if strings.Contains(alarms.latest(), "dead-letters") || s.status().State != Up {
			s.Fatalf("alarms %s, status %+v", alarms.latest(), s.status())
		}
	})
}

func TestFullDeadLettersStopTheHangUps(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute, onPublish: overSize(100, hangUp)}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.MaxDeadLetterBytes = 1500 }))
		s.publish(padded(1, 1000), padded(2, 8), padded(3, 1000), padded(4, 8), padded(5, 8))
		cloud.restore()
		s.awaitState(Paused)
		before := s.status().Connects
		time.Sleep(time.Hour)
		equal(s, "connects while paused", s.status().Connects, before)

		cloud.set(func(h *habits) { h.onPublish = nil })
		_, err := s.Retry(s.Context(), "cloud", Selection{})
		s.must(err)
		s.awaitDrained()
		same(s, slices.Sorted(slices.Values(firsts(cloud.numbers()))), span(1, 5)...)
	})
}

func TestDeadLetterCommands(t *testing.T) {
	onSite(t, habits{onPublish: always(answer(mqtt.PayloadFormatInvalid))}, func(s *site, cloud *remote) {
		s.apply(config(withAlarms, func(s *Settings) { s.Out[1].Stamp = stampNone }))
		alarm := plain("alarms/fire", "now")
		alarm.Properties = (&mqtt.Properties{ContentType: "a/b", User: []mqtt.UserProperty{{Key: "k", Value: "v"}}}).Append(nil)
		s.publish(alarm)
		s.awaitDrained()

		for range 2 { // the first retry is refused again
			letters := s.deadLetters()
			if len(letters) != 1 || letters[0].Priority != 1 || strings.Count(letters[0].Reason, "0x99") != 1 {
				s.Fatalf("%+v", letters)
			}
			_, err := s.Retry(s.Context(), "cloud", Selection{})
			s.must(err)
			settle()
			cloud.set(func(h *habits) { h.onPublish = overSize(5, answer(mqtt.TopicNameInvalid)) })
		}
		same(s, cloud.arrivals()[0].Properties, alarm.Properties...)

		s.publish(readings(1, 3)...)
		s.awaitDrained()
		some, err := s.DeadLetters(s.Context(), "cloud", 0, 2)
		s.must(err)
		cleared, err := s.Clear(s.Context(), "cloud", Selection{})
		s.must(err)
		same(s, []int{len(some), int(cleared), len(s.deadLetters())}, 2, 3, 0)

		if _, err := s.DeadLetters(s.Context(), "clod", 0, 1); !errors.Is(err, ErrUnknown) {
			s.Fatalf("for an unknown bridge: %v", err)
		}
	})
}

func TestUndeliverableQoS0IsOnlyCounted(t *testing.T) {
	onSite(t, habits{connack: mqtt.Connack{MaxPacketSize: 100}}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.Out[0].QoS = 0 }))
		s.awaitState(Up)
		s.publish(slices.Concat([]edge.Message{padded(1, 200)}, readings(2, 3))...)
		settle()
		same(s, cloud.numbers(), 2, 3)
		equal(s, "too large", s.status().Dropped["too_large"], 1)
	})
}

func TestSomeDeadLettersAreRetriedOrCleared(t *testing.T) {
	onSite(t, habits{onPublish: always(answer(mqtt.NotAuthorized))}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.Out[0].RemotePrefix = "site/" }))
		s.publish(readings(1, 6)...)
		s.awaitDrained()
		cloud.set(func(h *habits) { h.onPublish = nil })
		letters := s.deadLetters()
		equal(s, "upstream topic", letters[0].UpstreamTopic, "site/sensors/n")
		retried, err := s.Retry(s.Context(), "cloud", Selection{From: letters[2].ID, Through: letters[3].ID})
		s.must(err)
		cleared, err := s.Clear(s.Context(), "cloud", Selection{From: letters[5].ID})
		s.must(err)
		s.awaitDrained()
		same(s, []int64{retried, cleared}, 2, 1)
		same(s, cloud.numbers(), 3, 4)
		left := s.deadLetters()
		same(s, []uint64{uint64(len(left)), left[0].ID, left[2].ID}, 3, letters[0].ID, letters[4].ID)
	})
}

func TestSpentQuotaConvictsNoLargerMessage(t *testing.T) {
	t.Parallel()
	for name, messages := range map[string][]edge.Message{
		"10 KB ahead of readings": append([]edge.Message{padded(1, 10_000)}, readings(2, 400)...),
		"a lone 500 KB in 32 MiB": {padded(1, 500_000)},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute, onConnect: only311, onPublish: always(hangUp)}, func(s *site, cloud *remote) {
				if len(messages) == 1 {
					s.retune(func(s *edge.Settings) { s.Limits.MaxMemory = 32 << 20 })
				}
				s.apply(config(func(s *Settings) { s.MaxBackoff = 5 * time.Second }))
				s.publish(messages...)
				cloud.restore()
				time.Sleep(40 * time.Minute)
				equal(s, "dead letters", s.status().DeadLetters, 0)
			})
		})
	}
}
