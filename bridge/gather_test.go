package bridge

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

func summarised(d time.Duration) func(*Rule) { return func(r *Rule) { r.Summary = d } }

func withRule(edits ...func(*Rule)) func(*Settings) {
	return func(s *Settings) {
		s.Out[0] = rule("sensors/#", append(edits, func(r *Rule) { r.RemotePrefix = "sites/a/" })...)
	}
}

// unpacked returns what the cloud took, with its batches opened.
func (s *site) unpacked(c *remote) (all []batch.Message) {
	s.Helper()
	for _, a := range c.arrivals() {
		if string(a.Topic) != "sites/a/batch" {
			all = append(all, batch.Message{Topic: string(a.Topic), Payload: a.Payload})
			continue
		}
		messages, err := batch.Decode("sites/a/batch", a.Payload, 4<<20)
		s.must(err)
		all = append(all, messages...)
	}
	return all
}

func (s *site) unpackedNumbers(c *remote) (numbers []int) {
	for _, m := range s.unpacked(c) {
		if n, err := strconv.Atoi(string(bytes.TrimSpace(m.Payload))); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// trickle publishes a message each second.
func (s *site) trickle(messages ...edge.Message) {
	for _, m := range messages {
		s.must(s.sensor.Publish(s.Context(), m, nil))
		time.Sleep(time.Second)
	}
}

func TestBatchWaitsItsTimeAndHoldsNobodyUp(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config(withRule(batched(time.Minute)), withAlarms, func(s *Settings) { s.Out = append(s.Out, rule("logs")) }))
		s.trickle(readings(1, 30)...)
		s.trickle(plain("alarms/fire", "now"), plain("logs", "too"))
		same(s, cloud.seen(), "alarms/fire=now", "logs=too")
		equal(s, "in the spool", s.status().SpoolMessages, 30)

		s.restart(config(withRule(batched(time.Minute))))
		s.trickle(readings(31, 150)...)
		s.awaitDrained()
		same(s, s.unpackedNumbers(cloud), span(1, 150)...)
		equal(s, "batches", s.status().BatchesSent, 3)
		if took := cloud.arrivals()[2].at.Sub(dayOne); took > time.Minute {
			s.Fatalf("the first batch left after %v", took)
		}
		second := s.unpacked(cloud)[3]
		equal(s, "line", fmt.Sprint(second.Topic, " ", second.Time.Sub(dayOne).Round(10*time.Millisecond)), "sites/a/sensors/n 1s")
	})
}

func TestBacklogLeavesInLargeBatches(t *testing.T) {
	const queued = 20_000
	onSite(t, habits{unreachable: errNoRoute, roundTrip: 300 * time.Millisecond}, func(s *site, cloud *remote) {
		s.apply(config(withRule()))
		s.publish(readings(1, queued)...)
		s.apply(config(withRule(batched(time.Second))))
		cloud.restore()
		s.awaitDrained()
		same(s, s.unpackedNumbers(cloud), span(1, queued)...)
		arrivals := cloud.arrivals()
		if took := arrivals[len(arrivals)-1].at.Sub(arrivals[0].at); len(arrivals) > 15 || took > 2*time.Second {
			s.Fatalf("%d batches in %v", len(arrivals), took)
		}
	})
}

func TestBatchesKeepWithinThePacketSize(t *testing.T) {
	h := habits{connack: mqtt.Connack{MaxPacketSize: 1000}, onPublish: overSize(1000, hangUp)}
	onSite(t, h, func(s *site, cloud *remote) {
		s.apply(config(withRule(batched(time.Minute), func(r *Rule) { r.Compression = "none" })))
		s.publish(slices.Concat(readings(1, 250), []edge.Message{padded(0, 2000)}, readings(251, 500))...)
		s.awaitDrained()
		same(s, s.unpackedNumbers(cloud), span(1, 500)...)
		same(s, []uint64{s.status().Connects, uint64(len(s.deadLetters()))}, 1, 1)
	})
}

