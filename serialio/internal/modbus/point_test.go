package modbus

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
)

func unhex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func newPoint(t testing.TB, kind, order string, scale float64) Point {
	encoding, count, err := ParseType(kind)
	o, orderErr := ParseOrder(order)
	if err != nil || orderErr != nil {
		t.Fatal(err, orderErr)
	}
	if encoding == String {
		count = 2
	}
	return Point{Table: HoldingRegisters, Count: count, Encoding: encoding, Order: o, Scale: scale, Min: math.Inf(-1), Max: math.Inf(1)}
}

func TestFrames(t *testing.T) {
	for _, c := range []struct {
		request           request
		wire, reply, data string
	}{
		{readRequest(1, span{HoldingRegisters, 0, 2}), "01 03 00 00 00 02 C4 0B", "01 03 04 02 92 FF 9B 5A 3D", "0292ff9b"},
		{readRequest(1, span{InputRegisters, 0, 2}), "01 04 00 00 00 02 71 CB", "00 FF 01 04 04 43 66 80 00 6F DF 00", "43668000"},
		{readRequest(17, span{Coils, 19, 10}), "11 01 00 13 00 0A 4F 58", "11 01 02 CD 01 ED 6F", "cd01"},
		{writeRequest(1, span{HoldingRegisters, 1, 1}, []byte{0, 3}, false), "01 06 00 01 00 03 98 0B", "01 06 00 01 00 03 98 0B", ""},
		{writeRequest(1, span{HoldingRegisters, 1, 2}, []byte{0, 10, 1, 2}, false), "01 10 00 01 00 02 04 00 0A 01 02 92 30", "01 10 00 01 00 02 10 08", ""},
	} {
		if string(c.request.frame) != string(unhex(t, c.wire)) {
			t.Errorf("sent % X, want %s", c.request.frame, c.wire)
		}
		if at, data, err := c.request.findReply(unhex(t, c.reply)); at < 0 || err != nil || hex.EncodeToString(data) != c.data {
			t.Errorf("%s gave %x, %v", c.reply, data, err)
		}
	}
	r := readRequest(1, span{HoldingRegisters, 0x1000, 1})
	if _, _, err := r.findReply(unhex(t, "01 83 02 C0 F1")); !errors.Is(err, Exception(2)) || !strings.Contains(err.Error(), "illegal data address") {
		t.Errorf("got %v", err)
	}
	for _, other := range []string{"01 03 04 02 92 FF 9B 5A 3D", "01 83 02 C0 F0", "11 01 02 CD 01 ED 6F"} {
		if at, _, _ := r.findReply(unhex(t, other)); at >= 0 {
			t.Errorf("took %s for its reply", other)
		}
	}
}

func TestValuesBothWays(t *testing.T) {
	for _, c := range []struct {
		kind, order string
		scale       float64
		wire, value string
	}{
		{"uint16", "abcd", 0.1, "0292", "65.8"}, {"int16", "abcd", 1, "FF9B", "-101"}, {"uint16", "badc", 1, "9202", "658"},
		{"float32", "abcd", 1, "47F12000", "123456"}, {"float32", "cdab", 1, "200047F1", "123456"},
		{"float32", "badc", 1, "F1470020", "123456"}, {"float32", "dcba", 1, "0020F147", "123456"},
		{"float32", "abcd", 1, "3DCCCCCD", "0.1"}, {"float32", "abcd", 1000, "3DCCCCCD", "100"},
		{"int32", "cdab", 1, "FFFEFFFF", "-2"}, {"uint32", "abcd", 1, "FFFFFFFF", "4294967295"},
		{"uint64", "abcd", 1, "FFFFFFFFFFFFFFFE", "18446744073709551614"}, {"int64", "cdab", 1, "0001000000008000", "-9223372036854775807"},
		{"uint64", "abcd", 0.001, "FFFFFFFFFFFFFFFE", "18446744073709551.614"}, {"int64", "abcd", 10, "8000000000000001", "-92233720368547758070"},
		{"uint64", "abcd", 0.1, "001FFFFFFFFFFFFF", "900719925474099.1"},
		{"float64", "dcba", 1, "000000000000F83F", "1.5"},
		{"string", "abcd", 1, "61626300", "abc"}, {"string", "badc", 1, "62610063", "abc"},
	} {
		p := newPoint(t, c.kind, c.order, c.scale)
		if got := p.decode(p.span(), unhex(t, c.wire)).Text; got != c.value {
			t.Errorf("%+v: read %s", c, got)
		}
		if got, err := p.encode(c.value); fmt.Sprintf("%X", got) != c.wire {
			t.Errorf("%+v: wrote %X, %v", c, got, err)
		}
	}
	p := newPoint(t, "float32", "abcd", 1)
	if got := p.decode(p.span(), unhex(t, "7FC00000")).AppendJSON(nil); string(got) != "null" {
		t.Errorf("NaN gave %s", got)
	}
}

