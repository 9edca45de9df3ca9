package serialio

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

const (
	reportInterval = time.Second
	// logInterval spaces the log lines about rejects and dropped commands.
	logInterval = 10 * time.Minute
	// refusalAlarmTime is how long the alarm outlasts the last refusal.
	refusalAlarmTime = 30 * time.Second
	sampleBytes      = 512
)

// monitor keeps a port's Status, and reports it to the broker when it has
// changed, once per reportInterval at most. The broker's core updates it too,
// so nothing may wait while holding its lock.
type monitor struct {
	broker *edge.Broker
	log    *slog.Logger

	mu         sync.Mutex
	status     Status // Its samples are replaced, never edited.
	due        bool
	stopped    bool
	reportedAt time.Time

	// reporting orders the reports and guards what follows.
	reporting                       sync.Mutex
	alarms                          map[string]string
	loggedReject, loggedCommandLoss time.Time
}

func newMonitor(broker *edge.Broker, log *slog.Logger, name string) *monitor {
	return &monitor{broker: broker, log: log, status: Status{Name: name, State: Starting, Since: time.Now()}}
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
	s.Units = slices.Clone(s.Units)
	return s
}

func (m *monitor) state() State { return m.snapshot().State }

func (m *monitor) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
	m.schedule()
}

func (m *monitor) schedule() {
	if !m.due && !m.stopped {
		m.due = true
		time.AfterFunc(time.Until(m.reportedAt.Add(reportInterval)), m.report)
	}
}

// describe takes in new settings. A unit that is still the same one keeps its record.
func (m *monitor) describe(p *plan) {
	m.update(func(s *Status) {
		s.Format, s.Port, s.Baud, s.Line, s.Topic = p.Format, p.selector.String(), p.Baud, p.line.String(), p.Topic
		var units []UnitStatus
		for _, d := range p.Devices {
			unit := UnitStatus{Name: d.Name, UnitID: d.UnitID, State: Starting, Since: time.Now()}
			if i := slices.IndexFunc(s.Units, func(u UnitStatus) bool { return u.Name == d.Name && u.UnitID == d.UnitID }); i >= 0 {
				unit = s.Units[i]
			}
			unit.Topic = d.Topic
			units = append(units, unit)
		}
		s.Units = units
	})
}

// setState reports whether the state has changed.
func (m *monitor) setState(state State, why tty.Problem) bool {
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

func (m *monitor) opened(path string) {
	m.update(func(s *Status) { s.Opens, s.Device = s.Opens+1, path })
}

func (m *monitor) read(messages []compose.Message, unchanged int) {
	var last *Sample
	if len(messages) > 0 {
		message := messages[len(messages)-1]
		last = sample(message.Topic, message.Payload, nil)
	}
	m.update(func(s *Status) {
		s.Readings++
		s.Unchanged += uint64(unchanged)
		if last != nil {
			s.LastReading = last
		}
	})
}

func (m *monitor) rejected(input *Sample) {
	m.update(func(s *Status) { s.Rejects, s.LastReject = s.Rejects+1, input })
}

func (m *monitor) refused(message *Sample) {
	m.update(func(s *Status) { s.Refused, s.LastRefusal = s.Refused+1, message })
}

func (m *monitor) droppedCommand(command *Sample) {
	m.update(func(s *Status) { s.DroppedCommands, s.LastDroppedCommand = s.DroppedCommands+1, command })
}

// stopping marks the port offline without raising an alarm about it.
func (m *monitor) stopping() {
	m.endReports()
	m.setState(Offline, tty.Problem{Cause: "stopped"})
}

func (m *monitor) endReports() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = true
}

// close takes back all that was reported.
func (m *monitor) close() {
	m.endReports()
	m.reporting.Lock()
	defer m.reporting.Unlock()
	m.broker.SetStatus("serial/"+m.snapshot().Name, nil)
	m.setAlarms(nil)
}

func (m *monitor) report() {
	m.reporting.Lock()
	defer m.reporting.Unlock()
	m.mu.Lock()
	s, stopped := m.status, m.stopped
	s.Units = slices.Clone(s.Units)
	m.due, m.reportedAt = false, time.Now()
	m.mu.Unlock()
	if stopped {
		return
	}
	payload, _ := json.Marshal(s) // Status holds nothing that can fail.
	m.broker.SetStatus("serial/"+s.Name, payload)
	m.setAlarms(alarmsOf(s))
	m.logSample(&m.loggedReject, "serial input rejected", s.LastReject, s.Rejects)
	m.logSample(&m.loggedCommandLoss, "serial command dropped", s.LastDroppedCommand, s.DroppedCommands)
}

func alarmsOf(s Status) map[string]string {
	alarms, name := map[string]string{}, "serial/"+s.Name
	if s.Cause != "" {
		alarms[name] = fmt.Sprintf("serial port %s is %s: %s; %s", s.Name, s.State, s.Cause, s.Cure)
	}
	if r := s.LastRefusal; r != nil && time.Since(r.Time) < refusalAlarmTime {
		alarms[name+"/refused"] = fmt.Sprintf("readings from serial port %s are being lost: %s", s.Name, r.Reason)
	}
	for _, u := range s.Units {
		if u.State == Offline && s.State != Offline && u.Cause != errPortClosed.Error() {
			// Without the addresses, the message stays the same from try to try.
			why := u.Cause[strings.LastIndex(u.Cause, ": ")+1:]
			alarms[name+"/device/"+u.Name] = fmt.Sprintf("Modbus device %s on %s is offline: %s", u.Name, s.Name, strings.TrimSpace(why))
		}
	}
	return alarms
}

func (m *monitor) setAlarms(alarms map[string]string) {
	for name := range m.alarms {
		if _, stays := alarms[name]; !stays {
			m.broker.ClearAlarm(name)
		}
	}
	for name, message := range alarms {
		if m.alarms[name] != message {
			m.broker.RaiseAlarm(name, message)
		}
	}
	m.alarms = alarms
}

func (m *monitor) logSample(logged *time.Time, event string, s *Sample, total uint64) {
	if s != nil && s.Time.Sub(*logged) >= logInterval {
		*logged = s.Time
		m.log.Warn(event, "reason", s.Reason, "text", s.Text, "total", total)
	}
}
