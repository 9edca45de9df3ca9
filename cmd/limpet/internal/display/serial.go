package display

import (
	"cmp"
	"io"
	"strings"

	"github.com/limpet-mqtt/limpet/serialio"
)

const detailWidth = 70

func serialPorts(out io.Writer, ports []serialio.Status) {
	t := newTable(out, "SERIAL PORT", "STATE", "FOR", "READINGS", "REJECTS", "LAST READING", "DETAIL")
	defer t.end()
	for _, p := range ports {
		last := ""
		if p.LastReading != nil {
			last = elapsed(p.LastReading.Time) + " ago"
		}
		t.row(p.Name, string(p.State), elapsed(p.Since), number(p.Readings), number(p.Rejects), last, serialDetail(p))
		for _, u := range p.Units {
			last := ""
			if !u.ReadAt.IsZero() {
				last = elapsed(u.ReadAt) + " ago"
			}
			t.row("  "+u.Name, string(u.State), elapsed(u.Since), number(u.Readings), number(u.Timeouts+u.BadReplies+u.Exceptions), last, cmp.Or(u.Cause, values(u.Values)))
		}
	}
}

func serialDetail(p serialio.Status) string {
	isLatest := func(s *serialio.Sample) bool {
		return s != nil && (p.LastReading == nil || s.Time.After(p.LastReading.Time))
	}
	switch {
	case p.Cause != "":
		return p.Cause
	case isLatest(p.LastReject):
		return "rejected: " + p.LastReject.Reason
	case p.LastReading == nil && p.Unfinished != nil:
		return "no line end yet: " + Clip(p.Unfinished.Text, detailWidth)
	}
	return cmp.Or(values(p.Values), p.Device, p.Port)
}

// values shows a source's measurements, those with a unit first.
func values(all []serialio.Value) string {
	var measured, others []string
	for _, v := range all {
		if text := v.Name + " " + string(v.Value); v.Unit == "" {
			others = append(others, text)
		} else if string(v.Value) != "null" {
			measured = append(measured, text+" "+v.Unit)
		}
	}
	return Clip(strings.Join(append(measured, others...), ", "), detailWidth)
}
