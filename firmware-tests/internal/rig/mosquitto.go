package rig

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
)

// Mosquitto is a real Mosquitto broker. Its fields may be changed before Start.
type Mosquitto struct {
	*Process // the latest start

	Dir  string // holds the config and, with "persistence true", the database
	Addr string
	// Program is another build than the one on the path.
	Program string
	// Config follows the listener on Addr, so its first lines can give that
	// listener certificates or a protocol. Anonymous clients are admitted and
	// queues unlimited unless it says otherwise.
	Config string

	t   T
	log *transcript
}

// NewMosquitto returns a Mosquitto that is not running yet.
func NewMosquitto(t T, config string) *Mosquitto {
	t.Helper()
	Need(t, "mosquitto")
	return &Mosquitto{Dir: TempDir(t), Addr: FreeAddr(t), Config: config, t: t, log: newTranscript(t, "mosquitto")}
}

// StartMosquitto is NewMosquitto and Start.
func StartMosquitto(t T, config string) *Mosquitto {
	t.Helper()
	m := NewMosquitto(t, config)
	m.Start()
	return m
}

// Start starts the broker and waits until it serves Addr.
func (m *Mosquitto) Start() {
	m.t.Helper()
	m.Launch()
	m.AwaitServing(m.Addr)
}

// Launch is Start without the wait.
func (m *Mosquitto) Launch() {
	m.t.Helper()
	host, port, err := net.SplitHostPort(m.Addr)
	Check(m.t, err)
	config := fmt.Sprintf("listener %s %s\n%s\n", port, host, m.Config)
	for _, setting := range [][2]string{
		{"allow_anonymous", "true"},
		{"max_queued_messages", "0"},
		{"persistence_location", m.Dir + "/"},
		{"user", "root"}, // Stay whoever started it: another user could not read Dir.
	} {
		if !strings.Contains(strings.ReplaceAll(config, "\t", ""), "\n"+setting[0]+" ") {
			config += setting[0] + " " + setting[1] + "\n"
		}
	}
	path := WriteFile(m.t, filepath.Join(m.Dir, "mosquitto.conf"), config)
	m.Process = start(m.t, exec.Command(cmp.Or(m.Program, Program(m.t, "mosquitto")), "-c", path), m.log)
}
