package rtu

import (
	"bytes"
	"encoding/binary"

	"github.com/limpet-mqtt/limpet/serialio/internal/crc"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
)

const (
	frameBytesMax  = 256
	crcBytes       = 2
	exceptionBytes = 3 + crcBytes
)

// request is a modbus.Request to one unit.
type request struct {
	modbus.Request
	unit byte
}

func (r request) frame() []byte   { return sealed(append([]byte{r.unit}, r.PDU...)) }
func (r request) replyBytes() int { return 1 + len(r.ReplyStart) + r.DataBytes + crcBytes }

// sealed appends the CRC, which alone in a frame goes low byte first.
func sealed(frame []byte) []byte {
	return binary.LittleEndian.AppendUint16(frame, uint16(crc.Modbus.Sum(frame)))
}

func startsWithFrame(input, start []byte, size int) bool {
	return len(input) >= size && bytes.HasPrefix(input, start) && crc.Modbus.Sum(input[:size]) == 0
}

// findReply looks for the reply to r anywhere in input, since noise and other
// units' late replies can come first. It returns -1 if there is none. err is an Exception.
func (r request) findReply(input []byte) (at int, data []byte, err error) {
	reply, refusal := append([]byte{r.unit}, r.ReplyStart...), []byte{r.unit, r.PDU[0] | modbus.ExceptionFlag}
	for at := range input {
		switch rest := input[at:]; {
		case startsWithFrame(rest, reply, r.replyBytes()):
			return at, rest[len(reply):][:r.DataBytes], nil
		case startsWithFrame(rest, refusal, exceptionBytes):
			return at, nil, modbus.Exception(rest[2])
		}
	}
	return -1, nil, nil
}

// startsWithReadReply reports whether input starts with any unit's answer to any read.
func startsWithReadReply(input []byte) bool {
	if len(input) < exceptionBytes {
		return false
	}
	table, size := modbus.Table(input[1]&^modbus.ExceptionFlag), exceptionBytes
	if input[1]&modbus.ExceptionFlag == 0 {
		size += int(input[2])
	}
	return table >= modbus.Coils && table <= modbus.InputRegisters && startsWithFrame(input, nil, size)
}
