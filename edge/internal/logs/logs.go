// Package logs keeps strangers from filling the log, which on an SD card is wear.
package logs

import (
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	textBytesMax = 200
	// quietTime is the least time between two of a Quiet's lines with the same message.
	quietTime = time.Minute
)

// Text shortens a stranger's words for the log, whose handler escapes them.
func Text[T string | []byte](key string, value T) slog.Attr {
	if len(value) > textBytesMax {
		return slog.String(key, strings.ToValidUTF8(string(value[:textBytesMax]), "")+"...")
	}
	return slog.String(key, string(value))
}

// Quiet lets each message out once a minute, from any goroutine. Its messages
// must be constants, which bounds the table.
type Quiet struct {
	Log *slog.Logger

	mu    sync.Mutex
	lines map[string]line
}

type line struct {
	written    time.Time
	suppressed int
}

// Warn logs a line if it is due, with how many like it were not.
func (q *Quiet) Warn(message string, args ...any) {
	suppressed, due := q.due(message, time.Now())
	if !due {
		return
	}
	if suppressed > 0 {
		args = append(args, "suppressed", suppressed)
	}
	q.Log.Warn(message, args...)
}

func (q *Quiet) due(message string, now time.Time) (suppressed int, due bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	last, seen := q.lines[message]
	if seen && now.Sub(last.written) < quietTime {
		last.suppressed++
		q.lines[message] = last
		return 0, false
	}
	if q.lines == nil {
		q.lines = make(map[string]line)
	}
	q.lines[message] = line{written: now}
	return last.suppressed, true
}
