package home

import (
	"crypto/x509"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// A setting is one broker on a mosquitto.conf, or on its import, with an upstream of its own.
type setting struct {
	t     *testing.T
	addr  string
	cloud *rig.Mosquitto
	link  *rig.Proxy
}

func (s *setting) near() *rig.Client { return rig.Connect(s.t, s.addr, rig.ClientOptions{}) }
func (s *setting) far() *rig.Client  { return rig.Connect(s.t, s.cloud.Addr, rig.ClientOptions{}) }

func is(want string) func(string) bool { return func(got string) bool { return got == want } }

// awaitBridge returns once messages cross on the topic up.
func (s *setting) awaitBridge() {
	near, far := s.near(), s.far()
	far.Subscribe("up", 0)
	rig.Eventually(s.t, "the bridge", func() bool {
		near.Publish("up", "x")
		return len(far.Messages("up")) > 0
	})
}

// sideBySide has observe pass under Mosquitto and under Limpet. In config, BRIDGE
// stands for the lines that a bridge needs, and TLS for those of one over TLS.
func sideBySide(t *testing.T, config string, observe func(*setting)) {
	t.Parallel()
	for _, broker := range []string{"mosquitto", "limpet"} {
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			g, ca, secure := rig.NewGateway(t), rig.NewCA(t), rig.FreeAddr(t)
			_, port, _ := net.SplitHostPort(g.Addr)
			_, securePort, _ := net.SplitHostPort(secure)
			old := ca.Issue("localhost", func(c *x509.Certificate) { c.DNSNames, c.IPAddresses = nil, nil })
			s := &setting{t: t, addr: g.Addr}
			s.cloud = rig.StartMosquitto(t, fmt.Sprintf("listener %s 127.0.0.1\ncertfile %s\nkeyfile %s", securePort, old.CertFile, old.KeyFile))
			s.link = rig.NewProxy(t, s.cloud.Addr)
			const common = "\ntopic up out 0\nrestart_timeout 1"
			path := rig.WriteFile(t, filepath.Join(g.Dir, "mosquitto.conf"), strings.NewReplacer(
				"BRIDGE", "address "+s.link.Addr+common, "TLS_PORT", securePort+common+"\nbridge_cafile "+ca.CertFile,
				"PORT", port, "EMPTY", rig.WriteFile(t, filepath.Join(g.Dir, "empty"), ""),
			).Replace("user root\nallow_anonymous true\nlistener PORT 127.0.0.1\n"+config+"\n"))
			if broker == "mosquitto" {
				rig.Start(t, exec.Command(rig.Program(t, "mosquitto"), "-c", path)).AwaitServing(s.addr)
			} else {
				r := rig.Run(t, g.Command("import", path))
				if r.Code != 0 {
					t.Fatalf("%+v", r)
				}
				rig.WriteFile(t, g.ConfigPath, r.Stdout)
				g.Start("--data", g.DataDir)
			}
			observe(s)
		})
	}
}

func TestAnEchoIsNotSentOutAgain(t *testing.T) {
	sideBySide(t, "connection c\nBRIDGE\ntopic plant/level both 0\ntry_private false", func(s *setting) {
		s.awaitBridge()
		near, far := s.near(), s.far()
		near.Subscribe("plant/level", 0)
		far.Subscribe("plant/level", 0)
		for i, payload := range []string{"a", "b"} {
			near.Publish("plant/level", payload)
			near.Await("plant/level", 2*(i+1))
		}
		if far.AwaitPayload("plant/level", is("b")); !slices.Equal(far.Payloads(""), []string{"a", "b"}) {
			s.t.Errorf("the upstream got %q", far.Payloads(""))
		}
	})
}

func TestCommentsAndAnEmptyPasswordFile(t *testing.T) {
	sideBySide(t, "password_file EMPTY\nconnection office # second floor\nBRIDGE\ntopic a out 1 # why", (*setting).awaitBridge)
}

func TestALocalNotification(t *testing.T) {
	sideBySide(t, "connection c\nBRIDGE\nnotification_topic health/bridge/cloud\nnotifications_local_only true", func(s *setting) {
		s.awaitBridge()
		near, far := s.near(), s.far()
		far.Subscribe("health/#", 0)
		near.Subscribe("health/#", 0)
		near.AwaitPayload("health/bridge/cloud", is("1"))
		s.link.Cut()
		near.AwaitPayload("health/bridge/cloud", is("0"))
		if got := far.Messages(""); len(got) > 0 {
			s.t.Errorf("the upstream got %v", got)
		}
	})
}

func TestAnUpstreamWithOnlyACommonName(t *testing.T) {
	sideBySide(t, "connection c\naddress localhost:TLS_PORT", (*setting).awaitBridge)
}

func TestAnUpstreamUnderAnotherName(t *testing.T) {
	sideBySide(t, "connection c\naddress 127.0.0.1:TLS_PORT\nbridge_insecure true", (*setting).awaitBridge)
}

func TestQoS0FromAnOutageArrives(t *testing.T) {
	sideBySide(t, "queue_qos0_messages true\nconnection c\nBRIDGE\ntopic plant/# out 0\nnotification_topic state", func(s *setting) {
		s.awaitBridge()
		near, far := s.near(), s.far()
		far.Subscribe("plant/#", 0)
		near.Subscribe("state", 0)
		near.AwaitPayload("state", is("1"))
		s.link.Cut()
		near.AwaitPayload("state", is("0"))
		for n := range 5 {
			near.Send(rig.Message{Topic: "plant/level", Payload: fmt.Sprint(n + 1)})
		}
		near.Publish("taken", "x")
		s.link.Restore()
		far.AwaitNumbers("plant/level", 1, 5)
	})
}

func TestLargeMessagesCrossBothWays(t *testing.T) {
	sideBySide(t, "connection c\nBRIDGE\ntopic list both 1", func(s *setting) {
		s.awaitBridge()
		near, far := s.near(), s.far()
		near.Subscribe("list", 1)
		far.Subscribe("list", 1)
		outbound, inbound := strings.Repeat("o", 1_300_000), strings.Repeat("i", 3_000_000)
		near.Send(rig.Message{Topic: "list", Payload: outbound, QoS: 1, Retain: true})
		far.AwaitPayload("list", is(outbound))
		far.Publish("list", inbound)
		near.AwaitPayload("list", is(inbound))
	})
}

func TestOverlappingTopicLines(t *testing.T) {
	sideBySide(t, "connection c\nBRIDGE\ntopic a/# out 1\ntopic # out 1 a/b/ site/", func(s *setting) {
		s.awaitBridge()
		near, far := s.near(), s.far()
		far.Subscribe("a/#", 1)
		far.Subscribe("site/#", 1)
		near.Publish("a/b/c", "renamed")
		near.Publish("a/c", "plain")
		far.Await("a/c", 1)
		if got := far.Messages(""); len(got) != 2 || got[0].Topic != "site/c" {
			s.t.Errorf("the upstream got %v", got)
		}
	})
}

func TestAnImportThatFallsShortFails(t *testing.T) {
	t.Parallel()
	g := rig.NewGateway(t)
	path := rig.WriteFile(t, filepath.Join(g.Dir, "mosquitto.conf"), "listener 1883\nmount_point site/\n")
	r := rig.Run(t, g.Command("import", path))
	if wantAll(t, r.Stderr, "mosquitto.conf:2: mount_point: "); r.Code != 1 {
		t.Errorf("%+v", r)
	}
}
