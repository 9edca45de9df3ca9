package ops

import (
	"context"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/sleep"
	"github.com/limpet-mqtt/limpet/edge/store"
)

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

func actions(s *core.Session) []Action {
	all := []Action{ActionDisconnect, ActionRemove, ActionPurge, ActionSubscribe, ActionReset}
	return slices.DeleteFunc(all, func(a Action) bool { return objection(s, a) != "" })
}

// objection says why an action is not possible, as the rest of a sentence about
// the session. What the config made, only the config changes, or the next
// reload would undo it; but a spool whose bridge is gone may be removed.
func objection(s *core.Session, a Action) string {
	switch {
	case (a == ActionPurge || a == ActionReset) && s.Family != core.OperatorFamily:
		return ""
	case core.Kind(s.Kind) == core.SharedGroup:
		return "is the queue of a shared subscription, and ends when its last member unsubscribes; change the members instead"
	case s.Internal() && (s.HasClient() || a == ActionSubscribe):
		if kind := core.Kind(s.Kind); kind == core.Bridge || kind == core.Serial {
			return "belongs to a [[" + kind.String() + "]] block; change the config instead"
		}
		return "is Limpet's own, and ends by itself"
	case a == ActionDisconnect && !s.HasClient():
		return "is not connected"
	case a == ActionRemove && s.HasClient():
		return "is connected; disconnect it first, or stop its client if that comes straight back"
	default:
		return ""
	}
}

// act makes a change to a session, and answers once the commit that it returns is on disk.
func (o Operator) act(ctx context.Context, clientID string, a Action, change func(*core.Session) (count int64, _ store.Commit, _ error)) (int64, error) {
	return core.Ask(ctx, o.broker, func(answer func(int64, error)) {
		s, err := o.findSession(clientID)
		if err != nil {
			answer(0, err)
			return
		}
		if why := objection(s, a); why != "" {
			answer(0, core.Refuse(core.ErrConflict, "session %.200q %s", clientID, why))
			return
		}
		count, commit, err := change(s)
		if err != nil {
			answer(0, err)
			return
		}
		o.inside.WhenDurable(commit, func(err error) { answer(count, err) })
	})
}

// Disconnect ends a network client's connection, and so publishes its will.
func (o Operator) Disconnect(ctx context.Context, clientID string) error {
	_, err := o.act(ctx, clientID, ActionDisconnect, func(s *core.Session) (int64, store.Commit, error) {
		s.Disconnect()
		return 0, 0, nil
	})
	return err
}

// PurgeSession empties a session's queue, and says how many messages it held.
func (o Operator) PurgeSession(ctx context.Context, clientID string, scope Scope) (Count, error) {
	var asOf moment
	var partly *core.Session
	count, err := o.act(ctx, clientID, ActionPurge, func(s *core.Session) (count int64, commit store.Commit, err error) {
		switch asOf, err = o.momentOf(scope); {
		case err != nil || scope.Preview:
			return s.Queue().Load().Count, 0, err
		case s.Queue().HasFrom(asOf.seq):
			partly = s
			return 0, o.inside.Store().Flush(), nil
		case !s.Internal():
			s.Queue().KeepWindow()
		}
		count = s.Queue().Purge(store.DropPurged)
		s.Wake()
		if s.Queue().Stored() {
			commit = o.inside.Store().CommitBy(o.inside.Now())
		}
		return count, commit, nil
	})
	if err != nil {
		return Count{}, err
	}
	if partly != nil {
		count, err = o.purgeBelow(ctx, partly, asOf.seq)
	}
	return Count{Count: count, AsOf: asOf.shownBy(scope)}, err
}

// purgeBelow is for a queue that has grown since its preview.
func (o Operator) purgeBelow(ctx context.Context, s *core.Session, seq store.Seq) (int64, error) {
	before, err := core.Get(ctx, o.broker, func() (uint64, error) {
		purged := s.Queue().Drops()[store.DropPurged]
		s.Queue().PurgeBelow(seq, !s.Internal())
		s.Wake()
		return purged, nil
	})
	for busy := true; busy && err == nil; {
		busy, err = core.Get(ctx, o.broker, func() (bool, error) { return s.Queue().Purging(), nil })
		if busy {
			sleep.For(ctx, purgePoll)
		}
	}
	if err != nil {
		return 0, err
	}
	return core.Ask(ctx, o.broker, func(answer func(int64, error)) {
		count := max(0, int64(s.Queue().Drops()[store.DropPurged]-before))
		o.inside.WhenDurable(o.inside.Store().CommitBy(o.inside.Now()), func(err error) { answer(count, err) })
	})
}

// ResetCounters zeroes a session's counters, and leaves the broker's.
func (o Operator) ResetCounters(ctx context.Context, clientID string) error {
	_, err := o.act(ctx, clientID, ActionReset, func(s *core.Session) (int64, store.Commit, error) {
		return 0, s.ResetCounters(), nil
	})
	return err
}
