package mosquitto

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/limpet-mqtt/limpet/configs"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so -rapid.seed still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// A vocabulary gives options, and values for them with | between.
type vocabulary []struct{ names, values string }

const (
	numbers = "0|1|-1|5|100|65535|65536|1048576|268435455|4294967295|9223372036854775807"
	flags   = "true|false"
	texts   = `a|a b|a/b|"q"|${HOME}|{node_id}|x # why|$SYS/x|é|a+`
)

var (
	brokerWords = vocabulary{
		{"persistence queue_qos0_messages allow_anonymous per_listener_settings", flags},
		{"max_inflight_messages max_queued_bytes max_queued_messages max_keepalive memory_limit", numbers},
		{"max_packet_size message_size_limit global_max_clients global_max_connections", numbers},
		{"persistence_location persistence_file", "/var/lib/mosquitto/|/srv/a b|rel"},
		{"persistent_client_expiration", "1h|0d|2m|99y|4000000000h"},
		{"log_type", "all|none|warning"},
		{"password_file", "passwords|empty"},
		{"acl_file", "acl"},
	}
	listenerWords = vocabulary{
		{"protocol", "mqtt|websockets"},
		{"websockets_origin", "https://a.org|http://b:8080/|[|"},
		{"socket_domain", "ipv4|ipv6"},
		{"bind_interface", "lo"},
		{"certfile", "cert\nkeyfile key"},
		{"cafile", "cert"},
		{"tls_version", "tlsv1.1|tlsv1.3"},
		{"require_certificate use_identity_as_username allow_anonymous", flags},
		{"max_connections", numbers},
		{"password_file", "passwords|empty|gone"},
	}
	bridgeWords = vocabulary{
		{"topic", `#|a/+ both 2|a/# in 1|"" out 1 x y|# both 0 l/ r/|a out 1 "" r/|$SYS/# in|# out 0 a b`},
		{"addresses", "a:1 b|::1:2|[::1]|h:0"},
		{"cleansession try_private notifications notifications_local_only bridge_insecure bridge_outgoing_retain", flags},
		{"remote_clientid remote_username remote_password notification_topic bridge_alpn", texts},
		{"keepalive_interval restart_timeout bridge_max_packet_size bridge_session_expiry_interval", numbers},
		{"bridge_protocol_version", "mqttv31|mqttv311|mqttv50"},
		{"bridge_cafile", "cert"},
		{"bridge_certfile", "cert\nbridge_keyfile key"},
	}
)

func (v vocabulary) lines() *rapid.Generator[string] {
	line := rapid.Custom(func(t *rapid.T) string {
		words := rapid.SampledFrom(v).Draw(t, "words")
		return rapid.SampledFrom(strings.Fields(words.names)).Draw(t, "name") + " " +
			rapid.SampledFrom(strings.Split(words.values, "|")).Draw(t, "value") + "\n"
	})
	return rapid.Map(rapid.SliceOfN(line, 0, 5), func(lines []string) string { return strings.Join(lines, "") })
}

func drawConfig(t *rapid.T) string {
	conf := brokerWords.lines().Draw(t, "broker")
	conf += listenerWords.lines().Draw(t, "implicit")
	listeners := rapid.SampledFrom([]string{"listener 1", "listener 2 localhost", "listener 3 ::", "listener 0 /run/m", "port 4", "listener 5 lo"})
	for _, opener := range rapid.SliceOfNDistinct(listeners, 0, 2, rapid.ID).Draw(t, "listeners") {
		conf += opener + "\n" + listenerWords.lines().Draw(t, "listener")
	}
	for _, name := range rapid.SliceOfN(rapid.SampledFrom(strings.Split(texts, "|")), 0, 2).Draw(t, "bridges") {
		conf += "connection " + name + "\naddress h\ntopic t\n" + bridgeWords.lines().Draw(t, "bridge")
	}
	return conf
}

var namesALine = regexp.MustCompile(`^\S+:\d+: `)

// loadsOrNamesALine imports conf in place of the file at path, and reports whether it succeeded.
func loadsOrNamesALine(t rapid.TB, path, conf string) bool {
	write := func(path, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(path, conf)
	result, err := Import(path)
	if err != nil {
		if !strings.HasPrefix(err.Error(), filepath.Dir(path)) {
			t.Fatalf("%v\n%s", err, conf)
		}
		return false
	}
	for _, obstacle := range result.Obstacles {
		if !namesALine.MatchString(obstacle) {
			t.Fatalf("%s\n%s", obstacle, conf)
		}
	}
	write(path+".toml", result.TOML)
	if _, err := configs.Load(configs.Source{File: path + ".toml"}); err != nil && len(result.Obstacles) == 0 {
		t.Fatalf("%v\n%s\n%s", err, conf, result.TOML)
	}
	return len(result.Obstacles) == 0
}

func TestAnImportLoadsOrNamesALine(t *testing.T) {
	path := install(t, map[string]string{})
	succeeded := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) { succeeded[loadsOrNamesALine(t, path, drawConfig(t))]++ })
	if succeeded[true] == 0 || succeeded[false] == 0 {
		t.Errorf("the configs did not try both outcomes: %v", succeeded)
	}
}

func FuzzImport(f *testing.F) {
	f.Add("listener 1\nallow_anonymous true\nconnection c\naddress h:1\ntopic # both 1 \"\" a/\n")
	f.Add("persistence true\nplugin_load p mosquitto_acl_file.so\nplugin_opt_acl_file acl\nport 2\nplugin_use p\n")
	f.Fuzz(func(t *testing.T, conf string) {
		if lower := strings.ToLower(conf); strings.Contains(lower, "include_dir") || strings.Contains(conf, " /") {
			t.Skip("it would read this machine's files")
		}
		loadsOrNamesALine(t, install(t, map[string]string{}), conf)
	})
}
