package bridge

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

func command(id int, topic, payload string) *mqtt.Publish {
	return &mqtt.Publish{Topic: []byte(topic), Payload: []byte(payload), QoS: 1, PacketID: uint16(id)}
}

// offlineDevice returns a persistent subscriber to commands that is not reading.
func (s *site) offlineDevice(room int64) *edge.Client {
	device := s.client(edge.ClientOptions{ID: "$test/device", Persistent: true, MaxQueuedBytes: room, WhenFull: edge.Reject})
	s.must(device.SetSubscriptions(s.Context(), []edge.Subscription{{Filter: "cmd/#", QoS: 1}}))
	return device
}

func TestInboundRules(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		local := s.listen("cmd/#")
		s.apply(config(func(s *Settings) {
			s.In = []Rule{rule("#", func(r *Rule) { r.LocalPrefix, r.RemotePrefix, r.TTL = "cmd/", "sites/7/cmd/", time.Minute })}
			s.MaxInboundSize = 1 << 10
		}))
		settle()
		same(s, cloud.asked(), "+sites/7/cmd/#")
		rich := command(1, "sites/7/cmd/relay", "on")
		rich.Retain, rich.Properties = true, (&mqtt.Properties{ResponseTopic: "reply"}).Append(nil)
		exactlyOnce := command(5, "sites/7/cmd/valve", "shut")
		exactlyOnce.QoS = 2
		cloud.push(rich, command(2, "stray", "x"), command(3, "sites/7/cmd/big", strings.Repeat("x", 200_000)),
			command(4, "sites/7/cmd/\xff", "x"), exactlyOnce)
		settle()
		cloud.push(&mqtt.Ack{Type: mqtt.TypePubrel, PacketID: 5})
		settle()

		same(s, local.seen(), "cmd/relay=on", "cmd/valve=shut")
		if m := local.all()[0]; !m.Retain || !slices.Equal(m.Properties, rich.Properties) || m.Expiry <= 0 || m.Expiry > time.Minute {
			s.Fatalf("%+v", m)
		}
		same(s, cloud.acked(), 1, 2, 3, 4, 5, 5)
		same(s, []mqtt.Type{cloud.acks[4].Type, cloud.acks[5].Type}, mqtt.TypePubrec, mqtt.TypePubcomp)
		dropped := s.status().Dropped
		same(s, []uint64{dropped[dropNoRule], dropped[dropTooLarge], dropped[dropInvalid]}, 1, 1, 1)
		equal(s, "connections", len(cloud.logins()), 1)

		s.restart(config())
		same(s, s.alarms(), "loss/bridge")
		equal(s, "counted for good", s.status().Dropped[dropNoRule], 1)
	})
}

func TestInboundIsAcknowledgedOnlyOnceStored(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		defer s.offlineDevice(0).Close()
		s.apply(config(withCommands))
		settle()
		before := s.commits()
		cloud.push(command(1, "cmd/relay", "on"))
		for synctest.Wait(); len(cloud.acked()) == 0; synctest.Wait() {
			time.Sleep(time.Millisecond)
		}
		if s.commits() == before {
			s.Fatal("acknowledged with nothing written")
		}
	})
}

func TestInboundWaitsForRoomWhileSendingGoesOn(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		device := s.offlineDevice(3000)
		s.apply(config(withCommands))
		settle()
		var want []string
		for n := 1; n <= 40; n++ { // small ones must not slip past large ones
			payload := fmt.Sprintf("%-*d", 5+n%2*900, n)
			cloud.push(command(n, "cmd/n", payload))
			want = append(want, "cmd/n="+payload)
		}
		time.Sleep(10 * time.Minute)
		s.publish(readings(1, 5)...)
		s.awaitDrained()
		if acked := len(cloud.acked()); acked == 0 || acked > 8 {
			s.Fatalf("%d acknowledged with room for about 6", acked)
		}
		mentions(s, strings.Join(s.status().Warnings, ""), "wait unacknowledged")

		local := s.consume(device)
		s.within(time.Minute, "every ack", func() bool { return len(cloud.acked()) == 40 })
		same(s, local.seen(), want...)
		same(s, cloud.acked(), span(1, 40)...)
		if slices.ContainsFunc(cloud.acks, func(a mqtt.Ack) bool { return a.Reason.Failed() }) {
			s.Fatal("a negative acknowledgement")
		}
		same(s, s.status().Warnings)
		equal(s, "connections", len(cloud.logins()), 1)
	})
}

