package bridge

import (
	"context"
	"math/rand/v2"
	"time"
)

// A backoff is a delay that doubles.
type backoff struct {
	first, last time.Duration
	current     time.Duration
}

func (b *backoff) next() time.Duration {
	b.current = min(max(2*b.current, b.first), b.last)
	return b.current
}

func (b *backoff) reset() { b.current = 0 }

// jitter returns between half and all of d, so that a fleet does not act in step.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }

// sleep reports whether ctx is still alive after d.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// poke signals on a channel of capacity one without waiting.
func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// send reports whether v was sent before ctx ended.
func send[T any](ctx context.Context, c chan<- T, v T) bool {
	select {
	case c <- v:
		return true
	case <-ctx.Done():
		return false
	}
}
