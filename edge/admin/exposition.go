package admin

import (
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/stats"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Metrics writes Prometheus's text format. Every figure is read afresh for a
// scrape, so there is no registry to keep.
type Metrics struct {
	text   []byte
	family string
}

// Gauge begins a family, whose name gets the prefix limpet_. Its samples follow by Add.
func (m *Metrics) Gauge(name, help string) *Metrics { return m.begin("limpet_"+name, "gauge", help) }

// Counter is Gauge for what only grows. The name also gets the suffix _total.
func (m *Metrics) Counter(name, help string) *Metrics {
	return m.begin("limpet_"+name+"_total", "counter", help)
}

func (m *Metrics) begin(family, kind, help string) *Metrics {
	m.family = family
	m.text = append(m.text, "# HELP "+family+" "+help+"\n# TYPE "+family+" "+kind+"\n"...)
	return m
}

// Add writes a sample. Its labels are pairs of a name and a value.
func (m *Metrics) Add(value float64, labels ...string) { m.add("", value, labels...) }

// AddFlag is Add with 1 for true.
func (m *Metrics) AddFlag(set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	m.Add(value, labels...)
}

// AddDrops writes a sample for every reason, so that a rate sees the first drop.
func (m *Metrics) AddDrops(drops stats.Drops, labels ...string) {
	for reason := range store.DropReason(len(store.Drops{})) {
		m.Add(float64(drops[reason.String()]), append([]string{"reason", reason.String()}, labels...)...)
	}
}

func (m *Metrics) add(suffix string, value float64, labels ...string) {
	m.text = append(m.text, m.family+suffix...)
	for i, separator := 0, "{"; i+1 < len(labels); i, separator = i+2, "," {
		m.text = append(m.text, separator+labels[i]+`="`+escapeLabel(labels[i+1])+`"`...)
	}
	if len(labels) > 0 {
		m.text = append(m.text, '}')
	}
	m.text = append(m.text, " "+formatNumber(value)+"\n"...)
}

func escapeLabel(value string) string {
	value = strings.ReplaceAll(value, `\`, `\\`)
	value = strings.ReplaceAll(value, `"`, `\"`)
	return strings.ToValidUTF8(strings.ReplaceAll(value, "\n", `\n`), "?")
}

func formatNumber(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// histogram writes h from its bucket first on, with values divided by perUnit.
func (m *Metrics) histogram(name, help string, h *store.Histogram, first int, perUnit float64) {
	m.begin("limpet_"+name, "histogram", help)
	var count int64
	for i, n := range h.Buckets {
		if count += n; i >= first && i < len(h.Buckets)-1 {
			m.add("_bucket", float64(count), "le", formatNumber(float64(int64(1)<<i)/perUnit))
		}
	}
	m.add("_bucket", float64(count), "le", "+Inf")
	m.add("_sum", float64(h.Sum)/perUnit)
	m.add("_count", float64(count))
}
