package reload

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// result is the payload of $SYS/limpet/config.
type result struct {
	OK       bool
	Problems []struct {
		File    string
		Line    int
		Message string
	}
	Changes      []string
	NeedsRestart []string `json:"needs_restart"`
	OnLastGood   bool     `json:"on_last_good"`
}

func accepted(r result) bool { return r.OK }
func refused(r result) bool  { return !r.OK }

func changed(text string) func(result) bool {
	return func(r result) bool { return strings.Contains(strings.Join(r.Changes, "\n"), text) }
}

// A site is a gateway and a client that follows its status.
type site struct {
	*rig.Gateway
	t        *testing.T
	observer *rig.Client
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return &site{Gateway: rig.NewGateway(t), t: t}
}

// configure saves config below a listener on Addr that is open to all.
func (s *site) configure(config string) {
	s.t.Helper()
	s.Configure(config + "\n" + listener(s.Addr, "allow_anonymous = true"))
}

func (s *site) start(args ...string) {
	s.t.Helper()
	s.Start(args...)
	s.observer = s.connect(s.Addr, "", "")
	s.observer.Subscribe("$SYS/limpet/config", 0)
	s.observer.Subscribe("$SYS/limpet/alarms", 0)
	s.observer.Await("$SYS/limpet/config", 1)
}

func (s *site) results() []result {
	s.t.Helper()
	payloads := s.observer.Payloads("$SYS/limpet/config")
	results := make([]result, len(payloads))
	for i, payload := range payloads {
		rig.Check(s.t, json.Unmarshal([]byte(payload), &results[i]))
	}
	return results
}

// after makes a change, and waits for a later reload whose result matches.
func (s *site) after(change func(), match func(result) bool) (found result) {
	s.t.Helper()
	earlier := len(s.observer.Messages("$SYS/limpet/config"))
	change()
	rig.Eventually(s.t, "the result of a reload", func() bool {
		later := s.results()[earlier:]
		i := slices.IndexFunc(later, match)
		if i >= 0 {
			found = later[i]
		}
		return i >= 0
	})
	return found
}

func (s *site) reconfigure(config string, match func(result) bool) result {
	s.t.Helper()
	return s.after(func() { s.configure(config) }, match)
}

func (s *site) awaitAlarm(raised bool) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint("the config alarm to be ", raised), func() bool {
		alarms := s.observer.Payloads("$SYS/limpet/alarms")
		return len(alarms) > 0 && strings.Contains(alarms[len(alarms)-1], `"config"`) == raised
	})
}

func (s *site) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *site) write(name, text string) {
	s.t.Helper()
	rig.Check(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	rig.WriteFile(s.t, s.path(name), text)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Check(t, err)
	return string(text)
}

func (s *site) passwd(file, user, input string) rig.Result {
	s.t.Helper()
	cmd := s.Command("passwd", file, user)
	cmd.Stdin = strings.NewReader(input)
	return rig.Run(s.t, cmd)
}

// addUsers gives each user a password that is the same as the name.
func (s *site) addUsers(file string, users ...string) {
	s.t.Helper()
	for _, user := range users {
		if r := s.passwd(file, user, user+"\n"); r.Code != 0 {
			s.t.Fatalf("limpet passwd: %+v", r)
		}
	}
}

func (s *site) removeUser(user string) {
	s.t.Helper()
	lines := slices.Collect(strings.Lines(read(s.t, s.path("passwords"))))
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, user+":") })
	s.write("passwords", strings.Join(lines, ""))
}

func (s *site) connect(addr, user, password string) *rig.Client {
	s.t.Helper()
	return rig.Connect(s.t, addr, rig.ClientOptions{User: user, Password: password})
}

func (s *site) admits(addr, user, password string) bool {
	client, err := rig.TryConnect(s.t, addr, rig.ClientOptions{User: user, Password: password})
	if err == nil {
		client.Close()
	}
	return err == nil
}

func awaitDisconnect(t *testing.T, client *rig.Client) {
	t.Helper()
	rig.Eventually(t, "a client to be disconnected", func() bool { return !client.Connected() })
}

func listener(addr string, keys ...string) string {
	return fmt.Sprintf("[[listener]]\naddress = %q\n%s\n", addr, strings.Join(keys, "\n"))
}

func bridge(name, addr string) string {
	return fmt.Sprintf("[[bridge]]\nname = %q\nurls = [\"mqtt://%s\"]\n[[bridge.out]]\nfilter = \"up/#\"\n", name, addr)
}

func serial(name string, device *rig.SerialDevice) string {
	return fmt.Sprintf("[[serial]]\nname = %q\nport = %q\ntopic = \"up/%[1]s\"\n", name, device.Path)
}
