package reload

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestEachWayOfSavingReloads(t *testing.T) {
	s := newSite(t)
	s.configure(`include = ["conf.d/*.toml"]`)
	base := read(t, s.ConfigPath)
	s.start()
	ways := []func(text string){
		func(text string) { rig.Check(t, os.WriteFile(s.ConfigPath, []byte(text), 0o600)) },
		func(text string) { rig.WriteFile(t, s.ConfigPath, text) },
		func(text string) {
			rig.Check(t, os.Remove(s.ConfigPath))
			rig.Check(t, os.WriteFile(s.ConfigPath, []byte(text), 0o600))
		},
		func(text string) {
			rig.Check(t, os.Symlink(rig.WriteFile(t, rig.TempDir(t)+"/target", text), s.path("link")))
			rig.Check(t, os.Rename(s.path("link"), s.ConfigPath))
		},
	}
	for i := range 2 * len(ways) {
		text := fmt.Sprintf("%s[limits]\nmax_sessions = %d\n", base, 100+i)
		s.after(func() { ways[i%len(ways)](text) }, changed(fmt.Sprint("-> ", 100+i)))
	}
	s.after(func() { s.write("conf.d/more.toml", "limits.max_connections = 7") }, changed("4096 -> 7"))
	s.after(func() { rig.Check(t, os.Remove(s.path("conf.d/more.toml"))) }, changed("7 -> 4096"))
	s.after(func() { s.Signal(syscall.SIGHUP) }, accepted)
}

func TestLimitsRulesAndLoggingApplyLive(t *testing.T) {
	s := newSite(t)
	s.configure("")
	s.start()
	away := rig.ClientOptions{ID: "away", Persistent: true}
	client := rig.Connect(t, s.Addr, away)
	client.Subscribe("#", 1)
	client.Close()

	s.reconfigure("[limits]\nmax_connections = 1\n[sessions]\nqueue_qos0 = true\n[log]\nformat = \"JSON\"", changed("max_connections"))
	s.AwaitLog(`"msg":"config reloaded"`)
	if s.admits(s.Addr, "", "") {
		t.Error("a second connection got past max_connections = 1")
	}
	s.observer.Send(rig.Message{Topic: "a", Payload: "kept at QoS 0"})
	s.observer.Publish("b", "and a round trip")

	s.reconfigure("[log]\nlevel = \"error\"", changed("log.level"))
	rig.Connect(t, s.Addr, away).Await("a", 1)
	s.Stop()
	if strings.Contains(s.Log(), "log.level") || strings.Contains(s.Log(), "stopped") {
		t.Error("information was logged at the level error")
	}
}

func TestListenersComeAndGo(t *testing.T) {
	s := newSite(t)
	s.configure("")
	s.start()
	second := rig.FreeAddr(t)
	s.reconfigure(listener(second, "allow_anonymous = true"), changed(second+" added"))
	visitor := s.connect(second, "", "")
	s.reconfigure("", changed(second+" removed"))
	awaitDisconnect(t, visitor)
	if s.admits(second, "", "") || !s.observer.Connected() {
		t.Error("only the removed listener should have closed")
	}
}

func TestAListenerThatCannotBindChangesNothing(t *testing.T) {
	s := newSite(t)
	s.configure("")
	s.start()
	free, busy := rig.FreeAddr(t), rig.FreeAddr(t)
	squatter, err := net.Listen("tcp", busy)
	rig.Check(t, err)
	defer squatter.Close()

	r := s.reconfigure("[limits]\nmax_topic_levels = 1\n"+listener(free, "allow_anonymous = true")+listener(busy), refused)
	if !strings.Contains(r.Problems[0].Message, busy) {
		t.Errorf("the problem does not name the address: %+v", r)
	}
	s.awaitAlarm(true)
	s.observer.Publish("more/than/one/level", "x")
	if s.admits(free, "", "") {
		t.Error("a listener of the refused config is open")
	}

	// The same file must not keep the gateway down after a power cut.
	s.Kill()
	s.start()
	if r := s.results()[0]; !r.OnLastGood {
		t.Errorf("after a restart: %+v", r)
	}
	rig.Check(t, squatter.Close())
	s.after(func() { s.Signal(syscall.SIGHUP) }, changed(busy+" added"))
}

