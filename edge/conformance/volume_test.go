package conformance

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func message(topic, payload string, qos int) packet {
	return packet{"PUBLISH", []field{{"topic", topic}, {"payload", payload}, {"qos", strconv.Itoa(qos)}}}
}

// publishMany sends messages at QoS 0 or 1, a batch at a time.
func (c *client) publishMany(count int, nth func(int) packet) {
	c.t.Helper()
	const batch = 200
	for first := 0; first < count; first += batch {
		var data []byte
		var acks []packet
		for i := first; i < min(first+batch, count); i++ {
			p := nth(i)
			if id := strconv.Itoa(i - first + 1); p.int("qos") > 0 {
				p.add("id", id)
				acks = append(acks, ack("PUBACK", id))
			}
			data = append(data, encode(p, c.version)...)
		}
		c.write(data)
		for _, want := range acks {
			c.expect(want)
		}
		c.play("%s > PINGREQ\n%[1]s < PINGRESP", c.name)
	}
}

func TestASlowReaderGetsAllRetainedValues(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends many packets")
	}
	t.Parallel()
	const count = 50000
	g := newGateway(t, overTCP, v5)
	g.play("p connects")
	payload := strings.Repeat("x", 200)
	g.client("p").publishMany(count, func(i int) packet {
		p := message(fmt.Sprintf("site/%d/%d", i%100, i), payload, 1)
		p.add("retain", "1")
		return p
	})
	for qos, over := range []carrier{overWSS, overTCP} {
		g.carrier, g.listener = over, over.listener("")
		g.play("restart\ns connects\ns subscribes site/# qos=%d", qos)
		s, seen := g.client("s"), make(map[string]bool)
		for len(seen) < count {
			if len(seen)%(count/4) == 0 {
				time.Sleep(200 * time.Millisecond) // Every buffer on the way fills up.
			}
			p := s.next()
			if seen[p.get("topic")] || p.int("retain") != 1 || p.int("qos") != qos || p.get("payload") != payload {
				t.Fatalf("after %d values got %v", len(seen), p)
			}
			seen[p.get("topic")] = true
			s.acknowledge(p)
		}
		g.play("s < nothing")
	}
}

// [MQTT-2.2.1-4]
func TestPacketIdentifiersWrapAroundOneInUse(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends many packets")
	}
	t.Parallel()
	g := newGateway(t, overTCP, v5)
	g.play(`s starts
		s subscribes t qos=1
		p connects
		p publishes t held qos=1
		s < PUBLISH topic=t payload=held qos=1 id=$held`)
	const count = 66000
	g.client("p").publishMany(count, func(i int) packet { return message("t", strconv.Itoa(i), 1) })
	for i := range count {
		p := g.client("s").next()
		if p.int("payload") != i || p.int("id") == 0 || p.get("id") == g.vars["$held"] {
			t.Fatalf("message %d is %v, while identifier %s is in use", i, p, g.vars["$held"])
		}
		g.client("s").acknowledge(p)
	}
}

// [MQTT-3.3.4-7]
func TestAClientMustKeepToTheReceiveMaximum(t *testing.T) {
	t.Parallel()
	g := newGateway(t, overTCP, v5)
	g.play("a > CONNECT\na < CONNACK receive-maximum=$most")
	a, most := g.client("a"), number(g.vars["$most"])
	for id := range most {
		g.play("a > PUBLISH topic=t qos=2 id=%d", id+1)
	}
	for id := range most {
		a.expect(ack("PUBREC", strconv.Itoa(id+1)))
	}
	g.play("a < nothing\na > PUBLISH topic=t qos=2 id=%d\na dropped 0x93", most+1)
}

