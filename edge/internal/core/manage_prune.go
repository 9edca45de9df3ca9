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

// Prune removes those sessions of network clients that match among, and that have
// been offline for at least offlineFor.
func (b *Broker) Prune(ctx context.Context, offlineFor time.Duration, among SessionQuery, scope Scope) (Pruned, error) {
	among.prepare()
	return ask(ctx, b, func(answer func(Pruned, error)) {
		asOf, err := b.momentOf(scope)
		if err != nil {
			answer(Pruned{}, err)
			return
		}
		pruned, leaving := Pruned{ClientIDs: []string{}, AsOf: asOf.shownBy(scope)}, make(map[*group]int)
		var commit store.Commit
		b.sweep(func(s *session) int {
			// One that had an empty queue at the preview was not shown among those with a backlog.
			if s.conn != nil || s.isInternal() || asOf.at.Sub(s.DisconnectedAt) < offlineFor || !among.matches(s) ||
				among.Queued && s.queue.Oldest() != store.Forever && s.queue.Oldest() > asOf.at {
				return 1
			}
			pruned.add(s)
			s.eachGroup(func(g *group) {
				if scope.Preview {
					leaving[g]++
				}
				if len(g.members) == max(leaving[g], 1) {
					pruned.SharedMessages += g.session.queue.Load().Count
				}
			})
			if !scope.Preview {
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
