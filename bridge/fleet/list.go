package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/topic"
)

// retainedQuiet is the pause that ends the retained messages, which MQTT does not mark.
const retainedQuiet = time.Second

// Gateway is what the upstream knows of one.
type Gateway struct {
	NodeID string `json:"node_id"`
	Online bool   `json:"online"`
	// Troubles is empty if all is well.
	Troubles []string `json:"troubles"`
	// Health is the latest, or nil if it has never reported.
	Health *Health `json:"health"`
}

// List returns the named gateways or, if there are no names, all that have
// reported. Those that are gone come first, then the troubled.
func (o *Operator) List(ctx context.Context, nodes []string) ([]Gateway, error) {
	if err := o.watch(ctx, nodes); err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		nodes = slices.Collect(maps.Keys(o.healths))
	}
	all := make([]Gateway, len(nodes))
	for i, node := range nodes {
		all[i] = o.gateway(node)
	}
	rank := func(g Gateway) int {
		if !g.Online {
			return -2
		}
		return -min(len(g.Troubles), 1)
	}
	slices.SortFunc(all, func(a, b Gateway) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.NodeID, b.NodeID)) })
	return all, nil
}

// watch subscribes to what the gateways report, and waits for what is retained.
func (o *Operator) watch(ctx context.Context, nodes []string) error {
	var filters []string
	for _, node := range nodes {
		own := topicOf(o.template, node)
		if node == "" || topic.CheckName(own) != nil {
			return fmt.Errorf("%q is no node id", node)
		}
		filters = append(filters, own+healthLeaf, own+statusLeaf)
	}
	if len(nodes) == 0 {
		all := topicOf(o.template, "+")
		if topic.CheckFilter(all) != nil {
			return errors.New("{node_id} shares a level of the topic, so no wildcard finds the gateways; name them")
		}
		filters = []string{all + healthLeaf, all + statusLeaf}
	}
	if err := o.collect(ctx, filters); err != nil {
		return err
	}
	filters = nil
	for _, h := range o.healths {
		if h.Presence != nil && topic.CheckName(h.Presence.Topic) == nil {
			filters = append(filters, h.Presence.Topic)
		}
	}
	return o.collect(ctx, filters)
}

func (o *Operator) collect(ctx context.Context, filters []string) error {
	for _, filter := range filters {
		if err := o.subscribe(ctx, filter); err != nil {
			return err
		}
	}
	complete := func() bool {
		return !slices.ContainsFunc(filters, func(filter string) bool { return !o.watched[filter] })
	}
	for o.heard = time.Now(); time.Since(o.heard) < retainedQuiet; {
		pause, cancel := context.WithDeadline(ctx, o.heard.Add(retainedQuiet))
		err := o.await(pause, complete)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return nil
}

func (o *Operator) gateway(node string) Gateway {
	h := o.healths[node]
	if h == nil {
		return Gateway{NodeID: node, Troubles: []string{"has never reported"}}
	}
	presence := cmp.Or(h.Presence, &Presence{Topic: topicOf(o.template, node) + statusLeaf, Online: online})
	g := Gateway{NodeID: node, Online: o.presence[presence.Topic] == presence.Online, Troubles: []string{}, Health: h}
	if !g.Online {
		g.Troubles = append(g.Troubles, "is gone")
	} else if time.Since(h.Time) > 2*heartbeat { // A broker that fails takes the wills with it.
		g.Troubles = append(g.Troubles, "is silent, or its clock is wrong")
	}
	g.Troubles = append(g.Troubles, h.troubles()...)
	return g
}

func (h *Health) troubles() (troubles []string) {
	if p := h.Push; p != nil && (p.Verdict == Refused || p.Verdict == RolledBack) {
		troubles = append(troubles, fmt.Sprintf("push %s: %s", p.Verdict, p.Reason))
	}
	for _, alarm := range h.Alarms {
		troubles = append(troubles, "alarm "+alarm.Name)
	}
	for _, source := range h.Sources.Troubled {
		troubles = append(troubles, fmt.Sprintf("source %s is %s", source.Name, source.State))
	}
	for _, b := range h.Bridges.Troubled {
		troubles = append(troubles, fmt.Sprintf("bridge %s is %s", b.Name, b.State))
	}
	if h.Backlog.DeadLetters > 0 {
		troubles = append(troubles, fmt.Sprintf("dead letters: %d", h.Backlog.DeadLetters))
	}
	return troubles
}
