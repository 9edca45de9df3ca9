package bridge

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// An MQTT 3 server can refuse a message only by hanging up, which is also what
// a bad link does. A trial tells the two apart:
//
//  1. When two connections in a row end with the same oldest message in flight,
//     messages go one at a time, and only after the connection has idled and
//     answered a ping. A connection that fails by itself ends the trial.
//  2. A message that is hung up on three times like that is accused, and a
//     younger one is sent as a witness. If that fails too, it joins the accused.
//  3. Once a witness has passed, the accused is sent on the same connection. If
//     that ends it again, the message is set aside.
//
// So nothing is set aside while the upstream hangs up on everything, as some do
// when a daily quota is spent.
type trial struct {
	lastOldest uint64 // the oldest message in flight when the last connection ended
	toClear    int    // how many messages must pass alone to end the trial
	suspects   map[uint64]*suspect
	accused    int
	precedents []precedent
	lastPass   time.Time
	retests    backoff // spaces the tries of the accused while no witness comes
}

type suspect struct {
	strikes int
	named   int // strikes for which the upstream's reason code faulted a message
	accused bool
	verdict string
}

// A precedent spares messages like a convicted one the need for a witness, as
// they may be too many for each to find its own.
type precedent struct {
	topic   string
	payload int
}

const (
	strikesToAccuse = 3
	accusedMax      = 256
	precedentsMax   = 32
	// precedentLife is how long after the last delivery precedents still count.
	precedentLife = 5 * time.Minute
	idleSpell     = time.Second
	retestMax     = 15 * time.Minute
)

func newTrial(maxBackoff time.Duration) trial {
	return trial{suspects: map[uint64]*suspect{}, retests: backoff{first: min(maxBackoff, 30*time.Second), last: retestMax}}
}

func (t *trial) open() bool { return t.toClear > 0 || t.accused > 0 }

func (t *trial) isAccused(p *parcel) bool {
	s := t.suspects[p.Seq]
	return s != nil && s.accused
}

// verdict returns why a message is to be set aside, or "".
func (t *trial) verdict(seq uint64) string {
	if s := t.suspects[seq]; s != nil {
		return s.verdict
	}
	return ""
}

func (t *trial) forget(seq uint64) {
	if s := t.suspects[seq]; s != nil && s.accused {
		t.accused--
	}
	delete(t.suspects, seq)
}

// dismiss ends the trial. Verdicts stand.
func (t *trial) dismiss() {
	for seq, s := range t.suspects {
		if s.verdict == "" {
			t.forget(seq)
		}
	}
	t.lastOldest, t.toClear = 0, 0
	t.retests.reset()
}

func (t *trial) hasPrecedent(p *parcel, now time.Time) bool {
	return now.Sub(t.lastPass) < precedentLife && slices.ContainsFunc(t.precedents, func(c precedent) bool {
		return c.topic == p.Topic && len(p.Payload) >= c.payload/2
	})
}

// strike records that a proven connection ended with only p in flight. It
// reports whether that has brought the trial closer to its end.
func (t *trial) strike(p *parcel, cause error, witnessed bool, now time.Time) (narrowed bool) {
	s := t.suspects[p.Seq]
	if s == nil {
		s = &suspect{}
		t.suspects[p.Seq] = s
	}
	s.strikes++
	if r, ok := errors.AsType[*refusal](cause); ok && r.faultsMessage() {
		s.named++
	}
	known := t.hasPrecedent(p, now)
	switch {
	case s.named >= 2 || s.accused && witnessed || known && s.strikes >= 2:
		t.convict(p, cause)
	case s.accused:
		return false
	case s.named == 0 && !known && (s.strikes >= strikesToAccuse || t.accused > 0):
		s.accused = true
		t.accused++
		return t.accused == 1
	}
	return true
}

func (t *trial) convict(p *parcel, cause error) {
	t.forget(p.Seq)
	t.suspects[p.Seq] = &suspect{verdict: "each time it was sent, " + explain(cause)}
	t.toClear = max(0, t.toClear-1)
	t.retests.reset()
	if c := (precedent{p.Topic, len(p.Payload)}); !slices.Contains(t.precedents, c) {
		t.precedents = append(t.precedents[max(0, len(t.precedents)+1-precedentsMax):], c)
	}
}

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
		// A large message is tried less often, to spare the data plan.
		wait := t.retests.next()
		l.retestAt = l.now.Add(wait + wait*time.Duration(len(q.waiting[i].Payload)/(100<<10)))
	}
	if !l.witnessed && !l.due(l.retestAt) {
		return nil, 0
	}
	return q, i
}

// hearFrom records that a parcel has passed, and reports whether it is kept as the witness.
func (l *link) hearFrom(p parcel) (kept bool) {
	t := &l.trial
	t.lastPass = l.now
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
