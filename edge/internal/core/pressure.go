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
	// packet, or with a queue that has outgrown its share of memory.
	stallTimeout = 30 * time.Second
	// contendedTimeout takes its place while others wait for memory that the client holds.
	contendedTimeout = 2 * time.Second
	reliefInterval   = 500 * time.Millisecond
)

// line is those who wait for bytes of an account, the first to come first.
type line[T any] struct {
	memory.Ring[T]
	level int64 // nobody can be served until the account holds less
}

func (l *line[T]) join(waiter T, a *memory.Account) {
	l.Push(waiter)
	l.level = max(l.level, a.Used)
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

// mayTransit reports whether a client that holds held bytes of Transit may have
// more. An empty account takes anything, as a stored message outlives the limit
// that let it in.
func (b *Broker) mayTransit(held, more int64) bool {
	return b.budget.Transit.Allows(held, more) || b.budget.Transit.Used == 0
}

func (c *connection) awaitTransit(bytes int64) {
	if b := c.broker; c.wantsTransit == 0 {
		b.pressure.senders.join(c, &b.budget.Transit)
	}
	c.wantsTransit = int32(bytes)
}

func (b *Broker) serveLines() {
	b.pressure.readers.serve(&b.budget.Input, (*Conn).readOn)
	var promised int64 // to those who have yet to read their message from disk
	b.pressure.senders.serve(&b.budget.Transit, func(c *connection) bool {
		wanted, before := int64(c.wantsTransit), b.budget.Transit.Used
		if c.state == closed {
			return true
		}
		if !b.budget.Transit.Allows(0, promised+wanted) && before+promised > 0 {
			return false
		}
		c.wantsTransit = 0
		c.sendReplies()
		c.Wake()
		if c.receiving {
			c.session.deliver()
		}
		if b.budget.Transit.Used == before {
			promised += wanted
		}
		return true
	})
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
	p, since := &b.pressure, b.now.Add(-contendedTimeout)
	p.readers.level, p.senders.level = math.MaxInt64, math.MaxInt64
	for _, c := range slices.Clone(b.conns) {
		deaf := c.blockedSince != 0 && c.blockedSince <= since
		switch {
		case p.senders.Len() > 0 && deaf && c.out.Cost() > 0, p.readers.Len() > 0 && deaf && c.replies.Len() > freeReplies:
			c.overLimit(hung, mqtt.QuotaExceeded, "it has stopped reading, and others need the memory")
		case p.readers.Len() > 0 && !c.paused && c.heardAt <= since && c.in.Cost() > 0:
			c.overLimit(hung, mqtt.QuotaExceeded, "it has stopped in the middle of a packet, and others need the memory")
		default:
			c.evictIfIdle(since)
		}
	}
	for _, cl := range b.clients {
		cl.evictIfIdle(since)
	}
}

// evictIfIdle gives up what was read ahead for a client that has taken nothing since.
func (c *connection) evictIfIdle(since store.Time) {
	c.shrinkReplies()
	if !c.receiving {
		return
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
func (s *session) mayOverflow(byTopic Durability) bool {
	used, room := s.broker.store.Usage()
	return byTopic != Memory && s.policy.durability != Memory && !s.policy.queue.Sample && s.queue.DurableBytes() < (room-used)/4
}

// overflow gives a volatile session a queue on disk, which recovery discards.
func (s *session) overflow() {
	if b := s.broker; !s.queue.Stored() {
		s.queue.Persist(b.store.FlushDue())
		s.keepWill()
		b.report(slowClient, s.ClientID, "")
	}
	s.watchDraining()
}

// watchDraining is for a session whose queue has outgrown its share of memory.
func (s *session) watchDraining() {
	if s.Expiry == 0 && !s.crowded {
		s.crowded = true
		s.drainingDue = s.broker.now.Add(stallTimeout)
		s.broker.timers.wakeBy(&s.timer, s.drainingDue)
	}
}

// reviewDraining disconnects the clients that have stopped taking from a crowded
// queue. Once that is empty, the session leaves the disk again.
func (s *session) reviewDraining() {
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
	takers := []*session{s}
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
	stuck := c.endpoint.backedUp() || c.session.queue.InFlight() >= c.endpoint.window()
	return stuck && c.broker.now.Sub(c.servedAt) >= stallTimeout
}