func TestInvalidInboundLetsNoneOvertake(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.retune(func(s *edge.Settings) { s.Limits.MaxPacketSize = 2000 })
		device := s.offlineDevice(1500)
		s.apply(config(withCommands))
		settle()
		large := strings.Repeat("x", 1000)
		cloud.push(command(1, "cmd/1", large), command(2, "cmd/2", large), command(3, "cmd/3", large+large), command(4, "cmd/4", "x"))
		settle()
		local := s.consume(device)
		s.within(time.Minute, "every ack", func() bool { return len(cloud.acked()) == 4 })
		same(s, local.seen(), "cmd/1="+large, "cmd/2="+large, "cmd/4=x")
	})
}

func TestInboundFloodIsFetchedAgain(t *testing.T) {
	const flood = 60
	big := strings.Repeat("x", 100_000)
	onSite(t, habits{onConnect: only311}, func(s *site, cloud *remote) {
		device := s.offlineDevice(250_000)
		s.apply(config(withCommands))
		settle()
		sendUnacknowledged := func() {
			for n := len(cloud.acked()) + 1; n <= flood; n++ {
				cloud.push(command(n, fmt.Sprint("cmd/", n), big))
			}
		}
		sendUnacknowledged()
		s.publish(readings(1, 5)...)
		s.awaitDrained()
		time.Sleep(10 * time.Minute)
		equal(s, "connects", s.status().Connects, 1)

		local := s.consume(device)
		for connects := uint64(1); len(cloud.acked()) < flood; time.Sleep(time.Minute) {
			if now := s.status().Connects; now > connects {
				connects = now
				sendUnacknowledged()
			} else if time.Now().Day() > 1 {
				s.Fatalf("stuck after %d", len(cloud.acked()))
			}
		}
		same(s, cloud.acked(), span(1, flood)...)
		for i, m := range local.all() {
			equal(s, "topic", m.Topic, fmt.Sprint("cmd/", i+1))
		}
	})
}

func TestRefusedSubscriptionDoesNotStopSending(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]answer{"refused": answer(mqtt.NotAuthorized), "hung up on": hangUp, "ignored": ignore} {
		t.Run(name, func(t *testing.T) {
			forbid := func(_ *visit, p *mqtt.Subscribe) answer {
				return map[string]answer{"secret/#": refusal}[p.Subscriptions[0].Filter]
			}
			onSite(t, habits{onSubscribe: forbid}, func(s *site, cloud *remote) {
				s.apply(config(func(s *Settings) { s.In = []Rule{rule("secret/#"), rule("cmd/#")} }))
				s.publish(readings(1, 100)...)
				s.within(10*time.Second, "the readings", func() bool { return cloud.count() == 100 })
				time.Sleep(2 * time.Hour)
				mentions(s, strings.Join(s.status().Warnings, ""), `not subscribed to "secret/#"`)
				if !slices.Contains(cloud.asked(), "+cmd/#") || len(cloud.logins()) > 20 {
					s.Fatalf("%d connections asked for %v", len(cloud.logins()), cloud.asked())
				}

				cloud.set(func(h *habits) { h.onSubscribe = nil })
				s.within(20*time.Minute, "the subscription", func() bool { return len(s.status().Warnings) == 0 })
				same(s, cloud.numbers(), span(1, 100)...)
			})
		})
	}
}

func TestRemovedInRuleIsUnsubscribed(t *testing.T) {
	onSite(t, habits{connack: mqtt.Connack{SessionPresent: true}}, func(s *site, cloud *remote) {
		s.apply(config(func(s *Settings) { s.In = []Rule{rule("old/#"), rule("cmd/#")} }))
		settle()
		for range 2 {
			s.restart(config(withCommands))
			settle()
		}
		same(s, cloud.asked(), "+old/#", "+cmd/#", "-old/#", "+cmd/#", "+cmd/#")
		if login := cloud.logins()[0]; login.CleanStart || login.SessionExpiry == 0 {
			s.Fatalf("asked for no session: %+v", login)
		}
	})
}

