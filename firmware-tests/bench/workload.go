package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// workload is one kind of work, and the rows of the table that come of it.
type workload struct {
	name, title string
	run         func(*trial)
	rows        []row
	// peers do the work too. A baseline always does, unless the work is new.
	peers []string
	isNew bool
	// long work runs once, unless -repeats says otherwise.
	long bool
	// untimed work counts bytes, mostly while it waits. It all runs at the same time, once.
	untimed bool

	section section
}

// row shows one of the figures that a workload records.
type row struct {
	figure, title string
	unit          unit
	goals         []goal
	chart         string // the label in the chart, for a row that belongs there
	// aside marks a figure that only explains another, and is not held against the baseline.
	aside bool
}

// A section is a place in the table.
type section int

const (
	speedSection section = iota
	pacingSection
	memorySection
	backlogSection
	wearSection
	uplinkSection
	readingsSection
	growthSection
)

var workloads []workload

// register adds work to the end of a section. A file calls it from init.
func register(s section, added ...workload) {
	for _, w := range added {
		w.section = s
		workloads = append(workloads, w)
	}
	slices.SortStableFunc(workloads, func(a, b workload) int { return int(a.section - b.section) })
}

func (w workload) turns(o options) int {
	switch {
	case o.repeats > 0:
		return o.repeats
	case w.long || w.untimed:
		return 1
	}
	return defaultRepeats
}

// contestants returns those of the run's brokers that do this work.
func (w workload) contestants(o options) []string {
	return slices.DeleteFunc(slices.Clone(o.brokers), func(name string) bool {
		takesPart := name == limpet || name == baseline && !w.isNew || slices.Contains(w.peers, name)
		return !takesPart
	})
}

func selectWorkloads(names string) ([]workload, error) {
	if names == "" {
		return workloads, nil
	}
	chosen := map[string]bool{}
	for pattern := range strings.SplitSeq(names, ",") {
		found := false
		for _, w := range workloads {
			if match, _ := filepath.Match(pattern, w.name); match {
				chosen[w.name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no work is called %q: -help lists the names", pattern)
		}
	}
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !chosen[w.name] }), nil
}
