package serial

import (
	"encoding/binary"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// servePymodbus puts the units of testdata/slave.py on a port or an address.
func servePymodbus(t *testing.T, where string) {
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import pymodbus.payload, serial_asyncio").Run() != nil {
		rig.Unavailable(t, "needs python3-pymodbus and python3-serial-asyncio")
	}
	rig.Start(t, exec.Command(python, "testdata/slave.py", where)).AwaitLog("serving")
}

func startPymodbusOn(t *testing.T, scheme string) (url string) {
	url = scheme + "://" + rig.FreeAddr(t)
	servePymodbus(t, url)
	return url
}

func startPymodbus(t *testing.T) (path string) {
	master, slave := rig.NewSerialDevice(t), rig.NewSerialDevice(t)
	servePymodbus(t, slave.Path)
	go func() { _, _ = io.Copy(master, slave) }()
	go func() { _, _ = io.Copy(slave, master) }()
	return master.Path
}

const registerMap = `
format = "modbus"
response_timeout = "20s"
command_timeout = "1m"

[[serial.device]]
name = "plc"
unit_id = 17
interval = "1h"
point = [
  { name = "run", table = "coil", address = 0 },
  { name = "pump", table = "coil", address = 1, writable = true },
  { name = "door", register = 10010 },
  { name = "setpoint", register = 40001, type = "int16", scale = 0.1, unit = "°C", writable = true, max = 30 },
  { name = "abcd", table = "holding", address = 1, type = "float32" },
  { name = "cdab", table = "holding", address = 3, type = "float32", word_order = "cdab" },
  { name = "badc", table = "holding", address = 5, type = "float32", word_order = "badc" },
  { name = "dcba", table = "holding", address = 7, type = "float32", word_order = "dcba" },
  { name = "total", table = "holding", address = 9, type = "uint64", word_order = "cdab" },
  { name = "double", table = "holding", address = 13, type = "float64" },
  { name = "serial", table = "holding", address = 17, type = "string", length = 3 },
  { name = "fault", table = "holding", address = 20, bit = 2 },
  { name = "count", table = "holding", address = 21, type = "int32", writable = true },
  { name = "absent", table = "holding", address = 500, writable = true },
]
`

func TestModbusAgainstPymodbus(t *testing.T) {
	t.Parallel()
	t.Run("serial", func(t *testing.T) { readAndWrite(t, startPymodbus(t)) })
	for _, scheme := range []string{"tcp", "rtuovertcp"} {
		t.Run(scheme, func(t *testing.T) { readAndWrite(t, startPymodbusOn(t, scheme)) })
	}
}

func readAndWrite(t *testing.T, port string) {
	t.Parallel()
	const plc = "serial/bus/plc"
	const reading = `{"run":true,"pump":%t,"door":true,"setpoint":%g,"abcd":123456,"cdab":123456,"badc":123456,"dcba":123456,` +
		`"total":18446744073709551614,"double":-1.5,"serial":"SN-42","fault":true,"count":%d,"absent":null}`
	s := startSite(t, "")
	s.gateway.Configure(block("bus", port, registerMap))
	s.expect(plc, fmt.Sprintf(reading, false, -10.1, -70000))
	s.expect(plc+"/availability", "online")
	s.expect(plc+"/units", `{"setpoint":"°C"}`)
	s.awaitStatus("bus", "a named exception", func(st status) bool {
		return st.LastReject.Reason == "plc: reading holding 500: exception 2 (illegal data address)"
	})

	for _, c := range []struct{ point, payload, want string }{
		{"pump", "ON", `{"ok":true}`},
		{"setpoint", `{"value": 21.5, "id": "a"}`, `{"ok":true,"id":"a"}`},
		{"count", "-2000000000", `{"ok":true}`},
		{"setpoint", "31", `{"ok":false,"error":"31 is above the maximum of 30"}`},
		{"run", "0", `{"ok":false,"error":"run is not marked writable"}`},
		{"absent", "1", `{"ok":false,"error":"exception 2 (illegal data address)"}`},
	} {
		s.Publish(plc+"/"+c.point+"/set", c.payload)
		s.awaitLatest(plc+"/"+c.point+"/result", c.want)
	}
	s.Send(rig.Message{Topic: plc + "/pump/set", Payload: "off", QoS: 1, Retain: true})
	s.AwaitPayload(plc+"/pump/result", func(result string) bool { return strings.Contains(result, "retained") })
	s.awaitLatest(plc, fmt.Sprintf(reading, true, 21.5, -2000000000))
}

