package format

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Sink takes what a Decoder makes of its input. The slices are valid only
// during the call.
type Sink interface {
	Reading(r telemetry.Reading, frame []byte)
	Reject(input []byte, reason error)
}

// leftoverBytesMax is more than an adapter holds from before its board was reset.
const leftoverBytesMax = 1024

var (
	errMaybeCut   = errors.New("the device was already talking when the port opened, so the start of this may be missing")
	errUnfinished = errors.New("it broke off before its end")
	errNoise      = errors.New("not text: noise from a device that starts, or the wrong baud rate")
)

// Decoder turns a stream into readings.
//
// Opening a port can cut the first frame, and "3.5" is as good a line as the
// "23.5" that it was. So a first frame is trusted only if its format can verify
// it, if the line was silent before it, or if it starts with a label and the
// next line has the same shape.
type Decoder struct {
	format  *Format
	options Options
	parser  parser
	input
}

// input is the part of a Decoder that belongs to an open port.
type input struct {
	framer framer
	frame  []byte
	// began is when the frame did, and heard when its last bytes came.
	began, heard time.Time
	// spoiled says that the frame has been rejected already, and goes on.
	spoiled bool
	// excused is how much of a scanner's input lies inside a frame that was rejected.
	excused int
	// doubtful says that the frame may lack its start.
	doubtful bool
	// opening counts down the bytes that may be left from before the port was
	// opened. The first silence ends it.
	opening int
	// held is a doubtful line that waits for the next one to vouch for it.
	held   []byte
	heldAt time.Time
}

// NewDecoder returns a Decoder for a port that has just been opened. Its error
// is an *OptionError.
func (f *Format) NewDecoder(o Options) (*Decoder, error) {
	p, err := f.newParser(o)
	if err != nil {
		return nil, err
	}
	d := &Decoder{format: f, options: o, parser: p}
	d.restart()
	return d, nil
}

func (d *Decoder) restart() {
	d.input = input{doubtful: true, opening: leftoverBytesMax}
	if d.format.newFramer != nil {
		d.framer = d.format.newFramer(d.options)
	}
}

// learner is a parser that depends on what the device said earlier.
type learner interface {
	// inherit takes over what a parser of the same type has learned.
	inherit(old parser)
	// reopened warns that the device may have been changed.
	reopened()
}

// TakeOver continues the stream that old was reading.
func (d *Decoder) TakeOver(old *Decoder, sink Sink) {
	if l, learns := d.parser.(learner); learns && d.format == old.format {
		l.inherit(old.parser)
	}
	if d.format.framing == old.format.framing && d.options.Terminator == old.options.Terminator {
		d.input = old.input
	} else {
		old.End(sink)
	}
}

// Feed decodes the next bytes, which arrived at now.
func (d *Decoder) Feed(data []byte, now time.Time, sink Sink) {
	d.opening, d.heard = max(0, d.opening-len(data)), now
	if s, scans := d.parser.(scanner); scans {
		if len(d.frame) == 0 {
			d.began = now
		}
		d.frame = append(d.frame, data...)
		d.scan(s, now, sink)
		return
	}
	for _, b := range data {
		d.step(b, sink)
	}
}

func (d *Decoder) step(b byte, sink Sink) {
	switch d.framer(d.frame, b) {
	case skip:
	case keep:
		d.keep(b, sink)
	case complete:
		d.keep(b, sink)
		d.finish(sink)
	case delimit:
		d.finish(sink)
	case following:
		d.finish(sink)
		d.step(b, sink)
	case beginning:
		d.abandon(errUnfinished, sink)
		d.keep(b, sink)
	}
}

// Unfinished returns the input that waits for its end, if any, and when it began.
// It is valid until the next call.
func (d *Decoder) Unfinished() (data []byte, since time.Time) {
	if len(bytes.TrimSpace(d.frame)) == 0 {
		return nil, time.Time{}
	}
	return d.frame, d.began
}

// CannotStartWith reports whether input that starts with request must be its echo,
// and not the first part of a longer frame.
func (d *Decoder) CannotStartWith(request []byte) bool {
	if s, scans := d.parser.(scanner); scans {
		return !bytes.HasPrefix(request, s.header()) && !bytes.HasPrefix(s.header(), request)
	}
	last := len(request) - 1
	return last >= 0 && d.format.newFramer(d.options)(request[:last], request[last]) != keep || d.format.ModeC
}

