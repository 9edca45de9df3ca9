package gateway

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/diagnose"
	"github.com/limpet-mqtt/limpet/configs"
)

const (
	// maxPendingLog bounds the lines that wait for a slow output.
	maxPendingLog = 256 << 10
	// logFlushTimeout is how long a stuck output can hold up the exit.
	logFlushTimeout = 2 * time.Second
)

// logging is a log whose level and format change live, and which never makes
// its caller wait: the core logs too, and a full pipe or a serial console must
// not stall it.
type logging struct {
	level   slog.LevelVar
	useJSON atomic.Bool
	output  io.Writer
	recent  diagnose.Log

	mu      sync.Mutex
	pending []byte
	dropped int
	// drained is closed when the goroutine that writes has ended. It is nil if none runs.
	drained chan struct{}
}

func newLogging(output io.Writer) *logging { return &logging{output: output} }

func (l *logging) configure(settings configs.Log) {
	l.level.Set(settings.Threshold())
	l.useJSON.Store(settings.Format == "json")
}

func (l *logging) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: &l.level}
	return slog.New(slog.NewMultiHandler(formats{slog.NewTextHandler(l, options), slog.NewJSONHandler(l, options), &l.useJSON}, l.recent.Handler()))
}

// Write queues one line, or counts it as dropped.
func (l *logging) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) >= maxPendingLog {
		l.dropped++
		return len(line), nil
	}
	l.pending = append(l.pending, line...)
	if l.drained == nil {
		l.drained = make(chan struct{})
		go l.drain()
	}
	return len(line), nil
}

func (l *logging) drain() {
	for {
		lines, dropped := l.take()
		if lines == nil {
			return
		}
		_, _ = l.output.Write(lines) // there is nowhere to report a broken log
		if dropped > 0 {
			l.logger().Error("the log's output is too slow", "lines_dropped", dropped)
		}
	}
}

// take returns what is queued. If that is nothing, the caller must end.
func (l *logging) take() (lines []byte, dropped int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, dropped = l.pending, l.dropped
	l.pending, l.dropped = nil, 0
	if lines == nil {
		close(l.drained)
		l.drained = nil
	}
	return lines, dropped
}

// close waits for what is queued to be written.
func (l *logging) close() {
	l.mu.Lock()
	drained := l.drained
	l.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(logFlushTimeout):
	}
}

// formats hands each record to the handler of the format that is in force.
type formats struct {
	text, json slog.Handler
	useJSON    *atomic.Bool
}

func (f formats) Enabled(ctx context.Context, level slog.Level) bool {
	return f.text.Enabled(ctx, level)
}

func (f formats) Handle(ctx context.Context, record slog.Record) error {
	if f.useJSON.Load() {
		return f.json.Handle(ctx, record)
	}
	return f.text.Handle(ctx, record)
}

func (f formats) WithAttrs(attrs []slog.Attr) slog.Handler {
	return formats{f.text.WithAttrs(attrs), f.json.WithAttrs(attrs), f.useJSON}
}

func (f formats) WithGroup(name string) slog.Handler {
	return formats{f.text.WithGroup(name), f.json.WithGroup(name), f.useJSON}
}
