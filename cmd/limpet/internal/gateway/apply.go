package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge/transport"
)

// A bindError is an address that cannot be had now, but may be later.
type bindError struct{ error }

// apply moves the running gateway to next and says what changed, or fails and
// leaves it as it was. The steps that can fail come before those that cannot
// be taken back, such as disconnecting a client.
func (g *Gateway) apply(ctx context.Context, next *configs.Config) ([]string, error) {
	running := g.Config()
	listeners, err := g.server.Prepare(listenersOf(next))
	if err != nil {
		return nil, bindError{err}
	}
	defer listeners.Abort()
	console, err := g.prepareAdmin(next)
	if err != nil {
		return nil, err
	}
	defer console.Abort()

	changes := running.Changes(next)
	clientChanges, err := g.applyClients(ctx, next)
	if err == nil && len(changes) > 0 {
		err = g.broker.Configure(ctx, next.Broker())
	}
	if err != nil {
		if _, undoErr := g.applyClients(ctx, running); undoErr != nil {
			g.log.Error("cannot restore the bridges and serial ports after a failed reload", "cause", undoErr)
		}
		return nil, err
	}
	console.Commit()
	listeners.Commit()
	g.logging.configure(next.Log)
	g.config.Store(next)
	return slices.Concat(changes, clientChanges), nil
}

// applyClients takes the bridges first, so that their spools are subscribed
// before a serial port can publish.
func (g *Gateway) applyClients(ctx context.Context, config *configs.Config) ([]string, error) {
	bridgeChanges, err := g.bridges.Apply(ctx, config.Bridges)
	if err != nil {
		return nil, err
	}
	serialChanges, err := g.serials.Apply(ctx, config.Serials)
	return slices.Concat(bridgeChanges, serialChanges), err
}

// applyAccess applies the valid password and ACL files of the running config.
// It returns what changed, and what it read.
func (g *Gateway) applyAccess(ctx context.Context) ([]string, configs.Inputs) {
	running := g.Config()
	next, inputs := running.WithCurrentAccess()
	changes := running.Changes(next)
	if len(changes) == 0 {
		return nil, inputs
	}
	if err := g.broker.Configure(ctx, next.Broker()); err != nil {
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
		listeners[i] = transport.Listener{Address: l.Address, WebSocket: l.IsWebSocket(), TLS: l.TLS, Origins: l.AllowedOrigins}
		if l.AllowedOrigins == nil && !l.AllowAnonymous {
			// A page needs a password here, and may come through a reverse proxy.
			listeners[i].Origins = []string{"*"}
		}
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
