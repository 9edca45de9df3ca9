package main

import (
	"encoding/xml"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// Speed is not judged here: this only keeps the benchmark working.
func TestEveryRowIsMeasured(t *testing.T) {
	rig.Need(t, rig.Root, "mosquitto", "strace", "mkfs.ext4")
	o, err := parseFlags(strings.Fields("-scale 0.002 -repeats 1 -settle 0"), io.Discard)
	rig.Check(t, err)
	var progress strings.Builder
	measured := measure(t.Context(), o, &progress)
	if len(measured.notes) > 0 {
		t.Fatalf("%s", &progress)
	}
	lines := tabulate(o.workloads, measured)
	for _, l := range lines {
		if !known(l.own()) {
			t.Errorf("%s has no figure %s", l.work, l.figure)
		}
	}
	var goals strings.Builder
	writeGoals(&goals, lines, o.brokers)
	if strings.Contains(goals.String(), "not measured") {
		t.Errorf("a goal lacks a figure:\n%s", &goals)
	}
}

func TestTableAndChartShowMediansAgainstGoals(t *testing.T) {
	chosen, err := selectWorkloads("qos1,wear-on*")
	rig.Check(t, err)
	lines := tabulate(chosen, &results{samples: map[sampleKey][]float64{
		{"qos1", "rate", limpet}:           {1e9, 300_400, 1},
		{"qos1", "rate", mosquitto}:        {20_000, 40_000},
		{"qos1", "rate", baseline}:         {340_000},
		{"qos1", "cpu", baseline}:          {3.7e-6},
		{"qos1", "cpu", limpet}:            {4e-6},
		{"qos1", "cpu", mosquitto}:         {28e-6},
		{"qos1", "memory", mosquitto}:      {36 * mebibyte},
		{"wear-online", "message", limpet}: {0},
	}})
	var table strings.Builder
	brokers := []string{limpet, baseline, mosquitto}
	writeFigures(&table, lines, brokers)
	writeGoals(&table, lines, brokers)
	if strings.Contains(table.String(), "FlashMQ") {
		t.Errorf("a broker that did not run is in\n%s", &table)
	}
	for _, want := range []string{
		"| messages | 300,000/s | 30,000/s |\n",
		"| messages | 300,000/s | 30,000/s (Mosquitto) | 10× | ≥ 10× | met |",
		"| messages | 300,000/s | 340,000/s (the baseline) | 0.884× | ≥ 0.9× | **missed** |",
		"| CPU per message | 4 µs | 28 µs (Mosquitto) | 1/7 | ≤ 1/8 | **missed** |",
		"| CPU per message | 4 µs | 3.7 µs (the baseline) | 1.08× | ≤ 1.1× | met |",
		"| peak memory |  |  |  | < 24 MiB | not measured |",
		"| written per message | 0 B |  |  | none | met |",
	} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("%q is not in\n%s", want, &table)
		}
	}

	var chart struct {
		Texts []string `xml:"text"`
	}
	rig.Check(t, xml.Unmarshal(drawChart(lines), &chart))
	if !slices.Contains(chart.Texts, "300,000/s") || !slices.Contains(chart.Texts, "28 µs") {
		t.Errorf("the chart says %q", chart.Texts)
	}
}

func TestWrongUsageIsRefused(t *testing.T) {
	for _, args := range []string{"-rows nothing", "-only nats", "-only flashmq", "-baseline nowhere", "-scale 0", "-scale NaN", "-repeats -1", "qos1"} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