func TestTopicMappedBothWaysDoesNotEcho(t *testing.T) {
	t.Parallel()
	not5 := func(v *visit) answer {
		return map[mqtt.Version]answer{mqtt.V5: answer(mqtt.UnsupportedProtocolVersion)}[v.Version]
	}
	for name, c := range map[string]struct {
		onConnect func(*visit) answer
		inbound   bool
	}{
		"No Local":    {nil, true},
		"try_private": {not5, true},
		"neither":     {only311, false},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{onConnect: c.onConnect}, func(s *site, cloud *remote) {
				local := s.listen("sensors/#")
				s.apply(config(func(s *Settings) {
					s.Out = append(s.Out, rule("sensors/remote", priority(1)))
					s.In = []Rule{rule("#"), rule("cmd/#")}
				}))
				s.publish(retained("sensors/local", "1"))
				settle()
				if c.inbound {
					cloud.push(command(1, "sensors/remote", "2"))
					settle()
					same(s, local.seen(), "sensors/local=1", "sensors/remote=2")
				} else {
					same(s, local.seen(), "sensors/local=1")
					same(s, cloud.asked(), "+cmd/#")
					cloud.push(command(1, "cmd/relay", "on"))
					settle()
					equal(s, "received by the rule that cannot echo", s.status().MessagesReceived, 1)
					mentions(s, strings.Join(s.status().Warnings, ""), "neither No Local nor try_private")
				}
				same(s, cloud.seen(), "sensors/local=1")
			})
		})
	}
}

func waits(l *listener) (all []time.Duration) {
	for _, m := range l.all() {
		all = append(all, m.Waited)
	}
	return all
}

func TestCommandsSayHowLongTheyCanHaveWaited(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"5", "3.1.1", "3.1"} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(version, " restart ", restart), func(t *testing.T) {
				onSite(t, habits{connack: mqtt.Connack{SessionPresent: true}, roundTrip: 200 * time.Millisecond}, func(s *site, cloud *remote) {
					settings := config(withCommands, func(s *Settings) { s.ProtocolVersion, s.StatusTopic = version, "up" })
					s.apply(settings)
					time.Sleep(time.Hour)
					cloud.cut(errNoRoute)
					issued := time.Now()
					time.Sleep(time.Hour)
					if restart {
						s.restart(settings)
					}
					local := s.listen("cmd/#")
					// With a window of one, it sends each when the last is acknowledged.
					cloud.set(func(h *habits) {
						h.unreachable, h.onAck = nil, func(v *visit, id int) {
							if id < 10 {
								v.reply(command(id+1, "cmd/old", "x").Append(nil, v.Version), 0)
							}
						}
						h.onSubscribe = func(v *visit, _ *mqtt.Subscribe) answer { h.onAck(v, 0); return accept }
					})
					s.within(time.Hour, "online again", func() bool { return cloud.count() == 2 })
					equal(s, "commands before that", len(waits(local)), 10)
					for _, waited := range waits(local) {
						if outage := time.Since(issued); waited < outage-10*time.Second || waited > outage+2*time.Minute {
							s.Fatalf("after an outage of %v a command says %v", outage, waited)
						}
					}
					cloud.push(command(11, "cmd/new", "x"))
					settle()
					equal(s, "wait of a live command", waits(local)[10], 0)
				})
			})
		}
	}
}

func TestTimeOnAFallbackCountsAsWaiting(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		first, second := newRemote(habits{connack: mqtt.Connack{SessionPresent: true}}), newRemote(habits{})
		s := newSite(t, byAddress(map[string]*remote{"cloud.test:1883": first, "second.test:1883": second}))
		s.apply(config(withCommands, func(s *Settings) { s.URLs = append(s.URLs, "mqtt://second.test") }))
		local := s.listen("cmd/#")
		settle()
		first.cut(errNoRoute)
		time.Sleep(time.Hour)
		first.set(func(h *habits) {
			h.unreachable, h.onSubscribe = nil, func(v *visit, _ *mqtt.Subscribe) answer {
				v.reply(command(1, "cmd/old", "x").Append(nil, v.Version), 0)
				return accept
			}
		})
		time.Sleep(time.Hour)
		if waited := waits(local); len(waited) != 1 || waited[0] < time.Hour {
			s.Fatalf("waited %v", waited)
		}
	})
}

