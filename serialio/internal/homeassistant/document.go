package homeassistant

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
)

// A document describes one device. Home Assistant refuses all of it for an
// unknown key at the top, or for a null in the device.
type document struct {
	Device     deviceInfo           `json:"device"`
	Origin     origin               `json:"origin"`
	Components map[string]component `json:"components"`
}

type deviceInfo struct {
	Identifiers []string `json:"identifiers"`
	Name        string   `json:"name"`
	Model       string   `json:"model,omitempty"`
	Version     string   `json:"sw_version,omitempty"`
	Via         string   `json:"via_device,omitempty"`
}

type origin struct {
	Name string `json:"name"`
}

// The platforms.
const (
	sensorPlatform       = "sensor"
	binarySensorPlatform = "binary_sensor"
	numberPlatform       = "number"
	switchPlatform       = "switch"
)

const diagnostic = "diagnostic"

// A component is one entity. With only its platform, it asks for its removal.
type component struct {
	Platform string `json:"platform"`
	UniqueID string `json:"unique_id,omitempty"`
	Name     string `json:"name,omitempty"`
	Category string `json:"entity_category,omitempty"`

	StateTopic    string `json:"state_topic,omitempty"`
	ValueTemplate string `json:"value_template,omitempty"`
	Unit          string `json:"unit_of_measurement,omitempty"`
	DeviceClass   string `json:"device_class,omitempty"`
	StateClass    string `json:"state_class,omitempty"`

	Availability     []availability `json:"availability,omitempty"`
	AvailabilityMode string         `json:"availability_mode,omitempty"`

	CommandTopic string   `json:"command_topic,omitempty"`
	QoS          int      `json:"qos,omitempty"`
	PayloadOn    string   `json:"payload_on,omitempty"`
	PayloadOff   string   `json:"payload_off,omitempty"`
	StateOn      string   `json:"state_on,omitempty"`
	StateOff     string   `json:"state_off,omitempty"`
	Min          *float64 `json:"min,omitempty"`
	Max          *float64 `json:"max,omitempty"`
	Step         float64  `json:"step,omitempty"`
	Mode         string   `json:"mode,omitempty"`
}

type availability struct {
	Topic string `json:"topic"`
}

func (c *component) availableOn(topics ...string) {
	for _, topic := range topics {
		c.Availability = append(c.Availability, availability{topic})
		c.AvailabilityMode = "all"
	}
}

func newDocument(id, name string) *document {
	return &document{
		Device:     deviceInfo{Identifiers: []string{id}, Name: name},
		Origin:     origin{Name: "Limpet"},
		Components: map[string]component{},
	}
}

func (d *document) id() string { return d.Device.Identifiers[0] }

// add gives c a key of its own, made of its platform and the names that identify it.
func (d *document) add(c component, names ...string) {
	d.put(c.Platform+"_"+identifier(names...), c)
}

func (d *document) put(key string, c component) {
	c.UniqueID = d.id() + "_" + key
	d.Components[key] = c
}

// encode gives the same bytes for the same document.
func (d *document) encode() []byte {
	text, _ := json.Marshal(d) // Its numbers are finite.
	return text
}

// identifier returns a readable id in the characters that Home Assistant allows.
// Its hash keeps apart the names that differ only in other characters.
func identifier(names ...string) string {
	const readableMax = 48
	readable := strings.Join(strings.FieldsFunc(strings.Join(names, " "), func(r rune) bool { return !isPlain(r) }), "_")
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q", names))
	return fmt.Sprintf("%.*s_%x", readableMax, readable, sum[:6])
}
