package serialio

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/format"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// The dialogue of IEC 62056-21, mode C.
const (
	modeCRequest = "/?!"
	// The digits 0 to 6 stand for this speed and its doublings.
	modeCBaudMin, modeCBaudMax = 300, 19200
	// Each side pauses for the meter's reaction time before it speaks.
	reactionTime, quickReactionTime = 200 * time.Millisecond, 20 * time.Millisecond
	// A meter on a battery wakes on a run of NULs and a pause.
	wakeRun, wakePause = 2200 * time.Millisecond, 1600 * time.Millisecond
)

// readOut asks a meter who it is, agrees on a speed, and takes its telegram.
func (s *stream) readOut(ctx context.Context, answered func() bool) error {
	if err := s.wake(ctx); err != nil {
		return err
	}
	identification := func() (speed byte, quick, found bool) {
		input, _ := s.decoder.Unfinished()
		return format.Identification(input)
	}
	identified := func() bool {
		_, _, found := identification()
		return found
	}
	sent, err := s.send(s.plan.request)
	if err == nil {
		err = s.hearOut(ctx, sent, func() bool { return answered() || identified() })
	}
	speed, quick, found := identification()
	if err != nil || !found {
		return err
	}
	reaction := reactionTime
	if quick {
		reaction = quickReactionTime
	}
	// A meter that knows no other mode goes straight on.
	if err := s.listen(ctx, time.Now().Add(reactionTime), func() bool { return !identified() }); err != nil {
		return err
	}
	if !identified() || speed < '0' || speed > '9' {
		return s.hearOut(ctx, time.Now(), answered)
	}
	return s.acknowledge(ctx, speed, reaction, answered)
}

func (s *stream) wake(ctx context.Context) error {
	if !s.plan.WakeUp {
		return nil
	}
	sent, err := s.send(make([]byte, min(wakeRun/s.plan.line.CharTime(), tty.BufferBytes)))
	if err != nil {
		return err
	}
	return s.listen(ctx, sent.Add(wakePause), nil)
}

// acknowledge asks for the telegram at the best speed that both sides have, and reads it.
func (s *stream) acknowledge(ctx context.Context, offered byte, reaction time.Duration, answered func() bool) (err error) {
	device, isLocal := s.conn.link.(*tty.Device)
	limit := s.plan.Baud // A serial server has one speed.
	if isLocal {
		limit = cmp.Or(s.plan.MaxBaud, modeCBaudMax)
	}
	digit, fast := byte('0'), s.plan.line
	for fast.Baud = modeCBaudMin; digit < offered && 2*fast.Baud <= min(limit, modeCBaudMax); fast.Baud *= 2 {
		digit++
	}
	const ack = 0x06
	sent, err := s.send([]byte{ack, '0', digit, '0', '\r', '\n'})
	if err != nil {
		return err
	}
	if isLocal && fast != s.plan.line {
		// The last bit must have left, and the meter's first not have come.
		if err := s.listen(ctx, sent.Add(reaction/4), answered); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, device.SetLine(s.plan.line)) }()
		if err := device.SetLine(fast); err != nil {
			return err
		}
	}
	return s.hearOut(ctx, sent, answered)
}

// hearOut listens until done, for as long as the meter is never silent for response_timeout.
func (s *stream) hearOut(ctx context.Context, from time.Time, done func() bool) error {
	for {
		received := s.received
		if err := s.listen(ctx, from.Add(s.plan.ResponseTimeout), done); err != nil || done() || s.received == received {
			return err
		}
		from = s.heard
	}
}
