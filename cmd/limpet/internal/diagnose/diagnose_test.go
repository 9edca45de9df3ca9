package diagnose

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/serialio"
)

func TestWhatADeviceSentIsLeftOutWhereverItIsQuoted(t *testing.T) {
	cause := fmt.Sprintf("no reading (%q is not a number)", `plan"ted planted`)
	var recent Log
	log := slog.New(recent.Handler())
	log.With("serial", "meter").Warn("offline", "cause", cause, "text", "planted")
	log.Error("alarm raised", "alarm", "serial/meter", "detail", cause)
	log.Error("alarm raised", "alarm", "clients/hung", "detail", `"sensor-17" hangs`)
	report := Report{
		DataDir: t.TempDir(), Log: recent.Text(),
		Status: &admin.Status{Alarms: []edge.Alarm{{Name: "serial/meter", Message: cause}}},
		Ports:  []serialio.Status{{Cause: cause, LastReject: &serialio.Sample{Text: "planted", Reason: cause}, Units: []serialio.UnitStatus{{Cause: cause}}}},
	}
	all := fmt.Sprint(report.files())
	if strings.Contains(all, "planted") || strings.Count(all, "is not a number") != 6 || !strings.Contains(all, "sensor-17") {
		t.Errorf("got:\n%s", all)
	}
}

func TestTheLogKeepsWholeRecentLinesWithinItsBound(t *testing.T) {
	var recent Log
	log := slog.New(recent.Handler())
	for n := range 5000 {
		log.Info("line", "count", n)
	}
	if text := recent.Text(); len(text) > logBytesMax || !strings.HasPrefix(text, "time=") || !strings.HasSuffix(text, "count=4999\n") {
		t.Errorf("%d bytes, from %.40q", len(text), text)
	}
}

func TestAnUpstreamsOwnWordsAreLeftOut(t *testing.T) {
	for text, want := range map[string]string{
		`refused: not authorized (0x87) "\"1\" is wrong"; check it`:       "refused: not authorized (0x87) (hidden); check it",
		`(0x87); (0x80) "cut sho`:                                         "(0x87); (0x80) (hidden)",
		`status = StatusPolicyViolation and reason = "bad token t"`:       "status = StatusPolicyViolation and reason = (hidden)",
		`WebSocket handshake: malformed HTTP status code "/mqtt?token=t"`: "WebSocket handshake: malformed HTTP status code (hidden)",
		`no in rule takes "a", or "b"`:                                    `no in rule takes "a", or "b"`,
		`busy (0x89)`:                                                     "busy (0x89)",
	} {
		if got := Discreet(configs.Mask{}, text); got != want {
			t.Errorf("got %s", got)
		}
	}
}

func TestALineThatIsCutShortStillEnds(t *testing.T) {
	var recent Log
	log := slog.New(recent.Handler())
	log.Info("config reloaded", "changes", strings.Repeat("x", logBytesMax))
	log.Info("next")
	if text := recent.Text(); len(text) > logBytesMax || !strings.Contains(text, "x\ntime=") {
		t.Errorf("%d bytes, ending %q", len(text), text[len(text)-80:])
	}
}
