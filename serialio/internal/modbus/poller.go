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

// Observer hears how the units do. unit is an index into the Poller's units.
type Observer interface {
	// Polled reports a unit that answered. Points whose read it refused are
	// null; if it refused all, there are no fields.
	Polled(unit int, r telemetry.Reading, refusals []error)
	// Missed reports a poll that got no answer.
	Missed(unit int, cause error, offline bool)
}

// Poller reads each unit at its interval and carries out writes in between.
type Poller struct {
	units      []*unitState
	maxBackoff time.Duration
	writes     chan *write
	transport  Transport
}

type unitState struct {
	Unit
	// placed is Points at their addresses in the device, and blocks reads them. For
	// a SunSpec device both are empty until its models have been found.
	placed []Point
	blocks []block
	// base is the place among sunSpecBases to look first.
	base int
	due  time.Time
	// misses counts failures since the last complete poll.
	misses int
}

// NewPoller returns a Poller for units. maxBackoff is the longest pause before a
// dead one is asked again.
func NewPoller(units []Unit, maxBackoff time.Duration) *Poller {
	p := &Poller{maxBackoff: maxBackoff, writes: make(chan *write)}
	for _, u := range units {
		p.units = append(p.units, &unitState{Unit: u})
	}
	return p
}

// Run polls until ctx ends or the wire fails, and says which.
func (p *Poller) Run(ctx context.Context, transport Transport, observer Observer) error {
	p.transport = transport
	for _, u := range p.units {
		u.due = time.Now()
		p.forgetModels(u)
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
		if failure, failed := errors.AsType[WireError](err); failed {
			return failure.Err
		}
	}
}

// forgetModels leaves u with what is known of it without asking.
func (p *Poller) forgetModels(u *unitState) {
	if u.hasModels() {
		p.place(u, nil)
	} else {
		p.place(u, u.Points)
	}
}

// place sets what to read of u. Several units may share an id, to read its
// registers at different intervals.
func (p *Poller) place(u *unitState, points []Point) {
	u.placed, u.blocks = points, u.Unit.blocks(points)
	var reads []Span
	for _, other := range p.units {
		if other.ID != u.ID {
			continue
		}
		for _, b := range other.blocks {
			reads = append(reads, b.Span)
		}
		if other.hasModels() {
			reads = append(reads, sunSpecHeader(sunSpecBases[other.base]))
		}
	}
	p.transport.Expect(u.ID, reads)
}

func (p *Poller) poll(ctx context.Context, u *unitState, observer Observer) error {
	r, refusals, err := p.read(ctx, u)
	now := time.Now()
	if (err != nil || refusals != nil) && u.hasModels() {
		p.forgetModels(u) // It may come back with another firmware or setting.
	}
	switch {
	case IsWireError(err):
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
		observer.Polled(slices.Index(p.units, u), r, refusals)
	}
	return nil
}

// backoff starts at twice the timeout and doubles, so that a dead unit soon
// takes little of the line.
func (p *Poller) backoff(u *unitState) time.Duration {
	return max(min(u.Timeout<<min(u.misses, 20), p.maxBackoff), u.Timeout)
}

func (p *Poller) read(ctx context.Context, u *unitState) (r telemetry.Reading, refusals []error, err error) {
	switch err := p.findModels(ctx, u); {
	case errors.Is(err, errNoSunSpec), errors.Is(err, errNoKnownModel):
		return r, []error{err}, nil
	case err != nil:
		return r, nil, err
	}
	values := make([]telemetry.Value, len(u.placed))
	for _, b := range u.blocks {
		data, err := p.transport.Exchange(ctx, u.ID, ReadRequest(b.Span, u.Timeout))
		switch {
		case IsRefusal(err):
			refusals = append(refusals, fmt.Errorf("reading %s: %w", b.Span, err))
		case err != nil:
			return r, nil, fmt.Errorf("reading %s: %w", b.Span, err)
		default:
			for _, i := range b.points {
				values[i] = u.placed[i].decode(b.Span, data)
			}
		}
		if r.At.IsZero() {
			r.At = time.Now()
		}
	}
	if len(refusals) == len(u.blocks) {
		return r, refusals, nil
	}
	r.Fields = make([]telemetry.Field, 0, len(values))
	for i := range u.placed {
		switch point := &u.placed[i]; {
		case point.marks != 0 && values[i].Float != float64(point.marks):
			return telemetry.Reading{}, append(refusals, errModelsMoved), nil
		case point.marks == 0 && !point.WriteOnly:
			r.Fields = append(r.Fields, values[i].Of(point.Unit).Named(point.Name))
		}
	}
	return r, refusals, nil
}
