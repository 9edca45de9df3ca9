package store

import (
	"math"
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
