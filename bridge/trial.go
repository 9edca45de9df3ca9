package bridge

import (
	"errors"
	"maps"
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
// when a daily quota is spent. The exception is a run of messages that are larger
// than any that has passed, and so large that no witness can get past them.
type trial struct {
	lastOldest  uint64 // the oldest message in flight when the last connection ended
	overtaken   uint64 // the last message left unanswered while a younger one passed, which needs no other witness
	toClear     int    // how many messages must pass alone to end the trial
	suspects    map[uint64]*suspect
	accused     int
	bulk        int // the payloads of the accused
	precedents  []precedent
	lastPass    time.Time
	largestPass int
	retests     backoff // spaces the tries of the accused while no witness comes
}

type suspect struct {
	strikes int
	named   int // strikes for which the upstream's reason code faulted a message
	accused bool
	payload int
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
	// blockingBulk is less than the broker hands to a client at a time.
	blockingBulk  = 2 << 20
	precedentsMax = 32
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
		t.accused, t.bulk = t.accused-1, t.bulk-s.payload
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

// pardon forgets the verdicts and precedents, as the operator may have mended their cause.
func (t *trial) pardon() {
	maps.DeleteFunc(t.suspects, func(_ uint64, s *suspect) bool { return s.verdict != "" })
	t.precedents = nil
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
		s = &suspect{payload: len(p.Payload)}
		t.suspects[p.Seq] = s
	}
	s.strikes++
	if r, ok := errors.AsType[*refusal](cause); ok && r.faultsMessage() {
		s.named++
	}
	known := t.hasPrecedent(p, now)
	blocking := t.bulk >= blockingBulk && s.payload > t.largestPass
	switch {
	case s.accused && (witnessed || blocking), s.named >= 2, s.strikes >= 2 && (known || p.Seq == t.overtaken):
		t.convict(p, cause)
	case s.accused:
		return false
	case s.named == 0 && !known && (s.strikes >= strikesToAccuse || t.accused > 0):
		s.accused = true
		t.accused, t.bulk = t.accused+1, t.bulk+s.payload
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
		t.precedents = appendBounded(t.precedents, c, precedentsMax)
	}
}
