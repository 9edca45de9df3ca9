package telemetry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"unicode/utf8"
)

// AppendObject appends fields as a JSON object, in their order.
func AppendObject(dst []byte, fields []Field) []byte {
	return Value{Kind: Object, Members: fields}.AppendJSON(dst)
}

// AppendJSON appends v as JSON.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.Kind {
	case Number, Bool:
		return append(dst, v.Literal...)
	case Text:
		return AppendString(dst, v.Text)
	case Object:
		return append(v.appendMembers(append(dst, '{')), '}')
	case Array:
		return append(v.appendMembers(append(dst, '[')), ']')
	default:
		return append(dst, "null"...)
	}
}

func (v Value) appendMembers(dst []byte) []byte {
	for i, member := range v.Members {
		if i > 0 {
			dst = append(dst, ',')
		}
		if v.Kind == Object {
			dst = append(AppendString(dst, member.Name), ':')
		}
		dst = member.AppendJSON(dst)
	}
	return dst
}

// AppendString appends text as a JSON string, and escapes only what it must.
func AppendString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

const whitespace = " \t\r\n"

// JSONValue returns a payload without the space around it, or nil if it is not JSON.
func JSONValue(payload []byte) []byte {
	if !json.Valid(payload) || !utf8.Valid(payload) {
		return nil
	}
	return bytes.Trim(payload, whitespace)
}

// Members yields the names, still escaped, and the values of what JSONValue has
// returned, without a copy. Anything but an object has none.
func Members(value []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		rest, isObject := bytes.CutPrefix(value, []byte("{"))
		for isObject {
			name, after := cutValue(rest)
			if len(name) == 0 {
				return
			}
			var member []byte
			member, rest = cutValue(after)
			isObject = yield(name[1:len(name)-1], member)
		}
	}
}

// cutValue returns what precedes the next separator of the present level, and
// what follows that.
func cutValue(text []byte) (value, rest []byte) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ':' || c == ',' || c == '}'):
			return bytes.Trim(text[:i], whitespace), text[i+1:]
		}
	}
	return nil, nil
}
