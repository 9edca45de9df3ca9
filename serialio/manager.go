// Package serialio makes field devices publishers on a broker: sensors and meters on
// a serial line or behind a serial server, and Modbus units. Each port is an
// in-process client with a goroutine that finds its device, reads it, and opens it
// again when it fails.
//
// The parts are under internal: tty and wire reach devices, format and modbus turn
// bytes into readings, and compose turns those into messages.
package serialio

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// Manager runs a broker's serial ports. Its methods are safe for concurrent use.
type Manager struct {
	broker *edge.Broker
	log    *slog.Logger
	finder *tty.Finder
	// observer is nil unless someone wants to know the fields of every reading.
	observer atomic.Pointer[observer]

	// changing is held throughout Commit and Close; mu only guards the list, so
	// that Status does not wait for them.
	changing sync.Mutex
	closed   bool
	mu       sync.Mutex
	ports    []*port
}

// An observer hears of a reading before it is published, changed or not, on the
// port's goroutine. device is empty unless it is a Modbus unit's, and instance has
// the values in its topic.
type observer func(port, device, instance string, fields []compose.Published)

// NewManager returns a Manager with no ports.
func NewManager(b *edge.Broker, log *slog.Logger) *Manager {
	return &Manager{broker: b, log: log, finder: tty.NewFinder(tty.Host)}
}

// repeat has every port publish its next reading whole, changed or not.
func (m *Manager) repeat() {
	for _, p := range m.list() {
		p.resend.Store(true)
	}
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
