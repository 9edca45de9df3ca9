package mosquitto

import (
	"cmp"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

func (t *translation) bridge(b *scope) {
	connection := b.take("connection")
	t.off = holdsBack(b, connection)
	defer func() { t.off = false }()

	t.begin("[[bridge]]")
	t.setText("name", bridgeName(connection))
	usesTLS := t.bridgeUsesTLS(b)
	t.setList("urls", t.urls(connection, b.take("address", "addresses"), usesTLS))
	clientID := remoteClientID(b, connection.value)
	t.setText("client_id", clientID)
	t.copyText("username", b.take("remote_username", "username"))
	t.copyText("password", b.take("remote_password", "password"))
	if usesTLS {
		t.copyPath("ca_file", b.take("bridge_cafile"))
		t.copyPath("cert_file", b.take("bridge_certfile"))
		t.copyPath("key_file", b.take("bridge_keyfile"))
		if o := b.take("bridge_alpn"); o != nil {
			t.setList("alpn", []string{o.value})
		}
	}
	t.bridgeSession(b)
	t.bridgeTiming(b)
	t.notifications(b, clientID)
	keepsRetain := t.flag(b.take("bridge_outgoing_retain"), true)
	for _, o := range b.takeAll("topic") {
		t.rule(o, keepsRetain)
	}
}

// holdsBack says whether a bridge has to be commented out: it cannot work, or
// would send more, or to someone less trusted, than it did.
func holdsBack(b *scope, connection *option) (held bool) {
	hold := func(o *option, why string) {
		o.note, held = "the bridge was commented out: "+why, true
	}
	if b.peek("topic") == nil {
		hold(connection, "it has no topic lines")
	}
	for _, o := range b.takeAll("bridge_psk", "bridge_identity") {
		hold(o, "Limpet has no pre-shared keys; use certificates")
	}
	if o := b.take("bridge_capath"); o != nil && b.peek("bridge_cafile") != nil {
		o.note = "left out: append its certificates to ca_file"
	} else if o != nil && filepath.Clean(o.value) != "/etc/ssl/certs" {
		hold(o, "join its certificates into one file, and name that as ca_file")
	}
	if o := b.take("start_type"); o != nil && strings.EqualFold(firstWord(o.value), "manual") {
		hold(o, "it did not start by itself")
	} else if o != nil && !strings.EqualFold(firstWord(o.value), "automatic") {
		o.note = "left out: a bridge always stays connected; see max_bytes_per_day for a metered link"
	}
	return held
}

func (t *translation) bridgeUsesTLS(b *scope) bool {
	system := b.take("bridge_tls_use_os_certs")
	if t.flag(system, false) && b.peek("bridge_cafile") != nil {
		system.note = "left out: with ca_file, only that file is trusted"
	}
	if o := b.peek("bridge_insecure"); !t.flag(o, false) {
		b.take("bridge_insecure")
	}
	return t.flag(system, false) || b.peek("bridge_cafile", "bridge_capath", "bridge_psk") != nil
}

// bridgeName keeps the characters that are safe in a topic and a URL.
func bridgeName(connection *option) string {
	name := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '.' {
			return r
		}
		return '-'
	}, connection.value)
	name = name[:min(len(name), 64)]
	if name != connection.value && connection.note == "" {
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
	t.setBool("clean_start", t.flag(b.take("cleansession"), false))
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
		base, rest := cutWord(o.value)
		seconds, err := strconv.ParseInt(cmp.Or(firstWord(rest), base), 10, 32)
		if err != nil {
			t.refuse(o, "one to three numbers of seconds")
		}
		t.setSeconds("max_backoff", o.within(seconds, 1, 3600))
	}
}

func (t *translation) setSeconds(key string, seconds int64) {
	t.setText(key, bind.FormatDuration(time.Duration(seconds)*time.Second))
}

func (t *translation) notifications(b *scope, clientID string) {
	enabled, localOnly := t.flag(b.take("notifications"), true), t.flag(b.take("notifications_local_only"), false)
	topic := "$SYS/broker/connection/" + clientID + "/state"
	if o := b.take("notification_topic"); o != nil {
		topic = o.value
	}
	if o := b.peek("notifications", "notifications_local_only", "notification_topic"); o != nil && enabled {
		o.note = "locally, the bridge's state is on $SYS/limpet/bridge/NAME instead"
	}
	if enabled && !localOnly {
		t.setText("status_topic", topic)
		t.setText("online_payload", "1")
		t.setText("offline_payload", "0")
	}
}

// rule translates "topic PATTERN [DIRECTION [QOS [LOCAL-PREFIX REMOTE-PREFIX]]]".
func (t *translation) rule(o *option, keepsRetain bool) {
	words := []string{"", "out", "0", "", ""}
	copy(words, topicWords(o.value))
	direction, qos := strings.ToLower(words[1]), words[2]
	if o.value == "" || !isOneOf(direction, "out in both") || !isOneOf(qos, "0 1 2") {
		t.refuse(o, "a pattern, then optionally out, in or both, a QoS, and two prefixes")
		return
	}
	if qos == "2" {
		qos, o.note = "1", "QoS 2 became 1: nothing is lost, but a message may cross twice"
	}
	for _, side := range []string{"out", "in"} {
		if direction != side && direction != "both" {
			continue
		}
		t.begin("[[bridge." + side + "]]")
		t.setText("filter", words[0])
		t.line("qos = " + qos)
		for i, key := range []string{"local_prefix", "remote_prefix"} {
			if prefix := words[3+i]; prefix != "" {
				t.setText(key, prefix)
			}
		}
		if side == "out" && qos == "1" {
			t.setBool("queue_qos0", t.queuesQoS0())
		}
		if side == "out" && !keepsRetain {
			t.setBool("retain", false)
		}
	}
}

// topicWords splits at spaces outside double quotes, and stops at a comment
// after the first word, which may itself be #.
func topicWords(value string) (words []string) {
	for value != "" && (len(words) == 0 || value[0] != '#') {
		var word string
		if rest, quoted := strings.CutPrefix(value, `"`); quoted {
			word, value, _ = strings.Cut(rest, `"`)
			value = strings.TrimSpace(value)
		} else {
			word, value = cutWord(value)
		}
		words = append(words, word)
	}
	return words
}
