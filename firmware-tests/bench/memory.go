package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	mebibyte = 1 << 20
	// crowdMemory is max_memory for the crowd.
	crowdMemory = 128 * mebibyte
)

func init() {
	crowdRows := []row{
		{figure: "memory", title: "peak memory", unit: memory, goals: []goal{timesOrLess(1, sampleKey{figure: "bound"})}},
		{figure: "bound", title: "max_memory, the retained values and 20 MiB", unit: memory, aside: true},
		{figure: "rate", title: "large messages acknowledged", unit: rate},
	}
	register(memorySection,
		workload{
			name: "idle", title: "At rest, then 10,000 idle clients with a subscription each", run: idleClients, peers: allPeers, long: true,
			rows: []row{
				{figure: "rest", title: "memory at rest", unit: memory, goals: []goal{timesOrLess(1.25, ofMosquitto)}, chart: "Memory at rest"},
				{figure: "private", title: "of that, not pages of files", unit: memory},
				{figure: "client", title: "memory per client", unit: memory, goals: []goal{timesOrLess(1, ofMosquitto)}, chart: "Memory per idle client"},
			},
		},
		workload{
			name: "idle-tls", title: "1,000 idle TLS clients", run: idleTLSClients, peers: []string{mosquitto, flashMQ}, long: true,
			rows: []row{
				{figure: "client", title: "memory per client", unit: memory},
				{figure: "cpu", title: "CPU per connection", unit: seconds},
			},
		},
		workload{name: "crowd", title: "80,000 retained values, 1,000 TLS clients, 50 publishers of 1 MiB", run: crowd{}.run, long: true, rows: crowdRows},
		workload{name: "crowd-hung", title: "The same, and the 1,000 subscribe to those and never read", run: crowd{hung: true}.run, long: true, rows: crowdRows},
		workload{name: "crowd-full", title: "The same, with as many offline sessions as are admitted", run: crowd{hung: true, full: true}.run, long: true, rows: crowdRows},
	)
}

func idleClients(t *trial) { t.start(setup{}).holdClients(t.scaled(10_000), nil) }

func idleTLSClients(t *trial) {
	cert, config := t.certify()
	t.start(setup{cert: cert, noDelay: true}).holdClients(t.scaled(1000), config)
}

// certify returns a broker's certificate, and what its clients need.
func (t *trial) certify() (*rig.Cert, *tls.Config) {
	ca := rig.NewCA(t)
	cert := ca.Issue("gateway")
	config := ca.ClientConfig()
	config.CurvePreferences = []tls.CurveID{tls.X25519} // All brokers then do the same sums.
	return &cert, config
}

func (b *broker) holdClients(count int, config *tls.Config) {
	t := b.t
	t.needFiles(count)
	t.rest()
	atRest, cpu := b.resident(), b.cpu()
	t.record("private", b.memory("RssAnon"))
	for i := range count {
		conn := t.connect(b.addr, load.Session{ID: fmt.Sprint("device-", i), TLS: config})
		rig.Check(t, conn.Subscribe(1, fmt.Sprintf("devices/%d/command", i)))
	}
	t.record("cpu", (b.cpu()-cpu).Seconds()/float64(count))
	t.rest()
	t.record("rest", atRest)
	t.record("client", (b.resident()-atRest)/float64(count))
}

// crowd fills every kind of buffer at once, under a max_memory of 128 MiB.
type crowd struct{ hung, full bool }

func (c crowd) run(t *trial) {
	cert, config := t.certify()
	b := t.start(setup{cert: cert, maxMemory: crowdMemory})
	retained := oneEach(t.scaled(80_000))
	retained.Retain, retained.TLS = true, config
	b.publish(retained)
	bound := crowdMemory + b.gateway.Metric("limpet_retained_bytes") + 20*mebibyte

	t.subscribe(b.addr, load.Session{ID: "archive", Persistent: true, TLS: config}, 1).Close()
	clients := make([]*load.Conn, t.scaled(1000))
	t.needFiles(len(clients) + 100)
	for i := range clients {
		clients[i] = t.connect(b.addr, load.Session{ID: fmt.Sprint("device-", i), TLS: config})
		// A full TLS record makes the buffers for it grow.
		rig.Check(t, clients[i].Send("devices/hello", make([]byte, 20_000), false))
		if c.hung {
			rig.Check(t, clients[i].Subscribe(byte(i%2), load.Filter))
		}
	}
	if c.full {
		b.leaveSessions(t.scaled(4000), config)
		for _, client := range clients[:len(clients)/10] { // Room for the publishers.
			client.Close()
		}
	}
	t.record("rate", b.publishLarge(t.scaled(50), config))
	t.record("memory", b.peak())
	t.record("bound", bound)
}

// leaveSessions makes up to count of them, with 50 subscriptions each, until it is refused.
func (b *broker) leaveSessions(count int, config *tls.Config) {
	const visitors, each = 20, 50
	b.t.together(visitors, func(first int) error {
		for n := first; n < count; n += visitors {
			conn, refusal := load.Connect(b.addr, load.Session{ID: fmt.Sprint("absent-", n), Persistent: true, TLS: config})
			if refusal != nil {
				break
			}
			filters := make([]string, each)
			for i := range filters {
				filters[i] = fmt.Sprintf("devices/%d/setting/%d", n, i)
			}
			_ = conn.Subscribe(1, filters...) // The last ones are refused.
			conn.Close()
		}
		return nil
	})
}

// publishLarge returns how many messages of 1 MiB were acknowledged a second. A
// publisher that is thrown off comes back, and one that is kept waiting at the
// end is given up.
func (b *broker) publishLarge(publishers int, config *tls.Config) float64 {
	payload := make([]byte, mebibyte-100)
	_, _ = rand.Read(payload) // It never fails.
	duration := b.t.scaledTime(3 * sprint)
	ctx, cancel := context.WithTimeout(context.Background(), duration)
	defer cancel()
	var acknowledged atomic.Int64
	b.t.together(publishers, func(i int) error {
		for ctx.Err() == nil {
			conn, err := load.Connect(b.addr, load.Session{ID: fmt.Sprint("camera-", i), TLS: config})
			if err != nil {
				time.Sleep(100 * time.Millisecond)
				continue
			}
			context.AfterFunc(ctx, conn.Close)
			for conn.Send("sensors/camera", payload, false) == nil {
				acknowledged.Add(1)
			}
			conn.Close()
		}
		return nil
	})
	return perSecond(int(acknowledged.Load()), duration)
}
