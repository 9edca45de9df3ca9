package core

import (
	"bytes"
	"cmp"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// willOwner is the right under which an absent client's will is to be published.
type willOwner struct {
	listener  string
	principal Principal
}

func newWill(w *mqtt.Will) *store.Will {
	var content store.Content
	setContent(&content, &w.Publish)
	will := &store.Will{Content: content.Clone(), Delay: seconds(w.Delay)}
	if w.HasExpiry {
		will.Lifetime = max(seconds(w.Expiry), time.Millisecond)
	}
	return will
}

func sameWill(a, b *store.Will) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Delay == b.Delay && a.Lifetime == b.Lifetime && a.QoS == b.QoS && a.Retain == b.Retain &&
		bytes.Equal(a.Topic, b.Topic) && bytes.Equal(a.Payload, b.Payload) && bytes.Equal(a.Properties, b.Properties)
}

// willAt returns when the will of a session without a connection is due. The
// end of the session publishes it too [MQTT-3.1.2-8].
func (s *Session) willAt() store.Time {
	switch {
	case !s.WillArmed:
		return store.Forever
	case s.willOwner == nil && s.GraceUntil != 0:
		return max(s.DisconnectedAt.Add(s.Will.Delay), s.broker.startedAt.Add(s.willGrace()))
	default:
		return s.DisconnectedAt.Add(s.Will.Delay)
	}
}

// willGrace is how long a client gets to come back after a crash: about what it
// needs to notice that its connection is dead.
func (s *Session) willGrace() time.Duration {
	return min(max(seconds(s.KeepAlive)*3/2, 5*time.Second), 2*time.Minute)
}

// keepWill has a retained will outlive a crash that its session would not: it
// usually stands for a retained "online", which does.
func (s *Session) keepWill() {
	b := s.broker
	if s.WillArmed && s.Will.Retain && !s.queue.Stored() && cmp.Or(b.ruleFor(s.Will.Topic).Durability, b.settings.Storage.Durability) != Memory {
		b.store.KeepWill(s.Identity)
	} else {
		b.store.ForgetWill(s.ClientID)
	}
}

func (s *Session) cancelWill() {
	if s.WillArmed {
		s.WillArmed, s.willOwner = false, nil
		s.broker.store.ForgetWill(s.ClientID)
		s.disarmedAt = s.queue.SavePresence(s.broker.store.FlushDue())
	}
}

// willDue reports whether a session without a connection has a will to publish now.
func (s *Session) willDue() bool {
	return s.WillArmed && min(s.willAt(), s.ExpiresAt()) <= s.broker.now
}

// claimPublishesWill reports whether a new connection would set off the will, and not cancel it.
func (s *Session) claimPublishesWill(cleanStart bool) bool {
	return s.WillArmed && (cleanStart || s.conn != nil && min(s.Will.Delay, s.Expiry) == 0 || s.conn == nil && s.willDue())
}

// piledUp reports whether too much is uncommitted for even a will of this size.
func (b *Broker) piledUp(size int) bool { return b.store.Overloaded() || !b.inputHas(size) }

// willMustWait holds a will back while a sound disk catches up. Many can fall due at
// once, each with a long list of recipients.
func (s *Session) willMustWait() bool {
	return s.WillArmed && s.broker.piledUp(s.Will.Size()) && !s.broker.diskFailing()
}

func (b *Broker) willsMove() bool {
	return b.dueWills.Len() > 0 && !(*b.dueWills.Front()).willMustWait()
}

// dueWillBytes is the room in Input that readers leave to the next will.
func (b *Broker) dueWillBytes() int64 {
	if first := b.dueWills.Front(); first != nil && (*first).WillArmed {
		return store.PendingBytes((*first).Will.Size())
	}
	return 0
}

func (b *Broker) retryWills() {
	for b.willsMove() {
		s := b.dueWills.Pop()
		if s.willWaits = false; !s.ended && s.conn == nil {
			s.reviewAbsence()
		}
	}
}

// publishWill publishes the will, if it is armed, in the commit that disarms it.
func (s *Session) publishWill() {
	if s.WillArmed {
		due := max(min(s.willAt(), s.ExpiresAt(), s.broker.now), s.broker.startedAt)
		s.cancelWill()
		s.broker.publishWill(&s.Identity, due, s.queue.Stored() || s.ended && s.Expiry > 0)
	}
}

func (b *Broker) publishWill(who *store.Identity, due store.Time, atomic bool) {
	in := publication{Content: who.Will.Content, origin: who.ClientID, author: authorOf(who), atomic: atomic}
	if !b.mayStillPublish(in.origin, in.author, in.Topic) {
		return
	}
	if value, _ := b.retained.tree.Get(in.Topic); value != nil && value.Received > due {
		in.Retain = false // That came while the will waited.
	}
	in.Received, in.Expires = due, store.Forever
	if who.Will.Lifetime > 0 {
		in.Expires = b.now.Add(who.Will.Lifetime)
	}
	b.publishOwn(&in)
}

// renewWill cancels the delayed will of a client that has lost the right to it.
func (s *Session) renewWill() {
	if s.willOwner == nil || s.broker.settings.Authenticators[s.willOwner.listener] == nil {
		return
	}
	if principal, err := s.broker.renew(s.willOwner.listener, s.willOwner.principal); err != nil || !MayPublish(principal.Access, s.Will.Topic) {
		s.cancelWill()
	}
}
