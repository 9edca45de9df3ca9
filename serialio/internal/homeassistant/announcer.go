package homeassistant

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/sleep"
)

const (
	sessionID = "$homeassistant"
	// birthTopic is Home Assistant's default, which does not follow its prefix.
	birthTopic = "homeassistant/status"

	refusedAlarm = "homeassistant/refused"
	fullAlarm    = "homeassistant/full"
)

// timing is how an Announcer paces itself.
type timing struct {
	// settle is the time that Home Assistant gets for one document. It skips part
	// of the next one if that comes while it is still creating entities.
	settle time.Duration
	retry  time.Duration
	// farewell is how long, with discovery off, it waits for Home Assistant to hear that.
	farewell time.Duration
}

var usualTiming = timing{settle: time.Second, retry: 30 * time.Second, farewell: 10 * time.Minute}

// Announcer keeps Home Assistant in step with a Site. Its methods are safe for
// concurrent use.
type Announcer struct {
	broker *edge.Broker
	client *edge.Client
	// repeat has the sources publish their next readings whole, changed or not.
	repeat func()
	timing timing

	wake    chan struct{}
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	site    Site
	memory  memory
	saved   string // what the session's note holds
	planned *plan  // nil once site or memory have changed
	// births counts Home Assistant's starts, and listening says that it has not left since.
	births    int
	listening bool
	ended     bool // all is withdrawn, and the session gone
}

// Remembers reports whether an earlier run left something to withdraw.
func Remembers(ctx context.Context, broker *edge.Broker) (bool, error) {
	ids, err := broker.SessionIDs(ctx, sessionID)
	return len(ids) > 0, err
}

// Start takes up what earlier runs announced, and brings it in line with site.
func Start(ctx context.Context, broker *edge.Broker, site Site, repeat func()) (*Announcer, error) {
	return start(ctx, broker, site, repeat, usualTiming)
}

func start(ctx context.Context, broker *edge.Broker, site Site, repeat func(), t timing) (*Announcer, error) {
	client, err := broker.OpenClient(ctx, edge.ClientOptions{ID: sessionID, Kind: edge.Application, Persistent: true, Unhurried: true})
	if err != nil {
		return nil, err
	}
	a := &Announcer{broker: broker, client: client, repeat: repeat, timing: t, wake: make(chan struct{}, 1), saved: string(client.Note())}
	if json.Unmarshal(client.Note(), &a.memory) != nil {
		a.memory = memory{} // There is none yet.
	}
	deliveries := client.Resume(1)
	if _, err := a.Configure(ctx, site); err != nil {
		client.Close()
		return nil, err
	}
	running, stop := context.WithCancel(context.Background())
	a.stop = stop
	a.workers.Go(func() { a.listen(deliveries) })
	a.workers.Go(func() { a.run(running) })
	return a, nil
}

// Configure replaces the site. It reports false if the announcer had withdrawn
// everything and ended, so that a new one has to be started.
func (a *Announcer) Configure(ctx context.Context, site Site) (alive bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return false, nil
	}
	a.site = site
	a.memory.prune(&site)
	a.broker.ClearAlarm(fullAlarm)
	a.changed()
	return true, a.client.SetSubscriptions(ctx, site.subscriptions())
}

func (s *Site) subscriptions() (all []edge.Subscription) {
	const noRetained = 2 // A retained "online" proves nothing.
	filters := []string{birthTopic}
	if s.Prefix != "" {
		filters = slices.Compact(append(filters, s.Prefix+"/status", s.topic("+")))
	}
	for _, filter := range filters {
		all = append(all, edge.Subscription{Filter: filter, NoLocal: true, RetainHandling: noRetained})
	}
	return all
}

// Close leaves the documents in place, for the next run.
func (a *Announcer) Close() {
	a.stop()
	a.client.Close()
	a.workers.Wait()
}

// Observe takes note of the fields of a reading that is about to be published. The
// instance is the values in its topic, if the source has Instances.
func (a *Announcer) Observe(id SourceID, instance string, fields []Field) {
	a.mu.Lock()
	defer a.mu.Unlock()
	source := a.site.source(id)
	if source == nil || (source.Instances == "") != (instance == "") {
		return // It was read under another config.
	}
	l := a.memory.learn(source, instance, fields)
	if l.added || l.revised {
		a.changed()
	}
	if l.revised {
		// The old document would misread this reading, so the new one goes first.
		// If the broker has no time for it now, the next round sends it.
		ctx, cancel := context.WithTimeout(context.Background(), 0)
		defer cancel()
		doc := a.site.describe(source, a.memory.device(id, instance))
		_ = a.client.Publish(ctx, retained(a.site.topic(doc.id()), doc.encode()), nil)
	}
	if l.overflow {
		a.broker.RaiseAlarm(fullAlarm, fmt.Sprintf("serial %s has fields that are not announced: a device may have %d, a source %d, "+
			"and a name %d bytes; leave some out with drop = true", id.Port, deviceFieldsMax, sourceFieldsMax, nameBytesMax))
	}
}

// changed follows each change of site or memory. The caller holds mu.
func (a *Announcer) changed() {
	a.planned = nil
	a.poke()
}

func (a *Announcer) poke() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// listen follows Home Assistant until the client closes.
func (a *Announcer) listen(deliveries <-chan edge.Delivery) {
	for d := range deliveries {
		a.client.Ack(d.Claim)
		a.hear(d.Topic, string(d.Payload))
	}
}

func (a *Announcer) hear(topic, payload string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	isStatus := topic == birthTopic || topic == a.site.Prefix+"/status"
	switch {
	case isStatus && payload == "online":
		a.births++
		a.listening = true
		a.poke()
	case isStatus:
		a.listening = false
	case payload == "":
		// A user deleted an entity, and so Home Assistant dropped its whole device.
		// What the device still sends comes back; a name that noise made up does not.
		a.memory.Devices = slices.DeleteFunc(a.memory.Devices, func(d *device) bool {
			return a.site.topic(a.site.deviceID(d.SourceID, d.Instance)) == topic
		})
		delete(a.memory.Announced, topic)
		a.changed()
	}
}

// run makes a round after each change, until ctx ends or nothing is left to do.
func (a *Announcer) run(ctx context.Context) {
	var r rounds
	var retry, farewell <-chan time.Time
	for {
		patient := true
		select {
		case <-a.wake:
		case <-retry:
		case <-farewell:
			patient = false
		case <-ctx.Done():
			return
		}
		if !sleep.For(ctx, a.timing.settle) {
			return
		}
		retry, farewell = nil, nil
		err := r.next(ctx, a)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			a.broker.RaiseAlarm(refusedAlarm, fmt.Sprintf("the broker did not take a discovery document, and it is being retried: %v; "+
				"see the other alarms, limits.max_retained_bytes and limits.max_packet_size", err))
			retry = time.After(a.timing.retry)
			continue
		}
		a.broker.ClearAlarm(refusedAlarm)
		if off, ended := a.endIfOff(patient); ended {
			return
		} else if off {
			farewell = time.After(a.timing.farewell)
		}
	}
}

// endIfOff removes the session once discovery is off, and Home Assistant has heard
// that or patience has run out.
func (a *Announcer) endIfOff(patient bool) (off, ended bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	off = a.site.Prefix == ""
	if off && (!patient || len(a.memory.Announced) == 0) {
		a.ended = true
		a.client.Remove()
	}
	return off, a.ended
}
