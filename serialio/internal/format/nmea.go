package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

var nmeaFormat = Format{
	Name: "nmea", Baud: 9600, Ending: "\r\n", Periodic: true,
	Keys:    []string{"poll", "sentences", "checksum"},
	framing: lineFraming, newFramer: lineFramer, newParser: newNMEA, verified: true,
}

// nmea reads NMEA 0183: $, talker, type, fields, * and a checksum.
type nmea struct {
	// wanted lists the types to publish; empty means all.
	wanted           []string
	checksumOptional bool
}

func newNMEA(o Options) (parser, error) {
	p := nmea{checksumOptional: o.ChecksumOptional}
	for _, kind := range o.Sentences {
		kind = strings.ToUpper(strings.TrimSpace(kind))
		if !isAddress(kind) || len(kind) != 3 && kind[0] != 'P' {
			return nil, &OptionError{"sentences", fmt.Sprintf(`%q is not a type; leave out $ and the talker, as in "GGA"`, kind)}
		}
		p.wanted = append(p.wanted, kind)
	}
	return p, nil
}

func (p nmea) parse(line []byte) (r telemetry.Reading, err error) {
	// Receivers mix binary messages in, which end up before the sentence.
	start := bytes.LastIndexAny(line, "$!")
	if start < 0 {
		return r, errors.New("not an NMEA sentence: it has no $")
	}
	body, err := p.verify(line[start+1:])
	if err != nil {
		return r, err
	}
	parts := strings.Split(body, ",")
	if !isAddress(parts[0]) {
		return r, errors.New("the sentence does not start with a talker and a type")
	}
	talker, kind := "P", parts[0] // A maker's own sentence is known by its whole address.
	if kind[0] != 'P' {
		talker, kind = kind[:2], kind[2:]
	}
	if len(p.wanted) > 0 && !slices.Contains(p.wanted, kind) {
		return r, errNoReading
	}
	s := sentence{parts: parts}
	s.add("type", telemetry.String(kind))
	s.add("talker", telemetry.String(talker))
	switch kind {
	case "GGA":
		s.gga()
	case "RMC":
		s.rmc()
	case "VTG":
		s.vtg()
	default:
		s.other(line[start] == '!')
	}
	return telemetry.Reading{Fields: s.fields}, s.err
}

func (p nmea) verify(text []byte) (body string, err error) {
	data, checksum, found := bytes.Cut(bytes.TrimSpace(text), []byte("*"))
	claimed, err := strconv.ParseUint(string(checksum), 16, 8)
	switch sum := xor(data); {
	case !found && !p.checksumOptional:
		return "", errors.New(`the sentence does not end in a checksum; if the instrument sends none, set checksum = "optional"`)
	case found && (len(checksum) != 2 || err != nil):
		return "", errors.New("the sentence's checksum is damaged")
	case slices.ContainsFunc(data, func(b byte) bool { return b < ' ' || b > '~' }): // A NUL would leave the checksum as it is.
		return "", errNoise
	case found && sum != byte(claimed):
		return "", fmt.Errorf("wrong checksum: it says %02X, and the sentence gives %02X", claimed, sum)
	}
	return string(data), nil
}

func isAddress(text string) bool {
	return len(text) >= 3 && len(text) <= 10 && strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == ""
}
