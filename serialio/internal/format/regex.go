package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

var regexFormat = Format{
	Name: "regex", Baud: 9600, Ending: "\n",
	Keys:    []string{"poll", "terminator", "drop_first_line", "pattern", "decimal_comma"},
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

func (p regex) parse(line []byte) (r telemetry.Reading, err error) {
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
		if f.Kind == telemetry.Number && (matched{p, text, match}).cutsNumber(start, end) {
			return r, fmt.Errorf("the group %s takes only %.20q of a longer number; let it match signs and decimals, or spell out in the pattern what stands beside it", name, f.Text)
		}
		r.Fields = append(r.Fields, f)
	}
	if len(r.Fields) == 0 {
		return r, errors.New("none of the pattern's named groups took part in the match")
	}
	return r, nil
}

// matched is a line, and where the pattern and its groups lie in it.
type matched struct {
	regex
	text string
	at   []int
}

// cutsNumber reports whether the number in text[start:end] goes on outside it,
// as when \d+ finds 5 in 23.5. What another group has taken is no part of it.
func (m matched) cutsNumber(start, end int) bool {
	own := m.text[start:end]
	digit := func(at int) bool { return m.isLoose(at, start, end) && isDigit(m.text[at]) }
	isOneOf := func(at int, set string) bool {
		return at >= 0 && at < len(m.text) && strings.IndexByte(set, m.text[at]) >= 0
	}
	// A comma that the pattern passes over is a separator.
	mark := func(at int) bool {
		return isOneOf(at, ".") || isOneOf(at, ",") && (m.mark == markComma || at < m.at[0] || at >= m.at[1] && !strings.Contains(own, "."))
	}
	inExponent := isOneOf(start-1, "+-") && isOneOf(start-2, "eE") && digit(start-3) || isOneOf(start-1, "e") && digit(start-2)
	before := digit(start-1) || mark(start-1) && digit(start-2) || inExponent
	after := digit(end) || mark(end) && digit(end+1) || isOneOf(end, "eE") && digit(skipSign(m.text, end+1))
	return (isDigit(m.text[start]) || mark(start)) && (before || m.lostSign(start, end)) || (isDigit(m.text[end-1]) || mark(end-1)) && after
}

// isLoose reports whether text has a byte at that no group beside start:end has taken.
func (m matched) isLoose(at, start, end int) bool {
	for i := 2; i < len(m.at); i += 2 {
		if m.at[i] <= at && at < m.at[i+1] && (m.at[i] >= end || m.at[i+1] <= start) {
			return false
		}
	}
	return at >= 0 && at < len(m.text)
}

// lostSign reports whether a minus comes before the number, and the pattern
// would match the same without it. In node-(\d+) it would not, so that is a hyphen.
func (m matched) lostSign(start, end int) bool {
	lead := strings.TrimRight(m.text[:start], " ")
	for _, sign := range [...]struct{ minus, standIn string }{{"-", "~"}, {"\u2212", "\u2248"}} {
		if rest, found := strings.CutSuffix(lead, sign.minus); found && m.isLoose(len(rest), start, end) {
			return slices.Equal(m.at, m.pattern.FindStringSubmatchIndex(rest+sign.standIn+m.text[len(lead):]))
		}
	}
	return false
}
