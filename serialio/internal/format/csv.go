package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

var csvFormat = Format{
	Name: "csv", Baud: 9600, Ending: "\n",
	Keys:    []string{"poll", "terminator", "drop_first_line", "columns", "separator", "decimal_comma"},
	framing: lineFraming, newFramer: lineFramer, newParser: newCSV,
}

var (
	errNoHeader = errors.New("no header has named these columns; reset the device, or set columns")
	errNoNumber = errors.New("a message, not a row: it has no number; if rows have none, set text = true for each field")
)

type csv struct {
	cells
	columns   []string // as configured; empty if the device names them
	separator string   // empty if it is to be found in each row
	header    header
	// decimalComma is as configured; without it, cells.mark follows the device.
	decimalComma  bool
	lastSeparator string
}

func newCSV(o Options) (parser, error) {
	if utf8.RuneCountInString(o.Separator) > 1 || strings.ContainsAny(o.Separator, "\"\r\n0123456789.-+") {
		return nil, &OptionError{"separator", `use one character that no number holds, such as ";", "\t" or " "`}
	}
	if o.Separator == "," && o.DecimalComma {
		return nil, &OptionError{"separator", `a comma cannot both separate values and mark decimals; use ";", or remove decimal_comma`}
	}
	if name, twice := repeated(o.Columns); twice {
		return nil, &OptionError{"columns", fmt.Sprintf(`%q is listed twice; use "" for columns to leave out`, name)}
	}
	return &csv{cells: newCells(o, markUnknown), columns: o.Columns, separator: o.Separator, decimalComma: o.DecimalComma}, nil
}

func (c *csv) inherit(old parser) {
	before := old.(*csv)
	if c.header = before.header; c.separator == before.separator && c.decimalComma == before.decimalComma {
		c.mark, c.lastSeparator = before.mark, before.lastSeparator
	}
}

func (c *csv) reopened() { c.header.settled, c.lastSeparator = false, "" }

func (c *csv) parse(line []byte) (telemetry.Reading, error) {
	text, err := textOf(line)
	if err != nil {
		return telemetry.Reading{}, err
	}
	text, comment := strings.CutPrefix(text, "#")
	row, separator, err := c.split(text)
	switch {
	case err != nil:
		return telemetry.Reading{}, err
	case !slices.ContainsFunc(row, func(cell string) bool { return cell != "" }):
		return telemetry.Reading{}, errNoReading
	case sameNames(row, c.columns), sameNames(row, c.header.names):
		return telemetry.Reading{}, errNoReading
	case !c.isData(row):
		if c.header.offer(row) && len(c.columns) == 0 {
			c.lastSeparator = separator
			return telemetry.Reading{}, errNoReading
		}
		return telemetry.Reading{}, errNoNumber
	case comment:
		return telemetry.Reading{}, errors.New("a comment")
	}
	r, err := c.read(row)
	if err == nil {
		c.lastSeparator = separator
	}
	return r, err
}

// split keeps to the last separator while that gives the right width, since a
// cell may hold one of the others.
func (c *csv) split(text string) (row []string, separator string, err error) {
	if c.lastSeparator != "" {
		row, err = splitRow(text, c.lastSeparator)
		width := len(withoutEmptyEnd(row))
		if err == nil && width > 1 && slices.Contains([]int{len(c.columns), len(c.header.names), len(c.header.offered)}, width) {
			return row, c.lastSeparator, nil
		}
	}
	// After 23,5;41, a lone 23,5 is a row that lacks a value, not 23 and 5.
	if separator = c.separatorOf(text); separator == "," && c.mark == markComma && c.lastSeparator != "" {
		separator = c.lastSeparator
	}
	row, err = splitRow(text, separator)
	return row, separator, err
}

// learnMark notes which decimal mark the device uses: after 998,5 it is no
// longer safe to read 1.200 as 1.2.
func (c *csv) learnMark(row []string) {
	for _, cell := range row {
		number, unit := cutNumber(cell)
		mark := strings.IndexAny(number, ".,")
		switch {
		case c.decimalComma || mark < 0 || mark != strings.LastIndexAny(number, ".,") || isGrouped(number, number[mark:][:1]):
		case unit != "" && !isUnit(strings.TrimSpace(unit)) && !isUnitWord(strings.TrimPrefix(unit, " ")):
		case number[mark] == ',':
			c.mark = markComma
		default:
			c.mark = markUnknown
		}
	}
}

