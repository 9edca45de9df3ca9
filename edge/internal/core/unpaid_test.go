package core

import (
	"fmt"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

func filtersPacket(qos byte, id uint32, filters ...string) []byte {
	p := mqtt.Subscribe{PacketID: 1, ID: id}
	for _, filter := range filters {
		p.Subscriptions = append(p.Subscriptions, mqtt.Subscription{Filter: filter, QoS: qos})
	}
	return p.Append(nil, mqtt.V5)
}

func unsubscribePacket(filters ...string) []byte {
	return (&mqtt.Unsubscribe{PacketID: 1, Filters: filters}).Append(nil, mqtt.V5)
}

func clearingPacket(name string) []byte {
	return (&mqtt.Publish{Topic: []byte(name), Retain: true}).Append(nil, mqtt.V5)
}

// stallReplay returns a client that takes nothing, so that its replay stops after two long values.
func (m *treadmill) stallReplay(id string) *deafLink {
	l := m.connectDeaf(id)
	m.send(&l.echoLink, subscribePacket("#"))
	return l
}

func TestAReplayDoesNotKeepEndedSubscriptions(t *testing.T) {
	m := newTreadmill(t)
	m.expectPaidFor(t, func() {
		for i := range 200 {
			l := m.connectDeaf(fmt.Sprint("fickle", i))
			m.send(&l.echoLink, subscribePacket("none")) // Its answer backs the link up.
			m.send(&l.echoLink, append(filtersPacket(0, 0, longFilter(i), "a", "b"), unsubscribePacket("none", longFilter(i))...))
		}
	})
}

func TestAReplayDoesNotKeepAClearedTopic(t *testing.T) {
	m := newTreadmill(t)
	sensor := m.connect("sensor", "none")
	m.send(sensor, append(retainedPacket(longFilter(0)), retainedPacket("z")...))
	m.expectPaidFor(t, func() {
		for i := range 100 {
			m.send(sensor, retainedPacket(longFilter(i+1)))
			l := m.stallReplay(fmt.Sprint("deaf", i))
			m.send(sensor, clearingPacket(longFilter(i+1)))
			if l.conn.session.replay == nil {
				t.Fatal("the replay has not stalled")
			}
			l.conn.session.Expiry = Never
			l.conn.Lost(nil)
		}
	})
}

func TestAStalledReplayOutlivesTheValuesAheadOfIt(t *testing.T) {
	for cleared, want := range map[string]int{"": 5, "b": 4, "b c": 3, "c b": 3, "b c d": 2, "a": 5} {
		m := newTreadmill(t)
		sensor := m.connect("sensor", "none")
		for _, name := range []string{longFilter(0), longFilter(1), "b", "c", "d"} {
			m.send(sensor, retainedPacket(name))
		}
		links := []*deafLink{m.stallReplay("1"), m.stallReplay("2"), m.stallReplay("3")}
		links[1].conn.Lost(nil)
		changes := strings.Fields(cleared)
		for _, name := range changes {
			m.send(sensor, append(retainedPacket(name), clearingPacket(name)...))
		}
		for _, l := range []*deafLink{links[0], links[2]} {
			l.listens = true
			l.conn.Writable()
			m.turns(10)
			if got := l.messages - 2*len(changes); got != want {
				t.Errorf("with %q cleared, %d values were replayed, want %d", cleared, got, want)
			}
		}
		if n := len(m.retained.replays); n > 0 {
			t.Errorf("with %q cleared, replays still stand at %d values", cleared, n)
		}
	}
}
