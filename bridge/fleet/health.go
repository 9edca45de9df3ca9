package fleet

import (
	"reflect"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/printable"
)

// The bounds that keep a Health small, however much is wrong.
const (
	listedMax    = 8
	textBytesMax = 240
)

func clip(text string) string { return printable.Prefix(text, textBytesMax) }

// Health is how a site is, as TOPIC/health retains it.
type Health struct {
	NodeID        string    `json:"node_id"`
	Time          time.Time `json:"time"`
	Version       string    `json:"version"`
	UptimeSeconds int64     `json:"uptime_seconds"`
	// Presence is nil if TOPIC/status says "online" while the gateway is there.
	Presence *Presence `json:"presence,omitempty"`

	Config Config `json:"config"`
	// Push is the latest that was accepted, and Rejected the latest order that was not.
	Push     *Result `json:"push,omitempty"`
	Rejected *Result `json:"rejected,omitempty"`

	Alarms     []edge.Alarm `json:"alarms"`
	MoreAlarms int          `json:"more_alarms,omitempty"`
	Sources    Parts        `json:"sources"`
	Bridges    Parts        `json:"bridges"`

	Backlog        Backlog `json:"backlog"`
	Disk           Disk    `json:"disk"`
	BytesThisMonth int64   `json:"bytes_this_month"`
	// Dropped counts the messages lost in the gateway's life, by reason.
	Dropped map[string]uint64 `json:"dropped,omitempty"`
	Events  []Event           `json:"events,omitempty"`
}

// Presence is the retained topic that has the bridge's will.
type Presence struct {
	Topic  string `json:"topic"`
	Online string `json:"online"`
}

// Config says which one is in force.
type Config struct {
	// Source is "local", "pushed" or "last-good".
	Source string `json:"source"`
	Serial int64  `json:"serial,omitempty"`
	// Digest is the same on gateways that run the same TOML.
	Digest string `json:"digest"`
	// Held names the limits that wait for older messages to leave.
	Held []string `json:"held,omitempty"`
}

// Parts counts the sources of readings or the bridges, and names the troubled.
type Parts struct {
	Total    int    `json:"total"`
	Working  int    `json:"working"`
	Troubled []Part `json:"troubled,omitempty"`
}

// Part is one that does not work as it should.
type Part struct {
	Name  string `json:"name"`
	State string `json:"state"`
	Cause string `json:"cause,omitempty"`
}

// Add counts a part.
func (p *Parts) Add(part Part, working bool) {
	p.Total++
	if working {
		p.Working++
	} else if len(p.Troubled) < listedMax {
		p.Troubled = append(p.Troubled, Part{clip(part.Name), part.State, clip(part.Cause)})
	}
}

func (p *Parts) resembles(old Parts) bool {
	sameState := func(a, b Part) bool { return a.Name == b.Name && a.State == b.State }
	return p.Total == old.Total && p.Working == old.Working && slices.EqualFunc(p.Troubled, old.Troubled, sameState)
}

func (p *Parts) causeOf(name string) string {
	if i := slices.IndexFunc(p.Troubled, func(part Part) bool { return part.Name == name }); i >= 0 {
		return p.Troubled[i].Cause
	}
	return ""
}

// Backlog is all queues together.
type Backlog struct {
	Messages         int64 `json:"messages"`
	Bytes            int64 `json:"bytes"`
	OldestAgeSeconds int64 `json:"oldest_age_seconds"`
	DeadLetters      int64 `json:"dead_letters,omitempty"`
}

// Disk is the store's room.
type Disk struct {
	UsedBytes int64 `json:"used_bytes"`
	MaxBytes  int64 `json:"max_bytes"`
	FreeBytes int64 `json:"free_bytes"`
}

// resembles compares states and names. Figures and wording do not count as a change.
func (h *Health) resembles(old *Health) bool {
	sameName := func(a, b edge.Alarm) bool { return a.Name == b.Name }
	overdue := int64(heartbeat.Seconds())
	return h.Version == old.Version &&
		reflect.DeepEqual(h.Config, old.Config) &&
		reflect.DeepEqual(h.Rejected, old.Rejected) &&
		slices.Equal(h.Events, old.Events) &&
		slices.EqualFunc(h.Alarms, old.Alarms, sameName) && h.MoreAlarms == old.MoreAlarms &&
		h.Sources.resembles(old.Sources) && h.Bridges.resembles(old.Bridges) &&
		(h.Backlog.DeadLetters > 0) == (old.Backlog.DeadLetters > 0) &&
		(h.Backlog.OldestAgeSeconds > overdue) == (old.Backlog.OldestAgeSeconds > overdue)
}
