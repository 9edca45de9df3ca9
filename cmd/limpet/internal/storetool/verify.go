// Package storetool is the work behind the `limpet store` commands.
package storetool

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Report is what Verify found.
type Report struct {
	OK              bool    `json:"ok"`
	Files           int     `json:"files"`
	Bytes           int64   `json:"bytes"`
	CleanShutdown   bool    `json:"clean_shutdown"`
	UnfinishedBytes int64   `json:"unfinished_bytes"`
	Retained        int     `json:"retained"`
	Messages        int64   `json:"messages"`
	Queues          []Queue `json:"queues"`
	store.Damage
}

// Queue is one session's messages. ClientID is empty if damage took it.
type Queue struct {
	ClientID      string `json:"client_id"`
	Subscriptions int    `json:"subscriptions"`
	Messages      int64  `json:"messages"`
	Bytes         int64  `json:"bytes"`
	// Unreadable is how many more the session should have.
	Unreadable int64 `json:"unreadable"`
}

// Verify reads all of a stopped store.
func Verify(dir string, progress *Progress) (*Report, error) {
	in, err := store.Inspect(dir)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	report := &Report{
		Files: in.Files, Bytes: in.Bytes, CleanShutdown: in.Clean, UnfinishedBytes: in.UnfinishedBytes,
		Retained: len(in.Retained), Queues: make([]Queue, len(in.Sessions)),
	}
	queues := make(map[*store.Session]*Queue, len(in.Sessions))
	for i, s := range in.Sessions {
		report.Queues[i] = Queue{ClientID: s.ClientID, Subscriptions: len(s.Subscriptions), Unreadable: s.Queue.Load().Count}
		queues[s] = &report.Queues[i]
	}
	defer progress.finish()
	err = in.Messages(func(m store.Queued) error {
		report.Messages++
		for _, to := range m.To {
			q := queues[to.Session]
			q.Messages, q.Bytes, q.Unreadable = q.Messages+1, q.Bytes+int64(m.Size()), max(0, q.Unreadable-1)
		}
		return nil
	}, func(done int64) { progress.show(done, in.Bytes) })
	slices.SortStableFunc(report.Queues, func(a, b Queue) int { return cmp.Compare(b.Bytes, a.Bytes) })
	report.OK = !in.Found()
	report.Damage = store.Damage{Losses: append([]store.Loss{}, in.Losses...), Harmless: append([]store.Loss{}, in.Harmless...)}
	return report, err
}

// Print writes the report for a person.
func (r *Report) Print(to io.Writer) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s in %s: %s, %s, %s.\n", display.Count(r.Bytes, "byte"), display.Count(r.Files, "file"),
		display.Count(len(r.Queues), "session"), display.Count(r.Messages, "queued message"), display.Count(r.Retained, "retained value"))
	if len(r.Queues) > 0 {
		fmt.Fprintln(table, "\nSUBSCRIPTIONS\tMESSAGES\tBYTES\tUNREADABLE\tCLIENT ID")
	}
	for _, q := range r.Queues {
		name := display.Name(q.ClientID)
		if q.ClientID == "" {
			name = "(lost to damage)"
		}
		fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%s\n", q.Subscriptions, q.Messages, q.Bytes, q.Unreadable, name)
	}
	fmt.Fprintln(table)
	if r.UnfinishedBytes > 0 {
		fmt.Fprintf(table, "The last %d bytes are an unfinished commit, which the next start will cut off.\n", r.UnfinishedBytes)
	}
	PrintDamage(table, "", r.Damage)
	switch {
	case r.OK:
		fmt.Fprintln(table, "No damage found.")
	case len(r.Losses) == 0:
		fmt.Fprintln(table, "The store is damaged, but no data is lost. A broker will start on it as usual.")
	default:
		fmt.Fprintln(table, "The store is damaged. A broker will start on it with all the rest, which 'limpet store export' prints.")
	}
	return table.Flush()
}

// PrintDamage writes a line for each finding.
func PrintDamage(to io.Writer, prefix string, damage store.Damage) {
	for _, loss := range damage.Losses {
		fmt.Fprintf(to, "%s%s\n", prefix, loss)
	}
	for _, flaw := range damage.Harmless {
		fmt.Fprintf(to, "%s%s, which costs no data\n", prefix, flaw)
	}
}
