package core

import (
	"cmp"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// plan is what is to be done with a message.
type plan struct {
	targets  []target
	retainAs Durability // zero unless it is retained
	bytes    int64      // of the Queued account that the copies take

	needsDisk    bool
	caughtUp     bool // all durable targets would get it at once, and so may spare it the disk
	waitsForDisk bool // its publisher's answer does

	limit       event    // that refuses it, if any
	fullSession *Session // whose queue is at that limit, if any
	draining    bool     // a queue that lacks memory has a client that may soon free some
}

// target is one session's copy of a message.
type target struct {
	store.Recipient
	session    *Session
	mode       deliveryMode
	dropReason store.DropReason
}

type deliveryMode uint8

const (
	direct     deliveryMode = iota // QoS 0, straight to the client
	volatile                       // queued in memory
	durable                        // queued in the log
	overflow                       // queued in the log, for lack of memory
	displacing                     // queued in memory, in place of its queue's oldest
	dropped
	ignored
)

// plan returns what lasts until the next call.
func (b *Broker) plan(in *publication) *plan {
	rule := b.ruleFor(in.Topic)
	if rule.TTL > 0 {
		in.Expires = min(in.Expires, in.Received.Add(rule.TTL))
	}
	if in.transient {
		rule.Durability = Memory
	}
	p := &b.router.plan
	previous := p.targets
	*p = plan{targets: previous[:0], needsDisk: in.atomic, caughtUp: in.QoS < 2 && !in.atomic}
	b.findTargets(p, in)
	p.targets = memory.Refilled(previous, p.targets)
	for i := range p.targets {
		p.choose(&p.targets[i], &in.Content, rule.Durability)
	}
	if !in.Retain {
		return p
	}
	p.retainAs = cmp.Or(rule.Durability, b.settings.Storage.Durability)
	if p.retainAs != Memory && len(in.Payload) > 0 { // Clearing a value needs no room.
		p.needsDisk, p.caughtUp = true, false
	}
	if p.limit == "" && !b.mayRetain(in) {
		p.limit = overRetainedBytes
	}
	return p
}

// optionsFor returns how a subscription wants a live message.
func (sub *subscription) optionsFor(c *store.Content) store.DeliveryOptions {
	options := store.DeliveryOptions{QoS: min(c.QoS, sub.QoS), Retain: c.Retain && sub.RetainAsPublished, SubIDs: sub.ids}
	if sub.Upgrade {
		options.QoS = sub.QoS
	}
	return options
}

// findTargets gives each matching session one copy, at the highest QoS and with
// all identifiers of its matching subscriptions [MQTT-3.3.4-2].
func (b *Broker) findTargets(p *plan, in *publication) {
	r := &b.router
	r.matches = memory.Refilled(r.matches, b.subscriptions.Match(in.Topic, r.matches[:0]))
	for _, match := range r.matches {
		sub := match.Value
		switch s := sub.session; {
		case sub.NoLocal && s.origin() == in.origin:
		case int(s.targetIndex) >= len(p.targets) || p.targets[s.targetIndex].session != s:
			s.targetIndex = int32(len(p.targets))
			p.targets = append(p.targets, s.target(sub.optionsFor(&in.Content)))
		default:
			t, options := &p.targets[s.targetIndex], sub.optionsFor(&in.Content)
			t.QoS, t.Retain = max(t.QoS, options.QoS), t.Retain || options.Retain
			// Appending copies the first time, since a subscription's own list is full.
			t.SubIDs = append(t.SubIDs, options.SubIDs...)
		}
	}
}

func (s *Session) target(options store.DeliveryOptions) target {
	return target{session: s, Recipient: store.Recipient{Queue: s.queue, DeliveryOptions: options}}
}

// choose sets the mode in which a target gets the message.
func (p *plan) choose(t *target, c *store.Content, byTopic Durability) {
	s := t.session
	switch online := s.Receiving(); {
	case !online && isSystemTopic(c.Topic): // Stale status is of no use to anyone.
		t.mode = ignored
	case s.willWaits && s.conn == nil && s.Expiry == 0: // It has ended, but for its will.
		t.mode = ignored
	case len(t.SubIDs) > 0 && slices.Contains(t.SubIDs, Exclude):
		t.mode = ignored
	case !s.mayRead(c.Topic):
		t.mode, t.dropReason = dropped, store.DropDenied
	case t.QoS > 0, s.policy.queueQoS0 && s.group == nil && (!online || s.queue.Unsent()):
		p.chooseQueue(t, c.Size(), byTopic)
	case !online:
		t.mode, t.dropReason = dropped, store.DropOffline
	default:
		t.mode = direct
	}
}

// chooseQueue is choose for a copy that has to be queued.
func (p *plan) chooseQueue(t *target, size int, byTopic Durability) {
	s, durability := t.session, t.session.durability(byTopic)
	t.Durable = durability != Memory
	if why, fits := s.queue.Fit(size, t.Durable); !fits {
		p.drop(t, why, overQueuedBytes)
		return
	}
	t.InMemory = t.Durable && s.queue.CaughtUp()
	inMemory := (t.InMemory || !t.Durable) && p.hold(t, size)
	switch {
	case t.Durable:
		t.mode, t.InMemory = durable, inMemory
		p.needsDisk = true
		p.caughtUp = p.caughtUp && inMemory && t.QoS < 2
		p.waitsForDisk = p.waitsForDisk || durability == Sync
	case inMemory:
		t.mode = volatile
	case s.mayOverflow(byTopic):
		t.mode, t.Durable = overflow, true
		p.needsDisk, p.caughtUp, p.draining = true, false, true
	case s.policy.queue.DropOldest:
		t.mode = displacing
	default:
		p.drop(t, store.DropQueueFull, overMemory)
		p.draining = p.draining || p.fullSession == s && s.Receiving()
	}
}

// need returns what the Queued account must have for one more copy.
func (p *plan) need(t *target, size int) int64 {
	if p.bytes == 0 {
		return store.Footprint(size) + t.Cost()
	}
	return p.bytes + t.Cost()
}

// hold plans to keep a copy in memory, if there is room.
func (p *plan) hold(t *target, size int) bool {
	need := p.need(t, size)
	if !t.Queue.MayHold(need) {
		return false
	}
	p.bytes = need
	return true
}

// drop is for a queue with no room. By default that refuses the message as a whole.
func (p *plan) drop(t *target, why store.DropReason, limit event) {
	t.mode, t.dropReason = dropped, why
	if why == store.DropStoreFull {
		limit = overStoreSize
	}
	if t.session.policy.whenFull == Reject {
		p.limit, p.fullSession = limit, t.session
	}
}
