package serialio

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

func csvSettings() Settings {
	var s Settings
	s.SetDefaults()
	s.Name, s.Port, s.Format = "a", "/run/sensor", "csv"
	return s
}

func modbusSettings() Settings {
	s, d := csvSettings(), Device{Name: "d", UnitID: new(1), Points: []Point{{Name: "p", Register: new(40001)}}}
	d.SetDefaults()
	s.Format, s.Devices = modbusFormat, []Device{d}
	return s
}

func problemsOf(s *Settings) (problems []string) {
	s.Check(func(key, problem string) { problems = append(problems, key+": "+problem) })
	return problems
}

func expectProblem(t *testing.T, s Settings, key, word string) {
	t.Helper()
	if got := problemsOf(&s); len(got) != 1 || !strings.HasPrefix(got[0], key+": ") || !strings.Contains(got[0], word) {
		t.Errorf("got %q, want one problem with %s that says %q", got, key, word)
	}
}

func TestCheckFillsDefaultsAndAcceptsThem(t *testing.T) {
	for format, want := range map[string]string{"lines": `9600 "\n"`, "nmea": `9600 "\r\n"`, "dsmr": `115200 "\r\n"`, "slip": `9600 ""`} {
		s := csvSettings()
		s.Format, s.CommandTopic = format, "cmd"
		problems := problemsOf(&s)
		if got := fmt.Sprintf("%d %q", s.Baud, *s.CommandEnding); problems != nil || got != want || s.Topic != "serial/a" {
			t.Errorf("%s: got %s on %s, and %q", format, got, s.Topic, problems)
		}
		if again := s; problemsOf(&again) != nil || !reflect.DeepEqual(again, s) {
			t.Errorf("%s: a second Check objects, or changes %+v", format, s)
		}
	}
}

func TestPortProblems(t *testing.T) {
	for _, c := range []struct {
		key, word string
		spoil     func(*Settings)
	}{
		{"name", "letters", func(s *Settings) { s.Name = "a/#" }},
		{"name", "letters", func(s *Settings) { s.Name = "" }},
		{"port", "serial list", func(s *Settings) { s.Port = "" }},
		{"port", "glob", func(s *Settings) { s.Port = "/dev/tty[" }},
		{"usb", "not both", func(s *Settings) { s.USB = "2341:0043" }},
		{"usb", "USB id", func(s *Settings) { s.Port, s.USB = "", "arduino" }},
		{"baud", "between", func(s *Settings) { s.Baud = -1 }},
		{"line", "8N1", func(s *Settings) { s.Line = "8N" }},
		{"format", "modbus", func(s *Settings) { s.Format = "xml" }},
		{"qos", "0 or 1", func(s *Settings) { s.QoS = 2 }},
		{"topic", "filter", func(s *Settings) { s.Topic = "a/#" }},
		{"topic", "no fields", func(s *Settings) { s.Format, s.Topic = "lines", "a/{id}" }},
		{"topic", "t, h", func(s *Settings) { s.Columns, s.Topic = []string{"t", "h"}, "a/{id}" }},
		{"command_topic", "already", func(s *Settings) { s.CommandTopic = "serial/a" }},
		{"pattern", "no use", func(s *Settings) { s.Pattern = "a" }},
		{"pattern", "named groups", func(s *Settings) { s.Format = "regex" }},
		{"split_fields", "no use", func(s *Settings) { s.Format, s.SplitFields = "cobs", true }},
		{"heartbeat", "on_change", func(s *Settings) { s.Heartbeat = 1 }},
		{"field[0].scale", "other than 0", func(s *Settings) { s.Fields = []Field{{Name: "t", Scale: new(math.NaN())}} }},
		{"field[1].name", "two blocks", func(s *Settings) { s.Fields = []Field{{Name: "t"}, {Name: "t"}} }},
		{"port", "needs a port", func(s *Settings) { s.Port = "tcp://server" }},
		{"port", "not an address", func(s *Settings) { s.Port = "udp://server:1" }},
		{"port", "not an address", func(s *Settings) { s.Port = "tcp://server:1/path" }},
		{"port", "modbus", func(s *Settings) { s.Port = "rtuovertcp://server:1" }},
		{"dtr", "network", func(s *Settings) { s.Port, s.DTR = "tcp://server:1", new(true) }},
		{"poll_interval", "nothing to send", func(s *Settings) { s.PollInterval = time.Second }},
		{"poll_hex", "not both", func(s *Settings) { s.Poll, s.PollHex = "Q", "51" }},
		{"poll_hex", "two digits", func(s *Settings) { s.PollHex = "1 2" }},
		{"poll", "no use", func(s *Settings) { s.Format, s.Poll = "sml", "Q" }},
		{"idle_timeout", "poll_interval", func(s *Settings) { s.Poll, s.IdleTimeout = "Q", time.Second }},
		{"checksum", "optional", func(s *Settings) { s.Format, s.Checksum = "nmea", "xor" }},
		{"format", "register map", func(s *Settings) { s.Format = modbusFormat }},
	} {
		s := csvSettings()
		c.spoil(&s)
		expectProblem(t, s, c.key, c.word)
	}
}

func TestAddressesHaveOneSpelling(t *testing.T) {
	for port, want := range map[string]string{"TCP://Inverter/": "tcp://inverter:502", "rtuovertcp://[::1]:04196": "rtuovertcp://[::1]:4196"} {
		s := modbusSettings()
		if s.Port = port; problemsOf(&s) != nil || s.Port != want {
			t.Errorf("%s became %s", port, s.Port)
		}
	}
}