func TestANewCommentDisturbsNothing(t *testing.T) {
	s := newSite(t)
	cloud, device := rig.StartMosquitto(t, ""), rig.NewSerialDevice(t)
	link := rig.NewProxy(t, cloud.Addr)
	config := bridge("cloud", link.Addr) + serial("meter", device)
	s.configure(config)
	far := s.connect(cloud.Addr, "", "")
	far.Subscribe("up/#", 1)
	s.start()
	availability := s.connect(s.Addr, "", "")
	availability.Subscribe("serial/#", 1)
	availability.AwaitPayload("", func(state string) bool { return state == "online" })
	states := len(availability.Messages(""))
	readings := device.Count(5 * time.Millisecond)
	first := rig.Number(far.Await("up/meter", 2)[1].Payload)

	if r := s.reconfigure("# a comment\n"+strings.ReplaceAll(config, " = ", "\t=  "), accepted); len(r.Changes) > 0 {
		t.Errorf("changes: %q", r.Changes)
	}
	if r := s.reconfigure("[limits]\nmax_sessions = 9\n"+config, changed("max_sessions")); len(r.Changes) != 1 {
		t.Errorf("changes: %q", r.Changes)
	}
	far.AwaitNumbers("up/meter", first, readings.Advance(5))
	now := len(availability.Messages(""))
	if n := link.Traffic().Connections; n != 1 || now != states {
		t.Errorf("the bridge connected %d times, and the port changed state %d times", n, now-states)
	}
}

func TestASlipOfTheEditorKeepsTheSpool(t *testing.T) {
	s := newSite(t)
	cloud := rig.StartMosquitto(t, "")
	far := s.connect(cloud.Addr, "", "")
	far.Subscribe("up/#", 1)
	unreachable := rig.FreeAddr(t)
	s.configure(bridge("cloud", unreachable))
	s.start()
	s.observer.PublishNumbers("up/n", 1, 100)
	s.reconfigure(bridge("clod", unreachable), changed("cloud removed"))
	s.observer.PublishNumbers("up/n", 101, 200)
	s.reconfigure("", changed("clod removed"))
	s.Stop()
	s.start()
	s.observer.PublishNumbers("up/n", 201, 300)
	s.reconfigure(bridge("cloud", cloud.Addr), changed("cloud added"))
	far.AwaitNumbers("up/n", 1, 300)
}

func TestABridgeSpoolsThroughABootWithoutItsPassword(t *testing.T) {
	s := newSite(t)
	cloud := rig.StartMosquitto(t, "")
	far := s.connect(cloud.Addr, "", "")
	far.Subscribe("up/#", 1)
	s.write("secret", "pw")
	s.configure(strings.Replace(bridge("cloud", cloud.Addr), "urls", "username = \"gw\"\npassword_file = \"secret\"\nurls", 1))
	s.start()
	s.after(func() { s.write("secret", "") }, refused)
	s.Stop()

	s.write("limpet.toml", "")
	s.start()
	s.observer.PublishNumbers("up/n", 1, 100)
	s.AwaitLog("bridge is down")
	if status := s.Run("bridge", "list"); !strings.Contains(status, "down") {
		t.Errorf("the bridge is not shown as down:\n%s", status)
	}
	s.write("secret", "pw")
	far.AwaitNumbers("up/n", 1, 100)
}

func TestTheOldPairServesUntilCertificateAndKeyMatch(t *testing.T) {
	s := newSite(t)
	ca, addr := rig.NewCA(t), rig.FreeAddr(t)
	old, renewed := ca.Issue("old"), ca.Issue("renewed")
	s.write("server.crt", read(t, old.CertFile))
	s.write("server.key", read(t, old.KeyFile))
	s.configure(listener(addr, `cert_file = "server.crt"`, `key_file = "server.key"`, "allow_anonymous = true"))
	s.start()
	client := rig.Connect(t, addr, rig.ClientOptions{TLS: ca.ClientConfig()})
	expectServed := func(name string) {
		t.Helper()
		conn, err := tls.Dial("tcp", addr, ca.ClientConfig())
		rig.Check(t, err)
		if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != name {
			t.Errorf("the certificate %q is served, want %q", got, name)
		}
		rig.Check(t, conn.Close())
	}

	s.after(func() { s.write("server.crt", read(t, renewed.CertFile)) }, refused)
	s.awaitAlarm(true)
	expectServed("old")
	s.after(func() { s.write("server.key", read(t, renewed.KeyFile)) }, changed("server.crt changed"))
	s.awaitAlarm(false)
	expectServed("renewed")
	client.Publish("still", "connected")
}

