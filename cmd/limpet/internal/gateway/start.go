package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/sleep"
	"github.com/limpet-mqtt/limpet/edge/transport"
	"github.com/limpet-mqtt/limpet/serialio"
)

const (
	// standbyInterval is how often a standby tries the lock, and then the ports.
	standbyInterval = 250 * time.Millisecond
	// handoverTries gives the process that held the lock time to close its ports.
	handoverTries = 20
)

// A candidate is a config to start on. If it is not what the files and the
// fleet ask for, refusal says why.
type candidate struct {
	layers
	config  *configs.Config
	refusal error
	inputs  configs.Inputs // what was read on the way
}

// newCandidate falls back on the gateway's own config if a push cannot be loaded.
func newCandidate(l layers, refusal error) candidate {
	config, inputs, err := l.resolve((*configs.Config).WithProvenPush)
	if err != nil {
		config = l.local.Keeping(l.choice.Retention)
	}
	return candidate{l, config, cmp.Or(refusal, err), inputs.With(inputsOf(refusal))}
}

func (g *Gateway) start(ctx context.Context) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	chosen, err := g.openBroker(ctx)
	if err == nil {
		followHeapLimit(ctx, g.heapLimit)
		err = g.startCore()
	}
	if err == nil {
		err = g.activate(ctx, chosen.config)
	}
	if errors.As(err, new(bindError)) {
		chosen, err = g.activateFallback(chosen, err)
	}
	switch {
	case err == nil:
		g.announceStart(chosen)
		return nil
	case chosen.onCopy:
		return fmt.Errorf("%w; nor can the last config that worked be started: %w", chosen.refusal, err)
	default:
		return err
	}
}

// choose loads the config or, if that is broken, the last one that worked.
func (g *Gateway) choose() (candidate, error) {
	local, refusal := configs.Load(g.options.Source)
	if refusal != nil {
		var noCopy error
		if local, noCopy = configs.LoadLastGood(g.options.Source); noCopy != nil {
			return candidate{}, refusal
		}
	}
	return newCandidate(layers{local, refusal != nil, fleet.Stored(local.Storage.Dir)}, refusal), nil
}

// openBroker locks the data directory. A standby waits for it, and keeps up
// with the config meanwhile.
func (g *Gateway) openBroker(ctx context.Context) (candidate, error) {
	chosen, err := g.choose()
	if err != nil {
		return candidate{}, err
	}
	tuneCollector()
	onQuiet := releaseWhenQuiet(ctx)
	for waited := false; ; waited = true {
		g.config.Store(chosen.config)
		g.logging.configure(chosen.config.Log)
		g.logging.recent.SetMask(chosen.config.Mask())
		if err := chosen.local.KeepNodeID(); err != nil {
			return candidate{}, fmt.Errorf("cannot use data directory %s: %w: make it writable for this user, or choose another with --data or storage.dir", chosen.config.Storage.Dir, err)
		}
		g.broker, err = edge.Open(edge.Options{Settings: chosen.config.Broker(), Log: g.log, Version: g.options.Version, OnQuiet: onQuiet})
		if !g.options.Standby || !errors.Is(err, edge.ErrLocked) {
			return chosen, err
		}
		if !waited {
			g.log.Info("standing by until the data directory is free", "dir", chosen.config.Storage.Dir)
		}
		notifyStandingBy()
		if !sleep.For(ctx, standbyInterval) {
			return candidate{}, ctx.Err()
		}
		if chosen.inputs.Changed() || !reflect.DeepEqual(chosen.choice, fleet.Stored(chosen.local.Storage.Dir)) {
			if chosen, err = g.choose(); err != nil {
				return candidate{}, err
			}
		}
	}
}

func (g *Gateway) startCore() error {
	server, err := transport.NewServer(g.broker, g.log)
	if err != nil {
		return err
	}
	g.server = server
	g.bridges = bridge.NewManager(g.broker, g.log)
	g.serials = serialio.NewManager(g.broker, g.log)
	g.discovery = serialio.NewDiscovery(g.serials)
	g.admin = g.newAdmin()
	ctx, cancel := context.WithCancel(context.Background())
	g.stopCore, g.coreDone = cancel, make(chan struct{})
	go func() {
		defer close(g.coreDone)
		g.coreErr = server.Run(ctx)
	}()
	return nil
}

// activate opens the doors of a broker that has just been opened with config.
func (g *Gateway) activate(ctx context.Context, config *configs.Config) error {
	for try := 0; ; try++ {
		_, err := g.apply(config)
		if err == nil || !g.options.Standby || try == handoverTries || !sleep.For(ctx, standbyInterval) {
			return err
		}
	}
}

// activateFallback is for a listener that cannot bind. A pushed config gives way
// to the gateway's own, and that to the last one that worked, since a reload may
// have refused it for the same reason. A port that is busy for both is an error.
func (g *Gateway) activateFallback(failed candidate, cause error) (candidate, error) {
	fallback := failed
	if failed.config.Push == nil {
		saved, err := configs.LoadLastGood(g.options.Source)
		if err != nil || saved.Storage.Dir != failed.config.Storage.Dir {
			return failed, cause
		}
		fallback.local, fallback.onCopy = saved, true
	}
	fallback.config = fallback.local.Keeping(failed.choice.Retention)
	fallback.refusal, fallback.inputs = cause, fallback.local.Inputs.With(failed.inputs)
	if slices.Equal(addressesOf(fallback.config), addressesOf(failed.config)) {
		return failed, cause
	}
	if _, err := g.apply(fallback.config); err != nil {
		return failed, cause
	}
	return fallback, nil
}

func (g *Gateway) announceStart(chosen candidate) {
	config := chosen.config
	g.layers = chosen.layers
	notifyReady(chosen.refusal != nil)
	for i, addr := range g.server.Addrs() {
		listener := config.Listeners[i]
		g.log.Info("listening", "address", addr.String(), "protocol", listener.Protocol, "tls", listener.TLS != nil)
	}
	g.log.Info("started", "version", g.options.Version, "node_id", config.NodeID, "config", cmp.Or(config.Path, "none"), "data", config.Storage.Dir)
	if config.Storage.Volatile && !config.Storage.AllowVolatile {
		g.broker.RaiseAlarm("storage/volatile", config.Storage.Dir+" is only in memory, so a reboot loses every stored message; name a directory on a disk with --data")
	}
	result := configs.ReloadResult{Warnings: config.Warnings}
	if chosen.refusal != nil {
		result.Problems = problemsOf(chosen.refusal)
	}
	g.conclude(result, chosen.refusal, chosen.inputs)
}
