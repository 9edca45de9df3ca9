package bridge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// deadLetterProperty leads a dead letter's properties. Its value is the
// priority that the message had, a space, and why it was set aside.
const deadLetterProperty = "limpet-dead-letter"

const deadLettersListedMax = 1000

// DeadLetters returns a bridge's oldest dead letters: up to limit of them, and
// never more than a thousand.
func (m *Manager) DeadLetters(ctx context.Context, name string, limit int) ([]DeadLetter, error) {
	if limit <= 0 || limit > deadLettersListedMax {
		limit = deadLettersListedMax
	}
	return withSpool(m, name, func(b *bridge) ([]DeadLetter, error) {
		queued, err := b.spool.dead.Peek(ctx, limit)
		letters := make([]DeadLetter, len(queued))
		for i, d := range queued {
			priority, reason := exhume(&d)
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
	return m.emptyDeadLetters(name, func(s *spool) (int64, error) { return s.retryDeadLetters(ctx) })
}

// ClearDeadLetters discards a bridge's dead letters, and says how many there were.
func (m *Manager) ClearDeadLetters(ctx context.Context, name string) (int64, error) {
	return m.emptyDeadLetters(name, func(s *spool) (int64, error) { return s.dead.Purge(ctx) })
}

func (m *Manager) emptyDeadLetters(name string, empty func(*spool) (int64, error)) (int64, error) {
	return withSpool(m, name, func(b *bridge) (int64, error) {
		b.spool.deadInUse.Lock()
		defer b.spool.deadInUse.Unlock()
		n, err := empty(b.spool)
		if n > 0 {
			b.board.clearWarning(warnDeadLetters)
		}
		poke(b.spool.deadLettersLeft)
		poke(b.board.changed)
		return n, err
	})
}

// withSpool calls use while the named bridge cannot be replaced.
func withSpool[T any](m *Manager, name string, use func(*bridge) (T, error)) (result T, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	b := m.find(name)
	if b == nil {
		return result, fmt.Errorf("%w: %q; limpet bridge list shows the names", ErrUnknown, name)
	}
	return use(b)
}

// bury moves a delivery from a lane to the dead letters.
func (s *spool) bury(ctx context.Context, from *lane, d edge.Delivery, reason string) error {
	label := mqtt.AppendUserProperty(nil, deadLetterProperty, strconv.Itoa(from.priority)+" "+reason)
	d.Properties = append(label, d.Properties...)
	return from.Move(ctx, d, s.dead)
}

// exhume takes bury's label off a dead letter.
func exhume(d *edge.Delivery) (priority int, reason string) {
	properties, _ := mqtt.ParseProperties(d.Properties) // the broker has checked them
	if len(properties.User) == 0 || properties.User[0].Key != deadLetterProperty {
		return 0, ""
	}
	label := properties.User[0].Value
	d.Properties = bytes.TrimPrefix(d.Properties, mqtt.AppendUserProperty(nil, deadLetterProperty, label))
	number, reason, _ := strings.Cut(label, " ")
	priority, _ = strconv.Atoi(number) // bury wrote it
	return priority, reason
}

// retryDeadLetters moves no more letters than there are at first, as the
// upstream may send them straight back.
func (s *spool) retryDeadLetters(ctx context.Context) (moved int64, err error) {
	backlog, err := s.dead.Backlog(ctx)
	if err != nil {
		return 0, err
	}
	total := backlog.Messages
	letters := s.dead.Resume(defaultInflight)
	defer s.dead.Pause()
	recount := time.NewTicker(100 * time.Millisecond) // letters may expire instead of coming
	defer recount.Stop()
	for moved < total && backlog.Messages > 0 && err == nil {
		select {
		case d, ok := <-letters:
			if !ok {
				return moved, edge.ErrClosed
			}
			priority, _ := exhume(&d)
			if err = s.dead.Move(ctx, d, s.laneFor(priority).Client); err == nil {
				moved++
			}
		case <-recount.C:
			backlog, err = s.dead.Backlog(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if errors.Is(err, edge.ErrNoRoom) {
		err = fmt.Errorf("the spool is full after %d dead letters; retry when it has drained, or clear them: %w", moved, err)
	}
	return moved, err
}

// laneFor returns the lane of a priority, or the next one below it.
func (s *spool) laneFor(priority int) *lane {
	for _, lane := range s.lanes {
		if lane.priority <= priority {
			return lane
		}
	}
	return s.lanes[len(s.lanes)-1]
}
