package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/limpet-mqtt/limpet/edge"
)

// Error is the body of every refusal.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"error"`

	status int
}

func (e *Error) Error() string { return e.Message }

// fault is a kind of Error.
type fault struct {
	code   string
	status int
}

var (
	invalid          = fault{"invalid", http.StatusBadRequest}
	unauthorized     = fault{"unauthorized", http.StatusUnauthorized}
	forbidden        = fault{"forbidden", http.StatusForbidden}
	notFound         = fault{"not_found", http.StatusNotFound}
	methodNotAllowed = fault{"method_not_allowed", http.StatusMethodNotAllowed}
	conflict         = fault{"conflict", http.StatusConflict}
	tooLarge         = fault{"too_large", http.StatusRequestEntityTooLarge}
	busy             = fault{"busy", http.StatusTooManyRequests}
	noRoom           = fault{"no_room", http.StatusInsufficientStorage}
	storage          = fault{"storage", http.StatusServiceUnavailable}
	unavailable      = fault{"unavailable", http.StatusServiceUnavailable}
)

func failf(f fault, format string, args ...any) *Error {
	return &Error{Code: f.code, Message: fmt.Sprintf(format, args...), status: f.status}
}

func (c *call) fail(err error) {
	refusal := refusalFor(err)
	if refusal.status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	c.send(refusal.status, refusal)
}

func refusalFor(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	f := unavailable
	switch {
	case errors.Is(err, edge.ErrInvalid):
		f = invalid
	case errors.Is(err, edge.ErrNotFound):
		f = notFound
	case errors.Is(err, edge.ErrConflict):
		f = conflict
	case errors.Is(err, edge.ErrNoRoom):
		f = noRoom
	case errors.Is(err, edge.ErrStorage):
		f = storage
	case errors.Is(err, edge.ErrClosed), errors.Is(err, context.Canceled):
		return failf(f, "limpet is stopping")
	case errors.Is(err, context.DeadlineExceeded):
		return failf(f, "the broker did not answer in time; see its log")
	}
	return failf(f, "%v", err)
}
