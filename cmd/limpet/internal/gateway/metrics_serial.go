package gateway

import (
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/serialio"
)

func writePortMetrics(m *admin.Metrics, ports []serialio.Status) {
	type status = *serialio.Status
	each := func(m *admin.Metrics, value func(status) uint64) {
		for i := range ports {
			m.Add(float64(value(&ports[i])), "port", ports[i].Name)
		}
	}
	m.Gauge("serial_up", "Whether the port is open, and neither silent, garbled nor stale.")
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
	each(m.Counter("serial_timeouts", "Polls that got no answer."), timeoutsOf)
	each(m.Counter("serial_published", "Messages published."), func(p status) uint64 { return p.Published })
	each(m.Counter("serial_refused", "Messages that the broker did not take."), func(p status) uint64 { return p.Refused })
	each(m.Counter("serial_commands", "Commands sent to the device."), func(p status) uint64 { return p.Commands })
	each(m.Counter("serial_dropped_commands", "Commands that were not."), func(p status) uint64 { return p.DroppedCommands })
}

func timeoutsOf(p *serialio.Status) uint64 {
	total := p.Timeouts
	for _, unit := range p.Units {
		total += unit.Timeouts
	}
	return total
}
