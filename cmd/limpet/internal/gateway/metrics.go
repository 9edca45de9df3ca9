package gateway

import (
	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/serialio"
)

func (s site) WriteMetrics(m *admin.Metrics) {
	last := s.lastReload()
	m.Gauge("config_ok", "Whether the config's files are in force.").AddFlag(last.OK)
	m.Gauge("config_loaded_timestamp_seconds", "When they were last loaded or refused.").Add(float64(last.Time.Unix()))
	if bridges := s.g.bridges.Status(); len(bridges) > 0 {
		writeBridgeMetrics(m, bridges)
	}
	if ports := s.g.serials.Status(); len(ports) > 0 {
		writePortMetrics(m, ports)
	}
}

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
}

func writePortMetrics(m *admin.Metrics, ports []serialio.Status) {
	type status = *serialio.Status
	each := func(m *admin.Metrics, value func(status) uint64) {
		for i := range ports {
			m.Add(float64(value(&ports[i])), "port", ports[i].Name)
		}
	}
	m.Gauge("serial_up", "Whether the port is open and not stale.")
	for _, p := range ports {
		m.AddFlag(p.State == serialio.Online, "port", p.Name)
	}
	m.Gauge("serial_unit_up", "Whether a Modbus device answers.")
	for _, p := range ports {
		for _, unit := range p.Units {
			m.AddFlag(unit.State == serialio.Online, "port", p.Name, "unit", unit.Name)
		}
	}
	each(m.Counter("serial_opens", "Times that the port was opened."), func(p status) uint64 { return p.Opens })
	each(m.Counter("serial_received_bytes", "Bytes from the device."), func(p status) uint64 { return p.BytesIn })
	each(m.Counter("serial_sent_bytes", "Bytes to the device."), func(p status) uint64 { return p.BytesOut })
	each(m.Counter("serial_readings", "Readings decoded."), func(p status) uint64 { return p.Readings })
	each(m.Counter("serial_rejects", "Input that gave no reading."), func(p status) uint64 { return p.Rejects })
	each(m.Counter("serial_published", "Messages published."), func(p status) uint64 { return p.Published })
	each(m.Counter("serial_refused", "Messages that the broker did not take."), func(p status) uint64 { return p.Refused })
	each(m.Counter("serial_commands", "Commands sent to the device."), func(p status) uint64 { return p.Commands })
	each(m.Counter("serial_dropped_commands", "Commands that were not."), func(p status) uint64 { return p.DroppedCommands })
}
