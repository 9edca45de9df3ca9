package bridge

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// A greeter publishes once on each connection, and records what it is sent.
type greeter struct {
	results  chan error
	received chan string
}

func (g greeter) Serve(ctx context.Context, c Channel) {
	g.results <- c.Publish(ctx, "fleet/health", []byte("well"), true)
}

func (g greeter) Receive(topic string, payload []byte) { g.received <- topic + "=" + string(payload) }

func (s *site) withGreeter() greeter {
	g := greeter{make(chan error, 1000), make(chan string, 10)}
	s.SetController(g)
	return g
}

func withControl(s *Settings) {
	s.ControlTopics, s.ReservedTopics = []string{"fleet/push"}, []string{"fleet/health"}
}

func TestControlChannelIsFirstAndPrivate(t *testing.T) {
	onSite(t, habits{unreachable: errNoRoute, roundTrip: 100 * time.Millisecond}, func(s *site, cloud *remote) {
		g, local := s.withGreeter(), s.listen("fleet/push")
		s.apply(config(withControl, func(s *Settings) { s.Out, s.In = []Rule{rule("#")}, []Rule{rule("#")} }))
		s.publish(plain("sensors/a", "1"), plain("fleet/health", "forged"))
		cloud.restore()
		s.awaitDrained()
		s.must(<-g.results)
		same(s, cloud.seen(), "fleet/health=well", "sensors/a=1")
		mentions(s, s.deadLetters()[0].Reason, "reserved")

		cloud.push(command(1, "fleet/push", strings.Repeat("x", MaxControlBytes)), command(2, "fleet/push", "config"))
		settle()
		equal(s, "received", <-g.received, "fleet/push=config")
		same(s, cloud.acked(), 1, 2)
		same(s, local.seen())
	})
}

func TestHangUpOnTheControlChannelBlamesNoMessage(t *testing.T) {
	forbid := func(_ *visit, p *mqtt.Publish) answer {
		return map[string]answer{"fleet/health": hangUp}[string(p.Topic)]
	}
	onSite(t, habits{onPublish: forbid}, func(s *site, _ *remote) {
		g := s.withGreeter()
		s.apply(config(withControl))
		s.publish(readings(1, 5)...)
		time.Sleep(time.Hour)
		equal(s, "published", <-g.results == nil, false)
		equal(s, "dead letters", s.status().DeadLetters, 0)
	})
}

func TestForwardedStatusIsRefreshedAfterAnOutage(t *testing.T) {
	t.Parallel()
	for qos := range 2 {
		t.Run(fmt.Sprint("QoS ", qos), func(t *testing.T) {
			onSite(t, habits{}, func(s *site, cloud *remote) {
				s.apply(config(func(s *Settings) {
					s.Out = []Rule{rule("alarms", func(r *Rule) { r.LocalPrefix, r.QoS = "$SYS/limpet/", qos })}
				}))
				settle()
				cloud.cut(errNoRoute)
				settle()
				s.broker.RaiseAlarm("door", "open")
				settle()
				cloud.restore()
				s.awaitDrained()
				settle()
				mentions(s, cloud.seen()[cloud.count()-1], "alarms=", "door")
			})
		})
	}
}

func TestNoInRuleTakesAReservedTopic(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		s.withGreeter()
		local := s.listen("fleet/#")
		s.apply(config(withControl, func(s *Settings) { s.In = []Rule{rule("fleet/#")} }))
		settle()
		cloud.push(command(1, "fleet/health", "private"), command(2, "fleet/other", "public"))
		settle()
		same(s, cloud.acked(), 1, 2)
		same(s, local.seen(), "fleet/other=public")
	})
}

// A nagger publishes each second, and waits no longer than that.
type nagger struct{ greeter }

func (nagger) Serve(ctx context.Context, c Channel) {
	for range 600 {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		_ = c.Publish(brief, "fleet/health", nil, false) // it is never answered
		cancel()
	}
}

func TestAbandonedControlMessagesDoNotPileUp(t *testing.T) {
	onSite(t, habits{onPublish: always(ignore)}, func(s *site, cloud *remote) {
		s.SetController(nagger{})
		s.apply(config(withControl))
		time.Sleep(11 * time.Minute)
		cloud.set(func(h *habits) { h.onPublish = nil })
		time.Sleep(time.Minute)
		equal(s, "sent after they were given up", cloud.count(), 0)
	})
}
