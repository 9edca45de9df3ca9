package core

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// Backup calls use with a consistent copy of the store that has everything
// acknowledged so far. Traffic goes on meanwhile, but no disk space is reclaimed.
func (b *Broker) Backup(ctx context.Context, use func(*store.Backup) error) error {
	// Once frozen it must be thawed, and the wait is bounded by storage.timeout.
	backup, err := ask(context.WithoutCancel(ctx), b, func(answer func(*store.Backup, error)) {
		// If the disk is failing, what it does hold is all the more worth having.
		b.afterCommit(b.store.Flush(), func(error) { answer(b.store.Freeze(), nil) })
	})
	if err != nil {
		return err
	}
	defer b.Post(b.store.Thaw)
	return use(backup)
}
