package bridge

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/poison"
	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/edge"
)

// QoS 0 messages have no window, so these bound how many wait in each lane.
const (
	volatileMax      = 1024
	volatileBytesMax = 1 << 20
)

// formerExclude marks, in a spool of format 1, a copy of what a higher lane has.
const formerExclude = 1

// An outbound is a message that a lane has handed to the link.
type outbound struct {
	edge.Delivery
	queue   *queue
	arrived time.Time // when Age and Expiry were true
}

// at returns the delivery with its times brought up to date.
func (p *outbound) at(now time.Time) edge.Delivery {
	d, waited := p.Delivery, max(0, now.Sub(p.arrived))
	d.Age += waited
	if d.Expiry > 0 {
		d.Expiry = max(d.Expiry-waited, time.Nanosecond)
	}
	return d
}

func (p *outbound) outline() poison.Message {
	return poison.Message{Seq: p.Seq, Topic: p.Topic, Size: len(p.Payload)}
}

// sparing stretches the wait before a large outbound is tried again, for the data plan's sake.
func (p *outbound) sparing(wait time.Duration) time.Duration {
	return wait * time.Duration(1+len(p.Payload)/(100<<10))
}

// A queue holds the messages of one lane that are ready to be sent.
type queue struct {
	*spool.Lane
	waiting       []outbound
	volatile      int // how many of them are QoS 0
	volatileBytes int
}

func (q *queue) push(p outbound) {
	q.waiting = append(q.waiting, p)
	q.count(&p, 1)
}

func (q *queue) take(i int) outbound {
	p := q.waiting[i]
	q.waiting = without(q.waiting, i)
	q.count(&p, -1)
	return p
}

// putBack returns a QoS 1 outbound to its place, ahead of all that is younger.
func (q *queue) putBack(p outbound) {
	i := slices.IndexFunc(q.waiting, func(other outbound) bool { return other.QoS == 0 || other.Seq > p.Seq })
	if i < 0 {
		i = len(q.waiting)
	}
	q.waiting = slices.Insert(q.waiting, i, p)
}

func (q *queue) count(p *outbound, sign int) {
	if p.QoS == 0 {
		q.volatile += sign
		q.volatileBytes += sign * len(p.Payload)
	}
}

// A flight is an outbound message that has been sent and not acknowledged.
type flight struct {
	outbound
	id   uint16
	size int
	// receipt is the ping whose answer stands in for a PUBACK, with an upstream
	// that takes only QoS 0.
	receipt   uint64
	overtaken bool // a younger flight has been answered
}

// outbox is the part of a link's state that is about sending messages.
type outbox struct {
	queues        []*queue // by falling priority
	inflight      []flight // oldest first
	inflightBytes int64
	oldestSince   time.Time // when inflight[0] became the oldest
	lastID        uint16
	acked         int

	holdUntil   time.Time // nothing is sent before
	singlyUntil time.Time // until then, messages go one at a time
	holds       backoff
	holdCause   string
	overBudget  bool
}

// openOutbox starts deliveries from every lane. Each may hand over two
// windows' worth, so that the next messages are off the disk before their turn.
func (l *link) openOutbox(ctx context.Context, helpers *sync.WaitGroup) {
	l.holds = backoff{first: l.backoff.first, last: l.backoff.last}
	l.probe.idleUntil = l.now.Add(jitter(time.Second))
	l.showSuspects()
	for _, lane := range l.spool.Lanes {
		q := &queue{Lane: lane}
		l.queues = append(l.queues, q)
		deliveries := lane.Resume(2*l.limits.Inflight + l.detector.Suspects())
		helpers.Go(func() {
			for d := range deliveries {
				if !send(ctx, l.deliveries, outbound{Delivery: d, queue: q, arrived: time.Now()}) {
					return
				}
			}
		})
	}
}

func (l *link) closeOutbox() {
	l.releaseCanary()
	for _, q := range l.queues {
		for _, p := range q.waiting {
			if p.QoS == 0 {
				q.Discard(p.Delivery, edge.DropOffline)
			}
		}
		q.Pause()
	}
}

func (l *link) admit(p outbound) {
	switch q := p.queue; {
	case slices.Contains(p.SubIDs, formerExclude):
		q.Ack(p.Delivery)
	case p.QoS == 0 && !l.affords(q):
		q.Discard(p.Delivery, edge.DropOffline)
	case p.QoS == 0 && (q.volatile >= volatileMax || q.volatileBytes >= volatileBytesMax):
		q.Discard(p.Delivery, edge.DropSlowReader)
	default:
		q.push(p)
	}
	l.tracker.noteTraffic(p.Topic)
}

// affords reports whether the day's bytes allow sending from a queue.
func (l *link) affords(q *queue) bool { return q.Priority > 0 || !l.overBudget }

// find returns the most urgent outbound that may be sent and passes a test.
func (l *link) find(test func(*outbound) bool) (q *queue, i int) {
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
	return len(l.inflight) > 0 || slices.ContainsFunc(l.queues, func(q *queue) bool { return len(q.waiting) > 0 && l.affords(q) })
}

func (l *link) track(f flight) {
	if len(l.inflight) == 0 {
		l.oldestSince = l.now
	}
	l.inflight = append(l.inflight, f)
	l.inflightBytes += int64(f.size)
}

func (l *link) untrack(i int) flight {
	f := l.inflight[i]
	l.inflight = without(l.inflight, i)
	l.inflightBytes -= int64(f.size)
	if i == 0 {
		l.oldestSince = l.now
	} else {
		l.inflight[0].overtaken = true
	}
	return f
}

// showState puts on the tracker why a connected bridge is not sending everything.
func (l *link) showState() {
	state, cause := Up, ""
	switch {
	case l.holdCause != "":
		state = Paused
	case l.overBudget:
		state, cause = Limited, "max_bytes_per_day is spent: only priority rules are sent until midnight UTC"
	}
	l.tracker.update(func(s *Status) { s.State, s.Cause = state, cmp.Or(l.holdCause, cause) })
}
