package main

import (
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	sensors      = 20 // each sends one reading a second
	wearSeconds  = 30
	wearDiskSize = 256 << 20
)

func init() {
	perMessage := func(goals ...goal) []row {
		return []row{{figure: "message", title: "written per message", unit: deviceBytes, goals: goals}}
	}
	saving := []string{mosquitto, sqlite}
	register(wearSection,
		workload{
			name: "trickle", title: "5,000 readings queued one commit at a time", run: trickle, peers: saving, untimed: true,
			rows: []row{
				{figure: "disk", title: "disk per reading", unit: deviceBytes, goals: []goal{under(50)}, chart: "Trickle: disk per reading"},
				{figure: "commit", title: "written per commit", unit: deviceBytes, goals: []goal{under(5500)}},
			},
		},
		workload{
			name: "wear-offline", title: "20 sensors at 1/s, consumer offline (Mosquitto saving each change)", run: wearWithConsumerOffline, peers: saving, untimed: true,
			rows: []row{
				{figure: "message", title: "written per message", unit: deviceBytes, goals: []goal{under(1300)}, chart: "Wear per message, both saving"},
				{figure: "day", title: "written per day at that rate", unit: deviceBytes, aside: true},
			},
		},
		workload{name: "wear-retained", title: "20 sensors at 1/s, retained", run: wearWithRetained, untimed: true, rows: perMessage(fractionOrLess(3, ofBaseline))},
		workload{name: "wear-serial", title: "A serial port at 1/s, uplink down", run: wearWithSerialPort, untimed: true, rows: perMessage(fractionOrLess(3, ofBaseline))},
		workload{name: "wear-online", title: "20 sensors at 1/s, consumer online", run: wearWithConsumerOnline, untimed: true, rows: perMessage(none())},
		workload{name: "wear-uplink", title: "20 sensors at 1/s, uplink with a 100 ms round trip", run: wearWithUplink, untimed: true, rows: perMessage(none())},
		workload{
			name: "wear-idle", title: "Idle with a backlog", run: wearWhenIdle, untimed: true,
			rows: []row{
				{figure: "bytes", title: "written", unit: deviceBytes, goals: []goal{none()}},
				{figure: "cpu", title: "CPU per second", unit: seconds},
			},
		},
	)
}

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

// trickle takes the disk's use while the broker is stopped, before and after.
func trickle(t *trial) {
	disk := rig.NewDisk(t, wearDiskSize)
	b := t.start(setup{disk: disk, noDelay: true})
	b.subscribeAndLeave()
	b.Stop()
	empty := b.diskUse()
	b.startAgain()
	traffic := load.Traffic{Publishers: 1, QoS: 1, Window: 1, Count: t.scaled(5000)}
	written := t.written(disk, func() { b.publish(traffic) })
	b.Stop()
	t.record("disk", (b.diskUse()-empty)/float64(traffic.Count))
	if b.gateway != nil { // The peers acknowledge without a commit.
		t.record("commit", written/float64(traffic.Count))
	}
	b.startAgain()
	b.drain(traffic, traffic.Count)
}

func wearWithRetained(t *trial) {
	disk := rig.NewDisk(t, wearDiskSize)
	b := t.start(setup{disk: disk})
	traffic := t.sensorTraffic()
	traffic.Retain = true
	t.recordWear(t.written(disk, func() { b.publish(traffic) }), traffic.Count)
}

func wearWithSerialPort(t *trial) {
	disk := rig.NewDisk(t, wearDiskSize)
	cloud := t.startCloud()
	archive := t.connect(cloud.Addr, consumer)
	rig.Check(t, archive.Subscribe(1, "sensors/port"))
	link := rig.NewProxy(t, cloud.Addr)
	link.Cut()
	device := rig.NewSerialDevice(t)
	port := fmt.Sprintf("[[serial]]\nname = \"port\"\nport = %q\nformat = \"json\"\ntopic = \"sensors/port\"\n", device.Path)
	b := t.start(setup{disk: disk, uplink: link.Addr, config: port})
	rig.Eventually(t, "the port to open", func() bool { return b.gateway.Metric(`limpet_serial_up{port="port"}`) == 1 })
	count := t.scaled(wearSeconds)
	t.recordWear(t.written(disk, func() {
		for n := range count {
			time.Sleep(time.Second)
			device.Send(string(load.Reading(n)) + "\n")
		}
	}), count)
	link.Restore()
	for range count {
		_, _, err := archive.Next()
		rig.Check(t, err)
	}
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
