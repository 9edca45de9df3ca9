package core

import (
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/pace"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// deadlines is when a message must be committed.
type deadlines struct {
	backlogged store.Time // if a recipient will read it from disk
	caughtUp   store.Time // if all are online, and may yet consume it
}

func (b *Broker) flushDeadlines() deadlines { return deadlines{b.store.FlushDue(), b.store.FlushDue()} }

// ackDeadlines must be asked once for each publish that gets an answer, stored or not.
func (c *connection) ackDeadlines() deadlines {
	b := c.broker
	b.linger.Arrived()
	disk := pace.Disk{CommitDelay: b.settings.Storage.CommitDelay, LastSync: b.store.LastSync()}
	grace := c.pace.Grace(disk)
	hold := c.pace.Published(time.Duration(b.now), int(c.unanswered), disk)
	switch {
	case c.unanswered+1 >= receiveMaximum:
		hold = 0
	case c.unhurried:
		return b.flushDeadlines()
	}
	return deadlines{min(b.store.SharedDue(), b.now.Add(hold)), b.now.Add(max(hold, grace))}
}
