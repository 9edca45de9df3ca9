package main

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func init() {
	loopRows := []row{{figure: "share", title: "of its rate, at the worst T", unit: portion, goals: []goal{atLeast(0.75)}}}
	register(pacingSection,
		workload{name: "loop", title: "Publish, wait, sleep T, for T from 10 ms to 10 s; consumer away", run: sleepyLoops(false), long: true, rows: loopRows},
		workload{name: "loop-retained", title: "The same, retained, with no subscriber", run: sleepyLoops(true), long: true, rows: loopRows},
		workload{
			name: "mixed", title: "One publisher with 1 to 100 in flight; 10% to 90% of its messages stored", run: mixedTopics, long: true,
			rows: []row{{figure: "share", title: "of the rate with all stored, at worst", unit: portion, goals: []goal{atLeast(0.5)}}},
		},
		workload{
			name: "checkpoint", title: "A ping-pong during checkpoints of 10,000 sessions with 10 subscriptions each", run: checkpointPause, long: true,
			rows: []row{{figure: "pause", title: "longest round trip", unit: seconds, goals: []goal{under(0.020)}}},
		},
	)
}

// sleepyLoops gives each device a broker of its own, so that none rides on
// another's commits. They run side by side, as all but sleep.
func sleepyLoops(retain bool) func(*trial) {
	const ms = time.Millisecond
	sleeps := []time.Duration{10 * ms, 30 * ms, 60 * ms, 120 * ms, 250 * ms, 500 * ms, 1000 * ms, 3000 * ms, 10_000 * ms}
	return func(t *trial) {
		devices := make([]*load.Conn, len(sleeps))
		for i := range devices {
			b := t.start(setup{})
			if !retain {
				b.subscribeAndLeave()
			}
			devices[i] = t.connect(b.addr, load.Session{ID: "device"})
		}
		shares := make([]float64, len(sleeps))
		t.together(len(sleeps), func(i int) (err error) {
			shares[i], err = sleepyLoop(devices[i], retain, sleeps[i], t.scaledTime(10*time.Second))
			return err
		})
		for i, sleep := range sleeps {
			t.remark(sleep.String(), shares[i])
		}
		t.record("share", slices.Min(shares))
	}
}

// sleepyLoop returns the share of its time that a device did not spend waiting.
func sleepyLoop(device *load.Conn, retain bool, sleep, duration time.Duration) (float64, error) {
	var slept, waited time.Duration
	for n := 0; ; n++ {
		start := time.Now()
		if err := device.Send("sensors/loop", load.Reading(n), retain); err != nil {
			return 0, err
		}
		waited += time.Since(start)
		slept += sleep
		if slept > duration {
			return slept.Seconds() / (slept + waited).Seconds(), nil
		}
		time.Sleep(sleep)
	}
}

func mixedTopics(t *trial) {
	worst := math.Inf(1)
	for _, inFlight := range []int{1, 4, 20, 100} {
		allStored := t.mixedRate(inFlight, 10)
		for _, tenths := range []int{1, 5, 9} {
			share := t.mixedRate(inFlight, tenths) / allStored
			t.remark(fmt.Sprintf("%d@%d0%%", inFlight, tenths), share)
			worst = min(worst, share)
		}
	}
	t.record("share", worst)
}

// mixedRate has so many of each ten messages stored, and the rest wanted by nobody.
func (t *trial) mixedRate(inFlight, tenths int) float64 {
	traffic := load.Traffic{Publishers: 1, QoS: 1, Window: inFlight, Duration: t.scaledTime(sprint / 4)}
	traffic.Topic = func(dst []byte, n int) []byte {
		if n%10 < tenths {
			return append(dst, "sensors/stored"...)
		}
		return append(dst, "nobody/wants"...)
	}
	b := t.start(setup{})
	defer b.Kill()
	b.subscribeAndLeave()
	outcome := b.publish(traffic)
	stored := outcome.Published/10*tenths + min(outcome.Published%10, tenths)
	_, err := t.connect(b.addr, consumer).Receive(traffic, stored)
	rig.Check(t, err)
	return perSecond(outcome.Published, outcome.Elapsed)
}

// checkpointPause lets a steady stream for an offline session bring checkpoints about.
func checkpointPause(t *trial) {
	const checkpoints = "limpet_storage_checkpoints_total"
	b := t.start(setup{})
	b.visitSessions(t.scaled(10_000), func(conn *load.Conn, n int) error {
		filters := make([]string, 10)
		for i := range filters {
			filters[i] = fmt.Sprintf("devices/%d/command/%d", n, i)
		}
		return conn.Subscribe(1, filters...)
	})
	b.subscribeAndLeave()
	player := t.connect(b.addr, load.Session{ID: "player"})
	rig.Check(t, player.Subscribe(0, "ball"))
	traffic := backlogTraffic(20_000)
	traffic.Rate = 100_000

	var longest time.Duration
	deadline := time.Now().Add(rig.Patience)
	for wanted := b.gateway.Metric(checkpoints) + 2; b.gateway.Metric(checkpoints) < wanted; {
		if time.Now().After(deadline) {
			t.Fatalf("two checkpoints did not come in %s", rig.Patience)
		}
		longest = max(longest, t.longestEcho(player, func() { b.publish(traffic) }))
	}
	t.record("pause", longest.Seconds())
}

// longestEcho keeps a message going to and fro during work.
func (t *trial) longestEcho(player *load.Conn, work func()) time.Duration {
	var over atomic.Bool
	defer over.Store(true)
	var err error
	var playing sync.WaitGroup
	var worst time.Duration
	playing.Go(func() {
		for err == nil && !over.Load() {
			start := time.Now()
			err = player.Echo("ball")
			worst = max(worst, time.Since(start))
			time.Sleep(time.Millisecond)
		}
	})
	work()
	over.Store(true)
	playing.Wait()
	rig.Check(t, err)
	return worst
}