func TestLayoutProblems(t *testing.T) {
	for _, c := range []struct {
		key, word string
		spoil     func(*Settings)
	}{
		{"header", "starts with", func(s *Settings) { s.Header = "" }},
		{"checksum", `"none"`, func(s *Settings) { s.Checksum = "" }},
		{"checksum", "crc16-modbus", func(s *Settings) { s.Checksum = "crc16" }},
		{"length", "length_at", func(s *Settings) { s.Length = 0 }},
		{"length", "not both", func(s *Settings) { s.LengthAt = new(1) }},
		{"length", "1024", func(s *Settings) { s.Length = 2000 }},
		{"length_type", "no sign", func(s *Settings) { s.Length, s.LengthAt, s.LengthType = 0, new(1), "int8" }},
		{"checksum_from", "between", func(s *Settings) { s.ChecksumFrom = 5 }},
		{"byte_order", "little", func(s *Settings) { s.ByteOrder = "cdab" }},
		{"value[0].at", "0 to 4", func(s *Settings) { s.Values[0].Type = "uint32" }},
		{"value[0].bit", "7", func(s *Settings) { s.Values[0].Bit = new(8) }},
		{"format", "serial.value", func(s *Settings) { s.Values = nil }},
	} {
		s := csvSettings()
		s.Format, s.Header, s.Length, s.Checksum, s.Values = "binary", "0xAA, 0xc0", 6, "sum8", []FrameValue{{Name: "v", At: new(2)}}
		c.spoil(&s)
		expectProblem(t, s, c.key, c.word)
	}
}

func TestPointProblems(t *testing.T) {
	holding := new(40001)
	for _, c := range []struct {
		key, word string
		point     Point
	}{
		{"name", "say where", Point{}},
		{"address", "write register", Point{Address: holding}},
		{"register", "counts from 0", Point{Register: new(100)}},
		{"register", "not both", Point{Register: holding, Address: holding}},
		{"register", "past the last", Point{Register: new(465536), Type: "int32"}},
		{"address", "65534", Point{Table: "input", Address: new(65535), Type: "int32"}},
		{"address", "between 0", Point{Table: "input", Address: new(-1)}},
		{"table", "holding", Point{Register: holding, Table: "input"}},
		{"type", "float32", Point{Register: holding, Type: "float"}},
		{"type", "one bit", Point{Register: new(10001), Type: "int16"}},
		{"type", "bit = 0", Point{Register: holding, Type: "bit"}},
		{"bit", "15", Point{Register: holding, Bit: new(16)}},
		{"length", "registers", Point{Register: holding, Type: "string"}},
		{"word_order", "cdab", Point{Register: holding, WordOrder: "little"}},
		{"writable", "read-only", Point{Register: new(30001), Writable: true}},
		{"writable", "other 15", Point{Register: holding, Bit: new(0), Writable: true}},
		{"scale_register", "holding table", Point{Register: holding, ScaleRegister: new(30002)}},
		{"name", "spans 201", Point{Register: holding, ScaleAddress: new(200)}},
		{"writable", "fixed address", Point{Register: holding, ScaleAddress: new(1), Writable: true}},
		{"model", "address alone", Point{Register: holding, Models: []int{103}}},
		{"min", "smaller", Point{Register: holding, Writable: true, Min: new(2.0), Max: new(1.0)}},
	} {
		s := modbusSettings()
		c.point.Name = "p"
		s.Devices[0].Points[0] = c.point
		expectProblem(t, s, "device[0].point[0]."+c.key, c.word)
	}
}

func TestAPointIsWrittenInTheUnitItIsReadIn(t *testing.T) {
	s := modbusSettings()
	s.Devices[0].Points[0].Writable, s.Fields = true, []Field{{Name: "p", Unit: "kW"}}
	expectProblem(t, s, "field[0].unit", "on the point")
}

func TestDeviceProblems(t *testing.T) {
	for _, c := range []struct {
		key, word string
		spoil     func(*Device)
	}{
		{"name", "taken", func(d *Device) { d.Name = "d" }},
		{"unit_id", "from 1", func(d *Device) { d.UnitID = new(0) }},
		{"interval", "too short", func(d *Device) { d.Interval = 0 }},
		{"topic", "already", func(d *Device) { d.Topic = "serial/a/d" }},
		{"name", "nothing to read", func(d *Device) { d.Points = nil }},
		{"point[0].name", "taken", func(d *Device) { d.Points = []Point{{Name: "units", Register: new(40001)}} }},
	} {
		s := modbusSettings()
		second := s.Devices[0]
		second.Name = "e"
		c.spoil(&second)
		s.Devices = append(s.Devices, second)
		expectProblem(t, s, "device[1]."+c.key, c.word)
	}
}

func TestNotes(t *testing.T) {
	s := modbusSettings()
	if notes := s.Notes(); notes != nil {
		t.Errorf("got %q", notes)
	}
	s.Port, s.Devices[0].Points[0] = "/dev/ttyUSB0", Point{Name: "p", Table: "holding", Address: new(400001)}
	notes := s.Notes()
	if len(notes) != 2 || !strings.Contains(notes[0], "stable name") || !strings.Contains(notes[1], "register = 400001") {
		t.Errorf("got %q", notes)
	}
}
