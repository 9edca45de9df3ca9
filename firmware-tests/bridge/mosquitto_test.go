package bridge

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// listenerOn is a further listener for Mosquitto's config.
func listenerOn(t *testing.T, addr string) string {
	host, port, err := net.SplitHostPort(addr)
	rig.Check(t, err)
	return fmt.Sprintf("listener %s %s\nsocket_domain ipv4\n", port, host)
}

func TestTransports(t *testing.T) {
	ca := rig.NewCA(t)
	server, device := ca.Issue("cloud"), ca.Issue("gw")
	serveTLS := fmt.Sprintf("cafile %s\ncertfile %s\nkeyfile %s\n", ca.CertFile, server.CertFile, server.KeyFile)
	trust := fmt.Sprintf("ca_file = %q\n", ca.CertFile)
	identify := fmt.Sprintf("cert_file = %q\nkey_file = %q\n", device.CertFile, device.KeyFile)
	for name, c := range map[string]struct{ scheme, listener, keys, env string }{
		"TCP":              {scheme: "mqtt"},
		"MQTT 3.1.1":       {scheme: "mqtt", keys: "protocol_version = \"3.1.1\"\n"},
		"MQTT 3.1":         {scheme: "mqtt", keys: "protocol_version = \"3.1\"\n"},
		"the system's CAs": {scheme: "mqtts", listener: serveTLS, env: "SSL_CERT_FILE=" + ca.CertFile},
		"mutual TLS":       {scheme: "mqtts", listener: serveTLS + "require_certificate true\n", keys: trust + identify},
		"WebSocket":        {scheme: "ws", listener: "protocol websockets\n"},
		"secure WebSocket": {scheme: "wss", listener: "protocol websockets\n" + serveTLS, keys: trust},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr := rig.FreeAddr(t)
			cloud := rig.StartMosquitto(t, listenerOn(t, addr)+c.listener)
			backend := subscriber(t, cloud.Addr, "sites/gw/sensors/#")
			g := rig.NewGateway(t)
			if c.env != "" {
				g.Env = []string{c.env}
			}
			g.Configure("node_id = \"gw\"\n" + bridgeTo("cloud", c.scheme+"://"+addr) + "status_topic = \"up\"\n" + c.keys +
				sensorsOut + "remote_prefix = \"sites/{node_id}/\"\n" + commandsIn + "remote_prefix = \"sites/{node_id}/\"\n")
			g.Start()
			device := subscriber(t, g.Addr, "cmd/#")
			awaitReady(t, cloud.Addr)

			large := strings.Repeat("x", 200_000)
			device.Publish("sensors/large", large)
			device.PublishNumbers(readings, 1, 300)
			backend.AwaitNumbers("sites/gw/"+readings, 1, 300)
			backend.AwaitPayload("sites/gw/sensors/large", is(large))
			backend.Publish("sites/gw/cmd/large", large)
			backend.PublishNumbers("sites/gw/cmd/n", 1, 100)
			device.AwaitNumbers("cmd/n", 1, 100)
			device.AwaitPayload("cmd/large", is(large))

			g.Stop()
			subscriber(t, cloud.Addr, "up").AwaitPayload("up", is("offline"))
		})
	}
}

func TestPropertiesCrossTheBridge(t *testing.T) {
	t.Parallel()
	cloud := rig.StartMosquitto(t, "")
	backend := subscriber(t, cloud.Addr, "sensors/#")
	g := rig.StartGateway(t, cloudAt(cloud.Addr)+sensorsOut)
	connect(t, g.Addr).Send(rig.Message{Topic: readings, Payload: "1", QoS: 2, Properties: &paho.PublishProperties{
		ContentType: "text/plain", ResponseTopic: "reply", CorrelationData: []byte("id"), MessageExpiry: new(uint32(3600)),
		User: paho.UserProperties{{Key: "unit", Value: "°C"}},
	}})
	p := backend.Await(readings, 1)[0].Properties
	expect(t, []string{p.ContentType, p.ResponseTopic, string(p.CorrelationData), p.User.Get("unit")}, "text/plain", "reply", "id", "°C")
	if p.MessageExpiry == nil || *p.MessageExpiry > 3600 || *p.MessageExpiry < 3500 {
		t.Fatalf("expiry: %v", p.MessageExpiry)
	}
}

