package fleet

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestAnAlarmRaisedInAnOutageIsTheFirstNews(t *testing.T) {
	o := withMosquitto(t)
	far, s := o.subscribe("#"), o.newSite("gw", rig.NewGateway(t), o.cloud)
	s.configure("5m", "status_topic = \"own/status\"\nonline_payload = \"1\"\n[[bridge.out]]\nfilter = \"$SYS/limpet/alarms\"\nremote_prefix = \"sys/\"")
	s.Start()
	o.awaitList("it to be online", func(all []fleet.Gateway) bool { return count(all, isOnline) == 1 })
	s.link.Cut()
	o.awaitList("it to be gone", func(all []fleet.Gateway) bool { return len(all) == 1 && !all[0].Online })
	s.client().PublishNumbers("sensors/a", 1, 100)
	s.write("limpet.toml", "broken")
	s.awaitStatus("ALARM config")

	before := len(far.Messages(""))
	s.link.Restore()
	far.AwaitNumbers("sites/gw/sensors/a", 1, 100)
	later := far.Messages("")[before:]
	health := slices.IndexFunc(later, func(m rig.Message) bool { return m.Topic == "limpet/gw/health" })
	if health < 0 || health > slices.IndexFunc(later, func(m rig.Message) bool { return m.Topic == "sites/gw/sensors/a" }) {
		t.Fatalf("health was message %d after the outage", health)
	}
	wantAll(t, later[health].Payload, `"name":"config"`, `"messages":100`)
	far.AwaitPayload("sys/$SYS/limpet/alarms", func(alarms string) bool { return strings.Contains(alarms, `"config"`) })
}

func TestHealthPassesASpentBudget(t *testing.T) {
	o := withMosquitto(t)
	far, s := o.subscribe("limpet/#"), o.newSite("gw", rig.NewGateway(t), o.cloud)
	s.configure("5m", `max_bytes_per_day = "4KiB"`)
	s.Start()
	for range 10 {
		s.client().Publish("sensors/a", strings.Repeat("x", 1000))
	}
	s.awaitStatus("bridge cloud is limited")
	s.Run("reload")
	h := awaitHealth(t, far, func(h *fleet.Health) bool {
		return len(h.Bridges.Troubled) == 1 && h.Bridges.Troubled[0].State == "limited"
	})
	if h.BytesThisMonth < 3000 {
		t.Errorf("%d bytes this month", h.BytesThisMonth)
	}
	o.push(config("UP", ""), "gw", 0)
}

func TestWithoutTheTableNothingOfItRuns(t *testing.T) {
	o := withMosquitto(t)
	far, s := o.subscribe("#"), o.newSite("gw", rig.NewGateway(t), o.cloud)
	s.write("limpet.toml", config("UP", "")+fmt.Sprintf("[storage]\ndir = %q\n", s.DataDir))
	s.Start()
	s.client().Publish("sensors/a", "1")
	far.Await("sites/gw/sensors/a", 1)
	if _, err := os.Stat(filepath.Join(s.DataDir, "fleet")); err == nil || len(far.Messages("")) != 1 {
		t.Errorf("got %+v, and of the fleet's directory: %v", far.Messages(""), err)
	}
	s.configure("5m", "")
	awaitHealth(t, far, func(h *fleet.Health) bool { return h.Config.Source == "local" })
}

func unpack(t *testing.T, path string) string {
	t.Helper()
	zipped, err := gzip.NewReader(strings.NewReader(read(t, path)))
	rig.Check(t, err)
	var all strings.Builder
	for archive := tar.NewReader(zipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return all.String()
		}
		rig.Check(t, err)
		fmt.Fprintln(&all, header.Name)
		_, err = io.Copy(&all, archive)
		rig.Check(t, err)
	}
}

func TestDiagnosticsHoldNoSecretAndNoPayload(t *testing.T) {
	o, device := withMosquitto(t), rig.NewSerialDevice(t)
	s, ca := o.newSite("gw", rig.NewGateway(t), o.cloud), rig.NewCA(t)
	pair := ca.Issue("gw")
	s.write("environment", read(t, s.Dir, "environment")+"LOGIN=planted-variable\n")
	s.write("cloud.password", "planted-file")
	s.configure("5m", fmt.Sprintf(`username = "${LOGIN}"
		password = "planted-inline"
		[[bridge.out]]
		filter = "sensors/#"
		[[bridge]]
		name = "other"
		urls = ["wss://${NOWHERE}/mqtt?token=planted-query"]
		username = "u"
		password_file = "cloud.password"
		cert_file = %q
		key_file = %q`, pair.CertFile, pair.KeyFile))
	s.write("limpet.toml", read(t, s.ConfigPath)+fmt.Sprintf(
		"[log]\nlevel = \"debug\"\n[[serial]]\nname = \"meter\"\nport = %q\nformat = \"json\"\ntopic = \"meter\"\n", device.Path))
	s.Start()
	local := s.client()
	local.Subscribe("meter", 1)
	local.Send(rig.Message{Topic: "sensors/a", Payload: "planted-message", QoS: 1, Retain: true})
	rig.Eventually(t, "a reading and a reject", func() bool {
		device.Send("{\"note\": \"planted-reading\"}\n{planted-reject\n")
		return len(local.Messages("meter")) > 0 && strings.Contains(s.Run("status", "--json"), "planted-reject")
	})

	s.Run("diagnose", "near.tar.gz")
	o.awaitList("it to be online", func(all []fleet.Gateway) bool { return count(all, isOnline) == 1 })
	if r := o.try("diagnose", "gw", "far.tar.gz", "--key", "key"); r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	if r := newOffice(t, o.cloud).try("diagnose", "gw", "far.tar.gz", "--key", "key"); r.Code != 1 || !strings.Contains(r.Stderr, "not signed") {
		t.Errorf("with another key: %+v", r)
	}
	s.Stop()
	s.Run("diagnose", "stopped.tar.gz")

	near, far, stopped := unpack(t, filepath.Join(s.Dir, "near.tar.gz")), unpack(t, filepath.Join(o.shell.Dir, "far.tar.gz")), unpack(t, filepath.Join(s.Dir, "stopped.tar.gz"))
	for _, text := range []string{near, far} {
		wantAll(t, text, "status.json", "events.json", "msg=started", `"name": "meter"`, `"last_reject"`)
	}
	for _, text := range []string{near, far, stopped} {
		wantAll(t, text, "limpet test linux/", "limpet store", `name = "cloud"`)
		for _, planted := range []string{"planted", strings.Split(read(t, pair.KeyFile), "\n")[1]} {
			if i := strings.Index(text, planted); i >= 0 {
				t.Errorf("the archive has ...%s", text[max(i-200, 0):min(i+40, len(text))])
			}
		}
	}
}
