// Package gateway runs the whole of Limpet as one process: it joins the broker
// to its listeners, bridges and serial ports, and keeps them in step with the
// config.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/edge/transport"
	"github.com/limpet-mqtt/limpet/serialio"
)

// stopGrace is what a shutdown may take beyond one wait for the disk.
const stopGrace = 10 * time.Second

// Options is what the command line says.
type Options struct {
	Source configs.Source
	// Standby waits for a locked data directory instead of failing.
	Standby bool
	Version string
	// LogOutput receives the log.
	LogOutput io.Writer
}

// Gateway is a running Limpet.
type Gateway struct {
	options Options
	logging *logging
	log     *slog.Logger
	watcher *configs.Watcher

	broker    *edge.Broker
	server    *transport.Server
	bridges   *bridge.Manager
	serials   *serialio.Manager
	discovery *serialio.Discovery
	admin     *admin.Server

	stopCore context.CancelFunc
	coreDone chan struct{} // closed when the core's goroutine has ended
	coreErr  error

	// changing is held to start, reload or stop, and guards the fields below it.
	changing sync.Mutex
	stopped  bool
	// layers is what config is made of.
	layers     layers
	retry      *time.Timer
	adminRetry *time.Timer

	agent      atomic.Pointer[fleet.Agent] // nil until a config has [fleet]
	config     atomic.Pointer[configs.Config]
	lastReload atomic.Pointer[configs.ReloadResult]
}

// Run serves until ctx ends or SIGTERM or SIGINT arrives, then commits and returns nil.
func Run(ctx context.Context, options Options) error {
	// These come first: the default for each of them is to kill the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	signal.Ignore(syscall.SIGPIPE)
	ctx, cancel := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer cancel()

	g := &Gateway{options: options, logging: newLogging(options.LogOutput)}
	defer g.logging.close()
	g.log = g.logging.logger()
	g.watcher = configs.NewWatcher(g.log)

	err := g.start(ctx)
	if err == nil {
		g.serve(ctx, hangups)
	} else if ctx.Err() != nil {
		err = nil // told to stop while starting
	}
	return errors.Join(err, g.stop())
}

// Config returns the config in force.
func (g *Gateway) Config() *configs.Config { return g.config.Load() }

// serve returns when ctx ends or the core fails.
func (g *Gateway) serve(ctx context.Context, hangups <-chan os.Signal) {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workers.Go(func() { g.feedWatchdog(ctx) })
	if g.Config().Path != "" {
		workers.Go(func() { g.watcher.Run(ctx, g.reloadSaved) })
	}
	for {
		select {
		case <-hangups:
			g.Reload()
		case <-g.coreDone:
			return
		case <-ctx.Done():
			return
		}
	}
}

// stop ends whatever start has begun, sources of messages first.
func (g *Gateway) stop() error {
	g.changing.Lock()
	g.stopped = true
	g.cancelRetry()
	g.changing.Unlock()
	if agent := g.agent.Load(); agent != nil {
		agent.Close()
	}
	notifyStopping()
	if g.server == nil {
		return nil
	}
	select {
	case <-g.coreDone:
		return fmt.Errorf("the broker stopped by itself: %w", g.coreErr)
	default:
	}
	g.admin.Close()
	g.discovery.Close()
	g.serials.Close()
	g.bridges.Close()
	ctx, cancel := context.WithTimeout(context.Background(), g.Config().Storage.Timeout+stopGrace)
	defer cancel()
	if err := g.broker.Shutdown(ctx); err != nil {
		return fmt.Errorf("the last commit failed: %w", err)
	}
	g.stopCore()
	<-g.coreDone
	if g.lastReload.Load() != nil {
		g.log.Info("stopped")
	}
	return nil
}
