package format

import (
	"errors"
	"testing"
)

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		"23.50": "23.5", "-0.00": "0", "+007": "7", ".5": "0.5", "5.": "5", "1.5e3": "1500", "2E-3": "0.002",
		"18446744073709551615": "18446744073709551615", "\u22124.5": "-4.5", "-  12.5 kg": "-12.5",
		"23.5C": "23.5", "23.5 °C": "23.5", "23.5\xb0C": "23.5", "41%": "41", "1013 hPa": "1013", "12 µg/m³": "12",
		"3.3mV": "3.3", "5 m/s": "5", "9.8m/s2": "9.8", "1,234.5": "1234.5", "1.234,5": "1234.5",
		"nan": "null", "-inf": "null", "ovf": "null", "NaN °C": "null", "nan%": "null", "?": "null", "---": "null", "1e999": "null",
		"TRUE": "true", "false": "false",
		"12AB": `"12AB"`, "28E5": `"28E5"`, "1.5k": `"1.5k"`, "3 May": `"3 May"`, "0x1F": `"0x1F"`, "1_000": `"1_000"`,
		"10.0.0.1": `"10.0.0.1"`, "23.524.1": `"23.524.1"`, "2026-03-15": `"2026-03-15"`, "12:30": `"12:30"`,
		"1 013": `"1 013"`, "info": `"info"`, "4.25-": "-4.25",
	} {
		expect(t, "regex", Options{Pattern: "=(?P<v>.*)"}, pause+"="+text+"\n", `{"v":`+want+"}")
	}
}

func TestCommasAreNeverGuessed(t *testing.T) {
	point, comma := Options{}, Options{DecimalComma: true}
	expect(t, "kv", point, pause+"t=23,5 h=41\np=1,234\nn=1,234,567\n", "! decimal_comma", "! decimal_comma", "! thousands")
	expect(t, "kv", comma, pause+"t=23,5 h=41,p=1,234\np=1.234\np=1.5\n", `{"t":23.5,"h":41,"p":1.234}`, "! thousands", `{"p":1.5}`)
	expect(t, "csv", point, pause+"a;b\n1,234;1\n998,5;1\n1.200;1\n1,234;1\n", "! decimal_comma", `{"a":998.5,"b":1}`, "! thousands", `{"a":1.234,"b":1}`)
	expect(t, "csv", Options{DecimalComma: true, Columns: []string{"t"}}, pause+"23,5\n", `{"t":23.5}`)
}

func TestADecimalCommaDoesNotBecomeTheSeparator(t *testing.T) {
	const row = `{"t":23.5,"h":41}`
	expect(t, "csv", Options{}, pause+"t;h\n23,5;41\n23,5\n23,5;41\n"+reopen+pause+"23.5,41\n", row, "! 1 values for 2", row, row)
}

func TestAReloadKeepsTheDecimalMark(t *testing.T) {
	old, next := newDecoder(t, "csv", Options{}), newDecoder(t, "csv", Options{})
	got := play(old, pause+"p;h\n998,5;41\n", 1)
	next.TakeOver(old, &got)
	if got = play(next, "1.200;41\n998,5\n", 1); !got.matches([]string{"! thousands", "! 1 values for 2"}) {
		t.Errorf("got %q", got)
	}
}

