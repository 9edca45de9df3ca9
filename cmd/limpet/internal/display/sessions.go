package display

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/ops"
	"github.com/limpet-mqtt/limpet/edge/stats"
)

// prunedNamesShown keeps a preview on one screen.
const prunedNamesShown = 20

// Sessions prints a line for each session.
func Sessions(out io.Writer, sessions []ops.SessionInfo) {
	t := newTable(out, "CLIENT ID", "TYPE", "STATE", "FOR", "QUEUED", "SIZE", "OLDEST", "SUBS", "DROPPED", "USER", "ADDRESS")
	defer t.end()
	for i := range sessions {
		s, since := &sessions[i], ""
		if at := cmp.Or(s.DisconnectedAt, s.ConnectedAt); !at.IsZero() && !s.Paused {
			since = elapsed(at)
		}
		t.row(Name(s.ClientID), s.Type.String(), state(s), since, number(s.QueuedMessages), size(s.QueuedBytes),
			age(s.OldestAgeSeconds), number(s.SubscriptionCount), number(s.Dropped.Total()), s.User, s.Address)
	}
}

func state(s *ops.SessionInfo) string {
	switch {
	case s.Paused:
		return "paused"
	case s.Connected:
		return "connected"
	default:
		return "offline"
	}
}

// Activity prints sessions with their rates since an earlier list.
func Activity(out io.Writer, sessions, earlier []ops.SessionInfo, between time.Duration) {
	before := make(map[string]*ops.SessionInfo, len(earlier))
	for i := range earlier {
		before[earlier[i].ClientID] = &earlier[i]
	}
	rate := func(now, then stats.Counts) string {
		return rounded(float64(now.Total-min(now.Total, then.Total)) / between.Seconds())
	}
	t := newTable(out, "STATE", "IN/S", "OUT/S", "QUEUED", "SIZE", "OLDEST", "DROPPED", "CLIENT ID")
	defer t.end()
	for i := range sessions {
		s, received, sent := &sessions[i], "", ""
		if old := before[s.ClientID]; old != nil {
			received, sent = rate(s.Received, old.Received), rate(s.Sent, old.Sent)
		}
		t.row(state(s), received, sent, number(s.QueuedMessages), size(s.QueuedBytes), age(s.OldestAgeSeconds), number(s.Dropped.Total()), Name(s.ClientID))
	}
}

// Session prints all about one session.
func Session(out io.Writer, detail *ops.SessionDetail) {
	s, t := &detail.Session, newTable(out)
	t.row("Client id", Name(s.ClientID))
	t.row("Node id", s.NodeID)
	t.row("Type", s.Type.String())
	t.row("State", state(s))
	t.row("Address", s.Address)
	t.row("Credential", credential(s))
	t.row("MQTT version", s.MQTTVersion)
	t.row("Connected at", moment(s.ConnectedAt))
	t.row("Disconnected at", moment(s.DisconnectedAt))
	t.row("Keep-alive", cmp.Or(age(float64(s.KeepAliveSeconds)), "none"))
	t.row("Clean start", yesNo(s.CleanStart))
	t.row("Survives a restart", yesNo(s.Persistent))
	t.row("Expiry interval", expiry(s))
	t.row("Ends at", moment(s.EndsAt))
	t.row("Will topic", s.WillTopic)
	t.row("Queue", queue(s.QueuedMessages, s.QueuedBytes, int64(s.Inflight), s.OldestAgeSeconds))
	if s.MaxQueuedBytes > 0 {
		t.row("Queue limit", size(s.MaxQueuedBytes))
	}
	t.row("Received from it", counts(s.Received))
	t.row("Sent to it", counts(s.Sent))
	t.row("Dropped", drops(s.Dropped))
	t.end()
	fmt.Fprintln(out)
	subscriptions(out, detail.Subscriptions)
}

func credential(s *ops.SessionInfo) string {
	if s.User == "" {
		return s.Credential
	}
	if s.Credential == edge.Anonymous.String() {
		return "anonymous, claims to be " + Name(s.User)
	}
	return s.Credential + " of " + Name(s.User)
}

func expiry(s *ops.SessionInfo) string {
	switch {
	case s.MaxExpirySeconds > 0:
		return span(float64(s.MaxExpirySeconds)) + ", by sessions.max_expiry"
	case s.ExpirySeconds == nil:
		return "never"
	case *s.ExpirySeconds == 0:
		return "0s: it ends with its connection"
	default:
		return span(float64(*s.ExpirySeconds))
	}
}

func counts(c stats.Counts) string {
	return fmt.Sprintf("%d (QoS 0: %d, QoS 1: %d, QoS 2: %d)", c.Total, c.QoS0, c.QoS1, c.QoS2)
}

func subscriptions(out io.Writer, subs []ops.Subscription) {
	if len(subs) == 0 {
		fmt.Fprintln(out, "No subscriptions.")
		return
	}
	t := newTable(out, "QOS", "NO LOCAL", "RETAIN AS PUBLISHED", "RETAIN HANDLING", "IDENTIFIER", "FILTER")
	defer t.end()
	for _, sub := range subs {
		identifier := ""
		if sub.Identifier != 0 {
			identifier = number(int64(sub.Identifier))
		}
		t.row(number(int(sub.QoS)), yesNo(sub.NoLocal), yesNo(sub.RetainAsPublished), number(int(sub.RetainHandling)), identifier, Name(sub.Filter))
	}
}

// Pruned prints what a prune removed, or would, after a verb that says which.
func Pruned(out io.Writer, verb string, p *ops.Pruned) {
	if p.Count == 0 {
		fmt.Fprintln(out, "No session has been offline for that long.")
		return
	}
	fmt.Fprintf(out, "%s %s with %s (%s):\n", verb, Count(p.Count, "session"), Count(p.QueuedMessages, "queued message"), size(p.QueuedBytes))
	shown := p.ClientIDs[:min(len(p.ClientIDs), prunedNamesShown)]
	for _, id := range shown {
		fmt.Fprintln(out, " ", Clip(Name(id), cellMax))
	}
	if more := p.Count - len(shown); more > 0 {
		fmt.Fprintf(out, "  and %d more\n", more)
	}
	if p.SharedMessages > 0 {
		fmt.Fprintf(out, "That ends shared subscriptions, with %s.\n", Count(p.SharedMessages, "queued message"))
	}
}
