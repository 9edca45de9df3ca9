// Package pace decides how long an acknowledgement may be held back, so that its
// message can share a commit with others, or be consumed and need none.
//
// The rule: holding may cost a publisher at most a quarter of the time for which
// it was silent by itself. Clients do not say whether they wait for their
// acknowledgements, so a hold counts as a cost unless the publisher has lately
// been seen to go on sending through one as long.
//
// Instants are durations since any fixed point.
package pace

import "time"

// leastGrace is the least that online consumers get to make a commit needless.
const leastGrace = 10 * time.Millisecond

// Publisher is the account of one connection.
type Publisher struct {
	publishedAt time.Duration
	answeredAt  time.Duration // publishedAt, until an answer follows
	credit      time.Duration // how long it may yet be kept waiting
	rhythm      time.Duration // a recent gap after which it sent again unanswered
	begun       bool
	hold        time.Duration // granted to the last message
	trial       bool          // that was meant to outlast its next gap
}

// New starts with no credit, so a script that connects for each message never
// waits to share a commit.
func New(now time.Duration) Publisher { return Publisher{publishedAt: now, answeredAt: now} }

// Answered notes an acknowledgement.
func (p *Publisher) Answered(now time.Duration) { p.answeredAt = now }

// Disk is what a hold is measured against.
type Disk struct {
	CommitDelay time.Duration // the longest hold
	LastSync    time.Duration
}

// Grace returns how long online consumers may take over the next message, whatever
// the credit. Nothing says that a new publisher is in a hurry.
func (p *Publisher) Grace(disk Disk) time.Duration {
	if p.begun {
		return min(leastGrace, disk.CommitDelay)
	}
	return disk.CommitDelay
}

// Published notes a message, stored or not, and returns how long its answer may
// be held. unanswered counts the messages before it.
func (p *Publisher) Published(now time.Duration, unanswered int, disk Disk) time.Duration {
	limit := disk.CommitDelay
	interval, silence := now-p.publishedAt, now-p.answeredAt
	p.rhythm -= p.rhythm / 32
	if unanswered > 0 {
		p.rhythm = max(p.rhythm, min(silence, limit))
	}
	unavoidable := 2 * disk.LastSync // the running commit, and its own
	if waited := interval - silence; p.hold > 0 && waited > unavoidable {
		cost := max(0, min(waited, interval-p.rhythm))
		if p.trial && waited >= p.hold {
			cost *= 2 // It does wait, so the next trial comes later.
		}
		p.credit -= cost
	}
	p.credit = max(-limit, min(p.credit+silence/4, limit))
	p.publishedAt, p.answeredAt, p.begun = now, now, true
	if interval == 0 {
		return p.hold // Messages that arrive together go together.
	}

	// Only a hold that outlasts the next gap shows whether the publisher waits, so
	// credit is saved up for one, where the limit allows it.
	needed := max(interval, unavoidable) * 5 / 4
	p.hold, p.trial = max(0, p.credit), needed < limit
	if p.trial && p.credit <= needed {
		p.hold = 0
	}
	return p.hold
}

// Hurried reports whether the last message could not be held. Such a publisher may
// well send again as soon as it is answered.
func (p *Publisher) Hurried() bool { return p.hold == 0 }
