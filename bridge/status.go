package bridge

import "time"

// State is what a bridge's link is doing.
type State string

// The states of a link. Status.Cause explains all but Up.
const (
	Connecting State = "connecting" // the first attempt is under way
	Up         State = "up"
	Down       State = "down"
	Paused     State = "paused"  // connected, but not sending
	Limited    State = "limited" // past max_bytes_per_day: only priority rules are sent
)

// Status is a bridge as $SYS/limpet/bridge/NAME shows it. Counts run from the
// start of the process.
type Status struct {
	Name      string    `json:"name"`
	State     State     `json:"state"`
	Connected bool      `json:"connected"`
	Since     time.Time `json:"since"`
	Cause     string    `json:"cause,omitempty"`
	URL       string    `json:"url"`
	Protocol  string    `json:"protocol,omitempty"`
	// Warnings names what is wrong although the link may be up, such as a
	// refused subscription.
	Warnings []string `json:"warnings,omitempty"`
	Connects uint64   `json:"connects"`

	SpoolMessages    int64   `json:"spool_messages"`
	SpoolBytes       int64   `json:"spool_bytes"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds"`
	// SendRate is in messages a second. DrainSeconds is how long the spool
	// will take to empty, or 0 if it is not shrinking.
	SendRate     float64 `json:"send_rate"`
	DrainSeconds float64 `json:"drain_seconds,omitempty"`

	MessagesSent     uint64 `json:"messages_sent"`
	MessagesReceived uint64 `json:"messages_received"`
	// Bytes are counted on the wire, TLS and WebSocket framing included.
	BytesSent      int64 `json:"bytes_sent"`
	BytesReceived  int64 `json:"bytes_received"`
	BytesToday     int64 `json:"bytes_today"`
	MaxBytesPerDay int64 `json:"max_bytes_per_day,omitempty"`

	DeadLetters int64 `json:"dead_letters"`
	// Dropped counts discarded messages by reason.
	Dropped map[string]uint64 `json:"dropped"`
}

// DeadLetter is a message that the upstream would not take.
type DeadLetter struct {
	Topic      string  `json:"topic"` // the local one
	Payload    []byte  `json:"payload"`
	Retain     bool    `json:"retain"`
	Priority   int     `json:"priority"`
	AgeSeconds float64 `json:"age_seconds"`
	Reason     string  `json:"reason"`
}
