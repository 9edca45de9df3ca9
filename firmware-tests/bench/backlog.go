package main

import (
	"runtime"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const million = 1_000_000

func init() {
	ofMillion, ofMosquittoMillion := sampleKey{work: "backlog"}, sampleKey{work: "backlog", broker: mosquitto}
	register(backlogSection,
		workload{
			name: "offline", title: "QoS 1 to an offline session, 16 × 32 in flight, 64,000 messages (only Limpet syncs)", run: shortOutage, peers: allPeers,
			rows: []row{{figure: "rate", title: "messages", unit: rate, goals: []goal{timesOrMore(1.1, ofFlashMQ)}}},
		},
		workload{
			name: "backlog", title: "1 million queued: fill, restart, drain", run: backlog(million, setup{}), peers: []string{mosquitto},
			rows: []row{
				{figure: "memory", title: "peak memory", unit: memory, goals: []goal{under(20 * mebibyte)}, chart: "1 million queued: memory"},
				{figure: "disk", title: "disk", unit: memory, goals: []goal{fractionOrLess(5, ofMosquitto)}, chart: "1 million queued: disk"},
				{figure: "fill", title: "fill, 16 × 32 in flight", unit: rate},
				{figure: "start", title: "start until the first CONNACK", unit: seconds, goals: []goal{fractionOrLess(8, ofMosquitto)}, chart: "1 million queued: start"},
				{figure: "drain", title: "drain", unit: seconds, goals: []goal{fractionOrLess(5, ofMosquitto)}, chart: "1 million queued: drain"},
				{figure: "generator", title: "load generator's CPU in the drain", unit: seconds, aside: true},
			},
		},
		workload{
			name: "backlog-32bit", title: "1 million queued, Limpet's 32-bit build", run: backlog32, isNew: true,
			rows: []row{{figure: "drain", title: "drain", unit: seconds, goals: []goal{fractionOrLess(2, ofMosquittoMillion)}}},
		},
		workload{
			name: "backlog-power-cut", title: "1 million queued, then a power cut", run: backlogThroughPowerCut, long: true,
			rows: []row{{figure: "start", title: "start until the first CONNACK", unit: seconds, goals: []goal{fractionOrLess(8, ofMosquittoMillion)}}},
		},
		workload{
			name: "backlog-10x", title: "10 million queued", run: backlog(10*million, setup{}), long: true,
			rows: []row{
				{figure: "memory", title: "peak memory", unit: memory, goals: []goal{atMostMore(4*mebibyte, ofMillion)}},
				{figure: "cpu", title: "CPU per message", unit: seconds, goals: []goal{timesOrLess(3, ofMillion)}},
				{figure: "start", title: "start until the first CONNACK", unit: seconds},
			},
		},
	)
}

func backlogTraffic(count int) load.Traffic {
	return load.Traffic{Publishers: 16, QoS: 1, Window: 32, Count: count}
}

// shortOutage queues as many messages as FlashMQ holds for a session.
func shortOutage(t *trial) {
	traffic := backlogTraffic(t.scaled(64_000))
	b := t.start(setup{})
	b.subscribeAndLeave()
	t.record("rate", perSecond(traffic.Count, b.publish(traffic).Elapsed))
	b.drain(traffic, traffic.Count)
}

func backlog32(t *trial) {
	if runtime.GOARCH != "amd64" {
		t.Skipf("it needs x86-64; on ARM, give -limpet an armv7 binary")
	}
	backlog(million, setup{bits32: true})(t)
}

// backlog fills an offline session, restarts the broker, and drains the session.
func backlog(count int, s setup) func(*trial) {
	return func(t *trial) {
		traffic := backlogTraffic(t.scaled(count))
		b := t.start(s)
		b.subscribeAndLeave()
		t.record("fill", perSecond(traffic.Count, b.publish(traffic).Elapsed))
		cpu := b.cpu()

		var peak float64
		for range 3 {
			peak = max(peak, b.peak())
			b.Stop()
			t.record("disk", b.diskUse())
			t.record("start", b.startAgain().Seconds())
		}
		ownCPU := t.ownCPU()
		t.record("drain", b.drain(traffic, traffic.Count).Seconds())
		t.record("generator", (t.ownCPU() - ownCPU).Seconds())
		t.record("memory", max(peak, b.peak()))
		t.record("cpu", (cpu+b.cpu()).Seconds()/float64(traffic.Count))
	}
}

func backlogThroughPowerCut(t *trial) {
	traffic := backlogTraffic(t.scaled(million))
	disk := rig.NewDisk(t, 256<<20+400*int64(traffic.Count))
	b := t.start(setup{disk: disk})
	b.subscribeAndLeave()
	b.publish(traffic)
	disk.CutPower(b.Process)
	start := b.startAgain()
	b.drain(traffic, traffic.Count)
	t.record("start", start.Seconds())
}
