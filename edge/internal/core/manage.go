package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// ErrConflict is in the error for an Action that a session's kind or state rules out.
var ErrConflict = errors.New("not possible for this session")

const (
	maxSubscriptionID = 1<<28 - 1
	// endEffort is what ending a session costs a sweep.
	endEffort = 16
	// prunedNamesMax is how many client ids Pruned names.
	prunedNamesMax = 100
)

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

// RemoveSession ends an offline session, and says how many messages it had queued.
func (b *Broker) RemoveSession(ctx context.Context, clientID string) (int64, error) {
	return b.act(ctx, clientID, ActionRemove, func(s *session) (int64, store.Commit, error) {
		queued := s.queue.Load().Count
		return queued, s.end(DropPurged), nil
	})
}

// PurgeSession empties a session's queue, and says how many messages it held.
func (b *Broker) PurgeSession(ctx context.Context, clientID string) (int64, error) {
	return b.act(ctx, clientID, ActionPurge, func(s *session) (count int64, commit store.Commit, _ error) {
		if !s.isInternal() {
			s.queue.KeepWindow()
		}
		count = s.queue.Purge(DropPurged)
		s.Wake()
		if s.queue.Stored() {
			commit = b.store.Need(b.now)
		}
		return count, commit, nil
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

// Subscribe does for a session, online or not, what its client's SUBSCRIBE
// would. If replaces is another of its filters, that one goes in the same commit.
// The client's access is still checked for each message.
func (b *Broker) Subscribe(ctx context.Context, clientID string, wanted Subscription, replaces string) error {
	if err := checkSubscription(wanted); err != nil {
		return err
	}
	_, err := b.act(ctx, clientID, ActionSubscribe, func(s *session) (int64, store.Commit, error) {
		if err := s.checkEdit(replaces); err != nil {
			return 0, 0, err
		}
		if _, err := s.subscribe(wanted); err != nil {
			return 0, 0, err
		}
		if replaces != wanted.Filter {
			s.unsubscribe(replaces)
		}
		return 0, s.savedAt, nil
	})
	return err
}

// Unsubscribe does for a session what its client's UNSUBSCRIBE would.
func (b *Broker) Unsubscribe(ctx context.Context, clientID, filter string) error {
	if err := checkSubscription(Subscription{Filter: filter}); err != nil {
		return err
	}
	_, err := b.act(ctx, clientID, ActionSubscribe, func(s *session) (int64, store.Commit, error) {
		if err := s.checkEdit(filter); err != nil {
			return 0, 0, err
		}
		s.unsubscribe(filter)
		return 0, s.savedAt, nil
	})
	return err
}

// checkSubscription refuses what no SUBSCRIBE could carry.
func checkSubscription(sub Subscription) error {
	switch _, shared, err := checkFilter(sub.Filter); {
	case err != nil:
		return refuse(ErrInvalid, "%v", err)
	case sub.QoS > 2:
		return refuse(ErrInvalid, "the QoS must be 0, 1 or 2")
	case sub.RetainHandling > retainedNever:
		return refuse(ErrInvalid, "Retain Handling must be 0, 1 or 2")
	case sub.ID > maxSubscriptionID:
		return refuse(ErrInvalid, "a subscription identifier is at most %d", maxSubscriptionID)
	case shared && sub.NoLocal:
		return refuse(ErrInvalid, "a shared subscription cannot have No Local")
	default:
		return nil
	}
}

// checkEdit is called before a change of subscriptions that deletes doomed, if not empty.
func (s *session) checkEdit(doomed string) error {
	if _, exists := s.findSubscription(doomed); doomed != "" && !exists {
		return refuse(ErrNotFound, "session %.200q has no subscription to %.200q", s.ClientID, doomed)
	}
	if s.queue.Stored() && s.broker.store.Congested() {
		return refuse(ErrStorage, "too much waits for the disk already, so nothing was changed; see the alarms")
	}
	return nil
}

// Pruned is what Prune removed, or would.
type Pruned struct {
	Count          int   `json:"count"`
	QueuedMessages int64 `json:"queued_messages"`
	QueuedBytes    int64 `json:"queued_bytes"`
	// ClientIDs has the first hundred, in order.
	ClientIDs []string `json:"client_ids"`
}

// Prune removes the sessions of the network clients that have been offline for
// at least offlineFor. A preview only reports them.
func (b *Broker) Prune(ctx context.Context, offlineFor time.Duration, preview bool) (Pruned, error) {
	return ask(ctx, b, func(answer func(Pruned, error)) {
		pruned, askedAt := Pruned{ClientIDs: []string{}}, b.now
		var commit store.Commit
		b.sweep(func(s *session) int {
			if s.conn != nil || s.isInternal() || askedAt.Sub(s.DisconnectedAt) < offlineFor {
				return 1
			}
			if pruned.add(s); !preview {
				commit = max(commit, s.end(DropPurged))
			}
			return endEffort
		}, func() {
			b.whenDurable(commit, func(err error) { answer(pruned, err) })
		})
	})
}

func (p *Pruned) add(s *session) {
	load := s.queue.Load()
	p.Count++
	p.QueuedMessages += load.Count
	p.QueuedBytes += load.Bytes
	i, _ := slices.BinarySearch(p.ClientIDs, s.ClientID)
	p.ClientIDs = slices.Insert(p.ClientIDs, i, s.ClientID)
	p.ClientIDs = p.ClientIDs[:min(len(p.ClientIDs), prunedNamesMax)]
}

// Sync returns once all that in-process clients have changed so far is on disk.
func (b *Broker) Sync(ctx context.Context) error {
	_, err := ask(ctx, b, func(answer func(struct{}, error)) {
		b.whenDurable(b.store.Flush(), func(err error) { answer(struct{}{}, err) })
	})
	return err
}
