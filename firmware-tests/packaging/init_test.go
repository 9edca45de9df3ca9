package packaging

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/card"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// A board is a shell in a root that is read-only but for /run and the data
// directory. It has its own mounts and processes, which all end with it.
type board struct {
	t     *testing.T
	shell *rig.Process
	input io.Writer
}

func bootReadOnly(r root, data string) *board {
	const script = `mount --bind "$0" "$0"; mount -o remount,bind,ro "$0"; mount --bind "$1" "$0/var/lib/limpet"
		mount -t tmpfs run "$0/run"; mount -t proc proc "$0/proc"; unset TMPDIR; exec chroot "$0" /bin/sh`
	unshare := rig.Program(r.t, "unshare")
	if result := rig.Run(r.t, exec.Command(unshare, "--mount", "--pid", "--kill-child", "true")); result.Code != 0 {
		rig.Unavailable(r.t, result.Stderr)
	}
	cmd := exec.Command(unshare, "--mount", "--pid", "--kill-child", "sh", "-ec", script, r.dir, data)
	input, err := cmd.StdinPipe()
	rig.Check(r.t, err)
	return &board{r.t, rig.Start(r.t, cmd), input}
}

// run returns the output of a command that must succeed.
func (b *board) run(command string) (output string) {
	b.t.Helper()
	from := len(b.shell.Log())
	fmt.Fprintf(b.input, "{ %s; } </dev/null 2>&1; echo exit code $?.\n", command)
	var code string
	rig.Eventually(b.t, command, func() bool {
		output, code, _ = strings.Cut(b.shell.Log()[from:], "exit code ")
		return strings.HasSuffix(code, ".\n")
	})
	if code != "0.\n" {
		b.t.Fatalf("%s: exit code %s%s", command, code, output)
	}
	return output
}

func (b *board) awaitGateway() { b.run("until /etc/init.d/S90limpet status; do sleep 0.1; done") }

func TestBusyBoxRunsItOnAReadOnlyRoot(t *testing.T) {
	t.Parallel()
	r, addr, data := newBusyBoxRoot(t), rig.FreeAddr(t), t.TempDir()
	config := fmt.Sprintf("[[listener]]\naddress = %q\nallow_anonymous = true\n[admin]\naddress = %q\n", addr, rig.FreeAddr(t))
	wantAll(t, prepareCard(t, "--config", configFile(t, config), r.dir), "busybox will start it")
	card.Run(t, "install", "-o", "123", "-m", "600", "/dev/null", data+"/from another system")
	b := bootReadOnly(r, data)
	b.run("! touch /etc/limpet/probe && ! touch /tmp/probe")
	b.run("echo 1 >/var/run/limpet.pid") // as if left by a power cut

	b.run("/etc/init.d/S90limpet start && /etc/init.d/S90limpet start")
	b.awaitGateway()
	wantAll(t, b.run(`cat "/proc/$(pidof limpet)/status"`), "Uid:\t998\t", "Groups:\t20 ")
	rig.Connect(t, addr, rig.ClientOptions{}).Send(rig.Message{Topic: "valve", Payload: "open", QoS: 1, Retain: true})
	b.run("/etc/init.d/S90limpet reload")

	b.run(`pid=$(pidof limpet) && kill -KILL "$pid" && while [ -e "/proc/$pid" ]; do sleep 0.1; done`)
	b.awaitGateway()
	b.run("/etc/init.d/S90limpet restart")
	b.awaitGateway()
	wantAll(t, b.run("/usr/bin/limpet retained list"), "valve", "open")
	b.run("/etc/init.d/S90limpet stop && ! pidof limpet")
	if got := (root{t, data}).access("from another system"); got != "998:998 600" {
		t.Errorf("data that was there before is %s, and so not the service's", got)
	}
	if !exists(data, "admin.token") {
		t.Error("no token was made in the data directory")
	}
}

func TestClonesDiffer(t *testing.T) {
	t.Parallel()
	r := newBusyBoxRoot(t)
	config := fmt.Sprintf("[[listener]]\naddress = \"unix:/var/lib/limpet/mqtt\"\n[admin]\naddress = %q\n", rig.FreeAddr(t))
	prepareCard(t, "--clones", "--config", configFile(t, config+fmt.Sprintf(bridgeConfig, "")), r.dir)
	r.link("etc/machine-id", "/run/machine-id")
	seen := map[string]bool{}
	for clone := range 2 {
		data := t.TempDir()
		card.Run(t, "cp", "-a", r.path("var/lib/limpet")+"/.", data)
		b := bootReadOnly(r, data)
		b.run(fmt.Sprintf("echo %d >/run/machine-id && /etc/init.d/S90limpet start", clone+1))
		b.awaitGateway()
		for _, identity := range []string{b.run("/usr/bin/limpet check --print | grep ^client_id"), read(t, data, "admin.token")} {
			if seen[identity] {
				t.Errorf("both clones have %s", identity)
			}
			seen[identity] = true
		}
		b.run("/etc/init.d/S90limpet stop")
	}
}

// Debian has no procd, so this stands in for it and shows what it is asked.
func TestOpenWrtScriptDescribesTheService(t *testing.T) {
	t.Parallel()
	r := newBusyBoxRoot(t)
	r.write("etc/openwrt_release", "")
	r.write("etc/rc.common", `procd_open_instance() { :; }; procd_close_instance() { :; }; procd_set_param() { echo "$@"; }
		. "$1"; "$2"_service`)
	rig.Check(t, os.RemoveAll(r.path("var")))
	r.link("var", "tmp")
	prepareCard(t, r.dir)
	r.write("srv/limpet/from-root", "")
	wantAll(t, r.run("/etc/rc.d/S90limpet start; stat -c %U /srv/limpet /srv/limpet/from-root"),
		"command /usr/bin/limpet run --config /etc/limpet/limpet.toml --data /srv/limpet\n", "user limpet\n", "respawn", "\nlimpet\nlimpet\n")
}
