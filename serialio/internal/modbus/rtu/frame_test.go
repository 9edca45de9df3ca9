package rtu

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
)

func unhex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func read(unit byte, table modbus.Table, start, count int) request {
	return request{modbus.ReadRequest(modbus.Span{Table: table, Start: start, Count: count}, timeout), unit}
}

func TestFrames(t *testing.T) {
	write := modbus.Request{PDU: unhex(t, "10 0001 0002 04 000A0102"), ReplyStart: unhex(t, "10 0001 0002")}
	for _, c := range []struct {
		request           request
		wire, reply, data string
	}{
		{read(1, modbus.HoldingRegisters, 0, 2), "01 03 00 00 00 02 C4 0B", "01 03 04 02 92 FF 9B 5A 3D", "0292ff9b"},
		{read(1, modbus.InputRegisters, 0, 2), "01 04 00 00 00 02 71 CB", "00 FF 01 04 04 43 66 80 00 6F DF 00", "43668000"},
		{read(17, modbus.Coils, 19, 10), "11 01 00 13 00 0A 4F 58", "11 01 02 CD 01 ED 6F", "cd01"},
		{request{write, 1}, "01 10 00 01 00 02 04 00 0A 01 02 92 30", "01 10 00 01 00 02 10 08", ""},
	} {
		if string(c.request.frame()) != string(unhex(t, c.wire)) {
			t.Errorf("sent % X, want %s", c.request.frame(), c.wire)
		}
		if at, data, err := c.request.findReply(unhex(t, c.reply)); at < 0 || err != nil || hex.EncodeToString(data) != c.data {
			t.Errorf("%s gave %x, %v", c.reply, data, err)
		}
	}
	r := read(1, modbus.HoldingRegisters, 0x1000, 1)
	if _, _, err := r.findReply(unhex(t, "01 83 02 C0 F1")); !errors.Is(err, modbus.Exception(2)) || !strings.Contains(err.Error(), "illegal data address") {
		t.Errorf("got %v", err)
	}
	for _, other := range []string{"01 03 04 02 92 FF 9B 5A 3D", "01 83 02 C0 F0", "11 01 02 CD 01 ED 6F"} {
		if at, _, _ := r.findReply(unhex(t, other)); at >= 0 {
			t.Errorf("took %s for its reply", other)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte("\x01\x03\x04\x02\x92\xff\x9b\x5a\x3d"))
	f.Fuzz(func(t *testing.T, input []byte) {
		new(Bus).noteStrays(input)
		if at, data, err := read(1, modbus.HoldingRegisters, 0, 2).findReply(input); at >= 0 && err == nil && len(data) != 4 {
			t.Errorf("% X gave % X", input, data)
		}
	})
}
