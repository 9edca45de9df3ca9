package main

import (
	"fmt"
	"math"
	"strconv"
)

// unknown stands for a figure that was not measured.
var unknown = math.NaN()

func known(value float64) bool { return !math.IsNaN(value) }

// goal is what Limpet's figure must reach. The zero goal asks nothing.
type goal struct {
	describe func(unit) string
	// margin is at least 0 if the goal is met, and unknown if a figure is.
	margin func(own, other float64) float64
}

func ratioGoal(text string, margin func(own, other float64) float64) goal {
	return goal{func(unit) string { return text }, margin}
}

func amountGoal(format string, amount float64, margin func(own, other float64) float64) goal {
	return goal{func(u unit) string { return fmt.Sprintf(format, u.format(amount)) }, margin}
}

func timesOrMore(n float64) goal {
	return ratioGoal(fmt.Sprintf("≥ %g×", n), func(own, other float64) float64 { return own - n*other })
}

func timesOrLess(n float64) goal {
	return ratioGoal(fmt.Sprintf("≤ %g×", n), func(own, other float64) float64 { return n*other - own })
}

func fractionOrLess(n float64) goal {
	return ratioGoal(fmt.Sprintf("≤ 1/%g", n), func(own, other float64) float64 { return other/n - own })
}

func none() goal { return ratioGoal("none", func(own, _ float64) float64 { return -own }) }

func atLeast(amount float64) goal {
	return amountGoal("≥ %s", amount, func(own, _ float64) float64 { return own - amount })
}

func under(amount float64) goal {
	return amountGoal("< %s", amount, func(own, _ float64) float64 { return math.Nextafter(amount, 0) - own })
}

func atMostMore(amount float64) goal {
	return amountGoal("≤ %s more", amount, func(own, other float64) float64 { return other + amount - own })
}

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
