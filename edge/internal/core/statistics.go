package core

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/stats"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const statisticsInterval = 10 * time.Second

// statistics is Mosquitto's $SYS/broker/ topics, and $SYS/limpet/storage. They exist
// only while a connected client subscribes to them, so they cost an idle broker
// nothing, and nobody is ever sent a stale one.
type statistics struct {
	timer       timer
	readers     map[*Session]struct{}
	published   map[string]string // payloads by topic
	refreshedAt store.Time
	refreshing  bool
	topics      stats.Topics
}

// coversStatistics reports whether a filter, shared or not, may match one of them.
func coversStatistics(filter string) bool {
	if !strings.HasPrefix(filter, "$") {
		return false
	}
	inner, _, _ := CheckFilter(filter)
	return topic.Overlap(inner, stats.Prefix+"#") || topic.Match(inner, stats.StorageTopic)
}

func (s *Session) readsStatistics() bool {
	first, _ := s.findSubscription("$")
	last, _ := s.findSubscription("%") // The character after $.
	return s.online() != nil &&
		slices.ContainsFunc(s.subscriptions[first:last], func(sub *subscription) bool { return coversStatistics(sub.Filter) })
}

// resumeStatistics is for a client that comes back to its subscriptions.
func (s *Session) resumeStatistics() {
	if b := s.broker; s.readsStatistics() {
		b.statistics.readers[s] = struct{}{}
		b.timers.wakeBy(&b.statistics.timer, b.now)
	}
}

func (b *Broker) onStatisticsTimer() {
	f := &b.statistics
	maps.DeleteFunc(f.readers, func(s *Session, _ struct{}) bool { return !s.readsStatistics() })
	if len(f.readers) > 0 {
		b.refreshStatistics()
		return
	}
	for name := range f.published {
		b.setRetained(name, nil)
	}
	clear(f.published)
}

// refreshStatistics publishes those that have changed: at once, unless there are
// too many sessions to count in a turn.
func (b *Broker) refreshStatistics() {
	f := &b.statistics
	b.timers.wakeBy(&f.timer, b.now.Add(statisticsInterval))
	if f.refreshing || len(f.published) > 0 && f.refreshedAt == b.now {
		return
	}
	f.refreshing = true
	b.measure(func(measured stats.Broker) {
		f.refreshing, f.refreshedAt = false, b.now
		b.timers.wakeBy(&f.timer, b.now.Add(statisticsInterval))
		f.topics.Publish(&measured, b.publishStatistic)
	})
}

func (b *Broker) publishStatistic(name, payload string) {
	if f := &b.statistics; f.published[name] != payload {
		f.published[name] = payload
		b.publishSystem(name, []byte(payload))
	}
}