func TestAReloadEqualsAFreshStart(t *testing.T) {
	s := newSite(t)
	a, b := rig.FreeAddr(t), rig.FreeAddr(t)
	s.addUsers("staff", "ann")
	s.addUsers("devices", "bob")
	rules := func() (who []string) {
		for name, addr := range map[string]string{"a": a, "b": b} {
			for _, user := range []string{"", "ann", "bob"} {
				if s.admits(addr, user, user) {
					who = append(who, name+":"+user)
				}
			}
		}
		slices.Sort(who)
		return who
	}
	expect := func(when string) {
		t.Helper()
		if got, want := rules(), []string{"a:bob", "b:", "b:ann"}; !slices.Equal(got, want) {
			t.Errorf("%s: admitted %q, want %q", when, got, want)
		}
	}
	s.configure(listener(a, `password_file = "staff"`, "allow_anonymous = true") + listener(b, `password_file = "devices"`))
	s.start()
	s.reconfigure("[auth]\npassword_file = \"staff\"\n"+listener(a, `password_file = "devices"`)+listener(b, "allow_anonymous = true"), accepted)
	expect("after the reload")

	whole := read(t, s.ConfigPath)
	half, _, _ := strings.Cut(whole, "devices")
	r := s.after(func() { s.write("limpet.toml", half) }, refused)
	if p := r.Problems[0]; p.File != s.ConfigPath || p.Line != strings.Count(half, "\n")+1 {
		t.Errorf("the problem is not placed at the cut: %+v", p)
	}
	expect("after half a file")
	s.Signal(syscall.SIGHUP)
	s.AwaitLog("reload refused again")
	s.write("limpet.toml", "[log]\nlevl = 1")
	s.AwaitLog("levl")

	s.Stop()
	s.write("limpet.toml", whole)
	rig.Check(t, os.RemoveAll(s.DataDir))
	s.start()
	expect("after a fresh start")
}

func TestMovingTheDataNeedsARestart(t *testing.T) {
	s := newSite(t)
	s.configure("")
	s.start()
	s.DataDir = s.path("moved")
	r := s.reconfigure("[limits]\nmax_sessions = 9", changed("max_sessions"))
	if _, err := os.Stat(s.DataDir); err == nil || !r.OK || len(r.Changes) != 1 || len(r.NeedsRestart) != 1 || !strings.HasPrefix(r.NeedsRestart[0], "storage.dir") {
		t.Errorf("got %+v", r)
	}
	s.AwaitLog("needs a restart")
}

func TestSecretsStayOutOfLogsAndStatus(t *testing.T) {
	const secret = "hunter2"
	s := newSite(t)
	upstream := rig.FreeAddr(t)
	with := func(line string) string {
		return "[log]\nlevel = \"debug\"\n" + strings.Replace(bridge("cloud", upstream), "[[bridge.out]]", "username = \"u\"\n"+line+"\n[[bridge.out]]", 1)
	}
	s.configure(with(`password = "` + secret + `"`))
	s.start()
	s.observer.Subscribe("$SYS/limpet/bridge/#", 0)
	s.reconfigure(with(`password = "`+secret+`!"`), changed("cloud changed"))
	shown := s.Run("check", "--print")
	s.reconfigure(with("password = "+secret), refused)
	s.awaitAlarm(true)
	shown += s.Try("check").Stderr + strings.Join(s.observer.Payloads(""), "\n")
	s.Stop()
	if shown += s.Log(); strings.Contains(shown, secret) {
		t.Errorf("the secret shows in:\n%s", shown)
	}
}
