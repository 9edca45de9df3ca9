package core

import (
	"math"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// stallTimeout is how long a client may make no progress: in the middle of a
	// packet, with a queue that has outgrown its share of memory, or with output whose
	// memory others wait for. A slow reader's progress shows only every 100 KiB or so.
	stallTimeout = 30 * time.Second
	// idleTimeout is how long memory that others want may lie unused, where taking it
	// back loses nothing: read-ahead, and a packet that its client can send again.
	idleTimeout    = 2 * time.Second
	reliefInterval = 500 * time.Millisecond
)

// line is those who wait for bytes of an account, the first to come first.
type line[T any] struct {
	memory.Ring[T]
	level int64 // nobody can be served until the account holds less
}

func (l *line[T]) join(waiter T, a *memory.Account) {
	l.Push(waiter)
	l.level = max(l.level, a.Used+1) // It may only have had to let others go first.
}

func (l *line[T]) moves(a *memory.Account) bool { return l.Len() > 0 && a.Used < l.level }

// serve offers each waiter its turn, if bytes have come free, and keeps those
// for whom try returns false.
func (l *line[T]) serve(a *memory.Account, try func(T) bool) {
	if !l.moves(a) {
		return
	}
	for range l.Len() {
		if waiter := l.Pop(); !try(waiter) {
			l.Push(waiter)
		}
	}
	l.level = a.Used
}

// pressure is what happens when memory is short.
type pressure struct {
	readers line[*Conn]       // wait for Input
	senders line[*connection] // wait for Transit
	timer   timer
}

// mayTransit reports whether a client that holds held bytes of Transit may have more.
// While others wait, only one that holds nothing may pass them, with something much smaller.
func (c *connection) mayTransit(held, more int64) bool {
	b, granted := c.broker, int64(c.granted)
	if more <= granted {
		c.returnGrant()
		return true
	}
	if first := b.pressure.senders.Front(); first != nil && (held > 0 || 2*more > int64((*first).wantsTransit)) {
		return false
	}
	return b.transitHas(held, more)
}

// transitHas lets an empty account take anything, as a stored message outlives the
// limit that let it in.
func (b *Broker) transitHas(held, more int64) bool {
	return b.budget.Transit.Allows(held, more) || b.budget.Transit.Used == 0
}

func (c *connection) returnGrant() { c.broker.budget.Transit.Recharge(&c.granted, 0) }

func (c *connection) awaitTransit(bytes int64) {
	if b := c.broker; c.wantsTransit == 0 {
		b.pressure.senders.join(c, &b.budget.Transit)
		c.servedAt = b.now
	}
	c.wantsTransit = int32(bytes)
	c.returnGrant()
}

func (b *Broker) serveLines() {
	b.pressure.readers.serve(&b.budget.Input, (*Conn).readOn)
	b.pressure.senders.serve(&b.budget.Transit, (*connection).sendOn)
}

// sendOn is a turn in the line for Transit. The bytes are set aside, as the message
// may have to be read from disk first.
func (c *connection) sendOn() bool {
	b := c.broker
	if c.state == closed {
		return true
	}
	if !b.transitHas(0, int64(c.wantsTransit)) {
		return false
	}
	b.budget.Transit.Recharge(&c.granted, int(c.wantsTransit))
	c.wantsTransit, c.servedAt = 0, b.now
	b.timers.wakeBy(&b.pressure.timer, b.now.Add(reliefInterval))
	c.Wake()
	if c.receiving {
		c.session.Wake()
	}
	return true
}

// watchPressure ends a turn. It reports whether a line can move.
func (b *Broker) watchPressure() bool {
	p, budget := &b.pressure, b.budget
	if p.readers.Len()+p.senders.Len() > 0 || budget.Queued.Used > budget.Queued.Max/2 || budget.Input.Used > budget.Input.Max/2 {
		b.timers.wakeBy(&p.timer, b.now.Add(reliefInterval))
	}
	return p.readers.moves(&budget.Input) || p.senders.moves(&budget.Transit)
}

