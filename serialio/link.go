package serialio

import (
	"context"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// networkQuietTime is how long a silence on a network must last to be the device's.
const networkQuietTime = 250 * time.Millisecond

// endpoint says where a device is: a selector finds it on this machine, or it has an address.
type endpoint struct {
	selector tty.Selector
	address  wire.Address
}

func (e endpoint) isRemote() bool { return e.address != wire.Address{} }

func (e endpoint) where() string {
	if e.isRemote() {
		return e.address.String()
	}
	return e.selector.String()
}

func (p *plan) sameLink(other *plan) bool {
	if p.isRemote() {
		return p.dialer() == other.dialer()
	}
	return p.endpoint == other.endpoint && p.line == other.line
}

func (p *plan) dialer() wire.Dialer {
	dialer := wire.Dialer{Address: p.address}
	for _, d := range p.Devices {
		dialer.Settle = max(dialer.Settle, d.ConnectDelay)
	}
	return dialer
}

// speaksModbusTCP reports whether the plan's frames are those of Modbus TCP.
func (p *plan) speaksModbusTCP() bool {
	return p.Format == modbusFormat && wire.IsAddress(p.Port) && !p.address.RTU
}

func (p *plan) quietTime() time.Duration {
	if p.isRemote() {
		return max(networkQuietTime, p.line.QuietTime())
	}
	return p.line.QuietTime()
}

// wireTime is how long data takes to reach the device.
func (p *plan) wireTime(data []byte) time.Duration {
	return time.Duration(len(data)) * p.line.CharTime()
}

func (p *plan) compileLink(report reporter) {
	var err error
	switch {
	case p.Port != "" && p.USB != "":
		report("usb", "set either port or usb, not both")
	case p.USB != "":
		p.selector, err = tty.ByUSB(p.USB)
		report.ifError("usb", err)
	case wire.IsAddress(p.Port):
		p.compileAddress(report)
	case p.Port != "":
		p.selector, err = tty.ByPath(p.Port)
		report.ifError("port", err)
	default:
		report("port", `say which device: set port to a path or to "tcp://HOST:PORT", or usb to an id; `+"`limpet serial list` shows those of this machine")
	}
	report.within("baud", p.Baud, 1, 100_000_000)
	if p.line, err = tty.ParseLine(max(p.Baud, 1), p.Line); err == nil {
		p.Line = p.line.String()
	}
	report.ifError("line", err)
	p.line.RS485, p.line.DTR, p.line.RTS = p.RS485, levelOf(p.DTR), levelOf(p.RTS)
}

func (p *plan) compileAddress(report reporter) {
	usualPort := ""
	if p.Format == modbusFormat {
		usualPort = wire.ModbusPort
	}
	var err error
	if p.address, err = wire.ParseAddress(p.Port, usualPort); err != nil {
		report.ifError("port", err)
		return
	}
	p.Port = p.address.String() // Two spellings must not make two connections.
	if p.address.RTU && p.Format != modbusFormat {
		report("port", `rtuovertcp:// is for format = "modbus"; write tcp:// for a serial server's byte stream`)
	}
	for key, set := range map[string]bool{"rs485": p.RS485, "dtr": p.DTR != nil, "rts": p.RTS != nil, "max_baud": p.MaxBaud != 0} {
		if set {
			report(key, "it cannot be set over a network; remove it, and set up the line in the serial server")
		}
	}
}

func levelOf(high *bool) tty.Level {
	switch {
	case high == nil:
		return tty.Untouched
	case *high:
		return tty.High
	}
	return tty.Low
}

// link is a *tty.Device or a *wire.Socket.
type link interface {
	wire.Wire
	// Lossless reports whether the other end waits when the kernel's buffer is full.
	Lossless() bool
	Close()
}

// open returns the plan's link, and the name that it goes by.
func (p *plan) open() (link, string, error) {
	if p.isRemote() {
		socket, err := p.dialer().Dial(p.ctx)
		return socket, p.address.HostPort, err
	}
	path, err := p.seeker.Take()
	if err != nil {
		return nil, "", err
	}
	device, err := tty.Open(path, p.line)
	if err != nil {
		p.seeker.Release()
	}
	return device, path, err
}

// retryMax is the longest pause before the device is looked for again.
func (p *plan) retryMax() time.Duration {
	if p.isRemote() {
		return p.MaxBackoff
	}
	return localRetryMax
}

// connection is an open link that counts its bytes.
type connection struct {
	link
	monitor *monitor
	// writing keeps a poll out of the middle of a command.
	writing sync.Mutex
}

func (c *connection) Read(ctx context.Context, buf []byte, wait time.Duration) (int, error) {
	n, err := c.link.Read(ctx, buf, wait)
	if n > 0 {
		c.monitor.update(func(s *Status) { s.BytesIn += uint64(n) })
	}
	return n, err
}

func (c *connection) Write(data []byte, deadline time.Time) error {
	err := c.link.Write(data, deadline)
	if err == nil {
		c.monitor.update(func(s *Status) { s.BytesOut += uint64(len(data)) })
	}
	return err
}
