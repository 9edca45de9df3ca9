package core

import (
	"errors"
	"fmt"

	"github.com/limpet-mqtt/limpet/edge/store"
)

var (
	// ErrLocked is in Open's error when another process has the data directory.
	ErrLocked = store.ErrLocked
	// ErrClosed is the answer of a broker or client that has stopped.
	ErrClosed = errors.New("closed")
	// ErrNoRoom says that a limit or a full store refused something, for now.
	ErrNoRoom = errors.New("no room")
	// ErrStorage says that a change was not on disk in time. It may yet get there.
	ErrStorage = errors.New("not stored within storage.timeout")
	// ErrInvalid says that a request can never succeed.
	ErrInvalid = errors.New("invalid")
	// ErrNotFound is in the error for a session or subscription that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict is in the error for a change that a session's kind or state rules out.
	ErrConflict = errors.New("not possible for this session")
)

// refusal is one of the package's errors, in words that need no prefix.
type refusal struct {
	kind    error
	message string
}

// Refuse returns an error of a kind, in words for an operator.
func Refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }
