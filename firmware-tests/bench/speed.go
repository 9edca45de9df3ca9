package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	sprint    = 2 * time.Second // how long publishers keep going
	slowSync  = 10 * time.Millisecond
	roundTrip = 300 * time.Millisecond
)

func init() {
	generatorRow := row{figure: "generator", title: "load generator's CPU per message", unit: seconds, aside: true}
	rateAndCPU := []row{{figure: "rate", title: "messages", unit: rate}, {figure: "cpu", title: "CPU per message", unit: seconds}}
	inMemory := []string{mosquitto, flashMQ}
	register(speedSection,
		workload{
			name: "qos1", title: "QoS 1, 16 publishers with 32 in flight each, online persistent subscriber", run: toOnlineConsumer(1, 16, 32), peers: allPeers,
			rows: []row{
				{figure: "rate", title: "messages", unit: rate, goals: []goal{timesOrMore(10, ofMosquitto), timesOrMore(1.4, ofFlashMQ)}, chart: "QoS 1 rate"},
				{figure: "cpu", title: "CPU per message", unit: seconds, goals: []goal{fractionOrLess(8, ofMosquitto)}, chart: "QoS 1 CPU per message"},
				{figure: "memory", title: "peak memory", unit: memory, goals: []goal{under(24 * mebibyte)}},
				{figure: "written", title: "written per message", unit: deviceBytes},
				generatorRow,
			},
		},
		workload{name: "qos1-tls", title: "The same over TLS", run: overTLS, peers: inMemory, rows: rateAndCPU},
		workload{name: "qos2", title: "The same at QoS 2, without TLS (only Limpet syncs)", run: toOnlineConsumer(2, 16, 32), peers: inMemory, rows: rateAndCPU},
		workload{
			name: "lockstep", title: "QoS 1, 64 publishers with 1 in flight each, online persistent subscriber", run: toOnlineConsumer(1, 64, 1), peers: inMemory,
			rows: []row{
				{figure: "rate", title: "messages", unit: rate, goals: []goal{timesOrMore(1.3, ofMosquitto), timesOrMore(1.1, ofFlashMQ)}, chart: "QoS 1 rate, one in flight"},
			},
		},
		workload{
			name: "qos0", title: "QoS 0, 16 publishers flat out, one subscriber", run: flatOut, peers: inMemory,
			rows: []row{
				{figure: "rate", title: "delivered", unit: rate, goals: []goal{timesOrMore(8, ofMosquitto)}, chart: "QoS 0 rate"},
				{figure: "dropped", title: "dropped", unit: share},
				{figure: "memory", title: "peak memory", unit: memory, goals: []goal{under(24 * mebibyte)}},
				{figure: "after", title: "memory after a rest", unit: memory},
			},
		},
		workload{
			name: "fanout", title: "QoS 0, one publisher to 500 subscribers", run: fanOut, peers: inMemory,
			rows: []row{{figure: "rate", title: "delivered", unit: rate, goals: []goal{timesOrMore(3, ofMosquitto)}, chart: "Fan-out rate"}},
		},
		workload{
			name: "latency", title: "1,000 QoS 1 messages a second", run: latency, peers: inMemory,
			rows: []row{
				{figure: "p50", title: "median latency", unit: seconds},
				{figure: "p99", title: "p99 latency", unit: seconds, goals: []goal{timesOrLess(2, ofMosquitto)}, chart: "Latency, p99"},
			},
		},
		workload{
			name: "slow-disk", title: "QoS 1 to an offline session, syncs slowed by 10 ms, 16 × 32 in flight", run: toSlowDisk(16, 32),
			rows: []row{
				{figure: "rate", title: "messages", unit: rate, goals: []goal{
					either(atLeast(0.85*perSecond(16*32, slowSync)), timesOrMore(0.95, sampleKey{figure: "allowed"})),
				}},
				{figure: "allowed", title: "one window for each sync, as measured", unit: rate, aside: true},
				generatorRow,
			},
		},
		workload{
			name: "slow-disk-lockstep", title: "The same with 1 in flight", run: toSlowDisk(1, 1),
			rows: []row{{figure: "rate", title: "messages", unit: rate, goals: []goal{nearLimit(1, slowSync)}}},
		},
	)
	register(uplinkSection, workload{
		name: "bridge", title: "Bridge backlog over a 300 ms round trip, 512 in flight", run: bridgeDrain, long: true,
		rows: []row{{figure: "rate", title: "messages", unit: rate, goals: []goal{nearLimit(window, roundTrip)}}},
	})
}

// nearLimit asks for most of what so many messages in flight allow, if each waits that long.
func nearLimit(inFlight int, wait time.Duration) goal {
	return atLeast(0.8 * perSecond(inFlight, wait))
}

