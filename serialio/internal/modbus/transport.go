package modbus

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Transport carries one request at a time to the units behind it.
type Transport interface {
	// Expect lists the reads that a unit gets from now on.
	Expect(unit byte, reads []Span)
	// Exchange returns the data in the reply to r, and never that of another
	// request. It is valid until the next call. The error is an Exception, a *NoReply
	// or a WireError, inside a NotSent if r did not leave.
	Exchange(ctx context.Context, unit byte, r Request) ([]byte, error)
}

// ErrTooLate is a request that was not sent, since its NotAfter had passed.
var ErrTooLate = errors.New("it could not be sent within command_timeout")

// NotSent says that the unit cannot have seen the request.
type NotSent struct{ Err error }

func (e NotSent) Error() string { return e.Err.Error() }
func (e NotSent) Unwrap() error { return e.Err }

// WireError is a failure of the port itself, or the end of the context.
type WireError struct{ Err error }

func (e WireError) Error() string { return e.Err.Error() }

// IsWireError reports whether err has ended the Transport's use.
func IsWireError(err error) bool { return errors.As(err, &WireError{}) }

// NoReply is a request that got no valid answer.
type NoReply struct {
	Within time.Duration
	// Instead is the end of what came in its place.
	Instead []byte
	// Check lists what may be to blame.
	Check string
}

func (e *NoReply) Error() string {
	if len(e.Instead) > 0 {
		return "a damaged or unexpected reply; check " + e.Check
	}
	return fmt.Sprintf("no reply within %v; check %s", e.Within, e.Check)
}

// Exception is a unit's refusal of a request.
type Exception byte

// A gateway sends these for a unit behind it that is not there.
const (
	gatewayPathUnavailable Exception = 0x0A
	gatewayTargetSilent    Exception = 0x0B
)

var exceptionNames = [...]string{
	1: "illegal function", 2: "illegal data address", 3: "illegal data value", 4: "device failure",
	5: "acknowledged, but not done yet", 6: "device busy", 7: "negative acknowledge", 8: "memory parity error",
	gatewayPathUnavailable: "gateway path unavailable", gatewayTargetSilent: "gateway target did not respond",
}

func (e Exception) Error() string {
	if int(e) < len(exceptionNames) && exceptionNames[e] != "" {
		return fmt.Sprintf("exception %d (%s)", byte(e), exceptionNames[e])
	}
	return fmt.Sprintf("exception %d", byte(e))
}

// IsRefusal reports whether err is an answer from the unit itself.
func IsRefusal(err error) bool {
	e, is := errors.AsType[Exception](err)
	return is && e != gatewayPathUnavailable && e != gatewayTargetSilent
}
