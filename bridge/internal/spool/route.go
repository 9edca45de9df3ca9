package spool

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// A Route is a rule as seen from the side that its messages come from.
// Outbound routes are stored with the spool, as JSON.
type Route struct {
	Filter string `json:"filter"`
	Strip  string `json:"strip,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	Topic  string `json:"topic,omitempty"` // replaces the whole topic

	QoS      byte          `json:"qos,omitempty"`
	Upgrade  bool          `json:"upgrade,omitempty"`
	Retain   *bool         `json:"retain,omitempty"`
	Priority int           `json:"priority,omitempty"`
	TTL      time.Duration `json:"ttl,omitempty"`

	Stamp       string        `json:"stamp,omitempty"`
	Summary     time.Duration `json:"summary,omitempty"`
	Batch       time.Duration `json:"batch,omitempty"`
	BatchTopic  string        `json:"batch_topic,omitempty"`
	Compression string        `json:"compression,omitempty"`
	Telemetry   bool          `json:"telemetry,omitempty"` // in ThingsBoard's format
	Unbatch     bool          `json:"-"`
}

// Rename gives a matching topic, or the route's filter, its name on the other side.
func (r *Route) Rename(name string) string {
	if r.Topic != "" {
		return r.Topic
	}
	if rest, ok := strings.CutPrefix(name, r.Strip); ok {
		return cmp.Or(r.Prefix+rest, name)
	}
	// "a/#" also matches its parent "a", which becomes the other side's parent.
	return cmp.Or(strings.TrimSuffix(r.Prefix, "/"), name)
}

// Retains returns the retain flag for the other side.
func (r *Route) Retains(published bool) bool {
	if r.Retain != nil {
		return *r.Retain
	}
	return published
}

// Routes is a list in which the first match wins.
type Routes []Route

// Match returns the route for a topic, or nil.
func (rs Routes) Match(name string) *Route {
	for i := range rs {
		if topic.Match(rs[i].Filter, name) {
			return &rs[i]
		}
	}
	return nil
}

// Cover returns the first route that takes all that filter matches, or nil.
func (rs Routes) Cover(filter string) *Route {
	if i := slices.IndexFunc(rs, func(r Route) bool { return topic.Covers(r.Filter, filter) }); i >= 0 {
		return &rs[i]
	}
	return nil
}

// Reach reports whether any of the routes can deliver to filter.
func (rs Routes) Reach(filter string) bool {
	return slices.ContainsFunc(rs, func(r Route) bool {
		return topic.Overlap(cmp.Or(r.BatchTopic, r.Rename(r.Filter)), filter)
	})
}

// The values of the Retain Handling option.
const (
	RetainedIfNew = 1
	retainedNever = 2
)

// subscriptions returns what the lane of one priority subscribes to, and leaves
// to higher lanes. The routes are sorted by falling priority.
func (rs Routes) subscriptions(priority int) []edge.Subscription {
	var subs []edge.Subscription
	for i, r := range rs {
		if r.Priority != priority || rs[:i].Cover(r.Filter) != nil {
			continue
		}
		subs = addSubscription(subs, edge.Subscription{
			Filter: r.Filter, QoS: r.QoS, Upgrade: r.Upgrade,
			NoLocal: true, RetainAsPublished: true, RetainHandling: RetainedIfNew,
		})
		for _, higher := range rs[:i] {
			if higher.Priority > priority && topic.Overlap(higher.Filter, r.Filter) {
				subs = addSubscription(subs, edge.Subscription{Filter: higher.Filter, ID: edge.Exclude, RetainHandling: retainedNever})
			}
		}
	}
	return subs
}

// addSubscription appends sub unless its filter is taken.
func addSubscription(subs []edge.Subscription, sub edge.Subscription) []edge.Subscription {
	if slices.ContainsFunc(subs, func(s edge.Subscription) bool { return s.Filter == sub.Filter }) {
		return subs
	}
	return append(subs, sub)
}
