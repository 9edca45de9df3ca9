package mosquitto

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/auth"
)

// install writes files, beside a password and an ACL file, and returns the path of mosquitto.conf.
func install(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	files["passwords"] = "ann:" + auth.HashPassword([]byte("a")) + "\n"
	files["acl"] = "user ann\ntopic ann/#\n"
	files["empty"] = ""
	files["cert"], files["key"] = selfSigned()
	for name, text := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return filepath.Join(dir, "mosquitto.conf")
}

var selfSigned = sync.OnceValues(func() (cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0)}
	certBytes, _ := x509.CreateCertificate(rand.Reader, template, template, public, private)
	keyBytes, _ := x509.MarshalPKCS8PrivateKey(private)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", certBytes), encode("PRIVATE KEY", keyBytes)
})

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// translate returns the result with its paths made relative.
func translate(t *testing.T, conf string) (toml, notes, obstacles string) {
	t.Helper()
	path := install(t, map[string]string{"mosquitto.conf": conf})
	result, err := Import(path)
	check(t, err)
	relative := strings.NewReplacer(filepath.Dir(path)+"/", "")
	return relative.Replace(result.TOML), relative.Replace(strings.Join(result.Notes, "\n")), relative.Replace(strings.Join(result.Obstacles, "\n"))
}

func load(t *testing.T, files map[string]string) *configs.Config {
	t.Helper()
	path := install(t, files)
	result, err := Import(path)
	check(t, err)
	check(t, os.WriteFile(path+".toml", []byte(result.TOML), 0o600))
	config, err := configs.Load(configs.Source{File: path + ".toml"})
	if err != nil {
		t.Fatalf("%v\n%s", err, result.TOML)
	}
	return config
}

// admitted lists, for each listener, who gets in: "anyone", "ann" or "nobody",
// with a + if no ACL applies.
func admitted(config *configs.Config) string {
	var who []string
	for _, l := range config.Listeners {
		gate, name := config.Broker().Authenticators[l.Address], "anyone"
		pass, err := gate.Admit(edge.Login{ClientID: "c"})
		if err != nil {
			name = "ann"
			pass, err = gate.Admit(edge.Login{ClientID: "c", User: "ann", HasUser: true, Password: []byte("a"), HasPassword: true, CertName: "ann"})
		}
		if err != nil {
			name = "nobody"
		} else if pass.Access == nil {
			name += "+"
		}
		if l.Address != "[::1]:1883" { // which only some machines have
			who = append(who, l.Address+"="+name)
		}
	}
	return strings.Join(who, " ")
}

