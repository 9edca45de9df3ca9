package bridge

import (
	"errors"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/poison"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
)

// A probe is the poison detector's work on one connection.
type probe struct {
	idleUntil    time.Time
	ping         uint64 // its answer shows the connection to be sound
	retestAt     time.Time
	canaryPassed bool
	// canary has overtaken the suspects, and is not yet out of the spool. If
	// they pass after all it is sent again, so that the latest value comes last.
	canary *outbound
}

// linkProven reports whether the probe, if there is one, lets messages go yet.
func (l *link) linkProven() bool {
	if !l.detector.Probing() {
		return true
	}
	if l.probe.ping == 0 && l.due(l.probe.idleUntil) {
		l.probe.ping = l.conn.Ping(l.now)
	}
	return l.conn.Answered(l.probe.ping)
}

// pick chooses the next message to send.
func (l *link) pick() (*queue, int) {
	d := l.detector
	if d.Suspects() == 0 {
		return l.find(func(*outbound) bool { return true })
	}
	if !l.probe.canaryPassed {
		// QoS 0 waits: it cannot be a canary, and may be the real culprit.
		q, i := l.find(func(o *outbound) bool {
			if d.IsSuspect(o.Seq) {
				return d.HasPrecedent(o.outline(), l.now)
			}
			return o.QoS > 0 && (d.Suspects() < poison.SuspectsMax || o.queue.Priority > 0)
		})
		if q != nil {
			return q, i
		}
	}
	q, i := l.find(func(o *outbound) bool { return d.IsSuspect(o.Seq) })
	if q == nil { // they have expired or been purged
		d.EndProbe()
		l.releaseCanary()
		l.showSuspects()
		return l.pick()
	}
	if l.probe.retestAt.IsZero() {
		l.probe.retestAt = l.now.Add(q.waiting[i].sparing(l.retests.next()))
	}
	if !l.probe.canaryPassed && !l.due(l.probe.retestAt) {
		return nil, 0
	}
	return q, i
}

// passed tells the detector of a delivery, and reports whether it is kept as the canary.
func (l *link) passed(o *outbound) (kept bool) {
	suspects, wasSuspect := l.detector.Suspects(), l.detector.IsSuspect(o.Seq)
	if l.detector.Passed(o.outline(), l.now); suspects == 0 {
		return false
	}
	l.probe.canaryPassed = l.detector.Suspects() > 0
	switch canary := l.probe.canary; {
	case wasSuspect && canary != nil:
		canary.queue.putBack(*canary)
		l.probe.canary = nil
	case !wasSuspect && canary == nil:
		l.probe.canary, kept = o, true
	}
	l.showSuspects()
	return kept
}

func (l *link) releaseCanary() {
	if canary := l.probe.canary; canary != nil {
		canary.queue.Ack(canary.Delivery)
	}
	l.probe.canary, l.probe.canaryPassed = nil, false
}

// blameMessages records the end of a connection, and reports whether that has
// brought a probe closer to its end.
func (l *link) blameMessages(cause error) (narrowed bool) {
	defer l.showSuspects()
	switch r, refused := errors.AsType[*upstream.Refusal](cause); {
	case refused && r.Transient():
	case len(l.inflight) > 0:
		narrowed = l.detector.Failed(poison.Failure{
			Oldest: l.inflight[0].outline(), InFlight: len(l.inflight), Overtaken: l.inflight[0].overtaken,
			Blamed: refused && r.FaultsMessage(), AfterCanary: l.probe.canaryPassed, Cause: upstream.Explain(cause),
		}, l.now)
		if l.detector.Verdict(l.inflight[0].Seq) != "" {
			l.retests.reset()
		}
	case l.linkProven():
		l.detector.FailedIdle()
	default:
		l.detector.EndProbe()
	}
	return narrowed
}

func (l *link) showSuspects() {
	n := l.detector.Suspects()
	if n == 0 {
		l.retests.reset()
		l.tracker.warn(warnHangUps, "")
		return
	}
	l.tracker.warn(warnHangUps, fmt.Sprintf("the upstream has failed on each of the oldest messages (%d so far); "+
		"they stay in the spool until another is seen to pass; check the upstream's policy and quota", n))
}
