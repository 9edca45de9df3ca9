package format

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

const lineFraming = "lines"

var linesFormat = Format{
	Name: "lines", Baud: 9600, Raw: true, Ending: "\n",
	Keys:    []string{"poll", "terminator", "drop_first_line"},
	framing: lineFraming, newFramer: lineFramer,
	newParser: func(Options) (parser, error) { return parserFunc(parseLine), nil },
}

// lineFramer ends a line at CR, LF or the terminator. CR LF thus adds an empty
// line, which like any other is passed over.
func lineFramer(o Options) framer {
	terminator := byte('\n')
	if o.Terminator != "" {
		terminator = o.Terminator[0]
	}
	return func(_ []byte, b byte) step {
		if b == '\n' || b == '\r' || b == terminator {
			return delimit
		}
		return keep
	}
}

func parseLine(line []byte) (telemetry.Reading, error) {
	if !isText(line) {
		return telemetry.Reading{}, errNoise
	}
	return telemetry.Reading{Raw: line}, nil
}

var errBootMessage = errors.New("a message from the board's boot loader")

// textOf returns a line as trimmed UTF-8, for the formats that look inside it.
func textOf(line []byte) (string, error) {
	if !isText(line) {
		return "", errNoise
	}
	text := string(line)
	if !utf8.ValidString(text) {
		text = fromLatin1(line)
	}
	// Tabs stay, since they can stand beside an empty cell.
	text = strings.Trim(withoutColours(text), " \u00a0\ufeff\x02\x03")
	switch {
	case strings.TrimSpace(text) == "":
		return "", errNoReading
	case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' }):
		return "", errNoise
	case isBootMessage(text):
		return "", errBootMessage
	}
	return text, nil
}

// withoutColours removes a terminal's colour codes, such as ESC [ 0 ; 32 m.
func withoutColours(text string) string {
	parts := strings.Split(text, "\x1b[")
	for i, part := range parts[1:] {
		rest, isColour := strings.CutPrefix(strings.TrimLeft(part, "0123456789;"), "m")
		if !isColour {
			return text
		}
		parts[i+1] = rest
	}
	return strings.Join(parts, "")
}

// isText reports whether line is free of NUL and invalid UTF-8.
func isText(line []byte) bool {
	return bytes.IndexByte(line, 0) < 0 && (utf8.Valid(line) || noiseBytes(line) == 0)
}

func noiseBytes(data []byte) (count int) {
	for i := 0; i < len(data); {
		r, size := utf8.DecodeRune(data[i:])
		if r == 0 || r == utf8.RuneError && size == 1 && !isLatin1Unit(data, i) {
			count++
		}
		i += size
	}
	return count
}

// isLatin1Unit reports whether data[i] is the °, µ, ² or ³ of a unit from a
// device that knows no UTF-8. Before a digit it is more likely a damaged digit.
func isLatin1Unit(data []byte, i int) bool {
	switch data[i] {
	case 0xB0, 0xB5, 0xB2, 0xB3:
		return i > 0 && (i+1 == len(data) || !isNumberByte(data[i+1]))
	}
	return false
}

func fromLatin1(line []byte) string {
	var text strings.Builder
	for len(line) > 0 {
		r, size := utf8.DecodeRune(line)
		if size == 1 {
			r = rune(line[0])
		}
		text.WriteRune(r)
		line = line[size:]
	}
	return text.String()
}

// isNoiseBurst reports whether an unfinished line is rubbish that can end here
// without cutting a number or a character in two.
func isNoiseBurst(partial []byte) bool {
	if len(partial) == 0 || isNumberByte(partial[len(partial)-1]) {
		return false
	}
	whole := len(partial)
	for i := max(0, whole-utf8.UTFMax+1); i < len(partial); i++ {
		if !utf8.FullRune(partial[i:]) {
			whole = i
			break
		}
	}
	return whole > 0 && noiseBytes(partial[:whole])*4 >= whole
}

// bootPrefixes start the lines that ESP8266 and ESP32 chips print at every
// reset. Many would pass for key:value data.
var bootPrefixes = [...]string{
	"ets ", "rst:0x", "configsip:", "clk_drv:", "SPIWP:", "mode:DIO", "mode:QIO", "mode:DOUT", "mode:QOUT",
	"load:0x", "load 0x", "entry 0x", "ho 0 tail", "ESP-ROM:", "Saved PC:", "chksum 0x", "csum 0x",
}

func isBootMessage(text string) bool {
	for _, prefix := range bootPrefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	// As in "Build:Mar 27 2021".
	return strings.HasPrefix(text, "Build:") && len(text) == 17 && text[9] == ' '
}

func isDigit(b byte) bool      { return '0' <= b && b <= '9' }
func isNumberByte(b byte) bool { return isDigit(b) || b == '.' || b == '-' || b == '+' }

// startsWithLabel reports whether a cut at the start of line would have changed
// its shape. One within a leading number, padding or hex string would not.
func startsWithLabel(line []byte) bool {
	word, _, _ := bytes.Cut(line, []byte(" "))
	return !isNumberByte(line[0]) && len(bytes.Trim(word, "0123456789ABCDEFabcdef")) > 0
}

// shape returns line with each number replaced by 0.
func shape(line []byte) []byte {
	out := make([]byte, 0, len(line))
	for i, b := range line {
		switch {
		case !isNumberByte(b):
			out = append(out, b)
		case i == 0 || !isNumberByte(line[i-1]):
			out = append(out, '0')
		}
	}
	return out
}
