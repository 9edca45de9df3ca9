// Package printable makes anybody's bytes safe to show: in a terminal, a log, a
// comment or a status, they stay one line of text that steers nothing.
package printable

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Rune reports whether r can be shown as it is.
func Rune(r rune) bool { return r != utf8.RuneError && strconv.IsPrint(r) }

// String returns text with what is not printable escaped as in Go: \n, \x1b, \u202e.
func String(text string) string { return Prefix(text, math.MaxInt) }

// Prefix is String for about the first limit bytes of the result, with "..."
// in place of the rest.
func Prefix[T string | []byte](text T, limit int) string {
	var out strings.Builder
	for len(text) > 0 && out.Len() < limit {
		head := string(text[:min(len(text), utf8.UTFMax)])
		r, size := utf8.DecodeRuneInString(head)
		if Rune(r) {
			out.WriteRune(r)
		} else {
			quoted := strconv.QuoteToASCII(head[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	if len(text) > 0 {
		out.WriteString("...")
	}
	return out.String()
}
