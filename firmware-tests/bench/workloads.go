package main

import "time"

// workload is one kind of work, and the rows of the table that come of it.
type workload struct {
	name, title string
	run         func(*trial)
	limpetOnly  bool
	long        bool // runs once unless -repeats says otherwise
	rows        []row
}

func (w workload) turns(o options) int {
	switch {
	case o.repeats > 0:
		return o.repeats
	case w.long:
		return 1
	}
	return defaultRepeats
}

// row shows one of the figures that a workload records.
type row struct {
	figure, title string
	unit          unit
	goal          goal
	// against, if set, is the figure to compare with instead of Mosquitto's own.
	against sampleKey
	chart   string // the label in the chart, for a row that belongs there
}

const mebibyte = 1 << 20

// limit is the most that a number of messages in flight allows, if each waits that long.
func limit(inFlight int, wait time.Duration) goal { return atLeast(0.8 * perSecond(inFlight, wait)) }

var (
	growthRows = []row{
		{figure: "cpu", title: "CPU for each, at the larger size", unit: seconds},
		{figure: "growth", title: "that against the smaller size", unit: factor, goal: under(3)},
	}
	generatorRow = row{figure: "generator", title: "load generator's CPU per message", unit: seconds}
	noWearRows   = []row{{figure: "message", title: "written per message", unit: deviceBytes, goal: none()}}
)

