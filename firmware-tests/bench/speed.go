package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	sprint    = 3 * time.Second // how long publishers keep going
	slowSync  = 10 * time.Millisecond
	roundTrip = 300 * time.Millisecond
)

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

func toOnlineConsumer(publishers, inFlight int) func(*trial) {
	return func(t *trial) {
		b := t.start(setup{})
		b.throughput(load.Traffic{Publishers: publishers, QoS: 1, Window: inFlight}, t.subscribe(b.addr, consumer, 1))
	}
}

func flatOut(t *trial) {
	b := t.start(setup{})
	b.throughput(load.Traffic{Publishers: 16}, t.subscribe(b.addr, load.Session{ID: "consumer"}, 0))
	t.rest()
	t.record("after", b.resident())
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
