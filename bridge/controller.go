package bridge

import (
	"context"
	"errors"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// MaxControlBytes is the largest packet on a control topic that is passed on.
const MaxControlBytes = 256 << 10

// A Controller has a private channel on the connection of the bridge that has
// ControlTopics.
type Controller interface {
	// Serve runs on a goroutine of its own for each connection. ctx ends with the
	// connection, and the bridge waits for the return.
	Serve(ctx context.Context, channel Channel)
	// Receive gets each message on a control topic, which is acknowledged when it
	// returns. It must not block, and owns payload.
	Receive(topic string, payload []byte)
}

// A Channel is a Controller's way to the upstream.
type Channel interface {
	// Publish sends a message once, ahead of the spool and past max_bytes_per_day,
	// and waits for the upstream to take it.
	Publish(ctx context.Context, topic string, payload []byte, retain bool) error
	// Echoes says whether what is published to a control topic comes back.
	Echoes() bool
}

// SetController sets the Controller, or none, for the bridges that start after it.
func (m *Manager) SetController(c Controller) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.controller = c
}

var errConnectionEnded = errors.New("the connection to the upstream has ended")

// A channel uses only those parts of a link that never change.
type channel struct{ link *link }

func (c channel) Echoes() bool { return !c.link.conn.Private }

func (c channel) Publish(ctx context.Context, topic string, payload []byte, retain bool) error {
	l := c.link
	publish := l.publishFor(&batch.Message{Topic: topic, Payload: payload, Retain: retain})
	if objection := l.limits.Objection(string(publish.Topic), publish.Size(l.conn.Version)); objection != "" {
		return errors.New(objection)
	}
	result := make(chan error, 1)
	r := &request{kind: mqtt.TypePublish, publish: &publish, done: func(err error) { result <- err }}
	r.abandoned = func() bool { return ctx.Err() != nil }
	for submit := l.submitted; ; {
		select {
		case submit <- r:
			submit = nil
		case err := <-result:
			return err
		case <-l.helping.Done():
			return errConnectionEnded
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
