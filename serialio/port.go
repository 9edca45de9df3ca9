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
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

const (
	// retryFirst is also how long DTR stays down when a port is reopened.
	retryFirst = 100 * time.Millisecond
	retryMax   = 2 * time.Second
	// stopWait bounds the wait for a driver that hangs in open or close.
	stopWait = 2 * time.Second
	// commandQueueBytes bounds the commands that wait for the device.
	commandQueueBytes = 256 << 10
)

var errIdle = errors.New("idle")

// port is one serial port, from when it is configured until it is removed.
type port struct {
	name    string
	log     *slog.Logger
	client  *edge.Client
	monitor *monitor
	// latest is the plan that run follows or is about to.
	latest atomic.Pointer[plan]
	// device is nil while the port is closed.
	device atomic.Pointer[tty.Device]
	// refused says that the broker has turned a message down since the last reading.
	refused atomic.Bool
	done    chan struct{}

	// The rest belongs to run.
	plan      *plan
	sequence  compose.Sequence
	announced map[string]string
	// owesNews says that the broker had no room for an announcement.
	owesNews bool
	// idle ends the connection at idle_timeout. It is nil without one.
	idle *time.Timer
	// readBy is when publishing must give way to reading the device again. It is
	// zero if no input is lost by waiting.
	readBy time.Time
}

func (m *Manager) newPort(ctx context.Context, first *plan) (*port, error) {
	client, err := m.broker.OpenClient(ctx, edge.ClientOptions{
		ID: "$serial/" + first.Name, Kind: edge.Serial, Unhurried: true,
		MaxQueuedBytes: commandQueueBytes, WhenFull: edge.DropOldest,
	})
	if err != nil {
		return nil, err
	}
	if err := client.SetSubscriptions(ctx, first.subscriptions()); err != nil {
		client.Remove()
		return nil, err
	}
	log := m.log.With("serial", first.Name)
	p := &port{
		name: first.Name, log: log, client: client, monitor: newMonitor(m.broker, log, first.Name),
		announced: map[string]string{}, done: make(chan struct{}), sequence: compose.Sequence{Run: strings.ToLower(rand.Text()[:8])},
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
	next.ctx, next.end = context.WithCancel(context.Background())
	if old := p.latest.Swap(next); old != nil {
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
	p.client.Remove()
	p.monitor.close()
}

func (p *port) run() {
	defer close(p.done)
	for next := p.latest.Load(); next != p.plan; next = p.latest.Load() {
		p.adopt(next)
		p.follow()
	}
	p.disconnect()
	p.monitor.stopping()
	p.announce()
}

// adopt carries over what should survive a change of settings: the open device,
// a half-read line, a CSV header, and which Modbus units owe a reply.
func (p *port) adopt(next *plan) {
	if old := p.plan; old != nil {
		if !next.sameLink(old) || next.seeker != old.seeker {
			p.disconnect()
		}
		switch {
		case next.selector != old.selector: // What the old device said does not hold for this one.
		case old.decoder != nil && next.decoder != nil:
			next.decoder.TakeOver(old.decoder, p)
		case old.poller != nil && next.poller != nil:
			next.poller.TakeOver(old.poller)
		case old.decoder != nil:
			old.decoder.End(p)
		}
	}
	p.plan = next
	p.monitor.describe(next)
	p.announce()
}

// follow keeps the port open until its plan ends.
func (p *port) follow() {
	ctx := p.plan.ctx
	for retry := retryFirst; ctx.Err() == nil; retry = min(2*retry, retryMax) {
		err := p.connect()
		if err == nil {
			opened := time.Now()
			if err = p.serve(); ctx.Err() != nil {
				return
			}
			p.disconnect()
			if time.Since(opened) > retryMax || errors.Is(err, errIdle) {
				retry = retryFirst
			}
		}
		p.fail(err)
		select {
		case <-ctx.Done():
		case <-time.After(retry):
		}
	}
}

func (p *port) connect() error {
	if p.device.Load() != nil {
		return nil
	}
	path, err := p.plan.seeker.Take()
	if err != nil {
		return err
	}
	device, err := tty.Open(path, p.plan.line)
	if err != nil {
		p.plan.seeker.Release()
		return err
	}
	p.device.Store(device)
	p.monitor.opened(path)
	return nil
}

func (p *port) disconnect() {
	device := p.device.Swap(nil)
	if device == nil {
		return
	}
	device.Close()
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
	if p.idle = nil; p.plan.IdleTimeout > 0 {
		p.idle = time.AfterFunc(p.plan.IdleTimeout, func() { cancel(errIdle) })
		defer p.idle.Stop()
	}
	if p.plan.poller != nil {
		cancel(p.poll(ctx, p.device.Load()))
	} else {
		cancel(p.stream(ctx, p.device.Load()))
	}
	return context.Cause(ctx)
}

// ready marks a port that has opened as online, unless it is stale: only a reading cures that.
func (p *port) ready() {
	if p.monitor.state() != Stale || p.plan.IdleTimeout == 0 {
		p.setState(Online, tty.Problem{})
	}
}

func (p *port) fail(err error) {
	const cure = "check its cable and power; the port reopens by itself"
	problem, explained := errors.AsType[*tty.Problem](err)
	switch {
	case explained:
		p.setState(Offline, *problem)
	case errors.Is(err, errIdle):
		p.setState(Stale, tty.Problem{Cause: fmt.Sprintf("no reading from the device for %v", p.plan.IdleTimeout), Cure: cure})
	case errors.Is(err, io.EOF), errors.Is(err, syscall.EIO):
		p.setState(Offline, tty.Problem{Cause: "the device was unplugged", Cure: cure})
	default:
		p.setState(Offline, tty.Problem{Cause: "the device failed: " + err.Error(), Cure: cure})
	}
}

func (p *port) setState(state State, why tty.Problem) {
	changed := p.monitor.setState(state, why)
	if changed && state == Online { // The other states are logged as alarms.
		p.log.Info("serial port online", "device", p.monitor.snapshot().Device)
	}
	if changed || p.owesNews {
		p.announce()
	}
}
