package bridge

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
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

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// offer sends v if there is room for it.
func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

// poke signals on a channel of capacity one.
func poke(c chan<- struct{}) { offer(c, struct{}{}) }

// send reports whether v was sent before ctx ended.
func send[T any](ctx context.Context, c chan<- T, v T) bool {
	select {
	case c <- v:
		return true
	case <-ctx.Done():
		return false
	}
}

// without removes an element, at no cost if it is the first.
func without[T any](list []T, i int) []T {
	if i > 0 {
		return slices.Delete(list, i, i+1)
	}
	clear(list[:1])
	return list[1:]
}

// wholeSeconds rounds up, to at most what MQTT can say.
func wholeSeconds(d time.Duration) uint32 {
	return uint32(min(math.Ceil(d.Seconds()), math.MaxUint32))
}
