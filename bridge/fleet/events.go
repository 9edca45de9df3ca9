package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

const (
	eventsPerKind = 3 // so that a link that flaps does not push out a power cut
	eventLifetime = 7 * 24 * time.Hour
	// shortestOutage is longer than a reconnection takes.
	shortestOutage = 5 * time.Second
	// dropsQuiet is how long without a drop ends a run of them.
	dropsQuiet = time.Minute
)

// The kinds of Event.
const (
	outageEvent   = "outage"
	powerCutEvent = "power_cut"
	crashEvent    = "crash"
	dropsEvent    = "drops"
	alarmEvent    = "alarm"
)

// Event is something that is over, and that the upstream may not have seen.
type Event struct {
	Kind    string    `json:"kind"`
	Ended   time.Time `json:"ended"`
	Seconds int64     `json:"seconds,omitempty"`
	Detail  string    `json:"detail,omitempty"`

	noted time.Time // on the monotonic clock; zero for an event of an earlier run
}

// A chronicle turns what the reporter sees into events. Its exported fields are stored.
type chronicle struct {
	// Running is the boot id until the gateway stops in good order.
	Running *string `json:"running,omitempty"`
	Events  []Event `json:"events"`
	unsaved bool

	downSince time.Time // zero while connected
	downCause string
	alarms    map[string]time.Time // when each was first seen

	dropsBefore, dropsNow map[string]uint64
	firstDrop, lastDrop   time.Time
}

func openChronicle(dataDir, bootID string) *chronicle {
	c := &chronicle{downSince: time.Now(), alarms: map[string]time.Time{}}
	text, _ := os.ReadFile(filepath.Join(dataDir, folder, eventsName))
	_ = json.Unmarshal(text, c) // Without it, the past is just empty.
	if c.Running != nil && *c.Running == bootID {
		c.add(crashEvent, 0, "")
	} else if c.Running != nil {
		c.add(powerCutEvent, 0, "")
	}
	c.Running, c.unsaved = &bootID, true
	return c
}

func (c *chronicle) add(kind string, lasted time.Duration, detail string) {
	c.Events = append(c.Events, Event{kind, time.Now().UTC().Truncate(time.Second), int64(lasted.Seconds()), clip(detail), time.Now()})
	var same []int
	for i, e := range c.Events {
		if e.Kind == kind {
			same = append(same, i)
		}
	}
	if len(same) > eventsPerKind {
		c.Events = slices.Delete(c.Events, same[0], same[0]+1)
	}
	c.unsaved = true
}

func (c *chronicle) recent() []Event {
	// A board without a clock battery learns the time only after its power cut is noted.
	for i, e := range c.Events {
		if ended := time.Now().UTC().Add(-time.Since(e.noted)); !e.noted.IsZero() && ended.Sub(e.Ended).Abs() > time.Minute {
			c.Events[i].Ended, c.unsaved = ended.Truncate(time.Second), true
		}
	}
	return slices.DeleteFunc(slices.Clone(c.Events), func(e Event) bool { return time.Since(e.Ended) > eventLifetime })
}

func (c *chronicle) noteLink(connected bool, cause string) {
	switch {
	case !connected && c.downSince.IsZero():
		c.downSince, c.downCause = time.Now(), cause
	case !connected && cause != "":
		c.downCause = cause
	case connected && !c.downSince.IsZero():
		if lasted := time.Since(c.downSince); lasted >= shortestOutage {
			c.add(outageEvent, lasted, c.downCause)
		}
		c.downSince = time.Time{}
	}
}

func (c *chronicle) noteAlarms(raised []edge.Alarm) {
	for _, name := range slices.Sorted(maps.Keys(c.alarms)) {
		if !slices.ContainsFunc(raised, func(a edge.Alarm) bool { return a.Name == name }) {
			c.add(alarmEvent, time.Since(c.alarms[name]), name)
			delete(c.alarms, name)
		}
	}
	for _, alarm := range raised {
		if _, known := c.alarms[alarm.Name]; !known {
			c.alarms[alarm.Name] = time.Now()
		}
	}
}

func (c *chronicle) noteDrops(dropped map[string]uint64) {
	switch now := time.Now(); {
	case c.dropsNow == nil:
		c.dropsBefore = dropped
	case !maps.Equal(dropped, c.dropsNow):
		c.lastDrop = now
		if c.firstDrop.IsZero() {
			c.firstDrop = now
		}
	case !c.firstDrop.IsZero() && now.Sub(c.lastDrop) >= dropsQuiet:
		var counts []string
		for _, reason := range slices.Sorted(maps.Keys(dropped)) {
			if dropped[reason] > c.dropsBefore[reason] {
				counts = append(counts, fmt.Sprint(dropped[reason]-c.dropsBefore[reason], " ", reason))
			}
		}
		c.add(dropsEvent, c.lastDrop.Sub(c.firstDrop), strings.Join(counts, ", "))
		c.dropsBefore, c.firstDrop = dropped, time.Time{}
	}
	c.dropsNow = map[string]uint64{}
	maps.Copy(c.dropsNow, dropped)
}
