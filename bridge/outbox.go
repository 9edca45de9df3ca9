package bridge

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/bridge/internal/poison"
	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/edge"
)

const (
	// QoS 0 messages have no window, so these bound how many wait in each lane.
	volatileMax      = 1024
	volatileBytesMax = 1 << 20
	// gatherWindow is how many more messages a lane hands over for batches and
	// summaries. A backlog drains at up to that many in a round trip.
	gatherWindow = 5000
	// clockWait is how long after its first connection a gateway that has booted
	// gives a time service, before it dates a backlog without one.
	clockWait = 30 * time.Second
	// formerExclude marks, in a spool of format 1, a copy of what a higher lane has.
	formerExclude = 1
	// unspooled is set in the Seq of a message that no lane holds.
	unspooled = 1 << 63
)

// A message is a delivery from a lane, or the summary of some.
type message struct {
	edge.Delivery
	queue  *queue
	route  *spool.Route
	window *summaryWindow // of a summary
}

func (m *message) isSpooled() bool { return m.QoS > 0 && m.Seq < unspooled }

// appendClaims appends what acknowledges the deliveries that messages stand for.
func appendClaims(claims []edge.Claim, messages ...*message) []edge.Claim {
	for _, m := range messages {
		if m.window != nil {
			claims = appendClaims(claims, m.window.readings...)
		} else if m.isSpooled() {
			claims = append(claims, m.Claim)
		}
	}
	return claims
}

// An outbound is what leaves as one PUBLISH: a message, or a batch of them.
type outbound struct {
	messages  []*message
	batched   bool
	bytes     int       // of the messages' topics, properties and payloads
	objection string    // why it can never be sent
	encoded   []byte    // the batch, once it has been made
	deadline  time.Time // of a batch that is still open

	// A batch that has been sent may be sealed. It then keeps only its first message,
	// the claims of the rest, and the Seq with which each of its halves ends.
	sealed []edge.Claim
	halves [2]uint64

	// In flight:
	id   uint16
	size int
	// confirmingPing is the ping whose answer stands in for a PUBACK, with an upstream
	// that takes only QoS 0.
	confirmingPing uint64
	overtaken      bool // a younger one has been answered
}

func newOutbound(batched bool, messages ...*message) *outbound {
	o := &outbound{batched: batched}
	for _, m := range messages {
		o.add(m)
	}
	return o
}

func (o *outbound) add(m *message) {
	o.messages = append(o.messages, m)
	o.bytes += len(m.Topic) + len(m.Properties) + len(m.Payload)
}

// first stands for all: they share a queue, a QoS and how they are sent.
func (o *outbound) first() *message { return o.messages[0] }

func (o *outbound) last() *message { return o.messages[len(o.messages)-1] }

func (o *outbound) len() int { return len(o.messages) + len(o.sealed) }

func (o *outbound) outline() poison.Message {
	return poison.Message{Seq: o.first().Seq, Topic: o.first().Topic, Size: o.bytes}
}

// sparing stretches the wait before a large message is tried again, for the data plan's sake.
func (o *outbound) sparing(wait time.Duration) time.Duration {
	return wait * time.Duration(1+o.bytes/(100<<10))
}

// A queue is what a link holds of one lane.
type queue struct {
	*spool.Lane
	deliveries    <-chan edge.Delivery // nil until the lane is resumed
	held          int64                // deliveries that the lane awaits an answer for
	waiting       []*outbound          // ready to be sent
	volatile      int                  // how many of them are QoS 0
	volatileBytes int

	// What is gathered, and not yet ready to be sent:
	batches     []*outbound
	windows     map[windowKey]*summaryWindow
	windowBytes int
	nextWindow  time.Time // the earliest of their deadlines

	// deliveredUntil is a time before which the lane has nothing more to deliver. Deadlines
	// go by it, so that a backlog is gathered as if it were happening now.
	deliveredUntil time.Time
	full           bool // the lane delivers no more until something is acknowledged
	lastDelivery   time.Time
	nextPoll       time.Time
}

func (q *queue) push(o *outbound) {
	q.waiting = append(q.waiting, o)
	q.count(o, 1)
}

func (q *queue) take(i int) *outbound {
	o := q.waiting[i]
	q.waiting = without(q.waiting, i)
	q.count(o, -1)
	return o
}

