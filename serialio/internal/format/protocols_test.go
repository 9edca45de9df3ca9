package format

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/serialio/internal/crc"
)

const (
	gga     = "$GNGGA,101530.00,5130.4500,N,00007.6500,W,1,09,0.9,35.2,M,45.8,M,,*59\r\n"
	rmc     = "$GNRMC,101530.00,A,5130.4500,N,00007.6500,W,10.0,84.4,150326,,,A*5C\r\n"
	veBlock = "\r\nV\t12800\r\nI\t-350\r\nChecksum\t\x0e"
	p1Body  = "/XYZ5\\Meter\r\n\r\n1-3:0.2.8(50)\r\n0-0:1.0.0(260315101530W)\r\n0-0:96.1.1(00343536)\r\n0-0:96.14.0(0002)\r\n" +
		"1-0:1.8.1(000123.456*kWh)\r\n1-0:99.97.0(1)(0-0:96.7.19)(251201080000W)(0000000240*s)\r\n0-0:96.13.0()\r\n" +
		"1-0:14.7.0(49.98*Hz)\r\n0-1:24.2.1(260315101000W)(00981.443*m3)\r\n!"
)

func signNMEA(body string) string {
	var sum byte
	for _, b := range []byte(body[1:]) {
		sum ^= b
	}
	return fmt.Sprintf("%s*%02X\r\n", body, sum)
}

func signVE(fields string) string {
	block := []byte(fields + veChecksumLabel)
	var sum byte
	for _, b := range block {
		sum += b
	}
	return string(append(block, -sum))
}

func signP1(body string) string { return fmt.Sprintf("%s%04X\r\n", body, crc.ARC.Sum([]byte(body))) }

func TestNMEA(t *testing.T) {
	const fix = `{"type":"GGA","talker":"GN","time":"10:15:30.00","fix":true,"latitude":51.5075,"longitude":-0.1275,` +
		`"altitude":35.2,"quality":1,"satellites":9,"hdop":0.9,"geoid_separation":45.8}`
	for line, want := range map[string]string{
		gga: fix, "\xb5\x62\x01\x00$\x07" + gga: fix,
		rmc: `{"type":"RMC","talker":"GN","date":"2026-03-15","time":"10:15:30.00","fix":true,"latitude":51.5075,` +
			`"longitude":-0.1275,"speed":5.144,"course":84.4}`,
		"$GPGGA,,,,,,0,00,99.99,,,,,,*48\r\n": `{"type":"GGA","talker":"GP","time":null,"fix":false,"latitude":null,"longitude":null,` +
			`"altitude":null,"quality":0,"satellites":0,"hdop":null,"geoid_separation":null}`,
		signNMEA("$GPRMC,000001,V,0000.0000,N,00000.0000,E,0.0,0.0,000000,,"): `{"type":"RMC","talker":"GP","date":null,` +
			`"time":"00:00:01","fix":false,"latitude":null,"longitude":null,"speed":null,"course":null}`,
		signNMEA("$GPRMC,000001,A,3352.1280,S,15112.5580,E,,,010126,,,D,V"): `{"type":"RMC","talker":"GP","date":"2026-01-01",` +
			`"time":"00:00:01","fix":true,"latitude":-33.8688,"longitude":151.2093,"speed":null,"course":null}`,
		signNMEA("$GPVTG,84.4,T,,M,10.0,N,18.0,K,A"):              `{"type":"VTG","talker":"GP","fix":true,"speed":5,"course":84.4,"magnetic_course":null}`,
		signNMEA("$WIMWV,045.0,R,,N,A,001530.00"):                 `{"type":"MWV","talker":"WI","fields":[45,"R",null,"N","A","001530.00"]}`,
		signNMEA("$PGRME,15.0,M"):                                 `{"type":"PGRME","talker":"P","fields":[15,"M"]}`,
		signNMEA("!AIVDM,1,,A,1234"):                              `{"type":"VDM","talker":"AI","fields":["1",null,"A","1234"]}`,
		strings.Replace(gga, "5130", "5131", 1):                   "! wrong checksum",
		strings.Replace(gga, "5130", "51\x0030", 1):               "! not text",
		strings.Replace(gga, "*59", "", 1):                        "! end in a checksum",
		gga[10:]:                                                  "! no $",
		signNMEA("$GPGGA,1,2"):                                    "! has 2 fields",
		signNMEA("$GPRMC,101530,A,5170.0,N,00007.6,W,,,150326,,"): "! not a position",
		signNMEA("$GPRMC,101530,A,5130.0,,00007.6,W,,,150326,,"):  "! not a position",
	} {
		expect(t, "nmea", Options{}, line, want)
	}
	expect(t, "nmea", Options{Sentences: []string{"gga"}}, rmc+gga, fix)
}

func TestVEDirect(t *testing.T) {
	const want = `{"V":12800,"I":-350}`
	expect(t, "vedirect", Options{}, veBlock+veBlock, want, want)
	expect(t, "vedirect", Options{}, ":A0102000543\n"+veBlock[:6]+":A4F1000\n"+veBlock[6:], want)
	expect(t, "vedirect", Options{}, veBlock[5:]+veBlock, "! checksum", want)
	expect(t, "vedirect", Options{}, strings.Replace(veBlock, "128", "129", 1)+veBlock, "! checksum", want)
	expect(t, "vedirect", Options{}, signVE("\r\nPID\t0xA053\r\nFW\t0159\r\nSER#\tHQ1\r\nTTG\t---\r\nLOAD\tON"),
		`{"PID":"0xA053","FW":"0159","SER#":"HQ1","TTG":null,"LOAD":"ON"}`)

	checksums := map[byte]bool{}
	for n := 0; len(checksums) < 256; n++ {
		text := strings.Repeat("a", n)
		block := signVE("\r\nX\tb" + text)
		checksums[block[len(block)-1]] = true
		expect(t, "vedirect", Options{}, block+veBlock, `{"X":"b`+text+`"}`, want)
	}
}

