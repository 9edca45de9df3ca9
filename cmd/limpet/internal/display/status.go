package display

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/edge/stats"
	"github.com/limpet-mqtt/limpet/serialio"
)

// Status is admin.Status with the gateway's parts read too.
type Status struct {
	admin.Status
	Reload  configs.ReloadResult `json:"reload"`
	Bridges []bridge.Status      `json:"bridges"`
	Serial  []serialio.Status    `json:"serial"`
}

// Overview prints what is wrong first, and then the path that data takes.
func Overview(out io.Writer, s *Status) {
	fmt.Fprintf(out, "%s, limpet %s, up %s: %s\n\n", Text(s.NodeID), Text(s.Version), span(s.UptimeSeconds), verdict(s))
	Alarms(out, s.Alarms)
	if len(s.Alarms) > 0 {
		fmt.Fprintln(out)
	}
	figures(out, s)
	if len(s.Serial) > 0 {
		fmt.Fprintln(out)
		serialPorts(out, s.Serial)
	}
	if len(s.Bridges) > 0 {
		fmt.Fprintln(out)
		Bridges(out, s.Bridges)
	}
}

// Alarms prints a line for each.
func Alarms(out io.Writer, alarms []edge.Alarm) {
	for _, alarm := range alarms {
		fmt.Fprintf(out, "ALARM %s, for %s: %s\n", Text(alarm.Name), elapsed(alarm.Since), Text(alarm.Message))
	}
}

func verdict(s *Status) string {
	parts := []string{"no alarms"}
	if len(s.Alarms) > 0 {
		parts[0] = Count(len(s.Alarms), "alarm")
	}
	if !s.Healthy {
		parts = append(parts, "STORAGE IS NOT WORKING")
	}
	for i := range s.Bridges {
		if b := &s.Bridges[i]; b.State != bridge.Up {
			parts = append(parts, "bridge "+Text(b.Name)+" is "+string(b.State))
		}
	}
	return strings.Join(parts, ", ")
}

func figures(out io.Writer, s *Status) {
	t, m, disk := newTable(out), &s.Messages, &s.Storage
	defer t.end()
	t.rowf("Messages", "%s/s in, %s/s out; since the start %d in, %d out, %d refused",
		rounded(s.Rates.Received), rounded(s.Rates.Sent), m.Received.Total, m.Sent.Total, m.Refused)
	t.row("Dropped", drops(m.Dropped))
	t.rowf("Clients", "%d connected; %s, %d offline; %s",
		s.Clients.Connected, Count(s.Clients.Sessions, "session"), s.Clients.Offline, Count(s.Clients.Subscriptions, "subscription"))
	t.row("Backlog", queue(s.Backlog.Messages, s.Backlog.Bytes, s.Backlog.Inflight, s.Backlog.OldestAgeSeconds))
	t.rowf("Retained", "%s, %s of %s", Count(s.Retained.Count, "value"), size(s.Retained.Bytes), size(s.Retained.MaxBytes))
	t.rowf("Memory", "%s resident; clients hold %s of %s", size(s.Memory.ResidentBytes), size(s.Memory.UsedBytes), size(s.Memory.MaxBytes))
	t.rowf("Storage", "%s of %s, %s free on the disk; durability %s", size(disk.UsedBytes), size(disk.MaxBytes), size(disk.FreeBytes), disk.Durability)
	t.rowf("Writes", "%s in %s a day; the last sync took %s ms",
		size(s.Wear.BytesPerDay), Count(s.Wear.CommitsPerDay, "commit"), rounded(disk.LastSyncSeconds*1000))
	t.row("Config", configState(&s.Reload))
	if held := s.Reload.InForce.Held; len(held) > 0 {
		t.rowf("Held back", "the lower limits of %s, until the messages queued before them have left", strings.Join(held, ", "))
	}
	if push := s.Reload.Push; push != nil {
		t.rowf("Last push", "%d: %s", push.Serial, PushResult(push))
	}
}

func queue(messages, bytes, inflight int64, oldestSeconds float64) string {
	if messages == 0 {
		return "empty"
	}
	text := fmt.Sprintf("%s, %s, %d in flight", Count(messages, "message"), size(bytes), inflight)
	if oldestSeconds > 0 {
		text += "; the oldest for " + span(oldestSeconds)
	}
	return text
}

func drops(dropped stats.Drops) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(dropped)) {
		parts = append(parts, number(dropped[reason])+" "+reason)
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func configState(r *configs.ReloadResult) string {
	switch {
	case r.File == "":
		return "none, so the defaults"
	case r.InForce.Serial != 0 && r.OK:
		return fmt.Sprintf("push %d from the fleet, in place of %s; 'limpet fleet revert' returns to that", r.InForce.Serial, r.File)
	case r.InForce.Serial != 0:
		return fmt.Sprintf("push %d from the fleet; a reload was REFUSED %s ago, as the alarm says", r.InForce.Serial, elapsed(r.Time))
	case !r.OK:
		return r.File + " was REFUSED " + elapsed(r.Time) + " ago; 'limpet check' says why"
	case len(r.NeedsRestart) > 0:
		return r.File + ", loaded " + elapsed(r.Time) + " ago; needs a restart for " + strings.Join(r.NeedsRestart, "; ")
	default:
		return r.File + ", loaded " + elapsed(r.Time) + " ago"
	}
}

// Reload prints how a reload went.
func Reload(out io.Writer, r *configs.ReloadResult) {
	switch {
	case !r.OK:
		fmt.Fprintln(out, "Refused, so the running config stays:")
	case len(r.Changes) == 0:
		fmt.Fprintln(out, "Reloaded; nothing changed.")
	default:
		fmt.Fprintln(out, "Reloaded:")
	}
	for _, problem := range r.Problems {
		fmt.Fprintln(out, " ", Text(problem.String()))
	}
	if !r.OK && len(r.Changes) > 0 {
		fmt.Fprintln(out, "Applied all the same:")
	}
	for _, change := range r.Changes {
		fmt.Fprintln(out, " ", Text(change))
	}
	for _, change := range r.NeedsRestart {
		fmt.Fprintln(out, "Needs a restart:", Text(change))
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(out, "Warning:", Text(warning.String()))
	}
}
