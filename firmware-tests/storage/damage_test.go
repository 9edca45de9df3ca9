package storage

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	damageAlarm = "storage/damage"

	storedReadings = 8000
	// readingsPerSegment is more than one segment of the damaged stores can hold.
	readingsPerSegment = 1000
)

// newStoppedSite returns a site whose historian has a backlog of many segments.
func newStoppedSite(t *testing.T) *site {
	s := newSite(t, "[storage]\nmax_size = \"2MiB\"")
	s.publishReadings(1, storedReadings)
	s.Kill()
	return s
}

// logFiles returns the paths that match in the log's folder, oldest first.
func (s *site) logFiles(pattern string) []string {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.DataDir, "log", pattern))
	if err != nil || len(paths) == 0 {
		s.t.Fatalf("no file matches %s (%v)", pattern, err)
	}
	return paths
}

func (s *site) middleSegment() string {
	segments := s.logFiles("[0-9]*")
	return segments[len(segments)/2]
}

// olderCheckpoint returns the one that a start does not read.
func (s *site) olderCheckpoint() string {
	checkpoints := s.logFiles("checkpoint-*[0-9]")
	return checkpoints[len(checkpoints)-2]
}

func (s *site) rewrite(path string, edit func([]byte) []byte) {
	s.t.Helper()
	data, err := os.ReadFile(path)
	rig.Check(s.t, err)
	rig.Check(s.t, os.WriteFile(path, edit(data), 0o600))
}

func flipBit(data []byte) []byte {
	data[len(data)/2] ^= 4
	return data
}

func zeroed(data []byte) []byte { return make([]byte, len(data)) }
func emptied([]byte) []byte     { return nil }

func (s *site) files() map[string]string {
	s.t.Helper()
	files := map[string]string{}
	rig.Check(s.t, filepath.Walk(s.DataDir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = info.ModTime().String() + string(data)
		}
		return err
	}))
	return files
}

func TestDamageCostsOnlyWhatWasInIt(t *testing.T) {
	for name, damage := range map[string]func(s *site, path string){
		"flipped bit": func(s *site, path string) { s.rewrite(path, flipBit) },
		"zeroed":      func(s *site, path string) { s.rewrite(path, zeroed) },
		"emptied":     func(s *site, path string) { s.rewrite(path, emptied) },
		"missing":     func(s *site, path string) { rig.Check(s.t, os.Remove(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStoppedSite(t)
			victim := s.middleSegment()
			damage(s, victim)
			s.Start()

			kept := s.backlog("historian")
			lost := storedReadings - len(kept)
			if lost <= 0 || lost > readingsPerSegment || !slices.IsSorted(kept) || kept[len(kept)-1] != storedReadings {
				t.Errorf("%d messages were lost; in order: %t", lost, slices.IsSorted(kept))
			}
			s.AwaitLog(filepath.Base(victim))
			s.awaitAlarm(damageAlarm)
			if name == "flipped bit" {
				rig.Eventually(t, "the bad bytes to be set aside", func() bool {
					copies, _ := os.ReadDir(filepath.Join(s.DataDir, "damaged"))
					return len(copies) > 0
				})
			}
			s.expectStoring()
		})
	}
}

func TestDamagedSubscribeEndsTheSessionButKeepsItsQueue(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.subscribeAndLeave("historian", "commands/#")
	s.publishReadings(1, 20)
	s.Kill()
	s.rewrite(s.logFiles("journal")[0], func(data []byte) []byte {
		data[bytes.Index(data, []byte("commands/#"))] ^= 1
		return data
	})
	s.Start()
	s.Kill() // The client must be told, however many starts later it comes.
	s.Start()

	historian := s.connectAs("historian")
	if historian.SessionPresent {
		t.Error("the session is present without its subscription, so its client will not subscribe again")
	}
	historian.AwaitNumbers(meterTopic, 1, 20)
	historian.Subscribe("commands/#", 1)
	historian.Close()
	s.Stop()
	s.Start()
	s.connect().Publish("commands/open", "now")
	s.resume("historian").Await("commands/open", 1)
}

func TestDamageAlarmStaysUntilItIsCleared(t *testing.T) {
	t.Parallel()
	s := newStoppedSite(t)
	s.rewrite(s.middleSegment(), flipBit)
	s.Start()
	s.backlog("historian")
	s.awaitAlarm(damageAlarm)
	alarmedAfter := func(end func()) bool {
		end()
		s.Start()
		return strings.Contains(s.Run("alarms", "list"), damageAlarm)
	}
	if !alarmedAfter(s.Stop) || !alarmedAfter(s.Kill) {
		t.Fatal("a restart ended the alarm")
	}
	s.Run("alarms", "clear", damageAlarm)
	if alarmedAfter(s.Kill) {
		t.Error("the alarm is back")
	}
}

func TestBackupAndRestoreOfADamagedStoreSayWhatItCost(t *testing.T) {
	for name, c := range map[string]struct {
		victim  func(*site) string
		verdict string
		whole   bool
	}{
		"segment":    {(*site).middleSegment, "all that is readable was", false},
		"checkpoint": {(*site).olderCheckpoint, "no data is lost", true},
	} {
		for _, running := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/running=%t", name, running), func(t *testing.T) {
				t.Parallel()
				s, file := newStoppedSite(t), filepath.Join(rig.TempDir(t), "site.tar.zst")
				s.Start()
				s.Stop() // So that no checkpoint is about to replace the victim.
				victim := c.victim(s)
				s.rewrite(victim, flipBit)
				expectReport := func(args ...string) {
					result := s.Try(args...)
					if result.Code != 1 || !strings.Contains(result.Stderr, filepath.Base(victim)) || !strings.Contains(result.Stderr, c.verdict) {
						t.Errorf("%v: %+v", args, result)
					}
				}
				if running {
					s.Start()
				}
				expectReport("store", "backup", file)
				if running {
					s.Stop()
				}
				rig.Check(t, os.RemoveAll(s.DataDir))
				expectReport("store", "restore", file)
				s.Start()
				if lost := storedReadings - len(s.backlog("historian")); (lost == 0) != c.whole || lost > readingsPerSegment {
					t.Errorf("%d messages were lost", lost)
				}
			})
		}
	}
}

