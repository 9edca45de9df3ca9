// Package spool keeps what a bridge has yet to send, in a family of persistent
// in-process sessions, which are paused while the link is down:
//
//	$bridge/NAME               rules of priority 0, and the saved state
//	$bridge/NAME/priority-N    one for each further priority
//	$bridge/NAME/dead-letters  what the upstream will not take
package spool

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// The parts of the sessions' ids.
const (
	SessionPrefix     = "$bridge/"
	priorityInfix     = "/priority-"
	deadLettersSuffix = "/dead-letters"
)

// A Lane is the session that queues one priority.
type Lane struct {
	*edge.Client
	Priority int
}

// A Spool is a bridge's sessions.
type Spool struct {
	Lanes []*Lane      // by falling priority; the last has priority 0
	Main  *edge.Client // the last lane's
	Dead  *edge.Client

	mu    sync.Mutex
	state State
}

// Open opens the sessions for routes that are sorted by falling priority, and
// any that an earlier config has left messages in.
func Open(ctx context.Context, broker *edge.Broker, main edge.ClientOptions, deadLetterBytes int64, routes Routes) (*Spool, error) {
	s := new(Spool)
	err := s.openSessions(ctx, broker, main, deadLetterBytes, routes)
	if err == nil {
		_ = json.Unmarshal(s.Main.Note(), &s.state) // a new spool has no note
		err = s.subscribe(ctx, routes)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.Save(func(state *State) { state.adopt(routes) })
	return s, nil
}

func (s *Spool) openSessions(ctx context.Context, broker *edge.Broker, options edge.ClientOptions, deadLetterBytes int64, routes Routes) error {
	family := options.Family
	stored, err := broker.SessionIDs(ctx, family+priorityInfix)
	if err != nil {
		return err
	}
	priorities := []int{0}
	for _, r := range routes {
		priorities = append(priorities, r.Priority)
	}
	for _, id := range stored {
		if priority, err := strconv.Atoi(strings.TrimPrefix(id, family+priorityInfix)); err == nil {
			priorities = append(priorities, priority)
		}
	}
	slices.Sort(priorities)
	for _, priority := range slices.Backward(slices.Compact(priorities)) {
		if options.ID = family; priority > 0 {
			options.ID += priorityInfix + strconv.Itoa(priority)
		}
		if s.Main, err = broker.OpenClient(ctx, options); err != nil {
			return err
		}
		s.Lanes = append(s.Lanes, &Lane{s.Main, priority})
	}
	options.ID, options.MaxQueuedBytes, options.WhenFull = family+deadLettersSuffix, deadLetterBytes, edge.Reject
	s.Dead, err = broker.OpenClient(ctx, options)
	return err
}

// subscribe changes the lanes' subscriptions one lane at a time, while messages
// flow. So that none falls between two lanes, every lane first gains its new
// subscriptions, and only then loses its old ones. A lane that is left with no
// rule and no message is removed.
func (s *Spool) subscribe(ctx context.Context, routes Routes) error {
	for _, lane := range s.Lanes {
		both := union(routes.subscriptions(lane.Priority), s.state.Current.subscriptions(lane.Priority))
		if err := lane.SetSubscriptions(ctx, both); err != nil {
			return err
		}
	}
	for i, lane := range slices.Backward(s.Lanes) {
		subs := routes.subscriptions(lane.Priority)
		if err := lane.SetSubscriptions(ctx, subs); err != nil {
			return err
		}
		if backlog, err := lane.Backlog(ctx); err == nil && lane.Priority > 0 && len(subs) == 0 && backlog.Messages == 0 {
			lane.Remove()
			s.Lanes = slices.Delete(s.Lanes, i, i+1)
		}
	}
	return nil
}

// union returns the subscriptions that take all that either list takes.
func union(a, b []edge.Subscription) []edge.Subscription {
	var both []edge.Subscription
	for _, sub := range slices.Concat(a, b) {
		if sub.ID != edge.Exclude || slices.Contains(a, sub) && slices.Contains(b, sub) {
			both = addSubscription(both, sub)
		}
	}
	return both
}

// RouteFor finds the route for a queued message: one of its own lane, or any
// other in the config, or else the one that it was queued under.
func (s *Spool) RouteFor(priority int, name string) *Route {
	current := s.state.Current // like Retired, it is set only by Open
	for i := range current {
		if r := &current[i]; r.Priority == priority && topic.Match(r.Filter, name) {
			return r
		}
	}
	return cmp.Or(current.Match(name), s.state.Retired.Match(name))
}

// Gathers reports whether any message may have to wait for others.
func (s *Spool) Gathers() bool {
	gathers := func(r Route) bool { return r.Batch > 0 || r.Summary > 0 }
	return slices.ContainsFunc(s.state.Current, gathers) || slices.ContainsFunc(s.state.Retired, gathers)
}

// Backlog sums the lanes' backlogs, and counts the dead letters.
func (s *Spool) Backlog(ctx context.Context) (sum edge.Backlog, deadLetters int64, err error) {
	dead, err := s.Dead.Backlog(ctx)
	sum.Dropped = map[string]uint64{}
	AddCounts(sum.Dropped, dead.Dropped)
	for i := 0; i < len(s.Lanes) && err == nil; i++ {
		var backlog edge.Backlog
		backlog, err = s.Lanes[i].Backlog(ctx)
		sum.Messages += backlog.Messages
		sum.Bytes += backlog.Bytes
		sum.OldestAge = max(sum.OldestAge, backlog.OldestAge)
		AddCounts(sum.Dropped, backlog.Dropped)
	}
	return sum, dead.Messages, err
}

// AddCounts adds the counts that are not zero to sum.
func AddCounts(sum, counts map[string]uint64) {
	for reason, n := range counts {
		if n > 0 {
			sum[reason] += n
		}
	}
}

// Close leaves the sessions in the broker, still subscribed.
func (s *Spool) Close() {
	for _, lane := range s.Lanes {
		lane.Close()
	}
	if s.Dead != nil {
		s.Dead.Close()
	}
}
