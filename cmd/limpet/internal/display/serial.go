package display

import (
	"cmp"
	"io"

	"github.com/limpet-mqtt/limpet/serialio"
)

func serialPorts(out io.Writer, ports []serialio.Status) {
	t := newTable(out, "SERIAL PORT", "STATE", "FOR", "READINGS", "REJECTS", "LAST READING", "DETAIL")
	defer t.end()
	for _, p := range ports {
		last, detail := "", cmp.Or(p.Cause, p.Device, p.Port)
		if p.LastReading != nil {
			last = elapsed(p.LastReading.Time) + " ago"
		}
		if reject := p.LastReject; p.Cause == "" && reject != nil && (p.LastReading == nil || reject.Time.After(p.LastReading.Time)) {
			detail = "rejected: " + reject.Reason
		}
		t.row(p.Name, string(p.State), elapsed(p.Since), number(p.Readings), number(p.Rejects), last, detail)
		for _, u := range p.Units {
			t.row("  "+u.Name, string(u.State), elapsed(u.Since), number(u.Readings), number(u.Timeouts+u.BadReplies+u.Exceptions), "", u.Cause)
		}
	}
}
