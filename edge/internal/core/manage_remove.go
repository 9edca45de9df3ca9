package core

import (
	"context"
	"slices"
	"time"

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
func (b *Broker) RemoveSession(ctx context.Context, clientID string, discardShared bool, scope Scope) (Count, error) {
	var r *removal
	_, err := b.act(ctx, clientID, ActionRemove, func(s *session) (_ int64, _ store.Commit, err error) {
		if r, err = b.newRemoval(scope); err != nil {
			return 0, 0, err
		}
		if err := checkLeaving(s.subscriptions...); err != nil && !discardShared && scope == (Scope{}) {
			return 0, 0, err
		}
		if !r.take(s) {
			return 0, 0, refuse(ErrConflict, "session %.200q has been back, or would now end another shared queue, so nothing was changed; preview again", clientID)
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
func (b *Broker) Prune(ctx context.Context, offlineFor time.Duration, among SessionQuery, scope Scope) (Pruned, error) {
	among.prepare()
	return ask(ctx, b, func(answer func(Pruned, error)) {
		r, err := b.newRemoval(scope)
		if err != nil {
			answer(Pruned{}, err)
			return
		}
		b.sweep(func(s *session) int {
			if s.conn != nil || s.isInternal() || r.asOf.at.Sub(s.DisconnectedAt) < offlineFor || !among.matches(s) ||
				among.Queued && r.asOf.foundEmpty(s.queue) || !r.take(s) {
				return 1
			}
			return endEffort
		}, func() {
			b.whenDurable(r.commit, func(err error) { answer(r.Pruned, err) })
		})
	})
}

// removal ends offline sessions, or previews that. A queue cannot outlive its session,
// so what a preview fixes is which queues end, and not how much they hold by then.
type removal struct {
	Pruned
	asOf    moment
	preview bool
	commit  store.Commit
	// leaving counts the members that a preview has taken, and that so are still there.
	leaving map[*group]int
	// ownLeftAt is a group's leftAt, while only this removal has moved that past asOf.
	ownLeftAt map[*group]store.Time
}

func (b *Broker) newRemoval(scope Scope) (*removal, error) {
	asOf, err := b.momentOf(scope)
	return &removal{
		Pruned: Pruned{ClientIDs: []string{}, AsOf: asOf.shownBy(scope)}, asOf: asOf, preview: scope.Preview,
		leaving: map[*group]int{}, ownLeftAt: map[*group]store.Time{},
	}, err
}

// take removes a session, unless that would end what the preview did not show.
func (r *removal) take(s *session) bool {
	shown, shared := s.DisconnectedAt <= r.asOf.at, int64(0)
	s.eachGroup(func(g *group) {
		if q := g.session.queue; len(g.members) == r.leaving[g]+1 && q.Load().Count > 0 {
			shown = shown && !r.asOf.foundEmpty(q) && !r.lostOthers(g)
			shared += q.Load().Count
		}
	})
	if !shown {
		return false
	}
	r.add(s)
	r.SharedMessages += shared
	s.eachGroup(func(g *group) {
		if r.preview {
			r.leaving[g]++
		} else if !r.lostOthers(g) {
			r.ownLeftAt[g] = s.broker.now
		}
	})
	if !r.preview {
		r.commit = max(r.commit, s.end(DropPurged))
	}
	return true
}

// lostOthers reports whether a member that the preview counted on has left a group.
func (r *removal) lostOthers(g *group) bool { return g.leftAt > max(r.asOf.at, r.ownLeftAt[g]) }

func (p *Pruned) add(s *session) {
	load := s.queue.Load()
	p.Count++
	p.QueuedMessages += load.Count
	p.QueuedBytes += load.Bytes
	i, _ := slices.BinarySearch(p.ClientIDs, s.ClientID)
	p.ClientIDs = slices.Insert(p.ClientIDs, i, s.ClientID)
	p.ClientIDs = p.ClientIDs[:min(len(p.ClientIDs), prunedNamesMax)]
}
