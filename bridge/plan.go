package bridge

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const defaultSessionExpiry = 30 * 24 * time.Hour

// A plan is a bridge's settings made ready for use, with the files that they
// name read in. It never changes.
type plan struct {
	Settings
	preset    preset
	endpoints []endpoint
	out       routes // by falling priority
	in        routes
	password  string
	tls       *tls.Config
	files     [sha256.Size]byte // a digest of the named files
	// unusable says what is wrong with one of them. Such a plan is never dialled.
	unusable string
}

// An endpoint is one of the bridge's URLs.
type endpoint struct {
	url       *url.URL
	address   string
	secure    bool
	webSocket bool
}

// String leaves out the query, which may hold a token.
func (e *endpoint) String() string { return e.url.Scheme + "://" + e.url.Host + e.url.EscapedPath() }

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
		e, err := parseEndpoint(raw)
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
	p := &plan{Settings: *s}
	p.preset, _ = findPreset(s.Preset)
	for _, r := range s.Out {
		p.out = append(p.out, outRoute(r, &p.preset))
	}
	slices.SortStableFunc(p.out, func(a, b route) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, r := range s.In {
		p.in = append(p.in, inRoute(r))
	}
	return p
}

func (s *Settings) defaultClientID() string {
	if s.Preset == azureIoTHub {
		return s.NodeID // the hub's device id
	}
	return s.NodeID + "-" + s.Name
}

// supersedes reports whether a bridge that runs on old should change to p. A
// file that has gone bad is no reason to give up what was read from it.
func (p *plan) supersedes(old *plan) bool {
	return !reflect.DeepEqual(p.Settings, old.Settings) || p.files != old.files && p.unusable == ""
}

// parseEndpoint never quotes the URL, which may hold a secret.
func parseEndpoint(raw string) (endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" {
		return endpoint{}, errors.New(`is not valid; write it like "mqtts://broker.example.com:8883"`)
	}
	e := endpoint{url: u, secure: u.Scheme == "mqtts" || u.Scheme == "wss", webSocket: u.Scheme == "ws" || u.Scheme == "wss"}
	port, known := map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}[u.Scheme]
	port = cmp.Or(u.Port(), port)
	e.address = net.JoinHostPort(u.Hostname(), port)
	switch {
	case !known:
		return e, fmt.Errorf("has the scheme %q; use mqtt (TCP), mqtts (TLS), ws or wss (WebSocket)", u.Scheme)
	case u.User != nil:
		return e, errors.New("holds a login; move it to username and password")
	case !validPort(port):
		return e, fmt.Errorf("has the port %s; use one from 1 to 65535", port)
	case !e.webSocket && strings.Trim(u.Path, "/")+u.RawQuery != "":
		return e, errors.New("has a path, which only ws and wss can use; remove it")
	}
	if e.webSocket && u.Path == "" {
		u.Path = "/mqtt"
	}
	return e, nil
}

// A dialect is a way to speak to an upstream.
type dialect struct {
	version mqtt.Version
	private bool // with Mosquitto's bridge bit
}

// dialects lists what to offer an upstream, best first.
func (p *plan) dialects() []dialect {
	var ladder []dialect
	if p.ProtocolVersion == "5" || p.ProtocolVersion == "auto" && !p.preset.only311 {
		ladder = append(ladder, dialect{version: mqtt.V5})
	}
	if p.ProtocolVersion == "5" || p.Peer != "" && len(ladder) > 0 {
		return ladder
	}
	version := mqtt.V311
	if p.ProtocolVersion == "3.1" {
		version = mqtt.V31
	}
	private := !p.preset.noTryPrivate && slices.ContainsFunc(p.in, p.wouldEcho)
	if p.TryPrivate != nil {
		private = *p.TryPrivate
	}
	if private {
		ladder = append(ladder, dialect{version: version, private: true})
	}
	return append(ladder, dialect{version: version})
}

// wouldEcho reports whether a plain subscription for an inbound route would
// bring back what the bridge has sent.
func (p *plan) wouldEcho(in route) bool { return !p.preset.neverEchoes && p.out.reach(in.Filter) }

func (p *plan) preventsEcho(d dialect) bool {
	return d.private || d.version == mqtt.V5 && !p.preset.noNoLocal
}

func (p *plan) cleanStart() bool {
	if p.CleanStart != nil {
		return *p.CleanStart
	}
	return len(p.in) == 0
}
