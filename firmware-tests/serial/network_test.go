package serial

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func unitBlock(name, keys string) string {
	return fmt.Sprintf("\n[[serial.device]]\nname = %q\n%s\n", name, keys)
}

func TestProfilesAgainstPymodbus(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name, keys string
		want       []string
	}{
		{"sdm120", "profile = 'eastron-sdm120'", []string{`{"voltage":230.5,"current":1.25,"power":288.1,`, `"energy_import":1234.56,`}},
		{"sdm630", "profile = 'eastron-sdm630'\nunit_id = 2", []string{`"voltage_l3":229.5,`, `"power":-812.5,`, `"energy_export":77.25,`}},
		{"sma", "profile = 'sma'", []string{`"energy_export":4210.5,"power":null,`, `"frequency":null`}},
		{"em340", "profile = 'carlo-gavazzi-em340'\nunit_id = 4", []string{`{"voltage_l1":230.5,`, `"current_l1":null,`, `"power":-812.5,"frequency":50,"energy_import":42105,`}},
		{"huawei", "profile = 'huawei-sun2000'\nunit_id = 5\nconnect_delay = '10ms'", []string{`"power":2830,"frequency":49.98,`, `"energy_export":4210.5,`}},
		{"grid", "profile = 'huawei-sun2000-meter'\nunit_id = 5\nconnect_delay = '10ms'", []string{`{"power":-1200,"energy_export":0,"energy_import":15,`}},
		{"integers", "profile = 'sunspec'\nunit_id = 126", []string{
			`{"current":12.34,"current_l1":4.11,"current_l2":null,"current_l3":null,"voltage_l1":230.1,"voltage_l2":230.2,"voltage_l3":230.3,` +
				`"power":2830,"frequency":49.98,"energy_export":4210.5,"dc_power":null,"state":4,"meter_current":0,`,
			`"meter_frequency":50,"meter_power":-1200,`, `"meter_energy_export":null,"meter_energy_import":15,`,
		}},
		{"floats", "profile = 'sunspec'\nunit_id = 127", []string{
			`{"current":0,"current_l1":0,"voltage_l1":0,"power":2830.5,"frequency":null,"energy_export":4210.5,`, `"meter_power":-7.5,`, `"meter_energy_import":1.5,`,
		}},
	}
	keys := "format = 'modbus'\ntopic = 'bus'\nresponse_timeout = '20s'\nretain = true" + unitBlock("plc", "profile = 'sunspec'\nunit_id = 17")
	for _, c := range cases {
		keys += unitBlock(c.name, c.keys)
	}
	s := startSite(t, block("bus", startPymodbusOn(t, "tcp"), keys))
	for _, c := range cases {
		got := s.Await("bus/"+c.name, 1)[0].Payload
		for _, want := range c.want {
			if !strings.Contains(got, want) {
				t.Errorf("%s: got %s, want %s in it", c.name, got, want)
			}
		}
		if units := s.Await("bus/"+c.name+"/units", 1)[0].Payload; !strings.Contains(units, `"power":"W"`) || !strings.Contains(units, `"energy_export":"kWh"`) {
			t.Errorf("%s: the units are %s", c.name, units)
		}
	}
	s.awaitAlarm("plc on bus is garbled: it has no SunSpec marker")
	s.awaitStatus("bus", "values with units", func(st status) bool {
		return len(st.Units[1].Values) > 0 && fmt.Sprintf("%s", st.Units[1].Values[0]) == "{voltage V 230.5}" && st.Opens == 1
	})
}

func TestProbeFindsSunSpec(t *testing.T) {
	t.Parallel()
	g := rig.NewGateway(t)
	found := rig.Run(t, g.Command("serial", "probe", startPymodbusOn(t, "tcp"), "--wait", "2s"))
	if !strings.Contains(found.Stderr, "Acme Sun 5k with SunSpec models 1, 103, 1, 203") {
		t.Fatalf("%+v", found)
	}
	g.Configure(found.Stdout + "interval = '100ms'")
	g.Start()
	watch(t, g).AwaitPayload("serial/bus/device", func(payload string) bool { return strings.Contains(payload, `"power":2830`) })
}

