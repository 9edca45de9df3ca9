package serialio

import (
	"context"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/format"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// forever is a time to wait that no sum overflows.
const forever = 100 * 365 * 24 * time.Hour

// stream decodes the bytes of one connection, under one plan.
type stream struct {
	*port
	conn    *connection
	decoder *format.Decoder
	buf     []byte
	echo    echo
	// heard is when bytes last came, and received counts them, less any echo.
	heard    time.Time
	received uint64
	// talkingSince is when they began to come without a pause.
	talkingSince time.Time
	// quiet says that the decoder has been told of the silence since then.
	quiet bool
	// settled says that it is known whether the port came in on the middle of a line.
	settled bool
}

func (p *port) stream(ctx context.Context, conn *connection) error {
	s := &stream{port: p, conn: conn, decoder: p.plan.decoder, buf: make([]byte, tty.BufferBytes), heard: time.Now()}
	if p.plan.asks() {
		return s.poll(ctx)
	}
	return s.listen(ctx, time.Now().Add(forever), nil)
}

// listen decodes what arrives until that time, or until done, which may be nil.
func (s *stream) listen(ctx context.Context, until time.Time, done func() bool) error {
	for done == nil || !done() {
		wake, quietAt := until, s.heard.Add(s.plan.quietTime())
		if !s.quiet && quietAt.Before(wake) {
			wake = quietAt
		}
		if again := s.judge(time.Now()); !again.IsZero() && again.Before(wake) {
			wake = again
		}
		n, err := s.conn.Read(ctx, s.buf, time.Until(wake))
		if err != nil {
			return err
		}
		if n > 0 {
			s.feed(s.buf[:n])
		} else if !s.quiet && !wake.Before(quietAt) {
			s.pause()
		}
		if !time.Now().Before(until) {
			break
		}
	}
	return nil
}

func (s *stream) feed(data []byte) {
	if s.heard = time.Now(); s.quiet || !s.settled {
		s.talkingSince = s.heard
	}
	s.quiet = false
	s.allowDelay()
	// Another program had it open, and let the buffer overflow.
	overflowed := !s.settled && len(data) == len(s.buf) && !s.conn.Lossless()
	if s.settle(); s.monitor.state() == Silent {
		s.setState(Online, wire.Problem{})
	}
	data = s.echo.strip(data)
	s.received += uint64(len(data))
	if s.decoder.Feed(data, s.heard, s.port); overflowed {
		s.decoder.Gap(s.port)
	}
}

func (s *stream) pause() {
	s.quiet = true
	s.allowDelay()
	s.settle()
	s.decoder.Silence(s.port)
	if unfinished, _ := s.decoder.Unfinished(); unfinished != nil {
		s.monitor.setUnfinished(unfinished)
	}
}

// settle puts the port online no sooner, so that whatever is sent after "online" is read whole.
func (s *stream) settle() {
	if !s.settled {
		s.settled = true
		s.ready()
	}
}

// allowDelay bounds the wait for the broker. A device does not wait: past half the
// kernel's buffer it is better to drop whole readings, and count them, than to let
// the kernel drop bytes unseen.
func (s *stream) allowDelay() {
	if !s.conn.Lossless() {
		s.readBy = time.Now().Add(min(tty.BufferBytes/2*s.plan.line.CharTime(), publishWait))
	}
}

// Reading implements format.Sink.
func (p *port) Reading(r telemetry.Reading, frame []byte) {
	if err := p.publishReading(noUnit, p.plan.composer, r); err != nil {
		p.Reject(frame, err)
	}
}

// Reject implements format.Sink.
func (p *port) Reject(input []byte, reason error) {
	p.progress.rejected()
	p.monitor.rejected(sample("", input, reason))
}