func TestDSMR(t *testing.T) {
	const want = `{"model":"XYZ5\\Meter","version":"50","time":"2026-03-15T10:15:30","time_dst":false,"equipment_id":"00343536","tariff":2,` +
		`"energy_import_tariff1":123.456,"power_failure_log":["1","0-0:96.7.19","2025-12-01T08:00:00",240],"message":null,` +
		`"1-0:14.7.0":49.98,"mbus1_reading":981.443,"mbus1_reading_time":"2026-03-15T10:10:00","mbus1_reading_time_dst":false}`
	telegram := signP1(p1Body)
	expect(t, "dsmr", Options{}, telegram+"\r\n"+telegram, want, want)
	expect(t, "dsmr", Options{}, telegram[40:]+telegram[:60]+telegram, "! start", "! broke off", want)
	expect(t, "dsmr", Options{}, strings.Replace(telegram, "123.456", "128.456", 1), "! wrong CRC")
	expect(t, "dsmr", Options{}, p1Body+"\r\n", "! CRC is missing")

	const old = "/OLD2\r\n\r\n0-1:24.3.0(090212160000)(00)(60)(1)(0-1:24.2.1)(m3)\r\n(00001.001)\r\n!\r\n"
	expect(t, "dsmr", Options{}, old, `{"model":"OLD2","mbus1_reading":1.001,"mbus1_reading_time":"2009-02-12T16:00:00"}`)
	expect(t, "dsmr", Options{}, telegram+old, want, "! CRC is missing")
}

func TestChecksumsCatchEveryFlippedBit(t *testing.T) {
	for name, frame := range map[string]string{"nmea": rmc, "vedirect": veBlock, "dsmr": signP1(p1Body)} {
		right := play(newDecoder(t, name, Options{}), frame, 4096)[0]
		for bit := range 8 * len(frame) {
			damaged := []byte(frame)
			damaged[bit/8] ^= 1 << (bit % 8)
			for _, got := range play(newDecoder(t, name, Options{}), string(damaged), 4096) {
				if got != right && !strings.HasPrefix(got, "! ") {
					t.Errorf("%s: %q gave %s", name, damaged, got)
				}
			}
		}
	}
}

func TestBinaryFrames(t *testing.T) {
	for _, c := range []struct{ format, data, wire string }{
		{"cobs", "\x00", "\x01\x01\x00"},
		{"cobs", "\x11\x00", "\x02\x11\x01\x00"},
		{"cobs", "\x11\x22\x00\x33", "\x03\x11\x22\x02\x33\x00"},
		{"cobs", strings.Repeat("x", 255), "\xff" + strings.Repeat("x", 254) + "\x02x\x00"},
		{"slip", "\x01\xc0\xdb", "\xc0\x01\xdb\xdc\xdb\xdd\xc0"},
	} {
		expect(t, c.format, Options{}, pause+c.wire, c.data)
		if got := Lookup(c.format).Encode([]byte(c.data)); !bytes.Equal(got, []byte(c.wire)) {
			t.Errorf("%s encodes %q as %q, want %q", c.format, c.data, got, c.wire)
		}
	}
	expect(t, "cobs", Options{}, pause+"\x05\x01\x00\x01\x00\x02\x01\x00", "! past the end", "\x01")
	expect(t, "slip", Options{}, pause+"\xdb\x01\xc0\xdb\xc0\x01\xc0", "! escape", "! escape", "\x01")
}

func TestGuess(t *testing.T) {
	thrice := func(text string) string { return strings.Repeat(text, 3) }
	for _, c := range []struct{ data, want string }{
		{gga[9:] + rmc, "nmea []"},
		{thrice(veBlock), "vedirect []"},
		{signP1(p1Body), "dsmr []"},
		{"\xfe\x00\x81\nReady\n" + thrice(`{"t":1}`+"\n"), "json []"},
		{thrice("Humidity: 41%  Temperature: 23.5°C\r\n"), "kv []"},
		{"temp;hum\n" + thrice("23,5;41\n"), "csv [temp hum]"},
		{"5,41\n" + thrice("23.5,41\n"), "csv [value1 value2]"},
		{thrice("1 2 3\n"), "csv [value1 value2 value3]"},
		{thrice("23.5\n"), "lines []"},
		{thrice("reading number 5\n"), "lines []"},
		{"\x00" + thrice("\x03\x91\x22\x02\x33\x00"), "cobs []"},
		{thrice("\xc0\x81\x00\xdb\xdc\xc0"), "slip []"},
		{thrice("\x80\x00\xf8x\x00\x80\x80\n\xfe\x9e\xe0"), "none"},
		{"", "none"},
	} {
		got := "none"
		if g := (Capture{Data: []byte(c.data)}).Guess(); g != nil {
			got = fmt.Sprint(g.Format.Name, " ", g.Options.Columns)
		}
		if got != c.want {
			t.Errorf("%q: got %s, want %s", c.data, got, c.want)
		}
	}
}
