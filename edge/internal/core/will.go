package core

import (
	"bytes"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// willPass is the right under which an absent client's will is to be published.
type willPass struct {
	listener string
	pass     Pass
}

func newWill(w *mqtt.Will) *store.Will {
	content := contentOf(&w.Publish)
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
func (s *session) willAt() store.Time {
	switch {
	case !s.WillArmed:
		return store.Forever
	case s.willPass == nil && s.graceUntil != 0:
		return max(s.DisconnectedAt.Add(s.Will.Delay), s.broker.startedAt.Add(s.willGrace()))
	default:
		return s.DisconnectedAt.Add(s.Will.Delay)
	}
}

// willGrace is how long a client gets to come back after a crash: about what it
// needs to notice that its connection is dead.
func (s *session) willGrace() time.Duration {
	return min(max(seconds(s.KeepAlive)*3/2, 5*time.Second), 2*time.Minute)
}

func (s *session) cancelWill() {
	if s.WillArmed {
		s.WillArmed, s.willPass = false, nil
		s.disarmedAt = s.queue.SavePresence(s.broker.store.FlushDue())
	}
}

// publishWill publishes the will, if it is armed, in the commit that disarms it.
func (s *session) publishWill() {
	if !s.WillArmed {
		return
	}
	b := s.broker
	s.cancelWill()
	in := incoming{Content: s.Will.Content, origin: s.origin(), pin: s.queue.Stored() || s.ended && s.Expiry > 0, room: roomAnyway}
	in.Received, in.Expires = b.now, store.Forever
	if s.Will.Lifetime > 0 {
		in.Expires = b.now.Add(s.Will.Lifetime)
	}
	b.route(&in)
	receipt, _ := b.dispatch(&in, b.unhurried())
	b.store.Return(receipt)
}

// renewWill cancels the delayed will of a client that has lost the right to it.
func (s *session) renewWill() {
	if s.willPass == nil || s.broker.settings.Gates[s.willPass.listener] == nil {
		return
	}
	if pass, err := s.broker.renew(s.willPass.listener, s.willPass.pass); err != nil || !mayPublish(pass.Access, s.Will.Topic) {
		s.cancelWill()
	}
}
