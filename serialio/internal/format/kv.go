package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

var kvFormat = Format{
	Name: "kv", Baud: 9600, Ending: "\n",
	Keys:    []string{"terminator", "drop_first_line", "decimal_comma"},
	framing: lineFraming, newFramer: lineFramer,
	newParser: func(o Options) (parser, error) { return kv{newCells(o, markPoint)}, nil },
}

const (
	pairSeparators = ",;|&\t"
	keyBytesMax    = 64
)

// kv reads "t=23.5 h=41" as well as "Humidity: 41 %  Heat index: 23.5 °C".
// Between two signs lie a value and the next key; the work is to part them.
type kv struct{ cells }

func (p kv) parse(line []byte) (r telemetry.Reading, err error) {
	text, err := textOf(line)
	if err != nil {
		return r, err
	}
	sign := strings.IndexAny(text, "=:")
	if sign < 0 {
		return r, errors.New("no key=value or key:value in it")
	}
	// Some plotters want > before the key.
	key, rest := strings.Trim(text[:sign], "> "+pairSeparators), text[sign:]
	if !isKey(key) {
		return r, fmt.Errorf("%.40q is not a name", key)
	}
	for key != "" && len(r.Fields) <= fieldsMax {
		var f telemetry.Field
		if f, key, rest, err = p.pair(key, rest); err != nil {
			return r, err
		}
		r.Fields = append(r.Fields, f)
	}
	if len(r.Fields) == 1 && text[sign] == ':' && p.isMessage(r.Fields[0]) {
		return r, errors.New("a message, not a value; to publish it, set text = true for the field")
	}
	return r, nil
}

// isMessage spots the likes of "Error: no sensor found".
func (p kv) isMessage(f telemetry.Field) bool {
	return f.Kind == telemetry.Text && strings.Contains(f.Text, " ") && !isNumberByte(f.Text[0]) &&
		!slices.Contains(p.textFields, f.Name)
}

// pair reads the value of key from text, which starts at its sign. It returns
// the next key, if there is one, and the text from that key's sign on.
func (p kv) pair(key, text string) (f telemetry.Field, nextKey, rest string, err error) {
	text = text[1:]
	start := strings.TrimLeft(text, " \t")
	if !strings.HasPrefix(start, `"`) {
		value, nextKey, rest := p.cutValue(text)
		f, err = p.field(key, value)
		return f, nextKey, rest, err
	}
	quoted, text, err := cutQuoted(start)
	extra, nextKey, rest := p.cutValue(text)
	if extra != "" {
		err = errors.New("text follows a closing quote")
	}
	return field(key, telemetry.String(quoted)), nextKey, rest, err
}

// cutValue finds the next sign that has a key before it. The colons of 12:30
// and of a MAC address have none.
func (p kv) cutValue(text string) (value, key, rest string) {
	const padding = " " + pairSeparators
	for from := 0; ; {
		n := strings.IndexAny(text[from:], "=:")
		if n < 0 {
			return strings.Trim(text, padding), "", ""
		}
		sign := from + n
		before := strings.TrimRight(text[from:sign], " \t")
		start := p.keyStart(before, from == 0 && text[sign] == ':')
		key = strings.TrimLeft(before[start:], "> ")
		inValue := text[sign] == ':' && strings.HasPrefix(text[sign+1:], "//") || isMAC(text[from+start:])
		if start > 0 && isKey(key) && !inValue {
			return strings.Trim(text[:from+start], padding), key, text[sign:]
		}
		from = sign + 1
	}
}

// keyStart returns where the key begins in "VALUE KEY", or 0. A key is one word
// unless a separator shows where it begins or, in prose, a number does.
func (p kv) keyStart(text string, prose bool) int {
	lead := len(text) - len(strings.TrimLeft(text, " \t"))
	separator := max(strings.LastIndexAny(text, pairSeparators), strings.LastIndex(text, "  "))
	if separator >= lead && isKey(strings.TrimLeft(text[separator+1:], "> ")) {
		return separator + 1
	}
	lastWord := strings.LastIndexAny(text, " \t") + 1
	if !prose || len(text) > 2*keyBytesMax {
		return lastWord
	}
	for end := lastWord - 1; end > lead; end = strings.LastIndexByte(text[:end], ' ') {
		if v, err := p.value(strings.TrimSpace(text[:end])); err != nil || v.Kind != telemetry.Text {
			return end + 1
		}
	}
	return lastWord
}

func isKey(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return (unicode.IsLetter(first) || first == '_') && len(text) <= keyBytesMax && strings.Count(text, " ") < 4 &&
		!strings.ContainsAny(text, `"{}!`+pairSeparators)
}

// isMAC reports whether text starts like AA:BB:CC.
func isMAC(text string) bool {
	return len(text) >= 8 && text[2] == ':' && text[5] == ':' && strings.Trim(text[:8], "0123456789ABCDEFabcdef:") == ""
}
