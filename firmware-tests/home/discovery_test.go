package home

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const discoveryOn = "node_id = \"home\"\n[homeassistant]\ndiscovery = true\n"

func crc16(start uint16, data []byte) uint16 {
	for _, b := range data {
		start ^= uint16(b)
		for range 8 {
			start = start>>1 ^ 0xA001*(start&1)
		}
	}
	return start
}

func telegram(imported, gas string) string {
	text := "/XMX5LGBBFG10\r\n\r\n1-3:0.2.8(50)\r\n0-0:1.0.0(260315101530W)\r\n1-0:1.8.1(" + imported + "*kWh)\r\n" +
		"1-0:2.8.1(000012.500*kWh)\r\n1-0:1.7.0(00.412*kW)\r\n1-0:32.7.0(230.1*V)\r\n" +
		"0-2:24.1.0(003)\r\n0-2:24.2.1(260315101000W)(" + gas + "*m3)\r\n!"
	return fmt.Sprintf("%s%04X\r\n", text, crc16(0, []byte(text)))
}

// discovering starts a gateway with one serial block, and returns once its port is open.
func discovering(t *testing.T, block string) (*rig.Gateway, *rig.SerialDevice, *assistant) {
	t.Parallel()
	a, device := newAssistant(t), rig.NewSerialDevice(t)
	g := rig.StartGateway(t, fmt.Sprintf("%s[[serial]]\nport = %q\n%s", discoveryOn, device.Path, block))
	a.start(g.Addr)
	name, _, _ := strings.Cut(strings.TrimPrefix(block, `name = "`), `"`)
	a.AwaitPayload("serial/"+name+"/availability", is("online"))
	return g, device, a
}

func TestASmartMeterSuitsTheEnergyDashboard(t *testing.T) {
	g, meter, a := discovering(t, `name = "meter"
format = "dsmr"
field = [{ name = "mbus2_type", drop = true }]

[[bridge]]
name = "cloud"
urls = ["mqtt://`+rig.FreeAddr(t)+`"]
out = [{ filter = "serial/meter" }]
`)
	meter.Send(telegram("000000.000", "01500.250") + telegram("004210.500", "00000.000") + telegram("000000.000", "01500.375") + telegram("004210.501", "01500.375"))
	a.Await("serial/meter", 4)
	a.AwaitPayload("$SYS/limpet/bridge/cloud", func(status string) bool { return strings.Contains(status, `"spool_messages":4`) })
	a.expect(map[string]string{
		"Meter/Energy import tariff1": "sensor kWh energy total: unknown, 4210.5, unknown, 4210.501",
		"Meter/Energy export tariff1": "sensor kWh energy total: 12.5",
		"Meter/Mbus2 reading":         "sensor m³ gas total: 1500.25, unknown, 1500.375",
		"Meter/Power import":          "sensor kW power measurement: 0.412",
		"Meter/Voltage l1":            "sensor V voltage measurement: 230.1",
		"Meter/Connection":            "binary_sensor connectivity: online",
		"Limpet home/Uplink cloud":    "binary_sensor connectivity: OFF",
	})
	if !a.available("Meter/Power import") {
		t.Error("the meter is not available")
	}
	meter.Unplug()
	rig.Eventually(t, "the meter to be unavailable", func() bool { return !a.available("Meter/Power import") })
	a.AwaitPayload("$SYS/limpet/alarms", func(alarms string) bool { return strings.Contains(alarms, "serial/meter") })
	gateway := a.histories()
	for name, end := range map[string]string{"Backlog cloud": " 4", "Problem": " ON", "Alarms": "serial/meter"} {
		if got := gateway["Limpet home/"+name]; !strings.HasSuffix(got, end) {
			t.Errorf("%s: %s", name, got)
		}
	}
	if free := gateway["Limpet home/Disk free"]; rig.Number(strings.TrimPrefix(free, "sensor MiB data_size measurement: ")) == 0 {
		t.Errorf("Disk free: %s", free)
	}

	g.Stop()
	g.Configure(discoveryOn)
	g.Start()
	a.start(g.Addr)
	rest := []string{"Limpet home/Alarms", "Limpet home/Disk free", "Limpet home/Problem", "Limpet home/Store used"}
	rig.Eventually(t, "the meter and the uplink to go", func() bool { return slices.Equal(slices.Sorted(maps.Keys(a.entities())), rest) })
}

