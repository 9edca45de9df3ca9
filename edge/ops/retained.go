package ops

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// DeleteRetained deletes the retained values that match filter, but for the
// broker's own, and says how many there were. Subscribers are not told.
func (o Operator) DeleteRetained(ctx context.Context, filter string, scope Scope) (Count, error) {
	if err := topic.CheckFilter(filter); err != nil {
		return Count{}, core.Refuse(core.ErrInvalid, "%v", err)
	}
	asOf, err := core.Get(ctx, o.broker, func() (moment, error) { return o.momentOf(scope) })
	deleted := Count{AsOf: asOf.shownBy(scope)}
	for part := (deletion{}); !part.done && err == nil; deleted.Count += part.count {
		after := part.resume
		part, err = core.Ask(ctx, o.broker, func(answer func(deletion, error)) {
			part := o.deleteSome(filter, after, asOf.at, scope.Preview)
			if !scope.Preview && (part.done || o.inside.Store().Congested()) {
				o.inside.WhenDurable(o.inside.SaveRetained(), func(err error) { answer(part, err) })
				return
			}
			answer(part, nil)
		})
	}
	return deleted, err
}

// deletion is one turn's part of that.
type deletion struct {
	count  int64
	resume string
	done   bool
}

func (o Operator) deleteSome(filter, after string, asOf store.Time, preview bool) (part deletion) {
	part.resume, part.done = o.inside.ScanRetained(filter, after, func(value *store.Retained) bool {
		shown := value.Received <= asOf
		if shown && o.inside.Store().Expiry(&value.Content) > o.inside.Now() {
			part.count++
		}
		return shown && !preview
	})
	return part
}
