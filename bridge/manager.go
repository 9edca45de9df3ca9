package bridge

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
)

// ErrUnknown is wrapped by the error for a name that no bridge has.
var ErrUnknown = errors.New("no such bridge")

// brokerTimeout bounds a question to the broker from a caller with no context.
const brokerTimeout = 5 * time.Second

// A Manager runs the bridges of one broker. Its methods are safe from any
// goroutine but the broker's own.
type Manager struct {
	// Dial opens the bridges' connections.
	Dial   upstream.DialFunc
	broker *edge.Broker
	log    *slog.Logger

	mu         sync.RWMutex
	bridges    []*bridge // by name
	orphans    []string  // the sessions that have no bridge
	closed     bool
	controller Controller
}

// A bridge is one plan at work.
type bridge struct {
	plan       *plan
	spool      *spool.Spool
	tracker    *tracker
	controller Controller // nil unless the plan has control topics

	savedAt time.Time

	deadInUse       sync.Mutex // held to retry or clear
	deadLettersLeft chan struct{}

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewManager returns a Manager with no bridges.
func NewManager(broker *edge.Broker, log *slog.Logger) *Manager {
	return &Manager{broker: broker, log: log, Dial: upstream.DialTCP}
}

func (m *Manager) find(name string) *bridge {
	if i := slices.IndexFunc(m.bridges, func(b *bridge) bool { return b.plan.Name == name }); i >= 0 {
		return m.bridges[i]
	}
	return nil
}

// Status describes every bridge as it is now, in the order of their names.
func (m *Manager) Status() []Status {
	ctx, cancel := context.WithTimeout(context.Background(), brokerTimeout)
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
	for _, b := range m.bridges {
		b.stop(true)
	}
	m.bridges = nil
}
