package mosquittodb

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Report is what an import took, and what it left.
type Report struct {
	Retained, Sessions, Subscriptions int64
	// Messages are those of sessions, and Backlogs those of bridges, by name.
	Messages int64
	Backlogs map[string]int64
	// Orphans names the bridges in Backlogs that the config lacks.
	Orphans []string
	Left    map[Leftover]int64
	// Unclean says that Mosquitto had not been stopped when it saved the file.
	Unclean bool
}

// A Leftover is a kind of record, and why it was not taken.
type Leftover struct{ What, Why string }

const (
	alreadyThere = "Limpet has its own already"
	sessionLeft  = "for sessions that were left"
)

// leave counts nothing without a reason.
func (r *Report) leave(what, why string) {
	if why != "" {
		r.Left[Leftover{what, why}]++
	}
}

func (r *Report) String() string {
	var out strings.Builder
	line := func(n int64, what, rest string) {
		if n != 1 {
			what += "s"
		}
		fmt.Fprintf(&out, "%9d %s%s\n", n, what, rest)
	}
	out.WriteString("Taken:\n")
	line(r.Retained, "retained value", "")
	line(r.Sessions, "session", "")
	line(r.Subscriptions, "subscription", "")
	line(r.Messages, "queued message", "")
	for _, name := range slices.Sorted(maps.Keys(r.Backlogs)) {
		rest := " for the bridge " + name
		if slices.Contains(r.Orphans, name) {
			rest += ", which the config lacks; add a [[bridge]] of that name to send them"
		}
		line(r.Backlogs[name], "message", rest)
	}
	if len(r.Left) > 0 {
		out.WriteString("Left:\n")
	}
	inOrder := func(a, b Leftover) int { return cmp.Or(cmp.Compare(b.What, a.What), cmp.Compare(a.Why, b.Why)) }
	for _, left := range slices.SortedFunc(maps.Keys(r.Left), inOrder) {
		line(r.Left[left], left.What, ": "+left.Why)
	}
	if r.Unclean {
		out.WriteString("Mosquitto was still running when it saved this file, so what came after that is not in it.\n")
	}
	return out.String()
}
