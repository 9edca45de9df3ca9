package store

import (
	"slices"
	"sort"
	"time"
)

const (
	erasMax = 64
	// clockSlack is how far the wall clock may drift before that is recorded, and
	// how often an unset one is looked at again.
	clockSlack = time.Second
)

// An era is a stretch of the store's clock that has no gap. A board without a
// clock battery begins one at each boot, as it cannot tell how long it was off.
// That is known later, if the wall clock was set in both eras.
type era struct {
	start Time
	// zero is the wall clock at the store's time zero, or 0 if it was never set.
	zero time.Duration
}

// beginEra is called at the start of a run that follows a gap.
func (l *ledger) beginEra(now Time) {
	if n := len(l.eras); n > 1 && l.eras[n-1].zero == 0 && l.eras[n-2].zero == 0 {
		l.eras = l.eras[:n-1] // So that a board that keeps browning out forgets nothing.
	}
	if len(l.eras) == erasMax {
		l.eras = slices.Delete(l.eras, 0, 1)
	}
	l.eras, l.erasChanged = append(l.eras, era{start: now}), true
}

// readClocks also ties the present era to the wall clock, once that is set.
func (s *Store) readClocks() Clocks {
	clocks, l := s.env.Clocks(), &s.ledger
	s.clocksReadAt = s.now
	present, zero := &l.eras[len(l.eras)-1], clocks.Wall-time.Duration(s.now)
	if clocks.Wall != 0 && (zero-present.zero).Abs() > clockSlack {
		present.zero, l.erasChanged = zero, true
	}
	return clocks
}

// Downtime returns how long the gateway has been off since t without the store's
// clock counting it, if that is known.
func (s *Store) Downtime(t Time) (d time.Duration, known bool) {
	eras := s.ledger.eras
	present := &eras[len(eras)-1]
	if t >= present.start {
		return 0, true
	}
	if present.zero == 0 && s.now.Sub(s.clocksReadAt) >= clockSlack {
		s.readClocks()
	}
	i := sort.Search(len(eras), func(i int) bool { return eras[i].start > t }) - 1
	if i < 0 || eras[i].zero == 0 || present.zero == 0 {
		return 0, false
	}
	return max(0, present.zero-eras[i].zero), true
}

// Expiry returns when a message expires, counting the downtime that is known.
func (s *Store) Expiry(c *Content) Time {
	if c.Expires == Forever {
		return Forever
	}
	downtime, _ := s.Downtime(c.Received)
	return c.Expires.Add(-downtime)
}
