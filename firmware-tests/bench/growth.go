package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func init() {
	rows := []row{
		{figure: "cpu", title: "CPU for each, at the larger size", unit: seconds},
		{figure: "growth", title: "that against the smaller size", unit: factor, goals: []goal{under(3)}, aside: true},
	}
	register(growthSection,
		workload{name: "grow-sessions", title: "2,000 and 20,000 sessions", run: growth(2000, manySessions), long: true, rows: rows},
		workload{name: "grow-subscriptions", title: "10,000 and 100,000 subscriptions", run: growth(10_000, manyFilters(exactFilter)), long: true, rows: rows},
		workload{name: "grow-wildcards", title: "10,000 and 100,000 wildcard filters", run: growth(10_000, manyFilters(wildcardFilter)), long: true, rows: rows},
		workload{name: "grow-retained", title: "10,000 and 100,000 retained values", run: growth(10_000, manyRetained), long: true, rows: rows},
	)
}

// growth does a job with count items and with ten times as many, and records
// the broker's CPU time for each item. A quadratic cost would rise tenfold.
func growth(count int, job func(b *broker, count int) time.Duration) func(*trial) {
	return func(t *trial) {
		cost := func(count int) float64 {
			b := t.start(setup{})
			idle := b.cpu()
			used := job(b, count) - idle
			b.Kill()
			return used.Seconds() / float64(count)
		}
		small, large := cost(t.scaled(count)), cost(10*t.scaled(count))
		t.record("cpu", large)
		t.record("growth", large/small)
	}
}

// oneEach is a message for each of count devices.
func oneEach(count int) load.Traffic {
	traffic := backlogTraffic(count)
	traffic.Topic = func(dst []byte, n int) []byte {
		return append(strconv.AppendInt(append(dst, "devices/"...), int64(n), 10), "/command"...)
	}
	return traffic
}

func exactFilter(n int) string { return fmt.Sprintf("devices/%d/command", n) }

func wildcardFilter(n int) string {
	return fmt.Sprintf([]string{"devices/%d/+", "+/%d/command", "devices/%d/#", "+/%d/#"}[n%4], n)
}

// restart returns the CPU time of the process that it stops.
func (b *broker) restart() time.Duration {
	used := b.cpu()
	b.Stop()
	b.startAgain()
	return used
}

// manySessions creates sessions, queues a message for each, restarts, and resumes them.
func manySessions(b *broker, count int) time.Duration {
	b.visitSessions(count, func(conn *load.Conn, n int) error { return conn.Subscribe(1, exactFilter(n)) })
	b.publish(oneEach(count))
	used := b.restart()
	b.visitSessions(count, func(conn *load.Conn, n int) error {
		got, err := conn.Receive(oneEach(count), 1)
		if err == nil && got[0] != n {
			err = fmt.Errorf("device %d got the message for device %d", n, got[0])
		}
		return err
	})
	return used + b.cpu()
}

func (b *broker) visitSessions(count int, visit func(conn *load.Conn, n int) error) {
	const visitors = 200
	b.t.together(visitors, func(first int) error {
		for n := first; n < count; n += visitors {
			conn, err := load.Connect(b.addr, load.Session{ID: fmt.Sprint("device-", n), Persistent: true})
			if err != nil {
				return err
			}
			err = visit(conn, n)
			conn.Close()
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// manyFilters subscribes one session to them all, restarts, and sends a message through each.
func manyFilters(filter func(n int) string) func(*broker, int) time.Duration {
	return func(b *broker, count int) time.Duration {
		filters := make([]string, count)
		for n := range filters {
			filters[n] = filter(n)
		}
		conn := b.t.connect(b.addr, consumer)
		for batch := range slices.Chunk(filters, 500) {
			rig.Check(b.t, conn.Subscribe(1, batch...))
		}
		used := b.restart()
		b.publish(oneEach(count), b.t.connect(b.addr, consumer))
		return used + b.cpu()
	}
}

// manyRetained stores values, restarts, and reads them all back.
func manyRetained(b *broker, count int) time.Duration {
	traffic := oneEach(count)
	traffic.Retain = true
	b.publish(traffic)
	used := b.restart()
	conn := b.t.connect(b.addr, load.Session{ID: "dashboard"})
	rig.Check(b.t, conn.Subscribe(1, "devices/#"))
	_, err := conn.Receive(traffic, count)
	rig.Check(b.t, err)
	return used + b.cpu()
}
