package modbus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

var (
	errTooLate = errors.New("it could not be sent within command_timeout")
	errStopped = errors.New("not sent, since the port was being stopped or changed")
)

// write is a request on its way to the polling goroutine.
type write struct {
	unit    *unitState
	request request
	done    chan error
}

// Write sets the named point of the unit at that index to the value in text. It
// is sent once at most, and not after the deadline. It may be called while Run runs.
func (p *Poller) Write(ctx context.Context, unit int, name, text string, deadline time.Time) error {
	u := p.units[unit]
	i := slices.IndexFunc(u.Points, func(point Point) bool { return point.Name == name })
	if i < 0 {
		return fmt.Errorf("the device has no point %.40q", name)
	}
	point := &u.Points[i]
	if !point.Writable {
		return fmt.Errorf("%s is not marked writable", name)
	}
	data, err := point.encode(text)
	if err != nil {
		return err
	}
	w := &write{u, writeRequest(u.ID, point.span(), data, u.WriteMultiple), make(chan error, 1)}
	w.request.notAfter = deadline
	select {
	case p.writes <- w:
		return <-w.done
	case <-ctx.Done():
		return errStopped
	case <-time.After(time.Until(deadline)):
		return errTooLate
	}
}

func (p *Poller) write(ctx context.Context, w *write) (err error) {
	defer func() { w.done <- err }()
	u := w.unit
	// A write must be preceded by a read, which also shows whether the adapter echoes.
	u.unsure = u.unsure || !p.bus.tested
	if err := p.makeSure(ctx, u); err != nil {
		return fmt.Errorf("not sent, since the device does not answer: %w", err)
	}
	switch _, err = p.ask(ctx, u, w.request); {
	case err == nil:
		u.due = time.Now() // Let everyone see the new state.
	case !isRefusal(err) && !errors.Is(err, errTooLate):
		err = fmt.Errorf("it may or may not have been written: %w", err)
	}
	return err
}
