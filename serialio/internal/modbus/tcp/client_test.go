package tcp

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
)

// script is a connection on which each request brings the next answer, in pieces.
type script struct {
	answers  []func(reply []byte) [][]byte
	pending  [][]byte
	requests int
	closed   bool
}

// hangUp stands for the end of the connection.
var hangUp []byte

// Write answers a read with its address in every register.
func (s *script) Write(request []byte, _ time.Time) error {
	reply := request
	if request[7] == byte(modbus.HoldingRegisters) {
		reply = append(binary.BigEndian.AppendUint16(slices.Clone(request[:4]), 5), request[6], request[7], 2, request[8], request[9])
	}
	s.pending = append(s.pending, s.answers[s.requests](reply)...)
	s.requests++
	return nil
}

func (s *script) Read(_ context.Context, buf []byte, _ time.Duration) (int, error) {
	if s.closed = s.closed || len(s.pending) > 0 && s.pending[0] == nil; s.closed {
		return 0, io.EOF
	}
	if len(s.pending) == 0 {
		return 0, nil
	}
	n := copy(buf, s.pending[0])
	if s.pending[0] = s.pending[0][n:]; len(s.pending[0]) == 0 {
		s.pending = s.pending[1:]
	}
	return n, nil
}

type answer = func(reply []byte) [][]byte

func whole(reply []byte) [][]byte { return [][]byte{reply} }
func none([]byte) [][]byte        { return nil }

func changed(at int, to byte) answer {
	return func(reply []byte) [][]byte {
		reply[at] = to
		return whole(reply)
	}
}

func clientOn(answers ...answer) (*Client, *script) {
	c, s := &Client{}, &script{answers: answers}
	c.Attach(s)
	return c, s
}

func read(t testing.TB, transport modbus.Transport, unit byte, address int) error {
	t.Helper()
	span := modbus.Span{Table: modbus.HoldingRegisters, Start: address, Count: 1}
	data, err := transport.Exchange(t.Context(), unit, modbus.ReadRequest(span, time.Hour))
	if err == nil && int(binary.BigEndian.Uint16(data)) != address {
		t.Errorf("register %d was read as % X", address, data)
	}
	return err
}

func TestAReplyIsFoundHoweverItComes(t *testing.T) {
	var late []byte
	for name, second := range map[string]answer{
		"split":                   func(r []byte) [][]byte { return slices.Collect(slices.Chunk(r, 1)) },
		"joined to a late one":    func(r []byte) [][]byte { return whole(slices.Concat(late, r, late)) },
		"after half a late one":   func(r []byte) [][]byte { return [][]byte{late[:8], r} },
		"after a hostile length":  func(r []byte) [][]byte { return [][]byte{{r[0], r[1], 0, 0, 0xFF, 0xFF, 1, 3}, r} },
		"after a lot of rubbish":  func(r []byte) [][]byte { return whole(append(make([]byte, 5000), r...)) },
		"after a late one's data": func(r []byte) [][]byte { return [][]byte{late, r} },
	} {
		c, _ := clientOn(func(r []byte) [][]byte { late = r; return nil }, second)
		if silence, missed := errors.AsType[*modbus.NoReply](read(t, c, 1, 100)); !missed || len(silence.Instead) > 0 {
			t.Errorf("%s: the silence gave %v", name, silence)
		}
		if err := read(t, c, 1, 200); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAWrongReplyIsNoValue(t *testing.T) {
	for name, first := range map[string]answer{
		"transaction": changed(1, 99), "protocol": changed(3, 1), "length": changed(5, 7), "unit": changed(6, 2),
		"function": changed(7, 4), "count": changed(8, 4), "cut": func(r []byte) [][]byte { return whole(r[:len(r)-1]) },
	} {
		c, _ := clientOn(first, whole)
		if damage, missed := errors.AsType[*modbus.NoReply](read(t, c, 1, 100)); !missed || len(damage.Instead) == 0 {
			t.Errorf("%s: got %v", name, damage)
		}
		if err := read(t, c, 1, 200); err != nil {
			t.Errorf("%s: then %v", name, err)
		}
	}
	c, _ := clientOn(changed(6, 1), func(r []byte) [][]byte { return whole([]byte{r[0], r[1], 0, 0, 0, 3, 1, 0x83, 2}) })
	if err := errors.Join(read(t, c, 255, 1), read(t, c, 1, 1)); err == nil || err.Error() != modbus.Exception(2).Error() {
		t.Errorf("got %v", err)
	}
}

func redialerOn(answers ...answer) (d *Redialer, s *script, dials *int) {
	c, s := clientOn(answers...)
	dials = new(int)
	d = NewRedialer(c, func(context.Context) error {
		s.pending, s.closed = nil, false
		*dials++
		return nil
	})
	d.Expect(1, nil)
	return d, s, dials
}

func TestAConnectionThatWorkedIsRenewedUnseen(t *testing.T) {
	write := modbus.Request{PDU: []byte{6, 0, 1, 0, 3}, ReplyStart: []byte{6, 0, 1, 0, 3}, Timeout: time.Hour}
	thenClose, closes := func(r []byte) [][]byte { return [][]byte{r, hangUp} }, func([]byte) [][]byte { return whole(hangUp) }
	d, s, dials := redialerOn(thenClose, none, thenClose, whole, closes)
	err := errors.Join(read(t, d, 1, 1), read(t, d, 1, 2))
	if _, failure := d.Exchange(t.Context(), 1, write); err != nil || failure != nil || *dials != 2 {
		t.Errorf("got %v and %v after %d dials", err, failure, *dials)
	}
	if _, err := d.Exchange(t.Context(), 1, write); !modbus.IsWireError(err) || s.requests != 5 {
		t.Errorf("a write that may have arrived gave %v, in %d requests", err, s.requests)
	}
	if d, _, dials = redialerOn(closes); !modbus.IsWireError(read(t, d, 1, 1)) || *dials != 0 {
		t.Errorf("a fresh connection that fails was dialled %d times", *dials)
	}
}

func TestOnlyAConnectionOnWhichAllAreSilentIsRenewed(t *testing.T) {
	d, _, dials := redialerOn(none, none, none, whole, none, none, whole)
	d.Expect(2, nil)
	for i, unit := range []byte{2, 2, 2, 1, 1, 2, 1} {
		if _ = read(t, d, unit, 1); *dials != i/6 {
			t.Fatalf("%d dials at request %d", *dials, i)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte("\x00\x01\x00\x00\x00\x05\x01\x03\x02\x00\x07"), uint8(3))
	f.Fuzz(func(t *testing.T, input []byte, piece uint8) {
		c, _ := clientOn(func([]byte) [][]byte { return slices.Collect(slices.Chunk(input, int(piece)+1)) })
		data, err := c.Exchange(t.Context(), 1, modbus.ReadRequest(modbus.Span{Table: modbus.HoldingRegisters, Count: 1}, time.Hour))
		if err == nil && len(data) != 2 || len(c.input) > 2*frameBytesMax {
			t.Errorf("got % X, and holds %d bytes", data, len(c.input))
		}
	})
}
