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
	// Fallback says that the URL in use is not the first.
	Fallback   bool        `json:"fallback,omitempty"`
	URLs       []URLStatus `json:"urls"`
	Protocol   string      `json:"protocol,omitempty"`
	TLSResumed bool        `json:"tls_resumed,omitempty"`
	// UpstreamSessionSeconds is the longest outage through which the upstream
	// keeps inbound messages, where that is known.
	UpstreamSessionSeconds float64 `json:"upstream_session_seconds,omitempty"`
	// These two outlast restarts and edits.
	DownSince    time.Time `json:"down_since,omitzero"`
	LastDelivery time.Time `json:"last_delivery,omitzero"`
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

	// MessagesSent counts each message of a batch, and each reading of a summary.
	MessagesSent     uint64 `json:"messages_sent"`
	BatchesSent      uint64 `json:"batches_sent,omitempty"`
	MessagesReceived uint64 `json:"messages_received"`
	// These count the TCP stream, TLS and WebSocket framing included.
	BytesSent     int64 `json:"bytes_sent"`
	BytesReceived int64 `json:"bytes_received"`
	// These add TCP/IP headers and retransmissions, as an operator does. The day
	// and the month are UTC's, and outlast restarts.
	BytesToday     int64 `json:"bytes_today"`
	BytesThisMonth int64 `json:"bytes_this_month"`
	// ProjectedMonthBytes is 30 days at the recent rate, once there is one.
	ProjectedMonthBytes int64 `json:"projected_month_bytes,omitempty"`
	MaxBytesPerDay      int64 `json:"max_bytes_per_day,omitempty"`

	DeadLetters int64 `json:"dead_letters"`
	// Dropped counts discarded messages by reason.
	Dropped map[string]uint64 `json:"dropped"`
}

// URLStatus is one of a bridge's URLs.
type URLStatus struct {
	URL string `json:"url"`
	// Cause is why it last failed, unless it has worked since.
	Cause string `json:"cause,omitempty"`
}

// DeadLetter is a message that the upstream would not take.
type DeadLetter struct {
	// ID rises with each dead letter of a bridge.
	ID            uint64  `json:"id"`
	Topic         string  `json:"topic"` // the local one
	UpstreamTopic string  `json:"upstream_topic,omitempty"`
	Payload       []byte  `json:"payload"`
	Retain        bool    `json:"retain"`
	Priority      int     `json:"priority"`
	AgeSeconds    float64 `json:"age_seconds"`
	Reason        string  `json:"reason"`
}
