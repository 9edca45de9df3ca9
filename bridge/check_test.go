package bridge

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

func problems(s Settings) string {
	var all strings.Builder
	s.Check(func(key, problem string) { all.WriteString(key + ": " + problem + "\n") })
	return all.String()
}

func TestCheckNamesKeyAndFix(t *testing.T) {
	id, other := newIdentity(t, time.Now()), newIdentity(t, time.Now())
	withURL := func(url string) func(*Settings) { return func(s *Settings) { s.URLs = []string{url} } }
	withCert := func(s *Settings) { s.URLs, s.CertFile, s.KeyFile = []string{"mqtts://h"}, id.certFile, id.keyFile }
	for want, edit := range map[string]func(*Settings){
		"name: a bridge needs a name":         func(s *Settings) { s.Name = "a/b" },
		"name: this bridge has no rules":      func(s *Settings) { s.Out = nil },
		`preset: "aws" is not one of aws-iot`: func(s *Settings) { s.Preset = "aws" },
		"urls: a bridge needs an upstream":    func(s *Settings) { s.URLs = nil },
		"urls: URL 1 is not valid":            withURL("broker:1883"),
		`urls: URL 1 has the scheme "tcp"`:    withURL("tcp://h"),
		"urls: URL 1 holds a login":           withURL("mqtt://me:hunter2@h"),
		"urls: URL 1 has the port 70000":      withURL("mqtt://h:70000"),
		"urls: URL 1 has a path":              withURL("mqtt://h/mqtt"),
		"urls: ca_file or cert_file is set":   func(s *Settings) { s.CAFile = id.certFile },
		"protocol_version: ":                  func(s *Settings) { s.ProtocolVersion = "4" },
		"peer: the marks":                     func(s *Settings) { s.Peer, s.ProtocolVersion = "b", "3.1.1" },
		"peer: this is the gateway's own":     func(s *Settings) { s.Peer = "gw" },
		"status_topic: ":                      func(s *Settings) { s.StatusTopic = "a/#" },
		"keep_alive: 0s":                      func(s *Settings) { s.KeepAlive = 0 },
		"use 30s to 1200s":                    func(s *Settings) { withCert(s); s.Preset, s.KeepAlive = "aws-iot", 5*time.Second },
		"ack_timeout: ":                       func(s *Settings) { s.AckTimeout = 0 },
		"max_rate: NaN":                       func(s *Settings) { s.MaxRate = math.NaN() },
		"max_inflight: -1":                    func(s *Settings) { s.MaxInflight = -1 },
		"max_inflight: 70000":                 func(s *Settings) { s.MaxInflight = 70000 },
		"max_dead_letter_bytes: ":             func(s *Settings) { s.MaxDeadLetterBytes = 0 },
		"username: a password needs":          func(s *Settings) { s.Password = "hunter2" },
		"none does not exist":                 func(s *Settings) { s.Username, s.PasswordFile = "u", filepath.Join(t.TempDir(), "none") },
		"has no certificate":                  func(s *Settings) { withCert(s); s.CAFile = id.keyFile },
		"must be a matching pair":             func(s *Settings) { withCert(s); s.KeyFile = other.keyFile },
		"add key_file":                        func(s *Settings) { withCert(s); s.KeyFile = "" },
		"preset: aws-iot needs cert_file":     func(s *Settings) { s.Preset = "aws-iot" },
		"is not a device key":                 func(s *Settings) { s.Preset, s.Password = "azure-iot-hub", "hunter2;" },
		"out[0].filter: a rule needs":         func(s *Settings) { s.Out[0].Filter = "" },
		`out[0].filter: "a/#/b"`:              func(s *Settings) { s.Out[0].Filter = "a/#/b" },
		"out[0].qos: 2":                       func(s *Settings) { s.Out[0].QoS = 2 },
		"out[0].priority: -1":                 func(s *Settings) { s.Out[0].Priority = -1 },
		"out[0].local_prefix: a prefix":       func(s *Settings) { s.Out[0].LocalPrefix = "+/" },
		`end the prefix with "/"`:             func(s *Settings) { s.Out[0].Filter, s.Out[0].RemotePrefix = "#", "site" },
		"out[0].remote_topic: it replaces":    func(s *Settings) { s.Out[0].RemoteTopic, s.Out[0].RemotePrefix = "t", "p/" },
		"in[0].priority: only out rules":      func(s *Settings) { s.In = []Rule{rule("cmd", priority(1))} },
		"in[0].filter: local topics under":    func(s *Settings) { s.In = []Rule{rule("$SYS/#")} },
		"in[1].filter: an out rule also sends": func(s *Settings) {
			s.In, s.ProtocolVersion = []Rule{rule("cmd"), rule("+/set")}, "3.1.1"
			s.Preset, s.Username, s.Password = "hivemq-cloud", "u", "p"
		},
		"verify_name: any public":                   func(s *Settings) { s.VerifyName = false },
		`out[0].stamp: "header"`:                    func(s *Settings) { s.Out[0].Stamp = "header" },
		"out[0].summary: 7m0s does not fit":         func(s *Settings) { s.Out[0].Summary = 7 * time.Minute },
		"out[0].batch: -1s":                         func(s *Settings) { s.Out[0].Batch = -time.Second },
		"out[0].qos: batch and summary":             func(s *Settings) { s.Out[0].Batch, s.Out[0].QoS = time.Minute, 0 },
		"out[0].ttl: messages would expire":         func(s *Settings) { s.Out[0].Batch, s.Out[0].TTL = time.Minute, time.Minute },
		"out[0].compression: this key does nothing": func(s *Settings) { s.Out[0].Compression = "zstd" },
		`out[0].compression: "xz"`:                  func(s *Settings) { s.Out[0].Batch, s.Out[0].Compression = time.Minute, "xz" },
		"out[0].batch_topic: ":                      func(s *Settings) { s.Out[0].Batch, s.Out[0].BatchTopic = time.Minute, "a/#" },
		"out[0].unbatch: only in rules":             func(s *Settings) { s.Out[0].Unbatch = true },
		"in[0].batch: only out rules":               func(s *Settings) { s.In = []Rule{rule("cmd", batched(time.Minute))} },
		"neither No Local":                          func(s *Settings) { withCert(s); s.Preset, s.In = "aws-iot", s.Out },
	} {
		got := problems(config(edit))
		if !strings.Contains(got, want) || strings.Count(got, "\n") != 1 || strings.Contains(got, "hunter2") {
			t.Errorf("got %q, want one problem with %q", got, want)
		}
	}
}

