package mosquitto

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// openers lists the options for which Mosquitto 2.0 opens the implicit listener
// although there are others, with the values for which it does not.
var openers = []struct{ names, idle string }{
	{`port bind_address bind_interface socket_domain mount_point cafile capath certfile keyfile crlfile ciphers ciphers_tls1.3
		dhparamfile tls_engine tls_engine_kpass_sha1 psk_hint psk_file password_file plugin auth_plugin`, ""},
	{"require_certificate use_identity_as_username use_subject_as_username use_username_as_clientid", off},
	{"allow_zero_length_clientid", on},
	{"max_connections", "-1"},
	{"max_qos maximum_qos", "2"},
	{"protocol", "mqtt"},
	{"tls_keyform", "pem"},
}

// implicitOpener returns an option that opens the implicit listener, or nil.
func (s *setup) implicitOpener() *option {
	for _, opener := range openers {
		for name := range strings.FieldsSeq(opener.names) {
			if o := s.implicit.peek(name); o != nil && !isOneOf(strings.ToLower(firstWord(o.value)), opener.idle) {
				return o
			}
		}
	}
	return nil
}

func (s *setup) listenersInUse() []*scope {
	if len(s.listeners) == 0 || s.implicitOpener() != nil {
		return slices.Concat([]*scope{&s.implicit}, s.listeners)
	}
	return s.listeners
}

// openerOf returns the option to which a listener is due. Without one, Mosquitto
// serves anyone, but only on this machine.
func (t *translation) openerOf(s *scope) *option {
	if o := s.peek("listener", "port", "bind_address"); o != nil {
		return o
	}
	o := t.implicitOpener()
	switch {
	case o == nil:
	case len(t.listeners) == 0:
		o.block("with no listener line, it makes Mosquitto 2.0.11 admit anyone from any network; put the listener line that you mean above it")
	default:
		t.differ(o, "no listener line is above it, so port 1883 is open too, as in Mosquitto")
	}
	return o
}

// A listener is what one of Mosquitto's comes to. An option is nil if it does not apply.
type listener struct {
	opener    *option
	addresses []string

	webSocket bool
	origins   []string

	cert, key, clientCA *option
	onlyTLS13           bool
	userFromCert        bool

	anonymous bool
	accessFiles
	// blockedBy names the options for which it has to stay closed.
	blockedBy []string
}

type accessFiles struct {
	passwords, acl *option
	// checksNames says that Mosquitto had a password file, even if an empty one.
	checksNames bool
}

func (t *translation) access() {
	t.flag(t.global.take("per_listener_settings"), false)
	t.global.blockUnsupported()
	shared := t.global.takeAccessFiles()
	t.begin("[auth]", nil)
	t.copyPath("password_file", shared.passwords)
	t.copyPath("acl_file", shared.acl)
	for _, s := range t.listenersInUse() {
		l := t.listener(s, shared)
		for _, address := range l.addresses {
			t.writeListener(&l, address)
		}
	}
	t.begin("[admin]", nil)
	t.comment(`Mosquitto had no console. For Limpet's, set this to "127.0.0.1:8183".`)
	t.setText("address", "")
}

// takeAccessFiles leaves out an empty file, which Limpet takes for an unfinished save.
func (s *scope) takeAccessFiles() accessFiles {
	f := accessFiles{passwords: s.take(accessFileOptions("password_file")...), acl: s.take(accessFileOptions("acl_file")...)}
	f.checksNames = f.passwords != nil
	if f.passwords.namesEmptyFile() {
		f.passwords.note = "left out: the file is empty, so a user name is not refused, but ignored; name it as password_file once it has a user"
		f.passwords = nil
	}
	if f.acl.namesEmptyFile() {
		f.acl.block("the file is empty, which forbids everything; if that is meant, put a comment line in it")
		f.acl = nil
	}
	return f
}

func (o *option) namesEmptyFile() bool {
	if o == nil {
		return false
	}
	text, err := textfile.Read(o.locate(o.value))
	return err == nil && len(bytes.TrimSpace(text)) == 0
}