func (c *csv) read(row []string) (r telemetry.Reading, err error) {
	names := c.columns
	if len(names) == 0 {
		if names = c.header.namesFor(row); names == nil {
			return r, errNoHeader
		}
	}
	if !fits(row, names) {
		return r, fmt.Errorf("%d values for %d columns", len(row), len(names))
	}
	c.learnMark(row)
	for i, name := range names {
		if name == "" {
			continue
		}
		f, err := c.field(name, row[i])
		if err != nil {
			return r, err
		}
		if f.Unit == "" && f.Kind == telemetry.Number {
			f.Unit = c.header.units[name]
		}
		r.Fields = append(r.Fields, f)
	}
	return r, nil
}

// isData tells a row of values from a header or a message.
func (c *csv) isData(row []string) bool {
	names := c.columns
	if len(names) == 0 {
		names = slices.Concat(c.header.names, c.header.offered)
	}
	if len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return name != "" && !slices.Contains(c.textFields, name) }) {
		return true
	}
	return slices.ContainsFunc(row, func(cell string) bool {
		v, err := c.value(cell)
		return err != nil || strings.Trim(cell, "-") != "" && v.Kind != telemetry.Text
	})
}

// separatorOf prefers the separators that no number holds: 23,5;41 has two values.
func (c *csv) separatorOf(text string) string {
	if c.separator != "" {
		return c.separator
	}
	var unquoted strings.Builder
	for i, part := range strings.Split(text, `"`) {
		if i%2 == 0 {
			unquoted.WriteString(part)
		}
	}
	// Tabs beside a comma only line up the columns.
	bare := strings.ReplaceAll(unquoted.String(), ",\t", ",")
	for _, separator := range [...]string{";", "|", "\t"} {
		if strings.Contains(bare, separator) {
			return separator
		}
	}
	if c.decimalComma && !strings.Contains(text, `"`) {
		return ";"
	}
	return ","
}

// splitRow returns the trimmed cells of a row. A cell in double quotes may hold
// the separator, and "" for a quote. A run of spaces is one separator.
func splitRow(text, separator string) (row []string, err error) {
	padding := strings.ReplaceAll(" \t", separator, "")
	if separator == " " {
		padding = " \t"
	}
	for more := true; more; {
		var quoted, cell string
		if text = strings.TrimLeft(text, padding); strings.HasPrefix(text, `"`) {
			if quoted, text, err = cutQuoted(text); err != nil {
				return nil, err
			}
		}
		cell, text, more = strings.Cut(text, separator)
		if cell = strings.TrimSpace(cell); quoted != "" && cell != "" {
			return nil, errors.New("text follows a closing quote")
		}
		if row = append(row, strings.TrimSpace(quoted)+cell); len(row) > fieldsMax {
			return nil, errTooManyFields
		}
	}
	return row, nil
}

// cutQuoted splits text after the quoted string that it starts with.
func cutQuoted(text string) (inside, rest string, err error) {
	quote := text[:1]
	for i := 1; i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], quote+quote):
			i++
		case text[i] == text[0]:
			return strings.ReplaceAll(text[1:i], quote+quote, quote), text[i+1:], nil
		}
	}
	return "", "", errors.New("a quote is not closed")
}

// fits allows for a separator after the last value.
func fits(row, names []string) bool {
	return len(row) >= len(names) && len(withoutEmptyEnd(row)) <= len(names)
}

func withoutEmptyEnd(row []string) []string {
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	return row
}

func sameNames(row, names []string) bool {
	return slices.EqualFunc(withoutEmptyEnd(row), names, func(cell, name string) bool { return cell == name })
}

func repeated(names []string) (name string, found bool) {
	seen := map[string]bool{}
	for _, name := range names {
		if seen[name] && name != "" {
			return name, true
		}
		seen[name] = true
	}
	return "", false
}
