package mosquitto

import (
	"cmp"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

const longestBridgeName = 64

func (t *translation) bridge(b *scope) {
	connection := b.take("connection")
	name := firstWord(connection.value)
	b.blockUnsupported()
	usesTLS := t.bridgeTrust(b)
	rules := t.rules(connection, b.takeAll("topic"))
	t.off = len(b.blockedBy()) > 0
	defer func() { t.off = false }()

	t.begin("[[bridge]]", connection)
	newName := t.bridgeName(connection, name)
	t.setText("name", newName)
	if o := b.take("local_clientid"); o != nil {
		t.localIDs[newName] = o.value
		o.note = "only the import of the database needs it, as --bridge " + newName + "=" + o.value
	}
	addresses := b.take("address", "addresses")
	t.setList("urls", t.urls(connection, addresses, usesTLS))
	t.credit(addresses)
	clientID := remoteClientID(b, name)
	t.setText("client_id", clientID)
	if user := b.take("remote_username", "username"); user != nil {
		t.copyText("username", user)
		t.copyText("password", b.take("remote_password", "password"))
	}
	if usesTLS {
		t.bridgeTLS(b)
	}
	t.bridgeSession(b)
	if t.packetBytes > roomyPacket {
		t.setText("max_inbound_size", bind.FormatSize(t.packetBytes))
	}
	if t.queueBytes > 0 {
		t.setText("max_queued_bytes", bind.FormatSize(t.queueBytes))
	}
	t.bridgeTiming(b)
	t.notifications(b, clientID)
	t.writeRules(rules, t.flag(b.take("bridge_outgoing_retain"), true))
}

// bridgeTrust says whether a bridge uses TLS. Limpet's trusts one file or else
// the system's authorities, where Mosquitto's can add several sources together.
func (t *translation) bridgeTrust(b *scope) (usesTLS bool) {
	file, dir, system := b.peek("bridge_cafile"), b.take("bridge_capath"), b.take("bridge_tls_use_os_certs")
	if !t.flag(system, false) {
		system = nil
	}
	switch other := cmp.Or(dir, system); {
	case file != nil && other != nil:
		other.block("Limpet trusts either one file or the system's authorities; remove this line or bridge_cafile, whichever the upstream does not need")
	case dir != nil && filepath.Clean(dir.value) != "/etc/ssl/certs":
		dir.block("Limpet reads authorities from one file; join them, and name that as bridge_cafile")
	}
	if insecure := b.peek("bridge_insecure"); file == nil && cmp.Or(dir, system) != nil && t.flag(insecure, false) {
		insecure.block("with the system's authorities it would trust anyone's certificate; remove the line, and set server_name if need be")
	}
	return cmp.Or(file, dir, system) != nil
}

func (t *translation) bridgeTLS(b *scope) {
	t.copyPath("ca_file", b.take("bridge_cafile"))
	t.copyPath("cert_file", b.take("bridge_certfile"))
	t.copyPath("key_file", b.take("bridge_keyfile"))
	if o := b.take("bridge_insecure"); t.flag(o, false) {
		t.setBool("verify_name", false)
		t.credit(o)
	}
	if o := b.take("bridge_alpn"); o != nil {
		t.setList("alpn", []string{o.value})
	}
}

// bridgeName makes a name that is safe in a topic and a URL, and no other bridge's.
func (t *translation) bridgeName(connection *option, original string) string {
	if original == "" {
		t.refuse(connection, "a name")
	}
	base := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '.' {
			return r
		}
		return '-'
	}, original)
	name := base[:min(len(base), longestBridgeName)]
	for n := 2; t.bridgeNames[name] || strings.Trim(name, ".") == ""; n++ {
		suffix := "-" + strconv.Itoa(n)
		name = base[:min(len(base), longestBridgeName-len(suffix))] + suffix
	}
	t.bridgeNames[name] = true
	if name != original {
		connection.note = "renamed to " + name
	}
	return name
}

func remoteClientID(b *scope, name string) string {
	if o := b.take("remote_clientid", "clientid"); o != nil {
		return o.value
	}
	host, _ := os.Hostname() // Mosquitto's default; the name alone will do
	return host + "." + name
}

func (t *translation) urls(connection, addresses *option, usesTLS bool) (urls []string) {
	if addresses == nil {
		t.refuse(connection, "an address line below it")
		return nil
	}
	scheme := "mqtt://"
	if usesTLS {
		scheme = "mqtts://"
	}
	for address := range strings.FieldsSeq(addresses.value) {
		if address[0] == '#' {
			break
		}
		// Mosquitto splits at the last colon, also in an IPv6 address.
		host, port := address, "1883"
		if colon := strings.LastIndexByte(address, ':'); colon >= 0 && !strings.HasSuffix(address, "]") {
			host, port = address[:colon], address[colon+1:]
		}
		urls = append(urls, scheme+net.JoinHostPort(strings.Trim(host, "[]"), port))
	}
	return urls
}

func (t *translation) bridgeSession(b *scope) {
	version := "3.1.1"
	if o := b.take("bridge_protocol_version"); o != nil {
		versions := map[string]string{"mqttv31": "3.1", "mqttv311": "3.1.1", "mqttv50": "5"}
		if version = versions[strings.ToLower(firstWord(o.value))]; version == "" {
			t.refuse(o, "mqttv31, mqttv311 or mqttv50")
		}
	}
	t.setText("protocol_version", version)
	clean := b.take("cleansession")
	t.setBool("clean_start", t.flag(clean, false))
	if t.flag(clean, false) && t.flag(b.peek("local_cleansession"), true) {
		clean.note = "only the upstream forgets the session; out rules at QoS 1 still spool during an outage, and ttl limits that"
	}
	if private := t.flag(b.take("try_private"), true); version != "5" {
		t.setBool("try_private", private)
	} else if seconds := t.number(b.take("bridge_session_expiry_interval")); seconds >= math.MaxUint32 {
		t.setText("session_expiry", "never")
	} else if seconds > 0 {
		t.setSeconds("session_expiry", seconds)
	}
	if o := b.take("bridge_max_packet_size"); t.number(o) > 0 {
		t.setText("max_packet_size", bind.FormatSize(o.within(t.number(o), 128, largestPacket)))
	}
}

func (t *translation) bridgeTiming(b *scope) {
	if o := b.take("keepalive_interval"); o != nil {
		t.setSeconds("keep_alive", o.within(t.number(o), 5, math.MaxUint16))
	}
	if o := b.take("restart_timeout"); o != nil {
		numbers, _, _ := strings.Cut(o.value, "#")
		base, rest := cutWord(numbers)
		seconds, err := strconv.ParseInt(cmp.Or(firstWord(rest), base), 10, 32)
		if err != nil {
			t.refuse(o, "one to three numbers of seconds")
		}
		t.setSeconds("max_backoff", o.within(seconds, 1, 3600))
	}
}

func (t *translation) notifications(b *scope, clientID string) {
	enabled := t.flag(b.take("notifications"), true)
	localOnly := t.flag(b.take("notifications_local_only"), false)
	topic, source := "$SYS/broker/connection/"+clientID+"/state", b.peek("remote_clientid", "clientid")
	if o := b.take("notification_topic"); o != nil {
		topic, source = o.value, o
	}
	if !enabled {
		return
	}
	t.setText("state_topic", topic)
	t.credit(source)
	if !localOnly {
		t.setText("status_topic", topic)
		t.credit(source)
		t.setText("online_payload", "1")
		t.setText("offline_payload", "0")
	}
}
