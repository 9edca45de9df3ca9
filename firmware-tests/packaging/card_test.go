package packaging

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/card"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// The starts of programs: ELF's magic, class, byte order and, at 18, machine.
var (
	elfARM   = "\x7fELF\x01\x01" + strings.Repeat("\x00", 12) + "\x28\x00"
	elfARMv7 = elfARM + "aeabi\x00\x01\x2a\x00\x00\x00\x057-A\x00"
	elfARM64 = "\x7fELF\x02\x01" + strings.Repeat("\x00", 12) + "\xb7\x00"
	elfAMD64 = "\x7fELF\x02\x01" + strings.Repeat("\x00", 12) + "\x3e\x00"
	elfMIPS  = "\x7fELF\x01\x02" + strings.Repeat("\x00", 12) + "\x00\x08"
)

const bridgeConfig = `[[bridge]]
name = "cloud"
urls = ["mqtt://127.0.0.1:1"]
%s
[[bridge.out]]
filter = "sensors/#"
`

// newCard has what prepare-card looks at in a system with systemd.
func newCard(t *testing.T, shell string) root {
	r := newRoot(t)
	r.write("usr/bin/dash", shell)
	r.write("usr/lib/systemd/systemd", "")
	r.link("bin", "usr/bin")
	r.link("usr/bin/sh", "/bin/dash")
	return r
}

func configFile(t *testing.T, text string) string {
	return rig.WriteFile(t, filepath.Join(t.TempDir(), "my gateway.toml"), text)
}

func prepareCard(t *testing.T, args ...string) string {
	t.Helper()
	return card.Run(t, release(t, "configs/packaging/prepare-card"), args...)
}

func wantRefusal(t *testing.T, reason string, args ...string) {
	t.Helper()
	result := rig.Run(t, exec.Command(release(t, "configs/packaging/prepare-card"), args...))
	if result.Code != 1 || !strings.Contains(result.Stderr, reason) {
		t.Errorf("%q: got %+v, want a refusal with %q", args, result, reason)
	}
}

func TestCardGetsTheBinaryForItsProcessor(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ shell, marker, want string }{
		{elfARM, "etc/issue", "armv6"},
		{elfARMv7, "etc/issue", "armv7"},
		{elfARMv7, "etc/rpi-issue", "armv6"},
		{elfARM64, "etc/rpi-issue", "arm64"},
		{elfAMD64, "etc/issue", "amd64"},
	} {
		r := newCard(t, c.shell)
		r.write(c.marker, "")
		wantAll(t, prepareCard(t, r.dir), "Limpet for "+c.want)
		if r.read("usr/bin/limpet") != read(t, release(t, "bin/limpet-linux-"+c.want)) {
			t.Errorf("the card did not get the %s binary", c.want)
		}
	}
}

