package rtu

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
)

var errOutOfStep = errors.New("its replies come too late; raise response_timeout")

// station is what answers to one id.
//
// A read's reply does not say which addresses it holds, so one that comes late
// could pass for the next. After a miss, the station is therefore asked only a
// probe whose reply looks like no other. Units answer in order: once the probe
// is answered, nothing older is on its way. A reply out of turn shows that the
// station is still behind, and counts as a miss.
type station struct {
	reads []modbus.Span
	// owed is the read that was missed, which may no longer be among reads.
	owed modbus.Request
	// unsure says that a reply may still be on its way; probes counts the tries to rule that out.
	unsure bool
	probes int
	// wary counts down a round of reads after a probe.
	wary int
}

// Expect implements modbus.Transport.
func (b *Bus) Expect(unit byte, reads []modbus.Span) {
	if b.stations == nil {
		b.stations = map[byte]*station{}
	}
	if b.stations[unit] == nil {
		b.stations[unit] = &station{}
	}
	b.stations[unit].reads = reads
}

// Exchange implements modbus.Transport.
func (b *Bus) Exchange(ctx context.Context, unit byte, r modbus.Request) ([]byte, error) {
	s := b.stations[unit]
	// A write must be preceded by a read, which shows whether the adapter echoes.
	if s.unsure || b.strays[unit] || !r.IsRead() && !b.tested {
		if err := b.makeSure(ctx, unit, r.Timeout); err != nil {
			return nil, modbus.NotSent{Err: err}
		}
	}
	data, err := b.roundTrip(ctx, request{r, unit})
	if errors.As(err, &modbus.NotSent{}) {
		return nil, err
	}
	if modbus.IsRefusal(err) && s.wary > 0 {
		// Exceptions all look alike. If this one was for a probe, the true reply follows.
		if failure := b.awaitSilence(ctx, r.Timeout, r.Timeout); failure != nil {
			err = failure
		}
	}
	if b.strays[unit] && !modbus.IsWireError(err) {
		err = errOutOfStep
	}
	s.unsure, s.owed, s.wary = err != nil && !modbus.IsRefusal(err), r, max(0, s.wary-1)
	return data, err
}

// makeSure rules out a late reply from the unit.
func (b *Bus) makeSure(ctx context.Context, unit byte, timeout time.Duration) error {
	s := b.stations[unit]
	// Some units ignore a read that they dislike, so every third try is a usual
	// one. Its answer is thrown away, and no exception counts: that could be a probe's.
	s.probes++
	probe, usual := s.probe(), s.probes%3 == 0
	if usual {
		probe = s.reads[0]
	}
	s.unsure, s.wary = true, len(s.reads)+1
	if _, err := b.roundTrip(ctx, request{modbus.ReadRequest(probe, timeout), unit}); err != nil && (usual || !modbus.IsRefusal(err)) {
		if modbus.IsRefusal(err) {
			return errOutOfStep // The caller's own request has not been refused.
		}
		return err
	}
	if s.probes > 1 { // That may have been the answer to an earlier try.
		if err := b.awaitSilence(ctx, timeout, timeout); err != nil {
			return err
		}
	}
	s.unsure, s.probes, b.strays[unit] = false, 0, false
	return nil
}

// probe returns a read whose reply differs in function or length from that of
// every other, if there is one. It prefers addresses that are known to exist,
// and even counts, which are all that some meters accept.
func (s *station) probe() modbus.Span {
	taken := func(probe modbus.Span) bool {
		return s.owed.DataBytes == probe.DataBytes() && s.owed.PDU[0] == byte(probe.Table) ||
			slices.ContainsFunc(s.reads, func(r modbus.Span) bool { return r.Table == probe.Table && r.DataBytes() == probe.DataBytes() })
	}
	for _, inside := range []bool{true, false} {
		for _, r := range s.reads {
			for _, count := range []int{2, 1, 4, 3, 6, 5, 8, 7, 9, 17, 25, 33} {
				probe := modbus.Span{Table: r.Table, Start: min(r.Start, 1<<16-count), Count: count}
				if (count <= r.Count || !inside) && !taken(probe) {
					return probe
				}
			}
		}
	}
	return s.reads[0]
}
