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
	for _, l := range tabulate(o.workloads, measured) {
		if !known(l.own) || slices.Contains(l.cells(), "not measured") {
			t.Errorf("a figure is missing: %q", l.cells())
		}
	}
}

func TestTableAndChartShowMediansAgainstGoals(t *testing.T) {
	chosen, err := selectWorkloads("qos1,wear-on*")
	rig.Check(t, err)
	lines := tabulate(chosen, &results{samples: map[sampleKey][]float64{
		{"qos1", "rate", limpet}:           {1e9, 300_400, 1},
		{"qos1", "rate", mosquitto}:        {20_000, 40_000},
		{"qos1", "cpu", limpet}:            {4e-6},
		{"qos1", "cpu", mosquitto}:         {28e-6},
		{"qos1", "memory", mosquitto}:      {36 * mebibyte},
		{"wear-online", "message", limpet}: {0},
	}})
	var table strings.Builder
	writeTable(&table, lines, []string{"a note"})
	for _, want := range []string{
		"| messages | 30,000/s | 300,000/s | 10× | ≥ 10× | met |",
		"| CPU per message | 28 µs | 4 µs | 1/7 | ≤ 1/8 | **missed** |",
		"| peak memory | 36 MiB |  |  | < 24 MiB | not measured |",
		"| written per message |  | 0 B |  | none | met |",
		"\n- a note\n",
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
	for _, args := range []string{"-rows nothing", "-only nats", "-scale 0", "-scale NaN", "-repeats -1", "qos1"} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
