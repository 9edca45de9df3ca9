package serial

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	co2Request = "\xff\x01\x86\x00\x00\x00\x00\x00\x79"
	co2Reply   = "\xff\x86\x02\x60\x47\x00\x00\x00\xd1"
	sds011     = "\xaa\xc0\xd4\x04\x3a\x0a\xa1\x60\x1d\xab"
	pms5003    = "\x42\x4d\x00\x1c\x00\x05\x00\x0d\x00\x16\x00\x05\x00\x0d\x00\x16\x02\xfd\x00\xfc\x00\x1d\x00\x0f\x00\x06\x00\x06\x97\x00\x03\xc5"
	// readout is a telegram of IEC 62056-21, less the meter's first line.
	readout = "\x021.8.0(0004200.125*kWh)\r\n!\r\n\x03\x4a"
)

func TestAPolledScale(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "profile = 'mettler-sics'\npoll_interval = '10ms'\nresponse_timeout = '1s'")
	// The second is behind an echo, the third breaks off, and the fourth is an overload.
	for _, answer := range []string{"S S     100.00 g\r\n", "SI\r\nS D      1.2 kg\r\n", "S S  12", "S +\r\n", "S S       5 g\r\n"} {
		expectSent(t, device, "SI\r\n")
		device.Send(answer)
	}
	s.expect("serial/dev", `{"state":"S","weight":100}`, `{"state":"D","weight":1200}`, `{"state":"S","weight":5}`)
	got := s.awaitStatus("dev", "a device that does not answer", func(st status) bool { return st.State == "stale" })
	if got.Rejects != 2 || got.Timeouts < 3 || !strings.Contains(got.Cure, "cable and power") {
		t.Errorf("%+v", got)
	}
	device.Send("S S 6 g\r\n")
	s.Await(availability, 3)
}

func TestBinaryProfiles(t *testing.T) {
	t.Parallel()
	cases := []struct{ profile, frame, want, units string }{
		{"sds011", sds011, `{"pm25":123.6,"pm10":261.8}`, `{"pm25":"µg/m³","pm10":"µg/m³"}`},
		{"mh-z19", co2Reply, `{"co2":608}`, `{"co2":"ppm"}`},
		{
			"pms5003", pms5003, `{"pm1":5,"pm25":13,"pm10":22,"count_0_3":765,"count_0_5":252,"count_1":29,"count_2_5":15,"count_5":6,"count_10":6}`,
			`{"pm1":"µg/m³","pm25":"µg/m³","pm10":"µg/m³"}`,
		},
	}
	config, devices := "", map[string]*rig.SerialDevice{}
	for _, c := range cases {
		devices[c.profile] = rig.NewSerialDevice(t)
		config += block(c.profile, devices[c.profile].Path, "profile = '"+c.profile+"'")
	}
	s := startSite(t, config)
	expectSent(t, devices["mh-z19"], co2Request)
	for _, c := range cases {
		devices[c.profile].Send(c.frame[:5] + c.frame)
		s.expect("serial/"+c.profile, c.want)
		s.expect("serial/"+c.profile+"/units", c.units)
		s.awaitStatus(c.profile, "the cut frame", func(st status) bool { return st.Rejects == 1 })
	}
}

// awaitSpeed waits until the gateway has set the port to a speed, such as unix.B300.
func awaitSpeed(t *testing.T, port *os.File, speed uint32) {
	t.Helper()
	rig.Eventually(t, "a change of speed", func() bool {
		settings, err := unix.IoctlGetTermios(int(port.Fd()), unix.TCGETS)
		return err == nil && settings.Cflag&unix.CBAUD == speed
	})
}

func TestModeCReadout(t *testing.T) {
	t.Parallel()
	device := rig.NewSerialDevice(t)
	port, err := os.OpenFile(device.Path, os.O_RDONLY|unix.O_NOCTTY, 0)
	rig.Check(t, err)
	defer func() { rig.Check(t, port.Close()) }()
	s := startSite(t, block("dev", device.Path, "format = 'iec62056'\npoll_interval = '2s'\nresponse_timeout = '1m'\nmax_baud = 4800"))
	for _, echo := range []bool{false, true} {
		hear := func(request string) {
			if expectSent(t, device, request); echo {
				device.Send(request)
			}
		}
		hear("/?!\r\n")
		awaitSpeed(t, port, unix.B300)
		identified := time.Now()
		device.Send("/ISK5MT174\r\n")
		hear("\x06040\r\n")
		if awaitSpeed(t, port, unix.B4800); time.Since(identified) < 400*time.Millisecond {
			t.Error("the speed changed before the acknowledgement could have left")
		}
		device.Send(readout)
	}
	const want = `{"model":"ISK5MT174","energy_import":4200.125}`
	s.expect("serial/dev", want, want)
	s.awaitStatus("dev", "no trouble", func(st status) bool { return st.Readings == 2 && st.Rejects+st.Timeouts == 0 })
}

func TestAMeterThatPushesIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	s, device := startPort(t, "format = 'iec62056'\nbaud = 9600\npoll_interval = '1h'\ncommand_topic = 'cmd'\ncommand_timeout = '1m'")
	expectSent(t, device, "/?!\r\n")
	device.Send(strings.Repeat("/EBZ5DD3\r\n\r\n1-0:16.7.0*255(000412.50*W)\r\n!\r\n", 2))
	s.expect("serial/dev", `{"model":"EBZ5DD3","power":0.4125}`, `{"model":"EBZ5DD3","power":0.4125}`)
	s.Publish("cmd", "next")
	expectSent(t, device, "next")
}

// answer replies whenever the device's input ends in request.
func answer(device io.ReadWriter, request, reply string) {
	var heard []byte
	for input := bufio.NewReader(device); ; {
		b, err := input.ReadByte()
		if err != nil {
			return
		}
		if heard = append(heard, b); strings.HasSuffix(string(heard), request) {
			_, _ = io.WriteString(device, reply) // The next read fails too.
		}
	}
}

func TestProbeRecognisesProfilesAndAsks(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct{ request, reply string }{
		`profile = "pms5003"`:     {"", strings.Repeat(pms5003, 6)},
		`profile = "mh-z19"`:      {co2Request, co2Reply},
		"7E1\"\nformat = \"iec6":  {"/?!\r\n", "/ISK5MT174\r\n"},
		`poll_interval = "never"`: {"", strings.Repeat("/ISK5MT174\r\n"+readout, 6)},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			g, device := rig.NewGateway(t), rig.NewSerialDevice(t)
			args := []string{"serial", "probe", device.Path, "--wait", "1s"}
			if c.request == "" {
				device.Send(c.reply)
			} else {
				args = append(args, "--ask")
				go answer(device, c.request, c.reply)
			}
			found := rig.Run(t, g.Command(args...))
			if g.Configure(found.Stdout); !strings.Contains(found.Stdout, want) {
				t.Fatalf("%+v", found)
			}
			g.Run("check")
		})
	}
}
