package demo

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// A terminal in raw mode passes these on as keys.
const (
	ctrlC = 3
	ctrlD = 4
)

// A screen shows a status line that changes in place. Without a terminal, it
// prints a new one each second.
type screen struct {
	keys <-chan byte

	display *os.File
	newline string
	restore func()
	shownAt time.Time
}

func openScreen(keyboard, display *os.File) *screen {
	keys := make(chan byte)
	s := &screen{keys: keys, display: display, newline: "\n", restore: func() {}}
	// In a pipeline the terminal stays as it is, and keys wait for Enter.
	if fd := int(keyboard.Fd()); s.isTerminal() {
		if state, err := term.MakeRaw(fd); err == nil {
			s.newline, s.restore = "\r\n", func() { _ = term.Restore(fd, state) }
		}
	}
	go func() {
		for key := make([]byte, 1); ; keys <- key[0] {
			if _, err := keyboard.Read(key); err != nil {
				return
			}
		}
	}()
	return s
}

func (s *screen) isTerminal() bool { return term.IsTerminal(int(s.display.Fd())) }

func (s *screen) print(text string) {
	fmt.Fprint(s.display, strings.ReplaceAll(text, "\n", s.newline))
}

func (s *screen) showStatus(line string) (err error) {
	if s.isTerminal() {
		// A line that wrapped could not be overwritten.
		if width, _, err := term.GetSize(int(s.display.Fd())); err == nil && width > 0 {
			line = line[:min(len(line), width-1)]
		}
		_, err = fmt.Fprintf(s.display, "\r%s\x1b[K", line)
	} else if time.Since(s.shownAt) >= time.Second {
		s.shownAt = time.Now()
		_, err = fmt.Fprintln(s.display, line)
	}
	return err
}

func (s *screen) close() {
	s.restore()
	if s.isTerminal() {
		fmt.Fprintln(s.display)
	}
}
