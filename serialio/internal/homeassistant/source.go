// Package homeassistant announces a gateway and its sources to Home Assistant, by
// MQTT discovery.
//
// The config says which sources there are, and their readings say which fields
// they have. Both are remembered with the announcer's session, and each device's
// retained document is a pure function of the two. No reading passes through
// here: the documents point Home Assistant at the topics that carry them anyway.
package homeassistant

// Site is what the config says.
type Site struct {
	// Prefix starts the discovery topics. If it is empty, all that was announced is withdrawn.
	Prefix  string
	NodeID  string
	Version string
	Bridges []string
	Sources []Source
}

// SourceID names a serial port, or one of the Modbus devices on it.
type SourceID struct {
	Port   string `json:"port"`
	Device string `json:"device,omitempty"`
}

// Source is something that gives readings.
type Source struct {
	SourceID
	// Model is its format or profile. What was learned of another model is forgotten.
	Model string
	// Availability lists the topics that must all retain "online", its own last.
	Availability []string
	// Instances lists the fields in its topic, whose values tell several devices apart.
	Instances string
	// Renames changes whenever the config gives a field another name.
	Renames string
	// Gives reports whether the config still lets it give a field that it once gave.
	Gives    func(Field) bool
	Controls []Control
}

// Control is a point that can be written.
type Control struct {
	Key, Name string
	Topic     string
	Switch    bool
	// Blind says that no field shows the point as it is written.
	Blind          bool
	Unit           string
	Min, Max, Step float64
}

// Kind is what a field holds.
type Kind uint8

// The kinds. They are stored.
const (
	Null Kind = iota
	Text
	Bool
	Number
)

// Field is one value of a reading, as it is published.
type Field struct {
	// Key is the device's name for it, so that an entity outlives a rename.
	Key  string `json:"key"`
	Name string `json:"name"`
	// Topic is empty from a change of names until the field is seen again.
	Topic string `json:"topic"`
	// Path leads to it in a JSON payload. It is empty if the value is the whole payload.
	Path []string `json:"path,omitempty"`
	Kind Kind     `json:"kind"`
	// Unit is in Home Assistant's spelling, and Class is the device class that the
	// unit or the device settles, if either does.
	Unit  string `json:"unit,omitempty"`
	Class string `json:"class,omitempty"`
	// Factor, unless it is zero, turns the published number into one of Unit.
	Factor float64 `json:"factor,omitempty"`
}
