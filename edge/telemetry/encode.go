package telemetry

import (
	"fmt"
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
		return appendString(dst, v.Text)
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
			dst = append(appendString(dst, member.Name), ':')
		}
		dst = member.AppendJSON(dst)
	}
	return dst
}

func appendString(dst []byte, text string) []byte {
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
