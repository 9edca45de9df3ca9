package bridge

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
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

// compile checks the settings and turns them into a plan.
func compile(s Settings) (*plan, error) {
	var problems []error
	p := s.plan(func(key, problem string) {
		problems = append(problems, fmt.Errorf("bridge %q: %s: %s", s.Name, key, problem))
	})
	return p, errors.Join(problems...)
}

// plan returns a plan that is usable only if nothing was reported.
func (s *Settings) plan(report reporter) *plan {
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
	p.loadCredentials(report)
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

func (p *plan) equal(other *plan) bool {
	return p.files == other.files && reflect.DeepEqual(p.Settings, other.Settings)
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

func (p *plan) loadCredentials(report reporter) {
	digest := sha256.New()
	read := func(key, path string) []byte {
		if path == "" {
			return nil
		}
		data, err := os.ReadFile(path)
		if err != nil {
			report(key, fmt.Sprintf("%v; name a file that Limpet's user can read", err))
			return nil
		}
		fmt.Fprintf(digest, "%s %d %s", key, len(data), data)
		return data
	}
	p.password = cmp.Or(p.Password, strings.TrimRight(strings.TrimPrefix(string(read("password_file", p.PasswordFile)), "\uFEFF"), "\r\n"))

	// Resuming a TLS session saves the certificates' few kilobytes at each reconnect.
	p.tls = &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(len(p.URLs))}
	if ca := read("ca_file", p.CAFile); ca != nil {
		p.tls.RootCAs = x509.NewCertPool()
		if !p.tls.RootCAs.AppendCertsFromPEM(ca) {
			report("ca_file", fmt.Sprintf("%q holds no certificate; it must be in PEM format", p.CAFile))
		}
	}
	if cert, key := read("cert_file", p.CertFile), read("key_file", p.KeyFile); cert != nil && key != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			report("cert_file", fmt.Sprintf("%v; cert_file and key_file must be a matching pair in PEM format, the key not encrypted", err))
		}
		// Offered whichever authorities the upstream lists, as some list none of their devices'.
		p.tls.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	digest.Sum(p.files[:0])
}

func (p *plan) tlsFor(e *endpoint) *tls.Config {
	config := p.tls.Clone()
	config.ServerName = p.serverName(e)
	config.NextProtos = p.ALPN
	if len(p.ALPN) == 0 && p.preset.alpnOn443 != "" && !e.webSocket && e.url.Port() == "443" {
		config.NextProtos = []string{p.preset.alpnOn443}
	}
	return config
}

func (p *plan) serverName(e *endpoint) string { return cmp.Or(p.ServerName, e.url.Hostname()) }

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
