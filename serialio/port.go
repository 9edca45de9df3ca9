package serialio

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/sleep"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus/rtu"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus/tcp"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

const (
	// retryFirst is also how long DTR stays down when a port is reopened.
	retryFirst    = 100 * time.Millisecond
	localRetryMax = 2 * time.Second
	// stopWait bounds the wait for a driver that hangs in open or close.
	stopWait = 2 * time.Second
	// commandQueueBytes bounds the commands that wait for the device.
	commandQueueBytes = 256 << 10
)

var errIdle = errors.New("idle")

// port is one source of readings, from when it is configured until it is removed.
type port struct {
	name    string
	manager *Manager
	log     *slog.Logger
	client  *edge.Client
	monitor *monitor
	notices *notices
	// latest is the plan that run follows or is about to.
	latest atomic.Pointer[plan]
	// connection is nil while the port is closed.
	connection atomic.Pointer[connection]
	// resend says that the next reading is to go out whole, changed or not.
	resend atomic.Bool
	done   chan struct{}

	// The rest belongs to run.
	plan     *plan
	sequence compose.Sequence
	progress progress
	// These outlive a plan, since a reply to the old one may still come.
	bus  *rtu.Bus
	mbap *tcp.Client
	// idle ends the connection at idle_timeout. It is nil without one.
	idle *time.Timer
	// readBy is when publishing must give way to reading the device again. It is
	// zero if no input is lost by waiting.
	readBy time.Time
}

func (m *Manager) newPort(first *plan) (*port, error) {
	client, err := m.broker.OpenClient(context.Background(), edge.ClientOptions{
		ID: "$serial/" + first.Name, Kind: edge.Serial, Unhurried: true,
		MaxQueuedBytes: commandQueueBytes, WhenFull: edge.DropOldest,
	})
	if err != nil {
		return nil, err
	}
	log := m.log.With("serial", first.Name)
	p := &port{
		name: first.Name, manager: m, log: log, client: client,
		monitor: newMonitor(m.broker, log, first.Name), notices: newNotices(m.broker, client),
		done: make(chan struct{}), sequence: compose.Sequence{Run: strings.ToLower(rand.Text()[:8])},
	}
	first.seeker = m.finder.Seek(first.Name, first.selector)
	p.monitor.describe(first)
	p.replace(first)
	return p, nil
}

func (p *port) start() {
	// With a window of one, a command's age counts all of its wait.
	go p.obey(p.client.Resume(1))
	go p.run()
}

// replace makes run turn to next. No byte that arrives from now on is read by the old plan.
func (p *port) replace(next *plan) {
	old := p.latest.Load()
	if old != nil {
		next.keeper = old.keeper
	}
	if next.keeper == nil && next.learnsFields() {
		next.keeper = openKeeper(p.manager.broker, p.name)
	}
	p.monitor.setDeaf(p.client.SetSubscriptions(context.Background(), next.subscriptions()))
	next.ctx, next.end = context.WithCancel(context.Background())
	if p.latest.Store(next); old != nil {
		old.end()
	}
}

func (p *port) stop() {
	last := p.latest.Load()
	last.end()
	select {
	case <-p.done:
	case <-time.After(stopWait):
		p.log.Warn("the serial port did not stop in time, because its driver or the store hangs; leaving it behind")
	}
	last.seeker.Withdraw()
	last.keeper.close()
	p.client.Remove()
	p.notices.close()
	p.monitor.close()
}

func (p *port) run() {
	defer close(p.done)
	for next := p.latest.Load(); next != p.plan; next = p.latest.Load() {
		p.adopt(next)
		p.follow()
	}
	p.disconnect()
	p.plan.keeper.flush()
	p.monitor.stopping()
	p.announce()
}

