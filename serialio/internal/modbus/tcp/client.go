// Package tcp carries Modbus over a network.
package tcp

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// A frame is a transaction id, two zeros, the length of the rest, a unit id, and
// then a function code with its data.
const (
	unitAt        = 6
	frameBytesMax = 260
)

// Client is a modbus.Transport that speaks Modbus TCP. The zero Client is ready for Attach.
type Client struct {
	wire wire.Wire
	// transaction tells a reply from that to any of the 65,535 requests before.
	transaction uint16
	input       []byte
	chunk       [frameBytesMax]byte
}

// Attach puts the Client on a connection.
func (c *Client) Attach(w wire.Wire) { c.wire = w }

// Expect implements modbus.Transport.
func (c *Client) Expect(byte, []modbus.Span) {}

// Exchange implements modbus.Transport.
func (c *Client) Exchange(ctx context.Context, unit byte, r modbus.Request) ([]byte, error) {
	if !r.IsRead() {
		// A write gets one try, which is not to be spent on a connection that has ended.
		if _, err := c.receive(ctx, 0); err != nil {
			return nil, modbus.NotSent{Err: err}
		}
	}
	if r.IsStale() {
		return nil, modbus.NotSent{Err: modbus.ErrTooLate}
	}
	c.transaction++
	c.input = c.input[:0]
	deadline := time.Now().Add(r.Timeout)
	if err := c.wire.Write(slices.Concat(c.header(len(r.PDU)), []byte{unit}, r.PDU), r.SendBy(deadline)); err != nil {
		return nil, modbus.WireError{Err: err}
	}
	for late := false; ; late = time.Now().After(deadline) {
		n, err := c.receive(ctx, time.Until(deadline))
		if err != nil {
			return nil, err
		}
		if data, found := c.find(unit, r.ReplyStart, r.DataBytes); found {
			return data, nil
		}
		if code, found := c.find(unit, []byte{r.PDU[0] | modbus.ExceptionFlag}, 1); found {
			return nil, modbus.Exception(code[0])
		}
		if n == 0 || late {
			return nil, c.noReply(r.Timeout)
		}
	}
}

func (c *Client) header(pduBytes int) []byte {
	header := binary.BigEndian.AppendUint16(make([]byte, 0, unitAt), c.transaction)
	return binary.BigEndian.AppendUint16(append(header, 0, 0), uint16(1+pduBytes))
}

// find looks for the awaited frame anywhere in the input. Its first bytes are all
// known, so no length that the device states is ever believed, and whatever came
// before it, late, cut short or made up, does no harm.
func (c *Client) find(unit byte, start []byte, dataBytes int) (data []byte, found bool) {
	_, rest, found := bytes.Cut(c.input, c.header(len(start)+dataBytes))
	if !found || len(rest) < 1+len(start)+dataBytes || !bytes.HasPrefix(rest[1:], start) {
		return nil, false
	}
	// 0 and 255 both mean the device itself, which may answer under its own id.
	return rest[1+len(start):][:dataBytes], rest[0] == unit || unit == 0 || unit == 255
}

func (c *Client) noReply(within time.Duration) error {
	if len(c.input) > 0 {
		return &modbus.NoReply{Instead: bytes.Clone(c.input), Check: "response_timeout, and whether a converter wants rtuovertcp:// or has a caching mode to turn off"}
	}
	return &modbus.NoReply{Within: within, Check: "unit_id and response_timeout, and whether a converter wants rtuovertcp://"}
}

// receive adds to input, of which it keeps enough for a reply.
func (c *Client) receive(ctx context.Context, wait time.Duration) (int, error) {
	n, err := c.wire.Read(ctx, c.chunk[:], wait)
	if err != nil {
		return 0, modbus.WireError{Err: err}
	}
	excess := max(0, len(c.input)-frameBytesMax)
	c.input = append(append(c.input[:0], c.input[excess:]...), c.chunk[:n]...)
	return n, nil
}