// putBack returns what was taken at QoS 1 to its place, ahead of all that is younger.
func (q *queue) putBack(returned ...*outbound) {
	seq := returned[0].first().Seq
	i := slices.IndexFunc(q.waiting, func(o *outbound) bool { return o.first().QoS == 0 || o.first().Seq > seq })
	if i < 0 {
		i = len(q.waiting)
	}
	returned[0].overtaken = false
	q.waiting = slices.Insert(q.waiting, i, returned...)
}

func (q *queue) count(o *outbound, sign int) {
	if o.first().QoS == 0 {
		q.volatile += sign
		q.volatileBytes += sign * o.bytes
	}
}

// ack takes deliveries out of the lane, all in one commit.
func (q *queue) ack(claims []edge.Claim) {
	if len(claims) > 0 {
		q.held, q.full = q.held-int64(len(claims)), false
		q.Ack(claims...)
	}
}

// outbox is the part of a link's state that is about sending messages.
type outbox struct {
	queues        []*queue    // by falling priority
	inflight      []*outbound // oldest first
	inflightBytes int64
	oldestSince   time.Time // when inflight[0] became the oldest
	lastID        uint16
	batcher       batch.Writer
	acked         int

	holdUntil   time.Time // nothing is sent before
	singlyUntil time.Time // until then, messages go one at a time
	holds       backoff
	holdCause   string
	overBudget  bool
}

func (l *link) openOutbox() {
	l.holds = backoff{first: l.backoff.first, last: l.backoff.last}
	l.probe.idleUntil = l.now.Add(jitter(time.Second))
	l.showSuspects()
	if l.doubt != nil {
		l.tryTopic()
	}
	for _, lane := range l.spool.Lanes {
		l.queues = append(l.queues, &queue{Lane: lane})
	}
	l.loadWindows()
}

// resumeLanes starts deliveries. Each lane may hand over two windows' worth, so
// that the next messages are off the disk before their turn.
func (l *link) resumeLanes(ctx context.Context) {
	for _, q := range l.queues {
		if q.deliveries != nil || q.Priority == 0 && l.awaitsClock(ctx) {
			continue
		}
		window := 2*l.limits.Inflight + l.detector.Suspects()
		if l.spool.Gathers() {
			window += gatherWindow
		}
		q.deliveries, q.lastDelivery = q.Resume(window), l.now
		if q.Priority > 0 {
			l.helpers.Go(func() { l.forward(q) })
		}
		l.refreshStatus(ctx, q)
	}
}

// forward hands a higher lane's deliveries to the link, which reads the lowest itself.
func (l *link) forward(q *queue) {
	for d := range q.deliveries {
		if !send(l.helping, l.deliveries, &message{Delivery: d, queue: q}) {
			return
		}
	}
}

// awaitsClock reports whether the clock may be about to be set. The uplink and
// the time service come back together, and the uplink is the quicker.
func (l *link) awaitsClock(ctx context.Context) bool {
	if l.beforeStart == 0 || l.reachedOrWakeAt(l.firstUp.Add(clockWait)) {
		return false
	}
	_, exact := l.tracker.broker.Since(ctx, l.beforeStart)
	l.reachedOrWakeAt(l.now.Add(time.Second))
	return !exact
}

// refreshStatus sends the present value of each $SYS topic that a lane forwards,
// since none is spooled while the link is down.
func (l *link) refreshStatus(ctx context.Context, q *queue) {
	for i := range l.plan.out {
		r := &l.plan.out[i]
		if r.Priority != q.Priority || !isStatus(r.Filter) {
			continue
		}
		_ = l.tracker.broker.VisitRetained(ctx, r.Filter, "", func(d edge.Delivery) bool { // fails only once the broker has stopped
			if l.plan.out.Match(d.Topic) == r && d.Topic != l.plan.StateTopic {
				d.QoS, d.Seq = r.QoS, unspooled|uint64(crc32.ChecksumIEEE([]byte(d.Topic)))
				l.takeDelivery(&message{Delivery: d, queue: q})
			}
			return true
		})
	}
}

func (l *link) closeOutbox() {
	l.releaseCanary()
	l.saveWindows()
	for _, q := range l.queues {
		for _, o := range q.waiting {
			if o.first().QoS == 0 {
				l.discard(o.first(), edge.DropOffline)
			}
		}
		q.Pause()
	}
}