// relieve takes memory back from those who make no use of it.
func (b *Broker) relieve() {
	p, since := &b.pressure, b.now.Add(-idleTimeout)
	p.readers.level, p.senders.level = math.MaxInt64, math.MaxInt64
	for _, c := range slices.Clone(b.conns) {
		deaf := c.backedUp() && b.now.Sub(c.blockedSince) >= stallTimeout
		switch {
		case deaf && p.senders.Len() > 0 && (c.out.Cost() > 0 || c.tail != nil), deaf && p.readers.Len() > 0 && c.answersHoldInput():
			c.overLimit(hung, mqtt.QuotaExceeded, "it has stopped reading, and others need the memory")
		case p.readers.Len() > 0 && !c.paused && c.heardAt <= since && c.in.Cost() > 0:
			c.overLimit(hung, mqtt.QuotaExceeded, "it has stopped in the middle of a packet, and others need the memory")
		case c.wantsInput && b.now.Sub(c.heardAt) >= b.settings.Storage.Timeout:
			b.report(waitsForMemory, c.name(), "")
		default:
			c.evictIfIdle(since)
		}
	}
	for _, cl := range b.clients {
		cl.evictIfIdle(since)
	}
}

// answersHoldInput reports whether unsent replies take Input, or hold up a packet that does.
func (c *Conn) answersHoldInput() bool {
	return c.replies.Len() > freeReplies || c.packetBytes > freePacketBytes || c.replies.Len() > 0 && c.paused && c.in.Cost() > 0
}

// evictIfIdle gives up what was read ahead for a client that has taken nothing since.
func (c *connection) evictIfIdle(since store.Time) {
	if b := c.broker; c.servedAt <= since {
		c.returnGrant()
	} else if c.granted > 0 {
		b.timers.wakeBy(&b.pressure.timer, b.now.Add(reliefInterval))
	}
	if c.shrinkReplies(); !c.receiving {
		return
	}
	if b := c.broker; c.wantsTransit > 0 && b.now.Sub(c.servedAt) >= b.settings.Storage.Timeout {
		b.report(waitsForMemory, c.session.ClientID, "")
	}
	if c.servedAt <= since {
		c.session.queue.Evict()
	}
	c.session.eachGroup(func(g *group) {
		if g.servedAt <= since {
			g.session.queue.Evict()
		}
	})
}

// mayOverflow reports whether a session that is not stored may have a message on
// disk for lack of memory. It gets a quarter of the room that is left, so that it
// never takes the store from those who were promised it.
func (s *Session) mayOverflow(byTopic Durability) bool {
	used, room := s.broker.store.Usage()
	return byTopic != Memory && s.policy.durability != Memory && !s.policy.queue.Sample && s.queue.DurableBytes() < (room-used)/4
}

// overflow gives a volatile session a queue on disk, which recovery discards.
func (s *Session) overflow() {
	if !s.queue.Stored() {
		s.queue.Persist(s.broker.store.FlushDue())
		s.keepWill()
	}
	s.broker.report(slowClient, s.ClientID, "")
	s.watchDraining()
}

// watchDraining is for a session whose queue has outgrown its share of memory.
func (s *Session) watchDraining() {
	if s.Expiry == 0 && !s.crowded {
		s.crowded = true
		s.drainingDue = s.broker.now.Add(stallTimeout)
		s.broker.timers.wakeBy(&s.timer, s.drainingDue)
	}
}

// reviewDraining disconnects the clients that have stopped taking from a crowded
// queue. Once that is empty, the session leaves the disk again.
func (s *Session) reviewDraining() {
	b := s.broker
	if b.now < s.drainingDue {
		b.timers.wakeBy(&s.timer, s.drainingDue)
		return
	}
	if s.crowded = false; s.queue.Load().Count == 0 && s.Expiry == 0 {
		s.queue.Forget()
		s.keepWill()
		return
	}
	s.watchDraining()
	takers := []*Session{s}
	if s.group != nil {
		takers = s.group.sessions()
	}
	for _, taker := range takers {
		if c := taker.online(); c != nil && taker.options == nil && s.queue.Unsent() && c.hung() {
			b.report(hung, taker.ClientID, "it has stopped acknowledging messages")
			c.endpoint.disconnect(mqtt.QuotaExceeded, "")
		}
	}
}

// hung reports whether the client has, by its own fault, taken nothing for long.
func (c *connection) hung() bool {
	stuck := c.endpoint.backedUp() || c.session.queue.WindowFull(c.endpoint.window())
	return stuck && c.broker.now.Sub(c.servedAt) >= stallTimeout
}