func TestNamesFromADeviceStayText(t *testing.T) {
	_, device, a := discovering(t, `name = "node"
format = "json"
`)
	device.Send(`{"x'] }}{{ 7*7 }}\\":1,"items":2,"dht":{"é{% raw %}":true},"note":"{{ 7*7 }}","long":"` + strings.Repeat("x", 300) + `"}` + "\n" +
		`{"other":3,"list":[1,2]}` + "\n" + `{"dht":5,"items":null}` + "\n")
	a.Await("serial/node", 3)
	a.expect(map[string]string{
		`Node/X'] }}{{ 7*7 }}\`: "sensor measurement: 1",
		"Node/Items":            "sensor measurement: 2, unknown",
		"Node/Dht.é{% raw %}":   "binary_sensor: ON",
		"Node/Note":             "sensor: {{ 7*7 }}",
		"Node/Long":             "sensor: " + strings.Repeat("x", 255),
		"Node/Other":            "sensor measurement: 3",
	})
	if _, found := a.entities()["Node/List"]; found {
		t.Error("a list is announced")
	}
}

func TestSplitFieldsTemplatesAndRenames(t *testing.T) {
	_, device, a := discovering(t, `name = "radio"
format = "kv"
topic = "rooms/{id}"
split_fields = true
on_change = true
field = [{ name = "t", rename = "temperature" }, { name = "rssi", drop = true }]
`)
	device.Send("id=attic t=21.5°C rh=40% mode=eco rssi=-70\nid=cellar t=12°C\n")
	a.Await("rooms/cellar/temperature", 1)
	a.expect(map[string]string{
		"Radio attic/Temperature":  "sensor °C temperature measurement: 21.5",
		"Radio attic/Rh":           "sensor % humidity measurement: 40",
		"Radio attic/Mode":         "sensor: eco",
		"Radio cellar/Temperature": "sensor °C temperature measurement: 12",
	})
	if _, found := a.entities()["Radio attic/Rssi"]; found {
		t.Error("a dropped field is announced")
	}
	rig.Eventually(t, "an unchanged value to be repeated for the new entity", func() bool {
		device.Send("id=cellar t=12°C\n")
		return len(a.Messages("rooms/cellar/temperature")) > 1
	})
}

func TestSwappedNamesKeepTheirTotalsApart(t *testing.T) {
	g, device, a := discovering(t, `name = "clamp"
format = "kv"
field = [{ name = "a", rename = "in" }, { name = "b", rename = "out" }]
`)
	device.Send("a=9000kWh b=12kWh\n")
	first, second := a.await("Clamp/In").UniqueID, a.await("Clamp/Out").UniqueID
	config, err := os.ReadFile(g.ConfigPath)
	rig.Check(t, err)
	rig.WriteFile(t, g.ConfigPath, strings.NewReplacer(`"in"`, `"out"`, `"out"`, `"in"`).Replace(string(config)))
	g.Run("reload")
	device.Send("a=9001kWh\n")
	a.AwaitPayload("serial/clamp", func(reading string) bool { return strings.Contains(reading, `"out":9001`) })

	then := &assistant{t: t, registry: map[string]entity{}, discovered: map[string]bool{}}
	for _, m := range a.Messages("") {
		if strings.Contains(m.Payload, `"out":9001`) {
			break
		} else if discoveryTopic.MatchString(m.Topic) {
			then.discover(m)
		}
	}
	reads := map[string]bool{}
	for _, e := range then.registry {
		reads[e.UniqueID] = e.StateTopic == "serial/clamp" && strings.Contains(e.Template, "'out'")
	}
	if !reads[first] || reads[second] {
		t.Errorf("the reading met %+v", then.registry)
	}
}

func TestAFieldThatOnlyNamesTopicsIsNoEntity(t *testing.T) {
	g, device, a := discovering(t, `name = "radio"
format = "kv"
topic = "rooms/{id}"
`)
	device.Send("id=attic t=21.5°C\n")
	a.await("Radio attic/Id")
	config, err := os.ReadFile(g.ConfigPath)
	rig.Check(t, err)
	rig.WriteFile(t, g.ConfigPath, strings.Replace(string(config), `format = "kv"`, "format = \"kv\"\nsplit_fields = true", 1))
	rig.Eventually(t, "the id alone to go", func() bool {
		entities := a.entities()
		return entities["Radio attic/Id"].Name == "" && entities["Radio attic/T"].Name != ""
	})
}

func TestAProfileOverModbusTCP(t *testing.T) {
	t.Parallel()
	a, server := newAssistant(t), rig.NewModbusServer(t)
	g := rig.StartGateway(t, discoveryOn+`[[serial]]
name = "lan"
port = "tcp://`+server.Addr+`"
format = "modbus"

[[serial.device]]
name = "mains"
profile = "carlo-gavazzi-em340"
interval = "100ms"
`)
	a.start(g.Addr)
	a.Await("serial/lan/mains", 1)
	a.expect(map[string]string{
		"Mains/Energy import": "sensor kWh energy total: 347346",
		"Mains/Energy export": "sensor kWh energy total: 517742.2",
		"Mains/Power":         "sensor W power measurement: 268701.6",
		"Mains/Frequency":     "sensor Hz frequency measurement: 5.1",
	})
	rig.Eventually(t, "the meter to be available", func() bool { return a.available("Mains/Energy import") })
	server.Close()
	rig.Eventually(t, "the meter to be unavailable", func() bool { return !a.available("Mains/Energy import") })
}

func TestAMultipleOfAUnitIsConverted(t *testing.T) {
	_, charger, a := discovering(t, `name = "solar"
format = "vedirect"
`)
	block, sum := "\r\nV\t13200\r\nH19\t421007\r\nH22\t35\r\nChecksum\t", byte(0)
	for _, b := range []byte(block) {
		sum -= b
	}
	charger.Send(strings.Repeat(block+string([]byte{sum}), 2))
	a.Await("serial/solar", 1)
	a.expect(map[string]string{
		"Solar/V":   "sensor mV voltage measurement: 13200",
		"Solar/H19": "sensor kWh energy total_increasing: 4210.07",
		"Solar/H22": "sensor kWh energy: 0.35",
	})
}

// serveBoiler answers Modbus RTU for one coil and one register, unless it is mute.
func serveBoiler(line *rig.SerialDevice, mute *atomic.Bool) {
	register, coil := []byte{2, 138}, byte(0)
	for request := make([]byte, 8); ; {
		if _, err := io.ReadFull(line, request); err != nil {
			return
		}
		reply := slices.Clone(request[:6])
		switch request[1] {
		case 1:
			reply = append(reply[:2], 1, coil)
		case 3:
			reply = append(append(reply[:2], 2), register...)
		case 5:
			coil = request[4] & 1
		case 6:
			copy(register, request[4:])
		}
		if !mute.Load() {
			_, _ = line.Write(binary.LittleEndian.AppendUint16(reply, crc16(0xFFFF, reply))) // The next read fails too.
		}
	}
}

func TestWritablePointsAreControls(t *testing.T) {
	_, line, a := discovering(t, `name = "bus"
format = "modbus"
response_timeout = "1s"

[[serial.device]]
name = "boiler"
unit_id = 1
interval = "100ms"
point = [
  { name = "setpoint", register = 40001, scale = 0.1, unit = "°C", writable = true, min = 20, max = 80 },
  { name = "pump", table = "coil", address = 0, writable = true },
  { name = "trim", register = 40009, type = "int16", scale = 0.01, write_only = true },
]
`)
	var mute atomic.Bool
	go serveBoiler(line, &mute)
	setpoint, pump, trim := a.await("Boiler/Setpoint"), a.await("Boiler/Pump"), a.await("Boiler/Trim")
	if got := fmt.Sprint(*setpoint.Min, *setpoint.Max, *setpoint.Step, *trim.Min, *trim.Max, *trim.Step); got != "20 80 0.1 -327.68 327.67 0.01" {
		t.Errorf("the limits are %s", got)
	}
	a.Publish(setpoint.CommandTopic, "62.5")
	a.Publish(pump.CommandTopic, pump.PayloadOn)
	a.AwaitPayload("serial/bus/boiler", func(reading string) bool { return strings.Contains(reading, `"setpoint":62.5,"pump":true`) })
	a.expect(map[string]string{
		"Boiler/Setpoint": "number °C temperature: 65, 62.5",
		"Boiler/Pump":     "switch: " + pump.StateOff + ", " + pump.StateOn,
	})
	rig.Eventually(t, "the boiler to be available", func() bool { return a.available("Boiler/Pump") })
	mute.Store(true)
	rig.Eventually(t, "the boiler to be unavailable", func() bool { return !a.available("Boiler/Pump") })
}
