package configs

import (
	"crypto/tls"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

const (
	quiet     = "[log]\nlevel = \"warn\"\n"
	oneBridge = "[[bridge]]\nname = \"cloud\"\nurls = [\"mqtt://127.0.0.1:1\"]\n%s\n[[bridge.out]]\nfilter = \"a/#\"\n"
)

func TestDefaults(t *testing.T) {
	s := newSite(t, quiet)
	c := s.load()
	want := edge.DefaultSettings()
	want.NodeID, want.Storage.Dir, want.Authenticators = c.NodeID, s.path("limpet-data"), c.Broker().Authenticators
	want.Limits.MaxMemory = c.autoMemory
	if !reflect.DeepEqual(c.Broker(), want) {
		t.Errorf("got %+v, want %+v", c.Broker(), want)
	}
	if len(c.Listeners) != 1 || c.Listeners[0].Address != "127.0.0.1:1883" || !c.Listeners[0].AllowAnonymous {
		t.Errorf("listeners: %+v", c.Listeners)
	}
	if got := defaultDataDir(SystemFile); got != systemDataDir {
		t.Errorf("the system config stores in %s", got)
	}
}

func TestFlagsWinOverTheFile(t *testing.T) {
	s := newSite(t, "storage.dir = \"here\"\n[[listener]]\naddress = \":1\"\npassword_file = \"gone\"\n[[listener]]\naddress = \":2\"\n")
	for address, anonymous := range map[string]bool{
		"127.0.0.1:7": true, "[::1]:7": true, "localhost:7": true, "unix:/run/x": true,
		":7": false, "0.0.0.0:7": false, "192.0.2.1:7": false, "localhost.example.com:7": false,
	} {
		c, err := Load(Source{File: s.path("limpet.toml"), Listen: address, DataDir: "/there"})
		s.check(err)
		if l := c.Listeners; len(l) != 1 || l[0].Address != address || l[0].AllowAnonymous != anonymous || c.Storage.Dir != "/there" {
			t.Errorf("--listen %s: %+v in %s", address, l, c.Storage.Dir)
		}
	}
}

func TestValues(t *testing.T) {
	t.Setenv("LIMPET_TEST_SITE", "north")
	for written, printed := range map[string]string{
		`storage.max_size = "1 gb"`:                           `max_size = "1GB"`,
		`storage.max_size = "1.5GiB"`:                         `max_size = "1536MiB"`,
		`storage.max_size = "64M"`:                            `max_size = "64MiB"`,
		`storage.max_size = "8GiB"`:                           `max_size = "8GiB"`,
		`storage.max_size = 2_000_000`:                        `max_size = "2MB"`,
		`storage.min_free = 0`:                                `min_free = "0B"`,
		`storage.commit_delay = 0`:                            `commit_delay = "0s"`,
		`storage.timeout = "1m 30S"`:                          `timeout = "90s"`,
		`storage.timeout = " 2 minutes "`:                     `timeout = "2m"`,
		`storage.durability = " ASYNC"`:                       `durability = "async"`,
		`sessions.max_expiry = "Never"`:                       `max_expiry = "never"`,
		`sessions.max_expiry = "2w"`:                          `max_expiry = "14d"`,
		`sessions.max_inflight = "010"`:                       `max_inflight = 10`,
		`sessions.max_inflight = 0x10`:                        `max_inflight = 16`,
		`sessions.queue_qos0 = TRUE # typed`:                  `queue_qos0 = true`,
		`sessions.queue_qos0 = "yes"`:                         `queue_qos0 = true`,
		`log = { format = "JSON" }`:                           `format = "json"`,
		`admin.address = ""`:                                  `address = ""`,
		`node_id = 17`:                                        `node_id = "17"`,
		`node_id = "${LIMPET_TEST_SITE}-$1"`:                  `node_id = "north-$1"`,
		`node_id = "$${LIMPET_TEST_SITE}"`:                    `node_id = "$${LIMPET_TEST_SITE}"`,
		"node_id = 'gw'\ntopic = [{ filter = '{node_id}/#'}]": `filter = "gw/#"`,
	} {
		wantContains(t, newSite(t, written).load().String(), printed+"\n")
	}
}

func TestIncludes(t *testing.T) {
	s := site{t, t.TempDir() + "/[odd]"}
	s.write("limpet.toml", "include = [\"conf.d/*.toml\", \"none/*.toml\"]\n[storage]\ntimeout = \"9s\"\n[[topic]]\nfilter = \"main\"\n")
	s.write("conf.d/b.toml", "include = \"../common.toml\"\n[[topic]]\nfilter = \"b\"\n[[listener]]\naddress = \"unix:/run/b\"\nacl_file = \"acl\"\n")
	s.write("conf.d/a.toml", "include = \"../common.toml\"\n[storage]\ndir = \"data\"\n[[topic]]\nfilter = \"a\"\n")
	s.write("common.toml", "[[topic]]\nfilter = \"shared\"\n")
	s.write("conf.d/off.toml", "# all commented out\n")
	s.write("conf.d/.draft.toml", "half a li")
	s.write("conf.d/a.toml~", "half a li")
	s.write("conf.d/acl", "topic read #\n")
	c := s.load()
	var filters []string
	for _, rule := range c.Topics {
		filters = append(filters, rule.Filter)
	}
	if want := []string{"main", "a", "shared", "b"}; !slices.Equal(filters, want) {
		t.Errorf("rules %q, want %q", filters, want)
	}
	if c.Storage.Timeout != 9*time.Second || c.Storage.Dir != s.path("conf.d/data") || *c.Listeners[0].ACLFile != s.path("conf.d/acl") {
		t.Errorf("merged wrongly:\n%s", c)
	}

	s.write("conf.d/c.toml", "\n[storage]\ntimeout = \"1s\"\n")
	wantContains(t, s.problems(), `conf.d/c.toml:3: "timeout" is already set at limpet.toml:3`)
	s.write("conf.d/c.toml", "")
	wantContains(t, s.problems(), "limpet.toml:1: include: conf.d/c.toml is empty")
}

func TestAbsurdConfigsAreRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		prepare func(site)
		want    string
	}{
		"includes itself": {func(s site) { s.write("limpet.toml", `include = ["*.toml"]`) }, "limpet.toml includes itself"},
		"loop through a link": {func(s site) {
			s.write("limpet.toml", `include = ["again/limpet.toml"]`)
			s.check(os.Symlink(".", s.path("again")))
		}, "includes itself"},
		"many files": {func(s site) {
			s.write("limpet.toml", `include = ["d/*"]`)
			for i := range 300 {
				s.write(fmt.Sprint("d/", i), "#")
			}
		}, "more than 256 files"},
		"long":        {func(s site) { s.write("limpet.toml", strings.Repeat("# x\n", 300_000)) }, "larger than 1MiB"},
		"huge":        {func(s site) { s.check(os.Truncate(s.path("limpet.toml"), 8<<30)) }, "larger than 16 MiB"},
		"deep key":    {func(s site) { s.write("limpet.toml", strings.Repeat("a.", 400_000)+"a = 1") }, "more than 50000 keys"},
		"deep list":   {func(s site) { s.write("limpet.toml", "a = "+strings.Repeat("[", 500_000)) }, "malformed list"},
		"many blocks": {func(s site) { s.write("limpet.toml", strings.Repeat("[[serial]]\n", 5000)) }, "keep to 4096"},
		"a FIFO": {func(s site) {
			s.write("limpet.toml", `auth.acl_file = "fifo"`)
			s.check(syscall.Mkfifo(s.path("fifo"), 0o600))
		}, "name a regular file"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, quiet)
			tc.prepare(s)
			wantContains(t, s.problems(), tc.want)
		})
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "hunter2"
	shown := newSite(t, fmt.Sprintf(oneBridge, "username = \"u\"\npassword = \""+secret+"\"")).load().String()
	wantContains(t, shown, `password = "(hidden)"`)
	for _, line := range []string{
		`password = %s`, `password = "%s`, `password = “%s”`, `password = "%s" x`, `password = ["%s"]`, `password: %s`,
		`password = "${%s"`, `password = "\q%s"`, `pasword = "%s"`, "password = \"%[1]s\"\npassword = \"%[1]s\"",
	} {
		shown += newSite(t, fmt.Sprintf(oneBridge, fmt.Sprintf(line, secret))).problems()
	}
	shown += newSite(t, strings.Replace(fmt.Sprintf(oneBridge, ""), "://", "://u:"+secret+"@", 1)).problems()
	shown += newSite(t, fmt.Sprintf(oneBridge, "preset = \"thingsboard\"\nusername = \""+secret+"\"")).load().String()
	if strings.Contains(shown, secret) {
		t.Errorf("the secret shows in:\n%s", shown)
	}
}

