package core

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/stats"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Stats returns the current statistics.
func (b *Broker) Stats(ctx context.Context) (stats.Broker, error) {
	return Ask(ctx, b, func(answer func(stats.Broker, error)) {
		b.measure(func(measured stats.Broker) { answer(measured, nil) })
	})
}

// measure adds up the queues, and then reads the rest.
func (b *Broker) measure(done func(stats.Broker)) {
	var backlog stats.Backlog
	var offline, paused int
	Within(b).Sweep(func(s *Session) int {
		switch {
		case s.Connected():
		case s.Internal():
			paused++
		default:
			offline++
		}
		load := s.queue.Load()
		backlog.Messages += load.Count
		backlog.Bytes += load.Bytes
		backlog.Inflight += int64(s.queue.InFlight())
		backlog.OldestAgeSeconds = max(backlog.OldestAgeSeconds, s.OldestAge().Seconds())
		return 1
	}, func() {
		measured := b.counters()
		measured.Backlog, measured.Clients.Offline, measured.Clients.Paused = backlog, offline, paused
		done(measured)
	})
}

func (b *Broker) counters() stats.Broker {
	t, limits, stored := &b.totals, &b.settings.Limits, b.store.Stats()
	return stats.Broker{
		NodeID: b.settings.NodeID, Version: b.version, UptimeSeconds: b.now.Sub(b.startedAt).Seconds(),
		Clients: stats.Clients{
			Connected: b.connected, MostConnected: t.mostConnected, MaxConnections: limits.MaxConnections, Sessions: len(b.sessions), MaxSessions: limits.MaxSessions,
			Subscriptions: t.subscriptions, Connects: t.connects, Expired: t.expiredSessions,
		},
		Messages: stats.Messages{
			Received: stats.CountsOf(t.received), Sent: stats.CountsOf(t.sent), Refused: t.refused, Dropped: stats.DropsOf(stored.Drops),
			PacketsReceived: t.packetsIn, PacketsSent: t.packetsOut, BytesReceived: t.bytesIn, BytesSent: t.bytesOut,
			PayloadBytesReceived: t.payloadIn, PayloadBytesSent: t.payloadOut,
		},
		Retained: stats.Retained{Count: b.retained.count, Bytes: b.retained.bytes, MaxBytes: limits.MaxRetainedBytes},
		Memory:   stats.Memory{UsedBytes: b.budget.Used(), MaxBytes: b.budget.Max},
		Storage:  storageStats(&b.settings.Storage, &stored),
	}
}

func storageStats(settings *StorageSettings, st *store.Stats) stats.Storage {
	durability := settings.Durability
	if settings.Volatile {
		durability = Memory
	}
	return stats.Storage{
		Dir: settings.Dir, Durability: durability.String(),
		UsedBytes: st.DiskBytes, MaxBytes: st.MaxBytes, FreeBytes: st.FreeBytes, MinFreeBytes: settings.MinFree,
		UncommittedBytes: st.UncommittedBytes, Segments: st.Segments, WrittenBytes: st.BytesWritten,
		Commits: st.Commits, FailedCommits: st.Failures, Checkpoints: st.Checkpoints, Compactions: st.Compactions, Losses: st.Losses,
		StoredMessages: st.Stored, LeftOutMessages: st.LeftOut, LastSyncSeconds: st.LastSync.Seconds(),
		SyncMicros: st.SyncMicros, CommitBytes: st.CommitBytes,
	}
}

// trafficWatch is the caller of AwaitTraffic.
type trafficWatch struct {
	seen uint64
	wake func(error)
}

// AwaitTraffic returns once more than seen messages have been received and sent
// in all, so that whoever samples Stats can sleep while nothing flows. It serves
// one caller at a time.
func (b *Broker) AwaitTraffic(ctx context.Context, seen uint64) error {
	return Await(ctx, b, func(done func(error)) { b.trafficWatch = trafficWatch{seen, done} })
}

func (b *Broker) noteTraffic() {
	if w := &b.trafficWatch; w.wake != nil && stats.CountsOf(b.totals.received).Total+stats.CountsOf(b.totals.sent).Total > w.seen {
		w.wake(nil)
		w.wake = nil
	}
}
