package serialio

import (
	"context"
	"errors"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/serialio/internal/reading"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// publishWait is the longest that a message waits for room at the broker.
const publishWait = 10 * time.Second

var errBrokerBehind = errors.New("the broker's storage is not keeping up with the device")

// publishReading hands r's messages to the broker without waiting for the disk.
// An error says why r makes no messages.
func (p *port) publishReading(composer *reading.Composer, r reading.Reading) error {
	if p.refused.Swap(false) {
		p.plan.forgetSent()
	}
	messages, unchanged, err := composer.Compose(r, &p.sequence)
	if err != nil {
		return err
	}
	if p.idle != nil {
		p.idle.Reset(p.plan.IdleTimeout)
	}
	p.setState(Online, tty.Problem{})
	p.monitor.read(messages, unchanged)
	for _, m := range messages {
		p.publish(edge.Message{Topic: m.Topic, Payload: m.Payload, QoS: byte(p.plan.QoS), Retain: p.plan.Retain}, p.waitUntil, true)
	}
	return nil
}

// publish shows every message that the broker does not take. It counts those
// that it does if they are readings.
func (p *port) publish(m edge.Message, waitUntil time.Time, isReading bool) {
	done := func(err error) {
		if err != nil {
			p.refused.Store(true)
			p.monitor.refused(sample(m.Topic, m.Payload, explainRefusal(err)))
		} else if isReading {
			p.monitor.update(func(s *Status) { s.Published++ })
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), max(time.Until(waitUntil), time.Millisecond))
	defer cancel()
	if err := p.client.Publish(ctx, m, done); err != nil {
		done(err)
	}
}

func explainRefusal(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errBrokerBehind
	case errors.Is(err, edge.ErrNoRoom):
		return errors.New("the disk, a queue with when_full = \"reject\" or max_retained_bytes is full")
	case errors.Is(err, edge.ErrStorage):
		return errors.New("it could not be written to disk, though it may still be delivered")
	case errors.Is(err, edge.ErrInvalid):
		return errors.New("it is over max_packet_size or max_topic_levels")
	}
	return err
}

// announce brings the port's retained topics in line with its state. They stay
// off the disk: after a power cut, "online" would be a lie.
func (p *port) announce() {
	wanted := p.announcements()
	for topic := range p.announced {
		if _, kept := wanted[topic]; !kept {
			p.publishRetained(topic, "")
		}
	}
	for topic, text := range wanted {
		if p.announced[topic] != text {
			p.publishRetained(topic, text)
		}
	}
	p.announced = wanted
}

func (p *port) announcements() map[string]string {
	wanted := map[string]string{}
	add := func(topic string, state State) {
		if state == Stale {
			state = Offline
		}
		if state != Starting && *p.plan.AvailabilityTopic != "" {
			wanted[topic] = string(state)
		}
	}
	status := p.monitor.snapshot()
	add(*p.plan.AvailabilityTopic, status.State)
	for i, unit := range status.Units {
		add(unit.Topic+"/"+availabilityLevel, unit.State)
		if units := p.plan.Devices[i].unitsJSON(); units != "" {
			wanted[unit.Topic+"/"+unitsLevel] = units
		}
	}
	return wanted
}

func (p *port) publishRetained(topic, text string) {
	m := edge.Message{Topic: topic, Payload: []byte(text), QoS: 1, Retain: true, Transient: true}
	p.publish(m, time.Now().Add(publishWait), false)
}
