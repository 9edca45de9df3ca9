//go:build !race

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
	}
}

// overlapping returns a topic, and 2,048 filters that match it.
func overlapping() (name string, filters []string) {
	filters = []string{"a"}
	for range 11 {
		var longer []string
		for _, filter := range filters {
			longer = append(longer, filter+"/a", filter+"/+")
		}
		filters = longer
	}
	return filters[0], filters
}

func TestRoutingKeepsNoIdentifiersOfEarlierMessages(t *testing.T) {
	m := newTreadmill(t)
	name, filters := overlapping()
	sensor := m.connect("sensor", "none")
	m.send(m.connect("many", "none"), filtersPacket(0, 1, filters...))
	var others []*deafLink
	for i := range 800 {
		others = append(others, m.connectDeaf(fmt.Sprint("other", i)))
		m.send(&others[i].echoLink, subscribePacket("#"))
	}
	packet := (&mqtt.Publish{Topic: []byte(name)}).Append(nil, mqtt.V5)
	m.expectPaidFor(t, func() {
		for _, l := range others { // Each time the long list is one place earlier.
			m.send(sensor, packet)
			l.conn.session.Unsubscribe("#")
		}
	})
}

func TestAReadCountsIdentifiers(t *testing.T) {
	m := newTreadmill(t)
	name, filters := overlapping()
	sensor, many := m.connect("sensor", "none"), m.connect("many", "none")
	m.send(many, filtersPacket(1, 1, filters...))
	many.conn.Lost(nil)
	for i := range 1000 {
		m.send(sensor, (&mqtt.Publish{Topic: []byte(name), QoS: 1, PacketID: uint16(i + 1)}).Append(nil, mqtt.V5))
	}
	m.store.Flush()
	m.turns(100)
	l := new(echoLink)
	l.conn = m.Accept(l, Peer{})
	l.conn.Receive((&mqtt.Connect{Version: mqtt.V5, ClientID: "many", SessionExpiry: 3600, ReceiveMaximum: 1}).Append(nil))
	most := int64(0)
	for range 100 {
		m.BeginTurn()
		most = max(most, m.budget.Queued.Used)
		m.EndTurn()
	}
	if l.messages == 0 || most > 1<<20 {
		t.Errorf("%d KiB were read ahead, and %d messages sent", most>>10, l.messages)
	}
}

// justOverAPage is the length that the runtime rounds up the most.
const justOverAPage = 32<<10 + 1

func aliasPacket(alias uint16, name string) []byte {
	return (&mqtt.Publish{Topic: []byte(name), TopicAlias: alias}).Append(nil, mqtt.V5)
}

func TestNamesPayForWhatTheHeapGivesThem(t *testing.T) {
	for kind, packet := range map[string]func(i int, name string) []byte{
		"alias":  func(i int, name string) []byte { return aliasPacket(uint16(i/100+1), name) },
		"filter": func(_ int, name string) []byte { return subscribePacket(name) },
	} {
		t.Run(kind, func(t *testing.T) {
			m := newTreadmill(t)
			var links []*deafLink
			for i := range 100 {
				links = append(links, m.connectDeaf(fmt.Sprint("client", i)))
			}
			m.expectPaidFor(t, func() {
				for i := range 800 {
					m.send(&links[i%100].echoLink, packet(i, longFilter(i)[:justOverAPage]))
				}
			})
		})
	}
}

func TestAHighAliasPaysForThePlacesBelowIt(t *testing.T) {
	m := newTreadmill(t)
	var links []*deafLink
	for i := range 4000 {
		links = append(links, m.connectDeaf(fmt.Sprint("client", i)))
	}
	m.expectPaidFor(t, func() {
		for _, l := range links {
			m.send(&l.echoLink, aliasPacket(aliasesMax, "a"))
		}
	})
}
