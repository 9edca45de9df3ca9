package serialio

import (
	"encoding/json"
	"time"
)

// State is how a port or a Modbus unit is doing.
type State string

// The states. All but Starting and Online have a Cause.
const (
	Starting State = "starting" // not tried yet
	Online   State = "online"
	Silent   State = "silent"  // open, and never heard; the device may just have nothing to say
	Garbled  State = "garbled" // the device sends or answers, but that gives no reading
	Stale    State = "stale"   // open, but without a reading for idle_timeout, or an answer to its poll
	Offline  State = "offline"
)

func (s State) availability() string {
	if s == Online || s == Silent {
		return string(Online)
	}
	return string(Offline)
}

// Status is a snapshot of one port.
type Status struct {
	Name   string    `json:"name"`
	Format string    `json:"format"`
	State  State     `json:"state"`
	Since  time.Time `json:"since"`
	Cause  string    `json:"cause,omitempty"`
	Cure   string    `json:"cure,omitempty"`
	// Port is the configured path, glob, USB id or address; Device is what it led to.
	Port   string `json:"port"`
	Device string `json:"device,omitempty"`
	Baud   int    `json:"baud"`
	Line   string `json:"line"`
	Topic  string `json:"topic"`
	Counters
	// LastReading is what the device last said, whole, whether or not it was published.
	LastReading *Sample `json:"last_reading,omitempty"`
	// Values has the latest of each field. For Modbus, the Units have them.
	Values []Value `json:"values,omitempty"`
	// Unfinished is input that waits for the end of its line or frame.
	Unfinished *Sample `json:"unfinished,omitempty"`
	// LastReject is input that gave no reading.
	LastReject *Sample `json:"last_reject,omitempty"`
	// LastRefusal is a message that the broker did not take.
	LastRefusal        *Sample      `json:"last_refusal,omitempty"`
	LastDroppedCommand *Sample      `json:"last_dropped_command,omitempty"`
	Units              []UnitStatus `json:"units,omitempty"`
}

// Counters are a port's totals since it was added.
type Counters struct {
	Opens    uint64 `json:"opens"`
	BytesIn  uint64 `json:"bytes_in"`
	BytesOut uint64 `json:"bytes_out"`
	Readings uint64 `json:"readings"`
	Rejects  uint64 `json:"rejects"`
	// Timeouts counts the polls that got no answer. For Modbus, the Units do.
	Timeouts uint64 `json:"timeouts"`
	// Published, Unchanged and Refused count messages, of which a reading
	// gives several under split_fields.
	Published       uint64 `json:"published"`
	Unchanged       uint64 `json:"unchanged"`
	Refused         uint64 `json:"refused"`
	Commands        uint64 `json:"commands"`
	DroppedCommands uint64 `json:"dropped_commands"`
}

// Value is a field's latest value, as JSON.
type Value struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
	Unit  string          `json:"unit,omitempty"`
}

// Sample is the start of a message or of some input, with whatever is not
// printable escaped.
type Sample struct {
	Time   time.Time `json:"time"`
	Topic  string    `json:"topic,omitempty"`
	Text   string    `json:"text"`
	Reason string    `json:"reason,omitempty"`
}

// UnitStatus is a snapshot of one device on a Modbus line.
type UnitStatus struct {
	Name   string    `json:"name"`
	UnitID int       `json:"unit_id"`
	Topic  string    `json:"topic"`
	State  State     `json:"state"`
	Since  time.Time `json:"since"`
	// Cause is the problem with the latest poll, if it had one.
	Cause      string `json:"cause,omitempty"`
	Readings   uint64 `json:"readings"`
	Timeouts   uint64 `json:"timeouts"`
	BadReplies uint64 `json:"bad_replies"`
	Exceptions uint64 `json:"exceptions"`
	// Values are from its last reading, which was at ReadAt.
	Values []Value   `json:"values,omitempty"`
	ReadAt time.Time `json:"read_at,omitzero"`
}
