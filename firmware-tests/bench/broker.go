package main

import (
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// broker is any contestant.
type broker struct {
	*rig.Process
	t       *trial
	addr    string
	dataDir string
	gateway *rig.Gateway // nil for a peer
	spawn   func() *rig.Process
}

// start starts the trial's broker, and waits until it serves.
func (t *trial) start(s setup) *broker {
	b := &broker{t: t}
	b.install(s)
	b.Process = b.spawn()
	b.AwaitServing(b.addr)
	return b
}

// startAgain returns the time from starting the process to its first CONNACK.
func (b *broker) startAgain() time.Duration {
	start := time.Now()
	b.Process = b.spawn()
	for {
		conn, err := load.Connect(b.addr, load.Session{ID: "first"})
		if err == nil {
			defer conn.Close()
			return time.Since(start)
		}
		if !b.Running() || time.Since(start) > 10*time.Minute {
			b.t.Fatalf("the broker did not start again: %v", err)
		}
		time.Sleep(time.Millisecond)
	}
}

// consumer is the persistent session that most of the work delivers to.
var consumer = load.Session{ID: "consumer", Persistent: true}

func (t *trial) connect(addr string, session load.Session) *load.Conn {
	conn, err := load.Connect(addr, session)
	rig.Check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// subscribe returns a client that gets what the sensors publish.
func (t *trial) subscribe(addr string, session load.Session, qos byte) *load.Conn {
	conn := t.connect(addr, session)
	rig.Check(t, conn.Subscribe(qos, load.Filter))
	return conn
}

// subscribeAndLeave leaves the consumer's session offline.
func (b *broker) subscribeAndLeave() { b.t.subscribe(b.addr, consumer, 1).Close() }

func (b *broker) publish(traffic load.Traffic, subscribers ...*load.Conn) load.Outcome {
	outcome, err := load.Publish(b.addr, traffic, subscribers...)
	rig.Check(b.t, err)
	return outcome
}

// drain brings the consumer back for its backlog, and returns how long that took.
func (b *broker) drain(traffic load.Traffic, published int) time.Duration {
	start := time.Now()
	conn := b.t.connect(b.addr, consumer)
	if !conn.SessionPresent {
		b.t.Fatalf("the consumer's session is gone")
	}
	_, err := load.Drain(conn, traffic, published)
	rig.Check(b.t, err)
	return time.Since(start)
}
