// Package tty finds, lists and opens serial devices.
package tty

import (
	"fmt"
	"strings"
	"time"

	"go.bug.st/serial"
)

// Line is the electrical side of a port.
type Line struct {
	Baud     int
	DataBits int
	Parity   serial.Parity
	StopBits int
	RS485    bool
	DTR, RTS Level
}

// Level is the state of a modem control line.
type Level uint8

// The levels. Opening a port raises both lines, and Untouched leaves it at that.
const (
	Untouched Level = iota
	Low
	High
)

// parityLetters is in the order of the library's constants.
const parityLetters = "NOEMS"

// ParseLine reads a setting such as 8N1.
func ParseLine(baud int, text string) (Line, error) {
	t := strings.ToUpper(strings.NewReplacer("-", "", " ", "", ",", "", "/", "").Replace(text))
	if len(t) != 3 || t[0] < '5' || t[0] > '8' || strings.IndexByte(parityLetters, t[1]) < 0 || t[2] != '1' && t[2] != '2' {
		return Line{}, fmt.Errorf(`%q is not a line setting; give data bits (5 to 8), parity (N, E, O, M or S) and stop bits (1 or 2), as in "8N1"`, text)
	}
	return Line{
		Baud:     baud,
		DataBits: int(t[0] - '0'),
		Parity:   serial.Parity(strings.IndexByte(parityLetters, t[1])),
		StopBits: int(t[2] - '0'),
	}, nil
}

// String returns a setting such as 8N1.
func (l Line) String() string {
	return fmt.Sprintf("%d%c%d", l.DataBits, parityLetters[l.Parity], l.StopBits)
}

// CharTime is how long one byte takes on the wire.
func (l Line) CharTime() time.Duration {
	bits := 1 + l.DataBits + l.StopBits
	if l.Parity != serial.NoParity {
		bits++
	}
	return time.Duration(bits) * time.Second / time.Duration(l.Baud)
}

// QuietTime is how long a silence must last to show that the device is not
// sending. USB adapters hold bytes back for up to 16 ms.
func (l Line) QuietTime() time.Duration { return 36*time.Millisecond + 4*l.CharTime() }

func (l Line) mode() *serial.Mode {
	mode := &serial.Mode{BaudRate: l.Baud, DataBits: l.DataBits, Parity: l.Parity}
	if l.StopBits == 2 {
		mode.StopBits = serial.TwoStopBits
	}
	return mode
}
