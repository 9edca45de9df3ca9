package core

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// crashGrace is the least that a session gets after an unclean start, if its
	// expiry allows: its client may have come back just before the power failed.
	crashGrace = time.Hour
	// spoolGrace lets a bridge open its spool, however long the gateway was off.
	spoolGrace = time.Minute
)

// restore rebuilds the broker's state from the store's.
func (b *Broker) restore(state *store.State) {
	b.restoreLosses(state.Alarms)
	for _, loss := range state.Losses {
		b.reportDamage(loss)
	}
	authors := make(map[store.Author]*store.Author) // Many values have the same.
	for name, value := range state.Retained {
		if a := value.Author; a != nil {
			authors[*a] = cmp.Or(authors[*a], a)
			value.Author = authors[*a]
		}
		b.setRetained(name, value)
	}
	// If damage left two sessions with one id, the newer keeps it.
	for _, stored := range slices.Backward(state.Sessions) {
		b.restoreSession(stored, state)
	}
	for _, stored := range state.Sessions {
		s := b.sessions[stored.ClientID]
		for _, filter := range slices.Sorted(maps.Keys(stored.Subscriptions)) {
			s.addSubscription(stored.Subscriptions[filter])
			if sub := s.subscriptions[len(s.subscriptions)-1]; sub.RetainedOwed {
				s.startReplay(sub)
			}
		}
	}
	for _, stored := range state.Sessions {
		if s := b.sessions[stored.ClientID]; s.group != nil && len(s.group.members) == 0 {
			s.end(store.DropPurged)
		} else {
			s.applyPolicy() // Not before now, because a group's depends on its members.
		}
	}
	for _, stored := range state.Sessions {
		if s := b.sessions[stored.ClientID]; s != nil && s.Expiry == 0 && s.group == nil {
			s.reviewAbsence() // It ended with its connection, and had only overflowed to disk.
		}
	}
	for _, who := range state.Wills { // Their sessions ended with the crash.
		b.restoreWill(who)
	}
}

// restoreWill brings back a session for just as long as its will has to wait.
func (b *Broker) restoreWill(who *store.Identity) {
	if b.sessions[who.ClientID] != nil {
		b.store.ForgetWill(who.ClientID)
		b.publishWill(who, b.now, false)
		return
	}
	s := b.newSession(who.ClientID, nil)
	s.setIdentity(*who)
	s.policy, s.Expiry, s.WillArmed = b.policyFor(who), 0, true
	s.reviewAbsence()
}

func (b *Broker) restoreSession(stored *store.Session, state *store.State) {
	orphan := stored.ClientID == "" || b.sessions[stored.ClientID] != nil ||
		stored.Kind == 0 || Kind(stored.Kind) > SharedGroup || AuthMethod(stored.AuthMethod) > ByCertificate
	if orphan {
		stored.Identity = store.Identity{ClientID: b.orphanID(), Kind: byte(Device), Expiry: Never}
		stored.Presence, stored.Subscriptions = store.Presence{Online: true}, nil
		b.log.Warn("damage cost a queue its session; connect with this client id to collect its messages",
			slog.String("client_id", stored.ClientID), slog.Int64("messages", stored.Queue.Load().Count))
	}
	s := b.newSession(stored.ClientID, stored.Queue)
	s.setIdentity(stored.Identity)
	s.Presence, s.unreleased = stored.Presence, stored.Unreleased
	s.WillArmed = s.WillArmed && s.Will != nil
	b.budget.State.Charge(int64(len(s.unreleased)) * unreleasedBytes)
	if s.Online {
		s.Online, s.DisconnectedAt = false, b.now
		s.queue.SavePresence(b.now)
	}
	if orphan {
		s.queue.SaveIdentity(b.now)
	}
	if Kind(s.Kind) == SharedGroup {
		b.newGroup(s)
	}
	s.policy = b.policyFor(&s.Identity)
	s.renewAccess()
	if Kind(s.Kind) == Bridge {
		s.GraceUntil = max(s.GraceUntil, b.now.Add(spoolGrace))
	}
	if state.RecordsLost && !s.Internal() {
		s.Resubscribe = true
		s.queue.SavePresence(b.now)
	}
	if !state.Clean {
		s.giveGrace()
	}
}

// giveGrace puts off the end of a session found after a crash. That goes on
// disk, or an orderly restart soon after would take it back.
func (s *Session) giveGrace() {
	b := s.broker
	until := b.now.Add(min(s.Expiry, s.policy.maxExpiry, crashGrace))
	if s.ExpiresAt() < until {
		s.queue.SavePresence(b.store.FlushDue())
	}
	s.GraceUntil = max(s.GraceUntil, until)
}

func (b *Broker) orphanID() string {
	for n := len(b.sessions) + 1; ; n++ {
		if id := fmt.Sprintf("recovered-%d", n); b.sessions[id] == nil {
			return id
		}
	}
}
