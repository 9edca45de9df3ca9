package serialio

import (
	"bytes"
	"encoding/json"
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
			p.answer(d.Topic, nil, err)
		}
		if err != nil {
			p.monitor.droppedCommand(sample(d.Topic, d.Payload, err))
		} else {
			p.monitor.update(func(s *Status) { s.Commands++ })
		}
		p.client.Ack(d.Claim)
	}
}

// commandDeadline returns when a command becomes stale, or why it is not to be obeyed at all.
func (p *plan) commandDeadline(d edge.Delivery) (time.Time, error) {
	// Waited is at most how long it lay at a bridge's upstream, and may be Never.
	left := forever
	if p.CommandTimeout != edge.Never {
		left = min(p.CommandTimeout-min(d.Waited, p.CommandTimeout)-d.Age, forever)
	}
	if d.Expiry > 0 {
		left = min(left, d.Expiry)
	}
	switch {
	case d.Retain:
		return time.Time{}, errRetainedCommand
	case left <= 0 && d.Waited > 0:
		return time.Time{}, fmt.Errorf("it may have waited longer than command_timeout (%v), counting its time upstream", p.CommandTimeout)
	case left <= 0:
		return time.Time{}, fmt.Errorf("it waited longer than command_timeout (%v)", p.CommandTimeout)
	}
	return time.Now().Add(left), nil
}

func (p *port) writeCommand(plan *plan, d edge.Delivery) error {
	deadline, err := plan.commandDeadline(d)
	conn := p.connection.Load()
	switch {
	case err != nil:
		return err
	case conn == nil:
		return errPortClosed
	case d.Topic != plan.CommandTopic:
		return errTopicChanged
	}
	data := plan.frameCommand(d.Payload)
	conn.writing.Lock()
	defer conn.writing.Unlock()
	// A command that has begun gets the time that it needs on the wire.
	if err = conn.Write(data, deadline.Add(plan.wireTime(data))); errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("the device did not take it within command_timeout; it may have got a part")
	}
	return err
}

// result answers a command. ID repeats the one in the request, if any.
type result struct {
	OK    bool            `json:"ok"`
	ID    json.RawMessage `json:"id,omitempty"`
	Error string          `json:"error,omitempty"`
}

// answer says on TOPIC/result what became of a command.
func (p *port) answer(topic string, id json.RawMessage, outcome error) {
	r := result{OK: outcome == nil, ID: id}
	if outcome != nil {
		r.Error = outcome.Error()
	}
	payload, _ := json.Marshal(r) // The id has been parsed as JSON.
	m := edge.Message{Topic: topic + "/" + resultLevel, Payload: payload, QoS: 1}
	// The broker raises its own alarm when it refuses, and Status has the outcome.
	_ = offer(p.client, m, time.Now().Add(publishWait), nil)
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