// Break reports that the device is about to start a new frame, whatever it left unfinished.
func (d *Decoder) Break(sink Sink) {
	d.abandon(errUnfinished, sink)
	d.doubtful = false
}

// Silence reports that nothing has arrived for longer than a pause within a
// number can last.
func (d *Decoder) Silence(sink Sink) {
	if s, scans := d.parser.(scanner); scans {
		d.scanAtPause(s, sink)
	}
	if d.format.framing == telegramFraming && awaitsETX(d.frame) {
		d.finish(sink)
	}
	if d.format.framing == lineFraming && !d.spoiled && isNoiseBurst(d.frame) {
		d.abandon(errNoise, sink) // Left in place, it would spoil the first line after it.
	}
	if d.opening > 0 && !d.options.DropFirstLine {
		// Half a line and then silence is what a board leaves when opening the
		// port resets it. Its next line would be glued on.
		d.doubtful = len(d.frame) > 0
	}
	d.opening = 0
}

// Gap reports that bytes were lost, so that what follows may be the end of
// another frame.
func (d *Decoder) Gap(sink Sink) {
	d.End(sink)
	d.opening = 0
}

// End reports that the port has closed. The Decoder is ready for it to reopen.
func (d *Decoder) End(sink Sink) {
	d.settleHeld(nil, sink)
	d.abandon(errUnfinished, sink)
	d.restart()
	if l, learns := d.parser.(learner); learns {
		l.reopened()
	}
}

func (d *Decoder) keep(b byte, sink Sink) {
	if len(d.frame) == 0 {
		d.began = d.heard
	}
	if len(d.frame) >= d.options.MaxLength {
		if !d.spoiled {
			d.reject(fmt.Errorf("no end within %d bytes; check baud and format, or raise max_length", d.options.MaxLength), sink)
		}
		d.frame, d.spoiled = d.frame[:0], true
	}
	d.frame = append(d.frame, b)
}

func (d *Decoder) reject(reason error, sink Sink) { sink.Reject(d.frame, reason) }

// abandon gives up the frame under way.
func (d *Decoder) abandon(reason error, sink Sink) {
	if !d.spoiled && len(bytes.TrimSpace(d.frame)) > 0 {
		d.reject(reason, sink)
	}
	d.frame, d.spoiled = d.frame[:0], false
}

func (d *Decoder) finish(sink Sink) {
	frame, spoiled, doubtful := d.frame, d.spoiled, d.doubtful && !d.format.verified
	d.frame, d.spoiled = d.frame[:0], false
	// Noise holds line endings by chance, so the one after it proves nothing.
	d.doubtful = doubtful && d.opening > 0 && d.format.framing == lineFraming && !isText(frame)
	if spoiled || len(frame) == 0 {
		return
	}
	d.settleHeld(frame, sink)
	if !doubtful {
		d.deliver(frame, d.heard, sink)
		return
	}
	switch _, err := d.parser.parse(frame); {
	case errors.Is(err, errNoReading):
	case err != nil:
		sink.Reject(frame, err)
	case d.format.framing == lineFraming && !d.options.DropFirstLine && startsWithLabel(frame):
		d.held, d.heldAt = bytes.Clone(frame), d.heard
	default:
		sink.Reject(frame, errMaybeCut)
	}
}

// settleHeld delivers the held line if next has its shape, which a line that
// lost its first bytes would not.
func (d *Decoder) settleHeld(next []byte, sink Sink) {
	switch {
	case d.held == nil:
		return
	case bytes.Equal(shape(d.held), shape(next)):
		d.deliver(d.held, d.heldAt, sink)
	default:
		sink.Reject(d.held, errMaybeCut)
	}
	d.held = nil
}

func (d *Decoder) deliver(frame []byte, at time.Time, sink Sink) {
	r, err := d.parser.parse(frame)
	if err == nil {
		err = checkFields(r.Fields)
	}
	switch {
	case err == nil:
		r.At = at
		sink.Reading(r, frame)
	case !errors.Is(err, errNoReading):
		sink.Reject(frame, err)
	}
}

func checkFields(fields []telemetry.Field) error {
	if len(fields) > fieldsMax {
		return errTooManyFields
	}
	if name, twice := telemetry.Duplicate(fields); twice {
		return fmt.Errorf("%.40q occurs twice; two readings may have run together", name)
	}
	return nil
}
