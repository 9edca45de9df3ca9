package bridge

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

func TestSmallestConfigSpoolsFromFirstBoot(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit func(*Rule)
		want []string
		note string
	}{
		"default":       {func(*Rule) {}, []string{"sensors/a=fleeting", "sensors/a=kept"}, ""},
		"QoS 1 only":    {func(r *Rule) { r.QueueQoS0 = new(false) }, []string{"sensors/a=kept"}, "QoS 0 messages on \"sensors/#\" are not kept"},
		"rule at QoS 0": {func(r *Rule) { r.QoS = 0 }, nil, "set qos = 1"},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
				settings := config(func(s *Settings) { c.edit(&s.Out[0]) })
				mentions(s, strings.Join(settings.Notes(), "\n"), c.note)
				s.apply(settings)
				fleeting := edge.Message{Topic: "sensors/a", Payload: []byte("fleeting")}
				s.publish(fleeting, plain("sensors/a", "kept"), plain("other", "local"))
				cloud.restore()
				s.awaitDrained()
				same(s, cloud.seen(), c.want...)

				s.publish(fleeting)
				settle()
				same(s, cloud.seen(), append(c.want, "sensors/a=fleeting")...)
			})
		})
	}
}

func TestFullSpoolDrainsUnaided(t *testing.T) {
	t.Parallel()
	for _, whenFull := range []edge.WhenFull{edge.DropOldest, edge.DropNewest, edge.Reject} {
		t.Run(whenFull.String(), func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
				const offered = 200
				s.apply(config(func(s *Settings) { s.MaxQueuedBytes, s.WhenFull = 100_000, whenFull }))
				refused := 0
				for n := 1; n <= offered; n++ {
					if errors.Is(s.offer(padded(n, 1000))[0], edge.ErrNoRoom) {
						refused++
					}
				}
				cloud.restore()
				s.awaitDrained()

				kept := cloud.count()
				if kept < 80 || kept > 100 {
					s.Fatalf("a spool with room for about 100 kept %d", kept)
				}
				want := span(1, kept)
				if whenFull == edge.DropOldest {
					want = span(offered-kept+1, offered)
				}
				same(s, cloud.numbers(), want...)
				if whenFull == edge.Reject {
					equal(s, "refused", refused, offered-kept)
				} else {
					equal(s, "dropped", s.status().Dropped["queue_full"], uint64(offered-kept))
				}
			})
		})
	}
}

func TestDrainFillsTheWindow(t *testing.T) {
	const queued, roundTrip = 5000, 300 * time.Millisecond
	onSite(t, habits{unreachable: errNoRoute, roundTrip: roundTrip}, func(s *site, cloud *remote) {
		s.apply(config())
		shown := s.listen("$SYS/limpet/bridge/cloud")
		s.publish(readings(1, queued)...)
		time.Sleep(time.Minute)
		cloud.restore()
		s.within(time.Hour, "the first message", func() bool { return cloud.count() > 0 })

		last, depth := queued, int64(queued)
		for range 3 {
			for range 100 { // live traffic at 20 a second
				last++
				s.must(s.sensor.Publish(s.Context(), padded(last, 8), nil))
				time.Sleep(50 * time.Millisecond)
			}
			var status Status
			s.must(json.Unmarshal([]byte(shown.latest()), &status))
			if status.SpoolMessages >= depth || status.OldestAgeSeconds < 60 || status.SendRate < 100 || status.DrainSeconds == 0 {
				s.Fatalf("mid-drain, after a depth of %d: %+v", depth, status)
			}
			depth = status.SpoolMessages
		}
		s.awaitDrained()
		same(s, cloud.numbers(), span(1, last)...)
		arrivals := cloud.arrivals()
		trips := int(arrivals[queued-1].at.Sub(arrivals[0].at) / roundTrip)
		if ideal := queued / defaultInflight; trips > ideal+1 {
			s.Fatalf("took %d round trips where %d would do", trips, ideal)
		}
	})
}

