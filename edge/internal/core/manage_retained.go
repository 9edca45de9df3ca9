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
		return refuse(ErrInvalid, "%v", err)
	}
	if after == "" && coversStatistics(filter) {
		if err := b.do(ctx, func() error { b.refreshStatistics(); return nil }); err != nil {
			return err
		}
	}
	for more := true; more; {
		batch, err := get(ctx, b, func() (retainedBatch, error) { return b.copyRetained(filter, after), nil })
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
	count  int64
	resume string
	done   bool
}

func (b *Broker) copyRetained(filter, after string) (batch retainedBatch) {
	bytes := 0
	batch.resume, batch.done = b.retained.tree.Scan(filter, after, sweepEffort, func(value *store.Retained) bool {
		if value.Expires > b.now {
			batch.values = append(batch.values, b.newDelivery(&value.Content, store.DeliveryOptions{Retain: true}))
			bytes += value.Size() + retainedOverhead
		}
		return bytes < retainedBytesPerTurn
	})
	return batch
}

// DeleteRetained deletes the retained values that match filter, but for the
// broker's own, and says how many there were. Subscribers are not told.
func (b *Broker) DeleteRetained(ctx context.Context, filter string, scope Scope) (Count, error) {
	if err := topic.CheckFilter(filter); err != nil {
		return Count{}, refuse(ErrInvalid, "%v", err)
	}
	asOf, err := get(ctx, b, func() (moment, error) { return b.momentOf(scope) })
	deleted := Count{AsOf: asOf.shownBy(scope)}
	for batch := (retainedBatch{}); !batch.done && err == nil; deleted.Count += batch.count {
		after := batch.resume
		batch, err = ask(ctx, b, func(answer func(retainedBatch, error)) {
			batch := b.deleteRetained(filter, after, asOf.at, scope.Preview)
			if !scope.Preview && (batch.done || b.store.Congested()) {
				b.whenDurable(b.retainedSavedSoon(), func(err error) { answer(batch, err) })
				return
			}
			answer(batch, nil)
		})
	}
	return deleted, err
}

func (b *Broker) deleteRetained(filter, after string, asOf store.Time, preview bool) (batch retainedBatch) {
	batch.resume, batch.done = b.retained.tree.Scan(filter, after, sweepEffort, func(value *store.Retained) bool {
		if value.Publisher == statusOrigin || value.Received > asOf {
			return true
		}
		if b.store.Expiry(&value.Content) > b.now {
			batch.count++
		}
		if !preview {
			b.replaceRetained(string(value.Topic), nil, b.store.FlushDue())
		}
		return true
	})
	return batch
}

// retainedSavedSoon hurries the commit that has the last change to the retained
// values, and returns it.
func (b *Broker) retainedSavedSoon() store.Commit {
	if b.retained.savedAt == b.store.Open() {
		b.store.Need(b.now)
	}
	return b.retained.savedAt
}
