package simulation

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// stamp orders the events that the model knows of. Each PUBLISH that is sent
// starts with a new one, so that a resend can be told from its original.
type stamp uint64

const (
	stampBytes       = 8
	always     stamp = math.MaxUint64
)

func stampOf(payload []byte) stamp {
	if len(payload) < stampBytes {
		return 0
	}
	return stamp(binary.BigEndian.Uint64(payload))
}

// noise fills payloads, so that compression does not hide their size.
var noise = func() []byte {
	b := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It cannot fail.
	return b
}()

// message is what an application wants published.
type message struct {
	topic  string
	qos    byte
	size   int // past the stamp
	retain bool
	clears bool   // it has no payload
	expiry uint32 // seconds
	isWill bool

	publisher    *client
	packetID     uint16
	first, last  stamp // of its transmissions
	acknowledged stamp
	refusal      mqtt.Reason
	forgiven     bool // the settings allowed a restart to lose it
}

func (m *message) String() string { return fmt.Sprintf("#%d %s qos=%d", m.last, m.topic, m.qos) }

func (m *message) filler() []byte { return noise[int(m.first*70001%(3<<20)):][:m.size] }

// model is what the clients, taken together, can know from their packets.
type model struct {
	*world
	clock    stamp
	sent     map[stamp]*message
	retained map[string]*retainedTopic
	group    session // what is owed to the shared subscription
	spool    session // and to the bridge

	// claims, if set, is the durability that the model expects whatever the settings say.
	claims                               edge.Durability
	acknowledgements, refusals, receipts int
}

// session is the model's view of one client's session.
type session struct {
	since    stamp         // zero if there is none
	mayExist bool          // all the same, by a CONNECT that had no answer
	inDoubt  bool          // such a CONNECT may have replaced one that had expired
	servedAt time.Duration // it cannot have been offline for longer than since then
	filters  map[string]*filter

	owed       []*message
	got        map[*message]int
	gotExactly map[*message]bool   // at QoS 2
	streams    map[*client][]stamp // QoS 1 by publisher, less what a repeat has overtaken
	exact      map[*client]stamp   // the newest at QoS 2
	onLink     map[*client]stamp   // the newest on this connection
	discarded  discards            // by brokers that have ended
	audited    edge.Backlog        // at the last tally that found it
}

func (s *session) reset() {
	*s = session{
		servedAt: s.servedAt, filters: map[string]*filter{}, got: map[*message]int{}, gotExactly: map[*message]bool{},
		streams: map[*client][]stamp{}, exact: map[*client]stamp{}, onLink: map[*client]stamp{},
	}
}

// filter is what is known of a subscription, between a request and its answer too.
type filter struct {
	surelyFrom stamp // since when it has been in force at QoS 1 or 2, or zero
	maybeUntil stamp
}

func (m *model) tick() stamp {
	m.clock++
	return m.clock
}

// transmit returns a PUBLISH for msg. A will keeps its first stamp.
func (m *model) transmit(msg *message) mqtt.Publish {
	p := mqtt.Publish{
		Topic: []byte(msg.topic), QoS: msg.qos, Retain: msg.retain, Dup: msg.first != 0 && !msg.isWill,
		PacketID: msg.packetID, Expiry: msg.expiry, HasExpiry: msg.expiry > 0,
	}
	if m.sent == nil {
		m.sent = map[stamp]*message{}
	}
	if msg.first == 0 || !msg.isWill {
		msg.last = m.tick()
		m.sent[msg.last] = msg
	}
	if msg.first == 0 {
		msg.first = msg.last
	}
	if msg.clears {
		m.retainedTopic(msg.topic).clearSent = msg.last
	} else {
		p.Payload = append(binary.BigEndian.AppendUint64(nil, uint64(msg.last)), msg.filler()...)
	}
	return p
}

// acknowledge makes msg a debt to each session that was surely subscribed.
func (m *model) acknowledge(msg *message) {
	msg.acknowledged = m.tick()
	m.acknowledgements++
	if msg.retain && m.durability(msg) == edge.Sync {
		m.retainedTopic(msg.topic).floor = msg.first
	}
	if msg.clears {
		return
	}
	m.group.owe(msg)
	m.spool.owe(msg)
	for _, c := range m.clients {
		c.session.owe(msg)
	}
}

func (s *session) owe(msg *message) {
	for name, f := range s.filters {
		if f.surelyFrom != 0 && f.surelyFrom < msg.first && topic.Match(name, []byte(msg.topic)) {
			s.owed = append(s.owed, msg)
			return
		}
	}
}

func (m *model) rule(msg *message) edge.TopicRule {
	for _, rule := range m.settings.Topics {
		if topic.Match(rule.Filter, []byte(msg.topic)) {
			return rule
		}
	}
	return edge.TopicRule{}
}

