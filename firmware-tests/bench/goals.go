package main

import (
	"fmt"
	"math"
)

// unknown stands for a figure that was not measured.
var unknown = math.NaN()

func known(value float64) bool { return !math.IsNaN(value) }

// goal is what Limpet's figure must reach.
type goal struct {
	describe func(unit) string
	// against is the figure to compare with, if any. What it leaves empty is as for Limpet's own.
	against sampleKey
	// margin is at least 0 if the goal is met, and unknown if a figure is.
	margin func(own, other float64) float64
}

// The same figure of the same work, by another broker.
var (
	ofBaseline  = sampleKey{broker: baseline}
	ofMosquitto = sampleKey{broker: mosquitto}
	ofFlashMQ   = sampleKey{broker: flashMQ}
)

func ratioGoal(text string, against sampleKey, margin func(own, other float64) float64) goal {
	return goal{func(unit) string { return text }, against, margin}
}

func amountGoal(format string, amount float64, against sampleKey, margin func(own, other float64) float64) goal {
	return goal{func(u unit) string { return fmt.Sprintf(format, u.format(amount)) }, against, margin}
}

func timesOrMore(n float64, against sampleKey) goal {
	return ratioGoal(fmt.Sprintf("≥ %g×", n), against, func(own, other float64) float64 { return own - n*other })
}

func timesOrLess(n float64, against sampleKey) goal {
	return ratioGoal(fmt.Sprintf("≤ %g×", n), against, func(own, other float64) float64 { return n*other - own })
}

func fractionOrLess(n float64, against sampleKey) goal {
	return ratioGoal(fmt.Sprintf("≤ 1/%g", n), against, func(own, other float64) float64 { return other/n - own })
}

func atMostMore(amount float64, against sampleKey) goal {
	return amountGoal("≤ %s more", amount, against, func(own, other float64) float64 { return other + amount - own })
}

func none() goal { return ratioGoal("none", sampleKey{}, func(own, _ float64) float64 { return -own }) }

func atLeast(amount float64) goal {
	return amountGoal("≥ %s", amount, sampleKey{}, func(own, _ float64) float64 { return own - amount })
}

func under(amount float64) goal {
	return amountGoal("< %s", amount, sampleKey{}, func(own, _ float64) float64 { return math.Nextafter(amount, 0) - own })
}

// either is met by an amount or else by a ratio.
func either(amount, ratio goal) goal {
	return goal{
		describe: func(u unit) string { return amount.describe(u) + " or " + ratio.describe(u) },
		against:  ratio.against,
		margin:   func(own, other float64) float64 { return max(amount.margin(own, other), ratio.margin(own, other)) },
	}
}

// noWorse allows a tenth for noise.
func noWorse(u unit) goal {
	if u.higherIsBetter {
		return timesOrMore(0.9, ofBaseline)
	}
	return timesOrLess(1.1, ofBaseline)
}
