package bridge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// A route is a rule as seen from the side that its messages come from.
// Outbound routes are stored with the spool, as JSON.
type route struct {
	Filter string `json:"filter"`
	Strip  string `json:"strip,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	Topic  string `json:"topic,omitempty"` // replaces the whole topic

	QoS      byte          `json:"qos,omitempty"`
	Upgrade  bool          `json:"upgrade,omitempty"`
	Retain   *bool         `json:"retain,omitempty"`
	Priority int           `json:"priority,omitempty"`
	TTL      time.Duration `json:"ttl,omitempty"`
}

func outRoute(r Rule, p *preset) route {
	out := route{
		Filter: r.LocalPrefix + r.Filter, Strip: r.LocalPrefix, Prefix: r.RemotePrefix, Topic: r.RemoteTopic,
		QoS: byte(r.QoS), Upgrade: r.QoS > 0 && (r.QueueQoS0 == nil || *r.QueueQoS0),
		Retain: r.Retain, Priority: r.Priority, TTL: r.TTL,
	}
	if api, _, ok := strings.Cut(p.defaultTopic, "/"); ok && r.RemotePrefix == "" && !strings.HasPrefix(r.Filter, api+"/") {
		out.Topic = cmp.Or(out.Topic, p.defaultTopic)
	}
	return out
}

func inRoute(r Rule) route {
	return route{
		Filter: r.RemotePrefix + r.Filter, Strip: r.RemotePrefix, Prefix: r.LocalPrefix,
		QoS: byte(r.QoS), Retain: r.Retain, TTL: r.TTL,
	}
}

// rename gives a matching topic, or the route's filter, its name on the other side.
func (r *route) rename(name string) string {
	if r.Topic != "" {
		return r.Topic
	}
	if rest, ok := strings.CutPrefix(name, r.Strip); ok {
		return cmp.Or(r.Prefix+rest, name)
	}
	// "a/#" also matches its parent "a", which becomes the other side's parent.
	return cmp.Or(strings.TrimSuffix(r.Prefix, "/"), name)
}

func (r *route) retains(published bool) bool {
	if r.Retain != nil {
		return *r.Retain
	}
	return published
}

// routes is a list in which the first match wins.
type routes []route

func (rs routes) match(name string) *route {
	for i := range rs {
		if topic.Match(rs[i].Filter, name) {
			return &rs[i]
		}
	}
	return nil
}

// reach reports whether any of the routes can deliver to filter.
func (rs routes) reach(filter string) bool {
	return slices.ContainsFunc(rs, func(r route) bool { return topic.Overlap(r.rename(r.Filter), filter) })
}

// outrankedID marks a subscription that exists only to tell, when a message
// comes up for sending, that a lane of higher priority also got it. The rules
// cannot tell that, as they may have changed since the message was queued.
const outrankedID = 1

// The values of the Retain Handling option.
const (
	retainedIfNew = 1
	retainedNever = 2
)

// subscriptions returns what the lane of one priority subscribes to. The
// routes are sorted by falling priority.
func (rs routes) subscriptions(priority int) []edge.Subscription {
	var subs []edge.Subscription
	for i, r := range rs {
		covered := slices.ContainsFunc(rs[:i], func(earlier route) bool { return topic.Covers(earlier.Filter, r.Filter) })
		if r.Priority != priority || covered {
			continue
		}
		subs = addSubscription(subs, edge.Subscription{
			Filter: r.Filter, QoS: r.QoS, Upgrade: r.Upgrade,
			NoLocal: true, RetainAsPublished: true, RetainHandling: retainedIfNew,
		})
		for _, higher := range rs[:i] {
			if higher.Priority > priority && topic.Overlap(higher.Filter, r.Filter) {
				subs = addSubscription(subs, edge.Subscription{
					Filter: intersect(higher.Filter, r.Filter), ID: outrankedID,
					NoLocal: true, RetainHandling: retainedNever,
				})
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

// intersect returns the filter that matches what two overlapping filters both match.
func intersect(a, b string) string {
	as, bs := strings.Split(a, "/"), strings.Split(b, "/")
	var both []string
	for ; len(as) > 0 && len(bs) > 0; as, bs = as[1:], bs[1:] {
		switch {
		case as[0] == "#":
			return strings.Join(append(both, bs...), "/")
		case bs[0] == "#":
			return strings.Join(append(both, as...), "/")
		case as[0] == "+":
			both = append(both, bs[0])
		default:
			both = append(both, as[0])
		}
	}
	return strings.Join(both, "/")
}
