package format

import (
	"bytes"
	"errors"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// In COBS a zero ends the frame. Within it, a code n is followed by n-1 bytes,
// and stands for a zero after them unless it is 0xFF or the last.
var cobsFormat = Format{
	Name: "cobs", Baud: 9600, Raw: true, Encode: encodeCOBS,
	Keys:    []string{"poll"},
	framing: "cobs", newFramer: func(Options) framer { return delimitedBy(0) },
	newParser: func(Options) (parser, error) { return parserFunc(parseCOBS), nil },
}

const cobsRunMax = 254

func delimitedBy(delimiter byte) framer {
	return func(_ []byte, b byte) step {
		if b == delimiter {
			return delimit
		}
		return keep
	}
}

func parseCOBS(frame []byte) (telemetry.Reading, error) {
	data := make([]byte, 0, len(frame))
	for len(frame) > 0 {
		code := int(frame[0])
		if code > len(frame) {
			return telemetry.Reading{}, errors.New("a COBS code points past the end of the frame")
		}
		data, frame = append(data, frame[1:code]...), frame[code:]
		if code <= cobsRunMax && len(frame) > 0 {
			data = append(data, 0)
		}
	}
	if len(data) == 0 {
		return telemetry.Reading{}, errNoReading
	}
	return telemetry.Reading{Raw: data, Binary: true}, nil
}

func encodeCOBS(data []byte) []byte {
	var frame []byte
	for run := range bytes.SplitSeq(data, []byte{0}) {
		for ; len(run) >= cobsRunMax; run = run[cobsRunMax:] {
			frame = append(append(frame, cobsRunMax+1), run[:cobsRunMax]...)
		}
		frame = append(append(frame, byte(len(run)+1)), run...)
	}
	return append(frame, 0)
}
