package bridge

import (
	"context"
	"encoding/json"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

func (c *remote) dialTimes() []time.Time {
	return look(c, func(c *remote) []time.Time { return slices.Clone(c.dials) })
}

func TestReconnectStormBacksOff(t *testing.T) {
	onSite(t, habits{lifetime: 100 * time.Millisecond}, func(s *site, cloud *remote) {
		s.apply(config(cloud.secure(newIdentity(s, time.Now()))))
		for n := range 360 { // live traffic that gets through is no reason to hurry
			s.publish(padded(n, 8))
			time.Sleep(10 * time.Second)
		}
		dials, gaps := cloud.dialTimes(), map[time.Duration]bool{}
		for i := 1; i < len(dials); i++ {
			gap, ceiling := dials[i].Sub(dials[i-1])-100*time.Millisecond, min(time.Second<<min(i-1, 10), 2*time.Minute)
			if gap < ceiling/2 || gap > ceiling {
				s.Fatalf("wait %d was %v, want half to all of %v", i, gap, ceiling)
			}
			gaps[gap] = true
		}
		if len(gaps) < 30 {
			s.Fatalf("only %d different waits in %d dials", len(gaps), len(dials))
		}
		s.awaitState(Down)
		status := s.status()
		equal(s, "bytes on the wire", status.BytesSent+status.BytesReceived, cloud.bytes)

		cloud.set(func(h *habits) { h.lifetime = 0 })
		time.Sleep(2*time.Minute + stableSpell)
		before := len(cloud.dialTimes())
		cloud.cut(nil)
		s.within(time.Second, "a dial after a stable spell", func() bool { return len(cloud.dialTimes()) > before })
	})
}

func TestHungDialerTouchesNothingLocal(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, func(ctx context.Context, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		local := s.listen("local/#")
		start := time.Now()
		s.apply(config())
		equal(s, "time to apply", time.Since(start), 0)
		for n := range 40 {
			s.must(s.sensor.Publish(s.Context(), plain("local/a", "x"), nil))
			synctest.Wait() // no time passes
			equal(s, "delivered", len(local.all()), n+1)
			time.Sleep(time.Second)
		}
		mentions(s, s.status().Cause, "did not answer")
		start = time.Now()
		s.apply()
		equal(s, "time to remove", time.Since(start), 0)
	})
}

func TestStatusTellsOfADeadLink(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		shown := s.listen("$SYS/limpet/bridge/cloud")
		published := func() (status Status) {
			s.must(json.Unmarshal([]byte(shown.latest()), &status))
			return status
		}
		s.apply(config())
		settle()
		if up := published(); up.State != Up || !up.Connected || up.URL != "mqtt://cloud.test" || up.Protocol != "5" {
			s.Fatalf("%+v", up)
		}

		lookup := &net.OpError{Op: "dial", Err: &net.DNSError{Name: "cloud.test", Err: "server misbehaving"}}
		cloud.set(func(h *habits) { h.silent, h.unreachable = true, lookup })
		s.within(90*time.Second, "down", func() bool { return published().State == Down })
		wentDown := time.Now()
		mentions(s, strings.Join(shown.seen(), ""), "keep-alive")

		s.publish(readings(1, 7)...)
		time.Sleep(time.Minute)
		down := published()
		mentions(s, down.Cause, "cannot resolve cloud.test")
		if down.Connected || down.SpoolMessages != 7 || down.OldestAgeSeconds < 50 || wentDown.Sub(down.Since).Abs() > 3*time.Second {
			s.Fatalf("went down at %v: %+v", wentDown, down)
		}
	})
}

func TestWithheldAckIsNoticed(t *testing.T) {
	withheld := false
	withholdOnce := func(_ *visit, p *mqtt.Publish) answer {
		if !withheld && p.Payload[0] == '2' {
			withheld = true
			return ignore
		}
		return accept
	}
	onSite(t, habits{onPublish: withholdOnce}, func(s *site, cloud *remote) {
		s.apply(config())
		s.awaitState(Up)
		s.publish(readings(1, 3)...)
		s.within(32*time.Second, "the resend", func() bool { return cloud.count() == 3 })
		same(s, cloud.numbers(), 1, 3, 2)
	})
}

