package load

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
)

func TestReadingsAreVariedJSONOfOneSize(t *testing.T) {
	if len(tails()) != tailCount*tailBytes {
		t.Fatalf("readings are %g bytes, not %d", float64(len(tails()))/tailCount+float64(len(readingHead)), readingBytes)
	}
	temperatures := map[float64]bool{}
	for n := range 1000 {
		id := readingID{sensor: n, seq: n * 99_991}
		reading := appendReading(nil, id)
		var values struct{ Temperature float64 }
		if err := json.Unmarshal(reading, &values); err != nil {
			t.Fatalf("%s: %v", reading, err)
		}
		if got, err := checkReading(reading); got != id {
			t.Fatalf("%s was taken for %v (%v)", reading, got, err)
		}
		temperatures[values.Temperature] = true
	}
	if len(temperatures) < 500 {
		t.Errorf("only %d different temperatures", len(temperatures))
	}
}

// wire returns the first byte and body of the next message that p publishes.
func wire(p *publisher) (first byte, body []byte) {
	p.unsent = p.unsent[:0]
	p.publish(1)
	return p.unsent[0], p.unsent[3:]
}

func pair(qos byte) (*publisher, *subscriber) {
	r := newRun(Traffic{Publishers: 1, QoS: qos})
	return &publisher{run: r}, &subscriber{run: r, next: []int{0}}
}

func TestSubscriberNoticesLossAndDamage(t *testing.T) {
	p, s := pair(1)
	first, body := wire(p)
	for range 2 {
		if err := s.handle(first, body); err != nil || s.received != 1 {
			t.Errorf("a message and its repeat counted as %d (%v)", s.received, err)
		}
	}
	first, body = wire(p)
	for _, part := range []string{"climate", "device", "seq", "status"} {
		if s.handle(first, bytes.Replace(body, []byte(part), bytes.ToUpper([]byte(part)), 1)) == nil {
			t.Errorf("a change to %q passed", part)
		}
	}
	packetIDAt := len(body) - readingBytes - 2
	if s.handle(typePublish, slices.Concat(body[:packetIDAt], body[packetIDAt+2:])) == nil {
		t.Error("a delivery at a lower QoS passed")
	}
	if s.handle(wire(p)) == nil {
		t.Error("a gap at QoS 1 passed")
	}

	p, s = pair(2)
	first, body = wire(p)
	if err := s.handle(first, body); err != nil || s.handle(first, body) == nil {
		t.Errorf("a repeat at QoS 2 passed, or the message did not (%v)", err)
	}

	p, s = pair(0)
	wire(p)
	if err := s.handle(wire(p)); err != nil || s.received != 1 || s.passed != 2 {
		t.Errorf("after a gap at QoS 0: received %d of %d (%v)", s.received, s.passed, err)
	}
}

func TestMessagesCostNoAllocation(t *testing.T) {
	p, s := pair(1)
	allocations := testing.AllocsPerRun(100, func() {
		s.unsent = s.unsent[:0]
		if err := s.handle(wire(p)); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations per message", allocations)
	}
}
