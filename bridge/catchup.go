package bridge

import (
	"context"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// An upstream sends what it has kept for the bridge first, and does not say where
// that ends. Until the bridge has seen it catch up, a message may have waited
// since the last contact, and is published with that as its Waited.

const (
	// catchUpQuiet is how long an upstream must have nothing to send.
	catchUpQuiet = 250 * time.Millisecond
	// catchUpBusy is when, under steady traffic, it is enough that the upstream
	// leaves part of its window unused.
	catchUpBusy = 30 * time.Second
	// transitTime allows for the way that the last packet heard had come.
	transitTime = time.Second
)

// A lag is how far the inbound messages may be behind.
type lag struct {
	since   time.Time
	unknown bool
	noticed time.Time
}

// waited returns the longest that a message which arrives now can have waited.
func (g *lag) waited(now time.Time, retained bool) time.Duration {
	switch {
	case g == nil:
		return 0
	case g.unknown || retained:
		return edge.Never
	}
	return now.Sub(g.since)
}

// catchUp is a link's watch for the end of a lag. Each round is a pause and a ping.
type catchUp struct {
	pingAt time.Time
	ping   uint64
	// How many messages had been answered when the round began, and at its ping.
	answeredBefore, answeredAtPing int64
	mostUnanswered                 int64
}

func (l *link) openCatchUp(ctx context.Context) {
	if len(l.plan.in) == 0 {
		return
	}
	behind := &lag{since: l.now, noticed: l.now}
	// MQTT 3.1 cannot say whether there is a session, and a device's queue needs none.
	if l.conn.Connack.SessionPresent || l.conn.Version == mqtt.V31 && !l.plan.cleanStart() || l.plan.preset.NeverEchoes {
		_, past := l.tracker.read()
		contact := past.Contacts[l.url]
		away, exact := l.tracker.broker.Since(ctx, contact)
		behind.since, behind.unknown = l.now.Add(-away), contact == 0 || !exact
	}
	l.inbox.lag.Store(behind)
}

func (l *link) watchCatchUp() {
	c, behind := &l.catchUp, l.inbox.lag.Load()
	if behind == nil || l.isSubscribing() {
		*c = catchUp{}
		return
	}
	age, answered := l.now.Sub(behind.noticed), l.inbox.answered.Load()
	if l.conn.Answered(c.ping) {
		arrived := l.inbox.arrived.Load()
		unanswered := arrived - c.answeredAtPing
		c.mostUnanswered = max(c.mostUnanswered, unanswered, 1)
		replaying := l.plan.preset.ReplayRate > 0 && float64(arrived) > l.plan.preset.ReplayRate*age.Seconds()/2
		if arrived == c.answeredBefore || age >= catchUpBusy && unanswered < c.mostUnanswered && !replaying {
			l.inbox.lag.CompareAndSwap(behind, nil)
			return
		}
		c.pingAt, c.ping = time.Time{}, 0
	}
	if c.pingAt.IsZero() || answered != c.answeredBefore && c.ping == 0 && age < catchUpBusy/2 {
		c.pingAt, c.answeredBefore = l.now.Add(max(catchUpQuiet, l.plan.preset.ReplayDelay, age/16)), answered
	}
	if c.ping == 0 && l.reachedOrWakeAt(c.pingAt) {
		c.ping, c.answeredAtPing = l.conn.Ping(l.now), answered
	}
}

// closeCatchUp records up to when the upstream is known to have kept nothing back.
func (l *link) closeCatchUp() {
	switch behind := l.inbox.lag.Load(); {
	case behind == nil:
		l.tracker.setContact(l.url, l.conn.Heard().Add(-transitTime))
	case behind.since.Compare(l.began) >= 0 && !behind.unknown:
		l.tracker.setContact(l.url, behind.since.Add(-transitTime))
	}
}