// busiestSecond returns the most arrivals in any one second.
func busiestSecond(arrivals []arrival) (most int) {
	for first, last := 0, 0; last < len(arrivals); last++ {
		for arrivals[last].at.Sub(arrivals[first].at) >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

func TestRateLimitHoldsAndAlarmPassesBacklog(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute, roundTrip: 300 * time.Millisecond}, func(s *site, cloud *remote) {
		s.apply(config(withAlarms, func(s *Settings) { s.MaxRate = 50 }))
		s.publish(readings(1, 2000)...)
		cloud.restore()
		s.within(time.Hour, "a start", func() bool { return cloud.count() > 300 })
		raised := time.Now()
		s.publish(plain("alarms/fire", "now"))
		s.awaitDrained()

		arrivals := cloud.arrivals()
		if took := arrivals[slices.Index(cloud.seen(), "alarms/fire=now")].at.Sub(raised); took > 100*time.Millisecond {
			s.Fatalf("the alarm took %v", took)
		}
		equal(s, "messages in the busiest second", busiestSecond(arrivals), 50)
		same(s, cloud.numbers(), span(1, 2000)...)
	})
}

func TestUpstreamWindowHoldsAlsoOnResend(t *testing.T) {
	h := habits{unreachable: errNoRoute, roundTrip: 100 * time.Millisecond, connack: mqtt.Connack{ReceiveMaximum: 10}}
	onSite(t, h, func(s *site, cloud *remote) {
		s.apply(config(withAlarms, func(s *Settings) { s.StatusTopic = "up" }))
		s.publish(readings(1, 100)...)
		s.publish(plain("alarms/a", "x"), plain("alarms/b", "x"))
		cloud.restore()
		s.within(time.Hour, "a start", func() bool { return cloud.count() > 30 })
		cloud.cut(nil)
		s.awaitDrained()
		same(s, firsts(cloud.numbers()), span(1, 100)...)
		equal(s, "most in flight", cloud.peak, 10)
		if repeats := len(cloud.numbers()) - 100; repeats < 1 || repeats > 10 {
			s.Fatalf("%d repeats, with a window of 10", repeats)
		}
	})
}

func TestUpstreamWithoutQoS1OrRetain(t *testing.T) {
	h := habits{silent: true, roundTrip: time.Second, connack: mqtt.Connack{MaxQoS: new(byte(0)), RetainUnavailable: true}}
	onSite(t, h, func(s *site, cloud *remote) {
		s.apply(config())
		s.publish(retained("sensors/a", "1"))
		cloud.restore()
		s.within(time.Hour, "the message", func() bool { return cloud.count() == 1 })
		equal(s, "spooled before the upstream has answered anything", s.status().SpoolMessages, 1)
		s.awaitDrained()
		if a := cloud.arrivals()[0]; a.QoS != 0 || a.Retain {
			s.Fatalf("sent %+v", a.Publish)
		}
	})
}

func TestStaleMessagesExpire(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.Out[0].TTL, s.MaxBackoff = time.Minute, 10*time.Second }))
		for n, outage := range []time.Duration{10 * time.Second, time.Hour} {
			cloud.cut(errNoRoute)
			s.awaitState(Down)
			s.publish(readings(10*n+1, 10*n+3)...)
			time.Sleep(outage)
			s.publish(padded(10*n+4, 8))
			cloud.restore()
			s.awaitDrained()
		}
		same(s, cloud.numbers(), 1, 2, 3, 4, 14)
		equal(s, "expired", s.status().Dropped["expired"], 3)
		same(s, s.alarms(), "loss/bridge")
	})
}

func TestMessagesAgeWhileTheyWaitTheirTurn(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.Out[0].TTL, s.MaxRate = 25*time.Second, 0.1 }))
		s.awaitState(Up)
		messages := readings(1, 5)
		messages[1].Expiry, messages[2].Expiry = 5*time.Second, time.Minute
		s.publish(messages...)
		s.awaitDrained()
		same(s, cloud.numbers(), 1, 3, 4)
		equal(s, "expiry sent", cloud.arrivals()[1].Expiry, 50)
	})
}

