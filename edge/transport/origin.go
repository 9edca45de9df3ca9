package transport

import (
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
)

// localDomains are not for sale, so no site on the internet has a name in them.
var localDomains = []string{".local", ".lan", ".home.arpa", ".internal", ".localhost"}

// originAllowed keeps the sites that a user visits from reaching a listener
// through the user's browser.
func originAllowed(request *http.Request, l *Listener) bool {
	origin := request.Header.Get("Origin")
	if origin == "" {
		return true // not a browser
	}
	page, asked := hostOf(origin), hostOf("//"+request.Host)
	if isLoopback(page) && isLoopback(asked) {
		return true
	}
	// A site can point its own name at this machine, but gets no certificate for it here.
	if page != "" && page == asked && (l.TLS != nil || isLocalName(page)) {
		return true
	}
	return slices.ContainsFunc(l.Origins, func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), page)
		return matched
	})
}

func hostOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return strings.ToLower(parsed.Hostname())
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// isLocalName says that no stranger's DNS decides where host leads.
func isLocalName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || !strings.Contains(host, ".") ||
		slices.ContainsFunc(localDomains, func(domain string) bool { return strings.HasSuffix(host, domain) })
}
