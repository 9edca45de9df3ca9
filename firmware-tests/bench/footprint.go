package main

import (
	"crypto/tls"
	"fmt"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const million = 1_000_000

func idleClients(t *trial) { t.start(setup{}).holdClients(t.scaled(10_000), nil) }

func idleTLSClients(t *trial) {
	ca := rig.NewCA(t)
	cert := ca.Issue("gateway")
	config := ca.ClientConfig()
	config.CurvePreferences = []tls.CurveID{tls.X25519} // Both brokers then do the same sums.
	t.start(setup{cert: &cert, noDelay: true}).holdClients(t.scaled(1000), config)
}

func (b *broker) holdClients(count int, config *tls.Config) {
	t := b.t
	t.needFiles(count)
	t.rest()
	atRest, cpu := b.resident(), b.cpu()
	t.record("private", b.memory("RssAnon"))
	for i := range count {
		conn := t.connect(b.addr, load.Session{ID: fmt.Sprint("device-", i), TLS: config})
		rig.Check(t, conn.Subscribe(1, fmt.Sprintf("devices/%d/command", i)))
	}
	t.record("cpu", (b.cpu()-cpu).Seconds()/float64(count))
	t.rest()
	t.record("rest", atRest)
	t.record("client", (b.resident()-atRest)/float64(count))
}

func backlogTraffic(count int) load.Traffic {
	return load.Traffic{Publishers: 16, QoS: 1, Window: 32, Count: count}
}

// backlog fills an offline session, restarts the broker, and drains the session.
func backlog(count int) func(*trial) {
	return func(t *trial) {
		traffic := backlogTraffic(t.scaled(count))
		b := t.start(setup{})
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