func TestWritesTakeAnyNotationOfAStep(t *testing.T) {
	p := newPoint(t, "int64", "abcd", 0.1)
	p.Offset = -40
	for text, want := range map[string]string{
		"0.30000000000000004": "0000000000000193", "+.3": "0000000000000193", "3e-1": "0000000000000193",
		"1e-999999999": "0000000000000190", "-40.": "0000000000000000", "900719925474059.3": "0020000000000001",
	} {
		if got, err := p.encode(text); fmt.Sprintf("%X", got) != want {
			t.Errorf("%s: wrote %X, %v", text, got, err)
		}
	}
}

func TestWritesThatDoNotFitAreRefused(t *testing.T) {
	for _, c := range []struct {
		kind       string
		scale      float64
		text, want string
	}{
		{"uint16", 1, "65536", "fit"}, {"uint16", 1, "-1", "fit"}, {"int16", 1, "32768", "fit"}, {"int16", 0.1, "-3276.9", "fit"},
		{"uint64", 1, "18446744073709551616", "fit"}, {"int64", 1, "1e19", "fit"}, {"float32", 1, "1e39", "fit"},
		{"uint16", 1, "1.5", "steps"}, {"uint16", 0.1, "21.55", "steps"},
		{"uint16", 1, "", "not a number"}, {"float32", 1, "nan", "not a number"}, {"uint16", 1, "21,5", "not a number"},
		{"string", 1, "abcde", "holds 4"}, {"bit", 1, "2", "takes true"},
	} {
		p := newPoint(t, c.kind, "abcd", c.scale)
		if data, err := p.encode(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %X, %v", c, data, err)
		}
	}
}

func TestRegisterNotation(t *testing.T) {
	for register, want := range map[int]string{
		40001: "holding 0", 400001: "holding 0", 30073: "input 72", 10001: "discrete 0", 465536: "holding 65535",
		1: "", 100: "", 4001: "", 40000: "", 20001: "", 465537: "", -40001: "",
	} {
		table, address, err := ParseRegister(register)
		if got := (span{table, address, 1}).String(); err == nil && got != want || err != nil && want != "" {
			t.Errorf("%d: got %s, %v", register, got, err)
		}
	}
}

func TestNeighboursAreReadTogether(t *testing.T) {
	u := Unit{MaxRegisters: 5}
	for _, s := range []span{{4, 0, 2}, {3, 4, 2}, {3, 0, 2}, {3, 2, 2}, {3, 2, 1}, {3, 7, 1}, {1, 0, 1}, {1, 1, 1}} {
		u.Points = append(u.Points, Point{Table: s.table, Address: s.start, Count: s.count})
	}
	u.Points = append(u.Points, Point{Table: HoldingRegisters, Address: 8, Count: 1, WriteOnly: true})
	for gap, want := range []string{
		"[coil 0-1 holding 0-3 holding 4-5 holding 7 input 0-1]",
		"[coil 0-1 holding 0-3 holding 4-7 input 0-1]",
	} {
		u.MaxGap = gap
		if got := fmt.Sprint(u.blocks()); got != want {
			t.Errorf("with max_gap %d: got %s, want %s", gap, got, want)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte("\x01\x03\x04\x02\x92\xff\x9b\x5a\x3d"), "21.5")
	f.Fuzz(func(t *testing.T, input []byte, value string) {
		for _, kind := range types {
			p := newPoint(t, kind.name, "cdab", 0.1)
			if at, data, err := readRequest(1, p.span()).findReply(input); at >= 0 && err == nil {
				p.decode(p.span(), data)
			}
			if data, err := p.encode(value); err == nil && p.Encoding != Bit && len(data) != 2*p.Count {
				t.Errorf("%s: %q became %X", kind.name, value, data)
			}
		}
	})
}
