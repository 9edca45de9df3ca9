package bridge

import (
	"context"
	"errors"
	"log/slog"
	"maps"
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
	bridges    map[string]*bridge // by name; nil once closed
	orphans    []string           // the sessions that have no bridge
	controller Controller

	listing sync.Mutex // one list of dead letters is read at a time, as no account pays for it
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
	return &Manager{broker: broker, log: log, Dial: upstream.DialTCP, bridges: map[string]*bridge{}}
}

// Status describes every bridge as it is now, in the order of their names.
func (m *Manager) Status() []Status {
	ctx, cancel := context.WithTimeout(context.Background(), brokerTimeout)
	defer cancel()
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := []Status{}
	for _, name := range slices.Sorted(maps.Keys(m.bridges)) {
		all = append(all, m.bridges[name].status(ctx))
	}
	return all
}

// Close disconnects every bridge. Their spools stay in the broker, which must
// still be running.
func (m *Manager) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, b := range m.bridges {
		b.cancel()
	}
	for _, b := range m.bridges {
		b.stop(b.plan.StateTopic)
	}
	m.bridges = nil
}
