package core

import (
	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// replayEffort is how many values one session's turn looks at.
	replayEffort = 1024
	// replayCredit is how many may be queued behind other messages.
	replayCredit = 64
	// eagerReplaysMax is how many SUBSCRIBE packets in a turn get their values at once.
	eagerReplaysMax = 8
)

// replay is the retained values that new subscriptions have yet to get. It is
// a place in the tree, not a list, so a slow reader costs nothing and misses none.
type replay struct {
	subscriptions memory.Ring[*subscription]
	after         string // where the first of them has got to; State pays for it
	credit        int
}

func (r *replay) current() *subscription { return *r.subscriptions.Front() }

// placeReplay notes how far the replay has got, or else ends the connection.
func (s *Session) placeReplay(after string) {
	budget, more := s.broker.budget, int64(memory.Allocated(len(after))-memory.Allocated(len(s.replay.after)))
	// An ordinary name may use what State keeps for greetings, so that a full broker still serves it.
	if paid := budget.Spares(more) || len(after) <= memory.Allowance && budget.State.Fits(more); more > 0 && !paid && s.options == nil {
		s.broker.report(overMemory, s.ClientID, "no memory for its place among the retained values")
		s.conn.endpoint.disconnect(mqtt.QuotaExceeded, "")
		return
	}
	budget.State.Charge(more)
	s.replay.after = after
}

func (s *Session) startReplay(sub *subscription) {
	if s.replay == nil {
		s.replay = &replay{credit: replayCredit}
	}
	if !sub.owedRetained {
		sub.owedRetained = true
		s.replay.subscriptions.Push(sub)
	} else if s.replay.current() == sub {
		s.placeReplay("")
	}
	s.Wake()
}

func (s *Session) stopReplay(sub *subscription) {
	if !sub.owedRetained {
		return
	}
	sub.owedRetained = false
	owed, i := &s.replay.subscriptions, 0
	for *owed.At(i) != sub {
		i++
	}
	if i == 0 {
		s.placeReplay("")
	}
	switch owed.Remove(i); {
	case owed.Len() == 0:
		s.replay = nil
	case owed.Len() < owed.Cap()/4:
		owed.Shrink()
	}
}

// replayRetained goes on with the replay for as long as the client keeps up.
func (s *Session) replayRetained() {
	const slice = replayEffort / 16
	for effort := replayEffort; s.replay != nil && s.wantsRetained(); effort -= slice {
		if effort <= 0 {
			s.Wake()
			return
		}
		r, sub := s.replay, s.replay.current()
		var last *store.Retained
		var stuck bool
		resume, done := s.broker.retained.tree.Scan(sub.Filter, r.after, slice, func(value *store.Retained) bool {
			if stuck = !s.sendRetained(sub, value); !stuck {
				last = value
			}
			return !stuck && s.wantsRetained()
		})
		switch {
		case stuck && last != nil:
			s.placeReplay(string(last.Topic))
			return
		case stuck:
			return
		case done:
			s.stopReplay(sub)
			if sub.RetainedOwed {
				sub.RetainedOwed = false
				s.queue.SaveSubscription(sub.Subscription, s.broker.store.FlushDue())
			}
		default:
			s.placeReplay(resume)
		}
	}
}

func (s *Session) wantsRetained() bool {
	b := s.broker
	switch c := s.conn; {
	case c == nil:
		return false
	case c.receiving:
		return c.ready() && (s.replay.credit > 0 || s.vacant())
	case s.options == nil || !s.replay.current().Upgrade || s.replay.current().QoS == 0:
		return false
	}
	// A paused Client queues them now. Left until Resume, a value would follow its own
	// live copy, or be lost in a restart.
	room := b.store.Room(0)
	if room == store.Busy {
		s.conn.wakeBy(b.now.Add(retryInterval))
	}
	return room == store.Free
}

// sendRetained reports false if the value has to wait. The session is then woken
// when its client has taken something, or memory has come free.
func (s *Session) sendRetained(sub *subscription, value *store.Retained) bool {
	b, c := s.broker, &value.Content
	if b.store.Expiry(c) <= b.now || !s.mayRead(c.Topic) || s.excludes(c.Topic) ||
		sub.NoLocal && value.Publisher == s.origin() || !b.mayStillPublish(value.Publisher, value.Author, c.Topic) {
		return true
	}
	options := sub.optionsFor(c)
	options.Retain = true // [MQTT-3.3.1-9]
	if !s.conn.endpoint.fits(c, options) {
		s.queue.CountDrop(store.DropTooLarge, 1)
		return true
	}
	if options.QoS == 0 {
		b.publishSerial++
		return s.conn.send(outbound{content: c, DeliveryOptions: options}) == sent
	}
	one := s.planFor(c, options, b.ruleFor(c.Topic).Durability)
	if one.Durable && (value.Transient || b.withInput(b.store.Room(c.Size()), c.Size()) != store.Free) {
		one = s.planFor(c, options, Memory) // Better from memory than not at all.
	}
	if one.mode == dropped && s.queue.Load().Count > 0 {
		return false
	}
	s.replay.credit = max(0, s.replay.credit-1)
	one.enqueue(c, false)
	if s.conn.receiving {
		s.conn.sendQueued()
	}
	return true
}
