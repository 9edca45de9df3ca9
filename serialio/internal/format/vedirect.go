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
	Name: "vedirect", Baud: 19200, Ending: "\n",
	framing: "vedirect", newFramer: veDirectFramer, newParser: plain(parseVEDirect), verified: true,
}

const (
	veChecksumLabel = "\r\nChecksum\t"
	// veTextLabels are versions and ids, in which leading zeros matter.
	veTextLabels = " PID SER# FW FWE BMV BL "
)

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
	var sum byte
	for _, b := range block[start:] {
		sum += b
	}
	if sum != 0 {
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
		r.Fields = append(r.Fields, field(label, v))
	}
	return r, nil
}
