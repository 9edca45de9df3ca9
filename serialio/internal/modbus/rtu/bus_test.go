package rtu

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
)

const timeout = 500 * time.Millisecond

// line is a 9600-baud bus on a fake clock. Each register of its units holds its
// own address, so that a reply to the wrong request shows.
type line struct {
	*testing.T
	units  []modbus.Unit
	poller *modbus.Poller
	bus    Bus
	gap    time.Duration
	stop   func()

	mu sync.Mutex
	// behave says how long a unit thinks about its nth request; a negative time is no reply.
	behave        func(request []byte, nth int) time.Duration
	refusesProbes bool
	echoes        bool
	gapNeeded     time.Duration
	arrivals      []arrival
	busyUntil     [4]time.Time
	quietFrom     time.Time
	requests      [4]int
	writes        int
	ignored       int
	readings      [4]int
	offline       [4]bool
}

type arrival struct {
	at   time.Time
	data []byte
}

func newLine(t *testing.T, unitCount int) *line {
	l := &line{T: t, gapNeeded: 4010 * time.Microsecond, behave: func([]byte, int) time.Duration { return 10 * time.Millisecond }}
	for i := range unitCount {
		u := modbus.Unit{ID: byte(i + 1), Interval: time.Second, Timeout: timeout, MaxRegisters: 125}
		for name, address := range map[string]int{"100": 100, "200": 200} {
			u.Points = append(u.Points, modbus.Point{
				Name: name, Table: modbus.HoldingRegisters, Address: address, Count: 1, Scale: 1, Max: math.Inf(1), Writable: true,
			})
		}
		l.units = append(l.units, u)
	}
	l.gap = FrameGap(9600)
	return l
}

func (l *line) start() {
	ctx, cancel := context.WithCancel(l.Context())
	done := make(chan error)
	l.poller = modbus.NewPoller(l.units, 30*time.Second)
	l.bus.Attach(l, Timing{Char: 1042 * time.Microsecond, Gap: l.gap})
	go func() { done <- l.poller.Run(ctx, &l.bus, l) }()
	l.stop = func() {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			l.Errorf("Run ended with %v", err)
		}
	}
}

func (l *line) runFor(d time.Duration) {
	l.start()
	time.Sleep(d)
	l.stop()
}

func (l *line) Write(request []byte, _ time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	unit := request[0]
	if l.echoes {
		l.arrive(time.Now(), request)
	}
	if time.Since(l.quietFrom) < l.gapNeeded {
		l.ignored++
		return nil
	}
	l.requests[unit]++
	delay := l.behave(request, l.requests[unit])
	if delay < 0 {
		return nil
	}
	reply := request
	switch {
	case l.refusesProbes && request[5] != 1:
		reply = sealed([]byte{unit, request[1] | modbus.ExceptionFlag, 2})
	case request[1] == byte(modbus.HoldingRegisters):
		reply = []byte{unit, request[1], 2 * request[5]}
		for i := range uint16(request[5]) {
			reply = binary.BigEndian.AppendUint16(reply, binary.BigEndian.Uint16(request[2:])+i)
		}
		reply = sealed(reply)
	default:
		l.writes++
	}
	// A unit deals with one request after the other.
	l.busyUntil[unit] = time.Now().Add(max(0, time.Until(l.busyUntil[unit])) + delay)
	l.arrive(l.busyUntil[unit], reply)
	return nil
}

func (l *line) arrive(at time.Time, data []byte) {
	l.arrivals = append(l.arrivals, arrival{at, data})
	slices.SortStableFunc(l.arrivals, func(a, b arrival) int { return a.at.Compare(b.at) })
}

func (l *line) Read(ctx context.Context, buf []byte, wait time.Duration) (int, error) {
	due := len(l.arrivals) > 0 && time.Until(l.arrivals[0].at) <= max(wait, 0)
	if due {
		wait = time.Until(l.arrivals[0].at)
	}
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(wait):
	}
	if !due {
		return 0, nil
	}
	next := l.arrivals[0]
	l.arrivals, l.quietFrom = l.arrivals[1:], next.at
	return copy(buf, next.data), nil
}

func (l *line) Polled(unit int, r telemetry.Reading, _ []error) {
	l.readings[unit+1]++
	l.offline[unit+1] = false
	for _, f := range r.Fields {
		if f.Kind != telemetry.Null && f.Text != f.Name {
			l.Errorf("register %s of unit %d was read as %s", f.Name, unit+1, f.Text)
		}
	}
}

func (l *line) Missed(unit int, _ error, offline bool) { l.offline[unit+1] = offline }

func onLine(t *testing.T, unitCount int, test func(l *line)) {
	synctest.Test(t, func(t *testing.T) { test(newLine(t, unitCount)) })
}

func TestFrameGap(t *testing.T) {
	onLine(t, 3, func(l *line) {
		l.runFor(time.Minute - time.Millisecond)
		if l.ignored != 0 || l.readings != [4]int{0, 60, 60, 60} {
			t.Errorf("%d frames came too soon; readings: %v", l.ignored, l.readings)
		}
	})
	for gap, missesSome := range map[time.Duration]bool{FrameGap(9600): true, 20 * time.Millisecond: false} {
		onLine(t, 3, func(l *line) {
			l.gapNeeded, l.gap = 20*time.Millisecond, gap
			if l.runFor(time.Minute); l.ignored > 0 != missesSome {
				t.Errorf("with a gap of %v, fussy units ignored %d frames", gap, l.ignored)
			}
		})
	}
	if FrameGap(19200) < 2005*time.Microsecond || FrameGap(115200) != 1750*time.Microsecond {
		t.Errorf("got %v and %v", FrameGap(19200), FrameGap(115200))
	}
}

