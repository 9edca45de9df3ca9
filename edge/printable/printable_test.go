package printable

import (
	"strings"
	"testing"
)

func TestPrefix(t *testing.T) {
	for text, want := range map[string]string{
		"":                "",
		`Süd "a\b"`:       `Süd "a\b"`,
		"a\r\n\t":         `a\r\n\t`,
		"\x1b[2J\xff":     `\x1b[2J\xff`,
		"\u202e\u009b":    `\u202e\u009b`,
		"0123456789ab":    "0123456789ab",
		"0123456789aüdef": "0123456789aü...",
	} {
		if got := Prefix([]byte(text), 12); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func FuzzString(f *testing.F) {
	f.Add("a\x00\xe2\x80\ufffd\U000e0001")
	f.Fuzz(func(t *testing.T, text string) {
		got := String(text)
		if strings.ContainsFunc(got, func(r rune) bool { return !Rune(r) }) || String(got) != got {
			t.Errorf("%q became %q", text, got)
		}
	})
}
