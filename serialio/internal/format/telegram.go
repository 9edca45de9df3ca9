package format

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/crc"
)

// A telegram of IEC 62056-21 is "/" and the meter's model, lines such as
// 1-0:1.8.1(000123.456*kWh), and "!". A meter that is asked wraps the lines in STX
// and ETX and adds a check byte. DSMR's P1 port sends unasked, from version 4 with a CRC.
var (
	dsmrFormat = Format{
		Name: "dsmr", Baud: 115200, Ending: "\r\n", Periodic: true,
		framing: telegramFraming, newFramer: func(Options) framer { return frameTelegram }, verified: true,
		newParser: func(Options) (parser, error) { return &telegrams{}, nil },
	}
	iecFormat = Format{
		Name: "iec62056", Baud: 300, Line: "7E1", Ending: "\r\n", ModeC: true,
		Keys:    []string{"poll", "wake_up", "max_baud"},
		framing: telegramFraming, newFramer: func(Options) framer { return frameTelegram }, verified: true,
		newParser: func(Options) (parser, error) { return &telegrams{further: true}, nil },
	}
)

const (
	telegramFraming = "telegram"
	stx, etx        = 0x02, 0x03
)

func frameTelegram(frame []byte, b byte) step {
	const trailerMax = len("!FFFF\r")
	switch {
	case awaitsETX(frame) && b != etx:
		return following
	case len(frame) > 0 && frame[len(frame)-1] == etx && awaitsETX(frame[:len(frame)-1]):
		return complete
	case b == '/' && !endsInUnit(frame):
		return beginning
	case len(frame) == 0 && (b == 0 || b == 0x7F): // Left by a change of speed, or sent to wake a reader.
		return skip
	case b == '\n' && bytes.IndexByte(frame[max(0, len(frame)-trailerMax):], '!') >= 0 && !awaitsETX(append(frame, b)):
		return complete
	}
	return keep
}

// awaitsETX reports whether frame is a whole telegram but for the ETX that its STX calls for.
func awaitsETX(frame []byte) bool {
	return bytes.HasSuffix(frame, []byte("!\r\n")) && bytes.IndexByte(frame, stx) >= 0
}

// endsInUnit reports whether a slash would be that of m3/h.
func endsInUnit(frame []byte) bool {
	end := string(frame[max(0, len(frame)-4):])
	star := strings.LastIndexByte(end, '*')
	return star >= 0 && star+1 < len(end) && !isDigit(end[star+1]) && !strings.ContainsAny(end[star:], ")\r\n")
}

// Identification reads what a meter first says when it is asked, if input is
// exactly that. It returns the character that stands for the meter's best speed,
// and whether the meter reacts within 20 ms instead of 200.
func Identification(input []byte) (speed byte, quick, found bool) {
	line, rest, ended := bytes.Cut(input, []byte("\n"))
	if !ended || len(rest) > 0 || len(line) < len("/XYZ5") || line[0] != '/' {
		return 0, false, false
	}
	return line[4], line[3] >= 'a', true
}

type telegrams struct {
	further bool
	// signs says that this meter has sent a checksum, so that a missing one is damage.
	signs bool
}

func (p *telegrams) inherit(old parser) { p.signs = old.(*telegrams).signs }
func (p *telegrams) reopened()          { p.signs = false }

func (p *telegrams) parse(telegram []byte) (r telemetry.Reading, err error) {
	if bytes.HasPrefix(telegram, []byte("/?")) { // The head has seen its own request.
		return r, errNoReading
	}
	end := bytes.LastIndexByte(telegram[:len(telegram)-1], '!') // The check byte may look like one.
	if telegram[0] != '/' || end < 0 {
		return r, errors.New("the start of the telegram is missing")
	}
	if err := p.verify(telegram, end+1); err != nil {
		return r, err
	}
	// Before DSMR 4 the gas reading has a line of its own.
	text := strings.NewReplacer("\r\n(", "(", "\n(", "(", "\r", "", "\x02", "\n").Replace(string(telegram[1:end]))
	model, text, _ := strings.Cut(text, "\n")
	o := obis{further: p.further, fields: []telemetry.Field{textValue(model).Named("model")}}
	for line := range strings.SplitSeq(text, "\n") {
		if err := o.addLine(line, p.signs); err != nil {
			return r, err
		}
	}
	if len(o.fields) == 1 {
		return r, errors.New("the telegram has no OBIS code with a value")
	}
	return telemetry.Reading{Fields: o.fields}, nil
}

// verify checks a telegram whose "!" ends at end.
func (p *telegrams) verify(telegram []byte, end int) error {
	body, trailer := telegram[:end], telegram[end:]
	checksum := string(bytes.TrimSpace(trailer))
	switch start := bytes.IndexByte(body, stx); {
	case start >= 0 && len(trailer) == len("\r\n\x03_") && trailer[2] == etx:
		// A meter with seven data bits may be read with eight.
		if sum := xor(telegram[start+1:]); sum&0x7F != 0 {
			return errors.New("wrong check byte")
		}
		if bytes.IndexByte(withoutFiller(body[start:]), 0) >= 0 { // A NUL would leave the sum as it is.
			return errNoise
		}
	case checksum != "":
		sum := crc.ARC.Sum(body)
		if claimed, err := strconv.ParseUint(checksum, 16, 16); err != nil || uint32(claimed) != sum {
			return fmt.Errorf("wrong CRC: it says %.8q, and the telegram gives %04X", checksum, sum)
		}
	case p.signs || bytes.Contains(body, []byte("\n1-3:0.2.8(")) || bytes.Contains(body, []byte("\n0-0:96.1.4(")):
		return errors.New("the telegram's CRC is missing")
	case !isText(withoutFiller(body)):
		return errNoise
	default:
		return nil
	}
	p.signs = true
	return nil
}

// withoutFiller empties the brackets that hold nothing but filler.
func withoutFiller(telegram []byte) []byte {
	parts := bytes.Split(telegram, []byte("("))
	for i, part := range parts[1:] {
		if value, _, closed := bytes.Cut(part, []byte(")")); closed && isFiller(string(value)) {
			parts[i+1] = part[len(value):]
		}
	}
	return bytes.Join(parts, []byte("("))
}

func xor(data []byte) (sum byte) {
	for _, b := range data {
		sum ^= b
	}
	return sum
}
