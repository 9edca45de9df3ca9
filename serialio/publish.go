package serialio

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

const (
	// publishWait is the longest that a message waits for room at the broker.
	publishWait = 10 * time.Second
	// noUnit is the index of the Modbus device for a port that has none.
	noUnit = -1
)

var errBrokerBehind = errors.New("the broker's storage is not keeping up with the device")

// publishReading hands r's messages to the broker without waiting for the disk.
// An error says why r makes no messages.
func (p *port) publishReading(unit int, composer *compose.Composer, r telemetry.Reading) error {
	if p.resend.Swap(false) {
		for _, composer := range p.plan.composers() {
			composer.Forget()
		}
	}
	result, err := composer.Compose(r, &p.sequence)
	if err != nil {
		return err
	}
	if p.idle != nil {
		p.idle.Reset(p.plan.IdleTimeout)
	}
	p.progress.read(r.At)
	p.setState(Online, wire.Problem{})
	p.monitor.read(unit, r, result)
	if result.Learned {
		p.plan.keeper.save(result.Crowded)
		p.announce()
	}
	if observe := p.manager.observer.Load(); observe != nil {
		device := ""
		if unit != noUnit {
			device = p.plan.Devices[unit].Name
		}
		(*observe)(p.name, device, result.Instance, composer.Describe(r, result))
	}
	waitUntil := p.waitLimit()
	for _, m := range result.Messages {
		message := edge.Message{Topic: m.Topic, Payload: m.Payload, QoS: byte(p.plan.QoS), Retain: p.plan.Retain}
		if m.Stamped {
			message.Stamped, message.Waited = true, time.Since(r.At)
		}
		p.publish(message, waitUntil)
	}
	return nil
}

// waitLimit returns how long what is published now may wait for the broker.
func (p *port) waitLimit() time.Time { return cmp.Or(p.readBy, time.Now().Add(publishWait)) }

// publish counts a reading's message as published, or shows it as lost.
func (p *port) publish(m edge.Message, waitUntil time.Time) {
	done := func(err error) {
		if err == nil {
			p.monitor.published()
			return
		}
		p.resend.Store(true)
		p.monitor.refused(sample(m.Topic, m.Payload, explainRefusal(err)))
	}
	if err := offer(p.client, m, waitUntil, done); err != nil {
		done(err)
	}
}

// offer fails if the broker is too busy to look at m by that time. Otherwise done hears the outcome.
func offer(client *edge.Client, m edge.Message, waitUntil time.Time, done func(error)) error {
	ctx, cancel := context.WithDeadline(context.Background(), waitUntil)
	defer cancel()
	return client.Publish(ctx, m, done)
}

func explainRefusal(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errBrokerBehind
	case errors.Is(err, edge.ErrNoRoom):
		return errors.New("the store, a queue with a limit or max_retained_bytes is full")
	case errors.Is(err, edge.ErrStorage):
		return errors.New("it could not be written to disk, though it may still be delivered")
	case errors.Is(err, edge.ErrInvalid):
		return errors.New("it is over max_packet_size or max_topic_levels")
	}
	return err
}

// announce brings the port's retained topics in line with its state.
func (p *port) announce() {
	wanted := map[string]notice{}
	add := func(topic string, state State) {
		if state != Starting && *p.plan.AvailabilityTopic != "" {
			wanted[topic] = notice{text: state.availability()}
		}
	}
	state, units := p.monitor.states()
	add(*p.plan.AvailabilityTopic, state)
	for i, d := range p.plan.Devices {
		add(d.Topic+"/"+availabilityLevel, units[i])
		if d.findsModels() { // Until it has, what was found before stands.
			wanted[d.Topic+"/"+compose.UnitsLevel] = p.notices.holds(d.Topic + "/" + compose.UnitsLevel)
		}
	}
	for topic, text := range p.plan.units() {
		wanted[topic] = notice{text: text, durable: true}
	}
	p.notices.set(wanted, p.waitLimit())
}
