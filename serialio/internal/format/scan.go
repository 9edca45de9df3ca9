package format

import (
	"bytes"
	"errors"
	"fmt"
	"time"
)

// A scanner is a parser whose frames start with a header that may also occur inside
// one. It needs no framer: after a bad frame, the search goes on from its second byte.
type scanner interface {
	parser
	header() []byte
	// measure returns the size of the good frame that data starts with, or 0 if more
	// must come to tell. With an error, size is how far the bad frame may reach.
	measure(data []byte) (size int, err error)
	// checked says that measure would notice two halves of different frames.
	checked() bool
}

var errNoHeaderBytes = errors.New("bytes that start no frame; check baud and format")

// scan takes what frames it can from the front of d.frame. A bad frame is one reject
// with all that is inside it or trails it, and so is other junk up to a pause.
func (d *Decoder) scan(s scanner, now time.Time, sink Sink) {
	data, header := d.frame, s.header()
	drop := func(n int) { data, d.excused, d.spoiled = data[n:], max(0, d.excused-n), true }
	for {
		if junk := headerAt(data, header); junk > 0 {
			if !d.spoiled {
				sink.Reject(data[:junk], errNoHeaderBytes)
			}
			drop(junk)
		}
		if len(data) < len(header) {
			break
		}
		size, err := s.measure(data[:min(len(data), d.options.MaxLength)])
		if size == 0 && err == nil && len(data) >= d.options.MaxLength {
			err = fmt.Errorf("no end within %d bytes; check baud and format, or raise max_length", d.options.MaxLength)
		}
		if err != nil {
			if d.excused == 0 {
				sink.Reject(data, err)
				d.excused = size
			}
			drop(1)
			continue
		}
		if size == 0 {
			break
		}
		d.deliver(data[:size], now, sink)
		data, d.excused, d.spoiled = data[size:], 0, false
	}
	if len(data) < len(d.frame) {
		d.frame, d.began = append(d.frame[:0], data...), now
	}
}

// headerAt returns where a header starts, or as much of one as data has room for.
func headerAt(data, header []byte) int {
	if at := bytes.Index(data, header); at >= 0 {
		return at
	}
	at := max(0, len(data)-len(header))
	for !bytes.HasPrefix(header, data[at:]) {
		at++
	}
	return at
}

// scanAtPause gives up a frame that waits for bytes which will not come: one that
// states a false length and has a good frame inside, or one that nothing would check.
func (d *Decoder) scanAtPause(s scanner, sink Sink) {
	for at := 1; at < len(d.frame); at++ {
		if !bytes.HasPrefix(d.frame[at:], s.header()) {
			continue
		}
		if size, err := s.measure(d.frame[at:]); size > 0 && err == nil {
			if d.excused == 0 {
				sink.Reject(d.frame[:at], errUnfinished)
			}
			d.frame, at = append(d.frame[:0], d.frame[at:]...), 0
			d.scan(s, d.heard, sink)
		}
	}
	if !s.checked() {
		d.abandon(errUnfinished, sink)
	}
	d.spoiled = false
}
