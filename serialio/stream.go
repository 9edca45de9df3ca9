package serialio

import (
	"context"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// stream decodes what a device sends unasked.
func (p *port) stream(ctx context.Context, device *tty.Device) error {
	const forever = 24 * time.Hour
	decoder, quiet := p.plan.decoder, p.plan.line.QuietTime()
	buf := make([]byte, tty.BufferBytes)
	for first, wait := true, quiet; ; first = false {
		n, err := device.Read(ctx, buf, wait)
		if err != nil {
			return err
		}
		now := time.Now()
		if !device.Lossless() {
			// A device does not wait: past half the kernel's buffer it is better to drop
			// whole readings, and count them, than to let the kernel drop bytes unseen.
			p.readBy = now.Add(min(tty.BufferBytes/2*p.plan.line.CharTime(), publishWait))
		}
		if p.owesNews {
			p.announce()
		}
		// The port is online only now that it knows whether it came in on the
		// middle of a line: whatever is sent after "online" is read whole.
		if first {
			p.ready()
		}
		if n == 0 {
			decoder.Silence(p)
			if wait = forever; p.owesNews {
				wait = retryFirst
			}
			continue
		}
		p.monitor.update(func(s *Status) { s.BytesIn += uint64(n) })
		decoder.Feed(buf[:n], now, p)
		if first && n == len(buf) && !device.Lossless() {
			decoder.Gap(p) // Another program had it open, and let the buffer overflow.
		}
		wait = quiet
	}
}

// Reading implements format.Sink.
func (p *port) Reading(r telemetry.Reading, frame []byte) {
	if err := p.publishReading(p.plan.composer, r); err != nil {
		p.Reject(frame, err)
	}
}

// Reject implements format.Sink.
func (p *port) Reject(input []byte, reason error) { p.monitor.rejected(sample("", input, reason)) }
