package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// The fleet's entries in a data directory.
const (
	folder     = "fleet"
	stateName  = "state.json"
	eventsName = "events.json"
)

// A Choice says which config a gateway is to run.
type Choice struct {
	// Push is nil for the gateway's own config.
	Push *Push `json:"push,omitempty"`
	// Retention, if set, is what earlier configs promised the messages that they
	// queued. It stands in for whatever would keep them less.
	Retention string `json:"retention,omitempty"`
}

// Verdict is what has become of an order.
type Verdict string

// The verdicts. Only an Operator gives the last two.
const (
	OnProbation Verdict = "probation"
	Confirmed   Verdict = "confirmed"
	Unchanged   Verdict = "unchanged" // it was in force already
	Refused     Verdict = "refused"   // it never took effect
	RolledBack  Verdict = "rolled-back"
	Reverted    Verdict = "reverted" // by someone on the gateway
	Waiting     Verdict = "waiting"
	Away        Verdict = "away"
)

// Result is the answer to an order.
type Result struct {
	ID       string    `json:"id"`
	Serial   int64     `json:"serial,omitempty"`
	Verdict  Verdict   `json:"state"`
	Reason   string    `json:"reason,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
	// Deadline is when a probation ends.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Problem is one thing wrong with a pushed config.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// state is all that must survive a power cut, replaced as one file.
type state struct {
	// Choice never names a push that is on probation.
	Choice
	// The highest serial numbers that have been accepted, whatever came of them.
	PushSerial     int64   `json:"push_serial"`
	DiagnoseSerial int64   `json:"diagnose_serial"`
	Latest         *Result `json:"latest,omitempty"`
}

// loadState returns a state that is safe to go on with, even beside an error.
func loadState(dataDir string) (s state, _ error) {
	path := filepath.Join(dataDir, folder, stateName)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	// Serial numbers are times, so this still refuses the orders that it had seen.
	written := time.Now()
	if info, err := os.Stat(path); err == nil {
		written = info.ModTime()
	}
	return state{PushSerial: written.UnixMilli(), DiagnoseSerial: written.UnixMilli()},
		fmt.Errorf("cannot read %s (%w), so the gateway's own config is in force; push again", path, err)
}

func saveJSON[T state | *chronicle](dataDir, name string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := atomicfile.MakeDir(filepath.Join(dataDir, folder)); err != nil {
		return err
	}
	return atomicfile.Replace(filepath.Join(dataDir, folder, name), append(text, '\n'))
}

// Stored returns the choice to start on. If it cannot be read, the Agent says so.
func Stored(dataDir string) Choice {
	s, _ := loadState(dataDir)
	return s.Choice
}

// revert notes a return to the gateway's own config. The serial numbers stay, or
// the push could be replayed.
func (s *state) revert(retention string) {
	s.Choice = Choice{Retention: retention}
	if s.Latest != nil {
		s.Latest = s.Latest.ended(Reverted, "'limpet fleet revert' was run on the gateway")
	}
}

// RevertStopped is Agent.Revert for a gateway that is not running. The pushed
// config's retention is given, and kept.
func RevertStopped(dataDir, retention string) error {
	s, _ := loadState(dataDir)
	if s.Push == nil {
		return nil
	}
	s.revert(retention)
	return saveJSON(dataDir, stateName, s)
}
