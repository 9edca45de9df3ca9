//go:build !linux

package transport

import (
	"net"
	"runtime"
	"time"
)

// Without epoll every link is a stream, and the poller only sleeps and wakes.
type poller struct {
	woken chan struct{}
	alarm *time.Timer
}

func newPoller() (*poller, error) {
	return &poller{woken: make(chan struct{}, 1), alarm: time.NewTimer(0)}, nil
}

func (p *poller) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *poller) wait(timeout time.Duration) error {
	if timeout <= 0 {
		runtime.Gosched()
		return nil
	}
	p.alarm.Reset(timeout)
	select {
	case <-p.woken:
	case <-p.alarm.C:
	}
	return nil
}

func (*poller) dispatch()         {}
func (*poller) dropUnlisted()     {}
func (p *poller) close(time.Time) { p.alarm.Stop() }

func detach(net.Conn, *service) (arrival, bool) { return nil, false }
