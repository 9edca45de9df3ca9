package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/serialio/internal/reading"
)

var regexFormat = Format{
	Name: "regex", Baud: 9600, Ending: "\n",
	Keys:    []string{"terminator", "drop_first_line", "pattern", "decimal_comma"},
	framing: lineFraming, newFramer: lineFramer, newParser: newRegex,
}

type regex struct {
	cells
	pattern *regexp.Regexp
}

func newRegex(o Options) (parser, error) {
	pattern, err := regexp.Compile(o.Pattern)
	if err != nil {
		return nil, &OptionError{"pattern", err.Error()}
	}
	if !slices.ContainsFunc(pattern.SubexpNames(), func(name string) bool { return name != "" }) {
		return nil, &OptionError{"pattern", `the regex format needs a pattern with named groups, such as 'T=(?P<temp>\S+)'`}
	}
	return regex{newCells(o, markPoint), pattern}, nil
}

func (p regex) parse(line []byte) (r reading.Reading, err error) {
	text, err := textOf(line)
	if err != nil {
		return r, err
	}
	match := p.pattern.FindStringSubmatchIndex(text)
	if match == nil {
		return r, errors.New("it does not match the pattern")
	}
	for i, name := range p.pattern.SubexpNames() {
		start, end := match[2*i], match[2*i+1]
		if name == "" || start < 0 {
			continue
		}
		f, err := p.field(name, text[start:end])
		if err != nil {
			return r, err
		}
		if f.Kind == reading.Number && p.cutsNumber(text, match, start, end) {
			return r, fmt.Errorf("the group %s takes only %.20q of a longer number; let it match signs and decimals, or put the digits beside it in a group", name, f.Text)
		}
		r.Fields = append(r.Fields, f)
	}
	if len(r.Fields) == 0 {
		return r, errors.New("none of the pattern's named groups took part in the match")
	}
	return r, nil
}

// cutsNumber reports whether the number in text[start:end] goes on outside it,
// as when \d+ finds 5 in 23.5. Digits that another group has taken are no part of it.
func (p regex) cutsNumber(text string, match []int, start, end int) bool {
	looseDigit := func(at int) bool {
		for i := 2; i < len(match); i += 2 {
			if match[i] <= at && at < match[i+1] && (match[i] >= end || match[i+1] <= start) {
				return false
			}
		}
		return at >= 0 && at < len(text) && isDigit(text[at])
	}
	isMark := func(at int) bool {
		return at >= 0 && at < len(text) && (text[at] == '.' || text[at] == ',' && p.mark == markComma)
	}
	lostSign := start == match[0] && strings.HasSuffix(text[:start], "-")
	before := lostSign || looseDigit(start-1) || isMark(start-1) && looseDigit(start-2)
	after := looseDigit(end) || isMark(end) && looseDigit(end+1)
	return before && (isDigit(text[start]) || isMark(start)) || after && (isDigit(text[end-1]) || isMark(end-1))
}