func (m *model) durability(msg *message) edge.Durability {
	return cmp.Or(m.claims, m.rule(msg).Durability, m.settings.Storage.Durability)
}

func (m *model) connecting(c *client) {
	if c.cleanStart {
		c.session.reset()
	}
}

func (m *model) mayHaveExpired(c *client) bool {
	return m.now-c.session.servedAt >= min(time.Duration(c.expiry)*time.Second, m.settings.Sessions.MaxExpiry)
}

func (m *model) disconnected(c *client) {
	clear(c.session.onLink)
	switch s := &c.session; {
	case c.expiry == 0:
		s.reset()
	case c.online:
	case s.since == 0:
		s.mayExist = true
	case c.expiry != forever:
		s.inDoubt = true
	}
}

func (m *model) connected(c *client, present bool) {
	s := &c.session
	switch {
	case present && (c.cleanStart || s.since == 0 && !s.mayExist):
		m.failf("the removed session of %s is back", c.id)
	case !present && s.since != 0 && !m.mayHaveExpired(c):
		m.failf("the session of %s is lost", c.id)
	case !present || s.since == 0:
		s.reset()
		s.since = m.tick()
	}
	s.servedAt = c.link.dialedAt
}

func (m *model) requested(c *client, r request) {
	f := c.session.filters[r.filter]
	if f == nil {
		f = new(filter)
		c.session.filters[r.filter] = f
	}
	if !r.unsubscribe {
		f.maybeUntil = always
	}
	if r.unsubscribe || r.qos == 0 {
		f.surelyFrom = 0
	}
}

func (m *model) answered(c *client, r request, granted bool) {
	switch f := c.session.filters[r.filter]; {
	case !granted:
	case r.unsubscribe:
		f.maybeUntil = min(f.maybeUntil, m.tick())
	case r.qos > 0 && f.surelyFrom == 0:
		f.surelyFrom = m.tick()
	}
}

// delivered checks a message that a client hands to its application.
func (m *model) delivered(c *client, p *mqtt.Publish) {
	if len(p.Payload) == 0 {
		return
	}
	at, s := stampOf(p.Payload), &c.session
	msg := m.sent[at]
	if msg == nil || msg.topic != string(p.Topic) || !bytes.Equal(p.Payload[stampBytes:], msg.filler()) {
		m.failf("%s got a message on %s that nobody sent", c.id, p.Topic)
	}
	if c.version == mqtt.V5 && len(p.SubscriptionIDs) == 0 {
		m.failf("%s got %v without the identifier of its subscription", c.id, msg)
	}
	m.receipts++
	c.received = append(c.received, msg)
	switch {
	case p.Retain:
	case strings.HasPrefix(msg.topic, sharedPrefix):
		if p.QoS != 1 { // That counts once it is acknowledged.
			m.group.got[msg]++
		}
		if p.QoS == 2 {
			m.checkOnce(c, &m.group, msg)
		}
	case msg.isWill:
		s.got[msg]++
	case !s.mayGet(msg, at):
		m.failf("%s got %v, which none of its subscriptions can have matched", c.id, msg)
	case p.QoS == 0:
		s.got[msg]++
	default:
		m.checkOrder(c, msg, at, p.QoS)
	}
}

// consumed notes a client's PUBACK. Until then a shared message is the group's to keep.
func (m *model) consumed(at stamp) {
	if msg := m.sent[at]; msg != nil && strings.HasPrefix(msg.topic, sharedPrefix) {
		m.group.got[msg]++
	}
}

func (s *session) mayGet(msg *message, at stamp) bool {
	for name, f := range s.filters {
		if at < f.maybeUntil && topic.Match(name, []byte(msg.topic)) {
			return msg.acknowledged == 0 || msg.acknowledged > s.since
		}
	}
	return false
}

func (m *model) checkOnce(c *client, s *session, msg *message) {
	if s.gotExactly[msg] {
		m.failf("%s got %v, which was delivered before", c.id, msg)
	}
	s.gotExactly[msg] = true
}

func (m *model) checkOrder(c *client, msg *message, at stamp, qos byte) {
	s, from := &c.session, msg.publisher
	if at <= s.onLink[from] || qos == 2 && at <= s.exact[from] {
		m.failf("%s got #%d after #%d", c.id, at, max(s.onLink[from], s.exact[from]))
	}
	s.onLink[from] = at
	s.got[msg]++
	if qos == 2 {
		m.checkOnce(c, s, msg)
		s.exact[from] = at
	} else if !c.unordered {
		// An old message must not come last, so a repeat takes back all that
		// followed it. They count again when they too are repeated.
		stream := s.streams[from]
		for n := len(stream) - 1; n >= 0 && stream[n] >= at; n-- {
			s.got[m.sent[stream[n]]]--
			stream = stream[:n]
		}
		s.streams[from] = append(stream, at)
	}
}
