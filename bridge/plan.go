package bridge

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/bridge/internal/cloud"
	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	defaultSessionExpiry = 30 * 24 * time.Hour
	defaultInflight      = 64
)

// A plan is a bridge's settings made ready for use, with the files that they
// name read in. It never changes.
type plan struct {
	Settings
	preset    cloud.Preset
	endpoints []upstream.Endpoint
	out       spool.Routes // by falling priority
	in        spool.Routes
	password  string
	tls       *tls.Config
	files     [sha256.Size]byte // a digest of the named files
	// unusable says what is wrong with one of them. Such a plan is never dialled.
	unusable string
}

// A reporter takes a problem with a config key.
type reporter func(key, problem string)

// compile checks the settings and turns them into a plan. A fault in a file
// that they name is no error, as the spool must be kept all the same.
func compile(s Settings) (*plan, error) {
	var problems []error
	var unusable string
	p := s.plan(
		func(key, problem string) {
			problems = append(problems, fmt.Errorf("bridge %q: %s: %s", s.Name, key, problem))
		},
		func(key, problem string) { unusable = cmp.Or(unusable, key+": "+problem) },
	)
	p.unusable = unusable
	return p, errors.Join(problems...)
}

// plan returns a plan that is usable only if nothing was reported.
func (s *Settings) plan(report, reportFile reporter) *plan {
	s.ClientID = cmp.Or(s.ClientID, s.defaultClientID())
	p := s.outline()
	p.check(report)
	for i, raw := range s.URLs {
		e, err := upstream.ParseEndpoint(raw)
		if err != nil {
			report("urls", fmt.Sprintf("URL %d %v", i+1, err))
			continue
		}
		p.endpoints = append(p.endpoints, e)
	}
	p.loadCredentials(reportFile)
	p.checkLogin(report)
	return p
}