// expectStoring checks that the store is fit for more work.
func (s *site) expectStoring() {
	s.t.Helper()
	s.subscribeAndLeave("newcomer", "site/#")
	s.publishReadings(1, 100)
	s.Kill()
	s.Start()
	expectRun(s.t, s.backlog("newcomer"), 1, 100)
}

func TestDamageToSpareBytesCostsNothing(t *testing.T) {
	extend := func(tail []byte) func([]byte) []byte {
		return func(data []byte) []byte { return append(data, tail...) }
	}
	for name, damage := range map[string]struct {
		newest string
		edit   func([]byte) []byte
	}{
		"zeros after the tail":   {"[0-9]*", extend(make([]byte, 8192))},
		"garbage after the tail": {"[0-9]*", extend(bytes.Repeat([]byte("\x93garbage"), 500))},
		"torn frame":             {"[0-9]*", func(data []byte) []byte { return append(data, data[:min(len(data), 30)]...) }},
		"flipped checkpoint":     {"checkpoint-*[0-9]", flipBit},
		"empty checkpoint":       {"checkpoint-*[0-9]", emptied},
		"empty format file":      {"../format", emptied},
		"flipped format number":  {"../format", func(data []byte) []byte { data[len("limpet store ")] ^= 1; return data }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStoppedSite(t)
			s.rewrite(slices.Max(s.logFiles(damage.newest)), damage.edit)
			s.Start()
			expectRun(t, s.backlog("historian"), 1, storedReadings)
			if said := s.Log() + s.Run("alarms", "list"); strings.Contains(said, "lost") || strings.Contains(said, damageAlarm) {
				t.Errorf("nothing is lost, but it says:\n%s", said)
			}
			s.expectStoring()
		})
	}
}

func TestStartsWhenEveryFileIsRuined(t *testing.T) {
	for name, edit := range map[string]func([]byte) []byte{"zeroed": zeroed, "emptied": emptied} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStoppedSite(t)
			for path := range s.files() {
				s.rewrite(path, edit)
			}
			s.Start()
			s.awaitAlarm(damageAlarm)
			// Until then a start finds the damage again, and has every client subscribe anew.
			rig.Eventually(t, "a checkpoint", func() bool { return s.Metric("limpet_storage_checkpoints_total") > 0 })
			s.expectStoring()
		})
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	s := newStoppedSite(t)
	rig.WriteFile(t, filepath.Join(s.DataDir, "format"), "limpet store 99\n")
	before := s.files()
	if result := s.Try("run"); result.Code != 1 || !strings.Contains(result.Stderr, "format 99") {
		t.Errorf("limpet run: %+v", result)
	}
	if !maps.Equal(before, s.files()) {
		t.Error("the store was changed")
	}
}

func TestDamagedStoreCanBeInspected(t *testing.T) {
	t.Parallel()
	s := newStoppedSite(t)
	s.Run("store", "verify")
	victim := s.middleSegment()
	s.rewrite(victim, flipBit)
	before := s.files()

	verified := s.Try("store", "verify")
	said := verified.Stdout + verified.Stderr
	if verified.Code != 1 || !strings.Contains(said, filepath.Base(victim)) || !strings.Contains(said, "historian") {
		t.Errorf("verify should exit 1, naming the damaged file and the queue: %+v", verified)
	}
	exported := 0
	for line := range strings.Lines(s.Try("store", "export").Stdout) {
		var record struct{ Topic string }
		rig.Check(t, json.Unmarshal([]byte(line), &record))
		if record.Topic == meterTopic {
			exported++
		}
	}
	if !maps.Equal(before, s.files()) {
		t.Error("inspecting changed the store")
	}
	s.Start()
	if delivered := len(s.backlog("historian")); exported != delivered {
		t.Errorf("%d messages were exported, and %d delivered", exported, delivered)
	}
}
