package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/sleep"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// ErrConflict is in the error for an Action that a session's kind or state rules out.
var ErrConflict = errors.New("not possible for this session")

// purgePoll is how often a purge that has to read the disk is looked at.
const purgePoll = 10 * time.Millisecond

// Action is something that an operator does to a session.
type Action string

// The actions. ActionSubscribe stands for every change of subscriptions.
const (
	ActionDisconnect Action = "disconnect"
	ActionRemove     Action = "remove"
	ActionPurge      Action = "purge"
	ActionSubscribe  Action = "subscribe"
	ActionReset      Action = "reset"
)

func (s *session) actions() []Action {
	all := []Action{ActionDisconnect, ActionRemove, ActionPurge, ActionSubscribe, ActionReset}
	return slices.DeleteFunc(all, func(a Action) bool { return s.objection(a) != "" })
}

// objection says why an action is not possible, as the rest of a sentence about
// the session. What the config made, only the config changes, or the next
// reload would undo it; but a spool whose bridge is gone may be removed.
func (s *session) objection(a Action) string {
	switch {
	case (a == ActionPurge || a == ActionReset) && s.Family != operatorFamily:
		return ""
	case s.group != nil:
		return "is the queue of a shared subscription, and ends when its last member unsubscribes; change the members instead"
	case s.isInternal() && (s.conn != nil || a == ActionSubscribe):
		if kind := Kind(s.Kind); kind == Bridge || kind == Serial {
			return "belongs to a [[" + kind.String() + "]] block; change the config instead"
		}
		return "is Limpet's own, and ends by itself"
	case a == ActionDisconnect && s.conn == nil:
		return "is not connected"
	case a == ActionRemove && s.conn != nil:
		return "is connected; disconnect it first, or stop its client if that comes straight back"
	default:
		return ""
	}
}

// act makes a change to a session, and answers once the commit that it returns is on disk.
func (b *Broker) act(ctx context.Context, clientID string, a Action, change func(*session) (count int64, _ store.Commit, _ error)) (int64, error) {
	return ask(ctx, b, func(answer func(int64, error)) {
		s, err := b.findSession(clientID)
		if err != nil {
			answer(0, err)
			return
		}
		if objection := s.objection(a); objection != "" {
			answer(0, refuse(ErrConflict, "session %.200q %s", clientID, objection))
			return
		}
		count, commit, err := change(s)
		if err != nil {
			answer(0, err)
			return
		}
		b.whenDurable(commit, func(err error) { answer(count, err) })
	})
}

// whenDurable is afterCommit for an operator's change.
func (b *Broker) whenDurable(commit store.Commit, done func(error)) {
	if commit <= b.store.Durable() {
		done(nil)
		return
	}
	b.afterCommit(commit, func(err error) {
		if err != nil {
			err = refuse(err, "the change is made, but was %v, so a power cut could undo it; see the alarms", err)
		}
		done(err)
	})
}

// Disconnect ends a network client's connection, and so publishes its will.
func (b *Broker) Disconnect(ctx context.Context, clientID string) error {
	_, err := b.act(ctx, clientID, ActionDisconnect, func(s *session) (int64, store.Commit, error) {
		s.conn.endpoint.disconnect(mqtt.AdministrativeAction, "")
		return 0, 0, nil
	})
	return err
}

// PurgeSession empties a session's queue, and says how many messages it held.
func (b *Broker) PurgeSession(ctx context.Context, clientID string, scope Scope) (Count, error) {
	var asOf moment
	var partly *session
	count, err := b.act(ctx, clientID, ActionPurge, func(s *session) (count int64, commit store.Commit, err error) {
		switch asOf, err = b.momentOf(scope); {
		case err != nil || scope.Preview:
			return s.queue.Load().Count, 0, err
		case s.queue.HasFrom(asOf.seq):
			partly = s
			return 0, b.store.Flush(), nil
		case !s.isInternal():
			s.queue.KeepWindow()
		}
		count = s.queue.Purge(DropPurged)
		s.Wake()
		if s.queue.Stored() {
			commit = b.store.Need(b.now)
		}
		return count, commit, nil
	})
	if err != nil {
		return Count{}, err
	}
	if partly != nil {
		count, err = b.purgeBelow(ctx, partly, asOf.seq)
	}
	return Count{Count: count, AsOf: asOf.shownBy(scope)}, err
}

// purgeBelow is for a queue that has grown since its preview.
func (b *Broker) purgeBelow(ctx context.Context, s *session, seq store.Seq) (int64, error) {
	before, err := get(ctx, b, func() (uint64, error) {
		purged := s.queue.Drops()[DropPurged]
		s.queue.PurgeBelow(seq, !s.isInternal())
		s.Wake()
		return purged, nil
	})
	for busy := true; busy && err == nil; {
		busy, err = get(ctx, b, func() (bool, error) { return s.queue.Purging(), nil })
		if busy {
			sleep.For(ctx, purgePoll)
		}
	}
	if err != nil {
		return 0, err
	}
	return ask(ctx, b, func(answer func(int64, error)) {
		count := max(0, int64(s.queue.Drops()[DropPurged]-before))
		b.whenDurable(b.store.Need(b.now), func(err error) { answer(count, err) })
	})
}

// ResetCounters zeroes a session's counters, and leaves the broker's.
func (b *Broker) ResetCounters(ctx context.Context, clientID string) error {
	_, err := b.act(ctx, clientID, ActionReset, func(s *session) (int64, store.Commit, error) {
		s.traffic = traffic{}
		return 0, s.queue.ResetDrops(), nil
	})
	return err
}

// Sync returns once all that in-process clients have changed so far is on disk.
func (b *Broker) Sync(ctx context.Context) error {
	_, err := ask(ctx, b, func(answer func(struct{}, error)) {
		b.whenDurable(b.store.Flush(), func(err error) { answer(struct{}{}, err) })
	})
	return err
}
