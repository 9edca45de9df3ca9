package serialio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus/rtu"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus/tcp"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// The topics of a Modbus device are its own topic and, below that:
const (
	availabilityLevel = "availability"
	setLevel          = "set"    // after a point's name
	resultLevel       = "result" // likewise, and after a command topic
)

// master polls the Modbus units on an open connection.
func (p *port) master(ctx context.Context, conn *connection) error {
	p.readBy = time.Time{} // Units speak only when asked.
	transport := p.transport(conn)
	socket, isRemote := conn.link.(*wire.Socket)
	if !isRemote {
		p.ready()
		return p.plan.poller.Run(ctx, transport, p)
	}
	redial := func(ctx context.Context) error {
		err := socket.Redial(ctx)
		if err == nil {
			p.monitor.opened(p.plan.address.HostPort)
		}
		return err
	}
	return p.plan.poller.Run(ctx, tcp.NewRedialer(transport, redial), p)
}

func (p *port) transport(conn *connection) modbus.Transport {
	if p.plan.speaksModbusTCP() {
		p.mbap = cmp.Or(p.mbap, &tcp.Client{})
		p.mbap.Attach(conn)
		return p.mbap
	}
	p.bus = cmp.Or(p.bus, &rtu.Bus{})
	p.bus.Attach(conn, rtu.Timing{Char: p.plan.line.CharTime(), Gap: cmp.Or(p.plan.FrameGap, rtu.FrameGap(p.plan.Baud))})
	return p.bus
}

// Polled implements modbus.Observer.
func (p *port) Polled(unit int, r telemetry.Reading, refusals []error) {
	p.ready() // A device that takes no second client accepts it first, so connecting proves nothing.
	device := p.plan.Devices[unit]
	state, cause := Online, ""
	for _, refusal := range refusals {
		cause = refusal.Error()
		p.monitor.rejected(sample(device.Topic, nil, fmt.Errorf("%s: %w", device.Name, refusal)))
	}
	if len(r.Fields) == 0 {
		p.setUnit(unit, Garbled, cause+"; check unit_id, and the profile or points", func(u *UnitStatus) { u.Exceptions += uint64(len(refusals)) })
		return
	}
	if err := p.publishReading(unit, p.plan.unitComposers[unit], r); err != nil {
		state, cause = Garbled, err.Error()
		p.monitor.rejected(sample(device.Topic, telemetry.AppendObject(nil, r.Fields), err))
	}
	p.setUnit(unit, state, cause, func(u *UnitStatus) {
		u.Exceptions += uint64(len(refusals))
		u.Readings++
	})
}

// Missed implements modbus.Observer.
func (p *port) Missed(unit int, cause error, offline bool) {
	p.ready()
	device := p.plan.Devices[unit]
	_, states := p.monitor.states()
	if offline {
		states[unit] = Offline
	}
	silence, isSilence := errors.AsType[*modbus.NoReply](cause)
	damaged := isSilence && len(silence.Instead) > 0
	if damaged {
		p.monitor.rejected(sample(device.Topic, fmt.Appendf(nil, "% x", silence.Instead), fmt.Errorf("%s: %w", device.Name, cause)))
	}
	p.setUnit(unit, states[unit], cause.Error(), func(u *UnitStatus) {
		if damaged {
			u.BadReplies++
		} else {
			u.Timeouts++
		}
	})
}

func (p *port) setUnit(unit int, state State, cause string, count func(*UnitStatus)) {
	changed := false
	p.monitor.update(func(s *Status) {
		u := &s.Units[unit]
		changed = u.set(state, cause)
		count(u)
	})
	if changed {
		p.announce()
	}
}
