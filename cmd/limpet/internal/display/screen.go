package display

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// A terminal's commands.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l" // the alternate screen, with no cursor and no wrapping
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	goHome      = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"

	quitKeys = "qQ\x03\x04" // with Ctrl-C and Ctrl-D
)

// Screen is a whole terminal that is drawn again and again.
type Screen struct {
	in, out *os.File
	saved   *term.State
}

// OpenScreen takes over the terminal until Close, and calls quit when a key asks
// for it. It returns nil if there is no such terminal.
func OpenScreen(in, out *os.File, quit func()) *Screen {
	if !term.IsTerminal(int(out.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	saved, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return nil
	}
	fmt.Fprint(out, enterScreen)
	go func() {
		defer quit()
		for key := make([]byte, 1); ; {
			if _, err := in.Read(key); err != nil || strings.Contains(quitKeys, string(key)) {
				return
			}
		}
	}()
	return &Screen{in: in, out: out, saved: saved}
}

// Draw shows as much of text as fits.
func (s *Screen) Draw(text string) {
	width, height, _ := term.GetSize(int(s.out.Fd())) // A serial console has no size.
	width, height = cmp.Or(max(width, 0), 80), cmp.Or(max(height, 0), 24)
	lines := strings.Split(text, "\n")
	lines = lines[:min(len(lines), height)]
	for i, line := range lines {
		lines[i] = clearLine + Clip(line, width)
	}
	fmt.Fprint(s.out, goHome+strings.Join(lines, "\r\n")+clearBelow)
}

// Close gives the terminal back as it was.
func (s *Screen) Close() {
	fmt.Fprint(s.out, leaveScreen)
	_ = term.Restore(int(s.in.Fd()), s.saved) // It fails only if the terminal has gone.
}
