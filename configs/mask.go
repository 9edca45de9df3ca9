package configs

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

// tellingBytes is how much of a value that was cut short gives it away.
const tellingBytes = 16

// A Mask hides the values of variables in messages. It never changes, and its
// zero value hides nothing.
type Mask struct{ words []string } // sorted, and in lower case

func maskOf(values []string) Mask {
	var m Mask
	for _, value := range values {
		for _, part := range partsOf(value) {
			quoted, inURL := strconv.Quote(part), (&url.URL{Path: part}).EscapedPath()
			m.words = append(m.words, strings.ToLower(part), strings.ToLower(quoted[1:len(quoted)-1]), strings.ToLower(inURL))
		}
	}
	return Mask{}.With(m)
}

// partsOf returns what a message may repeat of a value: an address is taken
// apart, and a path is tidied.
func partsOf(value string) []string {
	value = strings.TrimSpace(value)
	if _, rest, isURL := strings.Cut(value, "://"); isURL {
		rest, _, _ = strings.Cut(rest[bind.LoginEnd(rest)+1:], "?")
		host, path, _ := strings.Cut(rest, "/")
		return append(partsOf(host), partsOf(path)...)
	}
	parts := []string{cmp.Or(strings.TrimFunc(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), value)}
	if host, port, err := net.SplitHostPort(value); err == nil && port != "" {
		parts = append(parts, host, ":"+port)
	}
	return slices.DeleteFunc(parts, func(part string) bool { return part == "" })
}

// IsEmpty says whether m hides nothing.
func (m Mask) IsEmpty() bool { return len(m.words) == 0 }

// With returns a mask for the values of both.
func (m Mask) With(more Mask) Mask {
	if more.IsEmpty() {
		return m
	}
	words := slices.Concat(m.words, more.words)
	slices.Sort(words)
	return Mask{slices.Compact(words)}
}

// Without returns a mask for the values that other lacks.
func (m Mask) Without(other Mask) Mask {
	return m.keep(func(word string) bool { return !slices.Contains(other.words, word) })
}

// FoundIn returns a mask for the values that are in one of texts.
func (m Mask) FoundIn(texts []string) Mask {
	all := strings.ToLower(strings.Join(texts, "\n"))
	return m.keep(func(word string) bool { return indexWord(all, word, 0) >= 0 })
}

func (m Mask) keep(wanted func(word string) bool) Mask {
	return Mask{slices.DeleteFunc(slices.Clone(m.words), func(word string) bool { return !wanted(word) })}
}

func (m Mask) finds(text string) bool { return !m.FoundIn([]string{text}).IsEmpty() }

// Hide takes out each clause that has one of the values as a word. Were only the
// value taken out, what stands around the gap would tell it.
func (m Mask) Hide(text string) string {
	if m.IsEmpty() || !m.finds(text) {
		return text
	}
	lower := strings.ToLower(text)
	var out strings.Builder
	for at := 0; text != ""; {
		clause, gap := cutClause(text)
		size := len(strings.ToLower(clause))
		if m.touches(lower, at, at+size) {
			out.WriteString(bind.Hidden)
		} else {
			out.WriteString(clause)
		}
		out.WriteString(gap)
		text, at = text[len(clause)+len(gap):], at+size+len(gap)
	}
	return out.String()
}

// touches says whether a value lies in text[from:to], or reaches into it.
func (m Mask) touches(text string, from, to int) bool {
	return slices.ContainsFunc(m.words, func(word string) bool {
		at := indexWord(text, word, max(from-len(word)+1, 0))
		for ; at >= 0 && at < from; at = indexWord(text, word, at+1) {
			if strings.HasPrefix(word, text[at:from+1]) {
				return true
			}
		}
		return at >= 0 && at < to
	})
}

// cutClause returns the first clause and what parts it from the next. It never
// cuts a quotation, as others go by its marks.
func cutClause(text string) (clause, gap string) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n':
			return text[:i], "\n"
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && strings.IndexByte(":;,", c) >= 0 && strings.HasPrefix(text[i+1:], " "):
			return text[:i], text[i : i+2]
		}
	}
	return text, ""
}

// indexWord finds word from an offset on, but not as a piece of a longer word or
// number. A long one may be cut short.
func indexWord(text, word string, from int) int {
	for ; from < len(text); from++ {
		skip := strings.Index(text[from:], word[:min(len(word), tellingBytes)])
		if skip < 0 {
			break
		}
		from += skip
		if long := len(word) >= tellingBytes; long && !departs(text[from:], word) || !long && !joined(text, from) && !joined(text, from+len(word)) {
			return from
		}
	}
	return -1
}

// departs says whether text begins like word and goes on as another, as the paths
// in one directory do.
func departs(text, word string) bool {
	for i := range min(len(text), len(word)) {
		if c := text[i]; c != word[i] {
			return c >= 'a' && c <= 'z' || c >= '0' && c <= '9'
		}
	}
	return false
}

// joined says whether text[i-1] and text[i] are of one word, or of one number like 127.0.0.1.
func joined(text string, i int) bool {
	digit := func(i int) bool { return i >= 0 && i < len(text) && text[i] >= '0' && text[i] <= '9' }
	letter := func(i int) bool { return i >= 0 && i < len(text) && text[i] >= 'a' && text[i] <= 'z' }
	point := func(i int) bool { return digit(i-1) && digit(i+1) && text[i] == '.' }
	return (digit(i-1) || letter(i-1)) && (digit(i) || letter(i)) || point(i-1) || point(i)
}
