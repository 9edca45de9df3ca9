package bridge

import (
	"context"
	"fmt"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
)

const deadLettersListedMax = 1000

// DeadLetters returns a bridge's oldest dead letters: up to limit of them, and
// never more than a thousand.
func (m *Manager) DeadLetters(ctx context.Context, name string, limit int) ([]DeadLetter, error) {
	if limit <= 0 || limit > deadLettersListedMax {
		limit = deadLettersListedMax
	}
	return withBridge(m, name, func(b *bridge) ([]DeadLetter, error) {
		queued, err := b.spool.Dead.Peek(ctx, limit)
		letters := make([]DeadLetter, len(queued))
		for i, d := range queued {
			priority, reason := spool.Unwrap(&d)
			letters[i] = DeadLetter{
				Topic: d.Topic, Payload: d.Payload, Retain: d.Retain,
				Priority: priority, AgeSeconds: seconds(d.Age), Reason: reason,
			}
		}
		return letters, err
	})
}

// RetryDeadLetters moves a bridge's dead letters to the end of its spool, and
// says how many it moved.
func (m *Manager) RetryDeadLetters(ctx context.Context, name string) (int64, error) {
	return m.emptyDeadLetters(name, func(s *spool.Spool) (int64, error) { return s.RetryDeadLetters(ctx) })
}

// ClearDeadLetters discards a bridge's dead letters, and says how many there were.
func (m *Manager) ClearDeadLetters(ctx context.Context, name string) (int64, error) {
	return m.emptyDeadLetters(name, func(s *spool.Spool) (int64, error) { return s.Dead.Purge(ctx) })
}

func (m *Manager) emptyDeadLetters(name string, empty func(*spool.Spool) (int64, error)) (int64, error) {
	return withBridge(m, name, func(b *bridge) (int64, error) {
		b.deadInUse.Lock()
		defer b.deadInUse.Unlock()
		n, err := empty(b.spool)
		if n > 0 {
			b.tracker.warn(warnDeadLetters, "")
		}
		poke(b.deadLettersLeft)
		poke(b.tracker.changed)
		return n, err
	})
}

// withBridge calls use while the named bridge cannot be replaced.
func withBridge[T any](m *Manager, name string, use func(*bridge) (T, error)) (result T, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	b := m.find(name)
	if b == nil {
		return result, fmt.Errorf("%w: %q; limpet bridge list shows the names", ErrUnknown, name)
	}
	return use(b)
}
