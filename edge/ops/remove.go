package ops

import (
	"context"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// endEffort is what ending a session costs a sweep.
	endEffort = 16
	// prunedNamesMax is how many client ids Pruned names.
	prunedNamesMax = 100
)

// Pruned is what Prune removed, or would.
type Pruned struct {
	Count          int   `json:"count"`
	QueuedMessages int64 `json:"queued_messages"`
	QueuedBytes    int64 `json:"queued_bytes"`
	// SharedMessages are queued for shared subscriptions that lose their last member.
	SharedMessages int64 `json:"shared_messages"`
	// ClientIDs has the first hundred, in order.
	ClientIDs []string `json:"client_ids"`
	AsOf      string   `json:"as_of,omitempty"`
}

// RemoveSession ends an offline session, and says how many messages it had queued.
// The shared queues that a preview showed need no discardShared.
func (o Operator) RemoveSession(ctx context.Context, clientID string, discardShared bool, scope Scope) (Count, error) {
	var r *removal
	_, err := o.act(ctx, clientID, ActionRemove, func(s *core.Session) (_ int64, _ store.Commit, err error) {
		if r, err = o.newRemoval(scope); err != nil {
			return 0, 0, err
		}
		for sub := range s.Subscriptions {
			if err := o.checkLeaving(s, sub.Filter); err != nil && !discardShared && scope == (Scope{}) {
				return 0, 0, err
			}
		}
		if !r.take(s) {
			return 0, 0, core.Refuse(core.ErrConflict, "session %.200q has been back, or would now end another shared queue, so nothing was changed; preview again", clientID)
		}
		return 0, r.commit, nil
	})
	if err != nil {
		return Count{}, err
	}
	return Count{r.QueuedMessages, r.SharedMessages, r.AsOf}, nil
}

// Prune removes those sessions of network clients that match among, and that have
// been offline for at least offlineFor.
func (o Operator) Prune(ctx context.Context, offlineFor time.Duration, among SessionQuery, scope Scope) (Pruned, error) {
	among.prepare()
	return core.Ask(ctx, o.broker, func(answer func(Pruned, error)) {
		r, err := o.newRemoval(scope)
		if err != nil {
			answer(Pruned{}, err)
			return
		}
		o.inside.Sweep(func(s *core.Session) int {
			hadWill := s.WillArmed
			if s.HasClient() || s.Internal() || r.asOf.at.Sub(s.DisconnectedAt) < offlineFor || !among.matches(s) ||
				among.Queued && r.asOf.foundEmpty(s.Queue()) || !r.take(s) {
				return 1
			}
			if hadWill { // It may have any number of recipients.
				return core.SweepEffort
			}
			return endEffort
		}, func() {
			o.inside.WhenDurable(r.commit, func(err error) { answer(r.Pruned, err) })
		})
	})
}

// removal ends offline sessions, or previews that. A queue cannot outlive its session,
// so what a preview fixes is which queues end, and not how much they hold by then.
type removal struct {
	Operator
	Pruned
	asOf    moment
	preview bool
	commit  store.Commit
	// leaving counts the members that a preview has taken, and that so are still there.
	leaving map[*core.Session]int
	// ownLeftAt is a group's leftAt, while only this removal has moved that past asOf.
	ownLeftAt map[*core.Session]store.Time
}

func (o Operator) newRemoval(scope Scope) (*removal, error) {
	asOf, err := o.momentOf(scope)
	return &removal{
		Operator: o, Pruned: Pruned{ClientIDs: []string{}, AsOf: asOf.shownBy(scope)}, asOf: asOf, preview: scope.Preview,
		leaving: map[*core.Session]int{}, ownLeftAt: map[*core.Session]store.Time{},
	}, err
}

// take removes a session, unless that would end what the preview did not show.
func (r *removal) take(s *core.Session) bool {
	shown, shared := s.DisconnectedAt <= r.asOf.at, int64(0)
	var groups []*core.Session
	for sub := range s.Subscriptions {
		g, members := r.group(sub.Filter)
		if members == 0 {
			continue
		}
		groups = append(groups, g)
		if q := g.Queue(); members == r.leaving[g]+1 && q.Load().Count > 0 {
			shown = shown && !r.asOf.foundEmpty(q) && !r.lostOthers(g)
			shared += q.Load().Count
		}
	}
	if !shown {
		return false
	}
	r.add(s)
	r.SharedMessages += shared
	for _, g := range groups {
		if r.preview {
			r.leaving[g]++
		} else if !r.lostOthers(g) {
			r.ownLeftAt[g] = r.inside.Now()
		}
	}
	if !r.preview {
		r.commit = max(r.commit, s.Remove())
	}
	return true
}

// lostOthers reports whether a member that the preview counted on has left a group.
func (r *removal) lostOthers(g *core.Session) bool {
	_, leftAt := g.Members()
	return leftAt > max(r.asOf.at, r.ownLeftAt[g])
}

func (p *Pruned) add(s *core.Session) {
	load := s.Queue().Load()
	p.Count++
	p.QueuedMessages += load.Count
	p.QueuedBytes += load.Bytes
	i, _ := slices.BinarySearch(p.ClientIDs, s.ClientID)
	p.ClientIDs = slices.Insert(p.ClientIDs, i, s.ClientID)
	p.ClientIDs = p.ClientIDs[:min(len(p.ClientIDs), prunedNamesMax)]
}