func TestRefusedBatchIsSplitDownToTheGuiltyMessage(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]answer{
		"by a code": answer(mqtt.PayloadFormatInvalid), "as forbidden": answer(mqtt.NotAuthorized), "by a hang-up": hangUp, "by silence": ignore,
		"by a disconnect": disconnectWith + answer(mqtt.NotAuthorized),
	} {
		t.Run(name, func(t *testing.T) {
			inspect := func(_ *visit, p *mqtt.Publish) answer {
				return map[bool]answer{true: refusal}[bytes.Contains(p.Payload, []byte("poison"))]
			}
			onSite(t, habits{onPublish: inspect, roundTrip: 100 * time.Millisecond}, func(s *site, cloud *remote) {
				s.apply(config(withRule(batched(time.Minute), func(r *Rule) { r.Compression = "none" })))
				s.publish(slices.Concat(readings(1, 137), []edge.Message{plain("sensors/bad", "poison")}, readings(138, 300))...)
				s.awaitDrained()
				same(s, slices.Sorted(slices.Values(firsts(s.unpackedNumbers(cloud)))), span(1, 300)...)
				if refusal > accept { // a hang-up needs younger messages to pass first
					same(s, s.unpackedNumbers(cloud), span(1, 300)...)
				}
				letters := s.deadLetters()
				equal(s, "dead letters", len(letters), 1)
				equal(s, "dead letter", letters[0].Topic+"="+string(letters[0].Payload), "sensors/bad=poison")
			})
		})
	}
}

func TestForbiddenBatchTopicSetsNothingAside(t *testing.T) {
	onSite(t, habits{onPublish: func(_ *visit, p *mqtt.Publish) answer {
		return map[string]answer{"sites/a/batch": answer(mqtt.NotAuthorized)}[string(p.Topic)]
	}}, func(s *site, cloud *remote) {
		s.apply(config(withRule(batched(time.Second)), withAlarms))
		s.publish(readings(1, 500)...)
		time.Sleep(time.Hour)
		s.trickle(plain("alarms/fire", "now"))
		same(s, cloud.seen(), "alarms/fire=now")
		same(s, s.alarms(), "bridge/cloud/batch-topic")
		cloud.set(func(h *habits) { h.onPublish = nil })
		s.awaitDrained()
		same(s, s.unpackedNumbers(cloud), span(1, 500)...)
		same(s, s.alarms())
	})
}

func TestFlapsLoseNothingOfABatch(t *testing.T) {
	onSite(t, habits{roundTrip: 400 * time.Millisecond}, func(s *site, cloud *remote) {
		s.apply(config(withRule(batched(5*time.Second)), func(s *Settings) { s.MaxBackoff = 2 * time.Second }))
		random := rand.New(rand.NewPCG(1, 0))
		for _, m := range readings(1, 400) {
			cloud.set(func(h *habits) { h.lifetime = time.Duration(1+random.IntN(2500)) * time.Millisecond })
			s.trickle(m)
		}
		cloud.set(func(h *habits) { h.lifetime = 0 })
		s.awaitDrained()
		same(s, firsts(s.unpackedNumbers(cloud)), span(1, 400)...)
	})
}

func TestExpiryIsNotSpentWaitingForABatch(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config(withRule(batched(time.Hour))))
		messages := readings(1, 2)
		messages[1].Expiry = time.Minute
		s.publish(messages...)
		time.Sleep(time.Minute)
		same(s, s.unpackedNumbers(cloud), 1, 2)
	})
}

func TestTrafficSparesTheKeepAlives(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*Settings){"singly": withRule(), "in batches as far apart": withRule(batched(time.Minute))} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{roundTrip: 300 * time.Millisecond}, func(s *site, cloud *remote) {
				s.apply(config(edit))
				s.trickle(readings(1, 400)...)
				equal(s, "pings", look(cloud, func(c *remote) int { return c.pings }), 0)
			})
		})
	}
}

type summary struct {
	Start, End  time.Time
	Count, Part int
	Values      map[string]struct{ Min, Mean, Max, Last json.RawMessage }
}

// summaries returns those that the cloud took, by topic, without exact repeats.
func (s *site) summaries(c *remote) map[string][]summary {
	all, seen := map[string][]summary{}, map[string]bool{}
	for _, m := range s.unpacked(c) {
		var one summary
		if text := m.Topic + string(m.Payload); !seen[text] && json.Unmarshal(m.Payload, &one) == nil && one.Count > 0 {
			all[m.Topic], seen[text] = append(all[m.Topic], one), true
		}
	}
	return all
}