func TestRulesShapeMessages(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) {
			s.Out = []Rule{
				rule("#", func(r *Rule) { r.LocalPrefix, r.RemotePrefix = "home/", "sites/7/" }),
				rule("plain/#", func(r *Rule) { r.Retain = new(false) }),
				rule("last/#", func(r *Rule) { r.Retain, r.RemoteTopic = new(true), "latest" }),
			}
		}))
		rich := retained("home/t", "1")
		rich.Properties = (&mqtt.Properties{ContentType: "text/plain", User: []mqtt.UserProperty{{Key: "k", Value: "v"}}}).Append(nil)
		s.publish(rich, retained("plain/t", "2"), plain("last/t", "3"))
		s.awaitDrained()
		same(s, cloud.seen(), "sites/7/t=1", "plain/t=2", "latest=3")
		a := cloud.arrivals()
		same(s, []bool{a[0].Retain, a[1].Retain, a[2].Retain, bytes.Equal(a[0].Properties, rich.Properties)}, true, false, true, true)
	})
}

func TestMessageInSeveralPrioritiesIsSentOnce(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) {
			s.Out = append(s.Out, rule("+/fire", priority(5)), rule("sensors/+", priority(1)), rule("sensors/#"))
		}))
		s.publish(plain("sensors/a/b", "low"), plain("sensors/a", "middle"), plain("sensors/fire", "high"))
		equal(s, "backlog", s.status().SpoolMessages, 3)
		cloud.restore()
		s.awaitDrained()
		same(s, slices.Sorted(slices.Values(cloud.seen())), "sensors/a/b=low", "sensors/a=middle", "sensors/fire=high")
	})
}

func TestDailyBudget(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		const budget = 50_000
		settings := config(withAlarms, func(s *Settings) { s.MaxBytesPerDay = budget })
		time.Sleep(22 * time.Hour) // the fake clock starts at midnight
		s.apply(settings)
		for n := 1; n <= 70; n++ {
			s.publish(padded(n, 1000))
		}
		s.awaitState(Limited)
		sent := cloud.count()
		if used := s.status().BytesToday; used < budget || used > budget+1100 {
			s.Fatalf("stopped after %d bytes", used)
		}

		s.restart(settings)
		s.awaitState(Limited)
		same(s, s.alarms(), "bridge/cloud/budget")
		s.publish(plain("alarms/fire", "now"))
		time.Sleep(110 * time.Minute)
		same(s, cloud.seen()[sent:], "alarms/fire=now")

		time.Sleep(10 * time.Minute)
		same(s, cloud.numbers(), span(1, 70)...)
		same(s, s.alarms())
		if status := s.status(); status.BytesToday > budget/2 || status.BytesThisMonth < 70_000 {
			s.Fatalf("on the second day: %+v", status)
		}
	})
}

func TestTopicAliases(t *testing.T) {
	long := "sensors/" + strings.Repeat("x", 200)
	onSite(t, habits{connack: mqtt.Connack{TopicAliasMaximum: 1}}, func(s *site, cloud *remote) {
		s.apply(config())
		var want []string
		for range 2 { // each connection starts without any
			for range 20 {
				s.publish(plain(long, "a"), plain("sensors/b", "b"))
				want = append(want, long+"=a", "sensors/b=b")
			}
			s.awaitDrained()
			cloud.cut(nil)
			settle()
		}
		same(s, cloud.seen(), want...)
		if sent := s.status().BytesSent; sent > 2500 {
			s.Fatalf("%d bytes sent", sent)
		}

		cloud.set(func(h *habits) { h.connack.TopicAliasMaximum = 0 }) // it goes back on its word
		s.publish(plain(long, "last"))
		s.awaitDrained()
		equal(s, "last", cloud.seen()[80], long+"=last")
	})
}