func TestEnergyMeterRecipeAndProbeAgainstPymodbus(t *testing.T) {
	t.Parallel()
	s, path := startSite(t, ""), startPymodbus(t)
	found := rig.Run(t, s.gateway.Command("serial", "probe", path, "--modbus", "17", "--wait", "20s"))
	s.gateway.Configure(found.Stdout)
	s.expect("serial/bus/device", `{"first":65435}`)

	s.gateway.Configure(recipe(t, "energy-meter", path))
	s.AwaitPayload("energy/house", func(payload string) bool {
		return strings.HasPrefix(payload, `{"voltage":230.5,"current":1.25,"power":288.1,"energy":1234.56,"captured_at":`)
	})
}

// simulatedBus answers reads of holding registers, each of which holds its
// address. Like real units it ignores a frame that follows another too closely.
type simulatedBus struct {
	silent  atomic.Uint32 // the id of a unit that does not answer
	ignored atomic.Int32
}

func (b *simulatedBus) serve(line io.ReadWriter, gap time.Duration) {
	var replied time.Time
	for request := make([]byte, 8); ; {
		if _, err := io.ReadFull(line, request); err != nil {
			return
		}
		if time.Since(replied) < gap {
			b.ignored.Add(1)
		} else if uint32(request[0]) != b.silent.Load() {
			replied = time.Now()
			_, _ = line.Write(replyTo(request)) // The next read fails too.
		}
	}
}

func replyTo(request []byte) []byte {
	reply := []byte{request[0], request[1], 2 * request[5]}
	for i := range uint16(request[5]) {
		reply = binary.BigEndian.AppendUint16(reply, binary.BigEndian.Uint16(request[2:])+i)
	}
	crc := uint16(0xFFFF)
	for i := range 8 * len(reply) {
		if carry := (crc ^ uint16(reply[i/8]>>(i%8))) & 1; carry == 1 {
			crc = crc>>1 ^ 0xA001
		} else {
			crc >>= 1
		}
	}
	return binary.LittleEndian.AppendUint16(reply, crc)
}

func startThreeUnits(t *testing.T, keys string, gap time.Duration) (*site, *simulatedBus) {
	for id := 1; id <= 3; id++ {
		keys += fmt.Sprintf("\n[[serial.device]]\nname = 'u%d'\nunit_id = %[1]d\ninterval = '20ms'\n"+
			"point = [{name = 'a', register = 40011}, {name = 'b', register = 40021}]", id)
	}
	bus, device := &simulatedBus{}, rig.NewSerialDevice(t)
	go bus.serve(device, gap)
	return startSite(t, block("bus", device.Path, "format = 'modbus'\ntopic = 'bus'\n"+keys)), bus
}

func TestOneDeadUnitLeavesTheOthersPolling(t *testing.T) {
	t.Parallel()
	s, bus := startThreeUnits(t, "response_timeout = '250ms'\nmax_backoff = '2s'", 0)
	s.awaitLatest("bus/u2/availability", "online")
	bus.silent.Store(2)
	s.awaitLatest("bus/u2/availability", "offline")
	s.AwaitPayload("$SYS/limpet/alarms", func(alarms string) bool { return strings.Contains(alarms, "u2 on bus is offline: no reply") })
	for _, topic := range []string{"bus/u1", "bus/u3"} {
		s.Await(topic, len(s.Messages(topic))+10)
	}
	bus.silent.Store(0)
	s.awaitLatest("bus/u2/availability", "online")
	for _, payload := range s.Payloads("bus/u2") {
		if payload != `{"a":10,"b":20}` {
			t.Errorf("got %s", payload)
		}
	}
}

func TestFrameGapIsKeptAndAdjustable(t *testing.T) {
	t.Parallel()
	for keys, gap := range map[string]time.Duration{"": 4010 * time.Microsecond, "frame_gap = '25ms'": 25 * time.Millisecond} {
		s, bus := startThreeUnits(t, "response_timeout = '20s'\n"+keys, gap)
		s.Await("bus/u3", 10)
		if n := bus.ignored.Load(); n > 0 {
			t.Errorf("%d frames came less than %v after the last", n, gap)
		}
		s.gateway.Stop()
	}
}
