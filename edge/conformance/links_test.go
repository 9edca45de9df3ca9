package conformance

import (
	"fmt"
	"testing"
	"time"
)

func (g *gateway) chargedBytes() int64 {
	stats, err := g.broker.Stats(g.t.Context())
	g.check(err)
	return stats.Memory.UsedBytes
}

func (g *gateway) awaitCharge(atMost int64) {
	g.t.Helper()
	for deadline := time.Now().Add(patience); g.chargedBytes() > atMost; g.settle() {
		if time.Now().After(deadline) {
			g.fatalf("%d bytes are still charged, not %d", g.chargedBytes(), atMost)
		}
	}
}

func TestMaxMemoryBoundsTLSAndWebSocketClients(t *testing.T) {
	for _, over := range []carrier{overTLS, overWS, overWSS} {
		t.Run(over.name, func(t *testing.T) {
			t.Parallel()
			const maxMemory, leastCost, mostCost = 1 << 20, 10 << 10, 32 << 10
			g := newGateway(t, over, v5)
			g.settings.Limits.MaxMemory = maxMemory
			g.play("first connects")
			alone := g.chargedBytes()

			var admitted []*client
			for reason := 0; reason == 0; {
				if len(admitted) > maxMemory/leastCost {
					t.Fatalf("%d clients were admitted", len(admitted))
				}
				c := g.client(fmt.Sprint("c", len(admitted)))
				c.send(packet{name: "CONNECT"})
				if reason = c.next().int("reason"); reason == 0 {
					admitted = append(admitted, c)
				} else if reason != 0x97 || len(admitted) < maxMemory/mostCost {
					t.Fatalf("client %d was refused with %#x", len(admitted), reason)
				}
			}
			for _, c := range admitted {
				c.close()
			}
			g.awaitCharge(alone)
			g.play("late connects")
		})
	}
}

// A TLS connection keeps a buffer for the largest record that it has met.
func TestLargeTLSRecordsCountAgainstMaxMemory(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTLS, v5)
	g.clientTLS.DynamicRecordSizingDisabled = true
	g.play("a connects\na publishes t small qos=1")
	before := g.chargedBytes()
	g.play("a publishes t x^20000 qos=1")
	if grown := g.chargedBytes() - before; grown < 8<<10 {
		t.Errorf("the charge grew by %d bytes", grown)
	}
}
