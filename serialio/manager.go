// Package serialio makes serial sensors and Modbus RTU devices publishers on a
// broker. Each port is an in-process client with a goroutine that finds its
// device, reads it, and opens it again when it fails.
//
// The parts are under internal: tty finds and opens devices, format and modbus
// turn bytes into readings, and reading turns those into messages.
package serialio

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// Manager runs a broker's serial ports. Its methods are safe for concurrent use.
type Manager struct {
	broker *edge.Broker
	log    *slog.Logger
	finder *tty.Finder

	// changing is held throughout Apply and Close; mu only guards the list, so
	// that Status does not wait for them.
	changing sync.Mutex
	closed   bool
	mu       sync.Mutex
	ports    []*port
}

// NewManager returns a Manager with no ports.
func NewManager(b *edge.Broker, log *slog.Logger) *Manager {
	return &Manager{broker: b, log: log, finder: tty.NewFinder(tty.Host)}
}

// Apply makes all the set of ports, and describes what it changed. Invalid
// settings change nothing. A port stays open unless its device or line settings
// differ, because opening resets many boards. Apply does not wait for devices:
// one that cannot be opened shows in Status.
func (m *Manager) Apply(ctx context.Context, all []Settings) (changes []string, err error) {
	plans, err := compileAll(all)
	if err != nil {
		return nil, err
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	if m.closed {
		return nil, edge.ErrClosed
	}
	old := m.list()
	removed := slices.DeleteFunc(slices.Clone(old), func(p *port) bool {
		return slices.ContainsFunc(plans, func(next *plan) bool { return next.Name == p.name })
	})
	stopAll(removed)
	for _, p := range removed {
		changes = append(changes, "serial "+p.name+" removed")
	}

	var ports, added []*port
	for _, next := range plans {
		i := slices.IndexFunc(old, func(p *port) bool { return p.name == next.Name })
		var failure error
		if i >= 0 {
			ports = append(ports, old[i])
			changes, failure = m.update(ctx, old[i], next, changes)
		} else {
			var p *port
			if p, failure = m.newPort(ctx, next); failure == nil {
				ports, added = append(ports, p), append(added, p)
				changes = append(changes, "serial "+p.name+" added")
			}
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("serial %s: %w", next.Name, failure))
		}
	}
	// They start only when all have made their claims, so that none takes another's device.
	for _, p := range added {
		p.start()
	}
	m.setList(ports)
	return changes, err
}

func (m *Manager) update(ctx context.Context, p *port, next *plan, changes []string) ([]string, error) {
	current := p.latest.Load()
	if reflect.DeepEqual(current.Settings, next.Settings) {
		return changes, nil
	}
	if err := p.client.SetSubscriptions(ctx, next.subscriptions()); err != nil {
		return changes, err
	}
	if next.seeker = current.seeker; next.selector != current.selector {
		current.seeker.Withdraw()
		next.seeker = m.finder.Seek(next.Name, next.selector)
	}
	p.replace(next)
	if next.sameLink(current) {
		return append(changes, "serial "+p.name+" changed"), nil
	}
	return append(changes, "serial "+p.name+" changed and reopened"), nil
}

// Status describes the ports, in the order of their settings.
func (m *Manager) Status() []Status {
	ports := m.list()
	all := make([]Status, len(ports))
	for i, p := range ports {
		all[i] = p.monitor.snapshot()
	}
	return all
}

// Close marks every port offline, hands the broker what was read, and closes
// the devices. The broker must still be running.
func (m *Manager) Close() {
	m.changing.Lock()
	defer m.changing.Unlock()
	stopAll(m.list())
	m.setList(nil)
	m.closed = true
}

func (m *Manager) list() []*port {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ports
}

func (m *Manager) setList(ports []*port) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ports = ports
}

func stopAll(ports []*port) {
	var stopping sync.WaitGroup
	for _, p := range ports {
		stopping.Go(p.stop)
	}
	stopping.Wait()
}
