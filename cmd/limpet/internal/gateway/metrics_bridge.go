package gateway

import (
	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/edge/admin"
)

func writeBridgeMetrics(m *admin.Metrics, bridges []bridge.Status) {
	type status = *bridge.Status
	each := func(m *admin.Metrics, value func(status) float64) {
		for i := range bridges {
			m.Add(value(&bridges[i]), "bridge", bridges[i].Name)
		}
	}
	m.Gauge("bridge_up", "Whether the link is connected.")
	for _, b := range bridges {
		m.AddFlag(b.Connected, "bridge", b.Name)
	}
	m.Counter("bridge_dropped", "Messages that a bridge discarded.")
	for _, b := range bridges {
		m.AddDrops(b.Dropped, "bridge", b.Name)
	}
	each(m.Counter("bridge_connects", "Connections made."), func(b status) float64 { return float64(b.Connects) })
	each(m.Gauge("bridge_spool_messages", "Messages that wait."), func(b status) float64 { return float64(b.SpoolMessages) })
	each(m.Gauge("bridge_spool_bytes", "Their size."), func(b status) float64 { return float64(b.SpoolBytes) })
	each(m.Gauge("bridge_spool_oldest_age_seconds", "Age of the oldest."), func(b status) float64 { return b.OldestAgeSeconds })
	each(m.Gauge("bridge_dead_letters", "Messages that the upstream would not take."), func(b status) float64 { return float64(b.DeadLetters) })
	each(m.Counter("bridge_messages_sent", "Messages sent upstream."), func(b status) float64 { return float64(b.MessagesSent) })
	each(m.Counter("bridge_messages_received", "Messages from upstream."), func(b status) float64 { return float64(b.MessagesReceived) })
	each(m.Counter("bridge_sent_bytes", "Bytes sent, with TLS."), func(b status) float64 { return float64(b.BytesSent) })
	each(m.Counter("bridge_received_bytes", "Bytes received, with TLS."), func(b status) float64 { return float64(b.BytesReceived) })
	each(m.Gauge("bridge_today_bytes", "What counts against max_bytes_per_day."), func(b status) float64 { return float64(b.BytesToday) })
	each(m.Gauge("bridge_month_bytes", "The same for this month."), func(b status) float64 { return float64(b.BytesThisMonth) })
	each(m.Gauge("bridge_projected_month_bytes", "30 days at the recent rate."), func(b status) float64 { return float64(b.ProjectedMonthBytes) })
}
