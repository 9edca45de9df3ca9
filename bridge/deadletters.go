package bridge

import (
	"context"
	"fmt"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/edge"
)

const deadLettersListedMax = 1000

// A Selection is the dead letters from one ID through another. Zero leaves an end open.
type Selection = spool.Selection

// DeadLetters returns a bridge's dead letters after an ID, the oldest first: up to
// limit of them, and never more than a thousand.
func (m *Manager) DeadLetters(ctx context.Context, name string, after uint64, limit int) ([]DeadLetter, error) {
	if limit <= 0 || limit > deadLettersListedMax {
		limit = deadLettersListedMax
	}
	m.listing.Lock()
	defer m.listing.Unlock()
	return withBridge(m, name, func(b *bridge) ([]DeadLetter, error) {
		queued, err := b.spool.Dead.Peek(ctx, after+1, limit)
		letters := make([]DeadLetter, len(queued))
		for i, d := range queued {
			priority, reason := spool.Unwrap(&d)
			letters[i] = DeadLetter{
				ID: d.Seq, Topic: d.Topic, Payload: d.Payload, Retain: d.Retain,
				Priority: priority, AgeSeconds: seconds(d.Age), Reason: reason,
			}
			if r := b.spool.RouteFor(priority, d.Topic); r != nil {
				letters[i].UpstreamTopic = r.Rename(d.Topic)
			}
		}
		return letters, err
	})
}

// Retry moves dead letters to the end of their bridge's spool, and says how many it moved.
func (m *Manager) Retry(ctx context.Context, name string, which Selection) (int64, error) {
	return m.takeDeadLetters(name, func(s *spool.Spool) (int64, error) { return s.RetryDeadLetters(ctx, which) })
}

// Clear discards dead letters, and says how many.
func (m *Manager) Clear(ctx context.Context, name string, which Selection) (int64, error) {
	return m.takeDeadLetters(name, func(s *spool.Spool) (int64, error) { return s.ClearDeadLetters(ctx, which) })
}

// CountDeadLetters also returns an ID that parts these dead letters from later ones.
func (m *Manager) CountDeadLetters(ctx context.Context, name string) (count int64, through uint64, _ error) {
	dead, err := withBridge(m, name, func(b *bridge) (edge.Backlog, error) { return b.spool.Dead.Backlog(ctx) })
	return dead.Messages, dead.NextSeq - 1, err
}

func (m *Manager) takeDeadLetters(name string, take func(*spool.Spool) (int64, error)) (int64, error) {
	return withBridge(m, name, func(b *bridge) (int64, error) {
		b.deadInUse.Lock()
		defer b.deadInUse.Unlock()
		n, err := take(b.spool)
		poke(b.deadLettersLeft)
		poke(b.tracker.changed)
		return n, err
	})
}

// withBridge calls use while the named bridge cannot be replaced.
func withBridge[T any](m *Manager, name string, use func(*bridge) (T, error)) (result T, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	b := m.bridges[name]
	if b == nil {
		return result, fmt.Errorf("%w: %q; limpet bridge list shows the names", ErrUnknown, name)
	}
	return use(b)
}
