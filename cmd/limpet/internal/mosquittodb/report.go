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
	// BridgeLike names the first few other clients that subscribe as a bridge does.
	BridgeLike []string
	Left       map[Leftover]int64
	// Unused counts the messages that nothing in the file refers to.
	Unused int64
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

func (r *Report) likeABridge(clientID string) {
	const most = 10
	if len(r.BridgeLike) < most && !slices.Contains(r.BridgeLike, clientID) {
		r.BridgeLike = append(r.BridgeLike, clientID)
	}
}

func (r *Report) tookNothing() bool {
	return r.Retained+r.Sessions+r.Messages == 0 && len(r.Backlogs) == 0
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
		line(r.Backlogs[name], "message", " for the bridge "+name)
	}
	if len(r.Left) > 0 || r.Unused > 0 {
		out.WriteString("Left:\n")
	}
	inOrder := func(a, b Leftover) int { return cmp.Or(cmp.Compare(b.What, a.What), cmp.Compare(a.Why, b.Why)) }
	for _, left := range slices.SortedFunc(maps.Keys(r.Left), inOrder) {
		line(r.Left[left], left.What, ": "+left.Why)
	}
	if r.Unused > 0 {
		line(r.Unused, "message", ": in no saved queue, and not retained")
		out.WriteString("Clients with clean sessions leave such messages, and so does a cut. If this file is a copy, compare its size with the original's.\n")
	}
	if len(r.BridgeLike) > 0 {
		fmt.Fprintf(&out, "These clients subscribe as bridges do, but match no [[bridge]]: %.80q. That is right for a bridge that comes in.\n"+
			"For one that went out, the backlog will not be sent: import again into an empty data directory, with --bridge NAME=ID.\n", r.BridgeLike)
	}
	if r.Unclean {
		out.WriteString("Mosquitto was still running when it saved this file, so what came after that is not in it.\n")
	}
	return out.String()
}
