package packaging

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/card"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const unitLink = "etc/systemd/system/multi-user.target.wants/limpet.service"

func deb(t *testing.T, arch string) string {
	rig.Need(t, "dpkg-deb")
	return release(t, "dist", "limpet_"+version[1:]+"_"+arch+".deb")
}

func TestPackageContents(t *testing.T) {
	t.Parallel()
	for arch, binary := range map[string]string{"armhf": "armv6", "arm64": "arm64", "amd64": "amd64"} {
		path, dir := deb(t, arch), t.TempDir()
		wantAll(t, card.Run(t, "dpkg-deb", "--info", path), "Architecture: "+arch, "Version: "+version[1:]+"\n", "Maintainer: "+maintainer, "postinst", "prerm", "postrm")
		listing := card.Run(t, "dpkg-deb", "--vextract", path, dir)
		wantAll(t, listing, "/limpet.service", "/limpet.1.gz", "/usr/share/limpet/limpet.toml", "/docs/install.md",
			"/bash-completion/completions/limpet", "/zsh/vendor-completions/_limpet", "/limpet.fish")
		if read(t, dir, "usr/bin/limpet") != read(t, release(t, "dist", "limpet-linux-"+binary)) {
			t.Errorf("the %s package does not have the %s binary", arch, binary)
		}
		wantLinksToLead(t, filepath.Join(dir, "usr/share/doc/limpet"))
		for line := range strings.Lines(card.Run(t, "dpkg-deb", "--contents", path)) {
			if !strings.HasPrefix(line, "-rw-r--r-- root/root") && !strings.HasPrefix(line[1:], "rwxr-xr-x root/root") {
				t.Errorf("odd owner or mode: %s", line)
			}
		}
	}
}

var relativeLink = regexp.MustCompile(`\]\(([^):#]+)[)#]`)

func wantLinksToLead(t *testing.T, manual string) {
	t.Helper()
	pages, _ := filepath.Glob(filepath.Join(manual, "docs", "*.md"))
	for _, page := range append(pages, filepath.Join(manual, "README.md")) {
		for _, link := range relativeLink.FindAllStringSubmatch(read(t, page), -1) {
			if !exists(filepath.Dir(page), link[1]) {
				t.Errorf("%s links to %s, which is not in the package", filepath.Base(page), link[1])
			}
		}
	}
}

func TestUnitIsValidAndHardened(t *testing.T) {
	t.Parallel()
	analyze, dir := rig.Program(t, "systemd-analyze"), t.TempDir()
	card.Run(t, "dpkg-deb", "--extract", deb(t, runtime.GOARCH), dir)
	card.Write(t, dir, "usr/lib/systemd/system/sysinit.target", "[Unit]\nDescription=Stand-in\n")
	if output := card.Run(t, analyze, "verify", "--man=no", "--root="+dir, "limpet.service"); output != "" {
		t.Error(output)
	}
	// Exposure runs from 0 to 100, and a unit without any hardening has 96.
	card.Run(t, analyze, "security", "--offline=yes", "--threshold=20", "--root="+dir, "limpet.service")

	unit := read(t, dir, "usr/lib/systemd/system/limpet.service")
	if !strings.Contains(unit, "\nSystemCallFilter=adjtimex clock_adjtime") {
		t.Error("the unit does not let limpet ask whether the clock is set")
	}
	for _, unwanted := range []string{"\nPrivateDevices", "\nDeviceAllow", "\nProtectClock", "network-online"} {
		if strings.Contains(unit, unwanted) {
			t.Errorf("the unit has %q, which hides serial ports or delays the start", unwanted)
		}
	}
}

