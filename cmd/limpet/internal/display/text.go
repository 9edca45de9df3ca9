// Package display shows the admin API's answers on a terminal. Client ids,
// topics and payloads are strangers' text, so nothing reaches the terminal that
// it could take for a command.
package display

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/printable"
)

// cellMax is the most characters in a table's cell, but for the last of a row.
const cellMax = 72

func unprintable(r rune) bool { return !printable.Rune(r) }

// Text escapes whatever is not printable.
func Text(s string) string { return printable.String(s) }

// Name is Text for an id or topic that may have to be typed in again. One that
// could be misread is shown as a shell would take it, in $'...'.
func Name(s string) string {
	if s != "" && s == strings.TrimSpace(s) && !strings.HasPrefix(s, "$'") && !strings.ContainsFunc(s, unprintable) {
		return s
	}
	return "$'" + Text(strings.ReplaceAll(strings.ReplaceAll(s, `\`, `\\`), `'`, `\'`)) + "'"
}

// JSON prints a line of compact JSON, with escapes also for the unprintable
// characters that JSON lets stand.
func JSON(out io.Writer, text []byte) error {
	var line []byte
	for _, r := range strings.TrimSpace(string(text)) {
		if !unprintable(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err := out.Write(append(line, '\n'))
	return err
}

// Clip cuts s to at most width characters.
func Clip(s string, width int) string {
	if utf8.RuneCountInString(s) <= width {
		return s
	}
	return string([]rune(s)[:max(width, 1)-1]) + "…"
}

// table aligns rows. It escapes every cell, so that no caller can forget to.
type table struct{ w *tabwriter.Writer }

func newTable(out io.Writer, headings ...string) table {
	t := table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t table) row(cells ...string) {
	for i, cell := range cells {
		if cell = Text(cell); cell == "" {
			cell = "-"
		}
		if i == len(cells)-1 {
			fmt.Fprintln(t.w, cell)
		} else {
			fmt.Fprint(t.w, Clip(cell, cellMax), "\t")
		}
	}
}

func (t table) rowf(label, format string, args ...any) { t.row(label, fmt.Sprintf(format, args...)) }

func (t table) end() { _ = t.w.Flush() } // As with any terminal output, there is nobody to tell.

type integer interface{ ~int | ~int64 | ~uint64 }

func number[T integer](n T) string { return strconv.FormatInt(int64(n), 10) }

// Count returns a number with its noun, as in "1 session" and "2 sessions".
func Count[T integer](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func size(bytes int64) string {
	if bytes < 1024 {
		return number(bytes) + " B"
	}
	value, prefixes := float64(bytes)/1024, "KMGTPE"
	for value >= 1000 {
		value, prefixes = value/1024, prefixes[1:]
	}
	return rounded(value) + " " + prefixes[:1] + "iB"
}

// rounded keeps a decimal only while it matters.
func rounded(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0")
}

// span gives a length of time in its two largest units.
func span(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	two := func(large int64, largeUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return number(large) + largeUnit
		}
		return number(large) + largeUnit + number(small) + smallUnit
	}
	switch n := int64(max(seconds, 0)); {
	case n >= day:
		return two(n/day, "d", n%day/hour, "h")
	case n >= hour:
		return two(n/hour, "h", n%hour/minute, "m")
	case n >= minute:
		return two(n/minute, "m", n%minute, "s")
	default:
		return number(n) + "s"
	}
}

// age is span for the oldest message of a queue that may be empty.
func age(seconds float64) string {
	if seconds == 0 {
		return ""
	}
	return span(seconds)
}

func elapsed(t time.Time) string { return span(time.Since(t).Seconds()) }

func moment(t time.Time) string {
	switch date := t.Local().Format("2006-01-02 15:04:05 MST"); {
	case t.IsZero():
		return ""
	case time.Until(t) > time.Second:
		return date + " (in " + span(time.Until(t).Seconds()) + ")"
	default:
		return date + " (" + elapsed(t) + " ago)"
	}
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
