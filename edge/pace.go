package edge

import (
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// consumerGrace is how long online consumers get to make a commit needless,
	// when the publisher is waiting.
	consumerGrace = 10 * time.Millisecond
	// tellingSilence is the shortest silence that suggests a blocked publisher.
	tellingSilence = 25 * time.Millisecond
	promptGap      = 5 * time.Millisecond
)

// pace tells a publisher that waits for its acknowledgements from one that
// sends on its own schedule. Holding back the first only slows it down. Holding
// back the second lets many messages share a sync, which spares the card.
//
// A waiting publisher gives itself away: it is silent while its acknowledgements
// are held, and sends again as soon as they come. How many it had open then is
// its window, and from then on a full window is committed at once.
type pace struct {
	publishedAt store.Time
	answeredAt  store.Time    // the first answer since then, or zero
	patience    time.Duration // how soon after an answer it sends, if it is waiting
	window      int32         // zero if it does not wait
	open        int32         // publishes at answeredAt
	proven      bool
	late        bool // once is forgiven
}

// start assumes that a client which publishes right after CONNACK is a script
// that will wait.
func (p *pace) start(now store.Time) {
	*p = pace{publishedAt: now, answeredAt: now, patience: promptGap, window: 1}
}

func (p *pace) answered(now store.Time, open int32) {
	if p.answeredAt == 0 {
		p.answeredAt, p.open = now, open
	}
}

// published reports whether the publisher is now waiting. open counts this publish.
func (p *pace) published(now store.Time, open int32, commitDelay time.Duration) bool {
	if p.answeredAt != 0 {
		silence, gap := p.answeredAt.Sub(p.publishedAt), now.Sub(p.answeredAt)
		switch {
		case silence >= tellingSilence && gap <= silence/2:
			p.window, p.patience, p.proven, p.late = p.open, 2*(gap+promptGap), true, false
		case gap <= p.patience:
			p.proven, p.late = p.open > 0, false
		case p.late || gap > commitDelay:
			p.window = 0
		default:
			p.late = true
		}
	}
	p.publishedAt, p.answeredAt = now, 0
	if p.window > 0 {
		p.window = max(p.window, open)
	}
	return open == p.window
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
	} else if c.pace.published(b.now, open, delay) {
		if u.due = b.now; c.pace.proven {
			u.patience = b.now.Add(min(delay, consumerGrace))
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