func TestListenerAccess(t *testing.T) {
	s := newSite(t, `
[auth]
password_file = "shared"
[[listener]]
address = ":1"
[[listener]]
address = ":2"
password_file = "own"
[[listener]]
address = ":3"
password_file = ""
[[listener]]
address = ":4"
password_file = "none"
`)
	s.write("shared", passwordLine("ann", "a"))
	s.write("own", passwordLine("bob", "b"))
	s.write("none", "# nobody yet\n")
	c := s.load()
	if warnings := s.list(c.Warnings); len(c.Warnings) != 2 {
		t.Errorf("warnings:\n%s", warnings)
	} else {
		wantContains(t, warnings, "limpet.toml:9: the listener on :3 can admit nobody; set", "on :4 can admit nobody, as none has no users")
	}
	for _, want := range [][2]bool{{true, false}, {false, true}, {false, false}, {false, false}} {
		if got := [2]bool{admits(c, "ann", "a"), admits(c, "bob", "b")}; got != want {
			t.Errorf("%s admits ann, bob: %v, want %v", c.Listeners[0].Address, got, want)
		}
		c.Listeners = c.Listeners[1:]
	}
}

func TestTLSFiles(t *testing.T) {
	s := newSite(t, "[[listener]]\naddress = \":1\"\ncert_file = \"a.crt\"\nkey_file = \"a.key\"\nclient_ca_file = \"b.crt\"\nusername_from_cert = true\nmin_tls_version = 1.3\n")
	s.writeKeyPair("a", time.Now().Add(-time.Hour))
	s.writeKeyPair("b", tomorrow())
	c := s.load()
	if got := c.Listeners[0].TLS; got.ClientAuth != tls.RequireAndVerifyClientCert || got.MinVersion != tls.VersionTLS13 {
		t.Errorf("TLS config: %+v", got)
	}
	wantContains(t, s.list(c.Warnings), "a.crt expired on")

	s.check(os.Rename(s.path("b.key"), s.path("a.key")))
	wantContains(t, s.problems(), "limpet.toml:4: listener.key_file: a.crt and a.key are not a pair")
	chain, err := os.ReadFile(s.path("b.crt"))
	s.check(err)
	s.write("a.crt", string(chain)+string(chain[:100]))
	wantContains(t, s.problems(), "limpet.toml:3: listener.cert_file: a.crt is cut short")
	s.write("a.crt", "\x30\x82\x01\x00")
	wantContains(t, s.problems(), "a.crt has no certificate in PEM form")
}

