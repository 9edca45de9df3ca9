package serialio

import (
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

const (
	// A device that starts prints a few lines of its own, and gives its first reading
	// within a few seconds. Beyond both, it is garbled.
	startRejects = 2
	startTime    = 5 * time.Second
	// paceMax keeps a device that speaks once a week from being given two.
	paceMax = 5 * time.Minute
	// silentTime is how long a port may stay without its first byte.
	silentTime = 30 * time.Second
)

// progress tells a device that gives readings from one that only talks.
type progress struct {
	// opened is when the connection began, and frames and readings count from then.
	opened           time.Time
	frames, readings uint64
	// rejects have come since the last reading, the first of them at firstReject.
	rejects     int
	firstReject time.Time
	// pace is the longest time that has been seen between two readings.
	pace        time.Duration
	lastReading time.Time
	// revised says that the settings have changed since the port was last judged.
	revised bool
}

func (p *progress) restart() { *p = progress{opened: time.Now(), pace: p.pace, revised: p.revised} }

func (p *progress) read(now time.Time) {
	if p.readings > 0 {
		p.pace = min(max(p.pace, now.Sub(p.lastReading)), paceMax)
	}
	p.frames++
	p.readings++
	p.rejects, p.lastReading = 0, now
}

func (p *progress) rejected() {
	if p.rejects == 0 {
		p.firstReject = time.Now()
	}
	p.frames++
	p.rejects = min(p.rejects, startRejects) + 1
}

// judge changes the state of a port that gives no readings. It returns when to
// look again even if nothing arrives, or the zero time.
func (s *stream) judge(now time.Time) (again time.Time) {
	isPast := func(since time.Time, patience time.Duration) bool {
		again = since.Add(patience)
		return !now.Before(again)
	}
	p, state := &s.progress, s.monitor.state()
	patience := startTime + 2*p.pace
	unfinished, began := s.decoder.Unfinished()
	switch {
	case state == Garbled:
	case p.rejects > startRejects, p.rejects > 0 && s.heard.Sub(s.talkingSince) >= patience:
		if !isPast(p.firstReject, patience) {
			return again
		}
		s.setGarbled(s.monitor.lastRejectReason())
	// A prompt after the last line is no fault, unless it goes on and on.
	case unfinished != nil && (p.readings == 0 || s.heard.Sub(began) >= patience):
		if !isPast(began, patience) {
			return again
		}
		s.monitor.setUnfinished(unfinished)
		s.setGarbled("what it sends has no end; if its lines end in another character, set terminator")
	case state == Online && s.mayBeSilent():
		if !isPast(p.opened, silentTime) {
			return again
		}
		s.setState(Silent, wire.Problem{
			Cause: "it is open, but not one byte has arrived",
			Cure:  `check the device's cable and power, and whether it must be asked; if it seldom sends, set idle_timeout = "never"`,
		})
	}
	return time.Time{}
}

// mayBeSilent reports whether the device should have said something by now, and never has.
func (s *stream) mayBeSilent() bool {
	return s.plan.IdleTimeout != edge.Never && s.plan.CommandTopic == "" && !s.plan.asks() && !s.monitor.hasHeard()
}

func (p *port) setGarbled(reason string) {
	if p.monitor.state() != Garbled { // The alarm keeps its words while the rejects vary.
		p.setState(Garbled, wire.Problem{
			Cause: fmt.Sprintf("the device sends, but no reading in the %s format (%s)", p.plan.Format, reason),
			Cure:  "check the baud rate, line and format; `limpet serial probe` finds them",
		})
	}
}
