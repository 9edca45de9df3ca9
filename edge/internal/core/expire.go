package core

import (
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// ExpiresAt returns when the session ends unless its client comes back.
func (s *Session) ExpiresAt() store.Time {
	if s.conn != nil || s.group != nil {
		return store.Forever
	}
	return max(s.DisconnectedAt.Add(min(s.Expiry, s.policy.maxExpiry)), s.GraceUntil)
}

// schedule sets the timer of a session that has no connection.
func (s *Session) schedule() {
	s.broker.timers.wakeBy(&s.timer, min(s.willAt(), s.watchExpiry(), s.ExpiresAt()))
}

func (s *Session) onTimer() {
	if s.crowded {
		s.reviewDraining()
	}
	if s.ended || s.group != nil || s.conn != nil {
		s.Wake() // A group has waited for a member, or for room in the store.
		return
	}
	s.reviewAbsence()
}

// reviewAbsence does what has fallen due for a session that has no connection. If that
// is a will which must wait, the session's end waits with it.
func (s *Session) reviewAbsence() {
	b := s.broker
	switch {
	case s.willDue() && s.willMustWait():
		enlist(&b.dueWills, &s.willWaits, s)
	case s.Expiry == 0:
		s.end(store.DropPurged)
	case s.ExpiresAt() <= b.now:
		s.expire()
	default:
		if s.willDue() {
			s.publishWill()
		}
		s.schedule()
	}
}

func (s *Session) expire() {
	b := s.broker
	b.log.Debug("session expired", logs.Text("client_id", s.ClientID))
	b.totals.expiredSessions++
	if s.queue.Load().Count > 0 {
		b.report(lostWithSession, s.ClientID, "")
	}
	s.end(store.DropExpired)
}