func TestKV(t *testing.T) {
	for line, want := range map[string]string{
		"t=23.5 h=41":      `{"t":23.5,"h":41}`,
		"temp:23.5,hum:41": `{"temp":23.5,"hum":41}`,
		"Humidity: 41.00%  Temperature: 23.50°C":          `{"Humidity":41,"Temperature":23.5}`,
		"Humidity: 41.00 %\tTemperature: 23.50 *C":        `{"Humidity":41,"Temperature":23.5}`,
		"Temperature: 23.5 C Heat index: 24 C":            `{"Temperature":23.5,"Heat index":24}`,
		"Approx. Altitude = 35.2 m":                       `{"Approx. Altitude":35.2}`,
		"t = 1 m = 2; v=3|w=4&x=5;":                       `{"t":1,"m":2,"v":3,"w":4,"x":5}`,
		"t=nan h=ovf p= q=1":                              `{"t":null,"h":null,"p":null,"q":1}`,
		`name="a b=c, ""d""" n=1`:                         `{"name":"a b=c, \"d\"","n":1}`,
		"at=12:30:05 mac=AA:BB:CC:DD:EE:FF to=http://h/p": `{"at":"12:30:05","mac":"AA:BB:CC:DD:EE:FF","to":"http://h/p"}`,
		"mac: AA:BB:CC:DD:EE:FF rssi: -70 dBm":            `{"mac":"AA:BB:CC:DD:EE:FF","rssi":-70}`,
		">t:1":                                            `{"t":1}`,
		"door=open":                                       `{"door":"open"}`,
		"\x1b[0;32mt=1\x1b[0m":                            `{"t":1}`,
		"\ufefft=1":                                       `{"t":1}`,
		"t=1 h=4t=2 h=41":                                 "! twice",
		"Error: no sensor found":                          "! a message",
		"Starting up":                                     "! no key",
		"12:30:05":                                        "! no key",
		"t=2\x003":                                        "! not text",
		"t=2\xb33":                                        "! not text",
		"load:0x3fff0030,len:1184":                        "! boot loader",
		"configsip: 0, SPIWP:0xee":                        "! boot loader",
		"mode:DIO, clock div:1":                           "! boot loader",
	} {
		expect(t, "kv", Options{}, pause+line+"\r\n", want)
	}
	expect(t, "kv", Options{TextFields: []string{"id", "Error"}}, pause+"id=007 n=007\nError: no sensor\n", `{"id":"007","n":7}`, `{"Error":"no sensor"}`)
}

func TestCSVWithColumns(t *testing.T) {
	const row = `{"t":23.5,"h":41}`
	o := Options{Columns: []string{"t", "h"}}
	for _, line := range []string{"23.5,41", " 23.5 , 41 ", "23.5;41", "23,5;41;", "23.5\t41", "23.5,\t41", "23.5|41", `"23,5","41"`, "23.5C,41%"} {
		expect(t, "csv", o, pause+line+"\n", row)
	}
	expect(t, "csv", o, pause+"t,h\nTemp,Hum\n23.5\n1,2,3\n,\nnan,\n\"1,2\n",
		"! no number", "! 1 values for 2", "! 3 values for 2", `{"t":null,"h":null}`, "! quote")
	expect(t, "csv", Options{Columns: []string{"t", "", "h"}, Separator: " "}, pause+"  23.5   x 41\n", row)
	expect(t, "csv", Options{Columns: []string{"a", "b"}, TextFields: []string{"a", "b"}}, pause+"door,open\n", `{"a":"door","b":"open"}`)
}

func TestCSVHeader(t *testing.T) {
	const row, message = `{"t":1,"h":2}`, "! no number"
	for script, want := range map[string][]string{
		"1,2\n":                                     {"! set columns"},
		"\ufeff# t, h\n1,2\n":                       {row},
		"Weather station\nt,h\n1,2\n":               {row},
		"t,h\nReady\n1,2\n":                         {message, row},
		"t,h\nPlease wait, starting\n1,2\n":         {message, row},
		"t,h\n°C,%\n1,2\nt,h\n1,2\n":                {row, row},
		"id,t\n-,°C\n1,2\n":                         {`{"id":1,"t":2}`},
		"t,h\n1,2\nfailed,retrying\n1,2\n":          {row, message, row},
		"t,h\n1,2\nh,t\n2,1\n":                      {row, `{"h":2,"t":1}`},
		"t,h\n1,2\na,b,c\n1,2,3\n":                  {row, `{"a":1,"b":2,"c":3}`},
		"t,h\n1,2\n" + reopen + pause + "1,2\n":     {row, row},
		"t,h\n1,2\n" + reopen + "left,right\n1,2\n": {row, `{"left":1,"right":2}`},
		"t,h\n1,2\n" + reopen + ",open\n1,2\n":      {row, message, row},
		"t,note\n1,a\tb\n":                          {`{"t":1,"note":"a\u0009b"}`},
	} {
		expect(t, "csv", Options{}, pause+script, want...)
	}
}

func TestJSON(t *testing.T) {
	for line, want := range map[string]string{
		`{"z":1.50,"a":{"b":[1,"x",null,true]},"s":"\u00e9\"\n"}`: `{"z":1.5,"a":{"b":[1,"x",null,true]},"s":"é\"\u000a"}`,
		`{ "t" : nan, "h": -inf, "p":ovf, "n":007, "s":"nan", }`:  `{"t":null,"h":null,"p":null,"n":7,"s":"nan"}`,
		`{"n":9007199254740993,"e":28E5}`:                         `{"n":9007199254740993,"e":2800000}`,
		`{"t":23,5}`:                                              "! a name",
		`{"t":23.5`:                                               "! a value",
		`{"t":}`:                                                  "! a value",
		`{"t":1}{"t":2}`:                                          "! end of the line",
		`{"t":1,"t":2}`:                                           "! twice",
		`{"t":"\x"}`:                                              "! escapes",
		`[1,2]`:                                                   "! not a JSON object",
		`{"a":[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]}`: "! deep",
	} {
		expect(t, "json", Options{}, pause+line+"\n", want)
	}
}

