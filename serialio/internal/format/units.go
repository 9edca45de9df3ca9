package format

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

const unitBytesMax = 16

// notUnits follow a number in dates, times, bearings and states. The list has a space
// on both sides of each entry.
const notUnits = " am pm utc gmt jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june july" +
	" august september october november december ne nw se sw nne ene ese sse ssw wsw wnw nnw" +
	" ok on off low high err error fail failed true false alpha beta "

// isUnit reports whether text is a known unit of measurement, such as °C or µg/m³,
// or one divided by another.
func isUnit(text string) bool {
	known := func(text string) bool {
		_, known := telemetry.LookupUnit(text)
		return known && !isNumberByte(text[0])
	}
	over, under, divided := strings.Cut(text, "/")
	return len(text) <= unitBytesMax && (known(text) || divided && known(over) && known(strings.TrimRight(under, "^23²³")))
}

// isUnitWord reports whether an unknown word that stands apart from a number can be its unit.
func isUnitWord(word string) bool {
	first, _ := utf8.DecodeRuneInString(word)
	isHexByte := len(word) == 2 && strings.Trim(word, "0123456789ABCDEFabcdef") == ""
	return len(word) <= unitBytesMax && (unicode.IsLetter(first) || first == '°' || first == '%') && !isHexByte && len(word) > 1 &&
		!listed(notUnits, strings.ToLower(word)) &&
		!strings.ContainsFunc(word, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune("/^*·%°", r)
		})
}

// unitOf reads what follows the number v: its unit, and then at most a remark in
// brackets or the same value in another unit. Anything else makes the whole a text.
func (c cells) unitOf(v telemetry.Value, rest string) (unit string, ok bool) {
	text := strings.TrimSuffix(strings.TrimSpace(rest), ".")
	// Without a space, 12ab is more likely an id, and 1.5k is 1500.
	apart := rest != "" && (rest[0] == ' ' || rest[0] == '\t') || strings.HasPrefix(rest, "\u00a0") ||
		strings.Contains(v.Text, ".") && len(text) > 1 && text == strings.ToLower(text)
	switch bare := strings.Trim(text, "()[]"); {
	case rest == "":
		return "", true
	case !apart && len(bare) == 1 && strings.ContainsAny(bare, "adwG"): // As in 5d and 5G.
		return "", false
	case isUnit(bare):
		return telemetry.Spell(bare), true
	case c.knownUnitsOnly && !strings.Contains(text, " "):
		return "", false
	case apart && isUnitWord(text):
		return text, true
	}
	end := strings.IndexAny(text, " ([")
	if end < 0 || !isUnit(text[:end]) {
		return "", false
	}
	unit, extra := telemetry.Spell(text[:end]), strings.Trim(text[end:], " /~=|")
	inside := strings.Trim(extra, "()[]")
	isRemark := len(inside)+2 == len(extra) && !strings.ContainsAny(inside, "0123456789()[]")
	return unit, isRemark || c.restates(v.Of(unit), inside)
}

// restates reports whether text is v in another unit, as the 67.6 °F after 19.8 °C
// is. The 3 in after 5 ft is not.
func (c cells) restates(v telemetry.Value, text string) bool {
	if len(text) > 4*unitBytesMax {
		return false
	}
	other, err := c.value(text)
	if err != nil || other.Kind != telemetry.Number || other.Unit == "" || other.Unit == v.Unit {
		return false
	}
	same, err := other.In(v.Unit)
	rounded, _ := other.Scaled(1, lastDigit(other.Text)).Of(other.Unit).In(v.Unit)
	// Each may have been rounded in its last digit, and worked out with a rough factor.
	tolerance := (lastDigit(v.Text)+math.Abs(rounded.Float-same.Float))/2 + math.Abs(v.Float)/100
	isFraction := lastDigit(v.Text) == 1 && same.Float > 0 && same.Float < 1
	return err == nil && !isFraction && math.Abs(same.Float-v.Float) <= tolerance
}

// lastDigit returns what the last digit of a number counts: 0.01 for "19.80 °C".
func lastDigit(text string) float64 {
	digits, _ := cutNumber(text)
	mark := strings.LastIndexAny(digits, ".,")
	if mark < 0 {
		return 1
	}
	return math.Pow10(mark + 1 - skipDigits(digits, mark+1))
}

func listed(list, word string) bool {
	return word != "" && !strings.Contains(word, " ") && strings.Contains(list, " "+word+" ")
}