func (m summary) String() string {
	v := m.Values["value"]
	return fmt.Sprintf("%v+%v %d %s/%s/%s/%s", m.Start.Sub(dayOne), m.End.Sub(m.Start), m.Count, v.Min, v.Mean, v.Max, v.Last)
}

func TestSummariesFollowTheTimeOfTheReadings(t *testing.T) {
	t.Parallel()
	for name, wait := range map[string]time.Duration{"alone": 0, "batched": 2 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{roundTrip: 300 * time.Millisecond}, func(s *site, cloud *remote) {
				settings := config(withRule(summarised(time.Minute), batched(wait)))
				s.apply(settings)
				local := s.listen("sensors/n")
				time.Sleep(30500 * time.Millisecond)
				s.trickle(readings(1, 70)...)
				equal(s, "local readings", len(local.all()), 70)
				cloud.cut(errNoRoute)
				s.trickle(readings(71, 120)...)
				s.restart(settings)
				s.trickle(readings(121, 160)...)
				time.Sleep(time.Hour)
				s.publish(retained("sensors/n/units", `{"value":"V"}`), plain("sensors/n", "overload"))
				cloud.restore()
				s.awaitDrained()
				equal(s, "summaries", fmt.Sprint(s.summaries(cloud)), "map[sites/a/sensors/n:[0s+1m0s 30 1/15.5/30/30 "+
					"1m0s+1m0s 60 31/60.5/90/90 2m0s+1m0s 60 91/120.5/150/150 3m0s+1m0s 10 151/155.5/160/160]]")
				mentions(s, fmt.Sprintf("%s", s.unpackedPayloads(cloud)), `{"value":"V"}`, "overload")
			})
		})
	}
}

func (s *site) unpackedPayloads(c *remote) (payloads [][]byte) {
	for _, m := range s.unpacked(c) {
		payloads = append(payloads, m.Payload)
	}
	return payloads
}

func TestWindowLargerThanMemoryIsSentWhole(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		settings := config(withRule(summarised(time.Hour)))
		s.apply(settings)
		s.publish(plain("sensors/far", `{"v":1,"captured_at":"9999-12-31T23:59:40Z"}`))
		s.publish(readings(1, 14_000)...)
		settle()
		if held := s.status().SpoolMessages; held > 2*gatherWindow {
			s.Fatalf("%d readings are still held", held)
		}
		cloud.cut(nil)
		s.publish(readings(14_001, 14_500)...)
		s.restart(settings)
		s.publish(readings(14_501, 15_000)...)

		// Its first sending is never answered.
		cloud.set(func(h *habits) { h.onPublish = always(ignore) })
		s.within(2*time.Hour, "a summary", func() bool { return look(cloud, func(c *remote) int { return c.offered }) > 0 })
		cloud.set(func(h *habits) { h.onPublish = nil })
		for range 2 {
			s.restart(settings)
			settle()
		}
		equal(s, "summaries", fmt.Sprint(cloud.count(), s.summaries(cloud)["sites/a/sensors/n"]), "2 [0s+1h0m0s 15000 1/7500.5/15000/15000]")
	})
}

func TestBatchOfSummariesWaitsItsTimeHoweverManyReadings(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		settings := config(withRule(summarised(time.Minute), batched(time.Hour)))
		s.apply(settings)
		for minute := range 10 {
			s.publish(readings(1, 1000)...)
			if time.Sleep(time.Minute); minute == 6 {
				s.restart(settings)
			}
		}
		equal(s, "sent early", cloud.count(), 0)
		time.Sleep(time.Hour)
		equal(s, "batches", cloud.count(), 1)
		all := s.summaries(cloud)["sites/a/sensors/n"]
		for minute := range 10 {
			equal(s, "summary", all[minute].String(), fmt.Sprint(time.Duration(minute)*time.Minute, "+1m0s 1000 1/500.5/1000/1000"))
		}
	})
}