func TestInstallUpgradeAndRemove(t *testing.T) {
	t.Parallel()
	r := newBusyBoxRoot(t)
	for _, program := range []string{"diff", "dpkg", "dpkg-deb", "dpkg-split", "getent", "groupadd", "install", "ldconfig", "systemctl", "tar", "useradd"} {
		r.addProgram(program, "usr/bin/"+program)
	}
	r.copyIn(deb(t, runtime.GOARCH), "limpet.deb")
	r.write("var/lib/dpkg/status", "Package: passwd\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: stand-in\n")
	r.write("var/lib/dpkg/info/passwd.list", "")
	r.run(`dpkg-deb -R limpet.deb newer; sed -i 's/^Version: .*/&+1/' newer/DEBIAN/control; dpkg-deb -Znone -b newer newer.deb`)

	r.run("dpkg -i limpet.deb")
	wantAll(t, r.run("id limpet; stat -c '%n %U:%G %a' /etc/limpet /etc/limpet/* /var/lib/limpet"), "(dialout)",
		"/etc/limpet root:limpet 2750", "limpet.toml root:limpet 640", "/var/lib/limpet limpet:limpet 700")
	effective := r.run("start-stop-daemon -S -p /dev/null -c limpet -x /usr/bin/limpet -- check --print")
	wantAll(t, effective, `dir = "/var/lib/limpet"`)
	for line := range strings.Lines(effective) {
		if strings.HasPrefix(line, "address") && !strings.Contains(line, `"127.0.0.1:`) {
			t.Errorf("the default config reaches beyond loopback: %s", line)
		}
	}
	if !r.has(unitLink) {
		t.Error("the service is not enabled")
	}

	r.write("etc/limpet/limpet.toml", "mine")
	r.write("var/lib/limpet/data", "mine")
	for _, step := range []struct {
		command            string
		installed, enabled bool
	}{
		{"dpkg -i newer.deb", true, true},
		{"systemctl disable limpet; dpkg -i newer.deb", true, false},
		{"systemctl enable limpet; dpkg -r limpet; dpkg -i newer.deb", true, true},
		{"dpkg -r limpet", false, true},
		{"dpkg -P limpet", false, false},
		{"dpkg -i limpet.deb", true, true},
	} {
		r.run(step.command)
		if r.read("etc/limpet/limpet.toml") != "mine" || r.read("var/lib/limpet/data") != "mine" {
			t.Errorf("%s changed the config or the data", step.command)
		}
		if installed, enabled := r.has("usr/bin/limpet"), r.has(unitLink); installed != step.installed || enabled != step.enabled {
			t.Errorf("after %s: installed is %t, and enabled %t", step.command, installed, enabled)
		}
	}

	r.write("var/lib/limpet/last-good-config.json", "{}")
	r.run("rm /etc/limpet/limpet.toml; dpkg -i newer.deb")
	if r.has("etc/limpet/limpet.toml") {
		t.Error("the upgrade put the default in the place of the last config that worked")
	}
	links := r.run(`rm -r /var/lib/limpet; ln -s /absent/data /var/lib/limpet; ln -s /absent/config /etc/limpet/limpet.toml
		dpkg -i newer.deb; readlink /var/lib/limpet; readlink /etc/limpet/limpet.toml`)
	wantAll(t, links, "/absent/data\n/absent/config\n")
}

func TestPackageVersionsOrderAsCommitsDo(t *testing.T) {
	t.Parallel()
	rig.Need(t, "dpkg")
	script := read(t, "../../configs/packaging/dist.sh")
	_, body, _ := strings.Cut(script, "deb_version() {")
	body, _, _ = strings.Cut(body, "\n}")
	previous := ""
	for _, described := range []string{"98e9f9a", "98e9f9a-dirty", "v0.1.0-rc1", "v0.1.0-rc1-2-gabc1234", "v0.1.0", "v0.1.0-9-gfff1234", "v0.1.0-10-gabc1234", "v0.1.1"} {
		cmd := exec.Command("sh", "-c", body)
		cmd.Env = append(cmd.Environ(), "VERSION="+described, "SOURCE_DATE_EPOCH=1800000000")
		current := strings.TrimSpace(card.Output(t, cmd))
		card.Run(t, "dpkg", "--validate-version", current)
		card.Run(t, "dpkg", "--compare-versions", previous, "lt", current)
		previous = current
	}
}
