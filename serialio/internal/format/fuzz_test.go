package format

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// fuzzFormat checks that any input gives valid JSON or a reject, in bounded
// memory, and the same however it is split into reads. sign wraps the input in
// a frame with a good checksum, which a fuzzer would seldom find.
func fuzzFormat(f *testing.F, name string, o Options, sign func(string) string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	o.MaxLength = 600
	f.Fuzz(func(t *testing.T, input string) {
		if sign != nil {
			input = sign(input) + input
		}
		d := newDecoder(t, name, o)
		got := play(d, pause+input, 4096)
		if len(d.frame) > o.MaxLength {
			t.Errorf("holds %d bytes", len(d.frame))
		}
		if split := play(newDecoder(t, name, o), pause+input, 1); !slices.Equal(got, split) {
			t.Errorf("whole: %q\nbyte by byte: %q", got, split)
		}
		for _, result := range got {
			if !d.format.Raw && !strings.HasPrefix(result, "! ") && (!json.Valid([]byte(result)) || !utf8.ValidString(result)) {
				t.Errorf("not JSON: %q", result)
			}
		}
	})
}

func FuzzLines(f *testing.F) {
	fuzzFormat(f, "lines", Options{}, nil, "a\r\n\x00\xff"+pause+"b\n"+reopen+"t 1\nt 2\n")
}

func FuzzJSON(f *testing.F) {
	fuzzFormat(f, "json", Options{}, nil, `{"a":[1,nan,{"b":"\u00e9"}],"c":-007.50e1,}`+"\n")
}

func FuzzCSV(f *testing.F) {
	fuzzFormat(f, "csv", Options{}, nil, "t,h\n°C,%\n1.5,\"a,\"\"b\"\n", "a;b\n1,5;1.200\n")
}

func FuzzKV(f *testing.F) {
	fuzzFormat(f, "kv", Options{}, nil, "t=1.5C h=\"a\" at=12:30\n", "Heat index: -  2 °C  a:1,234.5\n")
}

func FuzzRegex(f *testing.F) {
	fuzzFormat(f, "regex", Options{Pattern: `(?P<a>\d*)(?P<b>[^,]*),?(?P<c>.+)?`, DecimalComma: true}, nil, "12x,1.234,5 m/s\n")
}

func FuzzNMEA(f *testing.F) {
	sign := func(body string) string { return signNMEA("$" + body) }
	fuzzFormat(f, "nmea", Options{}, sign, gga[1:len(gga)-5], rmc[1:len(rmc)-5], "GPVTG,1,T,,M,2,N,,K", "GPGSV,1,02,")
}

func FuzzVEDirect(f *testing.F) {
	fuzzFormat(f, "vedirect", Options{}, signVE, "\r\nV\t12800\r\nFW\t01\r\nTTG\t---", ":A01\n"+veBlock)
}

func FuzzDSMR(f *testing.F) { fuzzFormat(f, "dsmr", Options{}, signP1, p1Body) }

func FuzzCOBS(f *testing.F) { fuzzFormat(f, "cobs", Options{}, nil, "\x03\x11\x22\x02\x33\x00") }

func FuzzSLIP(f *testing.F) { fuzzFormat(f, "slip", Options{}, nil, "\x01\xdb\xdc\xdb\xdd\xc0") }

func FuzzEncodeThenDecode(f *testing.F) {
	f.Add("\x00\xc0\xdb" + strings.Repeat("x", 254) + "\x00" + strings.Repeat("y", 254))
	f.Fuzz(func(t *testing.T, data string) {
		if data == "" || strings.Contains(data, "<") {
			return
		}
		for _, name := range []string{"cobs", "slip"} {
			wire := Lookup(name).Encode([]byte(data))
			if got := play(newDecoder(t, name, Options{MaxLength: len(wire)}), pause+string(wire), 7); !slices.Equal(got, []string{data}) {
				t.Errorf("%s: %q came back as %q", name, data, got)
			}
		}
	})
}

func FuzzGuess(f *testing.F) {
	f.Add([]byte("t,h\n1,2\n1,2\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if g := (Capture{Data: data}).Guess(); g != nil && g.Readings == 0 {
			t.Errorf("guessed %s without a reading", g.Format.Name)
		}
	})
}
