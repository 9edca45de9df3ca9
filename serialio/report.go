package serialio

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

const reportInterval = time.Second

// statusReporter tells the broker and the log what a monitor has.
type statusReporter struct {
	broker *edge.Broker
	log    *slog.Logger

	// mu orders the reports and guards what follows.
	mu                              sync.Mutex
	alarms                          map[string]string
	loggedReject, loggedCommandLoss *Sample
	// lossEnd brings the report that clears the alarm, even if nothing else happens.
	lossEnd *time.Timer
}

// schedule has a change reported, once per reportInterval at most.
func (m *monitor) schedule() {
	if !m.due && !m.stopped {
		m.due = true
		time.AfterFunc(time.Until(m.reportedAt.Add(reportInterval)), m.report)
	}
}

func (m *monitor) endReports() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = true
}

// close takes back all that was reported.
func (m *monitor) close() {
	m.endReports()
	r := &m.reporter
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lossEnd != nil {
		r.lossEnd.Stop()
	}
	r.broker.SetStatus("serial/"+m.snapshot().Name, nil)
	r.setAlarms(nil)
}

func (m *monitor) report() {
	r := &m.reporter
	r.mu.Lock()
	defer r.mu.Unlock()
	m.mu.Lock()
	m.due, m.reportedAt = false, time.Now()
	m.mu.Unlock()
	s := m.snapshot()
	m.mu.Lock()
	stopped, loss, deaf := m.stopped, time.Until(m.lossUntil), m.deaf
	m.mu.Unlock()
	if stopped {
		return
	}
	payload, _ := json.Marshal(s) // Status holds nothing that can fail.
	r.broker.SetStatus("serial/"+s.Name, payload)

	alarms := alarmsOf(s)
	if deaf != nil {
		alarms["serial/"+s.Name+"/commands"] = fmt.Sprintf("serial port %s takes no commands: %v; raise that limit, and then change the port's block", s.Name, deaf)
	}
	if loss > 0 && s.LastRefusal != nil {
		alarms["serial/"+s.Name+"/refused"] = fmt.Sprintf("readings from serial port %s are being lost: %s", s.Name, s.LastRefusal.Reason)
		if r.lossEnd != nil {
			r.lossEnd.Stop()
		}
		r.lossEnd = time.AfterFunc(loss, m.report)
	}
	r.setAlarms(alarms)
	r.logSample(&r.loggedReject, "serial input rejected", s.LastReject, s.Rejects)
	r.logSample(&r.loggedCommandLoss, "serial command dropped", s.LastDroppedCommand, s.DroppedCommands)
}

func alarmsOf(s Status) map[string]string {
	alarms, name := map[string]string{}, "serial/"+s.Name
	if s.Cause != "" {
		alarms[name] = fmt.Sprintf("serial port %s is %s: %s; %s", s.Name, s.State, s.Cause, s.Cure)
	}
	for _, u := range s.Units {
		if (u.State == Offline || u.State == Garbled) && s.State != Offline && u.Cause != errPortClosed.Error() {
			// Without the addresses, the message stays the same from try to try.
			why := u.Cause
			if u.State == Offline {
				why = strings.TrimSpace(why[strings.LastIndex(why, ": ")+1:])
			}
			alarms[name+"/device/"+u.Name] = fmt.Sprintf("Modbus device %s on %s is %s: %s", u.Name, s.Name, u.State, why)
		}
	}
	return alarms
}

func (r *statusReporter) setAlarms(alarms map[string]string) {
	for name := range r.alarms {
		if _, stays := alarms[name]; !stays {
			r.broker.ClearAlarm(name)
		}
	}
	for name, message := range alarms {
		if r.alarms[name] != message {
			r.broker.RaiseAlarm(name, message)
		}
	}
	r.alarms = alarms
}

func (r *statusReporter) logSample(logged **Sample, event string, s *Sample, total uint64) {
	if s != *logged {
		*logged = s
		r.log.Warn(event, "reason", s.Reason, "text", s.Text, "total", total)
	}
}