func TestASlowReaderLosesOnlyItsOwnQoS0(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves much data")
	}
	t.Parallel()
	for _, over := range usualCarriers {
		t.Run(over.name, func(t *testing.T) {
			const rounds, perRound = 160, 8
			g := newGateway(t, over, v5)
			g.play("slow connects\nslow subscribes t qos=1\nquick connects\nquick subscribes t\np connects")
			padding := strings.Repeat("x", 8000)
			for round := range rounds {
				g.client("p").publishMany(perRound+1, func(i int) packet {
					if i < perRound {
						return message("t", padding, 0)
					}
					return message("t", strconv.Itoa(round), 1)
				})
				for range perRound + 1 {
					g.client("quick").next()
				}
			}

			slow, dropped := g.client("slow"), rounds*perRound
			for round := 0; round < rounds; {
				if p := slow.next(); p.int("qos") == 0 {
					dropped--
				} else {
					slow.verify(message("t", strconv.Itoa(round), 1), p)
					slow.acknowledge(p)
					round++
				}
			}
			slow.send(packet{name: "PINGREQ"})
			for slow.next().name != "PINGRESP" {
				dropped--
			}
			if dropped == 0 {
				t.Fatal("10 MB were held for a client that did not read")
			}
			g.play("quick subscribes $SYS/broker/publish/messages/dropped")
			for counted := 0; counted != dropped; {
				if counted = g.client("quick").next().int("payload"); counted > dropped {
					t.Fatalf("%d were dropped, but %d counted", dropped, counted)
				}
			}
		})
	}
}

func TestAFloodStarvesNobody(t *testing.T) {
	t.Parallel()
	for _, over := range usualCarriers {
		g := newGateway(t, over, v311)
		g.play("flooder connects")
		flooder := g.client("flooder")
		flood := []byte(strings.Repeat(string(encode(message("noise", "x", 0), v311)), 10000))
		var flooding sync.WaitGroup
		var enough atomic.Bool
		t.Cleanup(func() { enough.Store(true) })
		flooding.Go(func() {
			for !enough.Load() {
				if _, err := flooder.conn.Write(flood); err != nil {
					return
				}
			}
		})
		g.play("s starts\ns subscribes t qos=2\np connects")
		for i := range 5 {
			g.play("p publishes t %d qos=2\ns receives t %[1]d qos=2", i)
		}
		enough.Store(true)
		flooding.Wait()
		g.play("flooder < nothing")
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // to empty the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// restingHeap is liveHeap once no input arrives meanwhile. A collection counts as
// live all that is allocated while it runs.
func (g *gateway) restingHeap() int64 {
	received := func() uint64 {
		g.settle()
		return g.stats().Messages.BytesReceived
	}
	for {
		if before, heap := received(), liveHeap(); received() == before {
			return heap
		}
	}
}

// crowd has a thousand clients misbehave under a small max_memory. Unchecked,
// they would hold over 100 MiB. It measures the heap, so it must run alone.
func crowd(t *testing.T, each func(*client), then func(*gateway)) {
	const maxMemory, testsOwn = 8 << 20, 12 << 20
	g := newGateway(t, overTCP, v5)
	g.settings.Limits.MaxMemory = maxMemory
	g.play("s starts\ns subscribes honest qos=1\np connects")
	before := liveHeap()
	var members []*client
	for i := range 1000 {
		g.play("c%d connects\nc%[1]d subscribes news", i)
		members = append(members, g.client(fmt.Sprint("c", i)))
	}
	for _, c := range members {
		each(c)
	}
	then(g)
	if grown := g.restingHeap() - before; grown > maxMemory+testsOwn {
		t.Errorf("the heap grew by %d MiB", grown>>20)
	}
	g.play("p publishes honest x qos=1\ns receives honest x qos=1")
	for _, c := range members {
		c.close()
	}
	g.play("late connects")
}

func TestUnfinishedPacketsKeepWithinMaxMemory(t *testing.T) {
	start := encode(message("big", strings.Repeat("x", 1<<20-100), 0), v5)[:120<<10]
	crowd(t, func(c *client) { c.write(start) }, func(*gateway) {})
}

func TestClientsThatStopReadingKeepWithinMaxMemory(t *testing.T) {
	crowd(t, func(*client) {}, func(g *gateway) {
		for range 12 {
			g.play("p publishes news x^50000")
		}
	})
}
