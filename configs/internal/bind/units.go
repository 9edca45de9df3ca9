package bind

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// never is the duration written "never".
const never = math.MaxInt64

// A unit is printed under its name, and read under that or any alias, in any case.
type unit struct {
	size    int64
	name    string
	aliases string
}

// Both lists run from large to small, the order in which printing tries them.
var (
	sizeUnits = []unit{
		{1 << 40, "TiB", "t ti"}, {1e12, "TB", ""},
		{1 << 30, "GiB", "g gi"}, {1e9, "GB", ""},
		{1 << 20, "MiB", "m mi"}, {1e6, "MB", ""},
		{1 << 10, "KiB", "k ki"}, {1e3, "kB", ""},
		{1, "B", "byte bytes"},
	}
	timeUnits = []unit{
		{int64(24 * time.Hour), "d", "day days"},
		{int64(time.Hour), "h", "hr hrs hour hours"},
		{int64(time.Minute), "m", "min mins minute minutes"},
		{int64(time.Second), "s", "sec secs second seconds"},
		{int64(time.Millisecond), "ms", "msec millisecond milliseconds"},
		{int64(time.Microsecond), "us", "µs μs"},
		{1, "ns", ""},
		{int64(7 * 24 * time.Hour), "w", "week weeks"}, // after ns: read, but never printed
	}
)

// sizeWords has the sizes that a key takes if it has the option of that name.
var sizeWords = map[string]int64{"auto": -1, "unlimited": math.MaxInt64}

func parseSize(text string, o options) (int64, error) {
	word := strings.ToLower(text)
	if n, isWord := sizeWords[word]; isWord && o.has(word) {
		return n, nil
	}
	if n, err := parseInteger(text); err == nil && n >= 0 {
		return n, nil
	}
	if n, rest, ok := cutQuantity(text, sizeUnits); ok && rest == "" {
		return n, nil
	}
	return 0, fmt.Errorf(`%.40q is not a size; write it like "64MiB" or "1.5 GB"`, text)
}

// ParseDuration reads a length of time that cannot be "never".
func ParseDuration(text string) (time.Duration, error) {
	n, err := parseDuration(text, false)
	return time.Duration(n), err
}

func parseDuration(text string, mayBeNever bool) (int64, error) {
	if strings.EqualFold(text, "never") {
		if !mayBeNever {
			return 0, errors.New(`cannot be "never"; give a time like "30s" or "7d"`)
		}
		return never, nil
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && f == 0 {
		return 0, nil
	} else if err == nil && f > 0 && !math.IsInf(f, 0) {
		return 0, fmt.Errorf(`%.20[1]s has no unit; write "%.20[1]ss" for seconds, or use ms, m, h or d`, text)
	}
	var total int64
	for rest := text; ; {
		n, after, ok := cutQuantity(rest, timeUnits)
		if !ok || n >= never-total {
			return 0, fmt.Errorf(`%.40q is not a length of time; write it like "250ms", "30s", "1h30m" or "7d"`, text)
		}
		if total, rest = total+n, after; rest == "" {
			return total, nil
		}
	}
}

// cutQuantity reads a number and its unit from the start of text.
func cutQuantity(text string, units []unit) (n int64, rest string, ok bool) {
	number, rest := cutWhile(text, func(r rune) bool { return r >= '0' && r <= '9' || r == '.' || r == '_' })
	name, rest := cutWhile(rest, unicode.IsLetter)
	i := slices.IndexFunc(units, func(u unit) bool {
		return strings.EqualFold(name, u.name) || slices.Contains(strings.Fields(u.aliases), strings.ToLower(name))
	})
	f, err := strconv.ParseFloat(strings.ReplaceAll(number, "_", ""), 64)
	if i < 0 || err != nil || f*float64(units[i].size) >= math.MaxInt64 {
		return 0, "", false
	}
	return int64(math.Round(f * float64(units[i].size))), rest, true
}

// cutWhile splits off the longest prefix whose characters all pass, and the spaces after it.
func cutWhile(text string, pass func(rune) bool) (prefix, rest string) {
	rest = strings.TrimLeftFunc(text, pass)
	return text[:len(text)-len(rest)], strings.TrimSpace(rest)
}

// FormatSize writes a number of bytes in the largest unit that divides it.
func FormatSize(n int64) string {
	for word, size := range sizeWords {
		if n == size {
			return word
		}
	}
	return formatQuantity(n, sizeUnits, "0B")
}

// FormatDuration writes d in the largest unit that divides it.
func FormatDuration(d time.Duration) string {
	if d == never {
		return "never"
	}
	return formatQuantity(int64(d), timeUnits, "0s")
}

func formatQuantity(n int64, units []unit, zero string) string {
	if n == 0 {
		return zero
	}
	u := units[slices.IndexFunc(units, func(u unit) bool { return n%u.size == 0 })]
	return strconv.FormatInt(n/u.size, 10) + u.name
}