func TestCardCanBePreparedAgain(t *testing.T) {
	t.Parallel()
	r, dir := newCard(t, elfARM64), t.TempDir()
	config := `include = ["conf.d/*.toml"]` + "\n" + fmt.Sprintf(bridgeConfig, `username = "${SITE}"`+"\n"+`password_file = "/etc/limpet/cloud.password"`)
	card.Write(t, dir, "limpet.toml", config)
	card.Write(t, dir, "conf.d/log.toml", "[log]\nlevel = \"${LEVEL}\"\n")
	card.Write(t, dir, "cloud.password", "secret\n")
	card.Write(t, dir, "environment", "# Comment\nSITE='North pier'\nLEVEL=loud\nLEVEL=\"warn\"\n")
	card.Write(t, dir, ".git/HEAD", "")
	card.Run(t, "make", "-C", release(t), "card", "ARCHES=", "CARD="+r.dir, "CONFIG="+dir)

	wantAll(t, r.read("etc/passwd"), "\nlimpet:x:998:998:")
	wantAll(t, r.read("etc/group"), "dialout:x:20:pi,limpet\n", "\nlimpet:x:998:\n")
	card.Run(t, rig.Program(t, "grpck"), "--read-only", "--root", r.dir)
	for name, want := range map[string]string{
		"etc/limpet": "0:998 2750", "etc/limpet/cloud.password": "0:998 640", "etc/limpet/conf.d/log.toml": "0:998 640",
		"var/lib/limpet": "998:998 700", "usr/bin/limpet": "0:0 755", "usr/lib/systemd/system/limpet.service": "0:0 644",
	} {
		if got := r.access(name); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	if r.read("etc/limpet/limpet.toml") != config || r.has("etc/limpet/.git") {
		t.Error("the config is not as it was given, less what is hidden")
	}
	wantAll(t, card.Run(t, rig.Program(t, "systemctl"), "--root", r.dir, "is-enabled", "limpet"), "enabled")

	r.write("var/lib/limpet/spool", "from the first boot")
	before := r.snapshot()
	prepareCard(t, "--config", dir, r.dir)
	prepareCard(t, r.dir)
	if after := r.snapshot(); after != before {
		t.Errorf("running it again changed\n%s\ninto\n%s", before, after)
	}
}

func TestCardLinksLeadWhereTheyWouldAtBoot(t *testing.T) {
	t.Parallel()
	r, outside := newCard(t, elfARM), root{t, t.TempDir()}
	outside.write("binary", "ours")
	outside.write("config/limpet.toml", "ours")
	r.link("var", outside.path("var"))
	r.link("etc/systemd", strings.Repeat("../", 20)+outside.path("systemd"))
	r.link("usr/bin/limpet", outside.path("binary"))
	r.link("etc/limpet/limpet.toml", outside.path("config/limpet.toml"))
	r.link("etc/limpet/conf.d", outside.path("config"))
	dir := t.TempDir()
	card.Write(t, dir, "limpet.toml", "[log]\n")
	card.Write(t, dir, "conf.d/limpet.toml", "[log]\n")
	before := outside.snapshot()

	prepareCard(t, "--config", dir, r.dir)
	if outside.snapshot() != before {
		t.Errorf("files outside the card have changed:\n%s", outside.snapshot())
	}
	if !r.has(outside.path("var/lib/limpet")) || !r.has(outside.path("systemd/system")) {
		t.Errorf("the links were not followed within the card:\n%s", r.snapshot())
	}
}

func TestRefusalLeavesTheCardAlone(t *testing.T) {
	t.Parallel()
	r := newCard(t, elfARM64)
	r.write("var/lib/limpet/admin.token", "from an earlier boot")
	before := r.snapshot()
	onThisMachine := configFile(t, "secret")
	for config, reason := range map[string]string{
		"[storage]\nmax_sise = 1\n": "limpet.toml:2",
		"":                          "is empty",
		fmt.Sprintf(bridgeConfig, `username = "${PATH}"`):                                "PATH",
		fmt.Sprintf(bridgeConfig, "username = 'a'\npassword_file = '"+onThisMachine+"'"): "pass the directory",
		"[storage]\ndir = '/data'":                                                       "leave storage.dir out",
		`node_id = "gw-17"`:                                                              `every clone would have node_id = "gw-17"`,
		fmt.Sprintf(bridgeConfig, `client_id = "gw"`):                                    `every clone would have client_id = "gw"`,
		fmt.Sprintf(bridgeConfig, `client_id = "gw-{node_id}"`):                          "--erase-data",
	} {
		wantRefusal(t, reason, "--clones", "--config", configFile(t, config), r.dir)
	}
	dir := t.TempDir()
	wantRefusal(t, "no limpet.toml", "--config", dir, r.dir)
	card.Write(t, dir, "limpet.toml", "[admin]\ntoken_file = \"token\"\n")
	card.Write(t, dir, "token", strings.Repeat("x", 32))
	wantRefusal(t, "every clone would have token_file", "--clones", "--config", dir, r.dir)
	card.Write(t, dir, "limpet-data/admin.token", "")
	wantRefusal(t, "holds limpet-data", "--config", dir, r.dir)
	wantRefusal(t, "no config at", "--config", filepath.Join(dir, "absent"), r.dir)
	wantRefusal(t, "make cross", "--binaries", dir, r.dir)
	if r.snapshot() != before {
		t.Errorf("the card has changed:\n%s", r.snapshot())
	}
}

func TestWrongTargetsAreRefused(t *testing.T) {
	t.Parallel()
	boot, running, noInit := newRoot(t), newCard(t, elfARM), newRoot(t)
	boot.write("cmdline.txt", "")
	boot.write("os.img.xz", "\xfd7zXZ\x00")
	boot.write("notes.txt", "not an image")
	running.mkdir("proc/self")
	noInit.write("bin/sh", elfARM)
	for target, reason := range map[string]string{
		t.TempDir():             "not the root of a Linux system",
		boot.path("absent"):     "there is no",
		boot.dir:                "boot partition",
		boot.path("os.img.xz"):  "compressed",
		boot.path("notes.txt"):  "not a raw image",
		running.dir:             "running system",
		noInit.dir:              "neither systemd",
		newCard(t, elfMIPS).dir: "no Limpet for it",
	} {
		wantRefusal(t, reason, target)
	}
}

// The command runs within a stand-in for the machine, where a failure harms nothing.
func TestOwnRootIsRefused(t *testing.T) {
	t.Parallel()
	r := newBusyBoxRoot(t)
	r.copyIn(release(t, "configs/packaging/prepare-card"), "prepare-card")
	r.link("card", "/")
	r.mkdir("mnt", "var/lib/limpet")
	b := bootReadOnly(r, t.TempDir())
	b.run("mount -t tmpfs tmp /tmp && mount --bind / /mnt")
	for _, target := range []string{"/", ".", "/etc/..", "/card", "/mnt"} {
		wantAll(t, b.run("! /prepare-card "+target), "this machine's own root")
	}
}

func TestImageIsFitForCloning(t *testing.T) {
	t.Parallel()
	const bootBytes = 4 << 20
	rig.NewDisk(t, 16<<20) // Skips the test where there are no loop devices.
	r := newCard(t, elfARM)
	r.write("etc/machine-id", strings.Repeat("5a", 16)+"\n")
	r.write("var/lib/limpet/admin.token", "from an earlier boot")
	r.write("var/lib/limpet/log/1", "from an earlier boot")
	image := card.NewImage(t, card.Partition{Dir: t.TempDir(), Bytes: bootBytes}, card.Partition{Dir: r.dir, Bytes: 48 << 20})
	config := configFile(t, fmt.Sprintf(bridgeConfig, ""))

	before := card.Run(t, "cksum", image)
	wantRefusal(t, "--erase-data", "--config", config, image)
	if card.Run(t, "cksum", image) != before {
		t.Error("the refusal changed the image")
	}
	prepareCard(t, "--config", config, "--erase-data", image)
	prepareCard(t, "--config", config, image)

	partition := fmt.Sprint(image, "?offset=", card.FirstOffset+bootBytes)
	card.Run(t, rig.Program(t, "e2fsck"), "-fn", partition)
	copied := root{t, t.TempDir()}
	card.Run(t, rig.Program(t, "debugfs"), "-R", "rdump / "+copied.dir, partition)
	data, err := os.ReadDir(copied.path("var/lib/limpet"))
	if err != nil || len(data) > 0 || copied.read("etc/machine-id") != "" {
		t.Errorf("clones would share data or a machine id:\n%s", copied.snapshot())
	}
	if copied.read("usr/bin/limpet") != read(t, release(t, "bin/limpet-linux-armv6")) || !copied.has(unitLink) {
		t.Errorf("the service is not installed:\n%s", copied.snapshot())
	}
}
