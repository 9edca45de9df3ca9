package display

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs"
)

// Fleet prints a row for each gateway.
func Fleet(out io.Writer, gateways []fleet.Gateway) {
	t := newTable(out, "NODE", "STATE", "REPORTED", "VERSION", "CONFIG", "SOURCES", "BACKLOG", "DISK", "THIS MONTH", "TROUBLE")
	defer t.end()
	for _, g := range gateways {
		state, troubles := "ok", strings.Join(g.Troubles, "; ")
		if !g.Online {
			state = "GONE"
		} else if troubles != "" {
			state = "TROUBLE"
		}
		h := g.Health
		if h == nil {
			t.row(Name(g.NodeID), state, "", "", "", "", "", "", "", troubles)
			continue
		}
		t.row(Name(g.NodeID), state, elapsed(h.Time)+" ago", h.Version, h.Config.Source+" "+h.Config.Digest,
			fmt.Sprintf("%d/%d", h.Sources.Working, h.Sources.Total), number(h.Backlog.Messages),
			size(h.Disk.UsedBytes)+" of "+size(h.Disk.MaxBytes), size(h.BytesThisMonth), troubles)
	}
}

// PushResult puts a result in a line.
func PushResult(r *fleet.Result) string {
	switch {
	case r.Verdict == fleet.OnProbation:
		return "on probation, for at most " + span(time.Until(r.Deadline).Seconds())
	case r.Reason == "":
		return string(r.Verdict)
	default:
		return string(r.Verdict) + ": " + r.Reason
	}
}

// PushProgress prints a gateway's answer.
func PushProgress(out io.Writer, node string, r *fleet.Result) {
	fmt.Fprintf(out, "%s: %s\n", Name(node), Text(PushResult(r)))
	for _, problem := range r.Problems {
		fmt.Fprintln(out, " ", Text(configs.Problem(problem).String()))
	}
}

// PushSummary counts the gateways that confirmed, and names the others.
func PushSummary(out io.Writer, results map[string]fleet.Result) {
	kept, open, others := 0, false, map[fleet.Verdict][]string{}
	for _, node := range slices.Sorted(maps.Keys(results)) {
		r := results[node]
		if open = open || !r.Final(); r.Kept() {
			kept++
		} else {
			others[r.Verdict] = append(others[r.Verdict], Name(node))
		}
	}
	fmt.Fprintf(out, "%d of %d confirmed.\n", kept, len(results))
	for _, verdict := range slices.Sorted(maps.Keys(others)) {
		fmt.Fprintf(out, "  %s: %s\n", Text(string(verdict)), strings.Join(others[verdict], ", "))
	}
	if open {
		fmt.Fprintln(out, "The push stays for those that have not answered; 'limpet fleet list' will show how it went.")
	}
}