var workloads = []workload{
	{
		name: "qos1", title: "QoS 1, 16 publishers with 32 in flight each, online persistent subscriber", run: toOnlineConsumer(16, 32),
		rows: []row{
			{figure: "rate", title: "messages", unit: rate, goal: timesOrMore(10), chart: "QoS 1 rate"},
			{figure: "cpu", title: "CPU per message", unit: seconds, goal: fractionOrLess(8), chart: "QoS 1 CPU per message"},
			{figure: "memory", title: "peak memory", unit: memory, goal: under(24 * mebibyte)},
			{figure: "written", title: "written per message", unit: deviceBytes},
			generatorRow,
		},
	},
	{
		name: "qos0", title: "QoS 0, 16 publishers flat out, one subscriber", run: flatOut,
		rows: []row{
			{figure: "rate", title: "delivered", unit: rate, goal: timesOrMore(8), chart: "QoS 0 rate"},
			{figure: "dropped", title: "dropped", unit: share},
			{figure: "memory", title: "peak memory", unit: memory, goal: under(24 * mebibyte)},
			{figure: "after", title: "memory after a rest", unit: memory},
		},
	},
	{
		name: "lockstep", title: "QoS 1, 64 publishers with 1 in flight each, online persistent subscriber", run: toOnlineConsumer(64, 1),
		rows: []row{{figure: "rate", title: "messages", unit: rate, goal: timesOrMore(1.3), chart: "QoS 1 rate, one in flight"}},
	},
	{
		name: "fanout", title: "QoS 0, one publisher to 500 subscribers", run: fanOut,
		rows: []row{{figure: "rate", title: "delivered", unit: rate, goal: timesOrMore(3), chart: "Fan-out rate"}},
	},
	{
		name: "latency", title: "1,000 QoS 1 messages a second", run: latency,
		rows: []row{
			{figure: "p50", title: "median latency", unit: seconds},
			{figure: "p99", title: "p99 latency", unit: seconds, goal: timesOrLess(2), chart: "Latency, p99"},
		},
	},
	{
		name: "slow-disk", title: "QoS 1 to an offline session, syncs slowed by 10 ms, 16 × 32 in flight", run: toSlowDisk(16, 32), limpetOnly: true,
		rows: []row{{figure: "rate", title: "messages", unit: rate, goal: limit(16*32, slowSync)}, generatorRow},
	},
	{
		name: "slow-disk-lockstep", title: "QoS 1 to an offline session, syncs slowed by 10 ms, 1 in flight", run: toSlowDisk(1, 1), limpetOnly: true,
		rows: []row{{figure: "rate", title: "messages", unit: rate, goal: limit(1, slowSync)}},
	},
	{
		name: "bridge", title: "Bridge backlog over a 300 ms round trip, 512 in flight", run: bridgeDrain, limpetOnly: true, long: true,
		rows: []row{{figure: "rate", title: "messages", unit: rate, goal: limit(window, roundTrip)}},
	},
	{
		name: "idle", title: "At rest, then 10,000 idle clients with a subscription each", run: idleClients,
		rows: []row{
			{figure: "rest", title: "memory at rest", unit: memory, goal: timesOrLess(1.25), chart: "Memory at rest"},
			{figure: "private", title: "of that, not pages of files", unit: memory},
			{figure: "client", title: "memory per client", unit: memory, goal: timesOrLess(1), chart: "Memory per idle client"},
		},
	},
	{
		name: "tls", title: "1,000 idle TLS clients", run: idleTLSClients, long: true,
		rows: []row{
			{figure: "client", title: "memory per client", unit: memory},
			{figure: "cpu", title: "CPU per connection", unit: seconds},
		},
	},
	{
		name: "backlog", title: "1 million queued: fill, restart, drain", run: backlog(million),
		rows: []row{
			{figure: "memory", title: "peak memory", unit: memory, goal: under(20 * mebibyte), chart: "1 million queued: memory"},
			{figure: "disk", title: "disk", unit: memory, goal: fractionOrLess(5), chart: "1 million queued: disk"},
			{figure: "fill", title: "fill, 16 × 32 in flight", unit: rate},
			{figure: "start", title: "start until the first CONNACK", unit: seconds, goal: fractionOrLess(8), chart: "1 million queued: start"},
			{figure: "drain", title: "drain", unit: seconds, goal: fractionOrLess(5), chart: "1 million queued: drain"},
			{figure: "generator", title: "load generator's CPU in the drain", unit: seconds},
		},
	},
	{
		name: "backlog-power-cut", title: "1 million queued, power cut (Mosquitto: clean stop)", run: backlogThroughPowerCut, limpetOnly: true, long: true,
		rows: []row{
			{figure: "start", title: "start until the first CONNACK", unit: seconds, goal: fractionOrLess(8), against: sampleKey{"backlog", "start", mosquitto}},
		},
	},
	{
		name: "backlog-10x", title: "10 million queued, against Limpet with 1 million", run: backlog(10 * million), limpetOnly: true, long: true,
		rows: []row{
			{figure: "memory", title: "peak memory", unit: memory, goal: atMostMore(4 * mebibyte), against: sampleKey{"backlog", "memory", limpet}},
			{figure: "cpu", title: "CPU per message", unit: seconds, goal: timesOrLess(3), against: sampleKey{"backlog", "cpu", limpet}},
			{figure: "start", title: "start until the first CONNACK", unit: seconds, against: sampleKey{"backlog", "start", limpet}},
		},
	},
	{
		name: "wear-offline", title: "20 sensors at 1/s, consumer offline (Mosquitto saving each change)", run: wearWithConsumerOffline, long: true,
		rows: []row{
			{figure: "message", title: "written per message", unit: deviceBytes, goal: under(5000), chart: "Wear per message, both saving"},
			{figure: "day", title: "written per day at that rate", unit: deviceBytes},
		},
	},
	{name: "wear-online", title: "20 sensors at 1/s, consumer online", run: wearWithConsumerOnline, limpetOnly: true, long: true, rows: noWearRows},
	{name: "wear-uplink", title: "20 sensors at 1/s, uplink with a 100 ms round trip", run: wearWithUplink, limpetOnly: true, long: true, rows: noWearRows},
	{
		name: "wear-idle", title: "Idle with a backlog", run: wearWhenIdle, limpetOnly: true, long: true,
		rows: []row{
			{figure: "bytes", title: "written", unit: deviceBytes, goal: none()},
			{figure: "cpu", title: "CPU per second", unit: seconds},
		},
	},
	{name: "grow-sessions", title: "2,000 and 20,000 sessions", run: growth(2000, manySessions), limpetOnly: true, long: true, rows: growthRows},
	{name: "grow-subscriptions", title: "10,000 and 100,000 subscriptions", run: growth(10_000, manyFilters(exactFilter)), limpetOnly: true, long: true, rows: growthRows},
	{name: "grow-wildcards", title: "10,000 and 100,000 wildcard filters", run: growth(10_000, manyFilters(wildcardFilter)), limpetOnly: true, long: true, rows: growthRows},
	{name: "grow-retained", title: "10,000 and 100,000 retained values", run: growth(10_000, manyRetained), limpetOnly: true, long: true, rows: growthRows},
}
