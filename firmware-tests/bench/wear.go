package main

import (
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	sensors      = 20 // each sends one reading a second
	wearSeconds  = 10
	wearDiskSize = 256 << 20
)

func (t *trial) sensorTraffic() load.Traffic {
	return load.Traffic{Publishers: sensors, QoS: 1, Window: 32, Rate: sensors, Count: t.scaled(wearSeconds * sensors)}
}

// written is the bytes that reach the device because of work: what the broker
// puts off until afterwards counts, and what it had put off before does not.
func (t *trial) written(disk *rig.Disk, work func()) float64 {
	t.rest()
	before := disk.Written()
	work()
	t.rest()
	return float64(disk.Written() - before)
}

func (t *trial) recordWear(bytes float64, messages int) {
	t.record("message", bytes/float64(messages))
	t.record("day", bytes/float64(messages)*sensors*24*60*60)
}

func wearWithConsumerOffline(t *trial) {
	disk := rig.NewDisk(t, wearDiskSize)
	b := t.start(setup{disk: disk, saveEachChange: true})
	b.subscribeAndLeave()
	traffic := t.sensorTraffic()
	bytes := t.written(disk, func() { b.publish(traffic) })
	b.drain(traffic, traffic.Count)
	t.recordWear(bytes, traffic.Count)
}

func wearWithConsumerOnline(t *trial) {
	disk := rig.NewDisk(t, wearDiskSize)
	b := t.start(setup{disk: disk})
	b.wearWhileDelivering(disk, t.subscribe(b.addr, consumer, 1))
}

func wearWithUplink(t *trial) {
	disk := rig.NewDisk(t, wearDiskSize)
	cloud := t.startCloud()
	link := rig.NewProxy(t, cloud.Addr)
	link.SetRoundTrip(100 * time.Millisecond)
	b := t.start(setup{disk: disk, uplink: link.Addr})
	rig.Eventually(t, "the bridge to connect", func() bool { return link.Traffic().Down > 0 })
	b.wearWhileDelivering(disk, t.subscribe(cloud.Addr, consumer, 1))
}

func (b *broker) wearWhileDelivering(disk *rig.Disk, subscriber *load.Conn) {
	// The run closes its copy of the socket. This one keeps the consumer online,
	// because a persistent session's leaving is a write that no message caused.
	release, err := subscriber.Hold()
	rig.Check(b.t, err)
	defer release()
	traffic := b.t.sensorTraffic()
	b.t.recordWear(b.t.written(disk, func() { b.publish(traffic, subscriber) }), traffic.Count)
}

func wearWhenIdle(t *trial) {
	disk := rig.NewDisk(t, wearDiskSize)
	b := t.start(setup{disk: disk})
	b.subscribeAndLeave()
	traffic := backlogTraffic(1000)
	b.publish(traffic)
	t.record("bytes", t.written(disk, func() {
		cpu, idle := b.cpu(), t.scaledTime(wearSeconds*time.Second)
		time.Sleep(idle)
		t.record("cpu", (b.cpu()-cpu).Seconds()/idle.Seconds())
	}))
	b.drain(traffic, traffic.Count)
}
