package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/logs"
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

func (l *link) watchBudget() {
	if l.plan.MaxBytesPerDay == 0 {
		return
	}
	_, _, today := l.meter.Read(l.now)
	over := today.Bytes+int64(l.conn.Unwritten()) >= l.plan.MaxBytesPerDay
	if over {
		l.due(l.now.Add(l.now.Truncate(upstream.Day).Add(upstream.Day).Sub(l.now)))
	}
	if over != l.overBudget {
		l.overBudget = over
		l.showState()
	}
}

func (l *link) maySend() bool {
	window := l.limits.Inflight
	if l.detector.Probing() || l.now.Before(l.singlyUntil) {
		window = 1
	}
	idFree := len(l.inflight) == 0 || l.inflight[0].id != l.nextID()
	return len(l.inflight)+l.requestsInFlight() < window && idFree && !l.conn.Congested() &&
		!l.requestsFirst() && l.due(l.holdUntil) && l.linkProven() && l.due(l.pacer.Next)
}

func (l *link) nextID() uint16 { return l.lastID%lastMessageID + 1 }

// dispatch sends a waiting outbound or otherwise disposes of it. It returns
// false if the outbound must wait.
func (l *link) dispatch(ctx context.Context, q *queue, i int) bool {
	d := q.waiting[i].at(l.now)
	r := l.spool.RouteFor(q.Priority, d.Topic)
	switch {
	case r == nil:
		l.deadLetter(ctx, q.take(i), "no out rule matches its topic any more", edge.DropNoRule)
		return true
	case d.Expiry == time.Nanosecond || r.TTL > 0 && d.Age > r.TTL:
		q.Discard(q.take(i).Delivery, edge.DropExpired)
		return true
	case l.plan.isHomebound(d.Properties):
		q.Ack(q.take(i).Delivery)
		return true
	}
	name := l.plan.preset.WireTopic(r.Rename(d.Topic), d.Properties)
	publish := l.publishFor(&d, r, name)
	size := publish.Size(l.conn.Version)
	objection := l.limits.Objection(name, size)
	if objection == "" {
		objection = l.detector.Verdict(d.Seq)
	}
	if objection != "" {
		l.deadLetter(ctx, q.take(i), objection, edge.DropTooLarge)
		return true
	}
	if limit := l.limits.InflightBytes; limit > 0 && len(l.inflight) > 0 && l.inflightBytes+int64(size) > limit {
		return false
	}
	l.transmit(q.take(i), &publish, size)
	return true
}

func (l *link) publishFor(d *edge.Delivery, r *spool.Route, name string) mqtt.Publish {
	publish := mqtt.Publish{
		Topic: []byte(name), Payload: d.Payload, Retain: r.Retains(d.Retain) && l.limits.MayRetain(d.Payload),
		Properties: l.plan.markHop(d.Properties, l.plan.NodeID),
		Expiry:     wholeSeconds(d.Expiry), HasExpiry: d.Expiry > 0,
	}
	if d.QoS > 0 && !l.limits.OnlyQoS0 {
		publish.QoS, publish.PacketID = 1, l.nextID()
	}
	return publish
}

func (l *link) transmit(p outbound, publish *mqtt.Publish, size int) {
	l.conn.Send(publish)
	l.pacer.Charge(l.now, &l.limits, size)
	if p.QoS == 0 {
		l.tracker.countSent(p.Topic)
		return
	}
	l.lastID = l.nextID()
	f := flight{outbound: p, id: l.lastID, size: size}
	if l.limits.OnlyQoS0 {
		f.receipt = l.conn.Ping(l.now)
	}
	l.track(f)
}

func (l *link) onPuback(ctx context.Context, ack mqtt.Ack) error {
	i := slices.IndexFunc(l.inflight, func(f flight) bool { return f.id == ack.PacketID })
	if i < 0 {
		return nil // some servers acknowledge twice
	}
	switch refused := (&upstream.Refusal{In: mqtt.TypePuback, Reason: ack.Reason}); {
	case !ack.Reason.Failed():
		l.delivered(l.untrack(i))
	case refused.FaultsMessage():
		l.deadLetter(ctx, l.untrack(i).outbound, refused.Error(), edge.DropDenied)
	case refused.Transient():
		l.hold(l.untrack(i).outbound, fmt.Sprintf("the upstream is turning messages away: %v (0x%02X); retrying", ack.Reason, byte(ack.Reason)))
	default:
		// The fault may be the message's or the upstream's, as with a hang-up.
		return fmt.Errorf("a message failed: %w", refused)
	}
	return nil
}

func (l *link) onPong() {
	for len(l.inflight) > 0 && l.conn.Answered(l.inflight[0].receipt) {
		l.delivered(l.untrack(0))
	}
}

func (l *link) delivered(f flight) {
	l.acked++
	if !l.passed(&f.outbound) {
		f.queue.Ack(f.Delivery)
	}
	l.tracker.countSent(f.Topic)
	l.endHold()
}

// hold puts an outbound message back, and stops sending for a while.
func (l *link) hold(p outbound, cause string) {
	p.queue.putBack(p)
	if !l.now.Before(l.holdUntil) {
		l.holdUntil = l.now.Add(p.sparing(jitter(l.holds.next())))
	}
	l.singlyUntil = l.holdUntil.Add(singlySpell)
	l.holdCause = cause
	l.showState()
}

// endHold follows a message that went through, unless it was sent before the hold.
func (l *link) endHold() {
	if l.now.Before(l.holdUntil) {
		return
	}
	l.tracker.warn(warnDeadLetters, "")
	if l.holdCause != "" {
		l.holdCause = ""
		l.holds.reset()
		l.showState()
	}
}

// deadLetter moves an outbound message that the upstream will not take to the dead letters.
// If they are full it stays at the head of the spool, and comes up again now
// and then. QoS 0 is only counted.
func (l *link) deadLetter(ctx context.Context, p outbound, reason string, drop edge.DropReason) {
	if p.QoS == 0 {
		p.queue.Discard(p.Delivery, drop)
		return
	}
	err := l.spool.DeadLetter(ctx, p.queue.Lane, p.at(l.now), reason)
	switch {
	case err == nil:
		l.detector.Forget(p.Seq)
		l.tracker.log.Warn("set a message aside as a dead letter", logs.Text("topic", p.Topic), "reason", reason)
		l.tracker.noteTraffic(p.Topic)
		l.endHold()
	case errors.Is(err, edge.ErrNoRoom):
		cause := fmt.Sprintf("the dead letters are full, or the store is, so sending is paused; the next message cannot go either (%s); "+
			"mend the cause, then run: limpet bridge dead-letters retry %s (or clear)", reason, l.plan.Name)
		l.hold(p, cause)
		l.tracker.warn(warnDeadLetters, cause)
	case ctx.Err() == nil:
		// The broker has dropped it meanwhile, or will deliver it again on the next connection.
		l.tracker.log.Debug("could not set a message aside", "error", err)
	}
}