func (t *translation) listener(s *scope, shared accessFiles) listener {
	l := listener{opener: t.openerOf(s), accessFiles: s.takeAccessFiles()}
	l.addresses = t.addresses(s, l.opener)
	s.blockUnsupported()
	t.protocol(s, &l)
	t.listenerTLS(s, &l)

	l.anonymous = t.flag(t.global.take("allow_anonymous"), l.opener == nil)
	l.anonymous = t.flag(s.take("allow_anonymous"), l.anonymous)
	l.anonymous = t.flag(s.take("listener_allow_anonymous"), l.anonymous)
	for _, pair := range [][2]*option{{l.passwords, shared.passwords}, {l.acl, shared.acl}} {
		if own, other := pair[0], pair[1]; own != nil && other != nil {
			own.block("Mosquitto also consults the file for all listeners, and Limpet takes only one; join the two")
		}
	}
	namesUnproven := l.anonymous && !l.userFromCert && !l.checksNames && !shared.checksNames
	if acl := cmp.Or(l.acl, shared.acl); namesUnproven && acl.namesACLWithUsers() {
		acl.block("it has rules for user names, which Limpet trusts only with a password or certificate; add a password_file")
	}
	l.blockedBy = slices.Concat(t.global.blockedBy(), s.blockedBy())
	return l
}

func (o *option) namesACLWithUsers() bool {
	if o == nil {
		return false
	}
	text, _ := textfile.Read(o.locate(o.value)) // The check of the result reports a bad file.
	for line := range strings.Lines(string(text)) {
		if word, rest := cutWord(line); word == "user" || word == "pattern" && strings.Contains(rest, "%u") {
			return true
		}
	}
	return false
}

func (t *translation) protocol(s *scope, l *listener) {
	o := s.take("protocol")
	if o == nil {
		return
	}
	switch strings.ToLower(firstWord(o.value)) {
	case "mqtt":
	case "websockets":
		l.webSocket = true
		for _, origin := range s.takeAll("websockets_origin") {
			_, host, _ := strings.Cut(firstWord(origin.value), "://")
			l.origins = append(l.origins, strings.TrimSuffix(cmp.Or(host, firstWord(origin.value)), "/"))
		}
		if len(l.origins) == 0 {
			l.origins = []string{"*"}
		}
	default:
		o.block("Limpet's listeners speak only MQTT and WebSocket; see [admin] for its own API")
	}
}

// listenerTLS leaves the options for client certificates alone without a
// certificate of the listener's own, as Mosquitto does.
func (t *translation) listenerTLS(s *scope, l *listener) {
	l.cert, l.key = s.take("certfile"), s.take("keyfile")
	if l.cert == nil {
		return
	}
	if o := s.take("tls_version"); o != nil {
		version := strings.ToLower(firstWord(o.value))
		l.onlyTLS13 = version == "tlsv1.3"
		if !isOneOf(version, "tlsv1.2 tlsv1.3") {
			o.note = "Limpet takes TLS 1.2 or later"
		}
	}
	required, identity := s.take("require_certificate"), s.take("use_identity_as_username")
	switch {
	case !t.flag(required, false):
		if t.flag(identity, false) {
			identity.block("without require_certificate true, Mosquitto admits nobody here; add that, or remove the line")
		}
	case s.peek("capath") != nil:
		s.take("capath").block("Limpet reads the clients' authorities from one file; join them, and name that as cafile")
	case s.peek("cafile") == nil:
		required.block("it needs the clients' authorities; add cafile")
	default:
		l.clientCA = s.take("cafile")
		l.userFromCert = t.flag(identity, false)
	}
}

func (t *translation) writeListener(l *listener, address string) {
	t.begin("[[listener]]", l.opener)
	t.setText("address", address)
	if l.webSocket {
		t.setText("protocol", "websocket")
		if slices.Contains(l.origins, "*") {
			t.comment("As in Mosquitto, a page from any web site may connect. Remove this line unless one has to.")
		}
		t.setList("allowed_origins", l.origins)
	}
	t.copyPath("cert_file", l.cert)
	t.copyPath("key_file", l.key)
	if l.onlyTLS13 {
		t.setText("min_tls_version", "1.3")
	}
	t.copyPath("client_ca_file", l.clientCA)
	t.copyPath("acl_file", l.acl)
	if len(l.blockedBy) > 0 {
		t.comment("Admits nobody, because of " + strings.Join(l.blockedBy, " and ") + "; see the end of this file.")
		t.comment("To open it, replace the next line with those that are commented out.")
		t.setText("password_file", "")
		t.off = true
		defer func() { t.off = false }()
	}
	t.copyPath("password_file", l.passwords)
	if l.userFromCert {
		t.setBool("username_from_cert", true)
	}
	t.setBool("allow_anonymous", l.anonymous)
}
