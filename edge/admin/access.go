package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// access is who may use the TCP address. It never changes: a reload brings a new one.
type access struct {
	url    string
	tokens tokens
	hosts  []string // in lower case; *.NAME stands for any name under NAME

	// revoked ends with the tokens or the address, and takes the streams with it.
	revoked context.Context
	revoke  context.CancelFunc
}

func (s *Server) newAccess(settings Settings, bound net.Addr) *access {
	a := &access{url: consoleURL(settings, bound), hosts: ownHosts(settings)}
	a.tokens[reader] = s.loadToken(reader)
	if a.tokens[admin] = settings.Token; settings.Token == "" {
		a.tokens[admin] = s.loadToken(admin)
	}
	return a
}

func (s *Server) setAccess(next *access) {
	old := s.access.Load()
	if old != nil && next != nil && old.tokens == next.tokens && old.url == next.url {
		next.revoked, next.revoke = old.revoked, old.revoke
		s.access.Store(next)
		return
	}
	if next != nil {
		next.revoked, next.revoke = context.WithCancel(s.ctx)
	}
	s.access.Store(next)
	if old != nil {
		old.revoke()
	}
}

func consoleURL(settings Settings, bound net.Addr) string {
	scheme, host := "http", hostOf(settings.Address)
	if settings.TLS != nil {
		scheme = "https"
	}
	if bound.(*net.TCPAddr).IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return scheme + "://" + net.JoinHostPort(host, portOf(bound.String()))
}

// ownHosts returns the names that a stranger cannot point at this machine.
func ownHosts(settings Settings) []string {
	hosts := slices.Concat([]string{"localhost", "*.localhost", hostOf(settings.Address)}, settings.Hosts)
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name, name+".local")
	}
	if settings.TLS != nil {
		for _, cert := range settings.TLS.Certificates {
			if cert.Leaf != nil {
				hosts = append(hosts, cert.Leaf.DNSNames...)
			}
		}
	}
	for i, host := range hosts {
		hosts[i] = strings.ToLower(host)
	}
	return hosts
}

// hostOf drops any port and brackets.
func hostOf(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }

// checkHost stops DNS rebinding, in which a page reaches us under its own site's name.
func (a *access) checkHost(r *http.Request) error {
	host := strings.TrimSuffix(strings.ToLower(hostOf(r.Host)), ".")
	if _, err := netip.ParseAddr(host); err == nil {
		return nil
	}
	for _, own := range a.hosts {
		if suffix, wild := strings.CutPrefix(own, "*"); host == own || wild && strings.HasSuffix(host, suffix) {
			return nil
		}
	}
	return failf(forbidden, "this gateway is not known as %.100q; use its IP address, or add the name to admin.allowed_hosts", host)
}

// checkOrigin stops another page's requests. SameSite alone would not: to a
// browser, every port of a host is the same site.
func checkOrigin(r *http.Request) error {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	_, originHost, _ := strings.Cut(origin, "://")
	if site == "same-origin" || site == "none" || site == "" && (origin == "" || strings.EqualFold(originHost, r.Host)) {
		return nil
	}
	return failf(forbidden, "requests from other web pages are refused")
}

// roleOf takes the same time whatever the token.
func (a *access) roleOf(token string) role {
	found, given := nobody, sha256.Sum256([]byte(token))
	for _, r := range []role{reader, admin} {
		if own := sha256.Sum256([]byte(a.tokens[r])); subtle.ConstantTimeCompare(given[:], own[:]) == 1 {
			found = r
		}
	}
	return found
}
