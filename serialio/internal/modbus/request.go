// Package modbus is a Modbus master: requests, register maps, and a poller that
// shares one Transport among many units. Packages rtu and tcp are the transports.
package modbus

import (
	"encoding/binary"
	"fmt"
	"time"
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
	// ExceptionFlag is added to the function code in a refusal.
	ExceptionFlag = 0x80
)

// What one frame can carry.
const (
	ReadRegistersMax  = 125
	WriteRegistersMax = 123
	readBitsMax       = 2000
)

// Span is a run of addresses.
type Span struct {
	Table        Table
	Start, Count int
}

func (s Span) end() int { return s.Start + s.Count }

// DataBytes is the size of the values in the reply to a read of s.
func (s Span) DataBytes() int {
	if s.Table.HoldsBits() {
		return (s.Count + 7) / 8
	}
	return 2 * s.Count
}

func (s Span) String() string {
	if s.Count == 1 {
		return fmt.Sprintf("%s %d", s.Table, s.Start)
	}
	return fmt.Sprintf("%s %d-%d", s.Table, s.Start, s.end()-1)
}

// Request is a function code with its data, and what the reply must look like.
type Request struct {
	PDU []byte
	// ReplyStart is as much of the reply as can be foreseen; DataBytes follow it.
	ReplyStart []byte
	DataBytes  int
	// Timeout is how long the unit may think.
	Timeout time.Duration
	// NotAfter, if set, is when it is too late to send.
	NotAfter time.Time
}

// IsRead reports whether the request can be repeated without harm.
func (r Request) IsRead() bool { return r.DataBytes > 0 }

// IsStale reports whether it is too late to send the request.
func (r Request) IsStale() bool { return !r.NotAfter.IsZero() && time.Now().After(r.NotAfter) }

// SendBy returns when the request must have reached the unit, at the latest by deadline.
func (r Request) SendBy(deadline time.Time) time.Time {
	// It has begun, so it gets the time that its first packet needs.
	if late := r.NotAfter.Add(time.Second / 4); !r.NotAfter.IsZero() && late.Before(deadline) {
		return late
	}
	return deadline
}

// ReadRequest reads s.
func ReadRequest(s Span, timeout time.Duration) Request {
	return Request{
		PDU:        header(byte(s.Table), s.Start, s.Count),
		ReplyStart: []byte{byte(s.Table), byte(s.DataBytes())},
		DataBytes:  s.DataBytes(),
		Timeout:    timeout,
	}
}

// writeRequest writes data, which is whole registers, or for a coil one byte that is 0 or 1.
func writeRequest(s Span, data []byte, multiple bool) Request {
	var pdu []byte
	switch {
	case s.Table == Coils && multiple:
		pdu = append(header(writeCoils, s.Start, 1), 1, data[0])
	case s.Table == Coils:
		pdu = header(writeCoil, s.Start, 0xFF00*int(data[0]))
	case s.Count == 1 && !multiple:
		pdu = header(writeRegister, s.Start, int(binary.BigEndian.Uint16(data)))
	default:
		pdu = append(append(header(writeRegisters, s.Start, s.Count), byte(len(data))), data...)
	}
	return Request{PDU: pdu, ReplyStart: pdu[:5]}
}

func header(function byte, first, second int) []byte {
	return []byte{function, byte(first >> 8), byte(first), byte(second >> 8), byte(second)}
}
