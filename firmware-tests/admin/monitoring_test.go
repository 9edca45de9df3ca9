package admin

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func (s *site) metrics() string {
	s.t.Helper()
	a := s.send(http.MethodGet, "/metrics", nil, bearer(s.token("read-only"))...)
	equal(s.t, "status", a.StatusCode, http.StatusOK)
	return a.text
}

// checkAlertRules needs a gateway that has a bridge and a serial port.
func checkAlertRules(s *site) {
	rules, err := os.ReadFile(filepath.Join(rig.ModuleRoot(s.t), "configs", "prometheus-alerts.yml"))
	rig.Check(s.t, err)
	metrics := s.metrics()
	for _, name := range regexp.MustCompile(`limpet_\w+`).FindAllString(string(rules), -1) {
		contains(s.t, metrics, "# TYPE "+strings.TrimSuffix(name, "_bucket")+" ")
	}
}

func TestMetricsAreWellFormedAndNameNoClient(t *testing.T) {
	s := startSite(t, `node_id = "gw-1"`)
	s.leave("some-client", "some-topic")
	p := s.publisher()
	p.Send(rig.Message{Topic: "some-topic"})
	p.PublishNumbers("some-topic", 1, 3)

	text := s.metrics()
	contains(t, text, `node_id="gw-1"} 1`, "limpet_healthy 1\n", "limpet_queued_messages 3\n", `limpet_sessions{state="offline"} 1`,
		`limpet_messages_received_total{qos="1"} 3`, `limpet_messages_dropped_total{reason="offline"} 1`, `limpet_messages_dropped_total{reason="damaged"} 0`)
	equal(t, "a client's words", strings.Contains(text, "some-"), false)
	sample := regexp.MustCompile(`^([a-z_]+)(\{\w+="[^"]*"(,\w+="[^"]*")*\})? (\d+(\.\d+)?)$`)
	values, family := map[string]float64{}, ""
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); fields[0] == "#" {
			family = fields[2]
			continue
		}
		parts := sample.FindStringSubmatch(strings.TrimSuffix(line, "\n"))
		if parts == nil || !strings.HasPrefix(parts[1], family) {
			t.Fatalf("%q is no sample of %s", line, family)
		}
		value, _ := strconv.ParseFloat(parts[4], 64)
		if strings.HasSuffix(parts[1], "_bucket") && value < values[parts[1]] {
			t.Fatalf("%q is less than the bucket before it", line)
		}
		values[parts[1]] = value
	}
	commits := values["limpet_storage_commits_total"]
	equal(t, "there were commits", commits > 0, true)
	equal(t, "syncs", values["limpet_storage_sync_seconds_count"], commits)
	equal(t, "sizes", values["limpet_storage_commit_bytes_bucket"], commits)
}

func TestHealthFailsWithTheDiskAndSoDoChanges(t *testing.T) {
	s := startSite(t, "[storage]\ntimeout = \"2s\"")
	s.leave("dev")
	health := func() answer { return s.send(http.MethodGet, "/healthz", nil) }
	equal(t, "health", health().StatusCode, http.StatusOK)

	heal := s.InjectSyncFault("error=EIO")
	contains(t, s.expect(http.StatusServiceUnavailable, http.MethodPost, "/session/subscribe", object{"client_id": "dev", "filter": "t"}), "a power cut could undo it")
	equal(t, "health", health().StatusCode, http.StatusServiceUnavailable)
	contains(t, health().text, "storage/failing")
	contains(t, s.metrics(), "limpet_healthy 0\n", `limpet_alarm{name="storage/failing"} 1`)
	contains(t, s.Run("status"), "STORAGE IS NOT WORKING", "ALARM storage/failing")

	heal()
	rig.Eventually(t, "health to return", s.answers)
}

func TestHealthFailsWhenTheDiskIsTooFull(t *testing.T) {
	s := startSite(t, "[storage]\nmin_free = \"1000TiB\"")
	rig.Eventually(t, "health to fail", func() bool { return strings.Contains(s.send(http.MethodGet, "/healthz", nil).text, "storage/low-disk") })
}

func TestSysTopicsAreFreshForEachSubscriber(t *testing.T) {
	s := startSite(t, "")
	const received = "$SYS/broker/publish/messages/received"
	p := s.publisher()
	p.PublishNumbers("t", 1, 3)
	first := s.connect("first")
	first.Subscribe("$SYS/#", 0)
	for topic, want := range map[string]string{received: "3", "$SYS/broker/clients/connected": "2"} {
		m := first.Await(topic, 1)[0]
		equal(t, topic, m.Payload+strconv.FormatBool(m.Retain), want+"true")
	}
	storage := first.Await("$SYS/limpet/storage", 1)[0].Payload
	rig.Check(t, s.spec.checkJSON(s.spec.Components.Schemas["Storage"], []byte(storage)))

	p.PublishNumbers("t", 4, 5)
	second := s.connect("second")
	second.Subscribe(received, 0)
	equal(t, "for a later subscriber", second.Await(received, 1)[0].Payload, "5")
	equal(t, "for the earlier one", first.Await(received, 2)[1].Payload, "5")
	equal(t, "what did not change was sent again", len(first.Messages("$SYS/broker/version")), 1)

	second.Close()
	first.Close()
	s.Stop()
	s.Start()
	equal(t, "for one that comes back", s.connect("second").Await(received, 1)[0].Payload, "0")
}