// outline returns the part of the plan that needs no files.
func (s *Settings) outline() *plan {
	p := &plan{Settings: *s, preset: cloud.Presets[s.Preset]}
	p.preset.ClientID = s.ClientID
	for _, r := range s.Out {
		p.out = append(p.out, outRoute(r, &p.preset))
	}
	slices.SortStableFunc(p.out, func(a, b spool.Route) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, r := range s.In {
		p.in = append(p.in, inRoute(r))
	}
	return p
}

func outRoute(r Rule, p *cloud.Preset) spool.Route {
	out := spool.Route{
		Filter: r.LocalPrefix + r.Filter, Strip: r.LocalPrefix, Prefix: r.RemotePrefix, Topic: r.RemoteTopic,
		QoS: byte(r.QoS), Upgrade: r.QoS > 0 && (r.QueueQoS0 == nil || *r.QueueQoS0),
		Retain: r.Retain, Priority: r.Priority, TTL: r.TTL, Stamp: r.Stamp, Summary: r.Summary, Batch: r.Batch,
	}
	if api, _, ok := strings.Cut(p.DefaultTopic, "/"); ok && r.RemotePrefix == "" && !strings.HasPrefix(r.Filter, api+"/") {
		out.Topic = cmp.Or(out.Topic, p.DefaultTopic)
	}
	out.Telemetry = out.Rename(out.Filter) == p.DefaultTopic && r.Stamp != stampNone
	if r.Batch > 0 && !out.Telemetry {
		out.BatchTopic, out.Compression = cmp.Or(r.BatchTopic, r.RemotePrefix+"batch"), cmp.Or(r.Compression, batch.Gzip)
	}
	return out
}

func inRoute(r Rule) spool.Route {
	return spool.Route{
		Filter: r.RemotePrefix + r.Filter, Strip: r.RemotePrefix, Prefix: r.LocalPrefix,
		QoS: byte(r.QoS), Retain: r.Retain, TTL: r.TTL, Stamp: r.Stamp, Unbatch: r.Unbatch,
	}
}

func (s *Settings) defaultClientID() string {
	if s.Preset == cloud.AzureIoTHub {
		return s.NodeID // the hub's device id
	}
	return s.NodeID + "-" + s.Name
}

// supersedes reports whether a bridge that runs on old should change to p. A
// file that has gone bad is no reason to give up what was read from it.
func (p *plan) supersedes(old *plan) bool {
	return !reflect.DeepEqual(p.Settings, old.Settings) || p.files != old.files && p.unusable == ""
}

// dialects lists what to offer an upstream, best first.
func (p *plan) dialects() []upstream.Dialect {
	var ladder []upstream.Dialect
	if p.ProtocolVersion == "5" || p.ProtocolVersion == "auto" && !p.preset.Only311 {
		ladder = append(ladder, upstream.Dialect{Version: mqtt.V5})
	}
	if p.ProtocolVersion == "5" || p.Peer != "" && len(ladder) > 0 {
		return ladder
	}
	version := mqtt.V311
	if p.ProtocolVersion == "3.1" {
		version = mqtt.V31
	}
	private := !p.preset.NoTryPrivate && slices.ContainsFunc(p.in, p.wouldEcho)
	if p.TryPrivate != nil {
		private = *p.TryPrivate
	}
	if private {
		ladder = append(ladder, upstream.Dialect{Version: version, Private: true})
	}
	return append(ladder, upstream.Dialect{Version: version})
}

// wouldEcho reports whether a plain subscription for an inbound route would
// bring back what the bridge has sent.
func (p *plan) wouldEcho(in spool.Route) bool { return !p.preset.NeverEchoes && p.out.Reach(in.Filter) }

// allowsOverlap reports whether topics may be mapped both ways: the dialect keeps
// the bridge's own messages from coming back, or the user has done without that.
func (p *plan) allowsOverlap(d upstream.Dialect) bool {
	return d.Private || d.Version == mqtt.V5 && !p.preset.NoNoLocal || p.TryPrivate != nil && !*p.TryPrivate
}

func (p *plan) cleanStart() bool {
	if p.CleanStart != nil {
		return *p.CleanStart
	}
	return len(p.in) == 0
}

func (p *plan) sessionExpiry() time.Duration {
	if p.cleanStart() {
		return 0
	}
	return cmp.Or(p.SessionExpiry, p.preset.SessionExpiry, defaultSessionExpiry)
}

// sessionKept returns how long the upstream keeps commands for a bridge that is
// away, or 0 if that is not known.
func (p *plan) sessionKept(ack *mqtt.Connack) time.Duration {
	switch {
	case p.cleanStart():
		return 0
	case ack.SessionExpiry != nil:
		return time.Duration(*ack.SessionExpiry) * time.Second
	}
	return min(p.preset.SessionKept, p.sessionExpiry())
}

// longestWait returns the longest that a rule keeps a message from leaving.
func (p *plan) longestWait() (wait time.Duration) {
	for i := range p.out {
		wait = max(wait, p.out[i].Summary+p.out[i].Batch)
	}
	return wait
}

// limitsFor settles a connection's limits. The config and the upstream's
// CONNACK each override the preset; between those two the stricter wins.
func (p *plan) limitsFor(version mqtt.Version, ack *mqtt.Connack) cloud.Limits {
	l := p.preset.Limits
	l.Inflight = stricter(cmp.Or(p.MaxInflight, l.Inflight, defaultInflight), int(ack.ReceiveMaximum))
	l.PacketSize = cmp.Or(stricter(p.MaxPacketSize, int64(ack.MaxPacketSize)), l.PacketSize)
	l.InflightBytes = cmp.Or(p.MaxInflightBytes, l.InflightBytes)
	l.Rate = cmp.Or(p.MaxRate, l.Rate)
	l.TopicBytes = cmp.Or(p.MaxTopicBytes, l.TopicBytes)
	l.TopicLevels = cmp.Or(p.MaxTopicLevels, l.TopicLevels)
	l.NoRetain = ack.RetainUnavailable || p.preset.NoRetainOn3 && version != mqtt.V5
	l.OnlyQoS0 = ack.MaxQoS != nil && *ack.MaxQoS == 0
	return l
}

func stricter[T int | int64 | time.Duration](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// presence is a message on the status topic.
func (p *plan) presence(payload string, l *cloud.Limits) mqtt.Publish {
	publish := mqtt.Publish{Topic: []byte(p.preset.WireTopic(p.StatusTopic, nil, []byte(payload))), Payload: []byte(payload), Retain: !l.NoRetain}
	if !l.OnlyQoS0 {
		publish.QoS = 1
	}
	return publish
}