func TestTooManyTopicsCloseTheirWindowsEarly(t *testing.T) {
	const topics = 3000
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config(withRule(summarised(time.Hour), batched(time.Minute))))
		for range 2 {
			var round []edge.Message
			for n := range topics {
				round = append(round, plain(fmt.Sprint("sensors/", n), `{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7}`))
			}
			s.publish(round...)
			settle()
		}
		if cloud.count() == 0 {
			s.Fatal("all windows are still open")
		}
		time.Sleep(2 * time.Hour)
		all := s.summaries(cloud)
		equal(s, "topics", len(all), topics)
		for name, parts := range all {
			counted := 0
			for _, part := range parts {
				counted += part.Count
			}
			equal(s, name, counted, 2)
		}
	})
}

func TestWhatIsNoReadingUnderASummary(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config(withRule(summarised(time.Minute))))
		s.publish(plain("sensors/a", "null"), plain("sensors/a", `{"v":null}`), plain("sensors/door", `{"event":"open"}`),
			retained("sensors/b", "21"), plain("sensors/b", "null"), retained("sensors/b", "21"), retained("sensors/b", ""))
		s.awaitDrained()
		same(s, cloud.seen()[:2], `sites/a/sensors/door={"event":"open"}`, "sites/a/sensors/b=")
		equal(s, "summaries", fmt.Sprint(s.summaries(cloud)), "map[sites/a/sensors/b:[0s+1m0s 2 21/21/21/21]]")
		equal(s, "a deleted value is retained again", cloud.arrivals()[2].Retain, false)
		equal(s, "messages", cloud.count(), 3)
	})
}

func TestLateReadingsAreNoRepeat(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config(withRule(summarised(time.Minute))))
		for range 2 {
			s.publish(plain("sensors/a", `{"value":1,"captured_at":"2026-02-01T00:00:59Z"}`))
			s.awaitDrained()
		}
		parts := s.summaries(cloud)["sites/a/sensors/a"]
		if len(parts) != 2 || parts[0].Start != parts[1].Start || parts[0].Part == parts[1].Part {
			s.Fatalf("%+v", parts)
		}
	})
}

func TestRefusedSummaryIsOneDeadLetter(t *testing.T) {
	onSite(t, habits{onPublish: always(answer(mqtt.NotAuthorized))}, func(s *site, cloud *remote) {
		s.apply(config(withRule(summarised(time.Minute))))
		s.trickle(readings(1, 5)...)
		s.awaitDrained()
		cloud.set(func(h *habits) { h.onPublish = nil })
		moved, err := s.Retry(s.Context(), "cloud", Selection{})
		s.must(err)
		s.awaitDrained()
		equal(s, "retried", fmt.Sprint(moved, s.summaries(cloud)), "1 map[sites/a/sensors/n:[0s+1m0s 5 1/3/5/5]]")
	})
}

func TestLateMessagesSayTheirTime(t *testing.T) {
	t.Parallel()
	const at = "2026-03-01T00:00:00.000Z"
	for stamp, want := range map[string][]string{
		"":        {`{"t":1} ` + at, "bare " + at, `{"t":2,"captured_at":"` + at + `"} ` + at, `{"t":3} `},
		"none":    {`{"t":1} `, "bare ", `{"t":2,"captured_at":"` + at + `"} `, `{"t":3} `},
		"payload": {`{"t":1,"captured_at":"` + at + `"} ` + at, "bare " + at, `{"t":2,"captured_at":"` + at + `"} ` + at, `{"t":3,"captured_at":"2026-03-01T02:00:00.000Z"} `},
	} {
		t.Run(stamp, func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
				settings := config(withRule(func(r *Rule) { r.Stamp = stamp }))
				s.apply(settings)
				beforeTheClockWasSet := plain("sensors/a", `{"t":2,"captured_at":"1970-01-01T00:00:09.000Z","clock_unset":true}`)
				beforeTheClockWasSet.Stamped = true
				s.publish(plain("sensors/a", `{"t":1}`), plain("sensors/a", "bare"), beforeTheClockWasSet)
				time.Sleep(time.Hour)
				cloud.restore()
				time.Sleep(time.Until(dayOne.Add(2 * time.Hour)))
				s.trickle(plain("sensors/a", `{"t":3}`))
				var got []string
				for _, a := range cloud.arrivals() {
					got = append(got, string(a.Payload)+" "+userProperty(a.Properties, "captured_at"))
				}
				same(s, got, want...)
			})
		})
	}
}
