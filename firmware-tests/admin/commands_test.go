package admin

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestCommandsSayWhenNoBrokerRuns(t *testing.T) {
	s := startSite(t, "")
	s.Kill() // It leaves its socket behind.
	for _, command := range []string{"status", "top", "reload", "login", "sessions list", "retained list", "pub a b", "sub a", "bridge list"} {
		result := s.Try(strings.Fields(command)...)
		equal(t, command, result.Code, 1)
		contains(t, result.Stderr, "no broker is running in "+s.DataDir)
		equal(t, "lines", strings.Count(result.Stdout+result.Stderr, "\n"), 1)
	}
	s.Start()
	contains(t, s.Run("status"), "no alarms")
}

func TestTheSocketWorksInADeepDirectory(t *testing.T) {
	t.Parallel()
	g := rig.NewGateway(t)
	g.DataDir = filepath.Join(g.Dir, strings.Repeat("deep/", 40))
	g.Configure("")
	g.Start()
	contains(t, g.Run("status"), "no alarms")
	g.Stop()
	_, err := os.Stat(filepath.Join(g.DataDir, "admin.sock"))
	equal(t, "the socket is gone", os.IsNotExist(err), true)
}

func TestSessionCommands(t *testing.T) {
	s := startSite(t, "")
	s.connect("historian")
	s.Run("sessions", "subscribe", "historian", "t/#", "--identifier", "4")
	s.Run("sessions", "disconnect", "historian")
	s.Run("pub", "t/1", "x")
	equal(t, "queued", parse[page](t, s.Run("sessions", "list", "--queued", "--json")).Sessions[0].Queued, 1)
	table := strings.Split(s.Run("sessions", "list"), "\n")
	equal(t, "alignment", strings.Index(table[1], "offline"), strings.Index(table[0], "STATE"))
	contains(t, s.Run("sessions", "show", "historian"), "1 message, ", "t/#", "Ends at")
	contains(t, s.Run("top", "--count", "2", "--interval", "100ms"), "Backlog", "historian")
	contains(t, rig.Run(t, s.Command("__complete", "sessions", "remove", "--data", s.DataDir, "hi")).Stdout, "historian\n")
	contains(t, rig.Run(t, s.Command("__complete", "sessions", "unsubscribe", "--data", s.DataDir, "historian", "")).Stdout, "t/#\n")
	contains(t, s.Run("sessions", "purge", "historian"), "Discarded 1 message of historian.")
	equal(t, "JSON", s.Run("sessions", "unsubscribe", "historian", "t/#", "--json"), "{\"ok\":true}\n")

	for command, code := range map[string]int{
		"sessions disconnect historian": 1, "sessions show nobody": 1, "bridge dead-letters clear none": 1, "sub t --count 1 --timeout 1s": 1,
		"sessions show": 2, "sessions list --sort size": 2, "sessions prune": 2, "sessions prune --offline-for 7": 2, "pub a/# x": 2, "sub a#": 2,
	} {
		equal(t, command, s.Try(strings.Fields(command)...).Code, code)
	}
}

// terminal runs a command on a pseudo-terminal.
type terminal struct {
	*os.File
	t      *testing.T
	wait   func() error
	mu     sync.Mutex
	output []byte
}

func (s *site) onTerminal(args ...string) *terminal {
	cmd := s.Command(append(args, "--data", s.DataDir)...)
	cmd.Env = append(cmd.Environ(), "TERM=xterm")
	file, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	rig.Check(s.t, err)
	term := &terminal{File: file, t: s.t, wait: sync.OnceValue(cmd.Wait)}
	go func() { _, _ = io.Copy(collector{term}, file) }()
	s.t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), term.wait(), file.Close() })
	return term
}

type collector struct{ term *terminal }

func (c collector) Write(p []byte) (int, error) {
	c.term.mu.Lock()
	defer c.term.mu.Unlock()
	c.term.output = append(c.term.output, p...)
	return len(p), nil
}

// answer waits for some text, and then types.
func (term *terminal) answer(prompt, keys string) {
	term.t.Helper()
	rig.Eventually(term.t, prompt, func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		return strings.Contains(string(term.output), prompt)
	})
	if keys != "" {
		_, err := term.WriteString(keys)
		rig.Check(term.t, err)
	}
}

func TestRemovingManyThingsAsksFirst(t *testing.T) {
	s := startSite(t, "")
	s.leave("stale")
	s.Run("pub", "--retain", "t", "x")
	prune := []string{"sessions", "prune", "--offline-for", "1s"}
	rig.Eventually(t, "the preview", func() bool { return strings.Contains(s.Run(append(prune, "--dry-run")...), "Would remove 1 session") })
	contains(t, s.Try(prune...).Stderr, "add --yes")
	contains(t, s.Try("retained", "delete", "#").Stderr, "add --yes")
	no := s.onTerminal(prune...)
	no.answer("[y/N]", "\n")
	equal(t, "it fails", no.wait() != nil, true)
	equal(t, "sessions", s.list("").ids(), "stale")

	yes := s.onTerminal(prune...)
	yes.answer("[y/N]", "y\n")
	rig.Check(t, yes.wait())
	equal(t, "sessions", s.list("").ids(), "")
	contains(t, s.Run("retained", "delete", "#", "--yes"), "Deleted 1 retained value.")
}

func TestTopOutlivesARestartAndGivesTheTerminalBack(t *testing.T) {
	s := startSite(t, "")
	top := s.onTerminal("top", "--interval", "100ms")
	top.answer("Backlog", "")
	s.Stop()
	top.answer("Still trying", "")
	s.Start()
	s.connect("newcomer")
	top.answer("newcomer", "q")
	rig.Check(t, top.wait())
	top.answer("\x1b[?1049l", "")
}

func TestStrangersTextStaysText(t *testing.T) {
	s := startSite(t, "")
	const unruly = "a\x1b[2J\u009b\u202e\n\tb"
	s.leave(unruly, unruly)
	sub := rig.Start(t, s.Command("sub", "#", "--data", s.DataDir))
	sub.AwaitLog("Subscribed to #")
	s.publisher().Send(rig.Message{Topic: unruly, Payload: unruly + "\xff", QoS: 1, Retain: true})
	sub.AwaitLog(`$'a\x1b[2J\u009b\u202e\n\tb' a\x1b[2J\u009b\u202e\n\tb\xff`)
	sub.Signal(syscall.SIGINT)
	equal(t, "exit code", sub.Wait(), 0)

	asJSON := s.Run("sessions", "show", unruly, "--json")
	equal(t, "the id in JSON", parse[detail](t, asJSON).Session.ClientID, unruly)
	outputs := []string{
		asJSON, s.Run("sessions", "list"), s.Run("sessions", "show", unruly), s.Run("retained", "list"), s.Run("top", "-n", "1"),
		s.Try("sessions", "disconnect", unruly).Stderr, s.Run("sessions", "remove", unruly), s.Log(),
	}
	for _, output := range outputs {
		if strings.ContainsAny(output, "\x1b\u009b\u202e\t") {
			t.Errorf("not escaped: %q", output)
		}
	}
	equal(t, "raw", s.Run("sub", "#", "--raw", "--count", "1"), unruly+"\xff\n")
}
