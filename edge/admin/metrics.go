package admin

import (
	"runtime"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/edge/stats"
)

// The first buckets of the histograms: 128 microseconds and 64 bytes.
const (
	firstSyncBucket   = 7
	firstCommitBucket = 6
)

// showMetrics has no label that a client can choose, so its size is bounded by the config.
func (s *Server) showMetrics(c *call) error {
	st, err := s.broker.Stats(c.ctx)
	if err != nil {
		return err
	}
	var m Metrics
	m.Gauge("info", "The version and node id.").Add(1, "version", st.Version, "node_id", st.NodeID)
	m.Gauge("uptime_seconds", "Time since the start.").Add(st.UptimeSeconds)
	m.Gauge("healthy", "Whether /healthz passes.").AddFlag(s.health(c.ctx).OK)
	alarms := s.broker.Alarms()
	m.Gauge("alarms", "How many alarms are raised.").Add(float64(len(alarms)))
	m.Gauge("alarm", "An alarm that is raised.")
	for _, alarm := range alarms {
		m.Add(1, "name", alarm.Name)
	}
	m.sessions(&st)
	m.messages(&st.Messages)
	m.storage(&st.Storage)
	s.site.WriteMetrics(&m)
	m.process()
	c.w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = c.w.Write(m.text) // It fails only if the client has gone.
	return nil
}

func (m *Metrics) sessions(st *stats.Broker) {
	c, backlog := &st.Clients, &st.Backlog
	m.Gauge("connections", "Network clients that are connected.").Add(float64(c.Connected))
	m.Gauge("connections_max", "limits.max_connections.").Add(float64(c.MaxConnections))
	m.Counter("connects", "Connections that were admitted.").Add(float64(c.Connects))
	m.Gauge("sessions", "Sessions of every type.")
	m.Add(float64(c.Sessions-c.Offline-c.Paused), "state", "connected")
	m.Add(float64(c.Paused), "state", "paused")
	m.Add(float64(c.Offline), "state", "offline")
	m.Gauge("sessions_max", "limits.max_sessions.").Add(float64(c.MaxSessions))
	m.Counter("sessions_expired", "Sessions that ended by their expiry.").Add(float64(c.Expired))
	m.Gauge("subscriptions", "Subscriptions of all sessions.").Add(float64(c.Subscriptions))
	m.Gauge("queued_messages", "Messages in all queues, with those in flight.").Add(float64(backlog.Messages))
	m.Gauge("queued_bytes", "Their size before compression.").Add(float64(backlog.Bytes))
	m.Gauge("inflight_messages", "Messages sent and not yet acknowledged.").Add(float64(backlog.Inflight))
	m.Gauge("queued_oldest_age_seconds", "Age of the oldest queued message.").Add(backlog.OldestAgeSeconds)
	m.Gauge("retained_messages", "Retained values.").Add(float64(st.Retained.Count))
	m.Gauge("retained_bytes", "What they count against the limit.").Add(float64(st.Retained.Bytes))
	m.Gauge("retained_max_bytes", "limits.max_retained_bytes.").Add(float64(st.Retained.MaxBytes))
	m.Gauge("memory_used_bytes", "What sessions, subscriptions and buffers are charged.").Add(float64(st.Memory.UsedBytes))
	m.Gauge("memory_max_bytes", "limits.max_memory.").Add(float64(st.Memory.MaxBytes))
}

func (m *Metrics) messages(st *stats.Messages) {
	m.Counter("messages_received", "PUBLISH packets received.").addCounts(st.Received)
	m.Counter("messages_sent", "PUBLISH packets sent.").addCounts(st.Sent)
	m.Counter("messages_refused", "Publishes that were answered with a failure.").Add(float64(st.Refused))
	m.Counter("messages_dropped", "Messages discarded.").AddDrops(st.Dropped)
	m.Counter("received_bytes", "MQTT bytes from network clients.").Add(float64(st.BytesReceived))
	m.Counter("sent_bytes", "MQTT bytes to network clients.").Add(float64(st.BytesSent))
}

func (m *Metrics) addCounts(counts stats.Counts) {
	m.Add(float64(counts.QoS0), "qos", "0")
	m.Add(float64(counts.QoS1), "qos", "1")
	m.Add(float64(counts.QoS2), "qos", "2")
}

func (m *Metrics) storage(st *stats.Storage) {
	m.Gauge("storage_used_bytes", "Size of the store.").Add(float64(st.UsedBytes))
	m.Gauge("storage_max_bytes", "storage.max_size.").Add(float64(st.MaxBytes))
	m.Gauge("storage_free_bytes", "Free space on the store's file system.").Add(float64(st.FreeBytes))
	m.Gauge("storage_min_free_bytes", "storage.min_free.").Add(float64(st.MinFreeBytes))
	m.Gauge("storage_uncommitted_bytes", "Memory that waits for the disk.").Add(float64(st.UncommittedBytes))
	m.Gauge("storage_segments", "Files in the log.").Add(float64(st.Segments))
	m.Counter("storage_written_bytes", "Bytes written, without the file system's own writes.").Add(float64(st.WrittenBytes))
	m.Counter("storage_commits", "Commits, of one sync each.").Add(float64(st.Commits))
	m.Counter("storage_failed_commits", "Attempts to commit that failed.").Add(float64(st.FailedCommits))
	m.Counter("storage_checkpoints", "Checkpoints written.").Add(float64(st.Checkpoints))
	m.Counter("storage_compactions", "Segments rewritten.").Add(float64(st.Compactions))
	m.Counter("storage_losses", "Damaged ranges found.").Add(float64(st.Losses))
	m.Counter("storage_stored_messages", "Messages written to disk.").Add(float64(st.StoredMessages))
	m.Counter("storage_left_out_messages", "Messages consumed before they had to be written.").Add(float64(st.LeftOutMessages))
	m.histogram("storage_sync_seconds", "Time to write and sync a commit.", &st.SyncMicros, firstSyncBucket, 1e6)
	m.histogram("storage_commit_bytes", "Size of a commit on disk.", &st.CommitBytes, firstCommitBucket, 1)
}

// process has the names that dashboards expect of any exporter.
func (m *Metrics) process() {
	m.begin("process_resident_memory_bytes", "gauge", "Resident memory.").Add(float64(residentBytes()))
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		cpu := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		m.begin("process_cpu_seconds_total", "counter", "Processor time, user and system.").Add(cpu.Seconds())
	}
	m.begin("go_goroutines", "gauge", "Goroutines.").Add(float64(runtime.NumGoroutine()))
}
