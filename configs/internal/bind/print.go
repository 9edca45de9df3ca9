package bind

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Hidden stands in for a secret.
const Hidden = "(hidden)"

// Section is a table or a block as it is printed.
type Section struct {
	// Name is dotted, and empty for the root.
	Name    string
	IsBlock bool
	Entries []Entry
}

// Entry is a key and its value in TOML.
type Entry struct{ Key, Value string }

// Sections lays out *source with its secrets hidden. Keys that have neither a
// value nor a default are left out.
func Sections[T any](source *T) []Section { return CensoredSections(source, nil) }

// A Censor returns what to print for a single value, given in TOML with its key's
// dotted name. Fixed says that it is a number, a yes or no, or the key's default.
type Censor func(name, value string, fixed bool) string

// CensoredSections is Sections with each value passed through censor, if not nil.
func CensoredSections[T any](source *T, censor Censor) []Section {
	v := reflect.ValueOf(source).Elem()
	return censor.appendSections(nil, Section{}, v, defaultsOf(v.Type()))
}

// Print writes sections as TOML.
func Print(sections []Section) string {
	var out strings.Builder
	for _, s := range sections {
		if s.IsBlock {
			fmt.Fprintf(&out, "\n[[%s]]\n", s.Name)
		} else if s.Name != "" && len(s.Entries) > 0 {
			fmt.Fprintf(&out, "\n[%s]\n", s.Name)
		}
		for _, e := range s.Entries {
			fmt.Fprintf(&out, "%s = %s\n", e.Key, e.Value)
		}
	}
	return out.String()
}

func defaultsOf(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	setDefaults(v)
	return v
}

func (c Censor) appendSections(sections []Section, own Section, v, defaults reflect.Value) []Section {
	var below []Section
	for _, f := range fieldsOf(v.Type()) {
		value, initial := v.FieldByIndex(f.index), defaults.FieldByIndex(f.index)
		inner := Section{Name: join(own.Name, f.key), IsBlock: isBlocks(value.Type())}
		switch {
		case inner.IsBlock:
			for i := range value.Len() {
				block := reflect.Indirect(value.Index(i))
				below = c.appendSections(below, inner, block, defaultsOf(block.Type()))
			}
		case value.Kind() == reflect.Pointer && value.IsNil():
		case isTable(value.Type()) && value.Kind() == reflect.Struct:
			setDefaults(initial)
			below = c.appendSections(below, inner, value, initial)
		case isTable(value.Type()):
			below = c.appendSections(below, inner, value.Elem(), defaultsOf(value.Type().Elem()))
		case !value.IsZero() || !initial.IsZero() || value.Kind() == reflect.Bool:
			own.Entries = append(own.Entries, Entry{f.key, c.format(inner.Name, value, f.options, value.Kind() == reflect.String && value.Equal(initial))})
		}
	}
	return append(append(sections, own), below...)
}

func (c Censor) format(name string, v reflect.Value, o options, isDefault bool) string {
	v = reflect.Indirect(v)
	switch kind := v.Kind(); {
	case o.has("secret"):
		return Quote(Hidden)
	case isText(v.Type()):
	case kind == reflect.Slice:
		items := make([]string, v.Len())
		for i := range items {
			items[i] = c.format(name, v.Index(i), o, false)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case kind == reflect.Map, kind == reflect.Struct:
		return "{ " + strings.Join(c.formatPairs(name, v, o), ", ") + " }"
	}
	if c == nil {
		return formatScalar(v, o)
	}
	return c(name, formatScalar(v, o), isDefault || v.Kind() == reflect.Bool || isNumber(v))
}

func isNumber(v reflect.Value) bool { return v.CanInt() || v.CanUint() || v.CanFloat() }

func formatScalar(v reflect.Value, o options) string {
	switch {
	case isText(v.Type()):
		return Quote(marshalText(v))
	case isDuration(v.Type()):
		return Quote(FormatDuration(time.Duration(v.Int())))
	case v.Kind() == reflect.String:
		return Quote(hidePassword(v.String()))
	case o.has("size") && v.CanInt():
		return Quote(FormatSize(v.Int()))
	default:
		return fmt.Sprint(v.Interface())
	}
}

func (c Censor) formatPairs(name string, v reflect.Value, o options) []string {
	var pairs []string
	if v.Kind() == reflect.Map {
		for key, value := range v.Seq2() {
			pairs = append(pairs, quote(key.String())+" = "+c.format(Name(join(name, key.String())), value, o, false))
		}
		slices.Sort(pairs)
		return pairs
	}
	for _, f := range fieldsOf(v.Type()) {
		if value := v.FieldByIndex(f.index); !value.IsZero() {
			pairs = append(pairs, f.key+" = "+c.format(join(name, f.key), value, f.options, false))
		}
	}
	return pairs
}

func marshalText(v reflect.Value) string {
	addressable := reflect.New(v.Type())
	addressable.Elem().Set(v)
	if m, ok := addressable.Interface().(encoding.TextMarshaler); ok {
		if text, err := m.MarshalText(); err == nil {
			return hidePassword(string(text))
		}
	}
	return fmt.Sprint(v.Interface())
}

// hidePassword hides the credentials and the query of a URL, where tokens travel.
func hidePassword(text string) string {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		return text
	}
	if at := LoginEnd(rest); at >= 0 {
		rest = Hidden + rest[at:]
	}
	if address, _, hasQuery := strings.Cut(rest, "?"); hasQuery {
		rest = address + "?" + Hidden
	}
	return scheme + "://" + rest
}

// LoginEnd finds the @ before the host in what follows a URL's scheme, or returns
// -1. The path and the query may have one too.
func LoginEnd(rest string) int {
	return strings.LastIndexByte(rest[:strings.IndexAny(rest+"/", "/?")], '@')
}

// Quote writes text as a TOML string that decodes to the same text.
func Quote(text string) string { return quote(strings.ReplaceAll(text, "${", "$${")) }

func quote(text string) string {
	out := []byte{'"'}
	for _, r := range text {
		switch {
		case strings.ContainsRune("\"\\\n\r\t", r):
			escaped := strconv.Quote(string(r))
			out = append(out, escaped[1:len(escaped)-1]...)
		case !unicode.IsPrint(r):
			out = fmt.Appendf(out, `\U%08X`, r)
		default:
			out = append(out, string(r)...)
		}
	}
	return string(append(out, '"'))
}