func TestNotes(t *testing.T) {
	plain := config()
	same(t, plain.Notes())
	for want, edit := range map[string]func(*Settings){
		"never used":           func(s *Settings) { s.Out = append(s.Out, rule("sensors/a")) },
		"(ttl)":                func(s *Settings) { s.Out[0].TTL = time.Hour },
		"when_full":            func(s *Settings) { s.MaxQueuedBytes, s.WhenFull = 1<<20, edge.DropOldest },
		"clean_start":          func(s *Settings) { withCommands(s); s.CleanStart = new(true) },
		"get it twice":         func(s *Settings) { s.In, s.TryPrivate = s.Out, new(false) },
		"only 1h0m0s":          func(s *Settings) { withCommands(s); s.Preset = "aws-iot" },
		"unbatch would refuse": func(s *Settings) { s.Out[0].Batch, s.Out[0].BatchTopic = time.Minute, "elsewhere/batch" },
		"unencrypted":          func(s *Settings) { s.Username, s.Password = "u", "p" },
	} {
		s := config(edit)
		mentions(t, strings.Join(s.Notes(), "\n"), want)
	}
}

func TestPrefixes(t *testing.T) {
	for _, c := range []struct{ filter, localPrefix, remotePrefix, local, remote string }{
		{"sensors/#", "", "site7/", "sensors/t", "site7/sensors/t"},
		{"#", "cmd/", "site7/cmd/", "cmd/relay", "site7/cmd/relay"},
		{"#", "L/", "R/", "L", "R"},
		{"", "status", "site7/up", "status", "site7/up"},
		{"t", "", "site7", "t", "site7t"},
	} {
		r := rule(c.filter, func(r *Rule) { r.LocalPrefix, r.RemotePrefix = c.localPrefix, c.remotePrefix })
		p, err := compile(config(func(s *Settings) { s.Out, s.In = []Rule{r}, []Rule{r} }))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "outbound", p.out.Match(c.local).Rename(c.local), c.remote)
		equal(t, "inbound", p.in.Match(c.remote).Rename(c.remote), c.local)
	}
}
