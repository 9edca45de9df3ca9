package core

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const maxSubscriptionID = 1<<28 - 1

// Edit is how a subscription may touch those that the session has.
type Edit struct {
	// Replaces is the filter that is being edited. It goes in the same commit.
	Replaces string `json:"replaces,omitempty"`
	// Create refuses a filter that the session has already.
	Create bool `json:"create,omitempty"`
	// DiscardShared lets a shared subscription lose its last member, and so its queue.
	DiscardShared bool `json:"discard_shared,omitempty"`
}

// Subscribe does for a session, online or not, what its client's SUBSCRIBE would,
// but that only a new filter gets the retained values.
func (b *Broker) Subscribe(ctx context.Context, clientID string, wanted Subscription, edit Edit) error {
	if err := checkSubscription(wanted); err != nil {
		return err
	}
	if edit.Replaces == wanted.Filter {
		edit.DiscardShared = true // It stays a member.
	}
	_, err := b.act(ctx, clientID, ActionSubscribe, func(s *session) (int64, store.Commit, error) {
		i, exists := s.findSubscription(wanted.Filter)
		inner, shared, _ := checkFilter(wanted.Filter)
		switch err := s.checkEdit(edit.Replaces, edit.DiscardShared); {
		case err != nil:
			return 0, 0, err
		case exists && (edit.Create || edit.Replaces != "" && edit.Replaces != wanted.Filter):
			return 0, 0, refuse(ErrConflict, "session %.200q has a subscription to %.200q already; edit that one", clientID, wanted.Filter)
		case s.access != nil && !s.access.MayReceiveSome(inner):
			return 0, 0, refuse(ErrConflict, "the ACL lets %.200q read nothing that %.200q matches; add a rule to its listener's acl_file first", clientID, inner)
		}
		replaying := exists && s.subscriptions[i].owedRetained
		if exists {
			wanted.RetainedOwed = s.subscriptions[i].RetainedOwed
		} else {
			wanted.RetainedOwed = !shared && wanted.RetainHandling != retainedNever
		}
		if _, err := s.subscribe(wanted); err != nil {
			return 0, 0, err
		}
		if exists && !replaying {
			s.stopReplay(s.subscriptions[i])
		}
		if edit.Replaces != wanted.Filter {
			s.unsubscribe(edit.Replaces)
		}
		return 0, s.savedAt, nil
	})
	return err
}

// Unsubscribe does for a session what its client's UNSUBSCRIBE would.
func (b *Broker) Unsubscribe(ctx context.Context, clientID, filter string, discardShared bool) error {
	if err := checkSubscription(Subscription{Filter: filter}); err != nil {
		return err
	}
	_, err := b.act(ctx, clientID, ActionSubscribe, func(s *session) (int64, store.Commit, error) {
		if err := s.checkEdit(filter, discardShared); err != nil {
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

// checkEdit is called before a change of subscriptions that deletes one, if named.
func (s *session) checkEdit(deleted string, discardShared bool) error {
	switch i, exists := s.findSubscription(deleted); {
	case deleted != "" && !exists:
		return refuse(ErrNotFound, "session %.200q has no subscription to %.200q", s.ClientID, deleted)
	case s.queue.Stored() && s.broker.store.Congested():
		return refuse(ErrStorage, "too much waits for the disk already, so nothing was changed; see the alarms")
	case exists && !discardShared:
		return checkLeaving(s.subscriptions[i])
	default:
		return nil
	}
}

// checkLeaving refuses to end subscriptions with which a shared queue would end.
func checkLeaving(subscriptions ...*subscription) error {
	for _, sub := range subscriptions {
		if n := sub.sharedBacklog(); n > 0 {
			return refuse(ErrConflict, "session %.200q is the last member of %.200q, whose %d queued messages would go with it; "+
				"add another member first, or allow that with --discard-shared", sub.session.ClientID, sub.Filter, n)
		}
	}
	return nil
}

// sharedBacklog returns what is queued for a shared subscription of which this is the last member.
func (sub *subscription) sharedBacklog() int64 {
	if sub.group == nil || len(sub.group.members) > 1 {
		return 0
	}
	return sub.group.session.queue.Load().Count
}
