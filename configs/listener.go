package configs

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/edge/auth"
)

// maxSocketPath is what fits in a Unix socket's address on every system.
const maxSocketPath = 103

// isLocal says whether only this machine can reach an address.
func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return strings.HasPrefix(address, "unix:") || strings.EqualFold(host, "localhost") || ip.IsLoopback()
}

// CheckAddress says why a listener cannot have this address.
func CheckAddress(address string) error {
	if socket, isUnix := strings.CutPrefix(address, "unix:"); !isUnix {
		return checkHostPort(address)
	} else if socket == "" || len(socket) > maxSocketPath {
		return fmt.Errorf(`a socket's path takes 1 to %d bytes and this has %d; use one like "unix:/run/limpet/mqtt.sock"`, maxSocketPath, len(socket))
	}
	return nil
}

func checkHostPort(address string) error {
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		return fmt.Errorf(`%[1]s is only a port; write "127.0.0.1:%[1]s" for this machine alone, or ":%[1]s" for every network`, address)
	}
	if strings.Contains(address, "://") {
		return errors.New(`is a URL; write only host:port, like "127.0.0.1:1883"`)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, " */") {
		return fmt.Errorf(`%.80q is not host:port; write it like "127.0.0.1:1883", "[::1]:1883" or ":1883"`, address)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("%.20q is not a port; use a number up to 65535", port)
	}
	if _, err := netip.ParseAddr(host); err != nil && host != "" && strings.Trim(host, "0123456789.") == "" {
		return fmt.Errorf("%.80q is not an IP address; write four numbers up to 255, like 192.168.1.10", host)
	}
	return nil
}

func (l *loader) checkListeners() {
	addresses := map[string]string{}
	for i := range l.config.Listeners {
		listener, key := &l.config.Listeners[i], fmt.Sprintf("listener[%d]", i)
		l.checkListenerAddress(key+".address", listener)
		l.checkPushedSocket(key+".address", listener.Address)
		l.checkUnique(addresses, key+".address", listener.Address)
		l.checkChoice(key+".protocol", listener.Protocol, "mqtt", "websocket")
		l.checkOrigins(key+".allowed_origins", listener)
		l.loadListenerTLS(key, listener)
	}
}

func (l *loader) checkOrigins(key string, listener *Listener) {
	if len(listener.AllowedOrigins) > 0 && !listener.IsWebSocket() {
		l.reportf(key, `is for web pages; add protocol = "websocket", or remove the key`)
	}
	for _, origin := range listener.AllowedOrigins {
		if _, err := path.Match(origin, ""); err != nil || origin == "" || strings.Contains(origin, "/") {
			l.reportf(key, `%.80q is not a host; write it like "*.example.com", without https://`, origin)
		}
	}
}

func (l *loader) checkListenerAddress(key string, listener *Listener) {
	if scheme, socket, _ := strings.Cut(listener.Address, ":"); !strings.EqualFold(scheme, "unix") {
		listener.Address = lowerHost(listener.Address)
	} else if socket != "" {
		listener.Address = "unix:" + absolute(bind.Resolve(l.position(key).File, socket))
	}
	if listener.Address == "" {
		l.reportf(key, `is missing; add address = "127.0.0.1:1883" for this machine alone, or ":1883" for every network`)
	} else if err := CheckAddress(listener.Address); err != nil {
		l.reportf(key, "%v", err)
	}
}

// lowerHost folds an address's case, but for an IPv6 zone, which names an interface.
func lowerHost(address string) string {
	host, _, _ := strings.Cut(address, "%")
	return strings.ToLower(host) + address[len(host):]
}

func (l *loader) checkAdmin() {
	admin := &l.config.Admin
	if admin.Address = lowerHost(strings.TrimSpace(admin.Address)); admin.Address == "" {
		return
	}
	if err := checkHostPort(admin.Address); err != nil {
		l.reportf("admin.address", "%v", err)
	}
	for _, listener := range l.config.Listeners {
		if listener.Address == admin.Address && !strings.HasSuffix(admin.Address, ":0") {
			l.reportf("admin.address", "%s is a listener's address too; give one of them another port", admin.Address)
		}
	}
	for _, host := range admin.AllowedHosts {
		if name := strings.TrimPrefix(host, "*."); name == "" || strings.ContainsAny(name, "*/: ") {
			l.reportf("admin.allowed_hosts", `%.80q is not a host; write it like "gw.example.com" or "*.example.com", without a scheme or port`, host)
		}
	}
	admin.TLS = l.loadKeyPair("admin", admin.CertFile, admin.KeyFile)
	admin.Token = l.loadToken(admin.TokenFile)
}

func (l *loader) loadToken(path string) string {
	if path == "" {
		return ""
	}
	text, err := l.config.Inputs.readText(l.files, path)
	token := strings.TrimSpace(string(text))
	if err != nil {
		l.reportf("admin.token_file", "%s %v", path, err)
	} else if err := auth.CheckToken(token); err != nil {
		l.reportf("admin.token_file", "%s will not do: %v", path, err)
	}
	return token
}

// accessFiles returns the password and ACL files in force on a listener.
func (c *Config) accessFiles(listener Listener) (passwords, acl string) {
	return *cmp.Or(listener.PasswordFile, &c.Auth.PasswordFile), *cmp.Or(listener.ACLFile, &c.Auth.ACLFile)
}
