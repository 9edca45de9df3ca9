package display

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/limpet-mqtt/limpet/bridge"
)

// Bridges prints a line for each bridge.
func Bridges(out io.Writer, bridges []bridge.Status) {
	if len(bridges) == 0 {
		fmt.Fprintln(out, "No bridges. A [[bridge]] block in the config adds one.")
		return
	}
	t := newTable(out, "BRIDGE", "STATE", "FOR", "SPOOL", "SIZE", "OLDEST", "DRAINS IN", "SENT", "LAST DELIVERY", "DEAD LETTERS", "TODAY", "A MONTH", "DETAIL")
	defer t.end()
	for _, b := range bridges {
		month := "-"
		if b.ProjectedMonthBytes > 0 {
			month = size(b.ProjectedMonthBytes)
		}
		delivery := "none"
		if !b.LastDelivery.IsZero() {
			delivery = elapsed(b.LastDelivery) + " ago"
		}
		t.row(b.Name, string(b.State), elapsed(b.Since), number(b.SpoolMessages), size(b.SpoolBytes), age(b.OldestAgeSeconds),
			age(b.DrainSeconds), number(b.MessagesSent), delivery, number(b.DeadLetters), size(b.BytesToday), month, bridgeDetail(&b))
	}
}

func bridgeDetail(b *bridge.Status) string {
	detail := b.URL
	if b.Fallback {
		detail += ", a fallback"
	}
	if b.UpstreamSessionSeconds > 0 {
		detail += ", which keeps commands for " + age(b.UpstreamSessionSeconds)
	}
	parts := append([]string{cmp.Or(b.Cause, detail)}, b.Warnings...)
	for _, u := range b.URLs {
		if u.Cause != "" && u.URL != b.URL {
			parts = append(parts, u.URL+": "+u.Cause)
		}
	}
	return strings.Join(parts, "; ")
}
