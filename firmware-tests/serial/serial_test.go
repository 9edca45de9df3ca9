// Package serial tests serial ports through pseudo-terminals.
package serial

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// TestMain runs more tests at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

// status is the part of $SYS/limpet/serial/NAME that the tests look at.
type status struct {
	State, Cause, Cure, Device                                                  string
	Opens, Readings, Rejects, Published, Refused, Commands, Timeouts, Unchanged int
	Unfinished                                                                  sample
	Values                                                                      []value
	BytesIn                                                                     int    `json:"bytes_in"`
	DroppedCommands                                                             int    `json:"dropped_commands"`
	LastReading                                                                 sample `json:"last_reading"`
	LastReject                                                                  sample `json:"last_reject"`
	LastRefusal                                                                 sample `json:"last_refusal"`
	LastDroppedCommand                                                          sample `json:"last_dropped_command"`
	Units                                                                       []struct {
		State, Cause                   string
		Readings, Timeouts, Exceptions int
		Values                         []value
	}
}

type value struct {
	Name, Unit string
	Value      json.RawMessage
}

type sample struct{ Topic, Text, Reason string }

// site is a gateway and a client that hears everything.
type site struct {
	*rig.Client
	t       *testing.T
	gateway *rig.Gateway
}

func startSite(t *testing.T, config string) *site {
	t.Helper()
	return watch(t, rig.StartGateway(t, config))
}

func watch(t *testing.T, g *rig.Gateway) *site {
	t.Helper()
	s := &site{rig.Connect(t, g.Addr, rig.ClientOptions{}), t, g}
	s.Subscribe("#", 1)
	s.Subscribe("$SYS/limpet/#", 0)
	return s
}

// startPort runs one port, "dev", and returns once it is online.
func startPort(t *testing.T, keys string) (*site, *rig.SerialDevice) {
	t.Helper()
	device := rig.NewSerialDevice(t)
	s := startSite(t, block("dev", device.Path, keys))
	s.awaitLatest("serial/dev/availability", "online")
	return s, device
}

func block(name, port, keys string) string {
	return fmt.Sprintf("[[serial]]\nname = %q\nport = %q\n%s\n", name, port, keys)
}

var stamp = regexp.MustCompile(`,"captured_at":"[^"]+"}$`)

// Payloads leaves out the time that every object ends in by default. Messages has it.
func (s *site) Payloads(topic string) []string {
	payloads := s.Client.Payloads(topic)
	for i := range payloads {
		payloads[i] = stamp.ReplaceAllString(payloads[i], "}")
	}
	return payloads
}

func (s *site) latest(topic string) string {
	payloads := s.Payloads(topic)
	if len(payloads) == 0 {
		return ""
	}
	return payloads[len(payloads)-1]
}

func (s *site) awaitLatest(topic, payload string) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("%q on %s", payload, topic), func() bool { return s.latest(topic) == payload })
}

func (s *site) awaitStatus(name, what string, done func(status) bool) (found status) {
	s.t.Helper()
	topic := "$SYS/limpet/serial/" + name
	defer func() {
		if s.t.Failed() {
			s.t.Log("last status:", s.latest(topic))
		}
	}()
	rig.Eventually(s.t, what, func() bool {
		found = status{}
		return json.Unmarshal([]byte(s.latest(topic)), &found) == nil && done(found)
	})
	return found
}

func (s *site) awaitAlarm(words string) {
	s.t.Helper()
	rig.Eventually(s.t, "an alarm with "+words, func() bool { return strings.Contains(s.latest("$SYS/limpet/alarms"), words) })
}

// expect waits for as many messages as it wants, and compares all that came.
func (s *site) expect(topic string, want ...string) {
	s.t.Helper()
	s.Await(topic, len(want))
	if got := s.Payloads(topic); !slices.Equal(got, want) {
		s.t.Errorf("on %s\n got %q\nwant %q", topic, got, want)
	}
}

// expectSent checks the next bytes that reach the device.
func expectSent(t *testing.T, device io.Reader, want string) {
	t.Helper()
	read := make(chan []byte, 1)
	go func() {
		got, _ := io.ReadAll(io.LimitReader(device, int64(len(want))))
		read <- got
	}()
	rig.Eventually(t, "bytes at the device", func() bool { return len(read) > 0 })
	if got := <-read; string(got) != want {
		t.Fatalf("the device got %q, want %q", got, want)
	}
}

func runTool(t *testing.T, program string, args ...string) string {
	t.Helper()
	result := rig.Run(t, exec.Command(program, args...))
	if result.Code != 0 {
		t.Fatalf("%s: %+v", program, result)
	}
	return result.Stdout
}
