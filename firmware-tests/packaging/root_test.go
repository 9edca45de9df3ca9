package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/card"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// A root is a scratch directory that stands for a system's root.
type root struct {
	t   *testing.T
	dir string
}

// newRoot has accounts and nothing else.
func newRoot(t *testing.T) root {
	rig.Need(t, rig.Root)
	r := root{t, filepath.Join(rig.TempDir(t), "root fs")}
	r.write("etc/passwd", "root:x:0:0:root:/root:/bin/sh\nsshd:x:999:65534::/run/sshd:/bin/false\npi:x:1000:1000::/home/pi:/bin/sh\n")
	r.write("etc/shadow", "root:*:::::::\nsshd:*:::::::\npi:*:::::::\n")
	r.write("etc/group", "root:x:0:\ndialout:x:20:pi\npi:x:1000:\n")
	r.write("etc/gshadow", "root:*::\ndialout:*::pi\npi:!::\n")
	return r
}

// newBusyBoxRoot is a system that this machine can run programs in.
func newBusyBoxRoot(t *testing.T) root {
	r := newRoot(t)
	r.addProgram("busybox", "bin/busybox")
	for applet := range strings.FieldsSeq(card.Run(t, "busybox", "--list")) {
		if applet != "busybox" {
			r.link("bin/"+applet, "/bin/busybox")
		}
	}
	r.write("etc/init.d/rcS", `for script in /etc/init.d/S??*; do "$script" start; done`)
	r.mkdir("dev", "proc", "run", "tmp", "var")
	r.link("var/run", "../run")
	rig.Check(t, syscall.Mknod(r.path("dev/null"), syscall.S_IFCHR, 1<<8|3))
	rig.Check(t, os.Chmod(r.path("dev/null"), 0o666))
	return r
}

func (r root) path(name string) string  { return filepath.Join(r.dir, name) }
func (r root) has(name string) bool     { return exists(r.path(name)) }
func (r root) read(name string) string  { return read(r.t, r.path(name)) }
func (r root) write(name, text string)  { card.Write(r.t, r.dir, name, text) }
func (r root) link(name, target string) { card.Link(r.t, r.dir, name, target) }

func (r root) mkdir(names ...string) {
	for _, name := range names {
		rig.Check(r.t, os.MkdirAll(r.path(name), 0o755))
	}
}

func (r root) copyIn(source, name string) {
	card.Run(r.t, "install", "-D", source, r.path(name))
}

// addProgram copies one of this machine's programs, with its libraries.
func (r root) addProgram(program, name string) {
	source := rig.Program(r.t, program)
	r.copyIn(source, name)
	for word := range strings.FieldsSeq(rig.Run(r.t, exec.Command("ldd", source)).Stdout) {
		if filepath.IsAbs(word) && !r.has(word) {
			r.copyIn(word, word)
		}
	}
}

// shell prepares a script to run within the root.
func (r root) shell(script string) *exec.Cmd {
	cmd := exec.Command(rig.Program(r.t, "chroot"), r.dir, "/bin/sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/bin"}
	return cmd
}

func (r root) run(script string) string {
	r.t.Helper()
	return card.Output(r.t, r.shell(script))
}

// snapshot lists every file with its owner, mode and contents.
func (r root) snapshot() string {
	return card.Output(r.t, inDir(r.dir, "sh", "-c", `{ find . -printf '%p %U:%G %m %l\n'; find . -type f -exec cksum {} +; } | sort`))
}

// access returns a file's owner, group and mode.
func (r root) access(name string) string {
	return strings.TrimSpace(card.Run(r.t, "stat", "-c", "%u:%g %a", r.path(name)))
}
