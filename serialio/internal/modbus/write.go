package modbus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

var errStopped = errors.New("not sent, since the port was being stopped or changed")

// write is a request on its way to the polling goroutine.
type write struct {
	unit    *unitState
	request Request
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
	w := &write{u, writeRequest(point.Extent(), data, u.WriteMultiple), make(chan error, 1)}
	w.request.Timeout, w.request.NotAfter = u.Timeout, deadline
	select {
	case p.writes <- w:
		return <-w.done
	case <-ctx.Done():
		return errStopped
	case <-time.After(time.Until(deadline)):
		return ErrTooLate
	}
}

func (p *Poller) write(ctx context.Context, w *write) (err error) {
	defer func() { w.done <- err }()
	switch _, err = p.transport.Exchange(ctx, w.unit.ID, w.request); {
	case err == nil:
		w.unit.due = time.Now() // Let everyone see the new state.
	case IsRefusal(err), errors.Is(err, ErrTooLate):
	case errors.As(err, &NotSent{}):
		err = fmt.Errorf("not sent, since the device does not answer: %w", err)
	default:
		err = fmt.Errorf("it may or may not have been written: %w", err)
	}
	return err
}
