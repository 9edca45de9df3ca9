package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
)

// A Change is a set of bridges that is ready to replace the running one.
type Change struct {
	manager *Manager
	plans   []*plan
	settled bool
}

// Prepare checks the settings and reads the files that they name, and disturbs
// nothing. A file that cannot be used is no error: its bridge spools, and is
// down until the file is mended.
func (m *Manager) Prepare(ctx context.Context, settings []Settings) (*Change, error) {
	c := &Change{manager: m}
	problems := []error{ctx.Err()}
	for _, s := range settings {
		p, err := compile(s)
		if c.has(s.Name) {
			err = fmt.Errorf("two bridges are named %q; give each its own name", s.Name)
		}
		c.plans = append(c.plans, p)
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	slices.SortFunc(c.plans, func(a, b *plan) int { return strings.Compare(a.Name, b.Name) })
	return c, nil
}

func (c *Change) has(name string) bool {
	return slices.ContainsFunc(c.plans, func(p *plan) bool { return p.Name == name })
}

// Abort gives the change up, unless it has been committed.
func (c *Change) Abort() { c.settled = true }

// Commit makes the change, and describes it. A bridge is left alone unless its
// settings or its files differ. Commit returns once the spools are subscribed,
// and does not wait for the network.
func (c *Change) Commit() (changes []string) {
	m := c.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.settled || m.closed {
		return nil
	}
	c.settled = true
	var running []*bridge
	for _, p := range c.plans {
		old := m.find(p.Name)
		if old != nil && !p.supersedes(old.plan) {
			running = append(running, old)
			continue
		}
		b, err := m.start(p, old)
		if err != nil { // the broker has stopped
			m.log.Error("cannot start a bridge", "bridge", p.Name, "cause", err)
			continue
		}
		running = append(running, b)
		verb := "added"
		if old != nil {
			verb = "changed"
		}
		changes = append(changes, fmt.Sprintf("bridge %s %s", p.Name, verb))
	}
	for _, b := range m.bridges {
		if !c.has(b.plan.Name) {
			b.stop(false)
			m.broker.SetStatus(b.tracker.name, nil)
			changes = append(changes, fmt.Sprintf("bridge %s removed; its spool goes on collecting until it expires or is removed", b.plan.Name))
		}
	}
	m.bridges = running
	m.abandonOrphans()
	return changes
}

// start runs a plan, in place of old if that is not nil.
func (m *Manager) start(p *plan, old *bridge) (b *bridge, err error) {
	b = &bridge{plan: p, deadLettersLeft: make(chan struct{}, 1)}
	if len(p.ControlTopics) > 0 {
		b.controller = m.controller
	}
	if old != nil {
		old.stop(old.plan.StateTopic == p.StateTopic)
		b.tracker = old.tracker
	}
	if b.spool, err = spool.Open(context.Background(), m.broker, p.Spool(), p.MaxDeadLetterBytes, p.out); err != nil {
		return nil, err
	}
	if old == nil {
		b.tracker = newTracker(m.broker, m.log, p.Name, b.spool.State())
	}
	b.tracker.setConnecting(p.endpoints)
	b.publishState("0")
	life, cancel := context.WithCancel(context.Background())
	b.cancel = cancel
	b.running.Go(func() { newUplink(b, m.Dial).run(life) })
	b.running.Go(func() { b.report(life) })
	return b, nil
}

// stop ends a bridge's goroutines, and sets its state topic to 0 or clears it. Its
// spool stays in the broker, still subscribed.
func (b *bridge) stop(keepState bool) {
	b.cancel()
	b.running.Wait()
	b.tracker.clearWarnings()
	b.publishState(map[bool]string{true: "0"}[keepState])
	b.tracker.setConnecting(b.plan.endpoints)
	b.save()
	b.spool.Close()
}

// abandonOrphans deals with the spools that have no bridge. They are left to
// collect, as the edit may be a slip.
func (m *Manager) abandonOrphans() {
	// These fail only once the broker has stopped.
	ids, _ := m.broker.SessionIDs(context.Background(), spool.SessionPrefix)
	ids = slices.DeleteFunc(ids, func(id string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(id, spool.SessionPrefix), "/")
		return m.find(name) != nil
	})
	for _, id := range ids {
		if m.broker.Abandon(context.Background(), id) == nil && !slices.Contains(m.orphans, id) {
			m.log.Warn("a spool has no bridge; restore the bridge, or discard the spool with limpet sessions remove", "session", id)
		}
	}
	m.orphans = ids
}
