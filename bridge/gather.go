package bridge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// Batches and summaries are gathered from deliveries that stay unacknowledged,
// and so in the spool, until the upstream has what was made of them.

const (
	// batchBytes and batchMessages fill a batch. Larger ones compress no better.
	batchBytes    = 256 << 10
	batchMessages = 2000
	batchEndsMax  = 4096
	// batchesAhead is how many may wait for the link before the lane is left unread.
	batchesAhead = 2
	// backlogPoll spaces the questions whether a lane has more to deliver, and
	// backlogStall is how long it may have more and deliver nothing.
	backlogPoll  = 50 * time.Millisecond
	backlogStall = 2 * time.Second
)

func (l *link) addToBatch(m *message) {
	q, r := m.queue, m.route
	i := slices.IndexFunc(q.batches, func(b *outbound) bool {
		other := b.first().route
		return other.BatchTopic == r.BatchTopic && other.Compression == r.Compression && other.Telemetry == r.Telemetry
	})
	wait := r.Batch
	if m.Expiry > 0 {
		wait = min(wait, (m.Age+m.Expiry)/2)
	}
	// An overdue message waits for the rest of the backlog.
	deadline := later(m.received().Add(wait), l.now)
	if i < 0 {
		i, q.batches = len(q.batches), append(q.batches, &outbound{batched: true, deadline: deadline})
	}
	b := q.batches[i]
	if b.add(m); deadline.Before(b.deadline) {
		b.deadline = deadline
	}
	if b.bytes >= batchBytes || len(b.messages) >= batchMessages || l.batchEnds[m.Seq] {
		q.closeBatch(i)
	}
}

func (q *queue) closeBatch(i int) {
	q.push(q.batches[i])
	q.batches = slices.Delete(q.batches, i, i+1)
}

// seal lets a batch's messages go, unless they are likely to be needed again. A
// backlog has thousands of messages in flight.
func (l *link) seal(o *outbound) {
	isNeeded := func(m *message) bool { return !m.isSpooled() || m.window != nil || m.Expiry != 0 || m.route.TTL != 0 }
	n := len(o.messages)
	if n == 1 || l.splitting || l.detector.Probing() || o.encoded == nil || slices.ContainsFunc(o.messages, isNeeded) {
		return
	}
	l.forget(o.messages...)
	o.sealed = appendClaims(make([]edge.Claim, 0, n-1), o.messages[1:]...)
	o.halves = [2]uint64{o.messages[(n-1)/2].Seq, o.last().Seq}
	o.messages = []*message{o.first()}
}

// split puts a refused batch back in halves, which later connections keep apart too.
func (l *link) split(o *outbound) {
	if len(l.batchEnds) >= batchEndsMax {
		clear(l.batchEnds)
	}
	l.detector.Split(o.first().Seq)
	if o.sealed != nil {
		l.batchEnds[o.halves[0]], l.batchEnds[o.halves[1]] = true, true
		l.splitting, l.leaving = true, errResplit
		return
	}
	for _, part := range o.divide(2) {
		l.batchEnds[part.last().Seq] = true
	}
}

// divide puts a batch back in about that many parts.
func (o *outbound) divide(n int) (parts []*outbound) {
	for part := range slices.Chunk(o.messages, (len(o.messages)+n-1)/n) {
		parts = append(parts, newOutbound(true, part...))
	}
	o.first().queue.putBack(parts...)
	return parts
}

// A topicDoubt follows a refusal that may be of a batch's topic, and not of anything
// in it. No batch goes until an empty one has passed there.
type topicDoubt struct {
	route    *spool.Route
	failures int
}

func (l *link) doubtTopic(o *outbound) {
	o.first().queue.putBack(o)
	if l.doubt == nil {
		l.doubt = &topicDoubt{route: o.first().route}
		l.tryTopic()
	}
}

func (l *link) tryTopic() {
	name := l.doubt.route.BatchTopic
	l.batcher.Begin(l.doubt.route.Compression)
	empty := &request{kind: mqtt.TypePublish, publish: new(l.publishFor(&batch.Message{Topic: name, Payload: l.batcher.Finish()}))}
	if l.doubt.failures > 0 {
		empty.notBefore = l.now.Add(requestWait(l.doubt.failures))
	}
	empty.done = func(err error) {
		if err == nil {
			l.doubt, l.openTopic = nil, name
			l.tracker.warn(warnBatchTopic, "")
			return
		}
		l.doubt.failures++
		l.tryTopic()
		l.tracker.warn(warnBatchTopic, fmt.Sprintf("batches wait in the spool, as even an empty one fails on %q (%v); "+
			"allow that topic upstream, or set batch_topic", name, err))
	}
	l.todo = append(l.todo, empty)
}

// lowestLaneDeliveries returns the deliveries of priority 0, unless enough batches are made of them.
func (l *link) lowestLaneDeliveries() <-chan edge.Delivery {
	q := l.queues[len(l.queues)-1]
	if n := len(q.waiting); n >= batchesAhead && q.waiting[n-1].batched && !l.detector.Probing() {
		return nil
	}
	return q.deliveries
}

// gather closes the windows and batches that are due.
func (l *link) gather(ctx context.Context) {
	l.followClock()
	for _, q := range l.queues {
		if len(q.windows) > 0 && l.reached(ctx, q, q.nextWindow) {
			l.closeWindows(q, false)
		}
		idle := len(q.waiting) == 0
		stalled := q.full && idle && !slices.ContainsFunc(l.inflight, func(o *outbound) bool { return o.first().queue == q })
		if stalled && l.foldWindows(q) {
			stalled = false
		}
		// A batch that is nearly due leaves in place of a ping.
		soon := l.now.Add(l.conn.KeepAlive / 4)
		pingDue := idle && !l.pingDue().After(l.now)
		for i := 0; i < len(q.batches); i++ {
			if deadline := q.batches[i].deadline; stalled || pingDue && deadline.Before(soon) || l.reached(ctx, q, deadline) {
				q.closeBatch(i)
				i--
			}
		}
	}
	if l.foldedGrew || len(l.inflight) == 0 {
		l.saveWindows()
	}
	if !l.backlogged() {
		l.batcher = batch.Writer{}
	}
}

// reached reports whether t has come, and the lane has delivered all that it had by then.
func (l *link) reached(ctx context.Context, q *queue, t time.Time) bool {
	if !l.reachedOrWakeAt(t) || q.deliveries == nil {
		return false
	}
	if !q.deliveredUntil.After(t) && len(q.waiting) == 0 && l.reachedOrWakeAt(q.nextPoll) {
		switch backlog, err := q.Backlog(ctx); {
		case err != nil || len(l.deliveries)+len(q.deliveries) > 0:
		case backlog.Messages <= q.held:
			q.deliveredUntil = l.now.Add(time.Nanosecond)
		case l.now.Sub(q.lastDelivery) >= backlogStall:
			q.full, q.lastDelivery = true, l.now
		}
		q.nextPoll = l.now.Add(backlogPoll)
		l.reachedOrWakeAt(q.nextPoll)
	}
	return q.deliveredUntil.After(t)
}
