package configs

import (
	"maps"
	"math"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// TestMain keeps the tests' data directories off a /tmp that is in memory.
func TestMain(m *testing.M) {
	if os.Getenv("TMPDIR") == "" {
		_ = os.Setenv("TMPDIR", "/var/tmp")
	}
	m.Run()
}

func machine(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func TestVolatilePlaces(t *testing.T) {
	const (
		disk    = "20 1 179:2 / / rw,noatime shared:1 - ext4 /dev/root rw\n"
		upper   = "21 1 0:20 / /media/root\\040rw rw - tmpfs tmpfs-root rw\n"
		overlay = "22 1 0:21 / / rw - overlay overlayroot rw,lowerdir=/media/root-ro,upperdir=/media/root\\040rw/overlay,workdir=/w\n"
		data    = "23 1 179:3 / /var/lib/limpet rw - ext4 /dev/mmcblk0p3 rw\n"
	)
	for _, c := range []struct{ name, table, want string }{
		{"no table", "", ""},
		{"a disk", disk, ""},
		{"tmpfs", disk + "21 1 0:20 / /var rw - tmpfs  rw\n", "tmpfs"},
		{"tmpfs under a like name", disk + "21 1 0:20 / /var/lib/limp rw - tmpfs tmpfs rw\n", ""},
		{"zram", disk + "21 1 252:1 / /var/lib rw - ext4 /dev/zram1 rw\n", "the RAM disk /dev/zram1"},
		{"Raspberry Pi OS's overlay", overlay + upper, memoryOverlay},
		{"a partition beside it", overlay + upper + data, ""},
		{"a partition that it covers", overlay + upper + data + strings.Replace(overlay, "/ / ", "/ /var/lib/limpet ", 1), memoryOverlay},
		{"an overlay on flash", overlay + strings.Replace(upper, "tmpfs tmpfs-root", "ubifs ubi0", 1), ""},
	} {
		root := machine(map[string]string{"proc/self/mountinfo": c.table, "media/root rw/overlay/x": ""})
		if got := volatilePlace(root, "/var/lib/limpet"); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAVolatileDataDirectoryNeedsConsent(t *testing.T) {
	load := func(config string) (*Config, error) {
		files := map[string]string{"proc/self/mountinfo": "1 0 0:1 / / rw - tmpfs tmpfs rw\n"}
		if config != "" {
			files["etc/limpet/limpet.toml"] = config
		}
		return Load(Source{FS: machine(files)})
	}
	if _, err := load(quiet); err == nil {
		t.Error("accepted")
	} else {
		wantContains(t, err.Error(), "/var/lib/limpet is on tmpfs", "storage.dir", "allow_volatile = true")
	}
	for _, config := range []string{"storage.allow_volatile = true", ""} {
		if c, err := load(config); err != nil || !c.Storage.Volatile || len(c.Warnings) != 1 {
			t.Errorf("with %q: %v, %+v", config, err, c)
		}
	}
}

func TestABoardWithoutANumberMakesItsNodeID(t *testing.T) {
	root := machine(map[string]string{"limpet.toml": "storage.dir = \"/data\""})
	load := func() *Config {
		c, err := Load(Source{FS: root, File: "/limpet.toml"})
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	first := load()
	if other := load(); other.NodeID == first.NodeID {
		t.Errorf("two boards are both %s", first.NodeID)
	}
	root["data/format"] = &fstest.MapFile{}
	if existing := load(); existing.NodeID != hostName() || existing.unkeptSuffix != "" {
		t.Errorf("a gateway that has run before became %s", existing.NodeID)
	}

	first.Storage.Dir = t.TempDir() + "/new"
	if err := first.KeepNodeID(); err != nil {
		t.Fatal(err)
	}
	root["data/node-id"] = &fstest.MapFile{Data: []byte(readFile(t, first.Storage.Dir+"/node-id"))}
	root["etc/machine-id"] = &fstest.MapFile{Data: []byte("renewed at each boot")}
	if again := load(); again.NodeID != first.NodeID {
		t.Errorf("%s became %s", first.NodeID, again.NodeID)
	}
	root["limpet.toml"].Data = []byte("storage.dir = \"/moved\"")
	if reloaded, err := Load(Source{FS: root, File: "/limpet.toml", OpenDir: "/data"}); err != nil || reloaded.NodeID != first.NodeID {
		t.Errorf("a new storage.dir renamed the running gateway (%v)", err)
	}
}

func TestTheEnvironmentFileIsReadAsSystemdDoes(t *testing.T) {
	got := parseEnvironment("# A=no\n; B=no\n  C = plain text  \nD='a \\ \"b\"\nc'\nE=\"q\\\"\\n\\$\" 'r'\nF=one\\\ntwo\\ \nnonsense\nG=\nH=1\nH=it's # kept")
	want := map[string]string{"C": "plain text", "D": "a \\ \"b\"\nc", "E": `q"\n$r`, "F": "onetwo ", "G": "", "H": "it's # kept"}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	t.Setenv("SITE", "from the shell")
	s := newSite(t, "node_id = \"${SITE}\"\nauth.acl_file = \"acl/{node_id}\"")
	s.write("environment", "SITE=gw-17\r\n")
	s.write("acl/gw-17", "pattern #\n")
	if c := s.load(); c.NodeID != "gw-17" || c.Auth.ACLFile != s.path("acl/gw-17") {
		t.Errorf("got:\n%s", c)
	}
}

func FuzzEnvironment(f *testing.F) {
	f.Add("A='b'\"c\\\"\" d\\\ne\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, value := range parseEnvironment(text) {
			if len(value) > len(text) {
				t.Errorf("%q came of %q", value, text)
			}
		}
	})
}

func TestCgroupLimit(t *testing.T) {
	cases := map[string]struct {
		files map[string]string
		want  int64
	}{
		"no control groups": {nil, math.MaxInt64},
		"unlimited": {map[string]string{
			"proc/self/cgroup":           "0::/a\n",
			"sys/fs/cgroup/a/memory.max": "max\n",
		}, math.MaxInt64},
		"a parent is tighter": {map[string]string{
			"proc/self/cgroup": "0::/system.slice/limpet.service\n",
			"sys/fs/cgroup/system.slice/limpet.service/memory.max": "8000\n",
			"sys/fs/cgroup/system.slice/memory.high":               "5000\n",
		}, 5000},
		"version 1, seen from inside a container": {map[string]string{
			"proc/self/cgroup":                           "5:cpu,cpuacct:/box\n4:memory:/box\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "67108864\n",
		}, 64 << 20},
	}
	for name, c := range cases {
		if got := cgroupLimit(machine(c.files)); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAutoMemoryFollowsTheMachine(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		128 * mib: {"proc/meminfo": "MemTotal:        4194304 kB\n"},
		64 * mib:  {"proc/meminfo": "MemTotal:         262144 kB\nMemFree: 1 kB\n"},
		24 * mib:  {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "50331648\n"},
	} {
		if c, err := Load(Source{FS: machine(files)}); err != nil || c.Broker().Limits.MaxMemory != want {
			t.Errorf("with %q: %v, %+v", files, err, c)
		}
	}
	s := newSite(t, "[limits]\nmax_memory = \"8MiB\"\nmax_packet_size = \"4MiB\"")
	wantContains(t, s.list(s.load().Warnings), "limpet.toml:3: packets above 512KiB are refused", "max_memory of 64MiB")
}