func perSecond(count int, d time.Duration) float64 { return float64(count) / d.Seconds() }

// throughput records deliveries a second, until the last one has arrived, and their cost.
func (b *broker) throughput(traffic load.Traffic, subscribers ...*load.Conn) {
	t := b.t
	traffic.Duration = t.scaledTime(sprint)
	brokerCPU, ownCPU, written := b.cpu(), t.ownCPU(), b.written()
	outcome := b.publish(traffic, subscribers...)
	delivered := float64(outcome.Delivered)
	t.record("rate", perSecond(outcome.Delivered, outcome.Elapsed))
	t.record("cpu", (b.cpu()-brokerCPU).Seconds()/delivered)
	t.record("generator", (t.ownCPU()-ownCPU).Seconds()/delivered)
	t.record("written", (b.written()-written)/delivered)
	t.record("memory", b.peak())
	t.record("dropped", 1-delivered/float64(outcome.Published)/float64(len(subscribers)))
}

func toOnlineConsumer(qos byte, publishers, inFlight int) func(*trial) {
	return func(t *trial) {
		b := t.start(setup{})
		b.throughput(load.Traffic{Publishers: publishers, QoS: qos, Window: inFlight}, t.subscribe(b.addr, consumer, qos))
	}
}

func overTLS(t *trial) {
	cert, config := t.certify()
	b := t.start(setup{cert: cert})
	secure := consumer
	secure.TLS = config
	b.throughput(load.Traffic{Publishers: 16, QoS: 1, Window: 32, TLS: config}, t.subscribe(b.addr, secure, 1))
}

func flatOut(t *trial) {
	b := t.start(setup{})
	b.throughput(load.Traffic{Publishers: 16}, t.subscribe(b.addr, load.Session{ID: "consumer"}, 0))
	if t.turn == 0 {
		t.rest()
		t.record("after", b.resident())
	}
}

// fanOut keeps the publisher a little ahead of the subscribers. Flat out, it
// would measure how fast a broker can drop messages or run out of memory.
func fanOut(t *trial) {
	subscribers := make([]*load.Conn, t.scaled(500))
	t.needFiles(len(subscribers))
	b := t.start(setup{})
	for i := range subscribers {
		subscribers[i] = t.subscribe(b.addr, load.Session{ID: fmt.Sprint("display-", i)}, 0)
	}
	b.throughput(load.Traffic{Publishers: 1, Lead: 128}, subscribers...)
}

func latency(t *trial) {
	b := t.start(setup{noDelay: true})
	traffic := load.Traffic{Publishers: 1, QoS: 1, Window: window, Rate: 1000, Duration: t.scaledTime(sprint), MeasureLatency: true}
	sorted := b.publish(traffic, t.subscribe(b.addr, consumer, 1)).Latencies
	slices.Sort(sorted)
	t.record("p50", sorted[len(sorted)/2].Seconds())
	t.record("p99", sorted[len(sorted)*99/100].Seconds())
}

func toSlowDisk(publishers, inFlight int) func(*trial) {
	return func(t *trial) {
		b := t.start(setup{syncDelay: slowSync})
		b.subscribeAndLeave()
		traffic := load.Traffic{Publishers: publishers, QoS: 1, Window: inFlight, Duration: t.scaledTime(sprint)}
		ownCPU := t.ownCPU()
		outcome := b.publish(traffic)
		t.record("generator", (t.ownCPU()-ownCPU).Seconds()/float64(outcome.Published))
		const syncs = "limpet_storage_sync_seconds"
		t.record("allowed", float64(publishers*inFlight)*b.gateway.Metric(syncs+"_count")/b.gateway.Metric(syncs+"_sum"))
		b.drain(traffic, outcome.Published)
		t.record("rate", perSecond(outcome.Published, outcome.Elapsed))
	}
}

func (t *trial) startCloud() *rig.Mosquitto {
	return rig.StartMosquitto(t, fmt.Sprintf("max_inflight_messages %d\nset_tcp_nodelay true", window))
}

func bridgeDrain(t *trial) {
	cloud := t.startCloud()
	archive := t.subscribe(cloud.Addr, consumer, 1)
	link := rig.NewProxy(t, cloud.Addr)
	link.SetRoundTrip(roundTrip)
	link.Cut()
	b := t.start(setup{uplink: link.Addr})
	traffic := backlogTraffic(t.scaled(20 * window))
	b.publish(traffic)

	link.Restore()
	outcome, err := load.Drain(archive, traffic, traffic.Count)
	rig.Check(t, err)
	// From the first message leaving until the last acknowledgement is back.
	t.record("rate", perSecond(traffic.Count, outcome.Elapsed-outcome.FirstDelivery+roundTrip))
}
