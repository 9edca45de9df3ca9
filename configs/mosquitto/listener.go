package mosquitto

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"
)

// listenersInUse includes the implicit listener if port or bind_address ask for
// it, or if there is no other.
func (s *setup) listenersInUse() []*scope {
	if len(s.listeners) == 0 || s.implicit.peek("port", "bind_address") != nil {
		return slices.Concat([]*scope{&s.implicit}, s.listeners)
	}
	return s.listeners
}

func (t *translation) access() {
	t.flag(t.global.take("per_listener_settings"), false)
	t.begin("[auth]")
	t.copyPath("password_file", t.global.take("password_file"))
	t.copyPath("acl_file", t.global.take("acl_file"))
	for _, l := range t.listenersInUse() {
		t.listener(l)
	}
	t.begin("[admin]")
	t.comment(`Mosquitto had no console. For Limpet's, set this to "127.0.0.1:8183".`)
	t.setText("address", "")
}

func (t *translation) listener(l *scope) {
	address, isLocalOnly := t.address(l)
	t.begin("[[listener]]")
	t.setText("address", address)
	obstacles := slices.Concat(t.obstacles(l), t.protocol(l), t.listenerTLS(l))
	t.copyPath("acl_file", l.take("acl_file"))

	if len(obstacles) > 0 {
		t.comment("Admits nobody, because of " + strings.Join(obstacles, " and ") + "; see the notes at the end.")
		t.comment("To open it, replace the next line with those that are commented out.")
		t.setText("password_file", "")
		t.off = true
		defer func() { t.off = false }()
	}
	t.copyPath("password_file", l.take("password_file"))
	if t.flag(l.take("use_identity_as_username"), false) {
		t.setBool("username_from_cert", true)
	}
	anonymous := t.flag(t.global.take("allow_anonymous"), isLocalOnly)
	anonymous = t.flag(l.take("allow_anonymous"), anonymous)
	t.setBool("allow_anonymous", t.flag(l.take("listener_allow_anonymous"), anonymous))
}

// address also says whether this is what Mosquitto serves with no listener at all.
func (t *translation) address(l *scope) (address string, isLocalOnly bool) {
	source := cmp.Or(l.take("listener"), l.take("port"))
	bound := l.take("bind_address")
	if source == nil && bound == nil {
		return "127.0.0.1:1883", true
	}
	port, host := "1883", ""
	if source != nil {
		port, host = cutWord(source.value)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || port == "0" && host == "" {
			t.refuse(source, "a port, and optionally an address")
		}
	}
	if port == "0" {
		return "unix:" + source.locate(host), false
	}
	if bound != nil {
		host = bound.value
	}
	if host = firstWord(host); strings.HasPrefix(host, "#") {
		host = ""
	}
	if domain := l.take("socket_domain"); domain != nil && host == "" {
		host = map[string]string{"ipv4": "0.0.0.0", "ipv6": "::"}[strings.ToLower(firstWord(domain.value))]
	}
	return net.JoinHostPort(host, port), false
}

// obstacles names the restrictions on a listener that cannot be carried over.
func (t *translation) obstacles(l *scope) []string {
	var names []string
	for _, r := range restrictions {
		wanted := strings.Fields(r.names)
		for _, o := range slices.Concat(t.global.takeAll(wanted...), l.takeAll(wanted...)) {
			isSwitch := strings.HasPrefix(o.name, "use_") || strings.HasSuffix(o.name, "_require_tls")
			if isSwitch && !t.flag(o, false) {
				continue
			}
			o.note = "the listener was left closed: " + r.advice
			if !slices.Contains(names, o.name) {
				names = append(names, o.name)
			}
		}
	}
	return names
}

// listenerTLS returns the names of options that keep it from being as strict as it was.
func (t *translation) listenerTLS(l *scope) (obstacles []string) {
	var needsCert *option
	for _, o := range []*option{l.peek("use_identity_as_username"), l.take("require_certificate")} {
		if t.flag(o, false) {
			needsCert = o
		}
	}
	cert, key := l.take("certfile"), l.take("keyfile")
	t.copyPath("cert_file", cert)
	t.copyPath("key_file", key)
	if cert != nil {
		if o := l.take("tls_version"); o != nil && strings.EqualFold(firstWord(o.value), "tlsv1.3") {
			t.setText("min_tls_version", "1.3")
		} else if o != nil && !strings.EqualFold(firstWord(o.value), "tlsv1.2") {
			o.note = "Limpet takes TLS 1.2 or later"
		}
	}
	switch {
	case needsCert == nil:
	case cert == nil || l.peek("cafile") == nil:
		needsCert.note = "the listener was left closed: Limpet needs cert_file, and the clients' authorities in one client_ca_file"
		if o := l.take("capath"); o != nil {
			o.note = "left out: join its certificates into one file, and name that as client_ca_file"
		}
		return []string{needsCert.name}
	default:
		t.copyPath("client_ca_file", l.take("cafile"))
		if o := l.take("capath"); o != nil {
			o.note = "left out: append its certificates to client_ca_file"
		}
	}
	return nil
}

// protocol returns the option's name if Limpet lacks what it asks for.
func (t *translation) protocol(l *scope) (obstacles []string) {
	o := l.take("protocol")
	if o == nil {
		return nil
	}
	switch strings.ToLower(firstWord(o.value)) {
	case "mqtt":
	case "websockets":
		t.setText("protocol", "websocket")
		t.origins(l)
	default:
		o.note = "the listener was left closed: Limpet's listeners speak only MQTT and WebSocket"
		return []string{o.name}
	}
	return nil
}

func (t *translation) origins(l *scope) {
	var hosts []string
	for _, o := range l.takeAll("websockets_origin") {
		_, host, _ := strings.Cut(firstWord(o.value), "://")
		hosts = append(hosts, strings.TrimSuffix(cmp.Or(host, firstWord(o.value)), "/"))
	}
	if len(hosts) > 0 {
		t.setList("allowed_origins", hosts)
	}
}
