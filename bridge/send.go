package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// lastMessageID leaves the packet ids above it to errands.
	lastMessageID = 65000
	// singlySpell is how long messages go one at a time after a hold. In a
	// pipeline, a refused message is overtaken by those behind it.
	singlySpell = 30 * time.Second
)

// sendParcels sends as much as the limits allow.
func (l *link) sendParcels(ctx context.Context) {
	for l.watchBudget(); l.mayFly(); l.watchBudget() {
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
	used, tomorrow := l.meter.today(l.now)
	over := used+int64(l.unwritten()) >= l.plan.MaxBytesPerDay
	if over {
		l.due(tomorrow)
	}
	if over != l.overBudget {
		l.overBudget = over
		l.showState()
	}
}

func (l *link) mayFly() bool {
	window := l.limits.inflight
	if l.trial.open() || l.now.Before(l.singlyUntil) {
		window = 1
	}
	idFree := len(l.flights) == 0 || l.flights[0].id != l.nextID()
	return len(l.flights)+l.errandFlights() < window && idFree && !l.congested() &&
		!l.errandsFirst() && l.due(l.holdUntil) && l.linkProven() && l.due(l.pacer.next)
}

func (l *link) nextID() uint16 { return l.lastID%lastMessageID + 1 }

// dispatch sends a waiting parcel or otherwise disposes of it. It returns
// false if the parcel must wait.
func (l *link) dispatch(ctx context.Context, q *queue, i int) bool {
	d := q.waiting[i].at(l.now)
	r := l.spool.routeFor(q.priority, d.Topic)
	switch {
	case r == nil:
		l.setAside(ctx, q.take(i), "no out rule matches its topic any more", edge.DropNoRule)
		return true
	case d.Expiry == time.Nanosecond || r.TTL > 0 && d.Age > r.TTL:
		q.Discard(q.take(i).Delivery, edge.DropExpired)
		return true
	case l.plan.isHomebound(d.Properties):
		q.Ack(q.take(i).Delivery)
		return true
	}
	name := l.plan.wireTopic(r.rename(d.Topic), d.Properties)
	publish := l.publishFor(&d, r, name)
	size := publish.Size(l.dialect.version)
	objection := l.limits.objection(name, size)
	if objection == "" {
		objection = l.trial.verdict(d.Seq)
	}
	if objection != "" {
		l.setAside(ctx, q.take(i), objection, edge.DropTooLarge)
		return true
	}
	if limit := l.limits.inflightBytes; limit > 0 && len(l.flights) > 0 && l.flightBytes+int64(size) > limit {
		return false
	}
	l.transmit(q.take(i), &publish, size)
	return true
}

func (l *link) publishFor(d *edge.Delivery, r *route, name string) mqtt.Publish {
	publish := mqtt.Publish{
		Topic: []byte(name), Payload: d.Payload, Retain: r.retains(d.Retain) && l.limits.mayRetain(d.Payload),
		Properties: l.plan.markHop(d.Properties, l.plan.NodeID),
		Expiry:     wholeSeconds(d.Expiry), HasExpiry: d.Expiry > 0,
	}
	if d.QoS > 0 && !l.limits.onlyQoS0 {
		publish.QoS, publish.PacketID = 1, l.nextID()
	}
	return publish
}

func (l *link) transmit(p parcel, publish *mqtt.Publish, size int) {
	l.out = publish.Append(l.out, l.dialect.version)
	l.pacer.charge(l.now, &l.limits, size)
	if p.QoS == 0 {
		l.board.countSent(p.Topic)
		return
	}
	l.lastID = l.nextID()
	f := flight{parcel: p, id: l.lastID, size: size}
	if l.limits.onlyQoS0 {
		l.ping()
		f.receipt = l.pings
	}
	l.takeOff(f)
}

func (l *link) onPuback(ctx context.Context, ack mqtt.Ack) error {
	i := slices.IndexFunc(l.flights, func(f flight) bool { return f.id == ack.PacketID })
	if i < 0 {
		return nil // some servers acknowledge twice
	}
	switch refused := (refusal{in: mqtt.TypePuback, reason: ack.Reason}); {
	case !ack.Reason.Failed():
		l.delivered(l.land(i))
	case refused.faultsMessage():
		l.setAside(ctx, l.land(i).parcel, refused.Error(), edge.DropDenied)
	case refused.passes():
		l.hold(l.land(i).parcel, fmt.Sprintf("the upstream is turning messages away: %v (0x%02X); retrying", ack.Reason, byte(ack.Reason)))
	default:
		// The fault may be the message's or the upstream's, as with a hang-up.
		return fmt.Errorf("a message failed: %w", &refusal{in: refused.in, reason: refused.reason})
	}
	return nil
}

func (l *link) onPong() {
	for len(l.flights) > 0 && l.flights[0].receipt != 0 && l.flights[0].receipt <= l.pongs {
		l.delivered(l.land(0))
	}
}

func (l *link) delivered(f flight) {
	l.acked++
	if !l.hearFrom(f.parcel) {
		f.queue.Ack(f.Delivery)
	}
	l.board.countSent(f.Topic)
	l.endHold()
}

// hold puts a parcel back, and stops sending for a while.
func (l *link) hold(p parcel, cause string) {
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
	l.board.clearWarning(warnDeadLetters)
	if l.holdCause != "" {
		l.holdCause = ""
		l.holds.reset()
		l.showState()
	}
}

// setAside moves a parcel that the upstream will not take to the dead letters.
// If they are full it stays at the head of the spool, and comes up again now
// and then. QoS 0 is only counted.
func (l *link) setAside(ctx context.Context, p parcel, reason string, drop edge.DropReason) {
	if p.QoS == 0 {
		p.queue.Discard(p.Delivery, drop)
		return
	}
	err := l.spool.bury(ctx, p.queue.lane, p.at(l.now), reason)
	switch {
	case err == nil:
		l.trial.forget(p.Seq)
		l.board.noteDeadLetter(p.Topic, reason)
		l.endHold()
	case errors.Is(err, edge.ErrNoRoom):
		cause := fmt.Sprintf("the dead letters are full, or the store is, so sending is paused; the next message cannot go either (%s); "+
			"mend the cause, then run: limpet bridge dead-letters retry %s (or clear)", reason, l.plan.Name)
		l.hold(p, cause)
		l.board.warn(warnDeadLetters, cause)
	case ctx.Err() == nil:
		// The broker has dropped it meanwhile, or will deliver it again on the next connection.
		l.board.log.Debug("could not set a message aside", "error", err)
	}
}