// adopt carries over what should survive a change of settings: the open device,
// a half-read line, a CSV header, and which Modbus units owe a reply.
func (p *port) adopt(next *plan) {
	old := p.plan
	if old != nil {
		if !next.sameLink(old) || next.seeker != old.seeker {
			p.disconnect()
		}
		switch {
		case next.endpoint != old.endpoint: // What the old device said does not hold for this one.
			p.bus, p.mbap = nil, nil
		case old.decoder != nil && next.decoder != nil:
			next.decoder.TakeOver(old.decoder, p)
		case old.decoder != nil:
			old.decoder.End(p)
		}
	}
	if next.learnsFields() && next.keeper != nil {
		next.composer.Recall(next.keeper.memory, next.Format)
	}
	if p.plan, p.progress.revised = next, true; old == nil {
		p.notices.recall(next.unitsTopics())
	}
	p.monitor.describe(next)
	p.announce()
}

// follow keeps the port open until its plan ends.
func (p *port) follow() {
	ctx := p.plan.ctx
	for retry := retryFirst; ctx.Err() == nil; retry = min(2*retry, p.plan.retryMax()) {
		err := p.connect()
		opened := time.Now()
		if err == nil {
			err = p.serve()
		}
		if ctx.Err() != nil {
			return
		}
		p.disconnect()
		if time.Since(opened) > localRetryMax || errors.Is(err, errIdle) {
			retry = retryFirst
		}
		p.fail(err)
		sleep.For(ctx, retry)
	}
}

func (p *port) connect() error {
	if p.connection.Load() != nil {
		return nil
	}
	link, name, err := p.plan.open()
	if err == nil {
		p.connection.Store(&connection{link: link, monitor: p.monitor})
		p.monitor.opened(name)
	}
	return err
}

func (p *port) disconnect() {
	c := p.connection.Swap(nil)
	if c == nil {
		return
	}
	c.Close()
	p.readBy = time.Time{}
	p.plan.seeker.Release()
	if p.plan.decoder != nil {
		p.plan.decoder.End(p)
	}
}

// serve reads the open device until that fails, it falls silent or the plan ends.
func (p *port) serve() error {
	ctx, cancel := context.WithCancelCause(p.plan.ctx)
	defer cancel(nil)
	if p.idle = nil; p.plan.watchesIdle() {
		p.idle = time.AfterFunc(p.plan.IdleTimeout, func() { cancel(errIdle) })
		defer p.idle.Stop()
	}
	p.progress.restart()
	if p.plan.poller != nil {
		cancel(p.master(ctx, p.connection.Load()))
	} else {
		cancel(p.stream(ctx, p.connection.Load()))
	}
	return context.Cause(ctx)
}

// ready marks a port that has opened as online, unless reopening proves nothing:
// only a reading, or other settings, cure one that gives none.
func (p *port) ready() {
	switch state := p.monitor.state(); {
	case state == Stale && (p.plan.watchesIdle() || p.plan.asks()):
	case state == Garbled && !p.progress.revised:
	default:
		p.setState(Online, wire.Problem{})
	}
	p.progress.revised = false
}

func (p *port) fail(err error) {
	const cure = "check its cable and power; the port reopens by itself"
	problem, explained := errors.AsType[*wire.Problem](err)
	switch {
	case explained:
		p.setState(Offline, *problem)
	case errors.Is(err, errIdle) && p.progress.rejects > 0 && p.progress.readings == 0:
		p.setGarbled(p.monitor.lastRejectReason())
	case errors.Is(err, errIdle):
		p.setState(Stale, wire.Problem{Cause: fmt.Sprintf("no reading from the device for %v", p.plan.IdleTimeout), Cure: cure})
	case errors.Is(err, io.EOF), errors.Is(err, syscall.EIO):
		p.setState(Offline, wire.Problem{Cause: "the device was unplugged", Cure: cure})
	default:
		p.setState(Offline, wire.Problem{Cause: "the device failed: " + err.Error(), Cure: cure})
	}
}

func (p *port) setState(state State, why wire.Problem) {
	if !p.monitor.setState(state, why) {
		return
	}
	if state == Online { // The other states are logged as alarms.
		p.log.Info("serial port online", "device", p.monitor.snapshot().Device)
	}
	p.announce()
}
