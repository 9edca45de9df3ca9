package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
)

// A Change is a set of bridges that is ready to replace the running one.
type Change struct {
	manager *Manager
	plans   map[string]*plan // by name; nil once committed or aborted
}

// Prepare checks the settings and reads the files that they name, and disturbs
// nothing. A file that cannot be used is no error: its bridge spools, and is
// down until the file is mended.
func (m *Manager) Prepare(ctx context.Context, settings []Settings) (*Change, error) {
	c := &Change{m, map[string]*plan{}}
	problems := []error{ctx.Err()}
	for _, s := range settings {
		p, err := compile(s)
		if c.plans[s.Name] != nil {
			err = fmt.Errorf("two bridges are named %q; give each its own name", s.Name)
		}
		c.plans[s.Name] = p
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return c, nil
}

// Abort gives the change up, unless it has been committed.
func (c *Change) Abort() { c.plans = nil }

// Commit makes the change, and describes it. A bridge is left alone unless its
// settings or its files differ. Commit returns once the spools are subscribed,
// and does not wait for the network.
func (c *Change) Commit() (changes []string) {
	m := c.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	defer c.Abort()
	if c.plans == nil || m.bridges == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.plans)) {
		p, old, verb := c.plans[name], m.bridges[name], "changed"
		if old == nil {
			verb = "added"
		} else if !p.supersedes(old.plan) {
			continue
		}
		if err := m.start(p, old); err != nil { // the broker has stopped
			m.log.Error("cannot start a bridge", "bridge", name, "cause", err)
			continue
		}
		changes = append(changes, fmt.Sprintf("bridge %s %s", name, verb))
	}
	for _, name := range slices.Sorted(maps.Keys(m.bridges)) {
		if b := m.bridges[name]; c.plans[name] == nil {
			b.stop("")
			delete(m.bridges, name)
			m.broker.SetStatus(b.tracker.name, nil)
			changes = append(changes, fmt.Sprintf("bridge %s removed; its spool goes on collecting until it expires or is removed", name))
		}
	}
	m.abandonOrphans()
	return changes
}

// start runs a plan, in place of old if that is not nil.
func (m *Manager) start(p *plan, old *bridge) (err error) {
	b := &bridge{plan: p, deadLettersLeft: make(chan struct{}, 1)}
	if len(p.ControlTopics) > 0 {
		b.controller = m.controller
	}
	if old != nil {
		old.stop(p.StateTopic)
		delete(m.bridges, p.Name)
		b.tracker = old.tracker
	}
	if b.spool, err = spool.Open(context.Background(), m.broker, p.Spool(), p.MaxDeadLetterBytes, p.out); err != nil {
		return err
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
	m.bridges[p.Name] = b
	return nil
}

// stop ends a bridge's goroutines. Its state topic is set to 0 if it is the one to
// be kept, and otherwise cleared. Its spool stays in the broker, still subscribed.
func (b *bridge) stop(keptStateTopic string) {
	b.cancel()
	b.running.Wait()
	b.tracker.clearWarnings()
	b.publishState(map[bool]string{true: "0"}[b.plan.StateTopic == keptStateTopic])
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
		return m.bridges[name] != nil
	})
	for _, id := range ids {
		if m.broker.Abandon(context.Background(), id) == nil && !slices.Contains(m.orphans, id) {
			m.log.Warn("a spool has no bridge; restore the bridge, or discard the spool with limpet sessions remove", "session", id)
		}
	}
	m.orphans = ids
}
