package format

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// addLine reads the codes on a line, each with one or more values in brackets. What
// is not that is passed over: meters say much that no standard has.
func (o *obis) addLine(line string, signed bool) error {
	for len(o.fields) <= fieldsMax {
		code, rest, _ := strings.Cut(strings.TrimSpace(line), "(")
		var values []string
		for more := true; more; rest, more = strings.CutPrefix(rest, "(") {
			value, after, closed := strings.Cut(rest, ")")
			if !closed {
				return nil
			}
			values, rest = append(values, value), after
		}
		if line = rest; !isOBIS(code) {
			return nil
		}
		if !o.isRepeat(code) {
			o.addValues(o.lookup(code), values)
		} else if !signed {
			return fmt.Errorf("%.40q occurs twice; two readings may have run together", code)
		}
	}
	return errTooManyFields
}

func isOBIS(code string) bool {
	const codeBytesMax = 32
	return len(code) <= codeBytesMax && strings.Trim(code, "0123456789ABCDEFLP-:.*&") == "" && strings.Trim(code, "-:.*&") != ""
}

func (o *obis) addValues(e obisEntry, values []string) {
	counted, first, last := e.unit != asText, values[0], values[len(values)-1]
	switch {
	case len(values) == 1 && !counted && isOBISTime(last):
		o.addTime(e, last)
	case len(values) == 1, counted && strings.Contains(first, "*"):
		o.add(e, obisValue(first, counted))
	case counted:
		o.addMeterReading(e, values)
	default:
		list := telemetry.Value{Kind: telemetry.Array}
		for _, text := range values {
			list.Members = append(list.Members, telemetry.Field{Value: obisValue(text, false)})
		}
		o.add(e, list)
	}
}

// addMeterReading reads the time of a reading, and then that reading.
func (o *obis) addMeterReading(e obisEntry, values []string) {
	const oldLength, oldUnitAt = 7, 5 // before DSMR 4
	taken, v := values[0], obisValue(values[len(values)-1], true)
	if len(values) == oldLength {
		v.Unit = telemetry.Spell(strings.ToValidUTF8(values[oldUnitAt], ""))
	}
	// A meter that has not heard from its gas meter makes up a time, and a zero.
	neverRead := obisTime(taken).Kind == telemetry.Null || strings.HasPrefix(taken, "000101") || strings.HasPrefix(taken, "700101")
	if v.Float == 0 && (neverRead || v.Unit == "") {
		v, taken = telemetry.Value{Unit: v.Unit}, ""
	}
	name := o.add(e, v) + "_time"
	o.addTime(obisEntry{name, name, asText}, taken)
}

// addTime also says whether it is summer time, without which an hour of each
// autumn would come twice. The telegram does not say in which zone.
func (o *obis) addTime(e obisEntry, text string) {
	v := obisTime(text)
	if name := o.add(e, v); v.Kind != telemetry.Null && isOBISTime(text) {
		o.fields = append(o.fields, telemetry.Boolean(text[12] == 'S').Named(name+"_dst"))
	}
}

// obisValue reads a number if it has a unit or is known to be one; ids are
// digits too.
func obisValue(text string, counted bool) telemetry.Value {
	digits, unit, hasUnit := strings.Cut(text, "*")
	v, isNumber := decimal(strings.TrimSpace(digits))
	switch {
	case isNumber && (hasUnit || counted), counted, hasUnit && strings.TrimSpace(digits) == "":
		return v.Of(telemetry.Spell(fromLatin1([]byte(strings.TrimSpace(unit)))))
	case isOBISTime(text):
		return obisTime(text)
	}
	return textValue(text)
}

// textValue returns null for what fills the place of a text that a meter does not have.
func textValue(text string) telemetry.Value {
	switch {
	case text == "", isFiller(text), len(text) >= 16 && strings.Trim(text, "F") == "":
		return telemetry.Value{}
	case !utf8.ValidString(text):
		text = fromLatin1([]byte(trimFiller(text)))
	}
	return telemetry.String(strings.TrimRight(text, "\x00"))
}

func isFiller(text string) bool { return trimFiller(text) == "" }

func trimFiller(text string) string {
	for strings.HasSuffix(text, "\xff") || strings.HasSuffix(text, "\x00") {
		text = text[:len(text)-1]
	}
	return text
}

func isOBISTime(text string) bool {
	return len(text) == 13 && skipDigits(text, 0) == 12 && (text[12] == 'S' || text[12] == 'W')
}

// obisTime reads YYMMDDhhmmss.
func obisTime(text string) telemetry.Value {
	t, err := time.Parse("060102150405", strings.TrimRight(text, "SW"))
	if err != nil {
		return telemetry.Value{}
	}
	return telemetry.String(t.Format("2006-01-02T15:04:05"))
}
