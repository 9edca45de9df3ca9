package telemetry

import (
	"bytes"
	"encoding/json"
	"iter"
	"time"
	"unicode/utf8"
)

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

// TimeOf returns the captured_at of anybody's JSON object, if it can be believed.
func TimeOf(payload []byte) (at time.Time, found bool) {
	if !bytes.Contains(payload, []byte(CapturedAt)) {
		return at, false
	}
	for name, value := range Members(JSONValue(payload)) {
		switch string(name) {
		case CapturedAt:
			found = at.UnmarshalJSON(value) == nil && ClockIsSet(at)
		case ClockUnset:
			return at, false
		}
	}
	return at, found
}
