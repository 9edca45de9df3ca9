// Package stats is a broker's statistics, as the API and $SYS show them.
package stats

import "github.com/limpet-mqtt/limpet/edge/store"

// Broker is a broker's statistics. Its counters, but for drops, start at zero in each run.
type Broker struct {
	NodeID        string   `json:"node_id"`
	Version       string   `json:"version"`
	UptimeSeconds float64  `json:"uptime_seconds"`
	Clients       Clients  `json:"clients"`
	Messages      Messages `json:"messages"`
	Backlog       Backlog  `json:"backlog"`
	Retained      Retained `json:"retained"`
	Memory        Memory   `json:"memory"`
	Storage       Storage  `json:"storage"`
}

// Clients counts connections and sessions.
type Clients struct {
	// Connected and Offline count network clients only, Paused the broker's own sessions
	// that nothing takes from, and Sessions those of every kind.
	Connected      int    `json:"connected"`
	MostConnected  int    `json:"-"`
	MaxConnections int    `json:"max_connections"`
	Sessions       int    `json:"sessions"`
	Offline        int    `json:"offline"`
	Paused         int    `json:"-"`
	MaxSessions    int    `json:"max_sessions"`
	Subscriptions  int    `json:"subscriptions"`
	Connects       uint64 `json:"connects"`
	Expired        uint64 `json:"expired"`
}

// Messages counts traffic.
type Messages struct {
	Received             Counts `json:"received"`
	Sent                 Counts `json:"sent"`
	Refused              uint64 `json:"refused"`
	Dropped              Drops  `json:"dropped"`
	PacketsReceived      uint64 `json:"packets_received"`
	PacketsSent          uint64 `json:"packets_sent"`
	BytesReceived        uint64 `json:"bytes_received"`
	BytesSent            uint64 `json:"bytes_sent"`
	PayloadBytesReceived uint64 `json:"payload_bytes_received"`
	PayloadBytesSent     uint64 `json:"payload_bytes_sent"`
}

// Counts is a number of PUBLISH packets.
type Counts struct {
	Total uint64 `json:"total"`
	QoS0  uint64 `json:"qos0"`
	QoS1  uint64 `json:"qos1"`
	QoS2  uint64 `json:"qos2"`
}

// CountsOf adds the total to the counts by QoS.
func CountsOf(byQoS [3]uint64) Counts {
	return Counts{Total: byQoS[0] + byQoS[1] + byQoS[2], QoS0: byQoS[0], QoS1: byQoS[1], QoS2: byQoS[2]}
}

// Drops counts discards by the name of their reason. It leaves out zeros.
type Drops map[string]uint64

// DropsOf names the counts.
func DropsOf(counts store.Drops) Drops {
	drops := make(Drops)
	for why, count := range counts {
		if count > 0 {
			drops[store.DropReason(why).String()] = count
		}
	}
	return drops
}

// Total returns the discards for all reasons.
func (d Drops) Total() (total uint64) {
	for _, count := range d {
		total += count
	}
	return total
}

// Backlog is all queues together.
type Backlog struct {
	// Messages and Bytes include those in flight.
	Messages         int64   `json:"messages"`
	Bytes            int64   `json:"bytes"`
	Inflight         int64   `json:"inflight"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds"`
}

// Retained leaves out the broker's own topics.
type Retained struct {
	Count    int   `json:"count"`
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"max_bytes"`
}

// Memory is the budget of limits.max_memory.
type Memory struct {
	UsedBytes int64 `json:"used_bytes"`
	MaxBytes  int64 `json:"max_bytes"`
}

// Storage is the store as $SYS/limpet/storage shows it.
type Storage struct {
	Dir              string  `json:"dir"`
	Durability       string  `json:"durability"`
	UsedBytes        int64   `json:"used_bytes"`
	MaxBytes         int64   `json:"max_bytes"`
	FreeBytes        int64   `json:"free_bytes"`
	MinFreeBytes     int64   `json:"min_free_bytes"`
	UncommittedBytes int64   `json:"uncommitted_bytes"`
	Segments         int     `json:"segments"`
	WrittenBytes     int64   `json:"written_bytes"`
	Commits          int64   `json:"commits"`
	FailedCommits    int64   `json:"failed_commits"`
	Checkpoints      int64   `json:"checkpoints"`
	Compactions      int64   `json:"compactions"`
	Losses           int64   `json:"losses"`
	StoredMessages   int64   `json:"stored_messages"`
	LeftOutMessages  int64   `json:"left_out_messages"`
	LastSyncSeconds  float64 `json:"last_sync_seconds"`

	SyncMicros  store.Histogram `json:"-"`
	CommitBytes store.Histogram `json:"-"`
}
