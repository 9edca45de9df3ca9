package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Victron's VE.Direct text protocol sends blocks of CR LF, label, TAB, value.
// The last value is one raw byte that brings the block's sum to 0.
var veDirectFormat = Format{
	Name: "vedirect", Baud: 19200, Ending: "\n", Periodic: true,
	framing: "vedirect", newFramer: veDirectFramer, verified: true,
	newParser: func(Options) (parser, error) { return parserFunc(parseVEDirect), nil },
}

const (
	veChecksumLabel = "\r\nChecksum\t"
	// veTextLabels are versions and ids, in which leading zeros matter.
	veTextLabels = " PID SER# FW FWE BMV BL "
)

// veUnits has the labels for each unit, with a space on both sides of each.
var veUnits = [...]struct{ unit, labels string }{
	{"mV", " V V2 V3 VS VM VPV H7 H8 H15 H16 "}, {"mA", " I I2 I3 IL "}, {"W", " P PPV H21 H23 "}, {"mAh", " CE H1 H2 H3 H6 "},
	{"0.01 kWh", " H17 H18 H19 H20 H22 "}, {"‰", " SOC DM "}, {"°C", " T "}, {"min", " TTG "}, {"s", " H9 "},
	{"0.01 V", " AC_OUT_V "}, {"0.1 A", " AC_OUT_I "}, {"VA", " AC_OUT_S "},
}

func veUnit(label string) string {
	for _, u := range veUnits {
		if listed(u.labels, label) {
			return u.unit
		}
	}
	return ""
}

func veDirectFramer(Options) framer {
	inHex := false // A message of the HEX protocol can come anywhere, and is not summed.
	return func(frame []byte, b byte) step {
		switch {
		case bytes.HasSuffix(frame, []byte(veChecksumLabel)):
			return complete
		case inHex || b == ':':
			inHex = b != '\n'
			return skip
		}
		return keep
	}
}

func parseVEDirect(block []byte) (r telemetry.Reading, err error) {
	end := len(block) - len(veChecksumLabel) - 1
	start := bytes.Index(block, []byte("\r\n"))
	if start < 0 || start >= end {
		return r, errors.New("the block has only a checksum")
	}
	if byte(total(block[start:])) != 0 {
		return r, errors.New("wrong checksum")
	}
	if !isText(block[start:end]) { // A NUL would leave the sum as it is.
		return r, errNoise
	}
	for line := range strings.SplitSeq(string(block[start+2:end]), "\r\n") {
		label, text, found := strings.Cut(line, "\t")
		if !found || label == "" {
			return r, fmt.Errorf("%.40q is not a label and a value", line)
		}
		v, isNumber := decimal(text)
		if text != "---" && (!isNumber || listed(veTextLabels, label)) {
			v = telemetry.String(text)
		}
		r.Fields = append(r.Fields, v.Of(veUnit(label)).Named(label))
	}
	return r, nil
}
