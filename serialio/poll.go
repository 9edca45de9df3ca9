package serialio

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// poll asks the device for a reading at every interval, one question at a time.
func (s *stream) poll(ctx context.Context) error {
	err := s.listen(ctx, time.Now().Add(forever), func() bool { return s.settled })
	for unheard, unasked := false, false; err == nil; {
		next, received := time.Now().Add(s.plan.PollInterval), s.received
		// A meter that pushes its readings is left to it.
		if !s.plan.format.ModeC || s.quiet && !unasked {
			if err := s.ask(ctx); err != nil {
				return err
			}
			if unheard && s.received == received { // One lost answer may pass.
				s.setState(Stale, wire.Problem{
					Cause: fmt.Sprintf("the device does not answer within %v", s.plan.ResponseTimeout),
					Cure:  "check its cable and power, then baud, line, poll and command_ending",
				})
			}
		}
		readings := s.progress.readings
		err = s.listen(ctx, next, nil)
		unheard, unasked = s.received == received, s.progress.readings != readings
	}
	return err
}

// ask sends the request, and waits for the answer or for response_timeout.
func (s *stream) ask(ctx context.Context) error {
	if err := s.clear(ctx); err != nil {
		return err
	}
	frames := s.progress.frames
	answered := func() bool {
		unfinished, _ := s.decoder.Unfinished()
		return s.progress.frames != frames && unfinished == nil
	}
	converse := s.request
	if s.plan.format.ModeC {
		converse = s.readOut
	}
	err := converse(ctx, answered)
	if err == nil && s.progress.frames == frames {
		s.monitor.update(func(status *Status) { status.Timeouts++ })
	}
	return err
}

// clear gives up an answer that has broken off, which would spoil the next.
func (s *stream) clear(ctx context.Context) error {
	heard := s.heard
	finished := func() bool {
		unfinished, _ := s.decoder.Unfinished()
		return unfinished == nil
	}
	err := s.listen(ctx, heard.Add(s.plan.ResponseTimeout), finished)
	if err == nil && !finished() && s.heard.Equal(heard) {
		s.decoder.Break(s.port)
	}
	return err
}

func (s *stream) request(ctx context.Context, answered func() bool) error {
	sent, err := s.send(s.plan.request)
	if err != nil {
		return err
	}
	return s.listen(ctx, sent.Add(s.plan.ResponseTimeout), answered)
}

// send returns when data will have left. Behind a command that is stuck, it sends nothing.
func (s *stream) send(data []byte) (sent time.Time, err error) {
	if s.conn.writing.TryLock() {
		defer s.conn.writing.Unlock()
		s.decoder.Feed(s.echo.held(), s.heard, s.port)
		if s.echo = (echo{}); s.decoder.CannotStartWith(data) {
			s.echo.sent = data
		}
		err = s.conn.Write(data, time.Now().Add(s.plan.wireTime(data)+s.plan.ResponseTimeout))
	}
	return time.Now().Add(s.plan.wireTime(data)), err
}

// echo takes a request out of the input, for the adapters and optical heads that
// hear themselves.
type echo struct {
	sent []byte
	// matched bytes of it have come back, and are held until it is clear what they are.
	matched int
}

func (e *echo) held() []byte { return e.sent[:e.matched:e.matched] }

func (e *echo) strip(data []byte) []byte {
	rest := e.sent[e.matched:]
	n := min(len(rest), len(data))
	if !bytes.Equal(rest[:n], data[:n]) {
		data, *e = append(e.held(), data...), echo{}
		return data
	}
	if e.matched += n; e.matched == len(e.sent) {
		*e = echo{}
	}
	return data[n:]
}
