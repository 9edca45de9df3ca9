package configs

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestEachMistakeGetsOneLineWithCauseAndFix(t *testing.T) {
	const listener, profile = "[[listener]]\naddress = \":1\"\n", "[[sessions.profile]]\nuser = \"u\"\n"
	for _, tc := range [][2]string{
		{"", ": is empty"},
		{" \r\n\t", ": is empty"},
		{"# only the opening comm", ": is empty of settings"},
		{"[log]\n\x00\x00\x00\x00", ": has zero bytes"},
		{"[log]\nlevel = \"inf", ":2: level: the closing quote is missing"},
		{"[log]\nlevel =", ":2: level: no value"},
		{"[log]\nlev", ":2: not of the form key = value"},
		{"[log]\n[stor", ":2: a malformed header"},
		{"[log]\nlevel = “info”", ":2: level: curly quotes"},
		{"[log]\nlevel =\u00a0\"info\"", ":2: level: an invisible character"},
		{"[log]\nlevel = info", ":2: level: not a plain number, true or false; put text"},
		{"[log]\nlevel = \"info\" ; why", ":2: level: something follows"},
		{"```toml\n[log]", ":1: a Markdown fence"},
		{"[log]\n// why", ":2: not a TOML comment"},
		{"[log]\nlevel = \"info\"\nlevel = \"warn\"", `:3: "level" is already set at limpet.toml:2`},
		{"[log]\n[log]", `:2: "log" already began at line 1`},
		{"[log]\nlevel = [\"info\"]", ":2: log.level: takes a single value"},
		{"[log]\nlevel = \"degub\"", `:2: log.level: "degub" is not one of debug, info, warn, error; did you mean "debug"?`},
		{"[log]\nformat = \"\\u001b[2J\"", `:2: log.format: "\x1b[2j" is unknown`},
		{"[log]\nlevl = \"info\"", `:2: unknown key "levl" in log; did you mean "level"?`},
		{"[log]\nnode_id = \"a\"", `:2: unknown key "node_id" in log; move it above the first [header]`},
		{"[Storage]", `:1: unknown key "Storage"; did you mean "storage"?`},
		{"[[listeners]]", `:1: unknown key "listeners"; did you mean "listener"?`},
		{"[[log]]", ":1: log: is one table of keys; write [log]"},
		{"listener 1883", ":1: not of the form key = value; add the = sign (for a mosquitto.conf"},
		{"include = [\n\"a\"\n\"b\",\n\"c\",\n]\n[log]", ":3: a list or table is malformed"},
		{"include = \"gone.toml\"", ":1: include: gone.toml does not exist"},
		{"include = \"[\"", `:1: include: "[" is malformed`},
		{"node_id = \"caf\xe9\"", ":1: node_id: has a character that is not UTF-8"},
		{"node_id = \"a/#\"", ":1: node_id: goes into topics"},
		{"node_id = \"${LIMPET_TEST_UNSET}\"", ":1: node_id: the environment variable LIMPET_TEST_UNSET is not set"},
		{`storage.dir = "C:\data"`, ":1: storage.dir: a backslash"},
		{`storage.dir = ""`, ":1: storage.dir: is empty"},
		{"storage.timeout = 5", `:1: storage.timeout: 5 has no unit; write "5s"`},
		{`storage.timeout = "-5s"`, `:1: storage.timeout: "-5s" is not a length of time`},
		{`storage.timeout = "never"`, `:1: storage.timeout: cannot be "never"`},
		{`storage.timeout = "0s"`, `:1: storage.timeout: 0s does not mean "no limit"`},
		{`storage.timeout = "100ms"`, ":1: storage.timeout: a request would time out"},
		{`storage.commit_delay = "10s"`, ":1: storage.commit_delay: a request would time out"},
		{`storage.commit_delay = "2m"`, ":1: storage.commit_delay: 2m is too high; use 1m or less"},
		{`storage.flush_interval = 0`, ":1: storage.flush_interval: 0s does not mean"},
		{`storage.max_size = "1023KiB"`, ":1: storage.max_size: 1023KiB is too low; use 1MiB or more"},
		{`storage.max_size = "99999999TiB"`, `:1: storage.max_size: "99999999TiB" is not a size`},
		{`storage.max_size = "1,5GB"`, `:1: storage.max_size: "1,5GB" is not a size`},
		{`storage.min_free = -1`, `:1: storage.min_free: "-1" is not a size`},
		{`storage.durability = ""`, `:1: storage.durability: "" is not one of sync, async, memory`},
		{`sessions.max_expiry = 0`, `:1: sessions.max_expiry: 0s is out of range; use 1s to 49000d, or "never"`},
		{`sessions.max_expiry = "999999d"`, `:1: sessions.max_expiry: "999999d" is not a length of time`},
		{`sessions.max_inflight = 0`, ":1: sessions.max_inflight: 0 does not mean"},
		{`sessions.max_inflight = 65536`, ":1: sessions.max_inflight: 65536 is too high; use 65535 or less"},
		{`sessions.max_inflight = 1.5`, `:1: sessions.max_inflight: "1.5" is not a whole number`},
		{`sessions.max_queued_bytes = 0`, ":1: sessions.max_queued_bytes: 0B does not mean"},
		{`sessions.when_full = "drop"`, `:1: sessions.when_full: "drop" is not one of`},
		{`sessions.queue_qos0 = "maybe"`, ":1: sessions.queue_qos0: \"maybe\" is not a yes or a no"},
		{"[[sessions.profile]]\ntype = \"device\"", ":1: sessions.profile: does not say whose"},
		{profile + `type = "bridge"`, `:3: sessions.profile.type: is not a type of client; write "device" or "application"`},
		{profile + `type = "app"`, `:3: sessions.profile.type: is not a type of client`},
		{profile + "max_inflight = 0", ":3: sessions.profile.max_inflight: 0 does not mean"},
		{profile + "max_expiry = 0", ":3: sessions.profile.max_expiry: 0s is out of range"},
		{profile + "max_queued_bytes = 0", ":3: sessions.profile.max_queued_bytes: 0B does not mean"},
		{"[[topic]]\nttl = \"1h\"", ":1: topic.filter: is missing"},
		{"[[topic]]\nfilter = \"a/#/b\"", ":2: topic.filter: the wildcard #"},
		{"[[topic]]\nfilter = \"a\"\nttl = 0", ":3: topic.ttl: 0s does not mean"},
		{"limits.max_connections = -1", `:1: limits.max_connections: -1 does not mean "no limit"`},
		{"limits.max_connections = 99999999999999999999", ":1: limits.max_connections: 99999999999999999999 is out of range"},
		{"limits.max_connections = 4294967297", ":1: limits.max_connections: 4294967297 is too high"},
		{`limits.max_packet_size = "1GiB"`, ":1: limits.max_packet_size: 1GiB is too high; use 256MiB or less"},
		{"limits.max_topic_levels = 0", ":1: limits.max_topic_levels: 0 does not mean"},
		{"limits.max_subscriptions = 0", ":1: limits.max_subscriptions: 0 does not mean"},
		{"limits.max_sessions = 0", ":1: limits.max_sessions: 0 does not mean"},
		{"limits.max_retained_bytes = 32", ":1: limits.max_retained_bytes: 32B is too low"},
		{"limits.max_memory = 128", ":1: limits.max_memory: 128B is too low"},
		{`limits.max_keep_alive = "1d"`, `:1: limits.max_keep_alive: 1d is out of range; use 1s to 65535s, or "never"`},
		{"[[listener]]", ":1: listener.address: is missing"},
		{"[[listener]]\naddress = 1883", `:2: listener.address: 1883 is only a port; write "127.0.0.1:1883"`},
		{"[[listener]]\naddress = \"mqtt://a:1\"", ":2: listener.address: is a URL"},
		{"[[listener]]\naddress = \"::1:1883\"", `:2: listener.address: "::1:1883" is not host:port`},
		{"[[listener]]\naddress = \":70000\"", `:2: listener.address: "70000" is not a port`},
		{"[[listener]]\naddress = \"10.0.0.256:1\"", `:2: listener.address: "10.0.0.256" is not an IP address`},
		{"[[listener]]\naddress = \"unix:\"", ":2: listener.address: a socket's path"},
		{listener + listener, `:4: listener.address: ":1" is already used at limpet.toml:2`},
		{listener + `protocol = "websockets"`, `:3: listener.protocol: "websockets" is not one of mqtt, websocket; did you mean`},
		{listener + `cert_file = "limpet.toml"`, ":1: listener.key_file: is missing"},
		{listener + "username_from_cert = true", ":3: listener.username_from_cert: needs client certificates"},
		{listener + `client_ca_file = "limpet.toml"`, ":3: listener.client_ca_file: needs TLS"},
		{listener + `allowed_origins = "a"`, ":3: listener.allowed_origins: is for web pages"},
		{listener + `acl_file = "gone"`, ":3: listener.acl_file: gone does not exist"},
		{listener + "[admin]\naddress = \":1\"", ":4: admin.address: :1 is a listener's address too"},
		{"admin.address = 8183", ":1: admin.address: 8183 is only a port"},
		{strings.Replace(fmt.Sprintf(oneBridge, ""), "[[bridge]]", "[bridge]", 1), ":1: bridge: there can be several, so each needs double brackets; begin it with [[bridge]]"},
		{fmt.Sprintf(oneBridge, "") + "[[bridge.out]]\nfilter = \"b\"\nqos = 3", ":9: bridge.out.qos: 3"},
		{fmt.Sprintf(oneBridge, "username = \"u\"\npassword_file = \"gone\""), ":5: bridge.password_file: gone does not exist"},
		{fmt.Sprintf(oneBridge+oneBridge, "", ""), `:8: bridge.name: "cloud" is already used at limpet.toml:2`},
	} {
		if got := newSite(t, tc[0]).problems(); !strings.HasPrefix(got, "limpet.toml"+tc[1]) || strings.Contains(got, "\n") {
			t.Errorf("for %q\n got %s\nwant limpet.toml%s...", tc[0], got, tc[1])
		}
	}
}

