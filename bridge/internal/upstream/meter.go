package upstream

import (
	"net"
	"sync"
	"time"
)

// Day is the period of a Tally.
const Day = 24 * time.Hour

// A Tally is the bytes used on one day, which is counted in UTC from 1970.
type Tally struct {
	Day   int64 `json:"day,omitempty"`
	Bytes int64 `json:"bytes,omitempty"`
}

// A Meter counts a bridge's bytes on the wire.
type Meter struct {
	mu             sync.Mutex
	sent, received int64
	tally          Tally
	dayBegan       time.Time // when this process began to count the tally's day
}

// NewMeter goes on from a stored tally.
func NewMeter(stored Tally) *Meter { return &Meter{tally: stored, dayBegan: time.Now()} }

func (m *Meter) add(sent, received int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turnDay(time.Now())
	m.sent += int64(sent)
	m.received += int64(received)
	m.tally.Bytes += int64(sent + received)
}

// turnDay starts a new tally when the date moves forward. A clock that is
// unset or was put back buys no fresh allowance, but cannot hold the old one
// for more than a day of running either.
func (m *Meter) turnDay(now time.Time) {
	if date := now.Unix() / int64(Day/time.Second); date > m.tally.Day || now.Sub(m.dayBegan) >= Day {
		m.tally, m.dayBegan = Tally{Day: date}, now
	}
}

// Read returns the bytes of this process, and those of today.
func (m *Meter) Read(now time.Time) (sent, received int64, today Tally) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turnDay(now)
	return m.sent, m.received, m.tally
}

type meteredConn struct {
	net.Conn
	meter *Meter
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.meter.add(0, n)
	return n, err
}

func (c meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.meter.add(n, 0)
	return n, err
}
