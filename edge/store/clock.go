package store

import (
	"math"
	"slices"
	"sort"
	"time"
)

// Time is a moment on the store's own clock, in nanoseconds since the store was
// made. It never steps, and while no broker runs it advances only by what can
// be proved, so nothing expires early.
type Time int64

// Forever is later than any other Time.
const Forever Time = math.MaxInt64

// Add returns t+d, or Forever if that overflows.
func (t Time) Add(d time.Duration) Time {
	if d > 0 && t > Forever-Time(d) {
		return Forever
	}
	return t + Time(d)
}

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Clocks is one reading of the clocks that outlive a process.
type Clocks struct {
	// Boot identifies this run of the kernel, or is zero if unknown.
	Boot   uint64
	Uptime time.Duration
	// Wall is the time since 1970, or zero unless the system vouches for it.
	Wall time.Duration
}

// since returns the time that has provably passed since an earlier reading, and
// whether that is all of it.
func (c Clocks) since(earlier Clocks) (passed time.Duration, proved bool) {
	switch {
	case c.Boot != 0 && c.Boot == earlier.Boot:
		return max(0, c.Uptime-earlier.Uptime), true
	case c.Wall != 0 && earlier.Wall != 0:
		return max(0, c.Wall-earlier.Wall), true
	default:
		return 0, false
	}
}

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
