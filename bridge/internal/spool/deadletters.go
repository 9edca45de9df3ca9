package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// deadLetterProperty leads a dead letter's properties. Its value is the
// priority that the message had, a space, and why it was set aside.
const deadLetterProperty = "limpet-dead-letter"

// deadLettersWindow is how far a selection can reach past older letters.
const deadLettersWindow = 4096

// DeadLetter moves a delivery from a lane to the dead letters.
func (s *Spool) DeadLetter(ctx context.Context, from *Lane, d edge.Delivery, reason string) error {
	label := mqtt.AppendUserProperty(nil, deadLetterProperty, strconv.Itoa(from.Priority)+" "+reason)
	d.Properties = append(label, d.Properties...)
	return from.Move(ctx, d, s.Dead)
}

// Unwrap takes DeadLetter's label off a dead letter.
func Unwrap(d *edge.Delivery) (priority int, reason string) {
	properties, _ := mqtt.ParseProperties(d.Properties) // the broker has checked them
	if len(properties.User) == 0 || properties.User[0].Key != deadLetterProperty {
		return 0, ""
	}
	label := properties.User[0].Value
	d.Properties = bytes.TrimPrefix(d.Properties, mqtt.AppendUserProperty(nil, deadLetterProperty, label))
	number, reason, _ := strings.Cut(label, " ")
	priority, _ = strconv.Atoi(number) // DeadLetter wrote it
	return priority, reason
}

// A Selection is the dead letters from one Seq through another. Zero leaves an end open.
type Selection struct{ From, Through uint64 }

// RetryDeadLetters moves dead letters to the end of their lanes.
func (s *Spool) RetryDeadLetters(ctx context.Context, which Selection) (moved int64, err error) {
	moved, err = s.eachDeadLetter(ctx, which, func(d edge.Delivery) error {
		priority, _ := Unwrap(&d)
		return s.Dead.Move(ctx, d, s.laneFor(priority).Client)
	})
	if errors.Is(err, edge.ErrNoRoom) {
		err = fmt.Errorf("the spool is full after %d dead letters; retry when it has drained, or clear them: %w", moved, err)
	}
	return moved, err
}

// ClearDeadLetters discards dead letters.
func (s *Spool) ClearDeadLetters(ctx context.Context, which Selection) (int64, error) {
	if which == (Selection{}) {
		return s.Dead.Purge(ctx)
	}
	return s.eachDeadLetter(ctx, which, func(d edge.Delivery) error {
		s.Dead.Discard(d, edge.DropPurged)
		return nil
	})
}

// eachDeadLetter lets take remove the selected letters. It looks at no more than
// there are at first, as the upstream may send them straight back.
func (s *Spool) eachDeadLetter(ctx context.Context, which Selection, take func(edge.Delivery) error) (taken int64, err error) {
	backlog, err := s.Dead.Backlog(ctx)
	total, skipped := backlog.Messages, int64(0)
	letters := s.Dead.Resume(deadLettersWindow)
	defer s.Dead.Pause()
	recount := time.NewTicker(100 * time.Millisecond) // letters may expire instead of coming
	defer recount.Stop()
	for taken+skipped < total && backlog.Messages > skipped && err == nil {
		select {
		case d, ok := <-letters:
			switch {
			case !ok:
				return taken, edge.ErrClosed
			case which.Through != 0 && d.Seq > which.Through:
				return taken, nil
			case d.Seq < which.From && d.Full:
				return taken, fmt.Errorf("%w: too many dead letters are older than that one; retry or clear some of them first", edge.ErrConflict)
			case d.Seq < which.From:
				skipped++
			default:
				if err = take(d); err == nil {
					taken++
				}
			}
		case <-recount.C:
			backlog, err = s.Dead.Backlog(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return taken, err
}

// laneFor returns the lane of a priority, or the next one below it.
func (s *Spool) laneFor(priority int) *Lane {
	return s.Lanes[slices.IndexFunc(s.Lanes, func(lane *Lane) bool { return lane.Priority <= max(priority, 0) })]
}