func TestWaitIsUnknownWithoutAnEarlierContactOrForARetainedValue(t *testing.T) {
	t.Parallel()
	for _, present := range []bool{true, false} {
		t.Run(fmt.Sprint("session ", present), func(t *testing.T) {
			onSite(t, habits{connack: mqtt.Connack{SessionPresent: present}}, func(s *site, cloud *remote) {
				local := s.listen("cmd/#")
				s.apply(config(withCommands))
				s.awaitState(Up)
				old := command(1, "cmd/old", "x")
				old.Retain = !present
				cloud.push(old)
				settle()
				same(s, waits(local), edge.Never)
			})
		})
	}
}

func TestSteadyCommandsDoNotStayLateForEver(t *testing.T) {
	onSite(t, habits{connack: mqtt.Connack{SessionPresent: true}}, func(s *site, cloud *remote) {
		local := s.listen("cmd/#")
		s.apply(config(withCommands))
		s.awaitState(Up)
		for n := 1; n <= 400; n++ {
			cloud.push(command(n, "cmd/n", "x"))
			time.Sleep(100 * time.Millisecond)
		}
		equal(s, "wait after 40 s", waits(local)[399], 0)
	})
}

func withUnbatch(s *Settings) {
	s.In = []Rule{rule("sites/+/batch", func(r *Rule) { r.Unbatch = true })}
}

func batchOf(id int, messages ...batch.Message) *mqtt.Publish {
	var w batch.Writer
	w.Begin(batch.Gzip)
	for _, m := range messages {
		m.Time = cmp.Or(m.Time, time.Now())
		w.Add(&m)
	}
	return command(id, "sites/a/batch", string(w.Finish()))
}

func TestUnbatch(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		local := s.listen("sites/#")
		s.apply(config(withUnbatch))
		time.Sleep(time.Minute)
		own := mqtt.AppendUserProperty(nil, "k", "v")
		cloud.push(
			batchOf(1, batch.Message{Topic: "sites/a/t", Payload: []byte("\xff"), Retain: true, Properties: own}, batch.Message{Topic: "sites/a/late", Time: dayOne}),
			batchOf(2, batch.Message{Topic: "sites/a/t"}, batch.Message{Topic: "sites/b/t"}),
			command(3, "sites/a/batch", "not a batch"),
			batchOf(4, batch.Message{Topic: "sites/a/bomb", Payload: bytes.Repeat([]byte("x"), 5<<20)}),
			batchOf(5, batch.Message{Topic: "sites/a/t", Payload: []byte("last")}),
		)
		settle()
		same(s, local.seen(), "sites/a/t=\xff", "sites/a/late=", "sites/a/t=last")
		got := local.all()
		same(s, []bool{got[0].Retain, bytes.Equal(got[0].Properties, own), got[1].Waited >= time.Minute}, true, true, true)
		equal(s, "time", userProperty(got[1].Properties, "captured_at"), "2026-03-01T00:00:00.000Z")
		same(s, cloud.acked(), 1, 2, 3, 4, 5)
		same(s, []uint64{s.status().Dropped[dropInvalid], s.status().Dropped[dropTooLarge]}, 2, 1)
		same(s, s.alarms(), "loss/bridge")
	})
}

func TestBatchIsAcknowledgedOnlyWhenAllOfItIsSafe(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		device := s.offlineDevice(3000)
		s.must(device.SetSubscriptions(s.Context(), []edge.Subscription{{Filter: "sites/#", QoS: 1}}))
		s.apply(config(withUnbatch))
		settle()
		var messages []batch.Message
		var want []string
		for n := range 3000 {
			messages = append(messages, batch.Message{Topic: "sites/a/n", Payload: fmt.Append(nil, n)})
			want = append(want, fmt.Sprint("sites/a/n=", n))
		}
		cloud.push(batchOf(1, messages...))
		time.Sleep(time.Minute)
		same(s, cloud.acked())
		local := s.consume(device)
		s.within(time.Hour, "the acknowledgement", func() bool { return len(cloud.acked()) == 1 })
		same(s, local.seen(), want...)
	})
}
