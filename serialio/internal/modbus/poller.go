package modbus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// missesUntilOffline lets one lost frame pass.
const missesUntilOffline = 2

var errOutOfStep = errors.New("its replies come too late; raise response_timeout")

// Observer hears how the units do. unit is an index into the Poller's units.
type Observer interface {
	// Polled reports a unit that answered. Points whose read it refused are
	// null; if it refused all, there are no fields.
	Polled(unit int, r telemetry.Reading, refusals []error)
	// Missed reports a poll that got no answer.
	Missed(unit int, cause error, offline bool)
}

// Poller reads each unit at its interval and carries out writes in between.
//
// A read's reply does not say which addresses it holds, so one that comes late
// could pass for the next. After a miss, the unit is therefore asked only a
// probe whose reply looks like no other. Units answer in order: once the probe
// is answered, nothing older is on its way. A reply out of turn shows that the
// unit is still behind, and counts as a miss.
type Poller struct {
	bus    bus
	units  []*unitState
	writes chan *write
}

type unitState struct {
	Unit
	*station
	blocks []block
	due    time.Time
	// misses counts failures since the last complete poll.
	misses int
}

// station is what answers to one id. Several units may share it, to read its
// registers at different intervals, and each could get another's late reply.
type station struct {
	probe span
	// probed says that no poll has been completed since the last probe.
	probed bool
	// unsure says that a reply may still be on its way; probes counts the tries to rule that out.
	unsure bool
	probes int
}

// NewPoller returns a Poller for units.
func NewPoller(units []Unit, timing Timing) *Poller {
	p := &Poller{bus: bus{timing: timing}, writes: make(chan *write)}
	reads, stations := map[byte][]block{}, map[byte]*station{}
	for _, u := range units {
		reads[u.ID] = append(reads[u.ID], u.blocks()...)
	}
	for id, blocks := range reads {
		stations[id] = &station{probe: probeFor(blocks)}
	}
	for _, u := range units {
		p.units = append(p.units, &unitState{Unit: u, station: stations[u.ID], blocks: u.blocks()})
	}
	return p
}

// TakeOver notes which units may yet answer a request of old, which has stopped.
func (p *Poller) TakeOver(old *Poller) {
	for _, u := range p.units {
		u.unsure = slices.ContainsFunc(old.units, func(o *unitState) bool { return o.ID == u.ID && o.unsure })
	}
}

// Run polls until ctx ends or the wire fails, and says which.
func (p *Poller) Run(ctx context.Context, wire Wire, observer Observer) error {
	p.bus.wire, p.bus.tested = wire, false
	for _, u := range p.units {
		u.due = time.Now()
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		next := slices.MinFunc(p.units, func(a, b *unitState) int { return a.due.Compare(b.due) })
		timer.Reset(time.Until(next.due))
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case w := <-p.writes:
			err = p.write(ctx, w)
		case <-timer.C:
			err = p.poll(ctx, next, observer)
		}
		if failure, failed := errors.AsType[wireError](err); failed {
			return failure.error
		}
	}
}

func (p *Poller) poll(ctx context.Context, u *unitState, observer Observer) error {
	r, refusals, err := p.read(ctx, u)
	now := time.Now()
	switch {
	case isWireError(err):
		return err
	case err != nil:
		u.misses++
		u.due = now.Add(p.backoff(u))
		observer.Missed(slices.Index(p.units, u), err, u.misses >= missesUntilOffline)
	default:
		// A line that is too slow for its intervals skips polls; it does not save them up.
		if u.misses, u.due = 0, u.due.Add(u.Interval); u.due.Before(now) {
			u.due = now
		}
		u.probed = false
		observer.Polled(slices.Index(p.units, u), r, refusals)
	}
	return nil
}

// backoff starts at twice the timeout and doubles, so that a dead unit soon
// takes little of the line.
func (p *Poller) backoff(u *unitState) time.Duration {
	t := p.bus.timing
	return max(min(t.Timeout<<min(u.misses, 20), t.MaxBackoff), t.Timeout)
}

func (p *Poller) read(ctx context.Context, u *unitState) (r telemetry.Reading, refusals []error, err error) {
	if err := p.makeSure(ctx, u); err != nil {
		return r, nil, err
	}
	r.At = time.Now()
	values := make([]telemetry.Value, len(u.Points))
	for _, b := range u.blocks {
		data, err := p.ask(ctx, u, readRequest(u.ID, b.span))
		switch {
		case isRefusal(err):
			refusals = append(refusals, fmt.Errorf("reading %s: %w", b.span, err))
		case err != nil:
			return r, nil, fmt.Errorf("reading %s: %w", b.span, err)
		default:
			for _, i := range b.points {
				values[i] = u.Points[i].decode(b.span, data)
			}
		}
	}
	for i, point := range u.Points {
		if !point.WriteOnly && len(refusals) < len(u.blocks) {
			r.Fields = append(r.Fields, telemetry.Field{Name: point.Name, Value: values[i]})
		}
	}
	return r, refusals, nil
}

// makeSure rules out a late reply from u.
func (p *Poller) makeSure(ctx context.Context, u *unitState) error {
	if !u.unsure && !p.bus.strays[u.ID] {
		return nil
	}
	// Some units ignore a read that they dislike, so every third try is a usual
	// one. Its answer is thrown away, and no exception counts: that could be a probe's.
	u.probes++
	probe, usual := u.probe, u.probes%3 == 0
	if usual {
		probe = u.blocks[0].span
	}
	u.unsure, u.probed = true, true
	if _, err := p.bus.exchange(ctx, readRequest(u.ID, probe)); err != nil && (usual || !isRefusal(err)) {
		return err
	}
	if u.probes > 1 { // That may have been the answer to an earlier try.
		if err := p.bus.awaitSilence(ctx, p.bus.timing.Timeout); err != nil {
			return err
		}
	}
	u.unsure, u.probes, p.bus.strays[u.ID] = false, 0, false
	return nil
}

func (p *Poller) ask(ctx context.Context, u *unitState, r request) ([]byte, error) {
	data, err := p.bus.exchange(ctx, r)
	if errors.Is(err, errTooLate) {
		return nil, err
	}
	if isRefusal(err) && u.probed {
		// Exceptions all look alike. If this one was for a probe, the true reply follows.
		if err := p.bus.awaitSilence(ctx, p.bus.timing.Timeout); err != nil {
			u.unsure = true
			return nil, err
		}
	}
	if p.bus.strays[u.ID] && !isWireError(err) {
		err = errOutOfStep
	}
	u.unsure = err != nil && !isRefusal(err)
	return data, err
}

// isRefusal reports whether err is an answer from the unit itself.
func isRefusal(err error) bool {
	e, is := errors.AsType[Exception](err)
	return is && e != gatewayPathUnavailable && e != gatewayTargetSilent
}
