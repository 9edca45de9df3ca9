package core

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	statusPrefix = "$SYS/limpet/"
	// statusOrigin is the publisher of the broker's own topics.
	statusOrigin = reservedIDPrefix + "limpet"
)

// Alarm is something that needs an operator's attention.
type Alarm struct {
	Name    string    `json:"name"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

type status struct {
	mu      sync.Mutex
	updates map[string][]byte // not yet published, by name
	alarms  map[string]Alarm

	// The core's.
	health store.Health
	losses int
}

// SetStatus publishes a retained value on $SYS/limpet/NAME, in memory only, or
// clears it if payload is empty. It may be called from any goroutine.
func (b *Broker) SetStatus(name string, payload []byte) {
	b.status.mu.Lock()
	defer b.status.mu.Unlock()
	b.setStatusLocked(name, payload)
}

func (b *Broker) setStatusLocked(name string, payload []byte) {
	if b.status.updates == nil {
		b.status.updates = make(map[string][]byte)
		b.Post(b.publishStatus)
	}
	b.status.updates[name] = payload
}

func (b *Broker) publishStatus() {
	b.status.mu.Lock()
	updates := b.status.updates
	b.status.updates = nil
	b.status.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(updates)) {
		b.publishSystem(statusPrefix+name, updates[name])
	}
}

// publishSystem sets one of the broker's own retained topics.
func (b *Broker) publishSystem(name string, payload []byte) {
	in := incoming{origin: statusOrigin, Content: store.Content{
		Topic: []byte(name), Payload: payload, Retain: true, Received: b.now, Expires: store.Forever,
	}}
	b.route(&in)
	b.dispatch(&in, b.unhurried())
}

// RaiseAlarm logs an alarm and lists it on $SYS/limpet/alarms until ClearAlarm.
// Raising it again changes only its message. Both may be called from any goroutine.
func (b *Broker) RaiseAlarm(name, message string) {
	s := &b.status
	s.mu.Lock()
	defer s.mu.Unlock()
	alarm, raised := s.alarms[name]
	if alarm.Message == message {
		return
	}
	if !raised {
		alarm = Alarm{Name: name, Since: time.Now().UTC().Truncate(time.Second)}
	}
	if s.alarms == nil {
		s.alarms = make(map[string]Alarm)
	}
	alarm.Message = message
	s.alarms[name] = alarm
	b.log.logger.LogAttrs(context.Background(), slog.LevelError, "alarm raised", slog.String("alarm", name), slog.String("detail", message))
	b.publishAlarmsLocked()
}

// ClearAlarm ends an alarm, if it is raised.
func (b *Broker) ClearAlarm(name string) {
	s := &b.status
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, raised := s.alarms[name]; raised {
		delete(s.alarms, name)
		b.log.logger.LogAttrs(context.Background(), slog.LevelInfo, "alarm cleared", slog.String("alarm", name))
		b.publishAlarmsLocked()
	}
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

func (b *Broker) setAlarm(name string, raised bool, message string) {
	if raised {
		b.RaiseAlarm(name, message)
	} else {
		b.ClearAlarm(name)
	}
}

// watchStore turns the store's health into alarms, and returns when to look again.
func (b *Broker) watchStore() store.Time {
	h, next := b.store.Health(b.settings.Storage.Timeout)
	if h == b.status.health {
		return next
	}
	b.status.health = h
	b.setAlarm("storage/failing", h.Failure != nil,
		fmt.Sprintf("the disk fails, so nothing that needs it is acknowledged; retrying: %v", h.Failure))
	b.setAlarm("storage/stalled", h.Stalled, "a sync has taken longer than storage.timeout; the card may be failing")
	b.setAlarm("storage/low-disk", h.LowDisk,
		"less than storage.min_free is left on the disk, so what would have to be stored is refused; free some space")
	b.setAlarm("storage/nearly-full", h.NearlyFull && !h.Full, "the store is past 80% of storage.max_size")
	b.setAlarm("storage/full", h.Full,
		"the store is at storage.max_size, so when_full applies to the largest queue; drain or remove it, or raise the limit")
	return next
}

func (b *Broker) noteLoss(loss store.Loss) {
	b.log.warn("stored data is lost to damage", slog.String("where", loss.String()))
	if b.status.losses++; b.status.losses == 1 {
		b.RaiseAlarm("storage/damage", fmt.Sprintf("damage was found and the rest salvaged: %v. "+
			"The log has details, and the data directory's damaged folder any bad bytes", loss))
	}
}
