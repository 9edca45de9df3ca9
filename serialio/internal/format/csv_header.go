package format

import (
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// header learns the names of columns from the device. Its difficulty is that
// "Sensor failed, retrying" is also a row of two words, and must not rename
// the columns.
type header struct {
	names []string
	// settled says that a row has used names since the port was opened.
	settled bool
	// offered waits for a row of its width.
	offered []string
	// units has what a row below the header says, by column.
	units map[string]string
}

// offer reports whether a row without numbers may be a header.
func (h *header) offer(row []string) bool {
	row = withoutEmptyEnd(row)
	_, twice := repeated(row)
	related := slices.ContainsFunc(row, func(name string) bool { return slices.Contains(h.names, name) })
	switch {
	case !related && isUnits(row) && (len(row) == len(h.names) || len(row) == len(h.offered)):
		h.noteUnits(row)
		return true
	case twice || row[0] == "" || slices.ContainsFunc(row, isSentence):
		return false
	case related:
	case h.settled && len(row) <= len(h.names):
		return false
	case h.names != nil && hasSpaces(row) && !hasSpaces(h.names):
		return false
	case len(row) == len(h.offered) && hasSpaces(row) && !hasSpaces(h.offered):
		return false
	case len(row) == 1 && len(h.offered) > 1:
		return false
	}
	h.offered = row
	return true
}

func (h *header) noteUnits(row []string) {
	names := h.names
	if len(row) == len(h.offered) {
		names = h.offered
	}
	h.units = map[string]string{}
	for i, name := range names {
		h.units[name] = telemetry.Spell(strings.Trim(row[i], "-[]()"))
	}
}

// namesFor returns the names for a row of values, or nil.
func (h *header) namesFor(row []string) []string {
	if h.offered != nil && fits(row, h.offered) {
		h.names, h.offered = h.offered, nil
	}
	if h.names != nil && fits(row, h.names) {
		h.settled, h.offered = true, nil
	}
	return h.names
}

func isSentence(cell string) bool {
	return len(cell) > 64 || strings.Count(cell, " ") > 3 || strings.HasSuffix(cell, "!") || strings.HasSuffix(cell, "..")
}

func isUnits(row []string) bool {
	return !slices.ContainsFunc(row, func(cell string) bool {
		cell = strings.Trim(cell, "-[]()")
		return cell != "" && !isUnit(cell)
	})
}

func hasSpaces(row []string) bool {
	return slices.ContainsFunc(row, func(cell string) bool { return strings.Contains(cell, " ") })
}
