package bridge

import (
	"net"
	"sync"
	"time"
)

const day = 24 * time.Hour

// A tally is the bytes used on one day, which is counted in UTC from 1970.
type tally struct {
	Day   int64 `json:"day,omitempty"`
	Bytes int64 `json:"bytes,omitempty"`
}

// A meter counts a bridge's bytes on the wire.
type meter struct {
	mu             sync.Mutex
	sent, received int64
	tally          tally
	dayBegan       time.Time // when this process began to count the tally's day
}

func newMeter(stored tally) *meter { return &meter{tally: stored, dayBegan: time.Now()} }

func (m *meter) add(sent, received int) {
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
func (m *meter) turnDay(now time.Time) {
	if date := now.Unix() / int64(day/time.Second); date > m.tally.Day || now.Sub(m.dayBegan) >= day {
		m.tally, m.dayBegan = tally{Day: date}, now
	}
}

// today returns the bytes used today, and the next midnight.
func (m *meter) today(now time.Time) (used int64, tomorrow time.Time) {
	_, _, t := m.read(now)
	return t.Bytes, now.Add(now.Truncate(day).Add(day).Sub(now))
}

func (m *meter) read(now time.Time) (sent, received int64, today tally) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turnDay(now)
	return m.sent, m.received, m.tally
}

type meteredConn struct {
	net.Conn
	meter *meter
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
