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
		// Within the match, the pattern has said what each character is.
		cut := start == match[0] && endsInNumber(text[:start]) || end == match[1] && p.continuesNumber(text[end:])
		if cut && f.Kind == reading.Number && isNumberByte(text[end-1]) {
			return r, fmt.Errorf("the group %s takes only %.20q of a longer number; let it match signs and decimals", name, f.Text)
		}
		r.Fields = append(r.Fields, f)
	}
	if len(r.Fields) == 0 {
		return r, errors.New("none of the pattern's named groups took part in the match")
	}
	return r, nil
}

func endsInNumber(text string) bool {
	return text != "" && text[len(text)-1] != '+' && isNumberByte(text[len(text)-1])
}

func (p regex) continuesNumber(text string) bool {
	text = strings.TrimPrefix(text, ".")
	if p.mark == markComma {
		text = strings.TrimPrefix(text, ",")
	}
	return text != "" && isDigit(text[0])
}
