//go:build !race

package core

import "testing"

func TestLiveTrafficAllocatesNothing(t *testing.T) {
	for _, qos := range []byte{0, 1} {
		m, packets := newTreadmill(t), publishes(qos)
		sensor, first, second := m.connect("sensor", "none"), m.connect("first", "sensors/+"), m.connect("second", "#")
		allocations := testing.AllocsPerRun(20, func() {
			sensor.answers = append(sensor.answers, packets...)
			m.turns(3)
		})
		if sent := 21 * batch; allocations > 0 || first.messages != sent || second.messages != sent || sensor.receipts != sent*int(qos) {
			t.Errorf("QoS %d: %v allocations for each batch; %d and %d delivered, %d acknowledged",
				qos, allocations, first.messages, second.messages, sensor.receipts)
		}
	}
}

// Each commit and each read allocates a little, but not each message.
func TestBacklogAllocatesNothingPerMessage(t *testing.T) {
	m, packets := newTreadmill(t), publishes(1)
	sensor := m.connect("sensor", "none")
	m.connect("historian", "#").conn.Lost(nil)
	fill := testing.AllocsPerRun(100, func() {
		sensor.answers = append(sensor.answers, packets...)
		for want := sensor.receipts + batch; sensor.receipts < want; {
			m.turns(1)
		}
	})
	historian := m.connect("historian", "#")
	drain := testing.AllocsPerRun(50, func() {
		for want := historian.messages + batch; historian.messages < want; {
			m.turns(1)
		}
	})
	if fill > batch/20 || drain > batch/20 {
		t.Errorf("%d messages took %v allocations to store and %v to deliver", batch, fill, drain)
	}
}

// BenchmarkLiveTraffic is the core's share of a QoS 1 message, for profiling.
func BenchmarkLiveTraffic(b *testing.B) {
	m, packets := newTreadmill(b), publishes(1)
	sensor := m.connect("sensor", "none")
	m.connect("consumer", "sensors/#")
	for b.Loop() {
		sensor.answers = append(sensor.answers, packets...)
		m.turns(2)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(sensor.receipts), "ns/message")
}
