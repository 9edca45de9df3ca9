package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
			b.stop("")
			m.broker.SetStatus(b.board.name, nil)
			changes = append(changes, fmt.Sprintf("bridge %s removed; its spool goes on collecting until it expires or is removed", b.plan.Name))
		}
	}
	m.bridges = running
	m.abandonOrphans()
	return changes
}

// start runs a plan, in place of old if that is not nil.
func (m *Manager) start(p *plan, old *bridge) (b *bridge, err error) {
	b = &bridge{plan: p}
	if old != nil {
		if old.plan.StateTopic == p.StateTopic {
			old.stop("0")
		} else {
			old.stop("")
		}
		b.board, b.meter = old.board, old.meter
	}
	if b.spool, err = openSpool(context.Background(), m.broker, p); err != nil {
		return nil, err
	}
	if old == nil {
		b.board, b.meter = newBoard(m.broker, m.log, p.Name), newMeter(b.spool.memo.used())
	}
	b.board.setConnecting(p.endpoints[0].String())
	b.publishState("0")
	life, cancel := context.WithCancel(context.Background())
	b.cancel = cancel
	b.running.Go(func() { newUplink(b, m.dial).run(life) })
	b.running.Go(func() { b.report(life) })
	return b, nil
}

// stop ends a bridge's goroutines, and leaves state on its state topic. Its
// spool stays in the broker, still subscribed.
func (b *bridge) stop(state string) {
	b.cancel()
	b.running.Wait()
	b.board.clearWarnings()
	b.publishState(state)
	if b.plan.MaxBytesPerDay > 0 {
		b.noteUsed(1)
	}
	b.spool.close()
}

// abandonOrphans deals with the spools that have no bridge. They are left to
// collect, as the edit may be a slip.
func (m *Manager) abandonOrphans() {
	// These fail only once the broker has stopped.
	ids, _ := m.broker.SessionIDs(context.Background(), sessionPrefix)
	ids = slices.DeleteFunc(ids, func(id string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(id, sessionPrefix), "/")
		return m.find(name) != nil
	})
	for _, id := range ids {
		if m.broker.Abandon(context.Background(), id) == nil && !slices.Contains(m.orphans, id) {
			m.log.Warn("a spool has no bridge; restore the bridge, or discard the spool with limpet sessions remove", "session", id)
		}
	}
	m.orphans = ids
}
