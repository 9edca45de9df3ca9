package upstream

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Day is the period of a byte budget.
	Day = 24 * time.Hour
	// closingSegments end a connection after the kernel was last asked.
	closingSegments = 3
)

// Usage is what an operator bills, headers included, in a day and a month of UTC.
type Usage struct {
	Day        int64 `json:"day,omitempty"` // from 1970
	Bytes      int64 `json:"bytes,omitempty"`
	MonthBytes int64 `json:"month_bytes,omitempty"`
}

// A Meter counts a bridge's bytes on the wire.
type Meter struct {
	// Sent and Received are what this process has handed to TCP and had from it.
	Sent, Received atomic.Int64

	mu           sync.Mutex
	usage        Usage
	dayBegan     time.Time // when this process began to count the usage's day
	billed       int64
	older, newer sample // the start of the last day or two of running
}

type sample struct {
	at     time.Time
	billed int64
}

// NewMeter goes on from a saved usage.
func NewMeter(saved Usage) *Meter { return &Meter{usage: saved, dayBegan: time.Now()} }

func (m *Meter) bill(billed int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turnDay(time.Now())
	m.billed += billed
	m.usage.Bytes += billed
	m.usage.MonthBytes += billed
}

// turnDay starts a new count when the date moves forward. A clock that is
// unset or was put back buys no fresh allowance, but cannot hold the old one
// for more than a day of running either.
func (m *Meter) turnDay(now time.Time) {
	if !m.newer.at.IsZero() && now.Sub(m.newer.at) >= Day {
		m.older, m.newer = m.newer, sample{now, m.billed}
	}
	const daySeconds = int64(Day / time.Second)
	date := now.Unix() / daySeconds
	if date <= m.usage.Day && now.Sub(m.dayBegan) < Day {
		return
	}
	if firstOfMonth := date - int64(now.UTC().Day()-1); m.usage.Day < firstOfMonth {
		m.usage.MonthBytes = 0
	}
	m.usage.Day, m.usage.Bytes, m.dayBegan = date, 0, now
}

// Usage returns the counts of the day and the month.
func (m *Meter) Usage(now time.Time) Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turnDay(now)
	return m.usage
}

// StartProjection bases ProjectedMonth on what follows.
func (m *Meter) StartProjection(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.older, m.newer = sample{now, m.billed}, sample{now, m.billed}
}

// ProjectedMonth returns the bytes of 30 days at the rate of the last day or two,
// or 0 if there is less than the given time to go by.
func (m *Meter) ProjectedMonth(now time.Time, least time.Duration) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	elapsed := now.Sub(m.older.at)
	if m.older.at.IsZero() || elapsed < least {
		return 0
	}
	return int64(float64(m.billed-m.older.billed) * float64(30*Day) / float64(elapsed))
}

// tcpCounts is what the kernel knows of a socket's cost beside its data.
type tcpCounts struct {
	segments    uint32 // both ways; it wraps
	resentBytes uint64
	headerBytes int64 // of each segment
}

// A meteredConn counts a socket's data, and the headers and retransmissions that
// the kernel has added since it was last asked.
type meteredConn struct {
	net.Conn
	meter *Meter

	mu   sync.Mutex
	last tcpCounts
}

func (c *meteredConn) count(sent, received int, moreSegments int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var overhead int64
	if now, ok := readTCPCounts(c.Conn); ok {
		overhead = (int64(now.segments-c.last.segments)+moreSegments)*now.headerBytes + int64(now.resentBytes-c.last.resentBytes)
		c.last = now
	}
	c.meter.Sent.Add(int64(sent))
	c.meter.Received.Add(int64(received))
	c.meter.bill(int64(sent+received) + overhead)
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.count(0, n, 0)
	return n, err
}

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.count(n, 0, 0)
	return n, err
}

func (c *meteredConn) Close() error {
	c.count(0, 0, closingSegments)
	return c.Conn.Close()
}