func TestAccessIsNeverWider(t *testing.T) {
	const open = "listener 1\nallow_anonymous true\npassword_file passwords\n"
	const tls = "certfile cert\nkeyfile key\n"
	for conf, want := range map[string]string{
		"":                      "127.0.0.1:1883=anyone+",
		"allow_anonymous false": "127.0.0.1:1883=nobody",
		"listener 1":            ":1=nobody",
		"port 1\nlistener 2 ::1\nlistener 3\nsocket_domain ipv4\nlistener 0 /run/m\nallow_anonymous true": ":1=anyone+ [::1]:2=anyone+ 0.0.0.0:3=anyone+ unix:/run/m=anyone+",
		"max_connections 50\nlistener 1 ::1\nallow_anonymous true":                                        ":1883=anyone+ [::1]:1=anyone+",
		"socket_domain ipv4\nlistener 1":                                                                  "0.0.0.0:1883=nobody :1=nobody",
		"per_listener_settings true\npassword_file passwords\nlistener 1":                                 ":1883=ann+ :1=nobody",
		"max_connections -1\nprotocol mqtt\nrequire_certificate false\nlistener 1":                        ":1=nobody",
		"max_connections 50":     ":1883=nobody",
		"bind_address 127.0.0.2": "127.0.0.2:1883=nobody",
		"listener 1\nlistener 2\npassword_file passwords\nacl_file acl":                                         ":1=ann :2=ann",
		open + "listener 2\nallow_anonymous false":                                                              ":1=ann+ :2=ann+",
		open + "listener 2\nlistener_allow_anonymous false":                                                     ":1=anyone+ :2=ann+",
		"per_listener_settings true\n" + open + "listener 2\nlistener 3\npassword_file passwords\nacl_file acl": ":1=anyone+ :2=nobody :3=ann",
		"per_listener_settings true\nallow_anonymous true\nlistener 1":                                          ":1=nobody",

		"listener 1 lo\nsocket_domain ipv4\nallow_anonymous true": "127.0.0.1:1=anyone+",
		"listener 1\nallow_anonymous true\npassword_file empty":   ":1=anyone+",
		"listener 1\npassword_file empty":                         ":1=nobody",
		"listener 1\nallow_anonymous true\nacl_file empty":        ":1=nobody",
		"listener 1\nplugin /lib/mosquitto_password_file.so\nplugin_opt_password_file passwords\nplugin /lib/mosquitto_acl_file.so\nplugin_opt_acl_file acl": ":1=ann",
		"plugin_load p /lib/mosquitto_password_file.so\nplugin_opt_password_file passwords\nlistener 1\nplugin_use p\nlistener 2":                            ":1=ann+ :2=nobody",

		"plugin x.so":                                         "127.0.0.1:1883=nobody",
		open + "listener 2\nplugin x.so":                      ":1=nobody :2=nobody",
		open + "clientid_prefixes a":                          ":1=nobody",
		open + "mount_point a/\nlistener 2":                   ":1=nobody :2=anyone+",
		open + "bind_interface absent0":                       "127.0.0.1:1=nobody",
		open + "psk_hint h":                                   ":1=nobody",
		open + "crlfile crl":                                  ":1=nobody",
		open + "protocol http_api":                            ":1=nobody",
		open + "use_username_as_clientid true":                ":1=nobody",
		open + "use_username_as_clientid false":               ":1=anyone+",
		open + "use_subject_as_username true":                 ":1=nobody",
		open + tls + "use_identity_as_username true":          ":1=nobody",
		open + tls + "require_certificate true\ncapath certs": ":1=nobody",
		"per_listener_settings true\n" + open + "auth_plugin x\nlistener 2\nallow_anonymous true": ":1=nobody :2=anyone+",
	} {
		if got := admitted(load(t, map[string]string{"mosquitto.conf": conf})); got != want {
			t.Errorf("for\n%s\n got %s\nwant %s", conf, got, want)
		}
	}
}

