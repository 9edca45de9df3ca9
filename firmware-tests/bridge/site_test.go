package bridge

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	sensorsOut = "[[bridge.out]]\nfilter = \"sensors/#\"\n"
	commandsIn = "[[bridge.in]]\nfilter = \"cmd/#\"\n"
	readings   = "sensors/n"
)

// bridgeTo starts a [[bridge]] block that reconnects quickly.
func bridgeTo(name, url string) string {
	return fmt.Sprintf("[[bridge]]\nname = %q\nurls = [%q]\nmax_backoff = \"200ms\"\n", name, url)
}

func cloudAt(addr string) string { return bridgeTo("cloud", "mqtt://"+addr) }

func connect(t *testing.T, addr string) *rig.Client {
	t.Helper()
	return rig.Connect(t, addr, rig.ClientOptions{})
}

func subscriber(t *testing.T, addr, filter string) *rig.Client {
	t.Helper()
	client := connect(t, addr)
	client.Subscribe(filter, 1)
	return client
}

type status struct {
	State, Cause, URL, Protocol string
	Warnings                    []string
	TLSResumed                  bool  `json:"tls_resumed"`
	BytesToday                  int64 `json:"bytes_today"`
	Connects                    int
	SpoolMessages               int   `json:"spool_messages"`
	DeadLetters                 int   `json:"dead_letters"`
	BytesSent                   int64 `json:"bytes_sent"`
	BytesReceived               int64 `json:"bytes_received"`
}

// awaitStatus waits until a bridge's status on $SYS is as wanted.
func awaitStatus(t *testing.T, g *rig.Gateway, name string, wanted func(status) bool) (s status) {
	t.Helper()
	topic := "$SYS/limpet/bridge/" + name
	watcher := subscriber(t, g.Addr, topic)
	defer watcher.Close()
	watcher.AwaitPayload(topic, func(payload string) bool {
		s = status{}
		return json.Unmarshal([]byte(payload), &s) == nil && wanted(s)
	})
	return s
}

func isUp(s status) bool   { return s.State == "up" }
func isDown(s status) bool { return s.State == "down" }

// awaitReady waits until a bridge with status_topic = "up" has subscribed.
func awaitReady(t *testing.T, upstream string) {
	t.Helper()
	subscriber(t, upstream, "up").AwaitPayload("up", is("online"))
}

func is(want string) func(string) bool { return func(got string) bool { return got == want } }

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
