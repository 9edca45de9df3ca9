package reload

import (
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// listenAsSystemd returns a function that waits for a notification that matches a pattern.
func (s *site) listenAsSystemd() (expect func(pattern string)) {
	socket := s.path("notify")
	conn, err := net.ListenPacket("unixgram", socket)
	rig.Check(s.t, err)
	s.t.Cleanup(func() { rig.Check(s.t, conn.Close()) })
	s.Env = append(s.Env, "NOTIFY_SOCKET="+socket, "WATCHDOG_USEC=300000")
	notifications := make(chan string, 10000)
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, _, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			notifications <- string(buffer[:n])
		}
	}()
	return func(pattern string) {
		s.t.Helper()
		wanted := regexp.MustCompile(pattern)
		for timeout := time.After(rig.Patience); ; {
			select {
			case got := <-notifications:
				if wanted.MatchString(got) {
					return
				}
			case <-timeout:
				s.t.Fatalf("no notification like %q", pattern)
			}
		}
	}
}

func TestSystemdIsKeptInformed(t *testing.T) {
	s := newSite(t)
	expect := s.listenAsSystemd()
	s.configure("")
	s.Launch()
	expect("^READY=1")
	client := s.connect(s.Addr, "", "")
	expect("^WATCHDOG=1$")
	expect("^WATCHDOG=1$")

	s.Signal(syscall.SIGHUP)
	expect("^RELOADING=1\nMONOTONIC_USEC=[0-9]{1,14}\n?$")
	expect("^READY=1")
	s.write("limpet.toml", "")
	expect("^READY=1\nSTATUS=.*refused")

	s.Stop()
	expect("^STOPPING=1")
	const serverShuttingDown = 0x8b
	if awaitDisconnect(t, client); client.DisconnectReason() != serverShuttingDown {
		t.Errorf("the client was told %#x", client.DisconnectReason())
	}
}

func TestAStandbyTakesOverWithTheLatestConfig(t *testing.T) {
	s := newSite(t)
	s.configure("")
	s.start()
	s.observer.Send(rig.Message{Topic: "state", Payload: "kept", QoS: 1, Retain: true})
	standBy := func() *rig.Process {
		p := rig.Start(t, s.Command("run", "--standby", "--config", s.ConfigPath))
		p.AwaitLog("standing by")
		return p
	}
	standBy().Stop()

	second, added := standBy(), rig.FreeAddr(t)
	s.reconfigure(listener(added, "allow_anonymous = true"), changed("added"))
	s.Kill()
	second.AwaitLog("msg=started")
	third := standBy()
	second.Stop()
	third.AwaitServing(added)
	client := s.connect(added, "", "")
	client.Subscribe("state", 1)
	client.Await("state", 1)
}

func TestFlagsWinAlsoAtAReload(t *testing.T) {
	s := newSite(t)
	inFile := rig.FreeAddr(t)
	s.Configure(listener(inFile, "allow_anonymous = true"))
	s.start("--listen", s.Addr, "--data", "flagged")
	r := s.after(func() { s.Signal(syscall.SIGHUP) }, accepted)
	_, fileErr := os.Stat(s.DataDir)
	_, flagErr := os.Stat(s.path("flagged"))
	if len(r.Changes)+len(r.NeedsRestart) > 0 || s.admits(inFile, "", "") || fileErr == nil || flagErr != nil {
		t.Errorf("the file won: %+v, %v, %v", r, fileErr, flagErr)
	}
}

func TestALogThatNobodyReadsDoesNoHarm(t *testing.T) {
	s := newSite(t)
	s.configure("")
	// The reader of the pipe is gone at once.
	s.Wrapper = []string{rig.Program(t, "bash"), "-c", `exec "$@" 2> >(true)`, "bash"}
	s.start()
	s.reconfigure("[limits]\nmax_sessions = 9", changed("max_sessions"))
	s.Stop()
}

func TestExitCodes(t *testing.T) {
	s := newSite(t)
	s.Configure(listener(s.Addr))
	s.write("bad.toml", "[storage]\ntimeout = 5\nmax_size = 1\n")
	for _, tc := range []struct {
		args        string
		code, lines int // on standard error
		mention     string
	}{
		{"version", 0, 0, "limpet "},
		{"--help", 0, 0, "Available Commands"},
		{"check --config limpet.toml", 0, 1, "can admit nobody"},
		{"check --config bad.toml", 1, 2, "bad.toml:3: storage.max_size"},
		{"check --config gone.toml", 1, 1, "gone.toml: does not exist"},
		{"run --config bad.toml", 1, 1, "bad.toml:2: storage.timeout"},
		{"import gone.conf", 1, 1, "gone.conf does not exist"},
		{"chek", 2, 1, "did you mean check"},
		{"check --confg x", 2, 1, "unknown flag"},
		{"check limpet.toml", 2, 1, "--config"},
		{"run --listen 1883", 2, 1, "127.0.0.1:1883"},
		{"passwd passwords", 2, 1, "limpet passwd --help"},
		{"passwd passwords a:b", 2, 1, "colon"},
	} {
		r := rig.Run(t, s.Command(strings.Fields(tc.args)...))
		if r.Code != tc.code || strings.Count(r.Stderr, "\n") != tc.lines || !strings.Contains(r.Stdout+r.Stderr, tc.mention) {
			t.Errorf("limpet %s: %+v", tc.args, r)
		}
	}
}
