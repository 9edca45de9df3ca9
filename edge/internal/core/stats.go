package core

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// Stats is the broker's figures. Its counters, but for drops, start at zero in each run.
type Stats struct {
	NodeID        string        `json:"node_id"`
	Version       string        `json:"version"`
	UptimeSeconds float64       `json:"uptime_seconds"`
	Clients       ClientStats   `json:"clients"`
	Messages      MessageStats  `json:"messages"`
	Backlog       BacklogStats  `json:"backlog"`
	Retained      RetainedStats `json:"retained"`
	Memory        MemoryStats   `json:"memory"`
	Storage       StorageStats  `json:"storage"`
}

// ClientStats counts connections and sessions.
type ClientStats struct {
	// Connected counts network clients only, and Sessions those of every kind.
	Connected      int    `json:"connected"`
	MaxConnections int    `json:"max_connections"`
	Sessions       int    `json:"sessions"`
	Offline        int    `json:"offline"`
	MaxSessions    int    `json:"max_sessions"`
	Subscriptions  int    `json:"subscriptions"`
	Connects       uint64 `json:"connects"`
	Expired        uint64 `json:"expired"`
}

// MessageStats counts traffic.
type MessageStats struct {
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

func countsOf(byQoS [3]uint64) Counts {
	return Counts{Total: byQoS[0] + byQoS[1] + byQoS[2], QoS0: byQoS[0], QoS1: byQoS[1], QoS2: byQoS[2]}
}

// Drops counts discards by the name of their reason. It leaves out zeros.
type Drops map[string]uint64

// DropReasons is how many values DropReason has, from zero up.
const DropReasons = DropReason(len(store.Drops{}))

func dropsOf(counts store.Drops) Drops {
	drops := make(Drops)
	for why, count := range counts {
		if count > 0 {
			drops[DropReason(why).String()] = count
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

// BacklogStats is all queues together.
type BacklogStats struct {
	// Messages and Bytes include those in flight.
	Messages         int64   `json:"messages"`
	Bytes            int64   `json:"bytes"`
	Inflight         int64   `json:"inflight"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds"`
}

// RetainedStats leaves out the broker's own topics.
type RetainedStats struct {
	Count    int   `json:"count"`
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"max_bytes"`
}

// MemoryStats is the budget of Limits.MaxMemory.
type MemoryStats struct {
	UsedBytes int64 `json:"used_bytes"`
	MaxBytes  int64 `json:"max_bytes"`
}

// Histogram counts values by powers of two.
type Histogram = store.Histogram

// StorageStats is the store as $SYS/limpet/storage shows it.
type StorageStats struct {
	Dir              string     `json:"dir"`
	Durability       Durability `json:"durability"`
	UsedBytes        int64      `json:"used_bytes"`
	MaxBytes         int64      `json:"max_bytes"`
	FreeBytes        int64      `json:"free_bytes"`
	MinFreeBytes     int64      `json:"min_free_bytes"`
	UncommittedBytes int64      `json:"uncommitted_bytes"`
	Segments         int        `json:"segments"`
	WrittenBytes     int64      `json:"written_bytes"`
	Commits          int64      `json:"commits"`
	FailedCommits    int64      `json:"failed_commits"`
	Checkpoints      int64      `json:"checkpoints"`
	Compactions      int64      `json:"compactions"`
	Losses           int64      `json:"losses"`
	StoredMessages   int64      `json:"stored_messages"`
	LeftOutMessages  int64      `json:"left_out_messages"`
	LastSyncSeconds  float64    `json:"last_sync_seconds"`

	SyncMicros  Histogram `json:"-"`
	CommitBytes Histogram `json:"-"`
}

// Stats returns the current figures.
func (b *Broker) Stats(ctx context.Context) (Stats, error) {
	return ask(ctx, b, func(answer func(Stats, error)) {
		b.measure(func(stats Stats) { answer(stats, nil) })
	})
}

// measure adds up the queues, and then reads the rest.
func (b *Broker) measure(done func(Stats)) {
	var backlog BacklogStats
	offline := 0
	b.sweep(func(s *session) int {
		if !s.isConnected() {
			offline++
		}
		load := s.queue.Load()
		backlog.Messages += load.Count
		backlog.Bytes += load.Bytes
		backlog.Inflight += int64(s.queue.InFlight())
		backlog.OldestAgeSeconds = max(backlog.OldestAgeSeconds, s.oldestAge().Seconds())
		return 1
	}, func() {
		stats := b.counters()
		stats.Backlog, stats.Clients.Offline = backlog, offline
		done(stats)
	})
}

func (b *Broker) counters() Stats {
	t, limits, stored := &b.totals, &b.settings.Limits, b.store.Stats()
	return Stats{
		NodeID: b.settings.NodeID, Version: b.version, UptimeSeconds: b.now.Sub(b.startedAt).Seconds(),
		Clients: ClientStats{
			Connected: b.connected, MaxConnections: limits.MaxConnections, Sessions: len(b.sessions), MaxSessions: limits.MaxSessions,
			Subscriptions: t.subscriptions, Connects: t.connects, Expired: t.expiredSessions,
		},
		Messages: MessageStats{
			Received: countsOf(t.received), Sent: countsOf(t.sent), Refused: t.refused, Dropped: dropsOf(stored.Drops),
			PacketsReceived: t.packetsIn, PacketsSent: t.packetsOut, BytesReceived: t.bytesIn, BytesSent: t.bytesOut,
			PayloadBytesReceived: t.payloadIn, PayloadBytesSent: t.payloadOut,
		},
		Retained: RetainedStats{Count: b.retained.count, Bytes: b.retained.bytes, MaxBytes: limits.MaxRetainedBytes},
		Memory:   MemoryStats{UsedBytes: b.budget.Used(), MaxBytes: b.budget.Max},
		Storage:  storageStats(&b.settings.Storage, &stored),
	}
}

func storageStats(settings *StorageSettings, st *store.Stats) StorageStats {
	durability := settings.Durability
	if settings.Volatile {
		durability = Memory
	}
	return StorageStats{
		Dir: settings.Dir, Durability: durability,
		UsedBytes: st.DiskBytes, MaxBytes: st.MaxBytes, FreeBytes: st.FreeBytes, MinFreeBytes: settings.MinFree,
		UncommittedBytes: st.UncommittedBytes, Segments: st.Segments, WrittenBytes: st.BytesWritten,
		Commits: st.Commits, FailedCommits: st.Failures, Checkpoints: st.Checkpoints, Compactions: st.Compactions, Losses: st.Losses,
		StoredMessages: st.Stored, LeftOutMessages: st.LeftOut, LastSyncSeconds: st.LastSync.Seconds(),
		SyncMicros: st.SyncMicros, CommitBytes: st.CommitBytes,
	}
}

// Health returns the names of the alarms that say that the store does not work.
// It fails if the core does not answer.
func (b *Broker) Health(ctx context.Context) ([]string, error) {
	return get(ctx, b, func() ([]string, error) {
		h, problems := b.storeWatch.health, []string{}
		if h.Failure != nil {
			problems = append(problems, "storage/failing")
		}
		if h.Stalled {
			problems = append(problems, "storage/stalled")
		}
		if h.LowDisk {
			problems = append(problems, "storage/low-disk")
		} else if h.Refusing {
			problems = append(problems, "storage/full")
		}
		return problems, nil
	})
}

// trafficWatch is the caller of AwaitTraffic.
type trafficWatch struct {
	seen uint64
	wake func()
}

// AwaitTraffic returns once more than seen messages have been received and sent
// in all, so that whoever samples Stats can sleep while nothing flows. It serves
// one caller at a time.
func (b *Broker) AwaitTraffic(ctx context.Context, seen uint64) error {
	_, err := ask(ctx, b, func(answer func(struct{}, error)) {
		b.trafficWatch = trafficWatch{seen, func() { answer(struct{}{}, nil) }}
	})
	return err
}

func (b *Broker) noteTraffic() {
	if w := &b.trafficWatch; w.wake != nil && countsOf(b.totals.received).Total+countsOf(b.totals.sent).Total > w.seen {
		w.wake()
		w.wake = nil
	}
}
