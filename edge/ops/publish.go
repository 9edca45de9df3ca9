package ops

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	// watchQueueBytes is how far a watcher may fall behind before it misses messages.
	watchQueueBytes = 4 << 20
	watchWindow     = 64
)

// opened numbers the operators' sessions.
var opened atomic.Uint64

// openOperator opens a session for one request.
func (o Operator) openOperator(ctx context.Context, purpose string) (*core.Client, error) {
	return o.broker.OpenClient(ctx, core.ClientOptions{
		ID:   core.OperatorFamily + "/" + purpose + "-" + strconv.FormatUint(opened.Add(1), 10),
		Kind: core.Application, Family: core.OperatorFamily, MaxQueuedBytes: watchQueueBytes, WhenFull: core.DropOldest,
	})
}

// Publish publishes one message for an operator, and returns when a client would
// have its PUBACK.
func (o Operator) Publish(ctx context.Context, m core.Message) error {
	switch err := topic.CheckName(m.Topic); {
	case err != nil:
		return core.Refuse(core.ErrInvalid, "%v", err)
	case m.QoS > 1:
		return core.Refuse(core.ErrInvalid, "the QoS must be 0 or 1; for 2, use an MQTT client")
	case !core.MayPublish(nil, []byte(m.Topic)):
		return core.Refuse(core.ErrInvalid, "the topics under $SYS are the broker's own")
	}
	client, err := o.openOperator(ctx, "publish")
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
	case errors.Is(err, core.ErrInvalid):
		return core.Refuse(err, "the message is over limits.max_packet_size, or its topic over limits.max_topic_levels")
	case errors.Is(err, core.ErrNoRoom):
		return core.Refuse(err, "there is no room in the store, a subscriber's queue or the retained values")
	default:
		return err
	}
}

// Watch subscribes to a filter for an operator, without slowing or taking from
// anyone. The caller must Ack each delivery, and Close the client.
func (o Operator) Watch(ctx context.Context, filter string, retained bool) (*core.Client, <-chan core.Delivery, error) {
	sub := core.Subscription{Filter: filter, QoS: 1, Upgrade: true, RetainAsPublished: true}
	if !retained {
		sub.RetainHandling = core.RetainedNever
	}
	if strings.HasPrefix(filter, "$share/") {
		return nil, nil, core.Refuse(core.ErrInvalid, "watching a shared subscription would take messages from its members; leave out $share/NAME/")
	} else if err := checkSubscription(sub); err != nil {
		return nil, nil, err
	}
	client, err := o.openOperator(ctx, "watch")
	if err != nil {
		return nil, nil, err
	}
	deliveries := client.Resume(watchWindow)
	if err := client.SetSubscriptions(ctx, []core.Subscription{sub}); err != nil {
		client.Close()
		return nil, nil, err
	}
	return client, deliveries, nil
}
