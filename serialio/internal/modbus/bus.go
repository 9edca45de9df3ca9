package modbus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

// Wire is an open serial port.
type Wire interface {
	// Read returns 0 and no error if nothing arrives within wait.
	Read(ctx context.Context, buf []byte, wait time.Duration) (int, error)
	Write(data []byte, deadline time.Time) error
}

// Timing holds a line's delays.
type Timing struct {
	Char time.Duration
	// Gap is the silence before each request.
	Gap time.Duration
	// Timeout is how long a unit may think, beyond the time on the wire.
	Timeout    time.Duration
	MaxBackoff time.Duration
}

// FrameGap is the silence that the standard wants between frames: 3.5
// characters of 11 bits, but never less than 1.75 ms.
func FrameGap(baud int) time.Duration {
	return max(38500*time.Millisecond/time.Duration(baud)+1, 1750*time.Microsecond)
}

// NoReply is a request that got no valid answer.
type NoReply struct {
	Within time.Duration
	// Instead is the end of what came in its place.
	Instead []byte
}

func (e *NoReply) Error() string {
	if len(e.Instead) > 0 {
		return "a damaged or unexpected reply; check baud, line, wiring, and that no two units share an id"
	}
	return fmt.Sprintf("no reply within %v; check unit_id, baud, line and wiring", e.Within)
}

// wireError is a failure of the port itself, or the end of the context.
type wireError struct{ error }

func isWireError(err error) bool { return errors.As(err, &wireError{}) }

// bus exchanges one request for its reply at a time.
type bus struct {
	wire   Wire
	timing Timing
	// echoes says that the adapter hears its own requests. The echo of a write
	// would pass for its reply, so only a read can test for it.
	echoes, tested bool
	// strays marks the units that have answered out of turn.
	strays [256]bool
	input  []byte
	chunk  [frameBytesMax]byte
}

// exchange returns the data in r's reply, which is valid until the next call.
// The error is an Exception, a *NoReply, a wireError or errTooLate.
func (b *bus) exchange(ctx context.Context, r request) ([]byte, error) {
	if err := b.awaitSilence(ctx, b.timing.Gap); err != nil {
		return nil, err
	}
	if !r.notAfter.IsZero() && time.Now().After(r.notAfter) {
		return nil, errTooLate
	}
	limit := b.timing.Timeout + time.Duration(len(r.frame)+r.replyBytes())*b.timing.Char
	if err := b.wire.Write(r.frame, time.Now().Add(limit+time.Second)); err != nil {
		return nil, wireError{err}
	}
	return b.awaitReply(ctx, r, time.Now().Add(limit))
}

// awaitSilence drops input until the line has been silent for that long.
func (b *bus) awaitSilence(ctx context.Context, silence time.Duration) error {
	giveUp := time.Now().Add(b.timing.Timeout + frameBytesMax*b.timing.Char)
	b.input = b.input[:0]
	defer func() { b.noteStrays(b.input) }()
	for {
		if n, err := b.receive(ctx, silence); n == 0 {
			return err
		}
		if time.Now().After(giveUp) {
			return &NoReply{Instead: bytes.Clone(b.input)}
		}
	}
}

func (b *bus) awaitReply(ctx context.Context, r request, deadline time.Time) ([]byte, error) {
	awaitsEcho := r.isRead() || b.echoes
	b.input = b.input[:0]
	for late := false; ; {
		n, err := b.receive(ctx, time.Until(deadline))
		if err != nil {
			return nil, err
		}
		if before, after, echoed := bytes.Cut(b.input, r.frame); echoed && awaitsEcho {
			b.noteStrays(before)
			b.input, b.echoes, awaitsEcho = append(b.input[:0], after...), true, false
		}
		if at, data, err := r.findReply(b.input); at >= 0 {
			b.noteStrays(b.input[:at])
			b.noteStrays(b.input[at+1:])
			b.echoes, b.tested = b.echoes && !awaitsEcho, true
			return data, err
		}
		if n == 0 || late {
			b.noteStrays(b.input)
			return nil, &NoReply{Within: b.timing.Timeout, Instead: bytes.Clone(b.input)}
		}
		late = time.Now().After(deadline)
	}
}

func (b *bus) noteStrays(input []byte) {
	for at, unit := range input {
		if startsWithReadReply(input[at:]) {
			b.strays[unit] = true
		}
	}
}

// receive adds to input, of which it keeps enough for an echo and a reply.
func (b *bus) receive(ctx context.Context, wait time.Duration) (int, error) {
	n, err := b.wire.Read(ctx, b.chunk[:], wait)
	if err != nil {
		return 0, wireError{err}
	}
	excess := max(0, len(b.input)-2*frameBytesMax)
	b.input = append(append(b.input[:0], b.input[excess:]...), b.chunk[:n]...)
	return n, nil
}

// Ping reads one register and reports whether the unit answers, if only to
// refuse. It also returns what else arrived. The error is the wire's.
func Ping(ctx context.Context, wire Wire, timing Timing, unit byte) (answered bool, other []byte, err error) {
	b := bus{wire: wire, timing: timing}
	_, err = b.exchange(ctx, readRequest(unit, span{HoldingRegisters, 0, 1}))
	if failure, failed := errors.AsType[wireError](err); failed {
		return false, nil, failure.error
	}
	if silence, missed := errors.AsType[*NoReply](err); missed {
		return false, silence.Instead, nil
	}
	return true, nil, nil
}