// A crawl is a connection that carries 2,000 bytes a second upstream.
type crawl struct{ net.Conn }

func (c crawl) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, 200) {
		time.Sleep(time.Duration(len(chunk)) * time.Second / 2000)
		if _, err := c.Conn.Write(chunk); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func TestLargeMessageCrossesASlowLink(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cloud := newRemote(habits{})
		s := newSite(t, func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := cloud.dial(ctx, address)
			return crawl{conn}, err
		})
		s.apply(config())
		s.publish(padded(1, 400_000), padded(2, 400_000), padded(3, 8))
		s.awaitDrained()
		same(s, cloud.numbers(), 1, 2, 3)
	})
}

func TestCertificateTroubleIsNamed(t *testing.T) {
	t.Parallel()
	for cause, edit := range map[string]func(*site, *remote) func(*Settings){
		"the clock is probably unset": func(s *site, c *remote) func(*Settings) {
			return c.secure(newIdentity(s, time.Now().AddDate(26, 0, 0)))
		},
		"expired at": func(s *site, c *remote) func(*Settings) {
			return c.secure(newIdentity(s, time.Now().AddDate(-2, 0, 0)))
		},
		"set ca_file": func(s *site, c *remote) func(*Settings) {
			trustFormer := c.secure(newIdentity(s, time.Now()))
			c.secure(newIdentity(s, time.Now()))
			return trustFormer
		},
		"set server_name": func(s *site, c *remote) func(*Settings) {
			trust := c.secure(newIdentity(s, time.Now()))
			return func(s *Settings) { trust(s); s.ServerName = "other.test" }
		},
	} {
		t.Run(cause, func(t *testing.T) {
			onSite(t, habits{}, func(s *site, cloud *remote) {
				s.apply(config(edit(s, cloud)))
				s.awaitState(Down)
				mentions(s, s.status().Cause, cause)
			})
		})
	}
}

func TestRefusedLoginIsNamed(t *testing.T) {
	h := habits{connack: mqtt.Connack{ReasonString: "go\x1b[2Jaway"}}
	h.onConnect = func(*visit) answer { return answer(mqtt.BadUserNameOrPassword) }
	onSite(t, h, func(s *site, _ *remote) {
		s.apply(config(func(s *Settings) { s.Username, s.Password = "gw", "hunter2" }))
		s.awaitState(Down)
		cause := s.status().Cause
		mentions(s, cause, "0x86", "credentials", "away")
		if strings.Contains(cause, "hunter2") || strings.Contains(cause, "\x1b") {
			s.Fatalf("%q", cause)
		}
	})
}

func versions(c *remote) (offered []mqtt.Version) {
	for _, login := range c.logins() {
		offered = append(offered, login.Version)
	}
	return offered
}

func hangUpOn5(v *visit) answer { return map[mqtt.Version]answer{mqtt.V5: hangUp}[v.Version] }

