package home

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// python is the system's, which has Debian's Jinja.
const python = "/usr/bin/python3"

// The documents, with just the keys that Home Assistant publishes rules for.
type (
	document struct {
		Device struct {
			Identifiers []string
			Name, Model string
			Version     string `json:"sw_version"`
			Via         string `json:"via_device"`
		}
		Origin     struct{ Name string }
		Components map[string]entity
	}
	entity struct {
		Platform, Name, Mode string
		UniqueID             string `json:"unique_id"`
		Category             string `json:"entity_category"`
		StateTopic           string `json:"state_topic"`
		Template             string `json:"value_template"`
		Unit                 string `json:"unit_of_measurement"`
		DeviceClass          string `json:"device_class"`
		StateClass           string `json:"state_class"`
		Availability         []struct{ Topic string }
		AvailabilityMode     string `json:"availability_mode"`
		CommandTopic         string `json:"command_topic"`
		PayloadOn            string `json:"payload_on"`
		PayloadOff           string `json:"payload_off"`
		StateOn              string `json:"state_on"`
		StateOff             string `json:"state_off"`
		QoS                  int
		Min, Max, Step       *float64

		device, topic string
	}
)

// unitsOf lists the units that Home Assistant takes with a device class; "-" is none.
var unitsOf = map[string]string{
	"energy": "Wh kWh MWh MJ GJ", "gas": "m³ L ft³ CCF", "water": "m³ L gal ft³", "reactive_energy": "varh kvarh",
	"power": "W kW", "apparent_power": "VA kVA", "reactive_power": "var kvar", "power_factor": "% -",
	"voltage": "V mV", "current": "A mA", "frequency": "Hz", "temperature": "°C °F K", "humidity": "%", "battery": "%",
	"data_size": "B kB MB GB KiB MiB GiB", "duration": "d h min s ms", "connectivity": "-", "problem": "-",
}

var discoveryTopic = regexp.MustCompile(`^homeassistant/device/([a-zA-Z0-9_-]+/)?[a-zA-Z0-9_-]+/config$`)

// problem says why Home Assistant would refuse the entity, or keep it off the Energy dashboard.
func (e *entity) problem() string {
	oneOf := func(word, list string) bool { return slices.Contains(strings.Fields(list), word) }
	writable := oneOf(e.Platform, "number switch")
	switch {
	case !writable && !oneOf(e.Platform, "sensor binary_sensor"):
		return "an unknown platform"
	case writable && e.CommandTopic == "", !writable && e.StateTopic == "", strings.ContainsAny(e.StateTopic+e.CommandTopic, "+#"):
		return "no valid topic"
	case e.DeviceClass != "" && !oneOf(cmp.Or(e.Unit, "-"), unitsOf[e.DeviceClass]):
		return "a unit that does not suit its class"
	case e.Platform == "sensor" && oneOf(e.DeviceClass, "energy reactive_energy gas water") && e.StateClass == "measurement":
		return "a total as a measurement"
	case e.StateClass != "" && e.Platform != "sensor":
		return "a state class"
	case e.Platform == "number" && e.Name != "" && (e.Min == nil || e.Max == nil || e.Step == nil || *e.Min > *e.Max || *e.Step < 0.001):
		return "no valid limits"
	default:
		return ""
	}
}

// An assistant stands in for Home Assistant, which cannot be installed here.
type assistant struct {
	t *testing.T
	*rig.Client
	heard int
	// registry outlasts a restart. Of it, only what has been discovered since can be removed.
	registry   map[string]entity
	discovered map[string]bool
}

func newAssistant(t *testing.T) *assistant {
	if exec.Command(python, "-c", "import jinja2").Run() != nil {
		rig.Unavailable(t, "python3-jinja2 is not installed")
	}
	return &assistant{t: t, registry: map[string]entity{}}
}

func (a *assistant) start(addr string) {
	a.Client, a.heard, a.discovered = rig.Connect(a.t, addr, rig.ClientOptions{}), 0, map[string]bool{}
	a.Subscribe("#", 1)
	a.Subscribe("$SYS/limpet/#", 0)
	a.Send(rig.Message{Topic: "homeassistant/status", Payload: "online"})
}

