package serialio

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/homeassistant"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
)

// sources describes a port, or each of its Modbus devices, to Home Assistant.
func (p *plan) sources() (all []homeassistant.Source) {
	var availability []string
	if *p.AvailabilityTopic != "" {
		availability = []string{*p.AvailabilityTopic}
	}
	if p.poller == nil {
		names := slices.Clone(p.Columns)
		for _, v := range p.Values {
			names = append(names, v.Name)
		}
		return []homeassistant.Source{{
			SourceID: homeassistant.SourceID{Port: p.Name}, Model: modelOf(p.Profile, p.Format),
			Availability: availability, Instances: strings.Join(p.topicKeys(), "/"), Renames: p.renames(), Gives: p.gives(names),
		}}
	}
	for _, d := range p.Devices {
		source := homeassistant.Source{SourceID: homeassistant.SourceID{Port: p.Name, Device: d.Name}, Model: modelOf(d.Profile, p.Format)}
		if availability != nil {
			source.Availability = []string{*p.AvailabilityTopic, d.Topic + "/" + availabilityLevel}
		}
		var names []string
		for _, point := range d.compile(func(_, _ string) {}).Points {
			if !point.WriteOnly && !d.findsModels() { // Models may add to their points' names.
				names = append(names, point.Name)
			}
			if point.Writable && point.Encoding != modbus.String {
				source.Controls = append(source.Controls, p.control(d, point))
			}
		}
		source.Gives, source.Renames = p.gives(names), p.renames()
		all = append(all, source)
	}
	return all
}

// topicKeys returns the device's names for the fields in the port's topic.
func (p *plan) topicKeys() (keys []string) {
	topic, _ := compose.ParseTemplate(p.Topic) // The plan has been checked.
	for _, name := range topic.Fields() {
		if i := slices.IndexFunc(p.Fields, func(rule Field) bool { return rule.Rename == name }); i >= 0 {
			name = p.Fields[i].Name
		}
		keys = append(keys, name)
	}
	return keys
}

func (p *plan) renames() string {
	var pairs []string
	for _, rule := range p.Fields {
		if rule.Rename != "" {
			pairs = append(pairs, rule.Name+"="+rule.Rename)
		}
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " ")
}

// modelOf leaves out the directory of a profile's file, which may move.
func modelOf(profile, format string) string {
	return cmp.Or(profile[strings.LastIndexByte(profile, '/')+1:], format)
}

// gives tells whether a field can still come as it once did. With no names, the
// device decides which there are.
func (p *plan) gives(names []string) func(homeassistant.Field) bool {
	var inTopicOnly []string
	if p.SplitFields {
		topic, _ := compose.ParseTemplate(p.Topic)
		inTopicOnly = topic.Fields()
	}
	return func(f homeassistant.Field) bool {
		rulesOut := func(rule Field) bool {
			return rule.Drop && strings.HasPrefix(f.Key+".", rule.Name+".") || rule.Text && rule.Name == f.Key && f.Kind != homeassistant.Text
		}
		return (len(names) == 0 || slices.Contains(names, f.Key)) && !slices.ContainsFunc(p.Fields, rulesOut) && !slices.Contains(inTopicOnly, f.Name)
	}
}

func (p *plan) control(d Device, point modbus.Point) homeassistant.Control {
	var rule Field
	if i := slices.IndexFunc(p.Fields, func(f Field) bool { return f.Name == point.Name }); i >= 0 {
		rule = p.Fields[i]
	}
	rescaled := rule.Scale != nil || rule.Offset != 0 ||
		rule.Unit != "" && point.Unit != "" && telemetry.Spell(rule.Unit) != telemetry.Spell(point.Unit)
	c := homeassistant.Control{
		Key: point.Name, Name: cmp.Or(rule.Rename, point.Name), Topic: d.Topic + "/" + point.Name + "/" + setLevel,
		Switch: point.Encoding == modbus.Bit, Blind: point.WriteOnly || rule.Drop || rule.Text || rescaled,
		Unit: telemetry.Spell(point.Unit),
	}
	if !rescaled && rule.Unit != "" {
		c.Unit = telemetry.Spell(rule.Unit)
	}
	if !c.Switch {
		c.Min, c.Max, c.Step = rangeOf(point)
	}
	return c
}

// rangeOf returns what can be written to a number. A float has no step.
func rangeOf(point modbus.Point) (low, high, step float64) {
	count := math.Ldexp(1, 16*point.Count)
	switch point.Encoding {
	case modbus.Float:
		low, high = -math.MaxFloat32, math.MaxFloat32
	case modbus.Signed:
		low, high, step = -count/2, count/2-1, math.Abs(point.Scale)
	default:
		high, step = count-1, math.Abs(point.Scale)
	}
	scaled := func(raw float64) float64 { return telemetry.Float(raw, 64).Scaled(point.Scale, point.Offset).Float }
	low, high = min(scaled(low), scaled(high)), max(scaled(low), scaled(high))
	return min(max(point.Min, low), high), max(min(point.Max, high), low), step
}

// fieldsOf describes one reading's values, except lists, which no entity can show.
func fieldsOf(values []compose.Published) []homeassistant.Field {
	fields := make([]homeassistant.Field, 0, len(values))
	for _, v := range values {
		if v.Kind == telemetry.Array {
			continue
		}
		f := homeassistant.Field{Key: v.Key, Name: v.Name, Topic: v.Topic, Path: v.Path, Kind: kindOf(v.Kind), Unit: v.Unit}
		if unit, known := telemetry.LookupUnit(v.Unit); known {
			// Home Assistant knows no multiples, such as Victron's "0.01 kWh".
			if factor, symbol, multiple := strings.Cut(unit.Symbol, " "); multiple {
				f.Factor, _ = strconv.ParseFloat(factor, 64) // LookupUnit has read it.
				unit, _ = telemetry.LookupUnit(symbol)
			}
			f.Unit, f.Class = unit.Symbol, unit.Class
		}
		if channel, onMBus := strings.CutSuffix(v.Key, "_reading"); onMBus && (f.Unit == "m³" || f.Unit == "L") {
			f.Class = mediumOf(v.Beside, channel)
		}
		fields = append(fields, f)
	}
	return fields
}

func kindOf(kind telemetry.Kind) homeassistant.Kind {
	switch kind {
	case telemetry.Null:
		return homeassistant.Null
	case telemetry.Number:
		return homeassistant.Number
	case telemetry.Bool:
		return homeassistant.Bool
	default:
		return homeassistant.Text
	}
}

// mediumOf reads the M-Bus device type that a smart meter sends for a channel.
func mediumOf(telegram []telemetry.Field, channel string) string {
	const gas, warmWater, water = 3, 6, 7
	switch v, _ := telemetry.Find(telegram, channel+"_type"); v.Float {
	case gas:
		return "gas"
	case warmWater, water:
		return "water"
	default:
		return ""
	}
}
