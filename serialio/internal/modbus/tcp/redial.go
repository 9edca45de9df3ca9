package tcp

import (
	"context"
	"errors"

	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
)

// Redialer is a modbus.Transport that keeps another one connected. Devices close
// a connection that is idle, or after every reply, and converters hang with one
// open; none of that is an outage. A fresh connection that fails is.
type Redialer struct {
	transport modbus.Transport
	redial    func(context.Context) error
	// proven says that this connection has carried a reply.
	proven bool
	// missed has every unit, and says whether it has missed a request since the last
	// reply from any. misses counts those requests.
	missed map[byte]bool
	misses int
}

// NewRedialer returns a Redialer for a transport that has just been connected.
func NewRedialer(transport modbus.Transport, redial func(context.Context) error) *Redialer {
	return &Redialer{transport: transport, redial: redial, missed: map[byte]bool{}}
}

// Expect implements modbus.Transport.
func (d *Redialer) Expect(unit byte, reads []modbus.Span) {
	if _, known := d.missed[unit]; !known {
		d.missed[unit] = false
	}
	d.transport.Expect(unit, reads)
}

// Exchange implements modbus.Transport.
func (d *Redialer) Exchange(ctx context.Context, unit byte, r modbus.Request) (data []byte, err error) {
	if d.hangs() {
		return d.exchangeAfresh(ctx, unit, r)
	}
	data, err = d.transport.Exchange(ctx, unit, r)
	repeatable := r.IsRead() || errors.As(err, &modbus.NotSent{})
	if modbus.IsWireError(err) && d.proven && repeatable && ctx.Err() == nil {
		return d.exchangeAfresh(ctx, unit, r)
	}
	d.note(unit, err)
	return data, err
}

func (d *Redialer) exchangeAfresh(ctx context.Context, unit byte, r modbus.Request) ([]byte, error) {
	d.proven = false
	d.forgive()
	if err := d.redial(ctx); err != nil {
		return nil, modbus.NotSent{Err: modbus.WireError{Err: err}}
	}
	data, err := d.transport.Exchange(ctx, unit, r)
	d.note(unit, err)
	return data, err
}

func (d *Redialer) note(unit byte, err error) {
	if _, answered := errors.AsType[modbus.Exception](err); answered || err == nil {
		d.proven = true
		d.forgive()
	} else if !errors.Is(err, modbus.ErrTooLate) {
		d.missed[unit] = true
		d.misses++
	}
}

func (d *Redialer) forgive() {
	d.misses = 0
	for unit := range d.missed {
		d.missed[unit] = false
	}
}

// hangs reports whether no unit answers any more. One late reply is not enough.
func (d *Redialer) hangs() bool {
	for _, missed := range d.missed {
		if !missed {
			return false
		}
	}
	return d.misses > 1
}
