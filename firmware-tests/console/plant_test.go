package console

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const plantConfig = `
[[sessions.profile]]
client_id = "historian"
type = "application"

[[bridge]]
name = "cloud"
urls = ["mqtt://%s"]
out = [{ filter = "plant/#", remote_prefix = "sites/{node_id}/" }]

[[bridge]]
name = "office"
urls = ["mqtt://%s"]
max_packet_size = "1KiB"
max_bytes_per_day = "20MiB"
out = [{ filter = "reports/#" }, { filter = "serial/#" }]

[[serial]]
name = "weather"
port = %q
format = "kv"
retain = true
`

const modbusConfig = `
[[serial]]
name = "rs485"
port = %q
format = "modbus"
device = [{ name = "boiler", unit_id = 17, point = [{ name = "flow", register = 30001 }] }]

[[serial]]
name = "gps"
port = %q
format = "nmea"
`

// plant is a site with something on every page: busy sensors, an absent
// historian, a bridge that is down, another that is up, and a serial port.
type plant struct {
	*site
	config string
}

func newPlant(t *testing.T) *plant {
	upstream, weather := rig.StartGateway(t, ""), rig.NewSerialDevice(t)
	p := &plant{config: fmt.Sprintf(plantConfig, rig.FreeAddr(t), upstream.Addr, weather.Path)}
	p.site = loggedIn(t, p.config)

	p.leaveBehind("historian", "plant/#", "serial/+")
	p.leaveBehind("valve-3", "cmd/valve-3/#")
	p.leaveBehind("a-client-with-a-very-long-name/" + strings.Repeat("0123456789abcdef", 6) + "\u202e ")
	p.connect("dashboard").Subscribe("plant/+/temperature", 0)
	rig.Count(t, time.Second, func(n int) error {
		_, err := fmt.Fprintf(weather, "t=%.1f h=%d wind=3.4\n", 18+float64(n%20)/10, 60+n%7)
		return err
	})
	for i, name := range []string{"boiler", "chiller", "press-1", "press-2"} {
		p.startSensor(name, i)
	}

	scada := p.connect("scada")
	scada.PublishNumbers("cmd/valve-3/position", 1, 14)
	scada.Send(rig.Message{Topic: "firmware/checksum", Payload: "\x9f\x86\xd0\x81\x88\x4c\x7d\x65", QoS: 1, Retain: true})
	for _, shift := range []string{"early", "late"} {
		scada.Publish("reports/shift/"+shift, `{"parts":[`+strings.Repeat(`{"id":4711,"ok":true},`, 80)+`{}]}`)
	}
	p.visit("serial")
	p.see("weather Online")
	weather.Send("\x00\xfe rst cause\n")
	return p
}

// startSensor publishes at a rate that swells and ebbs.
func (p *plant) startSensor(name string, phase int) {
	client := rig.Connect(p.t, p.gateway.Addr, rig.ClientOptions{ID: name, Persistent: true, KeepAlive: time.Minute})
	client.Subscribe("cmd/"+name+"/#", 1)
	rig.Count(p.t, 300*time.Millisecond, func(n int) error {
		wave := math.Sin(float64(n+phase*5) / 17)
		for _, quantity := range []string{"temperature", "pressure", "flow", "power"}[:int(2.9+2*wave)] {
			payload := fmt.Sprintf(`{"value":%.1f,"quality":"good"}`, 60+8*wave)
			if err := client.TrySend(rig.Message{Topic: "plant/" + name + "/" + quantity, Payload: payload, QoS: 1, Retain: true}); err != nil {
				return err
			}
		}
		return nil
	})
}

// addFaults adds a Modbus device that never answers and a port that is not there.
func (p *plant) addFaults() {
	missing := rig.NewSerialDevice(p.t)
	missing.Unplug()
	p.configure(p.config + fmt.Sprintf(modbusConfig, rig.NewSerialDevice(p.t).Path, missing.Path))
}
