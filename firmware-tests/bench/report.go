package main

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"math"
	"strings"
)

// line is a row with its medians.
type line struct {
	row
	work       string // the workload's title, on its first line
	own, other float64
}

func tabulate(workloads []workload, measured *results) []line {
	var lines []line
	for _, w := range workloads {
		title := w.title
		for _, r := range w.rows {
			if r.against == (sampleKey{}) {
				r.against = sampleKey{w.name, r.figure, mosquitto}
			}
			own := measured.median(sampleKey{w.name, r.figure, limpet})
			lines = append(lines, line{row: r, work: title, own: own, other: measured.median(r.against)})
			title = ""
		}
	}
	return lines
}

// ratio is Limpet's figure over the other.
func (l line) ratio() float64 {
	if l.own <= 0 || l.other <= 0 {
		return unknown
	}
	return l.own / l.other
}

func (l line) cells() []string {
	var other, ratio, wanted, verdict string
	if l.against.broker == mosquitto {
		other = l.unit.format(l.other)
	}
	if ratio = factor.format(l.ratio()); l.ratio() <= 0.5 {
		ratio = "1/" + number(1/l.ratio())
	}
	if l.goal.margin != nil {
		wanted = l.goal.describe(l.unit)
		switch margin := l.goal.margin(l.own, l.other); {
		case margin >= 0:
			verdict = "met"
		case margin < 0:
			verdict = "**missed**"
		default:
			verdict = "not measured"
		}
	}
	return []string{l.work, l.title, other, l.unit.format(l.own), ratio, wanted, verdict}
}

func writeTable(w io.Writer, lines []line, notes []string) {
	fmt.Fprintln(w, "| Work | Figure | Mosquitto | Limpet | Ratio | Goal | Result |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|---|---|")
	for _, l := range lines {
		fmt.Fprintf(w, "| %s |\n", strings.Join(l.cells(), " | "))
	}
	if len(notes) > 0 {
		fmt.Fprintf(w, "\n- %s\n", strings.Join(notes, "\n- "))
	}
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
		if l.chart == "" || !known(l.ratio()) {
			continue
		}
		better := "less is better"
		if l.unit.higherIsBetter {
			better = "more is better"
		}
		fmt.Fprintf(&body, "<text x='12' y='%d' font-weight='bold'>%s</text><text x='12' y='%d' fill='#6c757d'>%s</text>\n",
			y+12, html.EscapeString(l.chart), y+29, better)
		perUnit := barMax / math.Max(l.own, l.other)
		bar(barsAt, y, math.Max(1, l.own*perUnit), ownColour, l.unit.format(l.own))
		bar(barsAt, y+barHigh+2, math.Max(1, l.other*perUnit), otherColour, l.unit.format(l.other))
		y += rowHeight
	}
	return fmt.Appendf(nil, "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' width='%[1]d' font-family='sans-serif' font-size='13' fill='#212529'>\n"+
		"<title>Limpet against Mosquitto</title>\n<rect width='100%%' height='100%%' fill='white'/>\n%[3]s</svg>\n", width, y, body.Bytes())
}
