package main

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// The brokers, by their names for -only.
const (
	limpet    = "limpet"
	baseline  = "baseline" // another build of Limpet
	mosquitto = "mosquitto"
	sqlite    = "sqlite" // Mosquitto 2.1 with its SQLite store
	flashMQ   = "flashmq"
)

var (
	allPeers     = []string{mosquitto, sqlite, flashMQ}
	brokerTitles = map[string]string{
		limpet: "Limpet", baseline: "the baseline", mosquitto: "Mosquitto", sqlite: "Mosquitto with SQLite", flashMQ: "FlashMQ",
	}
)

// window is the number of messages in flight to a subscriber or over a bridge.
const window = 512

// setup is what a workload wants of a broker beyond the common config.
type setup struct {
	disk *rig.Disk // instead of -dir
	cert *rig.Cert // serve TLS

	// These are for work that only Limpet does.
	config    string // further tables, such as a [[bridge]] or a [[serial]]
	uplink    string // bridge load.Filter to this address
	maxMemory int64  // in place of 1 GiB
	syncDelay time.Duration
	bits32    bool

	// These show a peer at its best for the work. Nagle's algorithm, their
	// default, is good for their rate and bad for their latency.
	noDelay, saveEachChange bool
}

func (b *broker) install(s setup) {
	switch b.t.broker {
	case limpet, baseline:
		b.installLimpet(s)
	case mosquitto, sqlite:
		b.installMosquitto(s)
	case flashMQ:
		b.installFlashMQ(s)
	}
}

func (b *broker) installLimpet(s setup) {
	t := b.t
	g := rig.NewGateway(t)
	if s.disk != nil {
		g.DataDir = filepath.Join(s.disk.Dir, "data")
	}
	if s.syncDelay > 0 {
		g.Wrapper = rig.Strace(t, fmt.Sprint("delay_exit=", s.syncDelay.Microseconds()))
	}
	if t.procs > 0 {
		g.Env = []string{fmt.Sprint("GOMAXPROCS=", t.procs)}
	}
	if t.bits32 || s.bits32 {
		g.Arch = rig.I386
	} else if path := t.programs[t.broker]; path != "" {
		g.Arch = rig.Built(path)
	}
	g.Configure(limpetConfig(s, g.Addr, rig.FreeAddr(t)))
	b.addr, b.dataDir, b.gateway = g.Addr, g.DataDir, g
	b.spawn = func() *rig.Process {
		g.Launch()
		return g.Process
	}
}

// limpetConfig has the console on, as it is by default, so its memory counts.
func limpetConfig(s setup, address, adminAddress string) string {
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
max_memory = %d
[admin]
address = %q
[[listener]]
address = %q
allow_anonymous = true
`, window, cmp.Or(s.maxMemory, 1<<30), adminAddress, address)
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
	return config + s.config
}

func (b *broker) installMosquitto(s setup) {
	m := rig.NewMosquitto(b.t, "")
	m.Program = b.t.programs[b.t.broker]
	if s.disk != nil {
		m.Dir = s.disk.Dir
	}
	if s.cert != nil {
		m.Config = fmt.Sprintf("certfile %s\nkeyfile %s\n", s.cert.CertFile, s.cert.KeyFile)
	}
	m.Config += fmt.Sprintf("max_inflight_messages %d\nconnection_messages false\nset_tcp_nodelay %t\n", window, s.noDelay)
	store, eachChange := "persistence true\n", "autosave_on_changes true\nautosave_interval 1\n"
	if b.t.broker == sqlite {
		plugin := filepath.Join(filepath.Dir(m.Program), "mosquitto_persist_sqlite.so")
		store = fmt.Sprintf("persistence_location %s\nglobal_plugin %s\n", m.Dir, plugin)
		eachChange = "plugin_opt_sync full\nplugin_opt_flush_period 0\n"
	}
	m.Config += store
	if s.saveEachChange {
		m.Config += eachChange
	}
	b.addr, b.dataDir = m.Addr, m.Dir
	b.spawn = func() *rig.Process {
		m.Launch()
		return m.Process
	}
}

// installFlashMQ gives it one thread, like the others' cores, and its largest queue.
func (b *broker) installFlashMQ(s setup) {
	b.addr, b.dataDir = rig.FreeAddr(b.t), rig.TempDir(b.t)
	host, port, err := net.SplitHostPort(b.addr)
	rig.Check(b.t, err)
	listen := fmt.Sprintf("protocol mqtt\ninet_protocol ip4\ninet4_bind_address %s\nport %s\ntcp_nodelay %t\n", host, port, s.noDelay)
	if s.cert != nil {
		listen += fmt.Sprintf("fullchain %s\nprivkey %s\n", s.cert.CertFile, s.cert.KeyFile)
	}
	path := rig.WriteFile(b.t, filepath.Join(rig.TempDir(b.t), "flashmq.conf"), fmt.Sprintf(`thread_count 1
allow_anonymous true
log_level warning
storage_dir %s
max_qos_msg_pending_per_client 65535
max_qos_bytes_pending_per_client 1073741824
client_max_write_buffer_size 67108864
listen {
%s}
`, b.dataDir, listen))
	b.spawn = func() *rig.Process {
		return rig.Start(b.t, exec.Command(b.t.programs[flashMQ], "--config-file", path))
	}
}
