package simulation

import (
	"maps"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Topics under sharedPrefix have no subscription but sharedFilter.
const (
	sharedPrefix = "work/"
	sharedFilter = "$share/crew/" + sharedPrefix + "#"
)

// discards is the counts that may explain a missing message.
type discards struct{ full, expired int }

func (d *discards) add(sign int, b edge.Backlog) {
	d.full += sign * int(b.Dropped["queue_full"]+b.Dropped["store_full"])
	d.expired += sign * int(b.Dropped["expired"])
}

// tally adds a broker's counts to the sessions' as it ends. What it found at its start
// was taken away then.
func (m *model) tally(sign int) {
	backlogs := m.backlogs()
	if n := core.Within(m.broker).Store().Stats().Drops[store.DropDamaged]; n > 0 {
		m.failf("nothing was damaged, but %d messages were written off", n)
	}
	m.group.discarded.add(sign, backlogs[sharedFilter])
	m.spool.discarded.add(sign, backlogs[spoolID])
	for _, c := range m.clients {
		// A session that has expired keeps its counts here, as a power cut may bring it back.
		if backlog, exists := backlogs[c.id]; exists || sign < 0 {
			c.session.audited = backlog
		}
		if c.session.discarded.add(sign, c.session.audited); c.session.filters[sharedFilter] != nil {
			m.group.discarded.add(sign, c.session.audited)
		}
	}
}

// brokerEnds forgives what the settings allow a restart to lose.
func (m *model) brokerEnds(flushed bool) {
	m.tally(+1)
	for _, msg := range m.sent {
		if mode := m.durability(msg); mode == edge.Memory || mode == edge.Async && !flushed {
			msg.forgiven = true
		}
	}
}

func (m *model) mayExpire(msg *message) bool { return msg.expiry > 0 || m.rule(msg).TTL > 0 }

// missing returns the messages that s is owed and has not got, by whether they
// could have expired.
func (m *model) missing(s *session) (lasting, expiring []*message) {
	for _, msg := range s.owed {
		switch {
		case s.got[msg] > 0, msg.forgiven:
		case m.mayExpire(msg):
			expiring = append(expiring, msg)
		default:
			lasting = append(lasting, msg)
		}
	}
	return lasting, expiring
}

// balance checks, after the last tally, that each missing message was counted.
func (m *model) balance(name string, s *session) {
	lasting, expiring := m.missing(s)
	if d := s.discarded; len(lasting) > d.full || len(lasting)+len(expiring) > d.full+d.expired {
		all := slices.Concat(lasting, expiring)
		m.failf("acknowledged messages are lost: %s lacks %d, or got older ones after them, with discards %+v: %v",
			name, len(all), d, all[:min(len(all), 8)])
	}
}

// balanceExactly is for a run in which nothing was sent twice or left in doubt.
// Only a message that was refused as it waited counts without being owed.
func (m *model) balanceExactly(name string, s *session) {
	lasting, expiring := m.missing(s)
	expirable := len(expiring)
	for _, msg := range m.sent {
		if msg.refusal.Failed() && m.mayExpire(msg) {
			expirable++
		}
	}
	if d := s.discarded; d.full+d.expired > len(lasting)+len(expiring)+m.refusals || d.expired > expirable {
		m.failf("%s lacks %d+%d messages and %d were refused, but its discards are %+v", name, len(lasting), len(expiring), m.refusals, d)
	}
}

// retainedTopic is what may be retained on a topic that has one publisher.
type retainedTopic struct {
	floor     stamp // nothing older may come back
	clearSent stamp
}

func (m *model) retainedTopic(name string) *retainedTopic {
	if m.retained == nil {
		m.retained = map[string]*retainedTopic{}
	}
	if m.retained[name] == nil {
		m.retained[name] = new(retainedTopic)
	}
	return m.retained[name]
}

func (m *model) checkRetained() {
	values, ok := m.probeRetained("state/#")
	for _, name := range slices.Sorted(maps.Keys(m.retained)) {
		switch t, value := m.retained[name], values[name]; {
		case !ok || !strings.HasPrefix(name, "state/"):
		case value == 0 && t.clearSent < t.floor:
			m.failf("the retained value #%d of %s is lost", t.floor, name)
		case value != 0 && value < t.floor:
			m.failf("%s has the retained value #%d, though #%d replaced or cleared it", name, value, t.floor)
		}
	}
}

// probe is a link that takes no time.
type probe struct {
	bytes  []byte
	closed bool
}

func (p *probe) PauseReads(bool)    {}
func (p *probe) Close()             { p.closed = true }
func (p *probe) RemoteAddr() string { return "probe" }

func (p *probe) Write(b []byte) int {
	p.bytes = append(p.bytes, b...)
	return len(b)
}

// probeRetained returns the stamps of the retained values, if the broker has the
// memory to tell.
func (w *world) probeRetained(filter string) (values map[string]stamp, ok bool) {
	var p probe
	w.settle()
	w.enter()
	conn := w.broker.Accept(&p, edge.Peer{Listener: listener})
	request := (&mqtt.Connect{Version: mqtt.V311, ClientID: "probe", CleanStart: true}).Append(nil)
	conn.Receive((&mqtt.Subscribe{PacketID: 1, Subscriptions: []mqtt.Subscription{{Filter: filter}}}).Append(request, mqtt.V311))
	w.settle()
	values, ok = map[string]stamp{}, !p.closed && len(w.backlogs()["probe"].Dropped) == 0
	for rest := p.bytes; len(rest) > 0; {
		h, _, err := mqtt.ParseHeader(rest)
		w.must(err)
		switch body := rest[h.Size : h.Size+h.Length]; h.Type {
		case mqtt.TypePublish:
			var value mqtt.Publish
			w.must(value.Decode(mqtt.V311, h, body))
			values[string(value.Topic)] = stampOf(value.Payload)
		case mqtt.TypeSuback:
			ok = ok && body[2] == 0
		default:
		}
		rest = rest[h.Size+h.Length:]
	}
	w.enter()
	conn.Lost(nil)
	return values, ok
}