func TestChanges(t *testing.T) {
	const listeners = "[[listener]]\naddress = \":1\"\nacl_file = \"acl\"\n[[listener]]\naddress = \":2\"\n%s\n[[listener]]\naddress = %q\n"
	s := newSite(t, fmt.Sprintf(listeners, "", ":3"))
	s.write("acl", "topic a\n")
	before := s.load()
	s.check(before.KeepNodeID()) // As a start does, for a machine with no id of its own.
	s.write("limpet.toml", "# a comment\n"+fmt.Sprintf(listeners, `protocol = "MQTT"`, ":3"))
	if changes := before.Changes(s.load()); len(changes) > 0 {
		t.Errorf("the same config has changes %q", changes)
	}
	s.write("limpet.toml", fmt.Sprintf(listeners, "allow_anonymous = true", ":4")+quiet+"[[topic]]\nfilter = \"#\"\n[[sessions.profile]]\nuser = \"u\"\n")
	s.write("acl", "topic b\n")
	want := []string{
		`log.level: "info" -> "warn"`, "session profiles changed", "topic rules changed",
		"listener :2 changed", "listener :4 added", "listener :3 removed", s.path("acl") + " changed",
	}
	if changes := before.Changes(s.load()); !slices.Equal(changes, want) {
		t.Errorf("got %q, want %q", changes, want)
	}
}

func TestNodeID(t *testing.T) {
	root := fstest.MapFS{}
	put := func(name, text string) { root[name] = &fstest.MapFile{Data: []byte(text)} }
	addDevice := func(name, place, origin, mac string) {
		dir := "devices/" + place + "/net/" + name
		root["sys/class/net/"+name] = &fstest.MapFile{Mode: os.ModeSymlink, Data: []byte("../../" + dir)}
		put("sys/"+dir+"/addr_assign_type", origin+"\n")
		put("sys/"+dir+"/address", mac+"\n")
	}
	last := ""
	step := func(what string, wantChange bool) {
		t.Helper()
		id, _ := defaultNodeID(root, "/data")
		if (id != last) != wantChange || len(id) != len(hostName()+"-12345678") {
			t.Errorf("after %s: %q became %q", what, last, id)
		}
		last = id
	}
	put("etc/machine-id", "abc\n")
	step("a machine id", true)
	addDevice("docker0", "virtual", "0", "02:00:00:00:00:01")
	addDevice("wwan0", "platform/usb1", "0", "02:00:00:00:00:02")
	addDevice("wlan0", "platform/mmc", "1", "02:00:00:00:00:03")
	step("addresses that do not last", false)
	addDevice("eth0", "platform/soc", "0", "b8:27:eb:00:00:01")
	step("a permanent address", true)
	put("etc/machine-id", "def\n")
	put("sys/firmware/devicetree/base/serial-number", "0000000000000000\x00")
	step("a new machine id and a blank serial number", false)
	put("sys/firmware/devicetree/base/serial-number", "10000000abcdef01\x00")
	step("a serial number", true)
}