// entities returns those that it has now, as "Device/Name".
func (a *assistant) entities() map[string]entity {
	messages := a.Messages("")
	for _, m := range messages[a.heard:] {
		if strings.HasPrefix(m.Topic, "homeassistant/") && strings.HasSuffix(m.Topic, "/config") {
			a.discover(m)
		}
	}
	a.heard = len(messages)
	named := map[string]entity{}
	for _, e := range a.registry {
		named[e.device+"/"+e.Name] = e
	}
	return named
}

func (a *assistant) discover(m rig.Message) {
	if m.Payload == "" {
		maps.DeleteFunc(a.registry, func(id string, e entity) bool { return e.topic == m.Topic && a.discovered[id] })
		return
	}
	var doc document
	decoder := json.NewDecoder(strings.NewReader(m.Payload))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&doc)
	if err != nil || !discoveryTopic.MatchString(m.Topic) || len(doc.Device.Identifiers) == 0 || doc.Origin.Name == "" || strings.Contains(m.Payload, `":null`) {
		a.t.Fatalf("%s would be refused (%v): %s", m.Topic, err, m.Payload)
	}
	for key, e := range doc.Components {
		id := m.Topic + " " + key
		if e.UniqueID == "" {
			if a.discovered[id] {
				delete(a.registry, id)
			}
			continue
		}
		if problem := e.problem(); problem != "" {
			a.t.Errorf("%s has %s: %+v", key, problem, e)
		}
		for otherID, other := range a.registry {
			if other.UniqueID == e.UniqueID && otherID != id {
				a.t.Errorf("%s and %s have one unique id", id, otherID)
			}
		}
		e.device, e.topic = doc.Device.Name, m.Topic
		a.registry[id], a.discovered[id] = e, true
	}
}

// await returns the entity of that name, once there is one.
func (a *assistant) await(name string) (e entity) {
	a.t.Helper()
	rig.Eventually(a.t, "the entity "+name, func() (found bool) {
		e, found = a.entities()[name]
		return found
	})
	return e
}

func (a *assistant) available(name string) bool {
	e := a.await(name)
	for _, source := range e.Availability {
		if said := a.Payloads(source.Topic); e.AvailabilityMode != "all" || len(said) == 0 || said[len(said)-1] != "online" {
			return false
		}
	}
	return true
}

// histories renders every entity's template against every payload on its topic, and
// describes each like "sensor kW power measurement: 0.4, 0.5".
func (a *assistant) histories() map[string]string {
	type job struct {
		Template string   `json:"template"`
		Payloads []string `json:"payloads"`
		Text     bool     `json:"text"`
	}
	entities := a.entities()
	names := slices.Sorted(maps.Keys(entities))
	var jobs []job
	for _, name := range names {
		e := entities[name]
		j := job{Template: e.Template, Text: e.Platform == "sensor" && e.Unit+e.StateClass+e.DeviceClass == ""}
		if e.StateTopic != "" {
			j.Payloads = a.Payloads(e.StateTopic)
		}
		jobs = append(jobs, j)
	}
	input, err := json.Marshal(jobs)
	rig.Check(a.t, err)
	cmd := exec.Command(python, "testdata/render.py")
	cmd.Stdin = bytes.NewReader(input)
	r := rig.Run(a.t, cmd)
	var states [][]string
	if err := json.Unmarshal([]byte(r.Stdout), &states); err != nil {
		a.t.Fatalf("%v: %s", err, r.Stderr)
	}
	histories := map[string]string{}
	for i, name := range names {
		e := entities[name]
		kind := strings.Fields(fmt.Sprintln(e.Platform, e.Unit, e.DeviceClass, e.StateClass))
		histories[name] = strings.Join(kind, " ") + ": " + strings.Join(states[i], ", ")
	}
	return histories
}

// expect checks the kinds and states of the entities that it names.
func (a *assistant) expect(want map[string]string) {
	a.t.Helper()
	for name := range want {
		a.await(name)
	}
	got := a.histories()
	for name, history := range want {
		if got[name] != history {
			a.t.Errorf("%s:\n got %s\nwant %s", name, got[name], history)
		}
	}
}
