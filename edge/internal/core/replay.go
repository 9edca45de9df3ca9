package core

import (
	"github.com/limpet-mqtt/limpet/edge/internal/memory"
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
// The place is a live value, as nothing would pay for a name of its own.
type replay struct {
	subscriptions memory.Ring[*subscription]
	at            *store.Retained // where the first of them goes on; nil at the start and the end
	before, after *replay         // the others that stand at that value
	credit        int32
	atEnd         bool
}

// place moves a replay to a value, or to the end if that is nil.
func (v *retainedValues) place(r *replay, at *store.Retained) {
	if v.rewind(r); at == nil {
		r.atEnd = true
		return
	}
	if v.replays == nil {
		v.replays = make(map[*store.Retained]*replay)
	}
	if r.at, r.after = at, v.replays[at]; r.after != nil {
		r.after.before = r
	}
	v.replays[at] = r
}

// rewind moves a replay to the start.
func (v *retainedValues) rewind(r *replay) {
	switch {
	case r.before != nil:
		r.before.after = r.after
	case r.after != nil:
		v.replays[r.at] = r.after
	default:
		delete(v.replays, r.at)
	}
	if r.after != nil {
		r.after.before = r.before
	}
	r.at, r.before, r.after, r.atEnd = nil, nil, nil, false
}

// moveReplays moves those that stand at a value which has been replaced, or else cleared.
func (v *retainedValues) moveReplays(name string, old, replacement *store.Retained) {
	for v.replays[old] != nil {
		if replacement == nil {
			replacement = v.tree.Next(name)
		}
		v.place(v.replays[old], replacement)
	}
}

// resume returns what a scan must start after. No topic has the bytes 0x00 and 0xff.
func (r *replay) resume() string {
	switch {
	case r.atEnd:
		return "\xff"
	case r.at == nil:
		return ""
	}
	name, last := r.at.Topic, len(r.at.Topic)-1
	return string(name[:last]) + string([]byte{name[last] - 1, 0xff})
}

func (r *replay) current() *subscription { return *r.subscriptions.Front() }

func (s *Session) startReplay(sub *subscription) {
	if s.replay == nil {
		s.replay = &replay{credit: replayCredit}
	}
	if r := s.replay; !sub.owedRetained {
		sub.owedRetained = true
		r.subscriptions.Push(sub)
	} else if r.current() == sub {
		s.broker.retained.rewind(r)
	}
	s.Wake()
}

func (s *Session) stopReplay(sub *subscription) {
	if !sub.owedRetained {
		return
	}
	r, i := s.replay, 0
	sub.owedRetained = false
	for *r.subscriptions.At(i) != sub {
		i++
	}
	if i == 0 {
		s.broker.retained.rewind(r)
	}
	switch r.subscriptions.Remove(i); {
	case r.subscriptions.Len() == 0:
		s.replay = nil
	case r.subscriptions.Len() < r.subscriptions.Cap()/4:
		r.subscriptions.Shrink()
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
		values, r, sub := &s.broker.retained, s.replay, s.replay.current()
		var stuck *store.Retained
		resume, done := values.tree.Scan(sub.Filter, r.resume(), slice, func(value *store.Retained) bool {
			if !s.sendRetained(sub, value) {
				stuck = value
			}
			return stuck == nil && s.wantsRetained()
		})
		switch {
		case stuck != nil:
			values.place(r, stuck)
			return
		case done:
			s.stopReplay(sub)
			if sub.RetainedOwed {
				sub.RetainedOwed = false
				s.queue.SaveSubscription(sub.Subscription, s.broker.store.FlushDue())
			}
		default:
			values.place(r, values.tree.Next(resume))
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
