package storetool

import (
	"fmt"
	"io"
	"time"
)

// Progress tells how far a long job has come. A short one shows nothing.
type Progress struct {
	to       io.Writer
	verb     string
	terminal bool
	next     time.Time
	shown    bool
	counted  int64
}

// NewProgress keeps to one line on a terminal, and elsewhere adds one now and then.
func NewProgress(to io.Writer, terminal bool, verb string) *Progress {
	return &Progress{to: to, verb: verb, terminal: terminal, next: time.Now().Add(time.Second)}
}

func (p *Progress) show(done, total int64) {
	now := time.Now()
	if now.Before(p.next) {
		return
	}
	line := fmt.Sprintf("%s: %d of %d MiB (%d%%)", p.verb, done>>20, total>>20, min(100, 100*done/max(total, 1)))
	if p.shown = true; p.terminal {
		fmt.Fprint(p.to, "\r", line)
		p.next = now.Add(200 * time.Millisecond)
	} else {
		fmt.Fprintln(p.to, line)
		p.next = now.Add(5 * time.Second)
	}
}

func (p *Progress) finish() {
	if p.shown && p.terminal {
		fmt.Fprint(p.to, "\r\x1b[K")
	}
}

// meter returns a writer that discards, and shows how much of total it has had.
func (p *Progress) meter(total int64) io.Writer {
	return writerFunc(func(data []byte) (int, error) {
		p.counted += int64(len(data))
		p.show(p.counted, total)
		return len(data), nil
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