func TestDeadUnitIsBackedOffAndComesBack(t *testing.T) {
	onLine(t, 3, func(l *line) {
		healthy := l.behave
		l.behave = func(request []byte, nth int) time.Duration {
			if request[0] == 2 {
				return -1
			}
			return healthy(request, nth)
		}
		l.runFor(5*time.Minute - time.Millisecond)
		if l.readings != [4]int{0, 300, 0, 300} || l.offline != [4]bool{2: true} || l.requests[2] > 16 {
			t.Errorf("readings %v, offline %v, requests %v", l.readings, l.offline, l.requests)
		}
		l.behave = healthy
		if l.runFor(time.Minute); l.offline[2] || l.readings[2] < 55 {
			t.Errorf("afterwards: readings %v, offline %v", l.readings, l.offline)
		}
	})
}

func TestLateReplyIsNeverTakenForAnother(t *testing.T) {
	for late := timeout; late < 8*time.Second; late += 197 * time.Millisecond {
		for variant := range 8 {
			slowRequests := variant / 2
			onLine(t, 2, func(l *line) {
				l.refusesProbes = variant%2 == 1
				l.behave = func(request []byte, nth int) time.Duration {
					if request[0] == 1 && nth >= 2 && nth <= 2+slowRequests {
						return late
					}
					return 30 * time.Millisecond
				}
				if l.runFor(70 * time.Second); l.offline[1] || l.readings[1] < 3 {
					t.Errorf("%d replies late by %v: readings %v, offline %v", 1+slowRequests, late, l.readings, l.offline)
				}
			})
		}
	}
}

func TestLateReplyIsNotTakenByAUnitWithTheSameID(t *testing.T) {
	for late := timeout; late < 3*time.Second; late += 97 * time.Millisecond {
		onLine(t, 1, func(l *line) {
			first, second := l.units[0], l.units[0]
			first.Points, second.Points = first.Points[:1], second.Points[1:]
			l.units = []modbus.Unit{first, second}
			l.behave = func(_ []byte, nth int) time.Duration {
				if nth == 3 {
					return late
				}
				return 30 * time.Millisecond
			}
			if l.runFor(30 * time.Second); l.readings[1] < 15 || l.readings[2] < 15 {
				t.Errorf("a reply late by %v: readings %v", late, l.readings)
			}
		})
	}
}

func TestLateReplyOutlivesAReload(t *testing.T) {
	onLine(t, 1, func(l *line) {
		l.behave = func([]byte, int) time.Duration { return 300 * time.Millisecond }
		l.runFor(400 * time.Millisecond) // Register 200 has been asked for.
		if l.runFor(time.Minute); l.readings[1] < 50 {
			t.Errorf("readings: %v", l.readings)
		}
	})
}

func TestUnitThatIgnoresTheProbeRecovers(t *testing.T) {
	onLine(t, 1, func(l *line) {
		l.behave = func(request []byte, nth int) time.Duration {
			if nth == 1 || request[5] != 1 {
				return -1
			}
			return time.Millisecond
		}
		if l.runFor(time.Minute); l.offline[1] || l.readings[1] < 45 {
			t.Errorf("readings %v, offline %v", l.readings, l.offline)
		}
	})
}

func TestEchoOfAWriteIsNoReply(t *testing.T) {
	for _, answers := range []bool{true, false} {
		onLine(t, 1, func(l *line) {
			l.echoes, l.gapNeeded = true, 0
			l.behave = func(request []byte, _ int) time.Duration {
				if request[1] != byte(modbus.HoldingRegisters) && !answers {
					return -1
				}
				return time.Millisecond
			}
			l.start()
			err := l.poller.Write(l.Context(), 0, "100", "7", time.Now().Add(time.Second))
			time.Sleep(5 * time.Second)
			l.stop()
			if err == nil != answers || l.readings[1] < 3 {
				t.Errorf("unit answers: %t; got %v and readings %v", answers, err, l.readings)
			}
		})
	}
}

func TestStaleWriteIsNotSent(t *testing.T) {
	onLine(t, 1, func(l *line) {
		l.behave = func([]byte, int) time.Duration { return 400 * time.Millisecond }
		l.start()
		time.Sleep(100 * time.Millisecond)
		err := l.poller.Write(l.Context(), 0, "100", "7", time.Now().Add(200*time.Millisecond))
		time.Sleep(5 * time.Second)
		l.stop()
		if err == nil || !strings.Contains(err.Error(), "command_timeout") || l.writes != 0 {
			t.Errorf("got %v and %d writes", err, l.writes)
		}
	})
}

func TestWriteThatGoesStaleBehindNoiseIsNotSent(t *testing.T) {
	onLine(t, 1, func(l *line) {
		for at := 100 * time.Millisecond; at < 600*time.Millisecond; at += time.Millisecond {
			l.arrive(time.Now().Add(at), []byte{0})
		}
		l.start()
		time.Sleep(200 * time.Millisecond)
		err := l.poller.Write(l.Context(), 0, "100", "7", time.Now().Add(100*time.Millisecond))
		if l.stop(); !errors.Is(err, modbus.ErrTooLate) || l.writes != 0 {
			t.Errorf("got %v and %d writes", err, l.writes)
		}
	})
}
