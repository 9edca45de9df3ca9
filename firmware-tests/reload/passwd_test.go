//go:build linux

package reload

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// typePasswords runs limpet passwd on a terminal, and returns what the terminal showed.
func (s *site) typePasswords(answers ...string) (screen string, code int) {
	s.t.Helper()
	keyboard, terminal, err := pty.Open()
	rig.Check(s.t, err)
	echoes := func() bool {
		state, err := unix.IoctlGetTermios(int(keyboard.Fd()), unix.TCGETS)
		rig.Check(s.t, err)
		return state.Lflag&unix.ECHO != 0
	}
	cmd := s.Command("passwd", "passwords", "ann")
	cmd.Stdin = terminal
	p := rig.Start(s.t, cmd)
	for i, answer := range answers {
		p.AwaitLog([]string{"Password: ", "Again: "}[i])
		rig.Eventually(s.t, "the echo to be off", func() bool { return !echoes() })
		if answer == "^C" {
			p.Signal(syscall.SIGINT)
		} else {
			fmt.Fprintln(keyboard, answer)
		}
	}
	if code = p.Wait(); !echoes() {
		s.t.Error("the terminal was left without its echo")
	}
	rig.Check(s.t, terminal.Close())
	echoed, _ := io.ReadAll(keyboard) // ends with the hang-up
	rig.Check(s.t, keyboard.Close())
	return p.Log() + string(echoed), code
}

func TestPasswdOnATerminal(t *testing.T) {
	s := newSite(t)
	for _, answers := range [][]string{{"one", "two"}, {"", ""}, {"^C"}} {
		screen, code := s.typePasswords(answers...)
		if _, err := os.Stat(s.path("passwords")); code != 1 || err == nil {
			t.Errorf("after %q: exit code %d, %v\n%s", answers, code, err, screen)
		}
	}
	if screen, code := s.typePasswords("sésame ", "sésame "); code != 0 || strings.Contains(screen, "sésame") {
		t.Errorf("exit code %d\n%s", code, screen)
	}
	s.Configure(listener(s.Addr, `password_file = "passwords"`))
	s.Start()
	s.connect(s.Addr, "ann", "sésame ")
}

func TestPasswdKeepsTheFileWholeAndPrivate(t *testing.T) {
	s := newSite(t)
	expectMode := func(want os.FileMode) {
		t.Helper()
		if info, err := os.Stat(s.path("passwords")); err != nil || info.Mode() != want {
			t.Errorf("got %v, %v, want mode %v", info, err, want)
		}
	}
	var commands sync.WaitGroup
	for i := range 8 {
		cmd := s.Command("passwd", "passwords", fmt.Sprint("user", i))
		cmd.Stdin = strings.NewReader("secret\r\n")
		commands.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	commands.Wait()
	if text := read(t, s.path("passwords")); strings.Count(text, ":$7$") != 8 {
		t.Errorf("want 8 users:\n%s", text)
	}
	expectMode(0o600)

	s.write("passwords", "\uFEFF# staff\r\nann:plain\r\nbob:plain")
	rig.Check(t, os.Chmod(s.path("passwords"), 0o664))
	rig.Check(t, os.Symlink("passwords", s.path("link")))
	if r := s.passwd("link", "ann", "a"); r.Code != 0 || !strings.Contains(r.Stderr, "link:3") {
		t.Errorf("want a warning about bob: %+v", r)
	}
	if r := s.passwd("link", "bob", "b"); r.Code != 0 || r.Stderr != "" || !strings.HasPrefix(read(t, s.path("passwords")), "# staff\nann:$7$") {
		t.Errorf("%+v\n%s", r, read(t, s.path("passwords")))
	}
	expectMode(0o640)
}

func TestPasswdSharesANewFileOnlyInASetgidDirectory(t *testing.T) {
	for dirMode, want := range map[os.FileMode]os.FileMode{0o750: 0o600, 0o750 | os.ModeSetgid: 0o640} {
		dir := rig.TempDir(t)
		rig.Check(t, os.Chmod(dir, dirMode))
		cmd := rig.NewGateway(t).Command("passwd", dir+"/passwords", "ann")
		cmd.Stdin = strings.NewReader("secret\n")
		result := rig.Run(t, cmd)
		if info, err := os.Stat(dir + "/passwords"); err != nil || info.Mode() != want {
			t.Errorf("in a directory of mode %v: got %v (%v), want %v; %+v", dirMode, info, err, want, result)
		}
	}
}
