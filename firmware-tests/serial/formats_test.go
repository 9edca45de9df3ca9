package serial

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	gga      = "$GNGGA,101530.00,5130.4500,N,00007.6500,W,1,09,0.9,35.2,M,45.8,M,,*59\r\n"
	veBlock  = "\r\nV\t12800\r\nI\t-350\r\nChecksum\t\x0e"
	telegram = "/XYZ5\r\n\r\n1-3:0.2.8(50)\r\n1-0:1.7.0(01.193*kW)\r\n0-1:24.2.1(260315101000W)(00981.443*m3)\r\n!03B4\r\n"
)

func TestEveryFormatThroughAPseudoTerminal(t *testing.T) {
	t.Parallel()
	cases := []struct{ format, keys, bad, good, want string }{
		{"lines", "", "2\x003.5\n", "23.5 °C\x03\x11\r", "23.5 °C\x03\x11"},
		{"json", "", "{\"t\":\n", "{\"t\":nan,\"h\":41.0}\r\n", `{"t":null,"h":41}`},
		{"csv", "decimal_comma = true", "t;h\n1;2;3\n", "23,5;ovf\n", `{"t":23.5,"h":null}`},
		{"kv", "", "load:0x3fff0030,len:1184\r\n", "Humidity: 41.00%  Temperature: 23.50°C\r\n", `{"Humidity":41,"Temperature":23.5}`},
		{"regex", `pattern = ' GS,(?P<weight>.+)'`, "hello\n", "ST GS,+ 12.50kg\r\n", `{"weight":12.5}`},
		{"nmea", "", strings.Replace(gga, "5130", "5131", 1), gga, `{"type":"GGA","talker":"GN","time":"10:15:30.00","fix":true,` +
			`"latitude":51.5075,"longitude":-0.1275,"altitude":35.2,"quality":1,"satellites":9,"hdop":0.9,"geoid_separation":45.8}`},
		{"vedirect", "", strings.Replace(veBlock, "128", "129", 1), veBlock, `{"V":12800,"I":-350}`},
		{"dsmr", "", strings.Replace(telegram, "01.193", "07.193", 1), telegram,
			`{"model":"XYZ5","version":"50","power_import":1.193,"mbus1_reading":981.443,"mbus1_reading_time":"2026-03-15T10:10:00","mbus1_reading_time_dst":false}`},
		{"cobs", "", "\x05\x01\x00", "\x03\x11\x0d\x02\xff\x00", "\x11\x0d\x00\xff"},
		{"slip", "", "\xdb\x01\xc0", "\x01\xdb\xdc\xdb\xdd\xc0", "\x01\xc0\xdb"},
	}
	config, devices := "", map[string]*rig.SerialDevice{}
	for _, c := range cases {
		devices[c.format] = rig.NewSerialDevice(t)
		config += block(c.format, devices[c.format].Path, "format = '"+c.format+"'\n"+c.keys)
	}
	s := startSite(t, config)
	for _, c := range cases {
		s.awaitLatest("serial/"+c.format+"/availability", "online")
		devices[c.format].Send(c.bad + c.good[:len(c.good)/2])
	}
	for _, c := range cases {
		got := s.awaitStatus(c.format, "a reject", func(st status) bool { return st.Rejects > 0 })
		if got.Rejects != 1 || got.LastReject.Text == "" || got.LastReject.Reason == "" {
			t.Errorf("%s: %+v", c.format, got)
		}
		devices[c.format].Send(c.good[len(c.good)/2:])
		s.expect("serial/"+c.format, c.want)
	}
}

func TestAMegabyteWithNoLineEnd(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "")
	device.Send(strings.Repeat("7", 1<<20) + "\n23.5\n")
	s.expect("serial/dev", "23.5")
	got := s.awaitStatus("dev", "the reading", func(st status) bool { return st.Published == 1 })
	if got.Rejects != 1 || !strings.Contains(got.LastReject.Reason, "max_length") || len(got.LastReject.Text) > 1024 {
		t.Errorf("%+v", got)
	}
}

func TestTopicsFromFields(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "format = 'kv'\ntopic = 'sensors/{id}'\nsplit_fields = true")
	device.Send("id=007 t=1\nid=a/#/+ t=2\nt=3\n")
	s.expect("sensors/007/t", "1")
	s.expect("sensors/a____/t", "2")
	s.awaitStatus("dev", "a reject", func(st status) bool { return st.LastReject.Text == "t=3" })
}

// recipe returns an example config with its device replaced by path.
func recipe(t *testing.T, name, path string) string {
	text, err := os.ReadFile(filepath.Join("..", "..", "configs", "examples", "serial-"+name+".toml"))
	rig.Check(t, err)
	return regexp.MustCompile(`(?m)^(port|usb) = .*`).ReplaceAllLiteralString(string(text), "port = '"+path+"'")
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	cases := []struct{ recipe, port, input, topic, want string }{
		{"arduino", "greenhouse", "Version: 1.2\r\nHumidity: 41.00%  Temperature: 23.50°C\r\n", "sensors/greenhouse/temperature", "23.5"},
		{"gps", "gps", gga, "gps/GGA", `"latitude":51.5075`},
		{"victron", "battery", veBlock, "victron/battery/voltage", "12.8"},
		{"smart-meter", "p1", telegram, "energy/p1/power_import", "1.193"},
	}
	config, devices := "", map[string]*rig.SerialDevice{}
	for _, c := range cases {
		devices[c.port] = rig.NewSerialDevice(t)
		config += recipe(t, c.recipe, devices[c.port].Path)
	}
	s := startSite(t, config)
	for _, c := range cases {
		s.awaitLatest("serial/"+c.port+"/availability", "online")
		devices[c.port].Send(c.input)
		if got := s.Await(c.topic, 1)[0].Payload; !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.recipe, got, c.want)
		}
	}
}

func TestTheVictronRecipeHoldsBackWhatOnlyTrembles(t *testing.T) {
	t.Parallel()
	const seconds = 120
	device := rig.NewSerialDevice(t)
	s := startSite(t, recipe(t, "victron", device.Path))
	for n := range seconds {
		block := fmt.Appendf(nil, "\r\nV\t%d\r\nI\t%d\r\nP\t%d\r\nCE\t%d\r\nTTG\t%d\r\nH6\t%[4]d\r\nH9\t%[6]d\r\nChecksum\t",
			12800+n%7*3, -3500+n%5*40, -45+n%3, -9000-n, 900+n%11*5, n)
		var sum byte
		for _, b := range block {
			sum += b
		}
		device.Send(string(append(block, -sum)))
	}
	if got := s.awaitStatus("battery", "every block", func(st status) bool { return st.Readings == seconds }); got.Unchanged != 7*(seconds-1) {
		t.Errorf("%d of %d values were held back", got.Unchanged, 7*seconds)
	}
}
