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

// RetryDeadLetters moves no more letters than there are at first, as the
// upstream may send them straight back.
func (s *Spool) RetryDeadLetters(ctx context.Context) (moved int64, err error) {
	backlog, err := s.Dead.Backlog(ctx)
	if err != nil {
		return 0, err
	}
	total := backlog.Messages
	letters := s.Dead.Resume(64)
	defer s.Dead.Pause()
	recount := time.NewTicker(100 * time.Millisecond) // letters may expire instead of coming
	defer recount.Stop()
	for moved < total && backlog.Messages > 0 && err == nil {
		select {
		case d, ok := <-letters:
			if !ok {
				return moved, edge.ErrClosed
			}
			priority, _ := Unwrap(&d)
			if err = s.Dead.Move(ctx, d, s.laneFor(priority).Client); err == nil {
				moved++
			}
		case <-recount.C:
			backlog, err = s.Dead.Backlog(ctx)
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
func (s *Spool) laneFor(priority int) *Lane {
	return s.Lanes[slices.IndexFunc(s.Lanes, func(lane *Lane) bool { return lane.Priority <= max(priority, 0) })]
}
