package core

import (
	"cmp"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/internal/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// incoming is a message on its way through the broker. First route decides who
// gets it and how, and changes nothing, so that the publisher can still be made
// to wait. Then dispatch carries that out.
type incoming struct {
	store.Content
	origin    string
	author    *store.Author
	waiter    store.Waiter
	due       store.Time
	pin       bool // it shares a commit with a change to its publisher's session
	transient bool

	// What route found.
	room       room
	retainAs   Durability
	needsDisk  bool
	flowing    bool // its recipients may consume it before that
	awaited    bool // the publisher's answer waits for the disk
	queuedSync bool // and that includes a queued copy
}

// room is whether the store can take a message.
type room uint8

const (
	roomEnough  room = iota
	roomAnyway       // preset for a will, which cannot wait for a busy disk
	roomPassing      // none, but its recipients should consume it before that matters
	roomSoon
	roomNone
)

// router is the working space of one routing, reused by the next.
type router struct {
	matches []*topic.Entry[*subscription]
	targets []target
	offer   store.Offer
	single  store.Offer // for a message to one queue, which may interrupt a routing
	fanOut  fanOut
}

// target is one session's copy of a message.
type target struct {
	session *session
	store.Terms
	lender *store.Queue
	way    way
	why    DropReason
}

type way uint8

const (
	direct way = iota // QoS 0, straight to the socket
	loose             // queued in memory
	logged            // queued durably
	dropped
	rejected // dropped, and the publisher should be refused
	ignored
)

// termsFor returns how a subscription wants a live message.
func (sub *subscription) termsFor(c *store.Content) store.Terms {
	terms := store.Terms{QoS: min(c.QoS, sub.QoS), Retain: c.Retain && sub.RetainAsPublished, SubIDs: sub.ids}
	if sub.Upgrade {
		terms.QoS = sub.QoS
	}
	return terms
}

func (b *Broker) route(in *incoming) {
	rule := b.ruleFor(in.Topic)
	if rule.TTL > 0 {
		in.Expires = min(in.Expires, in.Received.Add(rule.TTL))
	}
	if in.transient || isSystemTopic(in.Topic) {
		rule.Durability = Memory
	}
	b.findTargets(in)
	in.flowing = true
	for i := range b.router.targets {
		t := &b.router.targets[i]
		if t.choose(in, rule.Durability); t.way == logged {
			in.needsDisk = true
			in.queuedSync = in.queuedSync || t.session.durability(rule.Durability) == Sync
			in.flowing = in.flowing && t.QoS < 2 && t.session.queue.Flowing()
		}
	}
	in.awaited = in.queuedSync
	if in.pin {
		in.needsDisk, in.flowing = true, false
		in.awaited = in.awaited || b.settings.Storage.Durability != Async
	}
	if in.Retain {
		if in.retainAs = cmp.Or(rule.Durability, b.settings.Storage.Durability); in.retainAs != Memory {
			in.awaited = in.awaited || in.retainAs == Sync
			// Clearing a value needs no room.
			in.needsDisk, in.flowing = in.needsDisk || len(in.Payload) > 0, in.flowing && len(in.Payload) == 0
		}
	}
	in.awaited = in.awaited && in.QoS > 0
	if in.needsDisk {
		in.room = b.findRoom(in)
	}
	if in.room == roomPassing {
		// It may yet be refused, so even an async publisher has to await its fate.
		in.queuedSync, in.awaited = true, in.QoS > 0
	}
}

func (b *Broker) findRoom(in *incoming) room {
	mayPass := in.flowing && in.QoS < 2 && b.store.MayPass()
	switch room := b.store.Room(in.Size()); {
	case room == store.Free, room == store.Busy && in.room == roomAnyway:
		return roomEnough
	case room == store.Busy && mayPass && b.store.Fits(in.Size()):
		return roomEnough
	case room == store.Busy:
		return roomSoon
	case mayPass:
		return roomPassing
	default:
		return roomNone
	}
}

// findTargets gives each matching session one copy, at the highest QoS and with
// all identifiers of its matching subscriptions [MQTT-3.3.4-2].
func (b *Broker) findTargets(in *incoming) {
	r := &b.router
	r.targets = r.targets[:0]
	r.matches = b.subscriptions.Match(in.Topic, r.matches[:0])
	anyShared := false
	for _, match := range r.matches {
		sub := match.Value
		s := sub.session
		switch {
		case s.group != nil:
			anyShared = true
		case sub.NoLocal && s.origin() == in.origin:
		case !r.has(s):
			r.add(target{session: s, Terms: sub.termsFor(&in.Content)})
		default:
			t, terms := &r.targets[s.routedAs], sub.termsFor(&in.Content)
			t.QoS, t.Retain = max(t.QoS, terms.QoS), t.Retain || terms.Retain
			if len(terms.SubIDs) > 0 {
				// Appending copies the first time, since a subscription's own list is full.
				t.SubIDs = append(t.SubIDs, terms.SubIDs...)
			}
		}
	}
	if !anyShared {
		return
	}
	for _, match := range r.matches {
		if g := match.Value.session.group; g != nil {
			r.add(g.target(&in.Content))
		}
	}
}

func (r *router) has(s *session) bool {
	return int(s.routedAs) < len(r.targets) && r.targets[s.routedAs].session == s
}

func (r *router) add(t target) {
	t.session.routedAs = int32(len(r.targets))
	r.targets = append(r.targets, t)
}

// choose sets the way by which the target gets the message.
func (t *target) choose(in *incoming, byTopic Durability) {
	s := t.session
	c := s.online()
	switch {
	case c == nil && isSystemTopic(in.Topic):
		t.way = ignored // Stale status is of no use to anyone.
	case slices.Contains(t.SubIDs, Exclude):
		t.way = ignored
	case c != nil && !c.mayReceive(in.Topic):
		t.way, t.why = dropped, DropDenied
	case t.QoS > 0, s.policy.queueQoS0 && s.group == nil && t.lender == nil && (c == nil || s.queue.Unsent()):
		if t.way = logged; s.durability(byTopic) == Memory {
			t.way = loose
		}
		if why, fits := s.queue.Fit(in.Size(), t.way == logged); !fits && t.lender == nil { // A lender has seen to the room.
			if t.way, t.why = dropped, why; s.queue.Rejects() {
				t.way = rejected
			}
		}
	case c == nil:
		t.way, t.why = dropped, DropOffline
	default:
		t.way = direct
	}
}

// refuses reports whether the publisher must be told no, and raises the alarm for
// the limit. Then nobody gets the message, so that it can be sent again without harm.
func (b *Broker) refuses(in *incoming) bool {
	if in.waiter == nil {
		return false // Nobody to tell: those who can get it, do.
	}
	i := slices.IndexFunc(b.router.targets, func(t target) bool { return t.way == rejected })
	switch {
	case in.room == roomSoon && !b.storeWatch.health.Full:
		b.log.warn("publish refused: the disk is too slow", logs.Text("client_id", in.origin))
	case in.room >= roomSoon, i >= 0 && b.router.targets[i].why == DropStoreFull:
		b.report(b.storeLimit(), in.origin, "")
	case i >= 0:
		b.report(overQueuedBytes, b.router.targets[i].session.ClientID, "")
	case in.Retain && !b.mayRetain(in):
		b.report(overRetainedBytes, in.origin, "")
	default:
		return false
	}
	return true
}

// dispatch delivers, queues and retains a message that has just been routed.
// The receipt must be returned to the store.
func (b *Broker) dispatch(in *incoming, u urgency) (store.Receipt, mqtt.Reason) {
	if b.refuses(in) {
		return store.Receipt{}, mqtt.QuotaExceeded
	}
	receipt := b.enqueue(in, u)
	if !in.queuedSync || in.waiter == nil {
		b.store.Return(receipt)
		receipt = store.Receipt{}
	}
	if in.Retain {
		if commit := b.retain(in, u.due); in.retainAs == Sync {
			receipt = receipt.And(commit)
		}
	}
	r := &b.router
	r.fanOut.reset()
	for i := range r.targets {
		if t := &r.targets[i]; t.way == direct {
			t.session.conn.sendDirect(&in.Content, t.Terms)
		}
	}
	return receipt, mqtt.Success
}

func (b *Broker) enqueue(in *incoming, u urgency) store.Receipt {
	r := &b.router
	recipients := r.offer.Recipients[:0]
	for i := range r.targets {
		t := &r.targets[i]
		if t.way == logged && in.room >= roomSoon {
			if t.way, t.why = dropped, DropStoreFull; t.session.queue.Flowing() {
				t.way = loose
			}
		}
		switch t.way {
		case loose, logged:
			recipients = append(recipients, store.Recipient{Queue: t.session.queue, Terms: t.Terms, Logged: t.way == logged, Lender: t.lender})
		case dropped, rejected:
			t.session.queue.CountDrop(t.why, 1)
		case direct, ignored:
		}
	}
	if len(recipients) == 0 {
		return store.Receipt{}
	}
	r.offer = store.Offer{
		Content: in.Content, Recipients: recipients, Due: u.due, Patience: u.patience, Pin: in.pin, Waiter: in.waiter,
	}
	if in.room == roomPassing {
		// Just short of the timeout, so that the publisher is told the real cause.
		r.offer.Passing, r.offer.Patience = true, b.now.Add(b.settings.Storage.Timeout/10*9)
	}
	return b.store.Publish(&r.offer)
}

// take queues a message that the broker already holds for one session. A pin
// makes that atomic with its removal from another queue.
func (s *session) take(c *store.Content, to store.Recipient, pin bool) {
	b := s.broker
	o, u := &b.router.single, b.unhurried()
	to.Queue = s.queue
	*o = store.Offer{Content: *c, Recipients: append(o.Recipients[:0], to), Due: u.due, Patience: u.patience, Pin: pin}
	b.store.Return(b.store.Publish(o))
}

// logs reports whether a message for this session should go through the log.
func (s *session) logs(c *store.Content) bool {
	return !isSystemTopic(c.Topic) && s.durability(s.broker.ruleFor(c.Topic).Durability) != Memory
}
