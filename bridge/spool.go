package bridge

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	sessionPrefix     = "$bridge/"
	priorityInfix     = "/priority-"
	deadLettersSuffix = "/dead-letters"
)

// A lane is the session that queues one priority.
type lane struct {
	*edge.Client
	priority int
}

// A spool is a bridge's sessions.
type spool struct {
	lanes   []*lane      // by falling priority; the last has priority 0
	main    *edge.Client // the last lane's, which also publishes inbound messages
	memo    *memo
	current routes
	retired routes

	dead            *edge.Client
	deadInUse       sync.Mutex // held to retry or clear
	deadLettersLeft chan struct{}
}

// openSpool opens the sessions for a plan, and any that an earlier config has
// left messages in.
func openSpool(ctx context.Context, broker *edge.Broker, p *plan) (*spool, error) {
	s := &spool{current: p.out, deadLettersLeft: make(chan struct{}, 1)}
	err := s.openSessions(ctx, broker, p)
	if err == nil {
		s.memo = loadMemo(s.main)
		err = s.subscribe(ctx, s.memo.routes())
	}
	if err == nil {
		err = s.removeIdleLanes(ctx)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("bridge %q: cannot open its spool: %w", p.Name, err)
	}
	s.retired = s.memo.adopt(p.out)
	return s, nil
}

func (s *spool) openSessions(ctx context.Context, broker *edge.Broker, p *plan) error {
	family := sessionPrefix + p.Name
	stored, err := broker.SessionIDs(ctx, family+priorityInfix)
	if err != nil {
		return err
	}
	priorities := []int{0}
	for _, r := range p.out {
		priorities = append(priorities, r.Priority)
	}
	for _, id := range stored {
		if priority, err := strconv.Atoi(strings.TrimPrefix(id, family+priorityInfix)); err == nil {
			priorities = append(priorities, priority)
		}
	}
	slices.Sort(priorities)
	options := p.Spool()
	for _, priority := range slices.Backward(slices.Compact(priorities)) {
		if options.ID = family; priority > 0 {
			options.ID += priorityInfix + strconv.Itoa(priority)
		}
		if s.main, err = broker.OpenClient(ctx, options); err != nil {
			return err
		}
		s.lanes = append(s.lanes, &lane{s.main, priority})
	}
	options.ID, options.MaxQueuedBytes, options.WhenFull = family+deadLettersSuffix, p.MaxDeadLetterBytes, edge.Reject
	s.dead, err = broker.OpenClient(ctx, options)
	return err
}

// subscribe changes the lanes' subscriptions one lane at a time, while messages
// flow. So that none falls between two lanes, every lane first gains its new
// subscriptions, and only then loses its old ones.
func (s *spool) subscribe(ctx context.Context, former routes) error {
	if len(former) > 0 {
		for _, lane := range s.lanes {
			both := union(s.current.subscriptions(lane.priority), former.subscriptions(lane.priority))
			if err := lane.SetSubscriptions(ctx, both); err != nil {
				return err
			}
		}
	}
	for _, lane := range s.lanes {
		if err := lane.SetSubscriptions(ctx, s.current.subscriptions(lane.priority)); err != nil {
			return err
		}
	}
	return nil
}

// union returns the subscriptions that take all that either list takes.
func union(a, b []edge.Subscription) []edge.Subscription {
	var both []edge.Subscription
	for _, sub := range slices.Concat(a, b) {
		if sub.ID != outrankedID || slices.Contains(a, sub) && slices.Contains(b, sub) {
			both = addSubscription(both, sub)
		}
	}
	return both
}

// removeIdleLanes ends the sessions of priorities with no rule and no message.
func (s *spool) removeIdleLanes(ctx context.Context) error {
	for i, lane := range slices.Backward(s.lanes) {
		if lane.priority == 0 || slices.ContainsFunc(s.current, func(r route) bool { return r.Priority == lane.priority }) {
			continue
		}
		backlog, err := lane.Backlog(ctx)
		if err != nil {
			return err
		}
		if backlog.Messages == 0 {
			lane.Remove()
			s.lanes = slices.Delete(s.lanes, i, i+1)
		}
	}
	return nil
}

// routeFor finds the route for a queued message: one of its own lane, or any
// other in the config, or else the one that it was queued under.
func (s *spool) routeFor(priority int, name string) *route {
	for i := range s.current {
		if r := &s.current[i]; r.Priority == priority && topic.Match(r.Filter, name) {
			return r
		}
	}
	if r := s.current.match(name); r != nil {
		return r
	}
	return s.retired.match(name)
}

// backlog sums the lanes' backlogs, and counts the dead letters.
func (s *spool) backlog(ctx context.Context) (sum edge.Backlog, deadLetters int64, err error) {
	sum.Dropped = map[string]uint64{}
	for _, lane := range s.lanes {
		backlog, err := lane.Backlog(ctx)
		if err != nil {
			return sum, 0, err
		}
		sum.Messages += backlog.Messages
		sum.Bytes += backlog.Bytes
		sum.OldestAge = max(sum.OldestAge, backlog.OldestAge)
		addCounts(sum.Dropped, backlog.Dropped)
	}
	dead, err := s.dead.Backlog(ctx)
	addCounts(sum.Dropped, dead.Dropped)
	return sum, dead.Messages, err
}

func addCounts(sum, counts map[string]uint64) {
	for reason, n := range counts {
		if n > 0 {
			sum[reason] += n
		}
	}
}

// close leaves the sessions in the broker, still subscribed.
func (s *spool) close() {
	for _, lane := range s.lanes {
		lane.Close()
	}
	if s.dead != nil {
		s.dead.Close()
	}
}
