package core

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// deafLink is a client that stops reading once it is connected, until it is told to listen.
type deafLink struct {
	echoLink
	listens bool
}

func (l *deafLink) Write(p []byte) int {
	if !l.listens {
		return 0
	}
	return l.echoLink.Write(p)
}

func (m *treadmill) connectDeaf(id string) *deafLink {
	l := &deafLink{listens: true}
	l.conn = m.Accept(l, Peer{})
	l.conn.Receive((&mqtt.Connect{Version: mqtt.V5, ClientID: id}).Append(nil))
	m.turns(10)
	l.listens = false
	return l
}

func subscribePacket(filter string) []byte {
	return (&mqtt.Subscribe{PacketID: 1, Subscriptions: []mqtt.Subscription{{Filter: filter}}}).Append(nil, mqtt.V5)
}

func retainedPacket(name string) []byte {
	return (&mqtt.Publish{Topic: []byte(name), Payload: []byte("1"), Retain: true}).Append(nil, mqtt.V5)
}

func TestAProfileNeedsAProvedUser(t *testing.T) {
	b := newTreadmill(t)
	settings := DefaultSettings()
	settings.Sessions.Profiles = []Profile{{User: "historian", MaxExpiry: Never}}
	b.adopt(settings)
	for proof, applies := range map[AuthMethod]bool{Anonymous: false, ByPassword: true, ByCertificate: true} {
		if p := b.policyFor(&store.Identity{User: "historian", AuthMethod: byte(proof)}); (p.maxExpiry == Never) != applies {
			t.Errorf("%v: the session may stay for %v", proof, p.maxExpiry)
		}
	}
}

func TestARetainedValuePaysForItsPublishersID(t *testing.T) {
	m := newTreadmill(t)
	m.settings.Limits.MaxRetainedBytes = 200_000
	l := m.connect(strings.Repeat("x", 60_000), "none")
	for i := range 100 {
		l.conn.Receive(retainedPacket(fmt.Sprint(i)))
	}
	if m.retained.count != 3 {
		t.Errorf("%d values are retained, each with 60,000 bytes of client id", m.retained.count)
	}
}

func TestEndedSessionsAreNotKeptAsReadersOfStatistics(t *testing.T) {
	m := newTreadmill(t)
	for i := range 10 {
		c := m.connectDeaf(fmt.Sprint(i)).conn
		c.Receive(subscribePacket("$SYS/#"))
		c.Lost(nil)
	}
	if held := len(m.statistics.readers); held != 0 {
		t.Errorf("%d ended sessions are held", held)
	}
}

func TestUnreadAnswersKeepWithinMaxMemory(t *testing.T) {
	m := newTreadmill(t)
	m.budget.Resize(4<<20, 0)
	var links []*deafLink
	for i := range 200 {
		links = append(links, m.connectDeaf(fmt.Sprint(i)))
	}
	pings := bytes.Repeat(mqtt.AppendPing(nil, mqtt.TypePingreq), 32_000)
	for _, l := range links {
		l.conn.Receive(pings)
		m.turns(1)
	}
	if !m.budget.Transit.Fits(0) {
		t.Errorf("too much is held: %+v", m.budget)
	}
}

func TestASharedBacklogWaitsForASlowMemberAtQoS0(t *testing.T) {
	const filter, batches = "$share/g/sensors/+", 4
	m, packets := newTreadmill(t), publishes(1)
	sensor := m.connect("sensor", "none")
	m.connect("away", filter).conn.Lost(nil)
	for range batches {
		sensor.answers = append(sensor.answers, packets...)
		for want := sensor.receipts + batch; sensor.receipts < want; {
			m.turns(1)
		}
	}
	slow := m.connectDeaf("slow")
	slow.conn.Receive(subscribePacket(filter))
	m.turns(100)
	if held := slow.conn.session.queue.Load().Count; held > batch {
		t.Errorf("%d messages were moved from disk to memory for a client that does not read", held)
	}
	slow.listens = true
	slow.conn.Writable()
	if m.turns(100); slow.messages != batches*batch {
		t.Errorf("it got %d messages", slow.messages)
	}
}

func TestRepeatedSubscribesShareOneTurnsEffort(t *testing.T) {
	const values, repeats = 100, 1000
	m := newTreadmill(t)
	l := m.connect("greedy", "none")
	for i := range values {
		l.conn.Receive(retainedPacket(fmt.Sprint(i)))
	}
	subscribe := subscribePacket("#")
	l.conn.Receive(subscribe)
	m.turns(10)
	l.messages = 0
	l.conn.Receive(bytes.Repeat(subscribe, repeats))
	if m.turns(10); l.messages < values || l.messages > values*repeats/10 {
		t.Errorf("one read made the broker send %d retained values", l.messages)
	}
}

func TestALongAliasedTopicCountsTowardsATurnsShare(t *testing.T) {
	const count = 100
	m := newTreadmill(t)
	l := m.connect("greedy", "none")
	l.conn.Receive((&mqtt.Publish{Topic: bytes.Repeat([]byte("t"), 60_000), TopicAlias: 1}).Append(nil, mqtt.V5))
	l.conn.Receive(bytes.Repeat((&mqtt.Publish{TopicAlias: 1}).Append(nil, mqtt.V5), count))
	if m.EndTurn(); m.totals.received[0] > 5 {
		t.Errorf("%d were handled in one turn", m.totals.received[0])
	}
	if m.turns(count); m.totals.received[0] != 1+count {
		t.Errorf("%d were handled in the end", m.totals.received[0])
	}
}

func TestSubscriptionIdentifiersCountAgainstMaxMemory(t *testing.T) {
	const levels = 8
	m := newTreadmill(t)
	sensor, reader := m.connect("sensor", "none"), m.connectDeaf("reader")
	for mix := range 1 << levels {
		filter := strings.NewReplacer("0", "a/", "1", "+/").Replace(fmt.Sprintf("%0*b", levels, mix)) + "end"
		subscribe := mqtt.Subscribe{PacketID: 1, ID: uint32(mix + 1), Subscriptions: []mqtt.Subscription{{Filter: filter, QoS: 1}}}
		reader.conn.Receive(subscribe.Append(nil, mqtt.V5))
		m.turns(1)
	}
	before := m.budget.Used()
	for range batch {
		sensor.conn.Receive((&mqtt.Publish{Topic: []byte(strings.Repeat("a/", levels) + "end"), QoS: 1, PacketID: 1}).Append(nil, mqtt.V5))
	}
	if charged, least := m.budget.Used()-before, int64(batch*4<<levels); charged < least {
		t.Errorf("%d bytes are charged for %d of identifiers", charged, least)
	}
}
