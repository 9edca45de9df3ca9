package modbus

import (
	"encoding/hex"
	"encoding/json"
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

func TestWriteRequests(t *testing.T) {
	for want, r := range map[string]Request{
		"06 0001 0003":             writeRequest(Span{HoldingRegisters, 1, 1}, []byte{0, 3}, false),
		"10 0001 0001 02 0003":     writeRequest(Span{HoldingRegisters, 1, 1}, []byte{0, 3}, true),
		"10 0001 0002 04 000A0102": writeRequest(Span{HoldingRegisters, 1, 2}, []byte{0, 10, 1, 2}, false),
		"05 0007 FF00":             writeRequest(Span{Coils, 7, 1}, []byte{1}, false),
		"0F 0007 0001 01 01":       writeRequest(Span{Coils, 7, 1}, []byte{1}, true),
	} {
		if pdu := unhex(t, want); string(r.PDU) != string(pdu) || string(r.ReplyStart) != string(pdu[:5]) || r.IsRead() {
			t.Errorf("got % X, want %s", r.PDU, want)
		}
	}
}

func TestNoValueIsTestedBeforeScaling(t *testing.T) {
	for _, c := range []struct {
		kind       string
		invalid    float64
		wire, want string
	}{
		{"int16", -32768, "8000", "null"}, {"int16", 0x8000, "8000", "null"}, {"int16", -32768, "8001", "-3276.7"},
		{"uint16", -1, "FFFF", "null"}, {"uint64", 0xFFFFFFFFFFFFFFFF, "FFFFFFFFFFFFFFFF", "null"}, {"uint32", 0, "00000000", "null"},
		{"float32", -999.9, "C479F99A", "null"}, {"int16", 10, "0064", "10"},
	} {
		p := newPoint(t, c.kind, "abcd", 0.1)
		p.Invalid = []float64{c.invalid}
		if got := p.decode(p.Extent(), unhex(t, c.wire)).AppendJSON(nil); string(got) != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestWhichNumbersAreMeantUnscaled(t *testing.T) {
	for _, c := range []struct {
		kind     string
		scale, n float64
		want     bool
	}{
		{"int16", 0.1, -32768, true}, {"int16", 2, -32768, true}, {"int16", 0.1, 0x8000, true}, {"uint16", 10, 9999, true}, {"uint16", 0.1, 9999, true},
		{"int16", 0.1, 85, false}, {"int16", 0.1, -127, false}, {"int16", 0.1, -3276.8, false}, {"float32", 0.1, -9999, false},
	} {
		if p := newPoint(t, c.kind, "abcd", c.scale); p.MeansUnscaled(c.n) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestAScaleIsReadWithItsValue(t *testing.T) {
	p := newPoint(t, "int16", "abcd", 0.001)
	p.Address, p.ScaleAddress = 10, new(13)
	for exponent, want := range map[string]string{"FFFE": "0.12345", "0000": "12.345", "0003": "12345", "8000": "null", "0100": "null"} {
		if got := p.decode(p.Extent(), unhex(t, "3039 0000 0000"+exponent)).AppendJSON(nil); string(got) != want {
			t.Errorf("at the scale %s: got %s, want %s", exponent, got, want)
		}
	}
	u := Unit{MaxRegisters: 4}
	if got := fmt.Sprint(u.blocks([]Point{{Table: HoldingRegisters, Address: 8, Count: 2}, p})); got != "[holding 8-9 holding 10-13]" {
		t.Errorf("read as %s", got)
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
		if got := p.decode(p.Extent(), unhex(t, c.wire)).Text; got != c.value {
			t.Errorf("%+v: read %s", c, got)
		}
		if got, err := p.encode(c.value); fmt.Sprintf("%X", got) != c.wire {
			t.Errorf("%+v: wrote %X, %v", c, got, err)
		}
	}
	p := newPoint(t, "float32", "abcd", 1)
	if got := p.decode(p.Extent(), unhex(t, "7FC00000")).AppendJSON(nil); string(got) != "null" {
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
		if got := (Span{table, address, 1}).String(); err == nil && got != want || err != nil && want != "" {
			t.Errorf("%d: got %s, %v", register, got, err)
		}
	}
}

func TestNeighboursAreReadTogether(t *testing.T) {
	u := Unit{MaxRegisters: 5}
	for _, s := range []Span{{4, 0, 2}, {3, 4, 2}, {3, 0, 2}, {3, 2, 2}, {3, 2, 1}, {3, 7, 1}, {1, 0, 1}, {1, 1, 1}} {
		u.Points = append(u.Points, Point{Table: s.Table, Address: s.Start, Count: s.Count})
	}
	u.Points = append(u.Points, Point{Table: HoldingRegisters, Address: 8, Count: 1, WriteOnly: true})
	for gap, want := range []string{
		"[coil 0-1 holding 0-3 holding 4-5 holding 7 input 0-1]",
		"[coil 0-1 holding 0-3 holding 4-7 input 0-1]",
	} {
		u.MaxGap = gap
		if got := fmt.Sprint(u.blocks(u.Points)); got != want {
			t.Errorf("with max_gap %d: got %s, want %s", gap, got, want)
		}
	}
}

func FuzzPoint(f *testing.F) {
	f.Add([]byte("\x01\x03\x04\x02\x92\xff\x9b\xff\xff\xfe"), "21.5")
	f.Fuzz(func(t *testing.T, input []byte, value string) {
		for _, kind := range types {
			p := newPoint(t, kind.name, "cdab", 0.1)
			if p.ScaleAddress = new(4); len(input) >= 10 && !json.Valid(p.decode(p.Extent(), input).AppendJSON(nil)) {
				t.Errorf("%s: % X is no JSON", kind.name, input)
			}
			if data, err := p.encode(value); err == nil && p.Encoding != Bit && len(data) != 2*p.Count {
				t.Errorf("%s: %q became %X", kind.name, value, data)
			}
		}
	})
}
