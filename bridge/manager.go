package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

// ErrUnknown is wrapped by the error for a name that no bridge has.
var ErrUnknown = errors.New("no such bridge")

// brokerPatience bounds a question to the broker from a caller with no context.
const brokerPatience = 5 * time.Second

// A Manager runs the bridges of one broker. Its methods are safe from any
// goroutine but the broker's own.
type Manager struct {
	broker *edge.Broker
	log    *slog.Logger
	dial   dialFunc

	mu      sync.RWMutex
	bridges []*bridge // by name
	orphans []string  // the sessions that have no bridge
	closed  bool
}

// A bridge is one plan at work.
type bridge struct {
	plan  *plan
	spool *spool
	board *board
	meter *meter

	pace speedometer

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewManager returns a Manager with no bridges.
func NewManager(broker *edge.Broker, log *slog.Logger) *Manager {
	return &Manager{broker: broker, log: log, dial: dialTCP}
}

// Apply makes the running bridges match the settings, and describes what it
// changed. A bridge is left alone unless its settings or the files that they
// name have changed, and nothing changes if any settings are wrong. A bridge
// whose files cannot be used spools, and is down until they can. Apply
// returns once the spools are subscribed; it does not wait for the network.
func (m *Manager) Apply(ctx context.Context, settings []Settings) (changes []string, err error) {
	plans, err := compileAll(settings)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, edge.ErrClosed
	}
	for _, p := range plans {
		old := m.find(p.Name)
		if old != nil && !p.supersedes(old.plan) {
			continue
		}
		if err := m.start(ctx, p, old); err != nil {
			return changes, err
		}
		verb := "added"
		if old != nil {
			verb = "changed"
		}
		changes = append(changes, fmt.Sprintf("bridge %s %s", p.Name, verb))
	}
	for _, b := range slices.Clone(m.bridges) {
		if slices.ContainsFunc(plans, func(p *plan) bool { return p.Name == b.plan.Name }) {
			continue
		}
		m.stop(b)
		m.broker.SetStatus(b.board.name, nil)
		changes = append(changes, fmt.Sprintf("bridge %s removed; its spool goes on collecting until it expires or is removed", b.plan.Name))
	}
	return changes, m.abandonOrphans(ctx)
}

func compileAll(settings []Settings) ([]*plan, error) {
	var plans []*plan
	var problems []error
	for _, s := range settings {
		p, err := compile(s)
		if slices.ContainsFunc(plans, func(other *plan) bool { return other.Name == s.Name }) {
			err = fmt.Errorf("two bridges are named %q; give each its own name", s.Name)
		}
		plans, problems = append(plans, p), append(problems, err)
	}
	return plans, errors.Join(problems...)
}

func (m *Manager) find(name string) *bridge {
	if i := slices.IndexFunc(m.bridges, func(b *bridge) bool { return b.plan.Name == name }); i >= 0 {
		return m.bridges[i]
	}
	return nil
}

// start runs a plan, in place of old if that is not nil.
func (m *Manager) start(ctx context.Context, p *plan, old *bridge) (err error) {
	b := &bridge{plan: p}
	if old != nil {
		m.stop(old)
		b.board, b.meter = old.board, old.meter
	}
	if b.spool, err = openSpool(ctx, m.broker, p); err != nil {
		m.broker.SetStatus("bridge/"+p.Name, nil)
		return err
	}
	if old == nil {
		b.board, b.meter = newBoard(m.broker, m.log, p.Name), newMeter(b.spool.memo.used())
	}
	b.board.setConnecting(p.endpoints[0].String())
	life, cancel := context.WithCancel(context.Background())
	b.cancel = cancel
	b.running.Go(func() { newUplink(b, m.dial).run(life) })
	b.running.Go(func() { b.report(life) })
	m.bridges = append(m.bridges, b)
	slices.SortFunc(m.bridges, func(a, b *bridge) int { return strings.Compare(a.plan.Name, b.plan.Name) })
	return nil
}

// stop ends a bridge's goroutines. Its spool stays in the broker, still subscribed.
func (m *Manager) stop(b *bridge) {
	b.cancel()
	b.running.Wait()
	b.board.clearWarnings()
	if b.plan.MaxBytesPerDay > 0 {
		b.noteUsed(1)
	}
	b.spool.close()
	m.bridges = slices.DeleteFunc(m.bridges, func(other *bridge) bool { return other == b })
}

// abandonOrphans deals with the spools that have no bridge. They are left to
// collect, as the edit may be a slip, but not at the cost of the others.
func (m *Manager) abandonOrphans(ctx context.Context) error {
	ids, err := m.broker.SessionIDs(ctx, sessionPrefix)
	if err != nil {
		return err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(id, sessionPrefix), "/")
		return m.find(name) != nil
	})
	for _, id := range ids {
		if err := m.broker.Abandon(ctx, id); err != nil {
			return err
		}
		if !slices.Contains(m.orphans, id) {
			m.log.Warn("a spool has no bridge; restore the bridge, or discard the spool with limpet sessions remove", "session", id)
		}
	}
	m.orphans = ids
	return nil
}

// Status describes every bridge as it is now, in the order of their names.
func (m *Manager) Status() []Status {
	ctx, cancel := context.WithTimeout(context.Background(), brokerPatience)
	defer cancel()
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := make([]Status, len(m.bridges))
	for i, b := range m.bridges {
		all[i] = b.status(ctx)
	}
	return all
}

// Close disconnects every bridge. Their spools stay in the broker, which must
// still be running.
func (m *Manager) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	for _, b := range m.bridges {
		b.cancel()
	}
	for _, b := range slices.Clone(m.bridges) {
		m.stop(b)
	}
}
