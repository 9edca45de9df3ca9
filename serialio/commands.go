package serialio

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

var (
	// A bridge brings in the same retained message at every reconnect, so even
	// one that arrives live may be a replay.
	errRetainedCommand = errors.New("retained commands are not obeyed; publish it without the retain flag")
	errPortClosed      = errors.New("the port is not open")
	errTopicChanged    = errors.New("the port no longer takes commands on this topic")
)

// subscriptions lists where the port takes commands. They ask for no retained
// messages, and for the flag on live ones.
func (p *plan) subscriptions() (subs []edge.Subscription) {
	add := func(filter string) {
		const noRetained = 2
		subs = append(subs, edge.Subscription{
			Filter: filter, QoS: 1, Upgrade: true, NoLocal: true, RetainAsPublished: true, RetainHandling: noRetained,
		})
	}
	if p.CommandTopic != "" {
		add(p.CommandTopic)
	}
	for _, d := range p.Devices {
		add(d.Topic + "/+/" + setLevel)
	}
	return subs
}

// obey carries out commands, one at a time, until the client closes.
func (p *port) obey(commands <-chan edge.Delivery) {
	for d := range commands {
		plan := p.latest.Load()
		var err error
		if plan.poller != nil {
			err = p.writePoint(plan, d)
		} else {
			err = p.writeCommand(plan, d)
		}
		if err != nil {
			p.monitor.droppedCommand(sample(d.Topic, d.Payload, err))
		} else {
			p.monitor.update(func(s *Status) { s.Commands++ })
		}
		p.client.Ack(d)
	}
}

// commandDeadline returns when a command becomes stale, or why it is not to be obeyed at all.
func (p *plan) commandDeadline(d edge.Delivery) (time.Time, error) {
	left := p.CommandTimeout - d.Age
	if d.Expiry > 0 {
		left = min(left, d.Expiry)
	}
	switch {
	case d.Retain:
		return time.Time{}, errRetainedCommand
	case left <= 0:
		return time.Time{}, fmt.Errorf("it waited longer than command_timeout (%v)", p.CommandTimeout)
	}
	return time.Now().Add(left), nil
}

func (p *port) writeCommand(plan *plan, d edge.Delivery) error {
	deadline, err := plan.commandDeadline(d)
	device := p.device.Load()
	switch {
	case err != nil:
		return err
	case device == nil:
		return errPortClosed
	case d.Topic != plan.CommandTopic:
		return errTopicChanged
	}
	data := plan.frameCommand(d.Payload)
	// A command that has begun gets the time that it needs on the wire.
	err = device.Write(data, deadline.Add(time.Duration(len(data))*plan.line.CharTime()))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("the device did not take it within command_timeout; it may have got a part")
	case err == nil:
		p.monitor.update(func(s *Status) { s.BytesOut += uint64(len(data)) })
	}
	return err
}

func (p *plan) frameCommand(payload []byte) []byte {
	ending := []byte(*p.CommandEnding)
	switch {
	case p.format.Encode != nil:
		return p.format.Encode(payload)
	case bytes.HasSuffix(payload, ending):
		return payload
	}
	return slices.Concat(payload, ending)
}
