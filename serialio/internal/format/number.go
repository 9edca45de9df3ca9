package format

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// decimalMark is what a device is known to put before the decimals.
type decimalMark uint8

const (
	markPoint   decimalMark = iota
	markComma               // though 23.5 can still mean only one thing
	markUnknown             // 23,5 is a number; 1,234 could be two
)

// cells reads the values of the text formats.
type cells struct {
	mark       decimalMark
	textFields []string
	// knownUnitsOnly is for where a word after a number may be something else.
	knownUnitsOnly bool
}

func newCells(o Options, usual decimalMark) cells {
	if o.DecimalComma {
		usual = markComma
	}
	return cells{mark: usual, textFields: o.TextFields}
}

// field reads text as a number, with or without a unit, or as a boolean or
// null. Anything else stays text. A number that can be read in two ways is an
// error.
func (c cells) field(name, text string) (telemetry.Field, error) {
	text = strings.TrimSpace(text)
	if slices.Contains(c.textFields, name) {
		return telemetry.String(text).Named(name), nil
	}
	v, err := c.value(text)
	return v.Named(name), err
}

func (c cells) value(text string) (telemetry.Value, error) {
	if unit, none := cutNoValue(text); none {
		return telemetry.Value{Unit: telemetry.Spell(unit)}, nil
	}
	if isTrue := strings.EqualFold(text, "true"); isTrue || strings.EqualFold(text, "false") {
		return telemetry.Boolean(isTrue), nil
	}
	digits, rest := withSignFirst(cutNumber(withPlainSign(text)))
	if digits == "" {
		return telemetry.String(text), nil
	}
	pointed, err := c.withPoint(digits)
	v, isNumber := decimal(pointed)
	if !isNumber && strings.HasSuffix(pointed, ".") && rest == "" { // It ends a sentence.
		v, isNumber = decimal(pointed[:len(pointed)-1])
	}
	if unit, ok := c.unitOf(v, rest); ok && (isNumber || err != nil) {
		v.Text, v.Unit = text, unit
		return v, err
	}
	return telemetry.String(text), nil
}

// withSignFirst moves the sign that tills and some scales put after a number.
func withSignFirst(number, rest string) (signed, after string) {
	if number == "" || skipSign(number, 0) > 0 || skipSign(rest, 0) == 0 || len(rest) > 1 && rest[1] != ' ' && !isUnit(rest[1:]) {
		return number, rest
	}
	return rest[:1] + number, rest[1:]
}

// withPlainSign joins the sign to its number; scales pad between the two.
func withPlainSign(text string) string {
	for _, sign := range [...]string{"-", "\u2212"} {
		if rest, negative := strings.CutPrefix(text, sign); negative {
			return "-" + strings.TrimLeft(rest, " ")
		}
	}
	if rest, positive := strings.CutPrefix(text, "+ "); positive {
		return "+" + strings.TrimLeft(rest, " ")
	}
	return text
}

// noValues are how devices say that they have no number.
var noValues = [...]string{"nan", "inf", "infinity", "ovf", "null", "n/a", "?"}

func cutNoValue(text string) (unit string, none bool) {
	text = strings.TrimLeft(text, "+-")
	if text == "" {
		return "", true
	}
	for _, word := range noValues {
		if len(text) < len(word) || !strings.EqualFold(text[:len(word)], word) {
			continue
		}
		// Without a space, only symbols count as units: "info" and "Nanl" are words.
		rest := text[len(word):]
		if unit := strings.TrimSpace(rest); unit == "" || isUnit(unit) && (rest != unit || text[:len(word)] == word) {
			return unit, true
		}
	}
	return "", false
}

// cutNumber splits text after its sign, digits, marks and exponent.
func cutNumber(text string) (number, rest string) {
	end := skipSign(text, 0)
	start := end
	for end < len(text) && (isDigit(text[end]) || text[end] == '.' || text[end] == ',') {
		end++
	}
	if !strings.ContainsAny(text[start:end], "0123456789") {
		return "", text
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		exponent := skipSign(text, end+1)
		// A bare 28E5 is more often an id in hex than 2,800,000.
		marked := exponent > end+1 || text[end] == 'e' || strings.ContainsAny(text[start:end], ".,")
		if last := skipDigits(text, exponent); marked && last > exponent {
			end = last
		}
	}
	return text[:end], text[end:]
}

func skipSign(text string, i int) int {
	if i < len(text) && (text[i] == '+' || text[i] == '-') {
		i++
	}
	return i
}

func skipDigits(text string, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
}

// withPoint rewrites number with a decimal point and no thousands marks. What
// is no number in any notation, such as 10.0.0.1, comes back as it was.
func (c cells) withPoint(number string) (string, error) {
	point, comma := strings.LastIndexByte(number, '.'), strings.LastIndexByte(number, ',')
	switch {
	case point >= 0 && comma >= 0:
		last, first := max(point, comma), min(point, comma)
		if group := number[first : first+1]; isGrouped(number[:last], group) {
			return strings.ReplaceAll(number[:last], group, "") + "." + number[last+1:], nil
		}
	case point >= 0 && c.mark == markComma && isGrouped(number, "."):
		return "", fmt.Errorf("in %.30q the point could mark thousands or decimals, since the device uses decimal commas", number)
	case comma < 0, comma == len(number)-1:
	case strings.Count(number, ",") > 1:
		if c.mark != markComma && isGrouped(number, ",") {
			return "", fmt.Errorf("%.30q could be one number or several; have the device leave out thousands marks", number)
		}
	case c.mark == markComma, c.mark == markUnknown && !isGrouped(number, ","):
		return number[:comma] + "." + number[comma+1:], nil
	default:
		return "", fmt.Errorf("%.30q has a comma; if that marks the decimals, set decimal_comma = true", number)
	}
	return number, nil
}

// isGrouped reports whether number looks like 1,234 or 12,345,678.
func isGrouped(number, mark string) bool {
	groups := strings.Split(strings.TrimLeft(number, "+-"), mark)
	for i, group := range groups {
		fits := len(group) == 3 || i == 0 && len(group) < 3 && group != ""
		if !fits || skipDigits(group, 0) != len(group) {
			return false
		}
	}
	return len(groups) > 1 && groups[0][0] != '0'
}

// decimal reads a number with an optional sign, point and exponent, and nothing
// else. It keeps every digit that matters, also past what a float64 holds.
func decimal(text string) (v telemetry.Value, ok bool) {
	if strings.TrimLeft(text, "0123456789+-.eE") != "" {
		return v, false
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil && !math.IsInf(f, 0) {
		return v, false
	}
	v = telemetry.Float(f, 64)
	if f != 0 && v.Kind == telemetry.Number && !strings.ContainsAny(text, "eE") {
		v.Literal = tidy(text)
	}
	v.Text = text
	return v, true
}

// tidy removes the sign and the zeros that JSON forbids or does not need.
func tidy(number string) string {
	whole, fraction, _ := strings.Cut(strings.TrimLeft(number, "+-0"), ".")
	if whole == "" {
		whole = "0"
	}
	if number[0] == '-' {
		whole = "-" + whole
	}
	if fraction = strings.TrimRight(fraction, "0"); fraction != "" {
		return whole + "." + fraction
	}
	return whole
}