func TestAllProblemsComeAtOnceInOrder(t *testing.T) {
	s := newSite(t, "[storage]\ntimeout = 5s\n; why\nlevel: 1\nmax_size = 1\n[auth]\nacl_file = \"acl\"\nnope = 1\n[log\nlevel = 1\n")
	s.write("acl", "topic read a\nusr x\ntopic read a/#/b\n")
	var places []string
	for line := range strings.Lines(s.problems()) {
		place, _, _ := strings.Cut(line, ": ")
		places = append(places, place)
	}
	want := "limpet.toml:2 limpet.toml:3 limpet.toml:4 limpet.toml:5 limpet.toml:8 limpet.toml:9 acl:2 acl:3"
	if got := strings.Join(places, " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func encodeUTF16(order binary.AppendByteOrder) func(string) string {
	return func(text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"))) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	files := map[string]string{
		"limpet.toml": "# Küche\nnode_id = \"Süd\"\n[auth]\npassword_file = \"passwords\"\nacl_file = \"acl\"\n[[listener]]\naddress = \":1\"\n",
		"passwords":   "# Küche\n" + passwordLine("Jörg", "secret"),
		"acl":         "# Küche\nuser Jörg\ntopic write Küche/#\n",
	}
	for name, save := range map[string]func(string) string{
		"CRLF":              strings.NewReplacer("\n", "\r\n").Replace,
		"CR":                strings.NewReplacer("\n", "\r").Replace,
		"byte-order mark":   func(text string) string { return "\uFEFF" + text },
		"joined with cat":   strings.NewReplacer("\n", "\n\uFEFF").Replace,
		"Notepad's Unicode": encodeUTF16(binary.LittleEndian),
		"big-endian UTF-16": encodeUTF16(binary.BigEndian),
		"no final newline":  strings.TrimSpace,
		"tabs":              strings.NewReplacer(" ", "\t").Replace,
		"stray spaces":      strings.NewReplacer("\n", " \t\n\n  ", `= "`, `=   " `).Replace,
		"Latin-1 comment":   strings.NewReplacer("# Küche", "# K\xfcche").Replace,
	} {
		t.Run(name, func(t *testing.T) {
			s := site{t, t.TempDir()}
			for file, text := range files {
				s.write(file, save(text))
			}
			c := s.load()
			pass, err := login(c, "Jörg", "secret")
			s.check(err)
			if c.NodeID != "Süd" || admits(c, "jörg", "secret") || !pass.Access.MayPublish([]byte("Küche/a")) || pass.Access.MayPublish([]byte("küche/a")) {
				t.Errorf("misread:\n%s", c)
			}
		})
	}

	s := newSite(t, `auth.acl_file = "acl"`)
	s.write("acl", "topic #\ntopic deny K\xfcche/#\n")
	wantContains(t, s.problems(), "acl:2: has a character that is not UTF-8")
	s.write("acl", encodeUTF16(binary.LittleEndian)("topic #\n")[2:])
	wantContains(t, s.problems(), "save it as UTF-8 text")
}

// decodeInMemory reads no file but the one in memory: it leaves out the checks,
// which would open whatever path the text names.
func decodeInMemory(t *testing.T, text string) (problems []Problem) {
	l := newLoader(Source{File: "/limpet.toml"})
	l.saved = map[string]string{"/limpet.toml": text}
	if l.decode() && l.config.String() == "" {
		t.Error("nothing to print")
	}
	for _, p := range l.problems {
		if p.Line > strings.Count(text, "\n")+1 || strings.ContainsAny(p.Message, "\n\x1b") {
			t.Errorf("bad problem %q", p)
		}
	}
	return l.problems
}

func TestAFileCutInsideALineIsRefusedAtThatLine(t *testing.T) {
	text := "node_id = \"n\"\n" + fmt.Sprintf(oneBridge, "clean_start = false\nalpn = [\"a\", 'b']")
	for cut := 1; cut < len(text); cut++ {
		if text[cut-1] == '\n' || text[cut] == '\n' {
			continue
		}
		line := strings.Count(text[:cut], "\n") + 1
		if !slices.ContainsFunc(decodeInMemory(t, text[:cut]), func(p Problem) bool { return p.Line == line }) {
			t.Errorf("no problem at line %d of %q", line, text[:cut])
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(fmt.Sprintf(oneBridge, "keep_alive = \"1m\"\nalpn = [\n\"a\",\n]"))
	f.Add("a.b = { c = [1, {d = True}] }\n[[serial]]\nbaud = \"9600\"\n[[serial.device.point]]\n[storage\nmax_size = '''1 gb")
	f.Fuzz(func(t *testing.T, text string) { decodeInMemory(t, text) })
}
