package bridge

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// QoS 0 messages have no window, so these bound how many wait in each lane.
const (
	fleetingMax      = 1024
	fleetingBytesMax = 1 << 20
)

// A parcel is a message that a lane has handed to the link.
type parcel struct {
	edge.Delivery
	queue   *queue
	arrived time.Time // when Age and Expiry were true
}

// at returns the delivery with its times brought up to date.
func (p *parcel) at(now time.Time) edge.Delivery {
	d, waited := p.Delivery, max(0, now.Sub(p.arrived))
	d.Age += waited
	if d.Expiry > 0 {
		d.Expiry = max(d.Expiry-waited, time.Nanosecond)
	}
	return d
}

// sparing stretches the wait before a large parcel is tried again, for the data plan's sake.
func (p *parcel) sparing(wait time.Duration) time.Duration {
	return wait * time.Duration(1+len(p.Payload)/(100<<10))
}

// A queue holds the parcels of one lane that are ready to be sent.
type queue struct {
	*lane
	waiting       []parcel
	fleeting      int // how many of them are QoS 0
	fleetingBytes int
}

func (q *queue) push(p parcel) {
	q.waiting = append(q.waiting, p)
	q.count(&p, 1)
}

func (q *queue) take(i int) parcel {
	p := q.waiting[i]
	q.waiting = without(q.waiting, i)
	q.count(&p, -1)
	return p
}

// putBack returns a QoS 1 parcel to its place, ahead of all that is younger.
func (q *queue) putBack(p parcel) {
	i := slices.IndexFunc(q.waiting, func(other parcel) bool { return other.QoS == 0 || other.Seq > p.Seq })
	if i < 0 {
		i = len(q.waiting)
	}
	q.waiting = slices.Insert(q.waiting, i, p)
}

func (q *queue) count(p *parcel, sign int) {
	if p.QoS == 0 {
		q.fleeting += sign
		q.fleetingBytes += sign * len(p.Payload)
	}
}

// without removes an element, at no cost if it is the first.
func without[T any](list []T, i int) []T {
	if i > 0 {
		return slices.Delete(list, i, i+1)
	}
	clear(list[:1])
	return list[1:]
}

// appendBounded appends to a list, dropping its oldest element if it is full.
func appendBounded[T any](list []T, element T, most int) []T {
	if len(list) >= most {
		list = without(list, 0)
	}
	return append(list, element)
}

// A flight is a parcel that has been sent and not acknowledged.
type flight struct {
	parcel
	id   uint16
	size int
	// receipt is the ping whose answer stands in for a PUBACK, with an upstream
	// that takes only QoS 0.
	receipt   uint64
	overtaken bool // a younger flight has been answered
}

// outbox is the part of a link's state that is about sending messages.
type outbox struct {
	queues      []*queue // by falling priority
	flights     []flight // oldest first
	flightBytes int64
	oldestSince time.Time // when flights[0] became the oldest
	lastID      uint16
	acked       int

	holdUntil   time.Time // nothing is sent before
	singlyUntil time.Time // until then, messages go one at a time
	holds       backoff
	holdCause   string
	overBudget  bool

	hearing
}

// openOutbox starts deliveries from every lane. Each may hand over two
// windows' worth, so that the next messages are off the disk before their turn.
func (l *link) openOutbox(ctx context.Context, helpers *sync.WaitGroup) {
	l.holds = backoff{first: l.backoff.first, last: l.backoff.last}
	l.openHearing()
	for _, lane := range l.spool.lanes {
		q := &queue{lane: lane}
		l.queues = append(l.queues, q)
		deliveries := lane.Resume(2*l.limits.inflight + l.trial.accused)
		helpers.Go(func() {
			for d := range deliveries {
				if !send(ctx, l.arrivals, parcel{Delivery: d, queue: q, arrived: time.Now()}) {
					return
				}
			}
		})
	}
}

func (l *link) closeOutbox() {
	l.releaseWitness()
	for _, q := range l.queues {
		for _, p := range q.waiting {
			if p.QoS == 0 {
				q.Discard(p.Delivery, edge.DropOffline)
			}
		}
		q.Pause()
	}
}

func (l *link) admit(p parcel) {
	switch q := p.queue; {
	case slices.Contains(p.SubIDs, outrankedID):
		q.Ack(p.Delivery)
	case p.QoS == 0 && !l.affords(q):
		q.Discard(p.Delivery, edge.DropOffline)
	case p.QoS == 0 && (q.fleeting >= fleetingMax || q.fleetingBytes >= fleetingBytesMax):
		q.Discard(p.Delivery, edge.DropSlowReader)
	default:
		q.push(p)
	}
	l.board.noteTraffic(p.Topic)
}

// affords reports whether the day's bytes allow sending from a queue.
func (l *link) affords(q *queue) bool { return q.priority > 0 || !l.overBudget }

// find returns the most urgent parcel that may be sent and passes a test.
func (l *link) find(test func(*parcel) bool) (q *queue, i int) {
	for _, q := range l.queues {
		for i := 0; i < len(q.waiting) && l.affords(q); i++ {
			if test(&q.waiting[i]) {
				return q, i
			}
		}
	}
	return nil, 0
}

func (l *link) backlogged() bool {
	return len(l.flights) > 0 || slices.ContainsFunc(l.queues, func(q *queue) bool { return len(q.waiting) > 0 && l.affords(q) })
}

func (l *link) takeOff(f flight) {
	if len(l.flights) == 0 {
		l.oldestSince = l.now
	}
	l.flights = append(l.flights, f)
	l.flightBytes += int64(f.size)
}

func (l *link) land(i int) flight {
	f := l.flights[i]
	l.flights = without(l.flights, i)
	l.flightBytes -= int64(f.size)
	if i == 0 {
		l.oldestSince = l.now
	} else {
		l.flights[0].overtaken = true
	}
	return f
}

// showState puts on the board why a connected bridge is not sending everything.
func (l *link) showState() {
	state, cause := Up, ""
	switch {
	case l.holdCause != "":
		state = Paused
	case l.overBudget:
		state, cause = Limited, "max_bytes_per_day is spent: only priority rules are sent until midnight UTC"
	}
	l.board.setState(state, cmp.Or(l.holdCause, cause))
}
