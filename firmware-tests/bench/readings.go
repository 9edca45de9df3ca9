package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	modbusDevices, modbusPoints = 50, 20
	modbusSeconds               = 30
)

func init() {
	register(readingsSection, workload{
		name: "modbus-tcp", title: "50 Modbus TCP devices of 20 points, each second, and one that hangs", run: pollModbusDevices, isNew: true, long: true,
		rows: []row{
			{figure: "cpu", title: "share of a core", unit: share, goals: []goal{under(0.05)}},
			{figure: "memory", title: "more memory than at rest", unit: memory, goals: []goal{under(4 * mebibyte)}},
			{figure: "floor", title: "of that, needed by one device at the same rate", unit: memory, aside: true},
			{figure: "polls", title: "polls made, of those due, at the worst address", unit: portion, goals: []goal{atLeast(0.96)}},
		},
	})
}

func modbusPort(name, addr string, interval time.Duration) string {
	var block strings.Builder
	fmt.Fprintf(&block, "[[serial]]\nname = %q\nport = \"tcp://%s\"\nformat = \"modbus\"\ntopic = \"sensors\"\n", name, addr)
	fmt.Fprintf(&block, "[[serial.device]]\nname = %q\ninterval = %q\npoint = [\n", name, interval)
	for i := range modbusPoints {
		fmt.Fprintf(&block, "{ name = \"value%d\", table = \"input\", address = %d, type = \"int16\", scale = 0.1, unit = \"V\" },\n", i, 2000+i)
	}
	return block.String() + "]\n"
}

// pollModbusDevices has a consumer take every reading, and compares the gateway with one that has no ports.
func pollModbusDevices(t *trial) {
	empty := t.start(setup{})
	t.rest()
	atRest := empty.resident()
	empty.Stop()

	// A Go program that has begun to collect garbage holds some megabytes, whatever it does.
	lone := t.start(setup{config: modbusPort("lone", rig.NewModbusServer(t).Addr, time.Second/modbusDevices)})
	time.Sleep(t.scaledTime(modbusSeconds / 3 * time.Second))
	t.record("floor", lone.resident()-atRest)
	lone.Stop()

	hung := rig.NewModbusServer(t)
	hung.Hung.Store(true)
	config, servers := modbusPort("hung", hung.Addr, time.Second), make([]*rig.ModbusServer, modbusDevices)
	for i := range servers {
		servers[i] = rig.NewModbusServer(t)
		servers[i].Drift.Store(1)
		config += modbusPort(fmt.Sprint("device", i), servers[i].Addr, time.Second)
	}
	b := t.start(setup{config: config})
	subscriber := t.connect(b.addr, consumer)
	rig.Check(t, subscriber.Subscribe(1, "sensors/+"))
	take := func(seconds int) {
		for range seconds * modbusDevices {
			_, _, err := subscriber.Next()
			rig.Check(t, err)
		}
	}
	take(t.scaled(modbusSeconds / 3))

	before := make([]int64, len(servers))
	for i, s := range servers {
		before[i] = s.Reads.Load()
	}
	start, cpu := time.Now(), b.cpu()
	take(t.scaled(modbusSeconds))
	elapsed := time.Since(start)
	t.record("cpu", (b.cpu()-cpu).Seconds()/elapsed.Seconds())
	t.record("memory", b.resident()-atRest)
	worst := 1.0
	for i, s := range servers {
		worst = min(worst, float64(s.Reads.Load()-before[i])/elapsed.Seconds())
	}
	t.record("polls", worst)
}
