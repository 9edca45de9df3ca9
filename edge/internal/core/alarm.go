package core

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"time"
)

// Alarm is something that needs an operator's attention.
type Alarm struct {
	Name    string    `json:"name"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
	// Clearable says that it tells of events, so that an operator may clear it.
	// Any other ends with its cause.
	Clearable bool `json:"clearable,omitempty"`
}

// RaiseAlarm logs an alarm and lists it on $SYS/limpet/alarms until ClearAlarm.
// Raising it again changes only its message. Both may be called from any goroutine.
func (b *Broker) RaiseAlarm(name, message string) {
	b.raise(Alarm{Name: name, Message: message, Since: alarmTime()}, slog.LevelError)
}

func alarmTime() time.Time { return time.Now().UTC().Truncate(time.Second) }

// raise logs a new alarm as an error, and a new message for an old one at level.
func (b *Broker) raise(alarm Alarm, level slog.Level) {
	s := &b.status
	s.mu.Lock()
	defer s.mu.Unlock()
	switch old, raised := s.alarms[alarm.Name]; {
	case !raised:
		level = slog.LevelError
	case old.Message == alarm.Message:
		return
	default:
		alarm.Since = old.Since
	}
	if s.alarms == nil {
		s.alarms = make(map[string]Alarm)
	}
	s.alarms[alarm.Name] = alarm
	b.alarmLog.LogAttrs(context.Background(), level, "alarm raised", slog.String("alarm", alarm.Name), slog.String("detail", alarm.Message))
	b.publishAlarmsLocked()
}

// ClearAlarm ends an alarm, if it is raised.
func (b *Broker) ClearAlarm(name string) {
	s := &b.status
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, raised := s.alarms[name]; raised {
		delete(s.alarms, name)
		b.alarmLog.LogAttrs(context.Background(), slog.LevelInfo, "alarm cleared", slog.String("alarm", name))
		b.publishAlarmsLocked()
	}
}

// setAlarm raises an alarm whose message may change often, or ends it if there is none.
func (b *Broker) setAlarm(name, message string) {
	if message == "" {
		b.ClearAlarm(name)
		return
	}
	b.raise(Alarm{Name: name, Message: message, Since: alarmTime()}, slog.LevelDebug)
}

// Alarms returns those that are raised, by name.
func (b *Broker) Alarms() []Alarm {
	b.status.mu.Lock()
	defer b.status.mu.Unlock()
	return b.alarmsLocked()
}

func (b *Broker) alarmsLocked() []Alarm {
	alarms := make([]Alarm, 0, len(b.status.alarms))
	for _, name := range slices.Sorted(maps.Keys(b.status.alarms)) {
		alarms = append(alarms, b.status.alarms[name])
	}
	return alarms
}

func (b *Broker) publishAlarmsLocked() {
	payload, _ := json.Marshal(b.alarmsLocked()) // Strings and a time of this era cannot fail.
	b.setStatusLocked("alarms", payload)
}
