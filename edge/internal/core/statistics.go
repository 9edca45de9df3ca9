package core

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	statisticsPrefix   = "$SYS/broker/"
	storageTopic       = statusPrefix + "storage"
	statisticsInterval = 10 * time.Second
)

// statistics is Mosquitto's $SYS/broker/ topics, and $SYS/limpet/storage. They exist
// only while a connected client subscribes to them, so they cost an idle broker
// nothing, and nobody is ever sent a stale one.
type statistics struct {
	timer       timer
	readers     map[*session]struct{}
	published   map[string]string // payloads by topic
	refreshedAt store.Time
	refreshing  bool
	loads       map[string]*load
}

// coversStatistics reports whether a filter, shared or not, may match one of them.
func coversStatistics(filter string) bool {
	if !strings.HasPrefix(filter, "$") {
		return false
	}
	inner, _, _ := checkFilter(filter)
	return topic.Overlap(inner, statisticsPrefix+"#") || topic.Match(inner, storageTopic)
}

func (s *session) readsStatistics() bool {
	first, _ := s.findSubscription("$")
	last, _ := s.findSubscription("%") // The character after $.
	return s.online() != nil &&
		slices.ContainsFunc(s.subscriptions[first:last], func(sub *subscription) bool { return coversStatistics(sub.Filter) })
}

// offerStatistics keeps the statistics coming to a session that subscribes to some.
func (s *session) offerStatistics() {
	f := &s.broker.statistics
	if f.readers == nil {
		f.readers = make(map[*session]struct{})
	}
	f.readers[s] = struct{}{}
}

// resumeStatistics is for a client that comes back to its subscriptions.
func (s *session) resumeStatistics() {
	if b := s.broker; s.readsStatistics() {
		s.offerStatistics()
		b.timers.wakeBy(&b.statistics.timer, b.now)
	}
}

func (b *Broker) onStatisticsTimer() {
	f := &b.statistics
	maps.DeleteFunc(f.readers, func(s *session, _ struct{}) bool { return !s.readsStatistics() })
	if len(f.readers) > 0 {
		b.refreshStatistics()
		return
	}
	for name := range f.published {
		b.setRetained(name, nil)
	}
	f.readers, f.published = nil, nil
}

// refreshStatistics publishes those that have changed: at once, unless there are
// too many sessions to count in a turn.
func (b *Broker) refreshStatistics() {
	f := &b.statistics
	b.timers.wakeBy(&f.timer, b.now.Add(statisticsInterval))
	if f.refreshing || f.published != nil && f.refreshedAt == b.now {
		return
	}
	f.refreshing = true
	b.measure(func(stats Stats) {
		f.refreshing, f.refreshedAt = false, b.now
		b.timers.wakeBy(&f.timer, b.now.Add(statisticsInterval))
		b.publishStatistics(&stats)
	})
}

func (b *Broker) publishStatistics(stats *Stats) {
	count := func(name string, value uint64) {
		b.publishStatistic(statisticsPrefix+name, strconv.FormatUint(value, 10))
	}
	countWithLoad := func(name, loadName string, value uint64) {
		count(name, value)
		b.publishLoad(loadName, value, stats.UptimeSeconds)
	}
	c, m := &stats.Clients, &stats.Messages
	b.publishStatistic(statisticsPrefix+"version", "limpet version "+stats.Version)
	b.publishStatistic(statisticsPrefix+"uptime", strconv.FormatInt(int64(stats.UptimeSeconds), 10)+" seconds")
	count("clients/connected", uint64(c.Connected))
	count("clients/active", uint64(c.Connected))
	count("clients/disconnected", uint64(c.Offline))
	count("clients/inactive", uint64(c.Offline))
	count("clients/total", uint64(c.Connected+c.Offline))
	count("clients/maximum", uint64(b.totals.mostConnected))
	count("clients/expired", c.Expired)
	count("subscriptions/count", uint64(c.Subscriptions))
	count("retained messages/count", uint64(stats.Retained.Count))
	count("messages/inflight", uint64(stats.Backlog.Inflight))
	count("messages/stored", uint64(stats.Backlog.Messages)+uint64(stats.Retained.Count))
	count("store/messages/count", uint64(stats.Backlog.Messages)+uint64(stats.Retained.Count))
	count("store/messages/bytes", uint64(stats.Backlog.Bytes+stats.Retained.Bytes))
	count("heap/current", uint64(stats.Memory.UsedBytes+stats.Retained.Bytes))
	count("publish/bytes/received", m.PayloadBytesReceived)
	count("publish/bytes/sent", m.PayloadBytesSent)
	countWithLoad("bytes/received", "bytes/received", m.BytesReceived)
	countWithLoad("bytes/sent", "bytes/sent", m.BytesSent)
	countWithLoad("messages/received", "messages/received", m.PacketsReceived)
	countWithLoad("messages/sent", "messages/sent", m.PacketsSent)
	countWithLoad("publish/messages/received", "publish/received", m.Received.Total)
	countWithLoad("publish/messages/sent", "publish/sent", m.Sent.Total)
	countWithLoad("publish/messages/dropped", "publish/dropped", m.Dropped.Total())
	b.publishLoad("connections", c.Connects, stats.UptimeSeconds)

	storage, _ := json.Marshal(&stats.Storage) // Finite numbers and strings cannot fail.
	b.publishStatistic(storageTopic, string(storage))
}

func (b *Broker) publishStatistic(name, payload string) {
	f := &b.statistics
	if f.published == nil {
		f.published = make(map[string]string)
	}
	if f.published[name] != payload {
		f.published[name] = payload
		b.publishSystem(name, []byte(payload))
	}
}

// loadMinutes is the time constants of a load's averages.
var loadMinutes = [...]int{1, 5, 15}

// load is a counter's growth a minute, as moving averages. Growth while nobody
// subscribed counts as spread evenly over that time.
type load struct {
	count    uint64
	uptime   float64
	averages [len(loadMinutes)]float64
}

func (b *Broker) publishLoad(name string, count uint64, uptime float64) {
	f := &b.statistics
	if f.loads == nil {
		f.loads = make(map[string]*load)
	}
	if f.loads[name] == nil {
		f.loads[name] = new(load)
	}
	l := f.loads[name]
	l.update(count, uptime)
	for i, minutes := range loadMinutes {
		b.publishStatistic(statisticsPrefix+"load/"+name+"/"+strconv.Itoa(minutes)+"min", strconv.FormatFloat(l.averages[i], 'f', 2, 64))
	}
}

func (l *load) update(count uint64, uptime float64) {
	elapsed := (uptime - l.uptime) / 60
	if elapsed <= 0 {
		return
	}
	rate := float64(count-l.count) / elapsed
	for i, minutes := range loadMinutes {
		l.averages[i] = rate + (l.averages[i]-rate)*math.Exp(-elapsed/float64(minutes))
	}
	l.count, l.uptime = count, uptime
}
