package gateway

import (
	"github.com/limpet-mqtt/limpet/edge/admin"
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
