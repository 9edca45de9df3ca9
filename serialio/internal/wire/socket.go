package wire

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/edge/sleep"
)

const dialTimeout = 10 * time.Second

// Dialer says how to reach a device on the network.
type Dialer struct {
	Address Address
	// Settle is the quiet that the device needs after it is connected.
	Settle time.Duration
}

// Socket is a Wire over TCP.
type Socket struct {
	dialer Dialer
	conn   *net.TCPConn
}

// Dial connects. Its error is a *Problem, or that of ctx.
func (d Dialer) Dial(ctx context.Context) (*Socket, error) {
	dialer := net.Dialer{
		Timeout:         dialTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3},
	}
	conn, err := dialer.DialContext(ctx, "tcp", d.Address.HostPort)
	if err != nil {
		return nil, diagnose(d.Address, err)
	}
	s := &Socket{d, conn.(*net.TCPConn)}
	// A reset frees the device's slot at once, and takes back what has not left.
	if err := s.conn.SetLinger(0); err != nil {
		s.Close()
		return nil, diagnose(d.Address, err)
	}
	if !sleep.For(ctx, d.Settle) {
		s.Close()
		return nil, ctx.Err()
	}
	return s, nil
}

// Redial replaces the connection. It closes the old one first, as many devices
// take only one. No other goroutine may be using the Socket.
func (s *Socket) Redial(ctx context.Context) error {
	s.Close()
	fresh, err := s.dialer.Dial(ctx)
	if err == nil {
		s.conn = fresh.conn
	}
	return err
}

// Read implements Wire.
func (s *Socket) Read(ctx context.Context, buf []byte, wait time.Duration) (int, error) {
	n, err := Read(ctx, s.conn, buf, wait)
	if err != nil && ctx.Err() == nil {
		err = diagnose(s.dialer.Address, err)
	}
	return n, err
}

// Write implements Wire. What the other end has not taken by the deadline ends the
// connection, or the kernel would deliver a command when the link is back, minutes later.
func (s *Socket) Write(data []byte, deadline time.Time) error {
	err := errors.Join(s.conn.SetWriteDeadline(deadline), limitWriteLife(s.conn, time.Until(deadline)))
	if err == nil {
		_, err = s.conn.Write(data)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.Close()
	case err != nil:
		return diagnose(s.dialer.Address, err)
	}
	return err
}

// Lossless reports that the other end waits when the kernel's buffer is full.
func (s *Socket) Lossless() bool { return true }

// Close ends the connection, and a Read or Write that is under way.
func (s *Socket) Close() { _ = s.conn.Close() } // A second time does no harm.

// diagnose leaves out the local port, so that the same trouble always reads the same.
func diagnose(a Address, err error) *Problem {
	const reach = "check the address, and the device's power and network; the port reconnects by itself"
	_, noName := errors.AsType[*net.DNSError](err)
	failure, fromNet := errors.AsType[*net.OpError](err)
	switch {
	case noName:
		return &Problem{"the name in " + a.HostPort + " cannot be resolved", "check its spelling and DNS, or give the IP address"}
	case errors.Is(err, syscall.ECONNREFUSED):
		return &Problem{a.HostPort + " refuses the connection", "check the port number, that the service is turned on in the device, and that no other program holds its only connection"}
	case errors.Is(err, syscall.ETIMEDOUT), errors.Is(err, syscall.EHOSTUNREACH), os.IsTimeout(err):
		return &Problem{a.HostPort + " does not answer", reach}
	case fromNet && failure.Op == "dial":
		return &Problem{fmt.Sprintf("%s cannot be reached (%v)", a.HostPort, failure.Err), reach}
	}
	return &Problem{"the connection to " + a.HostPort + " was closed", "many devices take only one client, so stop any other; the port reconnects by itself"}
}
