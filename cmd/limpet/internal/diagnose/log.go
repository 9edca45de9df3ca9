package diagnose

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/limpet-mqtt/limpet/configs"
)

const logBytesMax = 48 << 10

// shownAttrs are the attributes that are known to hold no payload. A new one is
// left out until it is listed.
var shownAttrs = []string{
	slog.TimeKey, slog.LevelKey, slog.MessageKey,
	"address", "alarm", "bridge", "bytes", "cause", "changes", "client_id", "config", "count", "data", "detail", "device", "dir",
	"error", "file", "filter", "from", "listener", "node_id", "protocol", "reason", "role", "serial", "serial_number", "session",
	"similar_suppressed", "state", "tls", "topic", "total", "unit", "url", "user", "version",
}

// Log keeps the latest lines, without payloads or variables. Its zero value is ready.
type Log struct {
	mask atomic.Pointer[configs.Mask]

	mu   sync.Mutex
	text []byte
}

// SetMask says what to hide in the lines that are recorded from now on.
func (l *Log) SetMask(mask configs.Mask) { l.mask.Store(&mask) }

// Mask returns what was last set.
func (l *Log) Mask() configs.Mask {
	if mask := l.mask.Load(); mask != nil {
		return *mask
	}
	return configs.Mask{}
}

// Handler returns the handler that feeds l.
func (l *Log) Handler() slog.Handler {
	return slog.NewTextHandler(l, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch kind := a.Value.Kind(); {
		case !slices.Contains(shownAttrs, a.Key):
			return slog.Attr{}
		case kind != slog.KindString && kind != slog.KindAny, slices.Contains(ownWords, a.Key):
			return a
		case a.Key == "alarm":
			return slog.String(a.Key, AlarmName(l.Mask(), a.Value.String()))
		default:
			return slog.String(a.Key, Discreet(l.Mask(), a.Value.String()))
		}
	}})
}

// Write takes one line, and forgets the older half when it is full.
func (l *Log) Write(line []byte) (int, error) {
	size := len(line)
	if bytes.Contains(line, []byte(" serial=")) || bytes.Contains(line, []byte("alarm=serial/")) || bytes.Contains(line, []byte(`alarm="serial/`)) {
		line = []byte(cutBetween(string(line), `\"`)) // These are the quotes within an attribute.
	}
	if len(line) > logBytesMax/2 {
		line = slices.Concat(line[:logBytesMax/2-1], []byte("\n"))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.text)+len(line) > logBytesMax {
		_, newer, _ := bytes.Cut(l.text[len(l.text)/2:], []byte("\n"))
		l.text = append(l.text[:0], newer...)
	}
	l.text = append(l.text, line...)
	return size, nil
}

// Text returns what is kept.
func (l *Log) Text() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

// WithoutQuotes cuts from the first quotation mark to the last, which is where
// a reject or a problem repeats the input.
func WithoutQuotes(text string) string { return cutBetween(text, `"`) }

func cutBetween(text, mark string) string {
	first, last := strings.Index(text, mark), strings.LastIndex(text, mark)
	switch {
	case first < 0:
		return text
	case first == last: // cut short
		return text[:first] + hidden + text[len(strings.TrimSuffix(text, "\n")):]
	default:
		return text[:first] + hidden + text[last+len(mark):]
	}
}
