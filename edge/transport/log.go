package transport

import (
	"log/slog"
	"sync"
	"time"
)

// quietTime is the least time between two log lines with the same message.
const quietTime = time.Minute

// A quietLog keeps clients from flooding the log. Its messages are constants,
// which bounds the table.
type quietLog struct {
	log *slog.Logger

	mu    sync.Mutex
	lines map[string]logLine
}

type logLine struct {
	written    time.Time
	suppressed int
}

func (q *quietLog) warn(message string, args ...any) {
	suppressed, due := q.due(message, time.Now())
	if !due {
		return
	}
	if suppressed > 0 {
		args = append(args, "suppressed", suppressed)
	}
	q.log.Warn(message, args...)
}

func (q *quietLog) due(message string, now time.Time) (suppressed int, due bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	line, seen := q.lines[message]
	if seen && now.Sub(line.written) < quietTime {
		line.suppressed++
		q.lines[message] = line
		return 0, false
	}
	if q.lines == nil {
		q.lines = make(map[string]logLine)
	}
	q.lines[message] = logLine{written: now}
	return line.suppressed, true
}
