package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/diagnose"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/admin"
)

func (g *Gateway) newAdmin() *admin.Server {
	return admin.NewServer(g.broker, site{g}, g.Config().Storage.Dir, g.log)
}

// adminChange is an admin.Change that may have had to do without its address.
type adminChange struct {
	*admin.Change
	gateway *Gateway
	unbound error
}

// prepareAdmin fails only for a reload that moves the console to an address that
// cannot be had. Otherwise data must flow, console or no console.
func (g *Gateway) prepareAdmin(next *configs.Config) (adminChange, error) {
	a := &next.Admin
	change, unbound := g.admin.Prepare(admin.Settings{Address: a.Address, TLS: a.TLS, Token: a.Token, Hosts: a.AllowedHosts})
	if unbound == nil {
		return adminChange{change, g, nil}, nil
	}
	if started := g.lastReload.Load() != nil; started && a.Address != g.Config().Admin.Address {
		return adminChange{}, bindError{unbound}
	}
	change, err := g.admin.Prepare(admin.Settings{})
	return adminChange{change, g, discreetError{unbound, next.Mask()}}, err
}

// Commit also makes a missing console known, and arranges to try again.
func (c adminChange) Commit() {
	g := c.gateway
	c.Change.Commit()
	if g.adminRetry != nil {
		g.adminRetry.Stop()
	}
	switch {
	case c.unbound == nil:
		g.broker.ClearAlarm("admin")
	case g.Config().Path == "":
		g.log.Warn(c.unbound.Error()) // Somebody is trying Limpet out, perhaps a second one.
	default:
		g.broker.RaiseAlarm("admin", c.unbound.Error())
		g.adminRetry = time.AfterFunc(bindRetry, g.retryAdmin)
	}
}

func (g *Gateway) retryAdmin() {
	g.changing.Lock()
	defer g.changing.Unlock()
	if g.stopped {
		return
	}
	if change, err := g.prepareAdmin(g.Config()); err == nil {
		change.Commit()
	}
}

// site is the gateway as the admin server sees it.
type site struct{ g *Gateway }

func (s site) Bridges() json.RawMessage     { return listJSON(s.g.bridges.Status()) }
func (s site) SerialPorts() json.RawMessage { return listJSON(s.g.serials.Status()) }
func (s site) Reload() json.RawMessage      { return toJSON(s.g.Reload()) }
func (s site) LastReload() json.RawMessage  { return toJSON(s.lastReload()) }

func (s site) Revert(ctx context.Context) (json.RawMessage, error) {
	if agent := s.g.agent.Load(); agent != nil {
		if err := agent.Revert(ctx); err != nil {
			return nil, fmt.Errorf("%w: the pushed config stays, as the gateway's own cannot be applied: %w", edge.ErrConflict, err)
		}
	}
	return s.LastReload(), nil
}

func (s site) Diagnose(ctx context.Context) ([]byte, error) {
	status, err := s.g.admin.Status(ctx)
	if err != nil {
		return nil, err
	}
	config := s.g.Config()
	report := diagnose.Report{
		Version: s.g.options.Version, DataDir: config.Storage.Dir, Config: config, Mask: s.g.mask(),
		Status: &status, Ports: s.g.serials.Status(), Log: s.g.logging.recent.Text(),
	}
	if agent := s.g.agent.Load(); agent != nil {
		report.Events = agent.Events()
	}
	return report.Archive()
}

// lastReload waits for a start that is under way, which has no result yet.
func (s site) lastReload() configs.ReloadResult {
	if s.g.lastReload.Load() == nil {
		s.g.changing.Lock()
		defer s.g.changing.Unlock()
	}
	return s.g.LastReload()
}

func (s site) DeadLetters(ctx context.Context, name string, after uint64, limit, payloadLimit int) ([]admin.DeadLetter, error) {
	found, err := s.g.bridges.DeadLetters(ctx, name, after, limit)
	letters := make([]admin.DeadLetter, len(found))
	for i, l := range found {
		letters[i] = admin.DeadLetter{
			ID: l.ID, Topic: l.Topic, UpstreamTopic: l.UpstreamTopic, Payload: admin.NewPayload(l.Payload, payloadLimit),
			Retain: l.Retain, Priority: l.Priority, AgeSeconds: l.AgeSeconds, Reason: l.Reason,
		}
	}
	return letters, markUnknown(err)
}

func (s site) CountDeadLetters(ctx context.Context, name string) (int64, uint64, error) {
	count, through, err := s.g.bridges.CountDeadLetters(ctx, name)
	return count, through, markUnknown(err)
}

func (s site) RetryDeadLetters(ctx context.Context, name string, from, through uint64) (int64, error) {
	count, err := s.g.bridges.Retry(ctx, name, bridge.Selection{From: from, Through: through})
	return count, markUnknown(err)
}

func (s site) ClearDeadLetters(ctx context.Context, name string, from, through uint64) (int64, error) {
	count, err := s.g.bridges.Clear(ctx, name, bridge.Selection{From: from, Through: through})
	return count, markUnknown(err)
}

// unknownBridge keeps its words, and is an edge.ErrNotFound.
type unknownBridge struct{ error }

func (unknownBridge) Unwrap() error { return edge.ErrNotFound }

func markUnknown(err error) error {
	if errors.Is(err, bridge.ErrUnknown) {
		return unknownBridge{err}
	}
	return err
}

func listJSON[T any](list []T) json.RawMessage { return toJSON(append([]T{}, list...)) }

func toJSON(status any) json.RawMessage {
	text, _ := json.Marshal(status) // The same go to $SYS, and have nothing that could fail.
	return text
}
