package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strings"
)

// line is a row with the means to find its medians.
type line struct {
	row
	work, workTitle string // The title is on a workload's first line only.
	results         *results
}

func tabulate(workloads []workload, measured *results) []line {
	var lines []line
	for _, w := range workloads {
		title := w.title
		for _, r := range w.rows {
			lines = append(lines, line{row: r, work: w.name, workTitle: title, results: measured})
			title = ""
		}
	}
	return lines
}

// value returns Limpet's figure for this line, but for what key says.
func (l line) value(key sampleKey) float64 {
	return l.results.median(sampleKey{cmp.Or(key.work, l.work), cmp.Or(key.figure, l.figure), cmp.Or(key.broker, limpet)})
}

func (l line) own() float64 { return l.value(sampleKey{}) }

// ratio writes Limpet's figure over another.
func (l line) ratio(other float64) string {
	switch own := l.own(); {
	case !(own > 0 && other > 0):
		return ""
	case own <= other/2:
		return "1/" + number(other/own)
	default:
		return factor.format(own / other)
	}
}

func writeRow(w io.Writer, cells ...string) { fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | ")) }

// writeFigures writes the table for the manual, which has no use for a baseline.
func writeFigures(w io.Writer, lines []line, brokers []string) {
	brokers = slices.DeleteFunc(slices.Clone(brokers), func(name string) bool { return name == baseline })
	headings := []string{"Work", "Figure"}
	for _, name := range brokers {
		headings = append(headings, brokerTitles[name])
	}
	writeRow(w, headings...)
	fmt.Fprintln(w, "|---|---|"+strings.Repeat("--:|", len(brokers)))
	for _, l := range lines {
		cells := []string{l.workTitle, l.title}
		for _, name := range brokers {
			cells = append(cells, l.unit.format(l.value(sampleKey{broker: name})))
		}
		writeRow(w, cells...)
	}
}

// writeGoals leaves out those that are set against a broker that is not in the run.
func writeGoals(w io.Writer, lines []line, brokers []string) {
	writeRow(w, "Work", "Figure", "Limpet", "Against", "Ratio", "Goal", "Result")
	fmt.Fprintln(w, "|---|---|--:|---|--:|---|---|")
	for _, l := range lines {
		goals := l.goals
		if !l.aside && known(l.value(ofBaseline)) {
			goals = append(slices.Clip(goals), noWorse(l.unit))
		}
		for _, g := range goals {
			if slices.Contains(brokers, cmp.Or(g.against.broker, limpet)) {
				writeRow(w, l.judge(g)...)
			}
		}
	}
}

func (l line) judge(g goal) []string {
	other := l.value(g.against)
	var against, ratio string
	if g.against != (sampleKey{}) {
		source := cmp.Or(brokerTitles[g.against.broker], g.against.work, g.against.figure)
		against = strings.TrimSpace(fmt.Sprintf("%s (%s)", l.unit.format(other), source))
		ratio = l.ratio(other)
	}
	verdict := "not measured"
	if margin := g.margin(l.own(), other); margin >= 0 {
		verdict = "met"
	} else if margin < 0 {
		verdict = "**missed**"
	}
	return []string{l.work, l.title, l.unit.format(l.own()), against, ratio, g.describe(l.unit), verdict}
}

// drawChart draws a pair of bars for each headline figure, scaled to the longer one.
func drawChart(lines []line) []byte {
	const (
		width, top, rowHeight   = 720, 40, 46
		barsAt, barMax, barHigh = 230, 380, 15
		ownColour, otherColour  = "#0b7285", "#adb5bd"
	)
	var body bytes.Buffer
	bar := func(x, y int, length float64, colour, label string) {
		fmt.Fprintf(&body, "<rect x='%d' y='%d' width='%.1f' height='%d' fill='%s'/><text x='%.1f' y='%d'>%s</text>\n",
			x, y, length, barHigh, colour, float64(x)+length+6, y+12, html.EscapeString(label))
	}
	bar(barsAt, 10, barHigh, ownColour, "Limpet, durable")
	bar(barsAt+150, 10, barHigh, otherColour, "Mosquitto")
	y := top
	for _, l := range lines {
		own, other := l.own(), l.value(ofMosquitto)
		if l.chart == "" || l.ratio(other) == "" {
			continue
		}
		better := "less is better"
		if l.unit.higherIsBetter {
			better = "more is better"
		}
		fmt.Fprintf(&body, "<text x='12' y='%d' font-weight='bold'>%s</text><text x='12' y='%d' fill='#6c757d'>%s</text>\n",
			y+12, html.EscapeString(l.chart), y+29, better)
		perUnit := barMax / math.Max(own, other)
		bar(barsAt, y, math.Max(1, own*perUnit), ownColour, l.unit.format(own))
		bar(barsAt, y+barHigh+2, math.Max(1, other*perUnit), otherColour, l.unit.format(other))
		y += rowHeight
	}
	return fmt.Appendf(nil, "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' width='%[1]d' font-family='sans-serif' font-size='13' fill='#212529'>\n"+
		"<title>Limpet against Mosquitto</title>\n<rect width='100%%' height='100%%' fill='white'/>\n%[3]s</svg>\n", width, y, body.Bytes())
}