func TestRetainedTopicBothWaysDoesNotEcho(t *testing.T) {
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			cloud := rig.StartMosquitto(t, "")
			g := rig.StartGateway(t, cloudAt(cloud.Addr)+fmt.Sprintf("status_topic = \"up\"\nprotocol_version = %q\n", version)+
				sensorsOut+"[[bridge.in]]\nfilter = \"sensors/#\"\n")
			awaitReady(t, cloud.Addr)
			converse(t, subscriber(t, g.Addr, readings), subscriber(t, cloud.Addr, readings))
		})
	}
}

// converse has two clients publish in turn. An echo would arrive before the
// other's next message does.
func converse(t *testing.T, clients ...*rig.Client) {
	t.Helper()
	said := []string{"1", "2", "3", "4", "5", "6"}
	for i, payload := range said {
		clients[i%2].Send(rig.Message{Topic: readings, Payload: payload, QoS: 1, Retain: true})
		clients[1-i%2].AwaitPayload(readings, is(payload))
	}
	for _, client := range clients {
		client.AwaitPayload(readings, is("6"))
		expect(t, client.Payloads(readings), said...)
	}
}

func TestWhatMosquittoRefusesIsSetAside(t *testing.T) {
	// Over MQTT 3.1.1 Mosquitto hangs up on the large message, and acknowledges the forbidden one.
	for version, deadLetters := range map[string]int{"5": 2, "3.1.1": 1} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			acl := rig.WriteFile(t, filepath.Join(rig.TempDir(t), "acl"), "topic readwrite "+readings+"\n")
			cloud := rig.StartMosquitto(t, "max_packet_size 131072\nacl_file "+acl)
			backend := subscriber(t, cloud.Addr, readings)
			g := rig.StartGateway(t, cloudAt(cloud.Addr)+fmt.Sprintf("protocol_version = %q\n", version)+sensorsOut)
			sensor := connect(t, g.Addr)
			sensor.PublishNumbers(readings, 1, 49)
			sensor.Publish(readings, strings.Repeat("x", 140_000))
			sensor.PublishNumbers(readings, 50, 98)
			sensor.Publish("sensors/forbidden", "x")
			sensor.Publish(readings, "99")
			backend.AwaitNumbers(readings, 1, 99)
			awaitStatus(t, g, "cloud", func(s status) bool { return isUp(s) && s.DeadLetters == deadLetters && s.SpoolMessages == 0 })
		})
	}
}

func TestReloadChangesPasswordAndAddress(t *testing.T) {
	t.Parallel()
	passwords := filepath.Join(rig.TempDir(t), "passwords")
	if made := rig.Run(t, exec.Command(rig.Program(t, "mosquitto_passwd"), "-b", "-c", passwords, "gw", "right")); made.Code != 0 {
		t.Fatal(made.Stderr)
	}
	old := rig.StartMosquitto(t, "password_file "+passwords)
	moved, other := rig.StartMosquitto(t, "password_file "+passwords), rig.StartMosquitto(t, "")
	backend, archive := subscriber(t, moved.Addr, readings), subscriber(t, other.Addr, readings)
	config := func(addr, password string) string {
		return cloudAt(addr) + fmt.Sprintf("username = \"gw\"\npassword = %q\n", password) + sensorsOut +
			bridgeTo("other", "mqtt://"+other.Addr) + sensorsOut
	}
	g := rig.StartGateway(t, config(old.Addr, "mistaken"))
	sensor := connect(t, g.Addr)
	sensor.PublishNumbers(readings, 1, 1000)
	awaitStatus(t, g, "cloud", func(s status) bool { return strings.Contains(s.Cause, "check the credentials") })

	g.Configure(config(moved.Addr, "right"))
	backend.AwaitNumbers(readings, 1, 1000)
	sensor.Publish(readings, "1001")
	archive.AwaitNumbers(readings, 1, 1001)
	if s := awaitStatus(t, g, "other", isUp); s.Connects != 1 || strings.Contains(g.Log(), "mistaken") {
		t.Fatalf("the other bridge connected %d times, or the log shows the password", s.Connects)
	}
}
