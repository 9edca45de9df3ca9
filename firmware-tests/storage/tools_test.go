package storage

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestBackupOfABusyGatewayMovesToItsReplacement(t *testing.T) {
	t.Parallel()
	old := newSite(t, "")
	old.publishReadings(1, 5000)
	traffic := old.connect().Count("site/other", 0)
	traffic.Advance(10)
	file := filepath.Join(rig.TempDir(t), "site.tar.zst")
	old.Run("store", "backup", file)
	traffic.Advance(10)
	traffic.Stop()
	for _, refused := range [][]string{{"store", "verify"}, {"store", "restore", "--force", file}} {
		if result := old.Try(refused...); result.Code != 1 || !strings.Contains(result.Stderr, "stop it first") {
			t.Errorf("%v on a running broker: %+v", refused, result)
		}
	}

	replacement := newSite(t, "")
	replacement.publishReadings(9001, 9001)
	replacement.Stop()
	if result := replacement.Try("store", "restore", file); result.Code != 1 || !strings.Contains(result.Stderr, "--force") {
		t.Errorf("restoring over a store: %+v", result)
	}
	whole, err := os.ReadFile(file)
	rig.Check(t, err)
	for name, bad := range map[string][]byte{"cut": whole[:len(whole)-3], "flipped": flipBit(slices.Clone(whole)), "text": []byte("hello")} {
		result := replacement.Try("store", "restore", "--force", rig.WriteFile(t, file+name, string(bad)))
		if result.Code != 1 || !strings.Contains(replacement.Run("store", "export"), "9001") {
			t.Errorf("restoring a backup that is %s: %+v", name, result)
		}
	}
	replacement.Run("store", "restore", "--force", file)
	replacement.Run("store", "backup", file) // A stopped store too.
	replacement.Run("store", "restore", "--force", file)
	replacement.Run("store", "verify")
	replacement.Start()
	if got := replacement.backlog("historian"); len(got) != 5000 || !slices.IsSorted(got) || got[4999] != 5000 {
		t.Errorf("the replacement has %d of 5000 readings", len(got))
	}
}

func TestExportKeepsAnyPayload(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.connect().Send(rig.Message{Topic: "site/raw", Payload: "\xff\x00", QoS: 1, Retain: true})
	s.connect().Send(rig.Message{Topic: "site/text", Payload: "21 °C\n", QoS: 1})
	s.Stop()
	var got []string
	for line := range strings.Lines(s.Run("store", "export")) {
		var record struct {
			Type, Topic, Payload string
			ClientID             string `json:"client_id"`
			Raw                  []byte `json:"payload_base64"`
			For                  []string
		}
		rig.Check(t, json.Unmarshal([]byte(line), &record))
		got = append(got, record.Type+" "+record.ClientID+record.Topic+" "+record.Payload+string(record.Raw)+strings.Join(record.For, ""))
	}
	want := []string{"session historian ", "retained site/raw \xff\x00", "message site/raw \xff\x00historian", "message site/text 21 °C\nhistorian"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