func TestIncludeDir(t *testing.T) {
	config := load(t, map[string]string{
		"mosquitto.conf":  "per_listener_settings true\r\nlistener 1\r\ninclude_dir d\r\nlistener 9\r\n",
		"d/A.conf":        "allow_anonymous true\nlistener 2",
		"d/a.conf":        "\uFEFFlistener\t3  \n  password_file passwords",
		"d/B.conf":        "listener 4\ninclude_dir d",
		"d/c.conf.sample": "listener 5",
	})
	if got, want := admitted(config), ":1=nobody :2=nobody :3=ann+ :4=nobody :9=nobody"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTranslations(t *testing.T) {
	const bridge = "connection c\naddress h\ntopic t\n"
	for conf, want := range map[string]string{
		"persistence false": `durability = "memory"`,
		"persistence true\npersistence_location /srv/m/":                   `dir = "/srv/m/limpet"`,
		"persistent_client_expiration 2m":                                  `max_expiry = "60d"`,
		"max_inflight_messages 0":                                          "max_inflight = 65535",
		"max_queued_bytes 1048576":                                         `max_queued_bytes = "1MiB"`,
		"queue_qos0_messages true":                                         "queue_qos0 = true",
		"max_packet_size 2048\nmessage_size_limit 2048":                    `max_packet_size = "2KiB"`,
		"max_keepalive 120":                                                `max_keep_alive = "2m"`,
		"memory_limit 268435456":                                           `max_memory = "256MiB"`,
		"":                                                                 `max_packet_size = "4MiB"`,
		"message_size_limit 268435455\nmax_packet_size 0":                  `max_packet_size = "4MiB"`,
		"queue_qos0_messages true\n" + bridge:                              "filter = \"t\"\nqos = 1\nqueue_qos0 = true",
		"connection office # second floor\naddress h # main\ntopic t":      "name = \"office\"\nurls = [\"mqtt://h:1883\"]",
		bridge + "notification_topic up\nnotifications_local_only true":    "state_topic = \"up\"\n\n",
		bridge + "topic # out 1":                                           "filter = \"#\"\nqos = 1\nqueue_qos0 = false\n\n[[bridge.out]]\nfilter = \"t\"",
		"log_type error\nlog_type warning":                                 `level = "warn"`,
		"listener 1\nmax_connections 5\nlistener 2\nmax_connections 6":     "max_connections = 11",
		"listener 1\nprotocol websockets\nwebsockets_origin https://a.org": "protocol = \"websocket\"\nallowed_origins = [\"a.org\"]",
		"listener 1\ncafile cert\ncertfile cert\nkeyfile key\ntls_version tlsv1.3\nrequire_certificate true\nuse_identity_as_username true": `cert_file = "cert"
key_file = "key"
min_tls_version = "1.3"
client_ca_file = "cert"
username_from_cert = true`,
		bridge + "addresses a:1 b ::1:2":                                                `urls = ["mqtt://a:1", "mqtt://b:1883", "mqtt://[::1]:2"]`,
		bridge + "bridge_capath /etc/ssl/certs/":                                        "\nurls = [\"mqtts://h:1883\"]",
		bridge + "bridge_capath /mine":                                                  "\n# [[bridge]]",
		bridge + "start_type manual":                                                    "\n# [[bridge.out]]",
		bridge + "remote_username u\nremote_password a \"b\" ${c}":                      `password = "a \"b\" $${c}"`,
		bridge + "restart_timeout 5 45\nkeepalive_interval 30":                          "keep_alive = \"30s\"\nmax_backoff = \"45s\"",
		bridge + "remote_clientid id":                                                   `status_topic = "$SYS/broker/connection/id/state"`,
		bridge + "bridge_outgoing_retain false":                                         "filter = \"t\"\nqos = 0\nretain = false",
		bridge + `topic "" in 1 here there`:                                             "[[bridge.in]]\nfilter = \"\"\nqos = 1\nlocal_prefix = \"here\"\nremote_prefix = \"there\"",
		bridge + `topic # both 2 "" site/ # why`:                                        "filter = \"#\"\nqos = 1\nremote_prefix = \"site/\"\nqueue_qos0 = false\n",
		bridge + "bridge_protocol_version mqttv50\nbridge_session_expiry_interval 3600": "protocol_version = \"5\"\nclean_start = false\nsession_expiry = \"1h\"",
	} {
		if toml, _, _ := translate(t, conf); !strings.Contains(toml, want) {
			t.Errorf("for\n%s\nwant\n%s\nin\n%s", conf, want, toml)
		}
		load(t, map[string]string{"mosquitto.conf": conf})
	}
}

func TestAQueueDropsOnlyAtASizeThatMosquittoHad(t *testing.T) {
	for conf, want := range map[string]struct {
		bytes int64
		said  string
	}{
		"":                       {0, "no longer drops after 1000 messages: once there is no room, publishers are refused"},
		"max_queued_messages 50": {0, ":1: max_queued_messages: a queue no longer drops after 50 messages"},
		"max_queued_messages 0":  {0, "one over 4MiB"},
		"max_queued_bytes 4096":  {4096, ":1: max_queued_bytes: as in Mosquitto, a queue or spool of this size drops"},
	} {
		conf += "\nconnection c\naddress h\ntopic t out 1"
		config := load(t, map[string]string{"mosquitto.conf": conf})
		drops := config.Broker().Sessions.WhenFull != edge.Reject
		if toml, _, _ := translate(t, conf); drops != (want.bytes > 0) || config.Bridges[0].MaxQueuedBytes != want.bytes || !strings.Contains(toml, want.said) {
			t.Errorf("for\n%s\nwant %+v in\n%s", conf, want, toml)
		}
	}
}

func TestNothingIsDroppedSilently(t *testing.T) {
	const base = "listener 1\nlistener 2\nconnection c\naddress h\ntopic t\n"
	try := func(names string, isObstacle bool) {
		for name := range strings.FieldsSeq(names) {
			value := "hunter2"
			if name == "max_connections" {
				value = "1"
			}
			toml, said, other := translate(t, base+name+" "+value)
			if isObstacle {
				said, other = other, said
			}
			if !strings.HasPrefix(said, "mosquitto.conf:6: "+name+": ") || other != "" || !strings.Contains(toml, said) || strings.Contains(toml, "hunter2") {
				t.Errorf("%s gave %q, %q and\n%s", name, said, other, toml)
			}
		}
	}
	for _, r := range reasons {
		try(r.names, false)
	}
	for _, u := range unsupported {
		try(u.names, true)
	}
	try("from_the_future plugin_opt_password", true)

	_, notes, _ := translate(t, "max_inflight_messages 1\nmax_inflight_messages 2")
	if want := "mosquitto.conf:1: max_inflight_messages: left out: replaced at mosquitto.conf:2"; notes != want {
		t.Errorf("got\n%s\nwant\n%s", notes, want)
	}
}

func TestWhatLimpetWouldRefuseIsNamedByItsLine(t *testing.T) {
	const bridge = "connection c\naddress h\ntopic t\n"
	for conf, want := range map[string]string{
		"listener 1\n\npassword_file gone":               "mosquitto.conf:3: password_file: ",
		"listener 1\nacl_file passwords":                 "passwords:1: ",
		"max_connections 50":                             "mosquitto.conf:1: max_connections: with no listener line",
		"message_size_limit 100":                         "mosquitto.conf:1: message_size_limit: ",
		"max_packet_size 101\nmessage_size_limit 100":    "mosquitto.conf:2: message_size_limit: ",
		bridge + "topic a/{node_id}/#":                   "mosquitto.conf:4: topic: Limpet would replace",
		bridge + "remote_username {node_id}":             "mosquitto.conf:4: remote_username: Limpet would replace",
		"listener 1\nlistener 1":                         "mosquitto.conf:2: listener: ",
		"listener 1\nallow_anonymous true\nacl_file acl": "mosquitto.conf:3: acl_file: it has rules for user names",
		bridge + "notification_topic $SYS/mine":          "mosquitto.conf:4: notification_topic: ",
		bridge + "bridge_cafile key":                     "mosquitto.conf:4: bridge_cafile: ",
		bridge + "topic # out 1 a b":                     "mosquitto.conf:4: topic: ",
		bridge + "topic # out 0 a/ b/\ntopic a/x out 1":  "mosquitto.conf:5: topic: another topic line renames",
	} {
		if _, _, obstacles := translate(t, conf); !strings.HasPrefix(obstacles, want) {
			t.Errorf("for\n%s\n got %s\nwant %s", conf, obstacles, want)
		}
	}
}

func TestWhatMosquittoWouldRefuse(t *testing.T) {
	for conf, want := range map[string]string{
		"\nallow_anonymous maybe":               ":2: allow_anonymous takes true or false",
		"listener":                              ":1: listener takes a port",
		"listener 70000":                        ":1: listener takes a port",
		"max_inflight_messages many":            ":1: max_inflight_messages takes a whole number",
		"persistent_client_expiration 5":        ":1: persistent_client_expiration takes a number and",
		"connection c\ntopic t":                 ":1: connection takes an address line",
		"connection c\naddress h\ntopic t up 1": ":3: topic takes a pattern",
		"include_dir gone":                      ":1: include_dir:",
		"password_file":                         ":1: password_file takes a value",
		"[storage]\ndir = \"x\"":                " looks like TOML",
	} {
		if _, err := Import(install(t, map[string]string{"mosquitto.conf": conf})); err == nil || !strings.Contains(err.Error(), "mosquitto.conf"+want) {
			t.Errorf("for %q: got %v, want %s", conf, err, want)
		}
	}
}
