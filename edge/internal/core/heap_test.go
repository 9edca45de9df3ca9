//go:build !race

package core

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// expectPaidFor fails if do leaves much more on the heap than on the accounts.
func (m *treadmill) expectPaidFor(t *testing.T, do func()) {
	t.Helper()
	if testing.Short() {
		t.Skip("it fills the heap")
	}
	unpaid := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc) - m.budget.Used()
	}
	before := unpaid()
	do()
	if grown := unpaid() - before; grown > 4<<20 {
		t.Errorf("%d KiB are on no account", grown>>10)
	}
}

func (m *treadmill) send(l *echoLink, packets []byte) {
	l.conn.Receive(packets)
	m.turns(3)
}

func TestAQueuedMessageDoesNotKeepItsListOfRecipients(t *testing.T) {
	m := newTreadmill(t)
	for i := range 500 {
		m.connect(fmt.Sprint("absent", i), "#").conn.Lost(nil)
	}
	sensor := m.connect("sensor", "none")
	m.connect("slow", "#")
	m.links = nil // So nothing is acknowledged.
	m.expectPaidFor(t, func() {
		m.send(sensor, publishes(1))
		m.send(sensor, publishes(1))
		for sensor.receipts < 2*batch {
			m.turns(1)
		}
	})
}

func longFilter(i int) string { return fmt.Sprint(i, strings.Repeat("x", 60_000)) }

func TestOneClientsLongFiltersLeaveStateToOthers(t *testing.T) {
	m := newTreadmill(t)
	greedy := m.connect("greedy", "none")
	for i := range 1300 {
		m.send(greedy, subscribePacket(longFilter(i)))
	}
	if state := m.budget.State; state.Used > state.Max/2 {
		t.Errorf("one client has filled %+v", state)
	}
}

func TestAFilterIsKeptOnce(t *testing.T) {
	m := newTreadmill(t)
	first, second := m.connect("first", "none"), m.connect("second", "none")
	m.expectPaidFor(t, func() {
		for i := range 200 {
			filter := longFilter(i)
			m.send(first, subscribePacket(filter))
			m.send(second, subscribePacket(filter))
			m.send(first, (&mqtt.Unsubscribe{PacketID: 1, Filters: []string{filter}}).Append(nil, mqtt.V5))
			m.send(second, (&mqtt.Subscribe{PacketID: 1, Subscriptions: []mqtt.Subscription{{Filter: filter, QoS: 1}}}).Append(nil, mqtt.V5))
		}
	})
}

func TestEndedSubscriptionsLeaveNothingBehind(t *testing.T) {
	m := newTreadmill(t)
	subscribe, unsubscribe := mqtt.Subscribe{PacketID: 1}, mqtt.Unsubscribe{PacketID: 1}
	const count = 4000
	for i := range count {
		subscribe.Subscriptions = append(subscribe.Subscriptions, mqtt.Subscription{Filter: fmt.Sprintf("%04d", i), RetainHandling: RetainedNever})
		unsubscribe.Filters = append(unsubscribe.Filters, fmt.Sprintf("%04d", count-1-i))
	}
	packets := unsubscribe.Append(subscribe.Append(nil, mqtt.V5), mqtt.V5)
	m.expectPaidFor(t, func() {
		for i := range 200 {
			l := m.connectDeaf(fmt.Sprint("fickle", i))
			l.listens = true
			m.send(&l.echoLink, packets)
		}
	})
}

func TestReleasedPacketIDsLeaveNothingBehind(t *testing.T) {
	m := newTreadmill(t)
	var packets []byte
	const count = 60_000
	for id := range uint16(count) {
		packets = (&mqtt.Publish{Topic: []byte("a"), QoS: 2, PacketID: id + 1}).Append(packets, mqtt.V311)
	}
	for id := range uint16(count - 1) {
		packets = (&mqtt.Ack{Type: mqtt.TypePubrel, PacketID: id + 1}).Append(packets, mqtt.V311)
	}
	m.expectPaidFor(t, func() {
		for i := range 15 {
			l := new(echoLink)
			l.conn = m.Accept(l, Peer{})
			m.send(l, (&mqtt.Connect{Version: mqtt.V311, ClientID: fmt.Sprint("hoarder", i), CleanStart: true}).Append(nil))
			m.send(l, packets)
		}
	})
}

func TestAKeptWillPaysForItsClientsID(t *testing.T) {
	m := newTreadmill(t)
	will := &mqtt.Will{Publish: mqtt.Publish{Topic: []byte("a"), Payload: []byte("1"), Retain: true}}
	id := strings.Repeat("x", 60_000)
	m.send(&echoLink{conn: m.Accept(new(echoLink), Peer{})}, (&mqtt.Connect{Version: mqtt.V5, ClientID: id, Will: will}).Append(nil))
	if used := m.budget.State.Used; used < int64(retainedWillCopies*len(id)) {
		t.Errorf("%d bytes are charged for an id of %d", used, len(id))
	}
}

func TestAnOverflowingSessionLeavesItsFiltersOffTheDisk(t *testing.T) {
	m := newTreadmill(t)
	l := m.connectDeaf("slow")
	l.listens = true
	for i := range 100 {
		m.send(&l.echoLink, subscribePacket(longFilter(i)))
	}
	m.expectPaidFor(t, m.sessions["slow"].overflow)
}
