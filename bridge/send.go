package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// lastMessageID leaves the packet ids above it to requests.
	lastMessageID = 65000
	// singlySpell is how long messages go one at a time after a hold. In a
	// pipeline, a refused message is overtaken by those behind it.
	singlySpell = 30 * time.Second
)

// sendMessages sends as much as the limits allow.
func (l *link) sendMessages(ctx context.Context) {
	for l.watchBudget(); l.maySend(); l.watchBudget() {
		q, i := l.pick()
		if q == nil || !l.dispatch(ctx, q, i) {
			return
		}
	}
}

// pick chooses the next message to send.
func (l *link) pick() (*queue, int) {
	if l.detector.Suspects() > 0 {
		return l.pickForProbe()
	}
	return l.find(func(*outbound) bool { return true })
}

func (l *link) watchBudget() {
	if l.plan.MaxBytesPerDay == 0 {
		return
	}
	over := l.tracker.meter.Usage(l.now).Bytes+int64(l.conn.Unwritten()) >= l.plan.MaxBytesPerDay
	if over {
		l.reachedOrWakeAt(l.now.Add(l.now.Truncate(upstream.Day).Add(upstream.Day).Sub(l.now)))
	}
	if over != l.overBudget {
		l.overBudget = over
		l.showState()
	}
}

func (l *link) maySend() bool {
	window := l.limits.Inflight
	if l.throttled { // all that is sent past the upstream's limit is paid for again
		window = min(window, l.acked+1)
	}
	if l.detector.Probing() || l.now.Before(l.singlyUntil) || len(l.inflight) > 0 && l.isPart(l.inflight[0]) {
		window = 1
	}
	if l.pending != nil && l.pending.kind == mqtt.TypePublish {
		window--
	}
	idFree := len(l.inflight) == 0 || l.inflight[0].id != l.nextID()
	return len(l.inflight) < window && idFree && !l.conn.Congested() &&
		!l.requestsFirst() && l.reachedOrWakeAt(l.holdUntil) && l.linkProven() && l.reachedOrWakeAt(l.pacer.Next)
}

// isPart reports whether a batch is of one that was refused. Those go one at a
// time, so that none overtakes another that is split again.
func (l *link) isPart(o *outbound) bool { return l.batchEnds[o.last().Seq] }

func (l *link) nextID() uint16 { return l.lastID%lastMessageID + 1 }

// dispatch sends a waiting outbound or otherwise disposes of it. It returns
// false if it must wait.
func (l *link) dispatch(ctx context.Context, q *queue, i int) bool {
	o := q.waiting[i]
	if o.batched && (l.doubt != nil || len(l.inflight) > 0 && l.isPart(o)) {
		return false
	}
	if slices.ContainsFunc(o.messages, func(m *message) bool { return m.expired(l.now) }) {
		l.dropExpired(q.take(i))
		return true
	}
	if o.objection != "" {
		l.refuse(ctx, q.take(i), o.objection, edge.DropNoRule)
		return true
	}
	publish := l.encode(o)
	if o.first().QoS == 0 || l.limits.OnlyQoS0 {
		publish.QoS = 0
	}
	o.size = publish.Size(l.conn.Version)
	if limit := l.limits.PacketSize; limit > 0 && int64(o.size) > limit && o.len() > 1 {
		q.take(i).divide(int(int64(o.size)/limit) + 1)
		return true
	}
	if objection := cmp.Or(l.limits.Objection(string(publish.Topic), o.size), l.detector.Verdict(o.first().Seq)); objection != "" {
		l.refuse(ctx, q.take(i), objection, edge.DropTooLarge)
		return true
	}
	if limit := l.limits.InflightBytes; limit > 0 && len(l.inflight) > 0 && l.inflightBytes+int64(o.size) > limit {
		return false
	}
	// Where retaining is rationed, a value that is about to be replaced does without.
	if publish.Retain && !l.reachedOrWakeAt(l.pacer.NextRetained[string(publish.Topic)]) {
		if !slices.ContainsFunc(q.waiting[i+1:], o.isReplacedBy) {
			return false
		}
		publish.Retain = false
	}
	l.transmit(q.take(i), &publish)
	return true
}

func (o *outbound) isReplacedBy(next *outbound) bool {
	m, n := o.first(), next.first()
	return !next.batched && next.objection == "" && n.route.Retains(n.Retain) && n.route.Rename(n.Topic) == m.route.Rename(m.Topic)
}

func (l *link) dropExpired(o *outbound) {
	fresh := newOutbound(o.batched)
	for _, m := range o.messages {
		if m.expired(l.now) {
			l.discard(m, edge.DropExpired)
		} else {
			fresh.add(m)
		}
	}
	if len(fresh.messages) > 0 {
		fresh.first().queue.putBack(fresh)
	}
}

