package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/poison"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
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
	if l.probe.ping == 0 && l.reachedOrWakeAt(l.probe.idleUntil) {
		l.probe.ping = l.conn.Ping(l.now)
	}
	return l.conn.Answered(l.probe.ping)
}

// pickForProbe chooses a canary, or else a suspect.
func (l *link) pickForProbe() (*queue, int) {
	d := l.detector
	if !l.probe.canaryPassed {
		// QoS 0 waits: it cannot be a canary, and may be the real culprit.
		q, i := l.find(func(o *outbound) bool {
			if d.IsSuspect(o.first().Seq) {
				return d.HasPrecedent(o.outline(), l.now)
			}
			return o.first().QoS > 0 && (d.Suspects() < poison.SuspectsMax || o.first().queue.Priority > 0)
		})
		if q != nil {
			return q, i
		}
	}
	q, i := l.find(func(o *outbound) bool { return d.IsSuspect(o.first().Seq) })
	if q == nil { // they have expired or been purged
		d.EndProbe()
		l.releaseCanary()
		l.showSuspects()
		return l.pick()
	}
	if l.probe.retestAt.IsZero() {
		l.probe.retestAt = l.now.Add(q.waiting[i].sparing(l.retests.next()))
	}
	if !l.probe.canaryPassed && !l.reachedOrWakeAt(l.probe.retestAt) {
		return nil, 0
	}
	return q, i
}

// keptAsCanary tells the detector of a delivery, and reports whether it is kept as the canary.
func (l *link) keptAsCanary(o *outbound) (kept bool) {
	suspects, wasSuspect := l.detector.Suspects(), l.detector.IsSuspect(o.first().Seq)
	if l.detector.Passed(o.outline(), l.now); suspects == 0 {
		return false
	}
	l.probe.canaryPassed = l.detector.Suspects() > 0
	switch canary := l.probe.canary; {
	case wasSuspect && canary != nil:
		canary.first().queue.putBack(canary)
		l.probe.canary = nil
	case !wasSuspect && canary == nil:
		l.probe.canary, kept = o, true
	}
	l.showSuspects()
	return kept
}

func (l *link) releaseCanary() {
	if canary := l.probe.canary; canary != nil {
		l.release(canary)
	}
	l.probe.canary, l.probe.canaryPassed = nil, false
}

// blameMessages records the end of a connection, and reports whether that has
// brought a probe closer to its end.
func (l *link) blameMessages(cause error) (narrowed bool) {
	defer l.showSuspects()
	r, refused := errors.AsType[*upstream.Refusal](cause)
	if len(l.inflight) == 0 {
		if !l.linkProven() && (!refused || !r.Transient()) {
			l.detector.EndProbe()
		}
		l.detector.FailedIdle()
		return false
	}
	oldest, blamed := l.inflight[0], refused && r.FaultsMessage()
	switch {
	case refused && r.Reason == mqtt.TopicAliasInvalid && !l.noAliases:
		l.noAliases = true
	case refused && r.IsLimit():
		l.warnOfLimit(cause)
		if l.acked == 0 && oldest.len() > 1 { // it may be more than the limit ever allows at once
			l.split(oldest)
		}
	case refused && r.Transient():
	case oldest.first().route.Telemetry && !blamed: // it is well formed, and MQTT 3 has no other way to plead a limit
		if l.acked == 0 && l.fruitless > 0 {
			l.warnOfLimit(cause)
		}
	case l.detector.Probing() && oldest.len() > 1:
		l.split(oldest)
		return l.detector.Suspects() == 0
	default:
		narrowed = l.detector.Failed(poison.Failure{
			Oldest: oldest.outline(), InFlight: len(l.inflight), Overtaken: oldest.overtaken,
			Blamed: blamed, AfterCanary: l.probe.canaryPassed, Blocks: oldest.first().queue.blocksOthers(), Cause: upstream.Explain(cause),
		}, l.now)
		if l.detector.Verdict(oldest.first().Seq) != "" {
			l.retests.reset()
		}
	}
	return narrowed
}

// blocksOthers reports whether the lane has more than it can hand over.
func (q *queue) blocksOthers() bool {
	if !q.full {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), brokerTimeout)
	defer cancel()
	backlog, err := q.Backlog(ctx)
	return err == nil && backlog.Messages > q.held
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
