package bridge

import (
	"errors"
	"fmt"
	"time"
)

// A hearing is the part of a trial that takes place on one connection.
type hearing struct {
	idleUntil time.Time
	proof     uint64 // the ping that shows the connection to be sound
	retestAt  time.Time
	witnessed bool
	// witness has overtaken the accused, and is not yet out of the spool. If
	// they pass after all it is sent again, so that the latest value comes last.
	witness *parcel
}

func (l *link) openHearing() {
	l.idleUntil = l.now.Add(jitter(idleSpell))
	l.showTrial()
}

// linkProven reports whether the trial, if there is one, lets messages go yet.
func (l *link) linkProven() bool {
	if !l.trial.open() {
		return true
	}
	if l.proof == 0 && l.due(l.idleUntil) {
		l.ping()
		l.proof = l.pings
	}
	return l.proof != 0 && l.pongs >= l.proof
}

// pick chooses the next parcel to send.
func (l *link) pick() (*queue, int) {
	t := &l.trial
	if t.accused == 0 {
		return l.find(func(*parcel) bool { return true })
	}
	if !l.witnessed {
		// QoS 0 waits: it cannot be a witness, and may be the real culprit.
		q, i := l.find(func(p *parcel) bool {
			if t.isAccused(p) {
				return t.hasPrecedent(p, l.now)
			}
			return p.QoS > 0 && (t.accused < accusedMax || p.queue.priority > 0)
		})
		if q != nil {
			return q, i
		}
	}
	q, i := l.find(t.isAccused)
	if q == nil { // they have expired or been purged
		t.dismiss()
		l.releaseWitness()
		l.showTrial()
		return l.pick()
	}
	if l.retestAt.IsZero() {
		l.retestAt = l.now.Add(q.waiting[i].sparing(t.retests.next()))
	}
	if !l.witnessed && !l.due(l.retestAt) {
		return nil, 0
	}
	return q, i
}

// hearFrom records that a parcel has passed, and reports whether it is kept as the witness.
func (l *link) hearFrom(p parcel) (kept bool) {
	t := &l.trial
	t.lastPass, t.largestPass = l.now, max(t.largestPass, len(p.Payload))
	if !t.open() {
		return false
	}
	acquitted := t.isAccused(&p)
	t.forget(p.Seq)
	t.toClear = max(0, t.toClear-1)
	l.witnessed = t.accused > 0
	switch {
	case acquitted && l.witness != nil:
		l.witness.queue.putBack(*l.witness)
		l.witness = nil
	case !acquitted && l.witnessed && l.witness == nil:
		l.witness, kept = &p, true
	}
	if !t.open() {
		t.dismiss()
	}
	l.showTrial()
	return kept
}

func (l *link) releaseWitness() {
	if l.witness != nil {
		l.witness.queue.Ack(l.witness.Delivery)
	}
	l.witness, l.witnessed = nil, false
}

// blameFlights records the end of a connection, and reports whether that has
// brought a trial closer to its end.
func (l *link) blameFlights(cause error) (narrowed bool) {
	t := &l.trial
	if len(l.flights) > 0 && l.flights[0].overtaken {
		t.overtaken = l.flights[0].Seq
	}
	r, refused := errors.AsType[*refusal](cause)
	switch {
	case refused && r.passes():
	case len(l.flights) == 0:
		if !l.linkProven() {
			t.dismiss()
		}
		t.lastOldest = 0
	case t.open():
		narrowed = t.strike(&l.flights[0].parcel, cause, l.witnessed, l.now)
	case l.flights[0].Seq == t.lastOldest || refused && r.faultsMessage():
		t.toClear = len(l.flights)
	default:
		t.lastOldest = l.flights[0].Seq
	}
	l.showTrial()
	return narrowed
}

func (l *link) showTrial() {
	if l.trial.accused == 0 {
		l.board.clearWarning(warnHangUps)
		return
	}
	l.board.warn(warnHangUps, fmt.Sprintf("the upstream has failed on each of the oldest messages (%d so far); "+
		"they stay in the spool until another is seen to pass; check the upstream's policy and quota", l.trial.accused))
}
