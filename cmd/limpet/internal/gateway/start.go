package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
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

// A choice is the config to start on. If it is the saved copy, refusal says
// what is wrong with the files.
type choice struct {
	config  *configs.Config
	refusal error
	inputs  configs.Inputs // what was read on the way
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
	if errors.As(err, new(bindError)) && chosen.refusal == nil {
		chosen, err = g.activateCopy(chosen, err)
	}
	switch {
	case err == nil:
		g.announceStart(chosen)
		return nil
	case chosen.refusal != nil:
		return fmt.Errorf("%w; nor can the last config that worked be started: %w", chosen.refusal, err)
	default:
		return err
	}
}

// choose loads the config or, if that is broken, the last one that worked.
func (g *Gateway) choose() (choice, error) {
	config, err := configs.Load(g.options.Source)
	if err == nil {
		return choice{config: config, inputs: config.Inputs}, nil
	}
	saved, noCopy := configs.LoadLastGood(g.options.Source)
	if noCopy != nil {
		return choice{}, err
	}
	return choice{config: saved, refusal: err, inputs: saved.Inputs.With(inputsOf(err))}, nil
}

// openBroker locks the data directory. A standby waits for it, and keeps up
// with the config meanwhile.
func (g *Gateway) openBroker(ctx context.Context) (choice, error) {
	chosen, err := g.choose()
	if err != nil {
		return choice{}, err
	}
	tuneCollector()
	onQuiet := releaseWhenQuiet(ctx)
	for waited := false; ; waited = true {
		g.config.Store(chosen.config)
		g.logging.configure(chosen.config.Log)
		if err := chosen.config.KeepNodeID(); err != nil {
			return choice{}, fmt.Errorf("cannot use data directory %s: %w: make it writable for this user, or choose another with --data or storage.dir", chosen.config.Storage.Dir, err)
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
			return choice{}, ctx.Err()
		}
		if chosen.inputs.Changed() {
			if chosen, err = g.choose(); err != nil {
				return choice{}, err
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

// activateCopy is for a config that a reload refused, because a new listener
// cannot bind, and that was still there at the next boot. A port that is busy
// for the copy too is simply an error.
func (g *Gateway) activateCopy(failed choice, cause error) (choice, error) {
	saved, err := configs.LoadLastGood(g.options.Source)
	if err != nil || saved.Storage.Dir != failed.config.Storage.Dir || slices.Equal(addressesOf(saved), addressesOf(failed.config)) {
		return choice{}, cause
	}
	if _, err := g.apply(saved); err != nil {
		return choice{}, cause
	}
	return choice{config: saved, refusal: cause, inputs: saved.Inputs.With(failed.inputs)}, nil
}

func (g *Gateway) announceStart(chosen choice) {
	config := chosen.config
	g.onCopy = chosen.refusal != nil
	notifyReady(g.onCopy)
	for i, addr := range g.server.Addrs() {
		listener := config.Listeners[i]
		g.log.Info("listening", "address", addr.String(), "protocol", listener.Protocol, "tls", listener.TLS != nil)
	}
	g.log.Info("started", "version", g.options.Version, "node_id", config.NodeID, "config", cmp.Or(config.Path, "none"), "data", config.Storage.Dir)
	if config.Storage.Volatile && !config.Storage.AllowVolatile {
		g.broker.RaiseAlarm("storage/volatile", config.Storage.Dir+" is only in memory, so a reboot loses every stored message; name a directory on a disk with --data")
	}
	result := configs.ReloadResult{Warnings: config.Warnings}
	if g.onCopy {
		result.Problems = problemsOf(chosen.refusal)
	}
	g.conclude(result, chosen.refusal, chosen.inputs)
}
