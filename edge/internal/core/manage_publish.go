package core

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	operatorFamily = reservedIDPrefix + "admin"
	// watchQueueBytes is how far a watcher may fall behind before it misses messages.
	watchQueueBytes = 4 << 20
	watchWindow     = 64
)

// openOperator opens a session for one request.
func (b *Broker) openOperator(ctx context.Context, purpose string) (*Client, error) {
	return b.OpenClient(ctx, ClientOptions{
		ID:   operatorFamily + "/" + purpose + "-" + strconv.FormatUint(b.operators.Add(1), 10),
		Kind: Application, Family: operatorFamily, MaxQueuedBytes: watchQueueBytes, WhenFull: DropOldest,
	})
}

// Publish publishes one message for an operator, and returns when a client would
// have its PUBACK.
func (b *Broker) Publish(ctx context.Context, m Message) error {
	switch err := topic.CheckName(m.Topic); {
	case err != nil:
		return refuse(ErrInvalid, "%v", err)
	case m.QoS > 1:
		return refuse(ErrInvalid, "the QoS must be 0 or 1; for 2, use an MQTT client")
	case !mayPublish(nil, []byte(m.Topic)):
		return refuse(ErrInvalid, "the topics under $SYS are the broker's own")
	}
	client, err := b.openOperator(ctx, "publish")
	if err != nil {
		return err
	}
	defer client.Close()
	answered := make(chan error, 1)
	if err := client.Publish(ctx, m, func(err error) { answered <- err }); err != nil {
		return err
	}
	select {
	case err = <-answered:
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch {
	case errors.Is(err, ErrInvalid):
		return refuse(err, "the message is over limits.max_packet_size, or its topic over limits.max_topic_levels")
	case errors.Is(err, ErrNoRoom):
		return refuse(err, "there is no room in the store, a subscriber's queue or the retained values")
	default:
		return err
	}
}

// Watch subscribes to a filter for an operator, without slowing or taking from
// anyone. The caller must Ack each delivery, and Close the client.
func (b *Broker) Watch(ctx context.Context, filter string, retained bool) (*Client, <-chan Delivery, error) {
	sub := Subscription{Filter: filter, QoS: 1, Upgrade: true, RetainAsPublished: true}
	if !retained {
		sub.RetainHandling = retainedNever
	}
	if strings.HasPrefix(filter, "$share/") {
		return nil, nil, refuse(ErrInvalid, "watching a shared subscription would take messages from its members; leave out $share/NAME/")
	} else if err := checkSubscription(sub); err != nil {
		return nil, nil, err
	}
	client, err := b.openOperator(ctx, "watch")
	if err != nil {
		return nil, nil, err
	}
	deliveries := client.Resume(watchWindow)
	err = client.do(ctx, func(s *session) error {
		_, err := s.subscribe(sub)
		return err
	})
	if err != nil {
		client.Close()
		return nil, nil, err
	}
	return client, deliveries, nil
}

// ParseProperties returns the readable form of Properties.
func (m *Message) ParseProperties() (mqtt.Properties, error) {
	return mqtt.ParseProperties(m.Properties)
}
