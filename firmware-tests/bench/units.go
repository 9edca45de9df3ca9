package main

import "strconv"

// unit writes a figure with the largest of its suffixes that fits.
type unit struct {
	smallest, step float64
	suffixes       []string
	higherIsBetter bool
}

var (
	rate        = unit{smallest: 1, suffixes: []string{"/s"}, higherIsBetter: true}
	factor      = unit{smallest: 1, suffixes: []string{"×"}}
	share       = unit{smallest: 0.01, suffixes: []string{"%"}}
	portion     = unit{smallest: 0.01, suffixes: []string{"%"}, higherIsBetter: true}
	seconds     = unit{smallest: 1e-6, step: 1000, suffixes: []string{" µs", " ms", " s"}}
	memory      = unit{smallest: 1024, step: 1024, suffixes: []string{" KiB", " MiB", " GiB"}}
	deviceBytes = unit{smallest: 1, step: 1000, suffixes: []string{" B", " KB", " MB", " GB", " TB"}}
)

func (u unit) format(value float64) string {
	if !known(value) {
		return ""
	}
	value /= u.smallest
	i := 0
	for ; value >= u.step && i < len(u.suffixes)-1; i++ {
		value /= u.step
	}
	return number(value) + u.suffixes[i]
}

// number rounds to three significant digits, and groups thousands.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	if rounded >= 1000 {
		for i := len(text) - 3; i > 0; i -= 3 {
			text = text[:i] + "," + text[i:]
		}
	}
	return text
}