func TestVersionFallback(t *testing.T) {
	t.Parallel()
	t.Run("a refusal is remembered", func(t *testing.T) {
		onSite(t, habits{onConnect: only311}, func(s *site, cloud *remote) {
			s.apply(config())
			settle()
			cloud.cut(nil)
			settle()
			same(s, versions(cloud), mqtt.V5, mqtt.V311, mqtt.V311)
			equal(s, "protocol", s.status().Protocol, "3.1.1")
		})
	})
	t.Run("a server that just hangs up is asked again", func(t *testing.T) {
		onSite(t, habits{onConnect: hangUpOn5}, func(s *site, cloud *remote) {
			s.apply(config())
			settle()
			equal(s, "protocol", s.status().Protocol, "3.1.1")
			before := len(cloud.logins())
			s.restart(config())
			settle()
			same(s, versions(cloud)[before:], mqtt.V5, mqtt.V311)

			cloud.set(func(h *habits) { h.onConnect = nil })
			s.within(time.Hour, "MQTT 5", func() bool { return s.status().Protocol == "5" })
		})
	})
	t.Run("a bad link at first contact chooses nothing", func(t *testing.T) {
		cuts := 0
		unlucky := func(v *visit) answer {
			if cuts < 5 && hangUpOn5(v) == hangUp {
				cuts++
				return hangUp
			}
			return accept
		}
		// As Mosquitto does, it acknowledges over MQTT 3 what it forbids.
		forbid := always(answer(mqtt.NotAuthorized))
		onSite(t, habits{onConnect: unlucky, onPublish: forbid}, func(s *site, _ *remote) {
			s.apply(config())
			s.publish(readings(1, 1)...)
			s.awaitDrained()
			equal(s, "protocol", s.status().Protocol, "5")
			equal(s, "dead letters", s.status().DeadLetters, 1)
		})
	})
	t.Run("what was spoken is remembered", func(t *testing.T) {
		onSite(t, habits{}, func(s *site, cloud *remote) {
			s.apply(config())
			settle()
			cloud.set(func(h *habits) { h.onConnect = hangUpOn5 })
			s.restart(config())
			time.Sleep(time.Hour)
			equal(s, "offered MQTT 3", slices.Contains(versions(cloud), mqtt.V311), false)

			cloud.set(func(h *habits) { h.onConnect = only311 })
			s.awaitState(Up)
		})
	})
	t.Run("an outage is no reason", func(t *testing.T) {
		onSite(t, habits{onConnect: func(*visit) answer { return hangUp }}, func(s *site, cloud *remote) {
			s.apply(config())
			time.Sleep(time.Hour)
			cloud.set(func(h *habits) { h.onConnect = nil })
			s.awaitState(Up)
			equal(s, "protocol", s.status().Protocol, "5")
		})
	})
}

// byAddress dials one of several clouds.
func byAddress(clouds map[string]*remote) upstream.DialFunc {
	return func(ctx context.Context, address string) (net.Conn, error) { return clouds[address].dial(ctx, address) }
}

func TestFallbackAndReturn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		first, second := newRemote(habits{unreachable: errNoRoute}), newRemote(habits{roundTrip: time.Second})
		s := newSite(t, byAddress(map[string]*remote{"first.test:1883": first, "second.test:1884": second}))
		s.apply(config(func(s *Settings) { s.URLs = []string{"mqtt://first.test", "mqtt://second.test:1884"} }))
		for n := 1; n <= 1000; n++ {
			if n == 400 {
				equal(s, "URL", s.status().URL, "mqtt://second.test:1884")
				status := s.status()
				same(s, status.URLs, URLStatus{"mqtt://first.test", errNoRoute.Error()}, URLStatus{URL: "mqtt://second.test:1884"})
				equal(s, "fallback", status.Fallback, true)
				first.restore()
			}
			s.must(s.sensor.Publish(s.Context(), padded(n, 8), nil))
			time.Sleep(700 * time.Millisecond)
		}
		s.awaitDrained()
		equal(s, "URL", s.status().URL, "mqtt://first.test")
		equal(s, "connections to the fallback", len(second.logins()), 1)
		same(s, append(second.numbers(), first.numbers()...), span(1, 1000)...)
	})
}

func TestWaitingForAnAckIsNoProgress(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		mute, second := newRemote(habits{onPublish: func(*visit, *mqtt.Publish) answer { return ignore }}), newRemote(habits{})
		s := newSite(t, byAddress(map[string]*remote{"cloud.test:1883": mute, "second.test:1883": second}))
		s.apply(config(func(s *Settings) { s.URLs, s.AckTimeout = append(s.URLs, "mqtt://second.test"), 2*stableSpell }))
		s.publish(readings(1, 5)...)
		s.awaitDrained()
		same(s, second.numbers(), span(1, 5)...)
	})
}

func TestStatusTopic(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.StatusTopic = "fleet/gw" }))
		settle()
		s.Close()
		settle()
		same(s, cloud.seen(), "fleet/gw=online")
		will := cloud.logins()[0].Will
		if !cloud.arrivals()[0].Retain || !will.Retain || string(will.Topic)+"="+string(will.Payload) != "fleet/gw=offline" {
			s.Fatalf("will: %+v", will)
		}
		same(s, cloud.goodbyes, mqtt.DisconnectWithWill)
	})
}

