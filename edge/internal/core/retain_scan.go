package core

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// retainedBytesPerTurn bounds what listing copies in one turn.
const retainedBytesPerTurn = 256 << 10

// VisitRetained calls visit, on the caller's goroutine, with the retained values
// that match filter and sort after the topic after, in order, until it returns false.
func (b *Broker) VisitRetained(ctx context.Context, filter, after string, visit func(Delivery) bool) error {
	if err := topic.CheckFilter(filter); err != nil {
		return Refuse(ErrInvalid, "%v", err)
	}
	if after == "" && coversStatistics(filter) {
		if err := b.do(ctx, func() error { b.refreshStatistics(); return nil }); err != nil {
			return err
		}
	}
	for more := true; more; {
		batch, err := Get(ctx, b, func() (retainedBatch, error) { return b.copyRetained(filter, after), nil })
		if err != nil {
			return err
		}
		for _, value := range batch.values {
			if !visit(value) {
				return nil
			}
		}
		after, more = batch.resume, !batch.done
	}
	return nil
}

// retainedBatch is one turn's part of a scan.
type retainedBatch struct {
	values []Delivery
	resume string
	done   bool
}

func (b *Broker) copyRetained(filter, after string) (batch retainedBatch) {
	bytes := 0
	batch.resume, batch.done = b.retained.tree.Scan(filter, after, SweepEffort, func(value *store.Retained) bool {
		if value.Expires > b.now {
			batch.values = append(batch.values, b.newDelivery(&value.Content, store.DeliveryOptions{Retain: true}))
			bytes += value.Size() + retainedOverhead
		}
		return bytes < retainedBytesPerTurn
	})
	return batch
}
