package homeassistant

import (
	"fmt"
	"strconv"
	"strings"
)

// Each of these makes a state of the value v. "None" is Home Assistant's
// "unknown", so what is null or of the wrong kind never becomes a zero.
const (
	numberState = "v if v is number and v is not boolean else None"
	// A device that is asleep or starting may give zero for a total, and its next
	// reading would then be booked whole.
	totalState = "v if v is number and v is not boolean and v != 0 else None"
	boolState  = "'ON' if v is true else 'OFF' if v is false else None"
	// Home Assistant refuses a state of more than 255 characters.
	textState = "None if v is none else (v | string)[:255]"
)

// scaled is for the states of numbers, which start with their value.
func scaled(state string, factor float64) string {
	return "(v * " + strconv.FormatFloat(factor, 'f', -1, 64) + ") | round(9)" + strings.TrimPrefix(state, "v")
}

// keepText leaves a text sensor as it is. Other entities ignore an empty result.
const keepText = "{{ None if this.state in ['unknown', 'unavailable'] else this.state }}"

// valueTemplate returns the Jinja that finds f in a payload. A payload without it
// changes nothing, as a device may send several kinds of reading on one topic.
func valueTemplate(f *Field, state string) string {
	result := "{{ " + state + " }}"
	switch {
	case len(f.Path) == 0 && f.Kind == Text:
		return "{% set v = none if value == 'null' else value %}" + result
	case len(f.Path) == 0:
		return "{% set v = value_json | default(none) %}" + result
	}
	var steps strings.Builder
	from := "value_json"
	for _, key := range f.Path {
		// Without an else, v is undefined.
		fmt.Fprintf(&steps, "{%% set v = %[1]s[%[2]s] if %[1]s is mapping and %[2]s in %[1]s %%}", from, literal(key))
		from = "v"
	}
	if f.Kind == Text {
		result += "{% else %}" + keepText
	}
	return steps.String() + "{% if v is defined %}" + result + "{% endif %}"
}

// literal returns a Jinja string in which no character of text can be syntax.
func literal(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case isPlain(r) || strings.ContainsRune("_-.: ", r):
			out.WriteRune(r)
		case r <= 0xFFFF:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			fmt.Fprintf(&out, `\U%08x`, r)
		}
	}
	return "'" + out.String() + "'"
}

func isPlain(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}
