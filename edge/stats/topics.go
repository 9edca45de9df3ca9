package stats

import (
	"encoding/json"
	"math"
	"strconv"
)

// Where the statistics are published: Mosquitto's topics under Prefix, and one more.
const (
	Prefix       = "$SYS/broker/"
	StorageTopic = "$SYS/limpet/storage"
)

// Topics turns statistics into messages. It remembers counters for their loads.
type Topics struct{ loads map[string]load }

// Publish calls publish for each topic.
func (t *Topics) Publish(b *Broker, publish func(topic, payload string)) {
	if t.loads == nil {
		t.loads = make(map[string]load)
	}
	count := func(name string, value uint64) { publish(Prefix+name, strconv.FormatUint(value, 10)) }
	rate := func(name string, value uint64) {
		l := t.loads[name]
		l.update(value, b.UptimeSeconds)
		t.loads[name] = l
		for i, minutes := range loadMinutes {
			publish(Prefix+"load/"+name+"/"+strconv.Itoa(minutes)+"min", strconv.FormatFloat(l.averages[i], 'f', 2, 64))
		}
	}
	both := func(name, loadName string, value uint64) {
		count(name, value)
		rate(loadName, value)
	}
	c, m := &b.Clients, &b.Messages
	publish(Prefix+"version", "limpet version "+b.Version)
	publish(Prefix+"uptime", strconv.FormatInt(int64(b.UptimeSeconds), 10)+" seconds")
	count("clients/connected", uint64(c.Connected))
	count("clients/active", uint64(c.Connected))
	count("clients/disconnected", uint64(c.Offline))
	count("clients/inactive", uint64(c.Offline))
	count("clients/total", uint64(c.Connected+c.Offline))
	count("clients/maximum", uint64(c.MostConnected))
	count("clients/expired", c.Expired)
	count("subscriptions/count", uint64(c.Subscriptions))
	count("retained messages/count", uint64(b.Retained.Count))
	count("messages/inflight", uint64(b.Backlog.Inflight))
	count("messages/stored", uint64(b.Backlog.Messages)+uint64(b.Retained.Count))
	count("store/messages/count", uint64(b.Backlog.Messages)+uint64(b.Retained.Count))
	count("store/messages/bytes", uint64(b.Backlog.Bytes+b.Retained.Bytes))
	count("heap/current", uint64(b.Memory.UsedBytes+b.Retained.Bytes))
	count("publish/bytes/received", m.PayloadBytesReceived)
	count("publish/bytes/sent", m.PayloadBytesSent)
	both("bytes/received", "bytes/received", m.BytesReceived)
	both("bytes/sent", "bytes/sent", m.BytesSent)
	both("messages/received", "messages/received", m.PacketsReceived)
	both("messages/sent", "messages/sent", m.PacketsSent)
	both("publish/messages/received", "publish/received", m.Received.Total)
	both("publish/messages/sent", "publish/sent", m.Sent.Total)
	both("publish/messages/dropped", "publish/dropped", m.Dropped.Total())
	rate("connections", c.Connects)

	storage, _ := json.Marshal(&b.Storage) // Finite numbers and strings cannot fail.
	publish(StorageTopic, string(storage))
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