func TestWillIsFittedToTheUpstream(t *testing.T) {
	strict := func(v *visit) answer {
		switch {
		case v.Will.Retain:
			return answer(mqtt.RetainNotSupported)
		case v.Will.QoS > 0:
			return answer(mqtt.QoSNotSupported)
		}
		return accept
	}
	onSite(t, habits{onConnect: strict, connack: mqtt.Connack{RetainUnavailable: true, MaxQoS: new(byte(0))}}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.StatusTopic = "fleet/gw" }))
		s.publish(plain("sensors/a", "1"))
		s.awaitDrained()
		same(s, cloud.seen(), "fleet/gw=online", "sensors/a=1")
	})
}

func (s *site) commits() int64 {
	stats, err := s.broker.Stats(s.Context())
	s.must(err)
	return stats.Storage.Commits
}

func TestIdleBridgeIsQuiet(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		shown := s.listen("$SYS/limpet/bridge/cloud")
		s.apply(config(withCommands, func(s *Settings) {
			s.MaxBytesPerDay = 10 << 20
			s.Out = append(s.Out, rule("$SYS/limpet/bridge/#", func(r *Rule) { r.QoS = 0 }))
		}))
		settle()
		stored := s.commits()
		for n := range 20 {
			s.publish(padded(n, 8))
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		equal(s, "commits for messages acknowledged at once", s.commits(), stored)
		mentions(s, shown.latest(), `"send_rate":0,`)

		statuses := len(shown.all())
		time.Sleep(10 * time.Hour)
		equal(s, "commits while idle", s.commits(), stored)
		equal(s, "connections", len(cloud.logins()), 1)
		if more := len(shown.all()) - statuses; more > 10 {
			s.Fatalf("%d status messages in ten idle hours", more)
		}
	})
}

func TestOutageAndLastDeliveryOutlastRestartsAndEdits(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.apply(config())
		time.Sleep(time.Minute)
		s.trickle(readings(1, 1)...)
		time.Sleep(time.Until(dayOne.Add(time.Hour)))
		cloud.cut(errNoRoute)
		time.Sleep(time.Hour)
		s.apply(config(withAlarms))
		time.Sleep(time.Hour)
		s.restart(config())
		status := s.status()
		same(s, []time.Duration{status.LastDelivery.Sub(dayOne), status.DownSince.Sub(dayOne), status.Since.Sub(dayOne)}, time.Minute, time.Hour, time.Hour)
		if status.BytesToday == 0 || status.BytesThisMonth != status.BytesToday {
			s.Fatalf("%+v", status)
		}
		cloud.restore()
		s.awaitState(Up)
		equal(s, "down since", s.status().DownSince, time.Time{})
	})
}

func TestUpstreamThatOnlyAcceptsAndHangsUpIsDown(t *testing.T) {
	onSite(t, habits{lifetime: 2500 * time.Millisecond}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.MaxBackoff = time.Second }))
		settle()
		shown := s.listen("$SYS/limpet/bridge/cloud")
		time.Sleep(5 * time.Minute)
		equal(s, "ever up", strings.Contains(strings.Join(shown.seen(), ""), `"connected":true`), false)
		cloud.set(func(h *habits) { h.lifetime = 0 })
		s.within(15*time.Second, "up", func() bool { return s.status().State == Up })
	})
}

func TestMonthIsProjectedFromTheRecentRate(t *testing.T) {
	onSite(t, habits{}, func(s *site, _ *remote) {
		s.apply(config())
		s.awaitState(Up)
		equal(s, "projection at once", s.status().ProjectedMonthBytes, 0)
		s.trickle(slices.Repeat([]edge.Message{padded(1, 979)}, 100)...) // 1,000 bytes each, with its acknowledgement
		if got := float64(s.status().ProjectedMonthBytes) / (30 * 86400); math.Abs(got-1000) > 10 {
			s.Fatalf("projected %.0f bytes a second", got)
		}
	})
}