func (l *link) transmit(o *outbound, publish *mqtt.Publish) {
	l.pacer.Charge(l.now, &l.limits, publish, o.size)
	publish.PacketID = l.nextID()
	if !l.noAliases && (l.limits.PacketSize == 0 || int64(o.size)+upstream.AliasBytes <= l.limits.PacketSize) {
		l.conn.Alias(publish)
	}
	l.conn.Send(publish)
	if o.first().QoS == 0 {
		l.tracker.countSent(o)
		return
	}
	l.lastID = l.nextID()
	if o.id = l.lastID; l.limits.OnlyQoS0 {
		o.confirmingPing = l.conn.Ping(l.now)
	}
	l.seal(o)
	l.track(o)
}

func (l *link) onPuback(ctx context.Context, ack mqtt.Ack) error {
	i := slices.IndexFunc(l.inflight, func(o *outbound) bool { return o.id == ack.PacketID })
	if i < 0 {
		return nil // some servers acknowledge twice
	}
	batchTopic := l.inflight[i].first().route.BatchTopic
	ofTopic := ack.Reason == mqtt.NotAuthorized || ack.Reason == mqtt.TopicNameInvalid
	switch refused := (&upstream.Refusal{In: mqtt.TypePuback, Reason: ack.Reason}); {
	case !ack.Reason.Failed():
		l.delivered(l.untrack(i))
	case ofTopic && batchTopic != "" && batchTopic != l.openTopic:
		l.doubtTopic(l.untrack(i))
	case refused.FaultsMessage():
		l.refuse(ctx, l.untrack(i), refused.Error(), edge.DropDenied)
	case refused.Transient():
		l.hold(l.untrack(i), fmt.Sprintf("the upstream is turning messages away: %v (0x%02X); retrying", ack.Reason, byte(ack.Reason)))
		l.warnOfLimit(refused)
	default:
		// The fault may be the message's or the upstream's, as with a hang-up.
		return fmt.Errorf("a message failed: %w", refused)
	}
	return nil
}

func (l *link) warnOfLimit(cause error) {
	l.throttled = true
	l.tracker.warn(warnQuota, "the upstream seems to be limiting this bridge, so messages wait in the spool; "+
		"lower max_rate, send less with batch or summary, or raise the upstream's quota: "+upstream.Explain(cause))
}

func (l *link) onPong() {
	l.conn.Pong()
	for len(l.inflight) > 0 && l.conn.Answered(l.inflight[0].confirmingPing) {
		l.delivered(l.untrack(0))
	}
}

func (l *link) delivered(o *outbound) {
	l.acked++
	if !l.keptAsCanary(o) {
		l.release(o)
	}
	l.tracker.countSent(o)
	l.setProven()
	l.endHold()
	if !l.backlogged() {
		l.throttled = false
		l.tracker.warn(warnQuota, "")
	}
}

// hold puts an outbound back, and stops sending for a while.
func (l *link) hold(o *outbound, cause string) {
	o.first().queue.putBack(o)
	if !l.now.Before(l.holdUntil) {
		l.holdUntil = l.now.Add(o.sparing(jitter(l.holds.next())))
	}
	l.singlyUntil = l.holdUntil.Add(singlySpell)
	l.holdCause = cause
	l.showState()
}

// endHold follows a message that went through, unless it was sent before the hold.
func (l *link) endHold() {
	if l.holdCause != "" && !l.now.Before(l.holdUntil) {
		l.holdCause = ""
		l.holds.reset()
		l.showState()
	}
}

// refuse deals with what the upstream will not take. A batch is split, until the
// guilty message is alone and becomes a dead letter. If those are full it stays at
// the head of the spool, and comes up again now and then. QoS 0 is only counted.
func (l *link) refuse(ctx context.Context, o *outbound, reason string, drop edge.DropReason) {
	m := o.first()
	switch {
	case o.len() > 1:
		l.split(o)
		return
	case m.QoS == 0:
		l.discard(m, drop)
		return
	case o.batched && !m.route.Telemetry:
		reason += fmt.Sprintf(" (alone in a batch on %q)", m.route.BatchTopic)
	}
	switch err := l.dispose(m, func(d edge.Delivery) error { return l.spool.DeadLetter(ctx, m.queue.Lane, d, reason) }); {
	case err == nil:
		l.openTopic = ""
		l.detector.Forget(m.Seq)
		l.tracker.noteDeadLetter(m.Topic, reason)
		l.endHold()
	case errors.Is(err, edge.ErrNoRoom):
		l.hold(o, fmt.Sprintf("the dead letters are full, or the store is, so sending is paused; the next message cannot go either (%s)", reason))
	case !errors.Is(err, edge.ErrClosed):
		l.hold(o, "cannot set a message aside: "+err.Error())
	}
}

// showState tells the tracker why a connected bridge is not sending everything.
func (l *link) showState() {
	l.tracker.update(func(s *Status) {
		switch {
		case !l.proven:
		case l.holdCause != "":
			s.State, s.Cause = Paused, l.holdCause
		case l.overBudget:
			s.State, s.Cause = Limited, budgetSpent
		default:
			s.State, s.Cause = Up, ""
		}
	})
}
