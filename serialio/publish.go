package serialio

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// publishWait is the longest that a message waits for room at the broker.
const publishWait = 10 * time.Second

var errBrokerBehind = errors.New("the broker's storage is not keeping up with the device")

// publishReading hands r's messages to the broker without waiting for the disk.
// An error says why r makes no messages.
func (p *port) publishReading(composer *compose.Composer, r telemetry.Reading) error {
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
	waitUntil := p.waitLimit()
	for _, m := range messages {
		p.publish(edge.Message{Topic: m.Topic, Payload: m.Payload, QoS: byte(p.plan.QoS), Retain: p.plan.Retain}, waitUntil, true)
	}
	return nil
}

// waitLimit returns how long what is published now may wait for the broker.
func (p *port) waitLimit() time.Time { return cmp.Or(p.readBy, time.Now().Add(publishWait)) }

// publish shows every message that the broker does not take. It counts those
// that it does if they are readings.
func (p *port) publish(m edge.Message, waitUntil time.Time, isReading bool) {
	if err := p.offer(m, waitUntil, isReading); err != nil {
		p.lose(m, err)
	}
}

// offer is publish, but if the broker is too busy to look at m, it is the caller's still.
func (p *port) offer(m edge.Message, waitUntil time.Time, isReading bool) error {
	ctx, cancel := context.WithDeadline(context.Background(), waitUntil)
	defer cancel()
	return p.client.Publish(ctx, m, func(err error) {
		if err != nil {
			p.lose(m, err)
		} else if isReading {
			p.monitor.update(func(s *Status) { s.Published++ })
		}
	})
}

func (p *port) lose(m edge.Message, why error) {
	p.refused.Store(true)
	p.monitor.refused(sample(m.Topic, m.Payload, explainRefusal(why)))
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
	wanted, waitUntil := p.announcements(), p.waitLimit()
	for topic := range p.announced {
		if _, kept := wanted[topic]; !kept {
			wanted[topic] = ""
		}
	}
	p.owesNews = false
	for topic, text := range wanted {
		m := edge.Message{Topic: topic, Payload: []byte(text), QoS: 1, Retain: true, Transient: true}
		switch {
		case p.announced[topic] == text:
		case p.offer(m, waitUntil, false) != nil:
			p.owesNews = true
		case text == "":
			delete(p.announced, topic)
		default:
			p.announced[topic] = text
		}
	}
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
