package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge/transport"
	"github.com/limpet-mqtt/limpet/serialio"
)

// A bindError is an address that cannot be had now, but may be later.
type bindError struct{ error }

// A discreetError is an error without the variables of the config that it is about.
type discreetError struct {
	cause error
	mask  configs.Mask
}

func (e discreetError) Error() string { return e.mask.Hide(e.cause.Error()) }
func (e discreetError) Unwrap() error { return e.cause }

// A transaction is a config that has got past all that can fail. Until it is
// committed, it holds its new addresses and has disturbed nothing.
//
// It has no deadline. No step waits for a disk or a network, and one that was
// given up halfway would leave neither config in force.
type transaction struct {
	gateway   *Gateway
	next      *configs.Config
	listeners *transport.Change
	console   adminChange
	bridges   *bridge.Change
	serials   *serialio.Change // nil if neither config has a port
	aborts    []func()
}

// apply moves the running gateway to next and says what changed, or fails and
// leaves it as it was.
func (g *Gateway) apply(next *configs.Config) ([]string, error) {
	g.maskVariables(next)
	t := &transaction{gateway: g, next: next}
	defer t.abort()
	if err := t.prepare(); err != nil {
		return nil, discreetError{err, next.Mask()}
	}
	return t.commit()
}

// maskVariables comes before anything can be logged about next. The log hides as
// it records, so of older configs only what is still spoken of needs hiding.
func (g *Gateway) maskVariables(next *configs.Config) {
	mask := g.Config().Mask().With(next.Mask())
	if older := g.mask().Without(mask); !older.IsEmpty() {
		mask = mask.With(older.FoundIn(g.remains(next)))
	}
	g.logging.recent.SetMask(mask)
}

func (g *Gateway) mask() configs.Mask { return g.logging.recent.Mask() }

// remains lists the texts that can outlast the config that they came from.
func (g *Gateway) remains(next *configs.Config) []string {
	spools, _ := g.broker.SessionIDs(context.Background(), new(bridge.Settings).Spool().ID) // fails only once the broker has stopped
	texts := append([]string{string(toJSON(g.LastReload())), g.Config().String(), next.String()}, spools...)
	for _, alarm := range g.broker.Alarms() {
		texts = append(texts, alarm.Name, alarm.Message)
	}
	return texts
}

func (t *transaction) prepare() (err error) {
	g := t.gateway
	if t.bridges, err = g.bridges.Prepare(context.Background(), t.next.Bridges); err != nil {
		return err
	}
	t.aborts = append(t.aborts, t.bridges.Abort)
	if len(g.Config().Serials)+len(t.next.Serials) > 0 {
		if t.serials, err = g.serials.Prepare(context.Background(), t.next.Serials); err != nil {
			return err
		}
		t.aborts = append(t.aborts, t.serials.Abort)
	}
	if t.listeners, err = g.server.Prepare(listenersOf(t.next)); err != nil {
		return bindError{err}
	}
	t.aborts = append(t.aborts, t.listeners.Abort)
	if t.console, err = g.prepareAdmin(t.next); err != nil {
		return err
	}
	t.aborts = append(t.aborts, t.console.Abort)
	return nil
}

// abort releases what was prepared and not committed.
func (t *transaction) abort() {
	for _, abort := range t.aborts {
		abort()
	}
}

// commit fails only if the broker has stopped. Spools are subscribed before a
// serial port or a client can publish.
func (t *transaction) commit() ([]string, error) {
	g, next := t.gateway, t.next
	changes := g.Config().Changes(next)
	if len(changes) > 0 {
		if err := g.broker.Configure(context.Background(), next.Broker()); err != nil {
			return nil, err
		}
	}
	g.configureFleet(next)
	bridgeChanges := t.bridges.Commit()
	var serialChanges []string
	if t.serials != nil {
		serialChanges = t.serials.Commit()
	}
	err := g.discovery.Apply(context.Background(), next.HomeAssistant, g.describe(next))
	t.console.Commit()
	t.listeners.Commit()
	g.logging.configure(next.Log)
	g.config.Store(next)
	return slices.Concat(changes, bridgeChanges, serialChanges), err
}

// describe is the gateway as Home Assistant is told of it.
func (g *Gateway) describe(config *configs.Config) serialio.Gateway {
	about := serialio.Gateway{NodeID: config.NodeID, Version: g.options.Version}
	for i := range config.Bridges {
		about.Bridges = append(about.Bridges, config.Bridges[i].Name)
	}
	return about
}

// applyAccess applies the valid password and ACL files of the running config.
// It returns what changed, and what it read.
func (g *Gateway) applyAccess() ([]string, configs.Inputs) {
	running := g.Config()
	next, inputs := running.WithCurrentAccess()
	changes := running.Changes(next)
	if len(changes) == 0 {
		return nil, inputs
	}
	if err := g.broker.Configure(context.Background(), next.Broker()); err != nil {
		g.log.Error("cannot apply the password and ACL files", "cause", err)
		return nil, inputs
	}
	g.config.Store(next)
	return changes, inputs
}

// holdBack keeps in next what only a restart can change, and says what that is.
func holdBack(running, next *configs.Config) []string {
	if next.Storage.Dir == running.Storage.Dir {
		return nil
	}
	note := fmt.Sprintf("storage.dir: %q -> %q", running.Storage.Dir, next.Storage.Dir)
	next.Storage.Dir = running.Storage.Dir
	return []string{note}
}

func listenersOf(config *configs.Config) []transport.Listener {
	listeners := make([]transport.Listener, len(config.Listeners))
	for i, l := range config.Listeners {
		listeners[i] = transport.Listener{Address: l.Address, WebSocket: l.IsWebSocket(), TLS: l.TLS, Origins: l.Origins()}
	}
	return listeners
}

func addressesOf(config *configs.Config) []string {
	addresses := make([]string, len(config.Listeners))
	for i, l := range config.Listeners {
		addresses[i] = l.Address
	}
	return addresses
}

// inputsOf returns what a failed load had read.
func inputsOf(err error) configs.Inputs {
	if refusal, ok := errors.AsType[*configs.Error](err); ok {
		return refusal.Inputs
	}
	return nil
}

func problemsOf(err error) []configs.Problem {
	if refusal, ok := errors.AsType[*configs.Error](err); ok {
		return refusal.Problems
	}
	return []configs.Problem{{Message: err.Error()}}
}
