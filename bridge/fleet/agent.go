package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/edge/logs"
)

// publishTimeout leaves time for the largest message on a slow link.
const publishTimeout = 3 * time.Minute

// Site is the rest of the gateway.
type Site interface {
	// Observe fills in all of a Health that is not the Agent's to know.
	Observe(ctx context.Context) (Health, error)
	Diagnose(ctx context.Context) ([]byte, error)

	// Try puts a new push in force, or changes nothing and says why.
	Try(Choice) []Problem
	// Use puts in force what has worked before, without any part that is now broken.
	Use(Choice) error
	// Baseline returns the retention in force, and the state of the gateway's own config.
	Baseline() (retention string, local Local)
	// Announce is called when Agent.Latest has changed.
	Announce()

	RaiseAlarm(name, message string)
	ClearAlarm(name string)
}

// Options is what NewAgent needs.
type Options struct {
	Site    Site
	DataDir string
	// BootID differs after a reboot, which tells a power cut from a crash.
	BootID string
	Log    *slog.Logger
}

// An Agent is the fleet's side of a gateway, and its bridge's Controller. One
// goroutine reports and one obeys. Only those two call the Site, so the Site
// may call the Agent, and restart the bridge, with its own locks held.
type Agent struct {
	Options
	quiet *slog.Logger // for what anyone upstream can cause

	settings atomic.Pointer[Settings]       // nil while the config has no [fleet]
	link     atomic.Pointer[bridge.Channel] // nil while the bridge is down

	// Each of these holds only the latest.
	pushes, requests, echoes chan []byte
	reverts                  chan chan error
	news                     chan struct{} // wakes the reporter
	connected                chan struct{} // wakes a probation

	saving   sync.Mutex // held to change state
	state    atomic.Pointer[state]
	rejected atomic.Pointer[Result]
	events   atomic.Pointer[[]Event]

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// NewAgent returns an Agent that does nothing until it is started.
func NewAgent(o Options) *Agent {
	a := &Agent{
		Options: o, quiet: logs.Throttle(o.Log, 1, time.Minute),
		pushes: make(chan []byte, 1), requests: make(chan []byte, 1), echoes: make(chan []byte, 1),
		reverts: make(chan chan error), news: make(chan struct{}, 1), connected: make(chan struct{}, 1),
	}
	s, err := loadState(o.DataDir)
	if err != nil {
		s.Latest = &Result{Verdict: RolledBack, Reason: err.Error()}
		a.Log.Error("the pushed config is lost", "cause", err)
	} else if s.Latest != nil && s.Latest.Verdict == OnProbation {
		s.Latest = s.Latest.ended(RolledBack, "the gateway stopped or lost power during probation")
		a.Log.Warn("a pushed config was rolled back", "serial_number", s.Latest.Serial, "cause", s.Latest.Reason)
	}
	a.state.Store(&s)
	a.events.Store(new([]Event))
	return a
}

// Configure takes new settings. With nil the Agent rests.
func (a *Agent) Configure(s *Settings) {
	a.settings.Store(s)
	offer(a.news, struct{}{})
}

// Start sets the Agent to work, unless it is already.
func (a *Agent) Start() {
	if a.stop != nil {
		return
	}
	var ctx context.Context
	ctx, a.stop = context.WithCancel(context.Background())
	a.workers.Go(func() { a.report(ctx) })
	a.workers.Go(func() { a.obey(ctx) })
}

// Close waits for the Agent's calls to the Site to return.
func (a *Agent) Close() {
	if a.stop != nil {
		a.stop()
	}
	a.workers.Wait()
}

// Latest returns what became of the latest push, or nil.
func (a *Agent) Latest() *Result { return a.state.Load().Latest }

// Events returns the recent ones, oldest first.
func (a *Agent) Events() []Event { return *a.events.Load() }

// save changes the state on disk, and then in memory.
func (a *Agent) save(change func(*state)) error {
	a.saving.Lock()
	defer a.saving.Unlock()
	next := *a.state.Load()
	change(&next)
	if err := saveJSON(a.DataDir, stateName, next); err != nil {
		return err
	}
	a.state.Store(&next)
	return nil
}

// reject answers an envelope that changes nothing, not even the disk.
func (a *Agent) reject(envelope []byte, why error) {
	a.quiet.Warn("an order from the upstream was rejected", "cause", why)
	a.rejected.Store(&Result{ID: idOf(envelope), Verdict: Refused, Reason: clip(why.Error())})
	offer(a.news, struct{}{})
}

// Receive implements bridge.Controller.
func (a *Agent) Receive(topic string, payload []byte) {
	s := a.settings.Load()
	if s == nil || len(payload) == 0 {
		return
	}
	switch own := s.topic(); topic {
	case own + pushLeaf:
		offer(a.pushes, payload)
	case own + diagnoseLeaf:
		offer(a.requests, payload)
	case own + echoLeaf:
		offer(a.echoes, payload)
	}
}

// offer replaces what waits in a channel of one, and never blocks.
func offer[T any](mailbox chan T, value T) {
	for {
		select {
		case mailbox <- value:
			return
		default:
		}
		select {
		case <-mailbox:
		default:
		}
	}
}

var errNoLink = errors.New("the bridge is not connected")

// Serve implements bridge.Controller.
func (a *Agent) Serve(ctx context.Context, channel bridge.Channel) {
	a.link.Store(&channel)
	offer(a.news, struct{}{})
	offer(a.connected, struct{}{})
	<-ctx.Done()
	a.link.CompareAndSwap(&channel, nil)
	offer(a.news, struct{}{})
}

// publish sends to a topic below the gateway's own, on this connection or not at all.
func (a *Agent) publish(ctx context.Context, link *bridge.Channel, leaf string, payload []byte, retain bool) error {
	s := a.settings.Load()
	if link == nil || s == nil {
		return errNoLink
	}
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	return (*link).Publish(ctx, s.topic()+leaf, payload, retain)
}
