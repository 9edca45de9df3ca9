package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

var jsonFormat = Format{
	Name: "json", Baud: 9600, Ending: "\n",
	Keys:    []string{"poll", "terminator"},
	framing: lineFraming, newFramer: lineFramer, verified: true,
	newParser: func(Options) (parser, error) { return parserFunc(parseJSON), nil },
}

const jsonDepthMax = 16

// jsonText reads JSON as sketches print it by hand: with nan and ovf, leading
// zeros and a comma after the last member. It keeps the order of the members.
type jsonText struct {
	rest   string
	values int
}

func parseJSON(line []byte) (telemetry.Reading, error) {
	text, err := textOf(line)
	if err != nil {
		return telemetry.Reading{}, err
	}
	j := jsonText{rest: text}
	if !j.take('{') {
		return telemetry.Reading{}, errors.New("not a JSON object; the json format needs one on each line")
	}
	object, err := j.members(telemetry.Object, '}', 1)
	if err == nil && strings.TrimSpace(j.rest) != "" {
		err = j.expected("the end of the line")
	}
	return telemetry.Reading{Fields: object.Members}, err
}

func (j *jsonText) members(kind telemetry.Kind, closer byte, depth int) (telemetry.Value, error) {
	v := telemetry.Value{Kind: kind}
	if depth > jsonDepthMax {
		return v, fmt.Errorf("JSON nested more than %d deep", jsonDepthMax)
	}
	for more := true; !j.take(closer); more = j.take(',') {
		if !more {
			return v, j.expected("a comma or " + string(closer))
		}
		member, err := j.member(kind == telemetry.Object, depth)
		if err != nil {
			return v, err
		}
		v.Members = append(v.Members, member)
	}
	if kind == telemetry.Object {
		return v, checkFields(v.Members)
	}
	return v, nil
}

func (j *jsonText) member(named bool, depth int) (f telemetry.Field, err error) {
	if named {
		if j.values++; j.values > fieldsMax {
			return f, errTooManyFields
		}
		if f.Name, err = j.string(); err != nil {
			return f, err
		}
		if !j.take(':') {
			return f, j.expected("a colon")
		}
	}
	f.Value, err = j.value(depth)
	return f, err
}

func (j *jsonText) value(depth int) (telemetry.Value, error) {
	switch {
	case j.take('{'):
		return j.members(telemetry.Object, '}', depth+1)
	case j.take('['):
		return j.members(telemetry.Array, ']', depth+1)
	case strings.HasPrefix(j.rest, `"`):
		text, err := j.string()
		return telemetry.String(text), err
	}
	end := max(0, strings.IndexAny(j.rest, ",]}"))
	word := strings.TrimSpace(j.rest[:end])
	v, isNumber := decimal(word)
	if !isNumber {
		var err error
		if v, err = (cells{knownUnitsOnly: true}).value(word); err != nil || word == "" || v.Kind == telemetry.Text {
			return v, j.expected("a value")
		}
	}
	j.rest = j.rest[end:]
	return v, nil
}

func (j *jsonText) string() (string, error) {
	j.skipSpace()
	if !strings.HasPrefix(j.rest, `"`) {
		return "", j.expected("a name in double quotes")
	}
	escaped := false
	for i := 1; i < len(j.rest); i++ {
		switch j.rest[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			text := j.rest[1:i]
			if escaped && json.Unmarshal([]byte(j.rest[:i+1]), &text) != nil {
				return "", j.expected("a string with valid escapes")
			}
			j.rest = j.rest[i+1:]
			return text, nil
		}
	}
	return "", j.expected("a string that ends")
}

func (j *jsonText) skipSpace() { j.rest = strings.TrimLeft(j.rest, " \t") }

func (j *jsonText) take(b byte) bool {
	j.skipSpace()
	if j.rest == "" || j.rest[0] != b {
		return false
	}
	j.rest = j.rest[1:]
	return true
}

func (j *jsonText) expected(what string) error {
	if j.rest == "" {
		return errors.New("the JSON object does not end on this line")
	}
	return fmt.Errorf("bad JSON: expected %s at %.20q", what, j.rest)
}
