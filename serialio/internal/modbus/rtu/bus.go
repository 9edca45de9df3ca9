// Package rtu carries Modbus on a serial line, or through a transparent converter.
package rtu

import (
	"bytes"
	"context"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// Timing holds a line's delays.
type Timing struct {
	Char time.Duration
	// Gap is the silence before each request.
	Gap time.Duration
}

// FrameGap is the silence that the standard wants between frames: 3.5
// characters of 11 bits, but never less than 1.75 ms.
func FrameGap(baud int) time.Duration {
	return max(38500*time.Millisecond/time.Duration(baud)+1, 1750*time.Microsecond)
}

// Bus is a modbus.Transport. The zero Bus is ready for Attach.
type Bus struct {
	wire   wire.Wire
	timing Timing
	// echoes says that the adapter hears its own requests. The echo of a write
	// would pass for its reply, so only a read can test for it.
	echoes, tested bool
	stations       map[byte]*station
	// strays marks the units that have answered out of turn.
	strays [256]bool
	input  []byte
	chunk  [frameBytesMax]byte
}

// Attach puts the Bus on a wire. It still knows which units owe a reply.
func (b *Bus) Attach(w wire.Wire, timing Timing) { b.wire, b.timing, b.tested = w, timing, false }

// roundTrip sends r and awaits a reply that fits it.
func (b *Bus) roundTrip(ctx context.Context, r request) ([]byte, error) {
	if err := b.awaitSilence(ctx, b.timing.Gap, r.Timeout); err != nil {
		return nil, modbus.NotSent{Err: err}
	}
	if r.IsStale() {
		return nil, modbus.NotSent{Err: modbus.ErrTooLate}
	}
	frame := r.frame()
	limit := r.Timeout + time.Duration(len(frame)+r.replyBytes())*b.timing.Char
	if err := b.wire.Write(frame, r.SendBy(time.Now().Add(limit+time.Second))); err != nil {
		return nil, modbus.WireError{Err: err}
	}
	return b.awaitReply(ctx, r, frame, time.Now().Add(limit))
}

// awaitSilence drops input until the line has been silent for that long.
func (b *Bus) awaitSilence(ctx context.Context, silence, patience time.Duration) error {
	giveUp := time.Now().Add(patience + frameBytesMax*b.timing.Char)
	b.input = b.input[:0]
	defer func() { b.noteStrays(b.input) }()
	for {
		if n, err := b.receive(ctx, silence); n == 0 {
			return err
		}
		if time.Now().After(giveUp) {
			return b.noReply(patience)
		}
	}
}

func (b *Bus) awaitReply(ctx context.Context, r request, frame []byte, deadline time.Time) ([]byte, error) {
	awaitsEcho := r.IsRead() || b.echoes
	b.input = b.input[:0]
	for late := false; ; {
		n, err := b.receive(ctx, time.Until(deadline))
		if err != nil {
			return nil, err
		}
		if before, after, echoed := bytes.Cut(b.input, frame); echoed && awaitsEcho {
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
			return nil, b.noReply(r.Timeout)
		}
		late = time.Now().After(deadline)
	}
}

func (b *Bus) noReply(within time.Duration) error {
	if len(b.input) > 0 {
		return &modbus.NoReply{Instead: bytes.Clone(b.input), Check: "baud, line, wiring, and that no two units share an id"}
	}
	return &modbus.NoReply{Within: within, Check: "unit_id, baud, line and wiring"}
}

func (b *Bus) noteStrays(input []byte) {
	for at, unit := range input {
		if startsWithReadReply(input[at:]) {
			b.strays[unit] = true
		}
	}
}

// receive adds to input, of which it keeps enough for an echo and a reply.
func (b *Bus) receive(ctx context.Context, wait time.Duration) (int, error) {
	n, err := b.wire.Read(ctx, b.chunk[:], wait)
	if err != nil {
		return 0, modbus.WireError{Err: err}
	}
	excess := max(0, len(b.input)-2*frameBytesMax)
	b.input = append(append(b.input[:0], b.input[excess:]...), b.chunk[:n]...)
	return n, nil
}
