// Package logs keeps strangers from filling the log, which on an SD card is wear.
package logs

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const textBytesMax = 200

// Text shortens a stranger's words for the log, whose handler escapes them.
func Text[T string | []byte](key string, value T) slog.Attr {
	if len(value) > textBytesMax {
		return slog.String(key, strings.ToValidUTF8(string(value[:textBytesMax]), "")+"...")
	}
	return slog.String(key, string(value))
}

// Throttle returns a logger that lets each message out at most burst times in a
// window. The next line after that says how many were held back. Debug lines all
// pass, as whoever asks for them wants every one. Messages must be constants,
// which bounds the table. A nil log discards.
func Throttle(log *slog.Logger, burst int, window time.Duration) *slog.Logger {
	if log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(throttled{log.Handler(), &limiter{burst: burst, window: window, tallies: map[string]tally{}}})
}

type throttled struct {
	slog.Handler
	limiter *limiter
}

func (t throttled) Handle(ctx context.Context, record slog.Record) error {
	if record.Level > slog.LevelDebug {
		suppressed, allowed := t.limiter.allow(record.Message, record.Time)
		if !allowed {
			return nil
		}
		if suppressed > 0 {
			record = record.Clone()
			record.AddAttrs(slog.Int("similar_suppressed", suppressed))
		}
	}
	return t.Handler.Handle(ctx, record)
}

func (t throttled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return throttled{t.Handler.WithAttrs(attrs), t.limiter}
}

func (t throttled) WithGroup(name string) slog.Handler {
	return throttled{t.Handler.WithGroup(name), t.limiter}
}

type limiter struct {
	burst  int
	window time.Duration

	mu      sync.Mutex
	tallies map[string]tally // by message
}

// A tally counts one message's lines in its current window.
type tally struct {
	since time.Time
	count int
}

func (l *limiter) allow(message string, now time.Time) (suppressed int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tallies[message]
	if now.Sub(t.since) >= l.window {
		suppressed = max(t.count-l.burst, 0)
		t = tally{since: now}
	}
	t.count++
	l.tallies[message] = t
	return suppressed, t.count <= l.burst
}
