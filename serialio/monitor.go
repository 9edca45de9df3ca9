package serialio

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

const (
	// logInterval spaces the log lines about rejects and dropped commands.
	logInterval = 10 * time.Minute
	// lossAlarmTime is how long the alarm outlasts the last refusal, beyond the time
	// until the next reading is due to be refused as well.
	lossAlarmTime = 30 * time.Second
	sampleBytes   = 512
)

// monitor keeps a port's Status. The broker's core updates it too, so nothing may
// wait while holding its lock.
type monitor struct {
	reporter statusReporter

	mu     sync.Mutex
	status Status // Its samples are replaced, never edited.
	// sources has the port, or each of its Modbus devices, and last the one that spoke last.
	sources []*said
	last    *said
	// losing says that the last message was refused, and lossUntil is when that is over.
	losing    bool
	lossUntil time.Time
	// deaf is why the port could not subscribe to its commands.
	deaf error

	due        bool
	stopped    bool
	reportedAt time.Time
}

func newMonitor(broker *edge.Broker, log *slog.Logger, name string) *monitor {
	return &monitor{
		reporter: statusReporter{broker: broker, log: logs.Throttle(log, 1, logInterval)},
		status:   Status{Name: name, State: Starting, Since: time.Now()},
	}
}

func sample(topic string, data []byte, reason error) *Sample {
	s := &Sample{Time: time.Now(), Topic: topic, Text: printable.Prefix(data, sampleBytes)}
	if reason != nil {
		s.Reason = printable.Prefix(reason.Error(), sampleBytes)
	}
	return s
}

func (m *monitor) snapshot() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.status
	s.Units, s.LastReading = slices.Clone(s.Units), m.last.sample()
	for i := range s.Units {
		s.Units[i].Values, s.Units[i].ReadAt = m.sources[i].latest(), m.sources[i].at
	}
	if s.Units == nil {
		s.Values = m.sources[0].latest()
	}
	return s
}

func (m *monitor) state() State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.State
}

func (m *monitor) states() (port State, units []State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, u := range m.status.Units {
		units = append(units, u.State)
	}
	return m.status.State, units
}

func (m *monitor) hasHeard() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.BytesIn > 0
}

func (m *monitor) lastRejectReason() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.LastReject.Reason
}

func (m *monitor) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
	m.schedule()
}

// describe takes in new settings. A unit that is still the same one keeps its record.
func (m *monitor) describe(p *plan) {
	m.update(func(s *Status) {
		s.Format, s.Port, s.Baud, s.Line, s.Topic = p.Format, p.where(), p.Baud, p.line.String(), p.Topic
		if p.isRemote() {
			s.Baud, s.Line = 0, ""
		}
		var units []UnitStatus
		for _, d := range p.Devices {
			unit := UnitStatus{Name: d.Name, UnitID: *d.UnitID, State: Starting, Since: time.Now()}
			if i := slices.IndexFunc(s.Units, func(u UnitStatus) bool { return u.Name == unit.Name && u.UnitID == unit.UnitID }); i >= 0 {
				unit = s.Units[i]
			}
			unit.Topic = d.Topic
			units = append(units, unit)
		}
		s.Units, m.sources = units, make([]*said, max(1, len(units)))
		for i := range m.sources {
			m.sources[i] = &said{}
		}
	})
}

// setState reports whether the state has changed.
func (m *monitor) setState(state State, why wire.Problem) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.status
	if s.State == state && s.Cause == why.Cause {
		return false
	}
	changed := s.State != state
	if s.State, s.Cause, s.Cure = state, why.Cause, why.Cure; changed {
		s.Since = time.Now()
	}
	if state == Offline {
		s.Device = ""
		for i := range s.Units {
			s.Units[i].set(Offline, errPortClosed.Error())
		}
	}
	m.schedule()
	return changed
}

func (u *UnitStatus) set(state State, cause string) (changed bool) {
	if changed = u.State != state; changed {
		u.Since = time.Now()
	}
	u.State, u.Cause = state, cause
	return changed
}

func (m *monitor) setDeaf(why error) { m.update(func(*Status) { m.deaf = why }) }

func (m *monitor) opened(name string) {
	m.update(func(s *Status) { s.Opens, s.Device = s.Opens+1, name })
}

func (m *monitor) read(unit int, r telemetry.Reading, result compose.Result) {
	m.update(func(s *Status) {
		s.Readings++
		s.Unchanged += uint64(result.Unchanged)
		s.Unfinished, m.last = nil, m.sources[max(unit, 0)]
		m.last.take(r, result.Topic, result.Fields)
	})
}

func (m *monitor) rejected(input *Sample) {
	m.update(func(s *Status) { s.Rejects, s.LastReject, s.Unfinished = s.Rejects+1, input, nil })
}

func (m *monitor) setUnfinished(input []byte) {
	shown := sample("", input, nil)
	m.update(func(s *Status) { s.Unfinished = shown })
}

func (m *monitor) published() {
	m.update(func(s *Status) { s.Published, m.losing = s.Published+1, false })
}

func (m *monitor) refused(message *Sample) {
	m.update(func(s *Status) {
		until := message.Time.Add(lossAlarmTime)
		if m.losing {
			until = until.Add(min(message.Time.Sub(s.LastRefusal.Time), paceMax))
		}
		if until.After(m.lossUntil) {
			m.lossUntil = until
		}
		s.Refused, s.LastRefusal, m.losing = s.Refused+1, message, true
	})
}

func (m *monitor) droppedCommand(command *Sample) {
	m.update(func(s *Status) { s.DroppedCommands, s.LastDroppedCommand = s.DroppedCommands+1, command })
}

// stopping marks the port offline without raising an alarm about it.
func (m *monitor) stopping() {
	m.endReports()
	m.setState(Offline, wire.Problem{Cause: "stopped"})
}
