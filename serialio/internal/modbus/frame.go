// Package modbus is a Modbus RTU master: frames, register maps, and a poller
// that shares one line among many units.
package modbus

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/crc"
)

// Table is one of a unit's four address spaces. Its value is the function code
// that reads it.
type Table byte

// The tables.
const (
	Coils Table = iota + 1
	DiscreteInputs
	HoldingRegisters
	InputRegisters
)

var tableNames = [...]string{"", "coil", "discrete", "holding", "input"}

func (t Table) String() string { return tableNames[t] }

// HoldsBits reports whether each address is one bit rather than 16.
func (t Table) HoldsBits() bool { return t <= DiscreteInputs }

// Writable reports whether the protocol can write to the table.
func (t Table) Writable() bool { return t == Coils || t == HoldingRegisters }

const (
	writeCoil      = 0x05
	writeRegister  = 0x06
	writeCoils     = 0x0F
	writeRegisters = 0x10
	exceptionFlag  = 0x80

	frameBytesMax  = 256
	crcBytes       = 2
	exceptionBytes = 3 + crcBytes
)

// What one frame can carry.
const (
	ReadRegistersMax  = 125
	WriteRegistersMax = 123
	readBitsMax       = 2000
)

// Exception is a unit's refusal of a request.
type Exception byte

// A gateway sends these for a unit behind it that is not there.
const (
	gatewayPathUnavailable Exception = 0x0A
	gatewayTargetSilent    Exception = 0x0B
)

var exceptionNames = [...]string{
	1: "illegal function", 2: "illegal data address", 3: "illegal data value", 4: "device failure",
	5: "acknowledged, but not done yet", 6: "device busy", 7: "negative acknowledge", 8: "memory parity error",
	gatewayPathUnavailable: "gateway path unavailable", gatewayTargetSilent: "gateway target did not respond",
}

func (e Exception) Error() string {
	if int(e) < len(exceptionNames) && exceptionNames[e] != "" {
		return fmt.Sprintf("exception %d (%s)", byte(e), exceptionNames[e])
	}
	return fmt.Sprintf("exception %d", byte(e))
}

// request is a frame to send, and what its reply must look like.
type request struct {
	frame []byte
	// replyStart is as much of the reply as can be foreseen; dataBytes follow it.
	replyStart []byte
	dataBytes  int
	// notAfter, if set, is when it is too late to send.
	notAfter time.Time
}

func (r request) isRead() bool    { return r.dataBytes > 0 }
func (r request) replyBytes() int { return len(r.replyStart) + r.dataBytes + crcBytes }

func readRequest(unit byte, s span) request {
	return request{
		frame:      sealed(header(unit, byte(s.table), s.start, s.count)),
		replyStart: []byte{unit, byte(s.table), byte(s.dataBytes())},
		dataBytes:  s.dataBytes(),
	}
}

// writeRequest writes data, which is whole registers, or for a coil one byte that is 0 or 1.
func writeRequest(unit byte, s span, data []byte, multiple bool) request {
	var frame []byte
	switch {
	case s.table == Coils && multiple:
		frame = append(header(unit, writeCoils, s.start, 1), 1, data[0])
	case s.table == Coils:
		frame = header(unit, writeCoil, s.start, 0xFF00*int(data[0]))
	case s.count == 1 && !multiple:
		frame = header(unit, writeRegister, s.start, int(binary.BigEndian.Uint16(data)))
	default:
		frame = append(append(header(unit, writeRegisters, s.start, s.count), byte(len(data))), data...)
	}
	return request{frame: sealed(frame), replyStart: frame[:6]}
}

func header(unit, function byte, first, second int) []byte {
	return []byte{unit, function, byte(first >> 8), byte(first), byte(second >> 8), byte(second)}
}

// sealed appends the CRC, which alone in a frame goes low byte first.
func sealed(frame []byte) []byte {
	return binary.LittleEndian.AppendUint16(frame, crc.Sum16(0xFFFF, frame))
}

func startsWithFrame(input, start []byte, size int) bool {
	return len(input) >= size && bytes.HasPrefix(input, start) && crc.Sum16(0xFFFF, input[:size]) == 0
}

// findReply looks for the reply to r anywhere in input, since noise and other
// units' late replies can come first. It returns -1 if there is none. err is an Exception.
func (r request) findReply(input []byte) (at int, data []byte, err error) {
	refusal := []byte{r.frame[0], r.frame[1] | exceptionFlag}
	for at := range input {
		switch rest := input[at:]; {
		case startsWithFrame(rest, r.replyStart, r.replyBytes()):
			return at, rest[len(r.replyStart):][:r.dataBytes], nil
		case startsWithFrame(rest, refusal, exceptionBytes):
			return at, nil, Exception(rest[2])
		}
	}
	return -1, nil, nil
}

// startsWithReadReply reports whether input starts with any unit's answer to any read.
func startsWithReadReply(input []byte) bool {
	if len(input) < exceptionBytes {
		return false
	}
	table, size := Table(input[1]&^exceptionFlag), exceptionBytes
	if input[1]&exceptionFlag == 0 {
		size += int(input[2])
	}
	return table >= Coils && table <= InputRegisters && startsWithFrame(input, nil, size)
}