// takeDelivery takes a message from a lane.
func (l *link) takeDelivery(m *message) {
	q := m.queue
	if m.isSpooled() {
		q.held++
		q.full, q.lastDelivery, q.deliveredUntil = m.Full, l.now, later(q.deliveredUntil, m.received())
	}
	l.tracker.noteTraffic(m.Topic)
	switch m.route = l.spool.RouteFor(q.Priority, m.Topic); {
	case slices.Contains(m.SubIDs, formerExclude), l.plan.hasLeft(m.Properties, l.plan.Peer):
		q.ack(appendClaims(nil, m))
	case m.QoS == 0 && !l.affords(q):
		l.discard(m, edge.DropOffline)
	case m.QoS == 0 && (q.volatile >= volatileMax || q.volatileBytes >= volatileBytesMax):
		l.discard(m, edge.DropSlowReader)
	case m.expired(l.now):
		l.discard(m, edge.DropExpired)
	case !m.isSpooled() || m.route == nil || m.route.Summary == 0:
		l.enqueue(m)
	case batch.IsReading(m.Payload):
		l.summarise(m)
	default:
		if m.Retain {
			l.overtake(m)
		}
		l.enqueue(m)
	}
}

// enqueue makes a message wait for its turn, alone or in a batch.
func (l *link) enqueue(m *message) {
	var objection string
	switch r := m.route; {
	case r == nil:
		objection = "no out rule matches its topic any more"
	case slices.Contains(l.plan.ReservedTopics, r.Rename(m.Topic)):
		objection = "its upstream topic is reserved for [fleet]"
	case r.Telemetry && !utf8.Valid(m.Payload):
		objection = "ThingsBoard takes only text and JSON as telemetry"
	case r.Batch > 0 && m.QoS > 0:
		l.addToBatch(m)
		return
	}
	o := newOutbound(false, m)
	o.objection = objection
	m.queue.push(o)
}

// release takes an outbound's messages out of the spool.
func (l *link) release(o *outbound) {
	l.forget(o.messages...)
	o.first().queue.ack(append(appendClaims(nil, o.messages...), o.sealed...))
}

// discard drops a message, and counts that.
func (l *link) discard(m *message, why edge.DropReason) {
	_ = l.dispose(m, func(d edge.Delivery) error {
		m.queue.Discard(d, why)
		return nil
	})
}

// dispose takes a message out of its lane by another way than an
// acknowledgement, unless that fails. A summary stands in its first reading's place.
func (l *link) dispose(m *message, way func(edge.Delivery) error) error {
	d := m.Delivery
	if m.window != nil && len(m.window.readings) > 0 {
		d = m.window.readings[0].Delivery
	}
	d.Message = m.Message
	d.Expiry = m.expiry(l.now)
	err := way(d)
	if err == nil || errors.Is(err, edge.ErrClosed) { // then the broker has dropped it meanwhile
		l.forget(m)
		claims := appendClaims(nil, m)
		clear(claims[:min(len(claims), 1)]) // that of d is spent
		m.queue.ack(claims)
	}
	return err
}

// forget drops what is remembered about messages that are leaving the spool.
func (l *link) forget(messages ...*message) {
	for _, m := range messages {
		delete(l.batchEnds, m.Seq)
		l.timestamps.Forget(m.Seq)
		if l.folded[m.window] {
			delete(l.folded, m.window)
			l.foldedShrank = true
		}
	}
}

// affords reports whether the day's bytes allow sending from a queue.
func (l *link) affords(q *queue) bool { return q.Priority > 0 || !l.overBudget }

// find returns the most urgent outbound that may be sent and passes a test.
func (l *link) find(test func(*outbound) bool) (q *queue, i int) {
	for _, q := range l.queues {
		if i := slices.IndexFunc(q.waiting, test); i >= 0 && l.affords(q) {
			return q, i
		}
	}
	return nil, 0
}

func (l *link) backlogged() bool {
	return len(l.inflight) > 0 || slices.ContainsFunc(l.queues, func(q *queue) bool { return len(q.waiting) > 0 && l.affords(q) })
}

func (l *link) track(o *outbound) {
	if len(l.inflight) == 0 {
		l.oldestSince = l.now
	}
	l.inflight = append(l.inflight, o)
	l.inflightBytes += int64(o.size)
}

func (l *link) untrack(i int) *outbound {
	o := l.inflight[i]
	l.inflight = without(l.inflight, i)
	l.inflightBytes -= int64(o.size)
	if i == 0 {
		l.oldestSince = l.now
	} else {
		l.inflight[0].overtaken = true
	}
	return o
}
