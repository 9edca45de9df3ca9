package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	limpet    = "limpet"
	mosquitto = "mosquitto"

	// window is the number of messages in flight to a subscriber or over a bridge.
	window = 512
)

// setup is what a workload wants of a broker beyond the common config.
type setup struct {
	disk *rig.Disk // instead of -dir
	cert *rig.Cert // serve TLS

	// These are for work that only Limpet does.
	uplink    string // bridge load.Filter to this address
	syncDelay time.Duration

	// These are for Mosquitto, to show it at its best for the work. Nagle's
	// algorithm, its default, is good for its rate and bad for its latency.
	noDelay, saveEachChange bool
}

// broker is either contestant.
type broker struct {
	*rig.Process
	t       *trial
	addr    string
	dataDir string
	spawn   func() *rig.Process
}

// start starts the trial's broker, and waits until it serves.
func (t *trial) start(s setup) *broker {
	b := &broker{t: t}
	if t.broker == limpet {
		b.installLimpet(s)
	} else {
		b.installMosquitto(s)
	}
	b.Process = b.spawn()
	b.AwaitServing(b.addr)
	return b
}

func (b *broker) installLimpet(s setup) {
	g := rig.NewGateway(b.t)
	if s.disk != nil {
		g.DataDir = filepath.Join(s.disk.Dir, "data")
	}
	if s.syncDelay > 0 {
		g.Wrapper = rig.Strace(b.t, fmt.Sprint("delay_exit=", s.syncDelay.Microseconds()))
	}
	if b.t.procs > 0 {
		g.Env = []string{fmt.Sprint("GOMAXPROCS=", b.t.procs)}
	}
	if b.t.bits32 {
		g.Arch = rig.I386
	}
	// The console is on, as it is by default, and its memory counts.
	config := fmt.Sprintf(`[storage]
max_size = "64GiB"
[sessions]
max_inflight = %d
max_queued_bytes = "64GiB"
[limits]
max_connections = 200000
max_sessions = 500000
max_subscriptions = 2000000
max_retained_bytes = "1GiB"
max_memory = "1GiB"
[admin]
address = %q
[[listener]]
address = %q
allow_anonymous = true
`, window, rig.FreeAddr(b.t), g.Addr)
	if s.cert != nil {
		config += fmt.Sprintf("cert_file = %q\nkey_file = %q\n", s.cert.CertFile, s.cert.KeyFile)
	}
	if s.uplink != "" {
		config += fmt.Sprintf(`[[bridge]]
name = "cloud"
urls = ["mqtt://%s"]
max_inflight = %d
max_backoff = "1s"
[[bridge.out]]
filter = %q
`, s.uplink, window, load.Filter)
	}
	g.Configure(config)
	b.addr, b.dataDir = g.Addr, g.DataDir
	b.spawn = func() *rig.Process {
		g.Launch()
		return g.Process
	}
}

func (b *broker) installMosquitto(s setup) {
	m := rig.NewMosquitto(b.t, "")
	if s.disk != nil {
		m.Dir = s.disk.Dir
	}
	if s.cert != nil {
		m.Config = fmt.Sprintf("certfile %s\nkeyfile %s\n", s.cert.CertFile, s.cert.KeyFile)
	}
	m.Config += fmt.Sprintf("persistence true\nmax_inflight_messages %d\nconnection_messages false\nset_tcp_nodelay %t\n", window, s.noDelay)
	if s.saveEachChange {
		m.Config += "autosave_on_changes true\nautosave_interval 1\n"
	}
	b.addr, b.dataDir = m.Addr, m.Dir
	b.spawn = func() *rig.Process {
		m.Launch()
		return m.Process
	}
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
