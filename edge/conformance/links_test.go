package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	smallMemory = 1 << 20
	linkShare   = smallMemory / 2 // about what newcomers get of it
)

func (g *gateway) chargedBytes() int64 { return g.stats().Memory.UsedBytes }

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
			const leastCost, mostCost = 10 << 10, 24 << 10
			g := newGateway(t, over, v5)
			g.settings.Limits.MaxMemory = smallMemory
			g.play("first connects")
			alone := g.chargedBytes()

			var admitted []*client
			for reason := 0; reason == 0; {
				if len(admitted) > linkShare/leastCost {
					t.Fatalf("%d clients were admitted", len(admitted))
				}
				c := g.client(fmt.Sprint("c", len(admitted)))
				c.send(packet{name: "CONNECT"})
				if reason = c.next().int("reason"); reason == 0 {
					admitted = append(admitted, c)
				} else if reason != 0x97 || len(admitted) < linkShare/mostCost {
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

// comeBack has devices with stored sessions resume until one is refused.
func (g *gateway) comeBack() (admitted int) {
	const devices = 100
	for i := range devices {
		g.play("d%d starts\nd%d leaves", i, i)
	}
	g.settle()
	for i := range devices {
		c := g.client(fmt.Sprint("d", i))
		c.send(persistent(packet{name: "CONNECT"}))
		if reason := c.next().int("reason"); reason == 0x97 {
			return i
		} else if reason != 0 {
			g.fatalf("device %d was refused with %#x", i, reason)
		}
	}
	g.fatalf("all %d devices were admitted, and %d bytes are charged", devices, g.chargedBytes())
	return devices
}

func TestIdleLinksLeaveMemoryForMessages(t *testing.T) {
	for _, over := range []carrier{overTLS, overWS} {
		t.Run(over.name, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t, over, v5)
			g.settings.Limits.MaxMemory = smallMemory
			g.play("pub connects\nsub connects\nsub subscribes t qos=2")
			g.comeBack()
			g.play(`pub publishes t small qos=2
				sub receives t small qos=2
				pub publishes t x^2000 qos=1
				sub receives t x^2000 qos=1
				twin resumes client-id=d0
				d0 dropped 0x8e`)
		})
	}
}

func TestLinksThatNeverLogInLeaveMemoryForMessages(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTLS, v5)
	g.settings.Limits.MaxMemory = smallMemory
	g.play("pub connects\nsub connects\nsub subscribes t qos=1")
	const strangers = 80
	for i := range strangers {
		g.client(fmt.Sprint("mute", i)).open()
	}
	g.play("mute%d < closed", strangers-1)
	g.play("pub publishes t hello qos=1\nsub receives t hello qos=1")
}

func TestTLSBuffersCountBeforeAnyDataArrives(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTLS, v5)
	g.play("a connects")
	one := g.chargedBytes()

	const record = 16 << 10
	_, err := g.client("a").socket.Write([]byte{23, 3, 3, record >> 8, 0, 0}) // Its header, and one byte.
	g.check(err)
	for deadline := time.Now().Add(patience); g.chargedBytes() < one+record/2; g.settle() {
		if time.Now().After(deadline) {
			t.Fatalf("an unfinished record added %d bytes", g.chargedBytes()-one)
		}
	}

	const hello = 240 * 250
	before := g.chargedBytes()
	g.clientTLS.NextProtos = slices.Repeat([]string{strings.Repeat("x", 250)}, 240)
	g.play("b connects")
	if grown := g.chargedBytes() - before; grown < hello+record {
		t.Errorf("a ClientHello of %d bytes added %d", hello, grown)
	}
}

func TestADeviceTakesOverItsLinkThoughAllLinksHaveGrown(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTLS, v5)
	g.settings.Limits.MaxMemory = smallMemory
	g.clientTLS.DynamicRecordSizingDisabled = true
	for i := g.comeBack() - 1; i > 0; i-- {
		c := g.client(fmt.Sprint("d", i))
		c.send(message("t", strings.Repeat("x", 5000), 1))
		c.next() // PUBACK, or DISCONNECT once there is no memory for its buffer.
	}
	g.play("twin resumes client-id=d0\nd0 dropped 0x8e")
}
