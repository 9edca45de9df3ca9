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
	Keys:    []string{"poll", "terminator", "drop_first_line", "decimal_comma"},
	framing: lineFraming, newFramer: lineFramer,
	newParser: func(o Options) (parser, error) { return kv{newCells(o, markPoint)}, nil },
}

const (
	pairSeparators = ",;|&\t"
	keyBytesMax    = 128
	// decorations stand between pairs in lines that are meant for people.
	decorations = "~-/*>•·"
)

// kv reads "t=23.5 h=41" as well as "Humidity: 41 %  Heat index: 23.5 °C".
// Between two signs lie a value and the next key; the work is to part them.
type kv struct{ cells }

func (p kv) parse(line []byte) (r telemetry.Reading, err error) {
	text, err := textOf(line)
	if err != nil {
		return r, err
	}
	key, rest, err := firstKey(text)
	if err != nil {
		return r, err
	}
	prose := rest[0] == ':'
	for key != "" && len(r.Fields) <= fieldsMax {
		var f telemetry.Field
		if f, key, rest, err = p.pair(key, rest); err != nil {
			return r, err
		}
		r.Fields = append(r.Fields, f)
	}
	if first := r.Fields[0]; first.Kind == telemetry.Text && !slices.Contains(p.textFields, first.Name) {
		if !isKey(first.Name) && len(r.Fields) == 1 {
			return r, fmt.Errorf("%.40q is not a name", first.Name)
		}
		if len(r.Fields) == 1 && prose && isMessage(first.Text) {
			return r, errors.New("a message, not a value; to publish it, set text = true for the field")
		}
	}
	r.Fields = withHeadings(r.Fields)
	return r, nil
}

// firstKey returns a line's first label, and the text from its sign on. What a
// device puts before it, such as a counter or the time, is passed over.
func firstKey(text string) (key, rest string, err error) {
	if clock, after, _ := strings.Cut(text, " "); strings.Contains(clock, ":") && !strings.ContainsFunc(clock, unicode.IsLetter) {
		text = strings.TrimLeft(after, " "+decorations)
	}
	sign := strings.IndexAny(text, "=:")
	if sign < 0 {
		return "", "", errors.New("no key=value or key:value in it")
	}
	key = strings.TrimRight(text[:sign], "> "+pairSeparators)
	// Some plotters want > before the key.
	if key = strings.TrimLeft(key[strings.LastIndexAny(key, pairSeparators)+1:], "> "); !isLabel(key) {
		return "", "", fmt.Errorf("%.40q is not a name", text[:sign])
	}
	return key, text[sign:], nil
}

// isMessage spots the likes of "Error: no sensor found".
func isMessage(text string) bool { return strings.Contains(text, " ") && !isNumberByte(text[0]) }

// pair reads the value of key from text, which starts at its sign. It returns
// the next key, if there is one, and the text from that key's sign on.
func (p kv) pair(key, text string) (f telemetry.Field, nextKey, rest string, err error) {
	sign, text := text[:1], text[1:]
	start := strings.TrimLeft(text, " \t")
	if !strings.HasPrefix(start, `"`) {
		value, nextKey, rest := p.cutValue(text)
		if f, err = p.field(key, value); f.Kind == telemetry.Text && nextKey != "" {
			if plain, _ := p.field(key, undecorated(value)); plain.Kind == telemetry.Number {
				f = plain
			}
		}
		if value == "" && sign == headingMark {
			f.Text = headingMark
		}
		return f, nextKey, rest, err
	}
	quoted, text, err := cutQuoted(start)
	extra, nextKey, rest := p.cutValue(text)
	if extra != "" {
		err = errors.New("text follows a closing quote")
	}
	return telemetry.String(quoted).Named(key), nextKey, rest, err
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
		if start > 0 && isLaterKey(key, before[:start]) && !inValue {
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
	if separator >= lead && isLaterKey(strings.TrimLeft(text[separator+1:], "> "), text[:separator+1]) {
		return separator + 1
	}
	lastWord := strings.LastIndexAny(text, " \t") + 1
	if !prose || len(text) > 2*keyBytesMax {
		return lastWord
	}
	for end := lastWord - 1; end > lead; end = strings.LastIndexByte(text[:end], ' ') {
		// A label's capital is its first letter: "12 gn Tare", but "12 Net Weight".
		word := text[strings.LastIndexByte(text[:end], ' ')+1 : end]
		p.knownUnitsOnly = word != strings.ToLower(word) || !isCapitalised(text[end+1:])
		if v, err := p.value(undecorated(text[:end])); err != nil || v.Kind != telemetry.Text {
			return end + 1
		}
	}
	return lastWord
}

// undecorated takes off the ~ of "19.8 C ~".
func undecorated(value string) string {
	value = strings.TrimSpace(value)
	if space := strings.LastIndexByte(value, ' '); space > 0 && strings.Trim(value[space+1:], decorations) == "" {
		return strings.TrimSpace(value[:space])
	}
	return value
}

// isLabel reports whether text can name a number.
func isLabel(text string) bool {
	return len(text) <= keyBytesMax && strings.ContainsFunc(text, startsName) && !strings.ContainsAny(text, `"{}!`+pairSeparators)
}

// isKey reports whether text is plainly a name, and not the start of a sentence.
func isKey(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return isLabel(text) && startsName(first) && strings.Count(text, " ") < 4
}

// isLaterKey is for a label that must be told from the value before it. One like
// 2.5um needs a separator that no number holds.
func isLaterKey(text, before string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text)
	parted := strings.HasSuffix(before, " ") || strings.HasSuffix(before, ";") || strings.HasSuffix(before, "\t")
	return isLabel(text) && (startsName(first) || parted && startsName(last) && !strings.Contains(text, " "))
}

// isCapitalised reports whether text starts like Tare, and not like tare, X or RH.
func isCapitalised(text string) bool {
	first, size := utf8.DecodeRuneInString(text)
	second, _ := utf8.DecodeRuneInString(text[size:])
	return unicode.IsUpper(first) && unicode.IsLower(second)
}

func startsName(r rune) bool { return unicode.IsLetter(r) || r == '_' }

// isMAC reports whether text starts like AA:BB:CC.
func isMAC(text string) bool {
	return len(text) >= 8 && text[2] == ':' && text[5] == ':' && strings.Trim(text[:8], "0123456789ABCDEFabcdef:") == ""
}
