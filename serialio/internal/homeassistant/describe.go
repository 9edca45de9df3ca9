package homeassistant

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/printable"
)

// leastStep is the finest that Home Assistant's numbers take.
const leastStep = 0.001

// silentLevel makes of a document's topic one on which nothing is published.
const silentLevel = "/silent"

// documents returns what should be retained, by topic.
func (s *Site) documents(devices []*device) map[string]*document {
	all := map[string]*document{}
	if s.Prefix == "" {
		return all
	}
	add := func(d *document) { all[s.topic(d.id())] = d }
	add(s.describeGateway())
	for i := range s.Sources {
		add(s.describe(&s.Sources[i], &device{}))
	}
	for _, d := range devices {
		add(s.describe(s.source(d.SourceID), d))
	}
	return all
}

func (s *Site) source(id SourceID) *Source {
	if i := slices.IndexFunc(s.Sources, func(source Source) bool { return source.SourceID == id }); i >= 0 {
		return &s.Sources[i]
	}
	return nil
}

func (s *Site) gatewayID() string { return identifier("limpet", s.NodeID) }

func (s *Site) deviceID(source SourceID, instance string) string {
	return identifier("limpet", s.NodeID, source.Port, source.Device, instance)
}

func (s *Site) topic(deviceID string) string {
	return s.Prefix + "/device/" + s.gatewayID() + "/" + deviceID + "/config"
}

func (s *Site) describe(source *Source, d *device) *document {
	name := strings.TrimSpace(cmp.Or(source.Device, source.Port) + " " + d.Instance)
	doc := newDocument(s.deviceID(source.SourceID, d.Instance), title(name))
	doc.Device.Model = source.Model
	doc.Device.Via = s.gatewayID()
	add := func(c component, key string) {
		c.availableOn(source.Availability...)
		doc.add(c, key)
	}
	for _, f := range d.Fields {
		f.Topic = cmp.Or(f.Topic, s.topic(doc.id())+silentLevel)
		shows := func(c Control) bool { return c.Key == f.Key && !c.Blind }
		if i := slices.IndexFunc(source.Controls, shows); i >= 0 {
			add(control(&source.Controls[i], &f), f.Key)
		} else {
			add(sensor(&f), f.Key)
		}
	}
	if d.Instance != "" {
		return doc
	}
	for i := range source.Controls {
		if c := &source.Controls[i]; c.Blind {
			add(control(c, nil), c.Key)
		}
	}
	// This one also shows a source that has never been heard.
	if n := len(source.Availability); n > 0 {
		doc.put("connection", component{
			Platform: binarySensorPlatform, Name: "Connection", DeviceClass: "connectivity", Category: diagnostic,
			StateTopic: source.Availability[n-1], PayloadOn: "online", PayloadOff: "offline",
		})
	}
	return doc
}

func sensor(f *Field) component {
	c := component{Platform: sensorPlatform, Name: title(f.Name), StateTopic: f.Topic}
	switch f.Kind {
	case Bool:
		c.Platform = binarySensorPlatform
		c.ValueTemplate = valueTemplate(f, boolState)
	case Number:
		m, state := meaningOf(f), numberState
		if m.isTotal() {
			state = totalState
		}
		if f.Factor != 0 {
			state = scaled(state, f.Factor)
		}
		c.ValueTemplate = valueTemplate(f, state)
		c.Unit = f.Unit
		c.DeviceClass = m.deviceClass
		c.StateClass = m.stateClass
	default:
		c.ValueTemplate = valueTemplate(f, textState)
	}
	return c
}

// control describes a writable point, whose state is f unless that is nil.
func control(point *Control, f *Field) component {
	c := component{Name: title(point.Name), CommandTopic: point.Topic, QoS: 1}
	state := numberState
	if point.Switch {
		c.Platform = switchPlatform
		c.PayloadOn, c.PayloadOff = "true", "false"
		c.StateOn, c.StateOff = "ON", "OFF"
		state = boolState
	} else {
		c.Platform = numberPlatform
		c.Unit = point.Unit
		c.Min = &point.Min
		c.Max = &point.Max
		c.Step = max(point.Step, leastStep)
		c.Mode = "box" // A slider would write every value that it passes.
	}
	if f != nil {
		c.StateTopic = f.Topic
		c.ValueTemplate = valueTemplate(f, state)
		if !point.Switch && f.Unit == point.Unit {
			c.DeviceClass = meaningOf(f).deviceClass
		}
	}
	return c
}

// title makes "Energy import" of "energy_import".
func title(name string) string {
	name = printable.String(strings.ReplaceAll(name, "_", " "))
	first, size := utf8.DecodeRuneInString(name)
	if strings.TrimSpace(name) == "" {
		return "Value"
	}
	return string(unicode.ToUpper(first)) + name[size:]
}
