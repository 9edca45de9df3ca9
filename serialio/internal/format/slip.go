package format

import (
	"errors"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// SLIP is RFC 1055.
var slipFormat = Format{
	Name: "slip", Baud: 9600, Raw: true, Encode: encodeSLIP,
	Keys:    []string{"poll"},
	framing: "slip", newFramer: func(Options) framer { return delimitedBy(slipEnd) },
	newParser: func(Options) (parser, error) { return parserFunc(parseSLIP), nil },
}

const (
	slipEnd           = 0xC0
	slipEscape        = 0xDB
	slipEscapedEnd    = 0xDC
	slipEscapedEscape = 0xDD
)

func parseSLIP(frame []byte) (telemetry.Reading, error) {
	data := make([]byte, 0, len(frame))
	for i := 0; i < len(frame); i++ {
		b := frame[i]
		if b == slipEscape {
			switch i++; {
			case i < len(frame) && frame[i] == slipEscapedEnd:
				b = slipEnd
			case i == len(frame) || frame[i] != slipEscapedEscape:
				return telemetry.Reading{}, errors.New("a SLIP escape is followed by neither DC nor DD")
			}
		}
		data = append(data, b)
	}
	return telemetry.Reading{Raw: data, Binary: true}, nil
}

func encodeSLIP(data []byte) []byte {
	frame := []byte{slipEnd} // It ends whatever noise the device has gathered.
	for _, b := range data {
		switch b {
		case slipEnd:
			frame = append(frame, slipEscape, slipEscapedEnd)
		case slipEscape:
			frame = append(frame, slipEscape, slipEscapedEscape)
		default:
			frame = append(frame, b)
		}
	}
	return append(frame, slipEnd)
}
