package serialio

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/limpet-mqtt/limpet/edge"
)

// A Change is a set of ports that is ready to replace the running one.
type Change struct {
	manager *Manager
	plans   []*plan
	settled bool
}

// Prepare checks the settings, and disturbs nothing. A device that cannot be opened
// is no error: that shows in Status.
func (m *Manager) Prepare(ctx context.Context, all []Settings) (*Change, error) {
	m.changing.Lock()
	defer m.changing.Unlock()
	if m.closed {
		return nil, edge.ErrClosed
	}
	plans, err := compileAll(all)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	return &Change{manager: m, plans: plans}, nil
}

// Abort gives the change up, unless it has been committed.
func (c *Change) Abort() { c.settled = true }

// Commit makes the change, and describes it. A port stays open unless its device or
// line settings differ, because opening resets many boards. Commit does not wait
// for devices.
func (c *Change) Commit() (changes []string) {
	m := c.manager
	m.changing.Lock()
	defer m.changing.Unlock()
	if c.settled || m.closed {
		return nil
	}
	c.settled = true
	old := m.list()
	removed := slices.DeleteFunc(slices.Clone(old), func(p *port) bool {
		return slices.ContainsFunc(c.plans, func(next *plan) bool { return next.Name == p.name })
	})
	stopAll(removed)
	for _, p := range removed {
		changes = append(changes, "serial "+p.name+" removed")
	}

	var ports, added []*port
	for _, next := range c.plans {
		if i := slices.IndexFunc(old, func(p *port) bool { return p.name == next.Name }); i >= 0 {
			ports, changes = append(ports, old[i]), append(changes, old[i].change(next)...)
		} else if p, err := m.newPort(next); err != nil { // The broker has stopped.
			m.log.Error("cannot start a serial port", "serial", next.Name, "cause", err)
		} else {
			ports, added = append(ports, p), append(added, p)
			changes = append(changes, "serial "+p.name+" added")
		}
	}
	// They start only when all have made their claims, so that none takes another's device.
	for _, p := range added {
		p.start()
	}
	m.setList(ports)
	return changes
}

func (p *port) change(next *plan) (changes []string) {
	current := p.latest.Load()
	if reflect.DeepEqual(current.Settings, next.Settings) {
		return nil
	}
	if next.seeker = current.seeker; next.selector != current.selector {
		current.seeker.Withdraw()
		next.seeker = p.manager.finder.Seek(next.Name, next.selector)
	}
	p.replace(next)
	if next.sameLink(current) {
		return []string{"serial " + p.name + " changed"}
	}
	return []string{"serial " + p.name + " changed and reopened"}
}
