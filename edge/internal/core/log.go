package core

import (
	"context"
	"log/slog"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	logWindow        = time.Minute
	logLinesInWindow = 10
)

// throttledLog lets each kind of line out only a few times a minute, because a
// log on an SD card wears it too. The next line says how many were held back.
type throttledLog struct {
	logger *slog.Logger
	now    *store.Time
	lines  map[string]*logLine // by message, of which the code has a fixed number
}

type logLine struct {
	windowEnd store.Time
	count     int
}

func (l *throttledLog) init(logger *slog.Logger, now *store.Time) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	*l = throttledLog{logger: logger, now: now, lines: make(map[string]*logLine)}
}

func (l *throttledLog) info(message string, attrs ...slog.Attr) {
	l.write(slog.LevelInfo, message, attrs)
}

func (l *throttledLog) warn(message string, attrs ...slog.Attr) {
	l.write(slog.LevelWarn, message, attrs)
}

// debug is not throttled: whoever asks for it wants every line.
func (l *throttledLog) debug(message string, attrs ...slog.Attr) {
	l.logger.LogAttrs(context.Background(), slog.LevelDebug, message, attrs...)
}

func (l *throttledLog) write(level slog.Level, message string, attrs []slog.Attr) {
	line := l.lines[message]
	if line == nil {
		line = new(logLine)
		l.lines[message] = line
	}
	if *l.now >= line.windowEnd {
		if held := line.count - logLinesInWindow; held > 0 {
			attrs = append(attrs, slog.Int("similar_suppressed", held))
		}
		*line = logLine{windowEnd: l.now.Add(logWindow)}
	}
	if line.count++; line.count <= logLinesInWindow {
		l.logger.LogAttrs(context.Background(), level, message, attrs...)
	}
}
