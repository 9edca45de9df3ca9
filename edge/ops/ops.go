// Package ops inspects and manages a running broker for an operator. Each method
// runs its request on the core, a slice at a time, and may be called from any goroutine.
package ops

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Operator is an operator's way into one broker.
type Operator struct {
	broker *core.Broker
	inside core.Inside
}

// On returns the Operator of b.
func On(b *core.Broker) Operator { return Operator{b, core.Within(b)} }

// Health returns the names of the alarms that say that the store does not work.
// It fails if the core does not answer.
func (o Operator) Health(ctx context.Context) ([]string, error) {
	return core.Get(ctx, o.broker, func() ([]string, error) {
		h, _ := o.inside.Store().Health(o.inside.Settings().Storage.Timeout)
		problems := []string{}
		if h.Failure != nil {
			problems = append(problems, "storage/failing")
		}
		if h.Stalled {
			problems = append(problems, "storage/stalled")
		}
		if h.LowDisk {
			problems = append(problems, "storage/low-disk")
		} else if h.Refusing {
			problems = append(problems, "storage/full")
		}
		return problems, nil
	})
}

// Backup calls use with a consistent copy of the store that has everything
// acknowledged so far. Traffic goes on meanwhile, but no disk space is reclaimed.
func (o Operator) Backup(ctx context.Context, use func(*store.Backup) error) error {
	st := o.inside.Store()
	// Once frozen it must be thawed, and the wait is bounded by storage.timeout.
	backup, err := core.Ask(context.WithoutCancel(ctx), o.broker, func(answer func(*store.Backup, error)) {
		// If the disk is failing, what it does hold is all the more worth having.
		o.inside.WhenDurable(st.Flush(), func(error) { answer(st.Freeze(), nil) })
	})
	if err != nil {
		return err
	}
	defer o.broker.Post(st.Thaw)
	return use(backup)
}
