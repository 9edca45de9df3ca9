package format

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/crc"
)

// A DSMR telegram from a smart meter's P1 port is "/" and the meter's model,
// lines such as 1-0:1.8.1(000123.456*kWh), then "!" and, from version 4, a CRC.
var dsmrFormat = Format{
	Name: "dsmr", Baud: 115200, Ending: "\r\n",
	framing: "dsmr", newFramer: func(Options) framer { return frameDSMR }, verified: true,
	newParser: func(Options) (parser, error) { return &dsmr{}, nil },
}

func frameDSMR(frame []byte, b byte) step {
	const trailerMax = len("!FFFF\r")
	switch {
	case b == '/':
		return beginning
	case b == '\n' && bytes.IndexByte(frame[max(0, len(frame)-trailerMax):], '!') >= 0:
		return complete
	}
	return keep
}

type dsmr struct {
	// signs says that this meter has sent a CRC, so that a missing one is damage.
	signs bool
}

func (p *dsmr) inherit(old parser) { *p = *old.(*dsmr) }
func (p *dsmr) reopened()          { p.signs = false }

func (p *dsmr) parse(telegram []byte) (r telemetry.Reading, err error) {
	end := bytes.LastIndexByte(telegram, '!')
	if telegram[0] != '/' || end < 0 {
		return r, errors.New("the start of the telegram is missing")
	}
	if err := p.verify(telegram[:end+1], string(bytes.TrimSpace(telegram[end+1:]))); err != nil {
		return r, err
	}
	// Before version 4 the gas reading has a line of its own.
	text := strings.ReplaceAll(strings.ReplaceAll(string(telegram[1:end]), "\r", ""), "\n(", "(")
	model, text, _ := strings.Cut(text, "\n")
	r.Fields = append(r.Fields, field("model", telemetry.String(model)))
	for line := range strings.SplitSeq(text, "\n") {
		if line == "" {
			continue
		}
		if r.Fields, err = appendOBIS(r.Fields, line); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (p *dsmr) verify(signed []byte, checksum string) error {
	if checksum == "" {
		hasVersion := bytes.Contains(signed, []byte("\n1-3:0.2.8(")) || bytes.Contains(signed, []byte("\n0-0:96.1.4("))
		switch {
		case p.signs || hasVersion:
			return errors.New("the telegram's CRC is missing")
		case !isText(signed):
			return errNoise
		}
		return nil
	}
	sum := crc.Sum16(0, signed)
	if claimed, err := strconv.ParseUint(checksum, 16, 16); err != nil || uint16(claimed) != sum {
		return fmt.Errorf("wrong CRC: it says %.8q, and the telegram gives %04X", checksum, sum)
	}
	p.signs = true
	return nil
}

// appendOBIS reads a data line: a code and one or more values in brackets.
func appendOBIS(fields []telemetry.Field, line string) ([]telemetry.Field, error) {
	code, rest, _ := strings.Cut(line, "(")
	rest, closed := strings.CutSuffix(rest, ")")
	if !closed || code == "" || strings.Trim(code, "0123456789-:.*") != "" {
		return nil, fmt.Errorf("%.40q is not an OBIS code with values", line)
	}
	name, counted := obisName(code)
	values := strings.Split(rest, ")(")
	last := values[len(values)-1]
	switch {
	case len(values) == 1:
		return append(fields, field(name, obisValue(last, counted))), nil
	case counted: // A meter reading, after the time at which it was taken.
		return append(fields, field(name, obisValue(last, true)), field(name+"_time", obisTime(values[0]))), nil
	}
	list := telemetry.Value{Kind: telemetry.Array}
	for _, text := range values {
		list.Members = append(list.Members, telemetry.Field{Value: obisValue(text, false)})
	}
	return append(fields, field(name, list)), nil
}

// obisValue reads a number if it has a unit or is known to be one; ids are
// digits too.
func obisValue(text string, counted bool) telemetry.Value {
	digits, _, hasUnit := strings.Cut(text, "*")
	if v, isNumber := decimal(digits); text == "" || isNumber && (hasUnit || counted) {
		return v
	}
	if len(text) == 13 && (text[12] == 'S' || text[12] == 'W') {
		return obisTime(text)
	}
	return telemetry.String(text)
}

// obisTime reads YYMMDDhhmmss. The telegram does not say in which time zone.
func obisTime(text string) telemetry.Value {
	t, err := time.Parse("060102150405", strings.TrimRight(text, "SW"))
	if err != nil {
		return telemetry.Value{}
	}
	return telemetry.String(t.Format("2006-01-02T15:04:05"))
}
