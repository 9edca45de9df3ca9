// Package format turns the bytes from a serial device into readings.
//
// A format is a framer, which finds where frames end, and a parser, which reads
// one frame, or a scanner, which does both. Decoder does what all formats share: it bounds the frame, and it
// deals with boot noise and with a first frame whose start was missed. To add a
// format, write its file and list it in formats.
package format

import (
	"errors"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Format describes one way in which devices talk.
type Format struct {
	Name string
	// Baud is the usual rate.
	Baud int
	// Line is the usual line setting, if that is not 8N1.
	Line string
	// Periodic devices send every few seconds, so that a minute's silence is a fault.
	Periodic bool
	// ModeC devices are read out by the dialogue of IEC 62056-21.
	ModeC bool
	// Keys lists the settings that only some formats take.
	Keys []string
	// Raw formats publish frames as they are, so their readings have no fields.
	Raw bool
	// Ending is what usually follows a command.
	Ending string
	// Encode frames a command. It is nil where an ending is enough.
	Encode func(command []byte) []byte

	// framing names the framer; formats that share one can take over each other's input.
	framing   string
	newFramer func(Options) framer
	newParser func(Options) (parser, error)
	// verified formats reject a frame that lacks its start, by checksum or by syntax.
	verified bool
}

// formats are plain data, without calls or maps, so that a start runs no code for them.
var formats = []*Format{
	&linesFormat, &jsonFormat, &csvFormat, &kvFormat, &regexFormat,
	&nmeaFormat, &veDirectFormat, &dsmrFormat, &iecFormat, &smlFormat, &binaryFormat, &cobsFormat, &slipFormat,
}

// Lookup returns the format of that name, or nil.
func Lookup(name string) *Format {
	if i := slices.IndexFunc(formats, func(f *Format) bool { return f.Name == name }); i >= 0 {
		return formats[i]
	}
	return nil
}

// Names lists the formats.
func Names() []string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = f.Name
	}
	return names
}

// Options are the settings that bear on decoding.
type Options struct {
	MaxLength     int
	Terminator    string
	DropFirstLine bool
	Columns       []string
	Separator     string
	DecimalComma  bool
	Pattern       string
	Sentences     []string
	// ChecksumOptional takes NMEA sentences that have none.
	ChecksumOptional bool
	Layout           *Layout
	// TextFields are never read as numbers.
	TextFields []string
}

// OptionError is a problem with the setting Key.
type OptionError struct{ Key, Problem string }

func (e *OptionError) Error() string { return e.Key + ": " + e.Problem }

// A framer says what byte b means, given the frame so far.
type framer func(frame []byte, b byte) step

type step uint8

const (
	keep      step = iota // b is part of the frame
	skip                  // b belongs to no frame
	delimit               // b follows the frame
	complete              // b is the frame's last byte
	following             // the frame was whole, and b is to be looked at again
	beginning             // b starts a frame, whether or not the last one was whole
)

// A parser reads one frame, which is not empty.
type parser interface {
	parse(frame []byte) (telemetry.Reading, error)
}

// errNoReading is a parser's answer to a good frame that carries no reading.
var errNoReading = errors.New("no reading")

// parserFunc is a parser without state.
type parserFunc func(frame []byte) (telemetry.Reading, error)

func (f parserFunc) parse(frame []byte) (telemetry.Reading, error) { return f(frame) }

// fieldsMax bounds the values in a reading, and so the messages made of it.
const fieldsMax = 512

var errTooManyFields = errors.New("more than 512 values in one reading")
