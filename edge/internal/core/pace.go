package core

import (
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// consumerGrace is how long online consumers get to make a commit needless,
	// when the publisher is waiting.
	consumerGrace = 10 * time.Millisecond
	// tellingSilence is the shortest silence that suggests a blocked publisher,
	// and probeDelay how long one is held back to see if it falls silent.
	tellingSilence = 20 * time.Millisecond
	probeDelay     = 25 * time.Millisecond
	probeInterval  = 5 * time.Second
	promptGap      = 5 * time.Millisecond
	// trustedStreak is how often in a row a publisher must have sent promptly to
	// get a second chance.
	trustedStreak = 4
	// earlyProbesMax is how often a mere sign of hurry earns a probe, so that a
	// waiting publisher does not start with a whole commit delay.
	earlyProbesMax = 3
)

// pace tells a publisher that waits for its acknowledgements from one that
// sends on its own schedule. Holding back the first only slows it down. Holding
// back the second lets many messages share a sync, which spares the card.
//
// A waiting publisher gives itself away: it is silent while its acknowledgements
// are held, and sends again as soon as they come. How many it had open then is
// its window, and from then on a full window is committed at once. A quick
// schedule can look the same while nothing is held, so now and then a probe
// holds one window briefly. If more comes meanwhile, it was not waiting.
type pace struct {
	publishedAt store.Time
	answeredAt  store.Time // the first answer since then, or zero
	probeAt     store.Time
	patience    time.Duration // how soon after an answer it sends, if it is waiting
	window      int32         // zero if it does not wait
	open        int32         // publishes at answeredAt
	streak      uint8
	hinted      bool
	probing     bool // until the next answer
	prompt      bool // after the last answer
	earlyProbes uint8
}

// start assumes that a client which publishes right after CONNACK is a script
// that will wait.
func (p *pace) start(now store.Time) {
	*p = pace{publishedAt: now, answeredAt: now, patience: promptGap, window: 1, probeAt: now.Add(probeDelay)}
}

func (p *pace) answered(now store.Time, open int32) {
	if p.answeredAt == 0 {
		p.answeredAt, p.open = now, open
	}
}

// published returns how long the publisher can be held back: not at all, for a
// probe, or Never mind how long. open counts this publish.
func (p *pace) published(now store.Time, open int32) time.Duration {
	burst := open > 1 && now == p.publishedAt
	if p.answeredAt != 0 {
		p.prompt = p.open > 0 && now.Sub(p.answeredAt) <= promptGap
		p.judge(now, p.answeredAt.Sub(p.publishedAt), now.Sub(p.answeredAt))
	}
	if p.window > 0 && open > p.window {
		if burst {
			p.window = open
		} else {
			// A young guess, or one that has held for long, may only have been too small.
			p.window, p.probing, p.streak = 0, !p.probing && (p.open == 0 || p.streak >= trustedStreak), 0
		}
	}
	if p.window == 0 && !p.probing && p.earlyProbes < earlyProbesMax && (burst || p.prompt) {
		p.probing = true
		p.earlyProbes++
	}
	p.publishedAt, p.answeredAt = now, 0
	switch {
	case p.probing:
		return probeDelay
	case open == p.window:
		return 0
	default:
		return Never
	}
}

// expected reports whether the publisher will probably send again as soon as it
// is answered.
func (p *pace) expected() bool { return p.window > 0 || p.prompt }

// judge weighs the silence before an answer against the gap after it.
func (p *pace) judge(now store.Time, silence, gap time.Duration) {
	// A schedule can fall soon after an answer by chance, so a long gap must recur.
	hinted := silence >= tellingSilence && gap <= silence/2
	telling := hinted && (p.hinted || gap <= max(promptGap, silence/8))
	p.probing, p.hinted = false, hinted
	switch {
	case telling:
		p.window, p.patience = p.open, 2*(gap+promptGap)
	case p.window > 0 && gap <= p.patience:
	default:
		p.window, p.probing, p.streak = 0, p.streak >= trustedStreak, 0
		return
	}
	if p.open > 0 {
		p.streak = min(p.streak+1, trustedStreak)
	}
	if now >= p.probeAt && p.streak >= trustedStreak {
		p.probing, p.probeAt = true, now.Add(probeInterval)
	}
}

// urgency is how soon a message must be committed.
type urgency struct {
	due      store.Time // if a recipient will read it from disk
	patience store.Time // if all are online, and may yet consume it
}

func (b *Broker) unhurried() urgency { return urgency{b.store.FlushDue(), b.store.FlushDue()} }

// urgency returns that of a publish whose sender expects an answer.
func (c *Conn) urgency() urgency {
	b, open := c.broker, c.unanswered+1
	delay := b.settings.Storage.CommitDelay
	u := urgency{b.store.SharedDue(), b.now.Add(delay)}
	if c.local != nil && c.local.options.Unhurried {
		u = b.unhurried()
	} else if hold := c.pace.published(b.now, open); hold != Never {
		if u.due = min(u.due, b.now.Add(hold)); c.pace.streak > 0 {
			u.patience = b.now.Add(min(delay, max(hold, consumerGrace)))
		}
	}
	if open >= receiveMaximum {
		u = urgency{b.now, min(u.patience, b.now.Add(consumerGrace))}
	}
	return u
}

// linger holds the next commit, briefly, for the waiting publishers that the
// last one released. Without it the quickest of them would start a commit alone,
// and the rest would need two syncs for every window.
type linger struct {
	until    store.Time
	expected int32
}

func (l *linger) start(now store.Time, expected int32, lastSync time.Duration) {
	if *l = (linger{}); expected > 0 {
		*l = linger{now.Add(min(lastSync/4, consumerGrace)), expected}
	}
}

func (l *linger) arrived() {
	if l.expected--; l.expected <= 0 {
		*l = linger{}
	}
}