func TestRegex(t *testing.T) {
	expect(t, "regex", Options{Pattern: `^(?P<state>ST|US),GS,(?P<weight>.+)$`}, pause+"ST,GS,+  12.50kg\nhello\n",
		`{"state":"ST","weight":12.5}`, "! does not match")
	expect(t, "regex", Options{Pattern: `T(?P<t>\S+)|H(?P<h>\S+)`}, pause+"T1\nH2\n", `{"t":1}`, `{"h":2}`)
	expect(t, "regex", Options{Pattern: `(?P<t>\d+) C`}, pause+"23.5 C\n-4 C\n4 C\n", "! longer number", "! longer number", `{"t":4}`)
	expect(t, "regex", Options{Pattern: `T=(?P<t>\d+)`}, pause+"T=23.5\nT=23, ok\n", "! longer number", `{"t":23}`)
	expect(t, "regex", Options{Pattern: `.*(?P<t>\d+ C)`}, pause+"23 C\n3 C\n", "! longer number", `{"t":3}`)
	expect(t, "regex", Options{Pattern: `T=(?P<t>\d+).*`}, pause+"T=23.5\n", "! longer number")
	expect(t, "regex", Options{Pattern: `(?P<a>\d+)\.(?P<b>\d+)-(?P<c>\d+)`}, pause+"1.2-3\n", `{"a":1,"b":2,"c":3}`)
	expect(t, "regex", Options{Pattern: `(?P<h>\d\d)(?P<m>\d\d)`}, pause+"1230\n", `{"h":12,"m":30}`)
}

func TestRegexLosesNoSignExponentOrDecimalComma(t *testing.T) {
	const cut = "! longer number"
	for _, c := range []struct{ pattern, line, want string }{
		{`T\D*(?P<v>[\d.]+)`, "T=-5.5", cut},
		{`GS,.*?(?P<v>[\d.]+)kg`, "ST,GS,-  12.5kg", cut},
		{`(?P<v>[\d.]+)`, "\u22124.5", cut},
		{`node-(?P<v>\d+)`, "node-7", `{"v":7}`},
		{`T - (?P<v>[\d.]+)`, "T - 5.5", `{"v":5.5}`},
		{`(?P<sign>.) *(?P<v>\d+)`, "- 5", `{"sign":null,"v":5}`},
		{`T=(?P<v>[\d.]+)`, "T=1.5e-3", cut},
		{`(?P<v>[\d.]+) V`, "1.5e+3 V", cut},
		{`T=(?P<v>[\d.]+)`, "T=1.5eV", `{"v":1.5}`},
		{`T=(?P<v>[\d.]+)`, "T=23,5", cut},
		{`(?P<v>[\d.]+) kg`, "1,234.5 kg", cut},
		{`T=(?P<v>[\d.]+)`, "T=23.5,41", `{"v":23.5}`},
		{`T=(?P<v>\d+),`, "T=23,41", `{"v":23}`},
	} {
		expect(t, "regex", Options{Pattern: c.pattern}, pause+c.line+"\n", c.want)
	}
}

func TestBadOptionsNameTheirKey(t *testing.T) {
	for _, c := range []struct {
		format  string
		options Options
		key     string
	}{
		{"regex", Options{Pattern: "("}, "pattern"},
		{"regex", Options{Pattern: "(a)"}, "pattern"},
		{"csv", Options{Separator: `\t`}, "separator"},
		{"csv", Options{Separator: ",", DecimalComma: true}, "separator"},
		{"csv", Options{Columns: []string{"a", "a"}}, "columns"},
		{"nmea", Options{Sentences: []string{"GPGGA"}}, "sentences"},
		{"nmea", Options{Sentences: []string{""}}, "sentences"},
	} {
		_, err := Lookup(c.format).NewDecoder(c.options)
		if problem, is := errors.AsType[*OptionError](err); !is || problem.Key != c.key {
			t.Errorf("%s with %+v: got %v, want a problem with %s", c.format, c.options, err, c.key)
		}
	}
}
