package ops

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/store"
)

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
func (o Operator) Subscribe(ctx context.Context, clientID string, sub Subscription, edit Edit) error {
	wanted := core.Subscription{
		Filter: sub.Filter, QoS: sub.QoS, NoLocal: sub.NoLocal,
		RetainAsPublished: sub.RetainAsPublished, RetainHandling: sub.RetainHandling, ID: sub.Identifier,
	}
	if err := checkSubscription(wanted); err != nil {
		return err
	}
	if edit.Replaces == wanted.Filter {
		edit.DiscardShared = true // It stays a member.
	}
	_, err := o.act(ctx, clientID, ActionSubscribe, func(s *core.Session) (int64, store.Commit, error) {
		if err := o.checkEdit(s, edit.Replaces, edit.DiscardShared); err != nil {
			return 0, 0, err
		}
		if s.Subscribes(wanted.Filter) && (edit.Create || edit.Replaces != "" && edit.Replaces != wanted.Filter) {
			return 0, 0, core.Refuse(core.ErrConflict, "session %.200q has a subscription to %.200q already; edit that one", clientID, wanted.Filter)
		}
		if err := s.Subscribe(wanted); err != nil {
			return 0, 0, err
		}
		if edit.Replaces != wanted.Filter {
			s.Unsubscribe(edit.Replaces)
		}
		return 0, s.SavedAt(), nil
	})
	return err
}

// Unsubscribe does for a session what its client's UNSUBSCRIBE would.
func (o Operator) Unsubscribe(ctx context.Context, clientID, filter string, discardShared bool) error {
	if err := checkSubscription(core.Subscription{Filter: filter}); err != nil {
		return err
	}
	_, err := o.act(ctx, clientID, ActionSubscribe, func(s *core.Session) (int64, store.Commit, error) {
		if err := o.checkEdit(s, filter, discardShared); err != nil {
			return 0, 0, err
		}
		s.Unsubscribe(filter)
		return 0, s.SavedAt(), nil
	})
	return err
}

// checkSubscription refuses what no SUBSCRIBE could carry.
func checkSubscription(sub core.Subscription) error {
	switch _, shared, err := core.CheckFilter(sub.Filter); {
	case err != nil:
		return core.Refuse(core.ErrInvalid, "%v", err)
	case sub.QoS > 2:
		return core.Refuse(core.ErrInvalid, "the QoS must be 0, 1 or 2")
	case sub.RetainHandling > core.RetainedNever:
		return core.Refuse(core.ErrInvalid, "Retain Handling must be 0, 1 or 2")
	case sub.ID > core.MaxSubscriptionID:
		return core.Refuse(core.ErrInvalid, "a subscription identifier is at most %d", core.MaxSubscriptionID)
	case shared && sub.NoLocal:
		return core.Refuse(core.ErrInvalid, "a shared subscription cannot have No Local")
	default:
		return nil
	}
}

// checkEdit is called before a change of subscriptions that deletes one, if named.
func (o Operator) checkEdit(s *core.Session, deleted string, discardShared bool) error {
	switch {
	case deleted != "" && !s.Subscribes(deleted):
		return core.Refuse(core.ErrNotFound, "session %.200q has no subscription to %.200q", s.ClientID, deleted)
	case s.Queue().Stored() && o.inside.Store().Congested():
		return core.Refuse(core.ErrStorage, "too much waits for the disk already, so nothing was changed; see the alarms")
	case discardShared:
		return nil
	default:
		return o.checkLeaving(s, deleted)
	}
}

// checkLeaving refuses to end a subscription with which a shared queue would end.
func (o Operator) checkLeaving(s *core.Session, filter string) error {
	if n := o.sharedBacklog(filter); n > 0 {
		return core.Refuse(core.ErrConflict, "session %.200q is the last member of %.200q, whose %d queued messages would go with it; "+
			"add another member first, or allow that with --discard-shared", s.ClientID, filter, n)
	}
	return nil
}

// sharedBacklog returns what is queued for filter, if that is shared by only one member.
func (o Operator) sharedBacklog(filter string) int64 {
	if g, members := o.group(filter); members == 1 {
		return g.Queue().Load().Count
	}
	return 0
}

// group returns the session that queues for a shared filter. Any other has no members.
func (o Operator) group(filter string) (g *core.Session, members int) {
	if g = o.inside.Sessions()[filter]; g != nil {
		members, _ = g.Members()
	}
	return g, members
}
