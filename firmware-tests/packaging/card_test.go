package packaging

import (
	"fmt"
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

func TestEachCardGetsItsOwnIDAndOnlyItsOwnKey(t *testing.T) {
	t.Parallel()
	r, dir := newCard(t, elfARM64), t.TempDir()
	config := fmt.Sprintf(bridgeConfig, "username = \"{node_id}\"\npassword_file = \"keys/{node_id}\"") +
		"[fleet]\nbridge = \"cloud\"\npublic_key_file = \"fleet.pub\"\n"
	card.Write(t, dir, "limpet.toml", config)
	card.Run(t, release(t, "bin/limpet"), "fleet", "keygen", filepath.Join(dir, "fleet"))
	ids := []string{"gw-1", "gw-10"}
	for _, id := range ids {
		card.Write(t, dir, "keys/"+id, "the password of "+id)
	}
	for i, id := range ids {
		prepareCard(t, "--config", dir, "--node-id", id, r.dir)
		if r.read("etc/limpet/node_id") != id+"\n" || !r.has("etc/limpet/keys/"+id) || r.has("etc/limpet/keys/"+ids[1-i]) ||
			!r.has("etc/limpet/fleet.pub") || r.has("etc/limpet/fleet") {
			t.Errorf("the card for %s has:\n%s", id, r.snapshot())
		}
	}
	wantRefusal(t, "keys/gw-2 does not exist", "--config", dir, "--node-id", "gw-2", r.dir)
	wantRefusal(t, "every clone would have", "--config", dir, "--clones", r.dir)

	card.Write(t, dir, "limpet.toml", "node_id = \"gw-1\"\n"+config)
	wantRefusal(t, "would not be gw-10", "--config", dir, "--node-id", "gw-10", r.dir)
	plain := newCard(t, elfARM64)
	prepareCard(t, "--config", dir, plain.dir)
	if plain.has("etc/limpet/fleet") || !plain.has("etc/limpet/keys/gw-10") {
		t.Errorf("without --node-id, all but the signing key is copied; got:\n%s", plain.snapshot())
	}
}

func TestCardLinksLeadWhereTheyWouldAtBoot(t *testing.T) {
	t.Parallel()
	r, outside := newCard(t, elfARM), root{t, t.TempDir()}
	outside.write("binary", "ours")
	outside.write("config/limpet.toml", "ours")
	r.link("var/lib", outside.path("lib"))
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
	if !r.has(outside.path("lib/limpet")) || !r.has(outside.path("systemd/system")) {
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
	noInit.write("bin/busybox", elfARM)
	noInit.write("etc/init.d/rcS", "exec /etc/init.d/rc S\n") // as in Debian with sysvinit
	masked := newCard(t, elfARM)
	masked.link("etc/systemd/system/limpet.service", "/dev/null")
	for target, reason := range map[string]string{
		t.TempDir():             "not the root of a Linux system",
		boot.path("absent"):     "there is no",
		boot.dir:                "boot partition",
		boot.path("os.img.xz"):  "compressed",
		boot.path("notes.txt"):  "not a raw image",
		running.dir:             "running system",
		masked.dir:              "masked",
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

func TestIncludesAreNotLeftBehind(t *testing.T) {
	t.Parallel()
	r, dir := newCard(t, elfARM), root{t, filepath.Join(t.TempDir(), "my config")}
	dir.write("conf.d/log level.toml", "[log]\n")
	for _, config := range []string{
		`include = "conf.d/*.toml"`,
		"include = [ # the site's\r\n  'none/*',\r\n  '/etc/limpet/conf.d/log *.toml',\r\n]\r\n[log]\r\n",
	} {
		dir.write("limpet.toml", config)
		wantRefusal(t, "log level.toml; pass the directory", "--config", dir.path("limpet.toml"), r.dir)
	}
	prepareCard(t, "--config", dir.dir, r.dir)
	prepareCard(t, "--config", dir.path("limpet.toml"), r.dir)

	dir.write("limpet.toml", "# include = [\"conf.d/*.toml\"]\n[log]\n")
	prepareCard(t, "--config", dir.path("limpet.toml"), newCard(t, elfARM).dir)
}

func TestConfigDirectoryReplacesEarlierIncludes(t *testing.T) {
	t.Parallel()
	r, dir := newCard(t, elfARM), root{t, t.TempDir()}
	for _, name := range []string{"old.toml", "conf.d/old.toml", "conf.d/notes", "passwords"} {
		r.write("etc/limpet/"+name, "[log]\nlevel = \"warn\"\n")
	}
	dir.write("limpet.toml", `include = ["conf.d/*.toml", "old*.toml"]`)
	dir.write("conf.d/new.toml", "[log]\nlevel = \"debug\"\n")
	prepareCard(t, "--config", dir.dir, r.dir)
	got := card.Output(t, inDir(r.path("etc/limpet"), "sh", "-c", "find . -type f | sort"))
	if want := "./conf.d/new.toml\n./conf.d/notes\n./limpet.toml\n./passwords\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestConfigIsCheckedAsTheServiceWillSeeIt(t *testing.T) {
	t.Parallel()
	r := newCard(t, elfARM)
	r.write("etc/site", "A=1\r\n  B = 2\r\nLEVEL='warn' \r\nC=3")
	r.link("etc/limpet/environment", "/etc/site")
	r.write("etc/secret", "secret\n")
	card.Run(t, "chmod", "640", r.path("etc/secret"))
	config := configFile(t, "[log]\nlevel = '${LEVEL}'\n"+fmt.Sprintf(bridgeConfig, "username = '${A}${B}${C}'\npassword_file = '/etc/secret'"))
	wantRefusal(t, "/etc/secret", "--config", config, r.dir)

	r.write("etc/group", r.read("etc/group")+"ssl-cert:x:110:limpet\n")
	card.Run(t, "chgrp", "110", r.path("etc/secret"))
	prepareCard(t, "--config", config, r.dir)
}

func TestAccountFilesKeepTheirAccess(t *testing.T) {
	t.Parallel()
	r := newCard(t, elfARM)
	card.Run(t, "chgrp", "42", r.path("etc/shadow"))
	card.Run(t, "chmod", "640", r.path("etc/shadow"))
	r.write("var/lib/limpet/restored", "")
	prepareCard(t, r.dir)
	wantAll(t, r.read("etc/shadow"), "\nlimpet:!:")
	for name, want := range map[string]string{"etc/shadow": "0:42 640", "etc/passwd": "0:0 644", "var/lib/limpet/restored": "998:998 644"} {
		if got := r.access(name); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestFullCardKeepsWhatItHad(t *testing.T) {
	t.Parallel()
	r, dir := root{t, rig.NewDisk(t, 32<<20).Dir}, root{t, t.TempDir()}
	card.Run(t, "cp", "-a", newCard(t, elfARM).dir+"/.", r.dir)
	files := func() string {
		return card.Output(t, inDir(r.dir, "sh", "-c", "find . -type l -o -type f -exec cksum {} + | sort; find . -type l"))
	}
	wantNoChange := func(args ...string) {
		t.Helper()
		before := files()
		wantRefusal(t, "nothing was installed", append(args, r.dir)...)
		if after := files(); after != before {
			t.Errorf("the failure changed\n%s\ninto\n%s", before, after)
		}
	}
	dir.write("limpet.toml", "[log]\n")
	dir.write("large", strings.Repeat("x", 20<<20))
	wantNoChange("--config", dir.dir)

	prepareCard(t, r.dir)
	card.Run(t, "fallocate", "-l", "8M", r.path("filler"))
	prepareCard(t, r.dir) // The same binary needs no room.
	r.write("usr/bin/dash", elfARMv7)
	wantNoChange("--config", dir.path("limpet.toml"))
}

func TestUnmountedDataPartitionIsPointedOut(t *testing.T) {
	t.Parallel()
	r := newCard(t, elfARM)
	r.write("etc/fstab", "LABEL=root / ext4 ro\nLABEL=boot /boot vfat ro\nLABEL=data /data ext4 noatime\n")
	if output := prepareCard(t, "--clones", r.dir); strings.Contains(output, "not mounted") {
		t.Errorf("the data is on the root, and yet: %s", output)
	}
	card.Run(t, "rmdir", r.path("var/lib/limpet"))
	r.link("var/lib/limpet", "/data/limpet")
	wantAll(t, prepareCard(t, "--clones", r.dir), "the partition for /data is not mounted")
}