func TestAProfileOfOnesOwnReloads(t *testing.T) {
	t.Parallel()
	g, server := rig.NewGateway(t), rig.NewModbusServer(t)
	const profile = "interval = '50ms'\npoint = [{name = 'a', register = 40008, scale = %d}, {name = 'b', table = 'holding', address = 32768, type = 'int16', scale = 0.1}]"
	rig.WriteFile(t, g.Dir+"/mine.toml", fmt.Sprintf(profile, 1))
	g.Configure(block("bus", "tcp://"+server.Addr, "format = 'modbus'\nfield = [{name = 'b', invalid = [-32768]}]"+unitBlock("d", "profile = 'mine.toml'")))
	g.Start()
	s := watch(t, g)
	s.awaitLatest("serial/bus/d", `{"a":7,"b":null}`)
	rig.WriteFile(t, g.Dir+"/mine.toml", fmt.Sprintf(profile, 10))
	if s.awaitLatest("serial/bus/d", `{"a":70,"b":null}`); server.Accepted.Load() != 1 {
		t.Errorf("%d connections", server.Accepted.Load())
	}
}

const quickUnit = "interval = '20ms'\npoint = [{name = 'a', register = 40011, writable = true}]\nunit_id = "

func TestModbusTCPThroughTrouble(t *testing.T) {
	t.Parallel()
	server, other := rig.NewModbusServer(t), rig.NewModbusServer(t)
	const keys = "format = 'modbus'\nresponse_timeout = '1s'\nmax_backoff = '1s'\ncommand_timeout = '1m'"
	s := startSite(t, block("a", "tcp://"+server.Addr, keys+unitBlock("u1", quickUnit+"1")+unitBlock("u2", quickUnit+"2"))+
		block("b", "tcp://"+other.Addr, keys+unitBlock("u1", quickUnit+"1")))
	more := func(topic string) { s.Await(topic, len(s.Messages(topic))+3) }
	more("serial/a/u2")

	server.HangUp()
	s.Publish("serial/a/u1/a/set", "5")
	s.Await("serial/a/u1/a/result", 1)
	more("serial/a/u1")
	s.expect("serial/a/availability", "online")
	s.expect("serial/a/u1/availability", "online")

	server.Dead.Store(2)
	s.awaitLatest("serial/a/u2/availability", "offline")
	if more("serial/a/u1"); server.Accepted.Load() != 2 || server.Writes.Load() > 1 {
		t.Errorf("%d connections and %d writes", server.Accepted.Load(), server.Writes.Load())
	}

	server.Hung.Store(true)
	rig.Eventually(t, "a new connection", func() bool { return server.Accepted.Load() > 2 })
	more("serial/b/u1")

	server.Close()
	s.awaitLatest("serial/a/availability", "offline")
	s.awaitAlarm("refuses the connection")
	server.Hung.Store(false)
	server.Dead.Store(0)
	server.Listen(t)
	s.awaitLatest("serial/a/u2/availability", "online")
	s.expect("serial/b/u1/availability", "online")
}

func TestASerialServersStream(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer listener.Close()
	s := startSite(t, block("dev", "tcp://"+listener.Addr().String(), "format = 'kv'\ncommand_topic = 'cmd'\ncommand_timeout = 'never'"))
	for _, n := range []string{"1", "2"} {
		conn, err := listener.Accept()
		rig.Check(t, err)
		s.awaitLatest(availability, "online")
		s.Publish("cmd", "go")
		expectSent(t, conn, "go\n")
		fmt.Fprint(conn, "t="+n+"\nt=9")
		s.awaitLatest("serial/dev", `{"t":`+n+`}`)
		conn.Close()
		s.awaitStatus("dev", "the cut line", func(st status) bool { return fmt.Sprint(st.Rejects) == n })
	}
	s.expect("serial/dev", `{"t":1}`, `{"t":2}`)
	s.expect("cmd/result", `{"ok":true}`, `{"ok":true}`)
}
