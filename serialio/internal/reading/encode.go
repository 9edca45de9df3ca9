package reading

import (
	"fmt"
	"strings"
	"unicode"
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

// Printable returns about the first limit bytes of data as text that is safe
// in a log, a page or a terminal.
func Printable(data []byte, limit int) string {
	var out strings.Builder
	for len(data) > 0 && out.Len() < limit {
		r, size := utf8.DecodeRune(data)
		switch {
		case r == '\t' || r == '\n' || r == '\r':
			out.WriteString(strings.Trim(fmt.Sprintf("%q", r), "'"))
		case !unicode.IsPrint(r) || r == utf8.RuneError:
			for _, b := range data[:size] {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		default:
			out.WriteRune(r)
		}
		data = data[size:]
	}
	if len(data) > 0 {
		out.WriteString("...")
	}
	return out.String()
}
