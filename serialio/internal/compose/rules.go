package compose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Rule adjusts one field. Its steps apply in the order of its members.
type Rule struct {
	// Path is the device's name for the field, as telemetry.Find takes it.
	Path     string
	Required bool
	Drop     bool
	Text     bool
	// Number wants one, also if it comes in quotes. Invalid, Scale, Offset and Unit imply it.
	Number  bool
	Invalid []float64
	// A Scale of 0 is 1.
	Scale, Offset float64
	// Unit is that of the result, in place of the one that the field was first seen in.
	Unit   string
	Rename string
	// Deadband, if not nil, is how far the value may move without being news.
	Deadband *float64
}

func (r Rule) scale() float64 { return cmp.Or(r.Scale, 1) }
func (r Rule) computes() bool { return r.scale() != 1 || r.Offset != 0 }

// unitFor returns the unit that is published for a field first seen in own.
func (r Rule) unitFor(own string) string {
	switch {
	case r.Text || r.Drop:
		return ""
	case r.Unit == "" && r.computes():
		return telemetry.ScaledUnit(own, r.scale(), r.Offset)
	}
	return cmp.Or(r.Unit, own)
}

// rules holds a port's rules by Path.
type rules map[string]Rule

// pass takes one reading through the rules.
type pass struct {
	rules rules
	// known is what earlier readings have shown, and news what this one adds.
	known *instance
	news  []number
	clock uint64
	// ids are the fields in the topic, which are as good as text as they are as numbers.
	ids []string
}

func (p *pass) apply(fields []telemetry.Field, parents []string) ([]telemetry.Field, error) {
	out, renamed := make([]telemetry.Field, 0, len(fields)), false
	for _, f := range fields {
		path, steps := f.Name, []string(nil)
		if parents != nil || f.Kind == telemetry.Object {
			steps = append(slices.Clip(parents), f.Name)
			path = strings.Join(steps, ".")
		}
		rule := p.rules[path]
		if rule.Drop {
			continue
		}
		var err error
		if f.Kind == telemetry.Object {
			f.Members, err = p.apply(f.Members, steps)
		}
		if err == nil {
			f.Value, err = p.value(path, steps, rule, f.Value)
		}
		if err != nil {
			return nil, err
		}
		f.Name, renamed = cmp.Or(rule.Rename, f.Name), renamed || rule.Rename != ""
		out = append(out, f)
	}
	if !renamed {
		return out, nil
	}
	if name, twice := telemetry.Duplicate(out); twice {
		return nil, fmt.Errorf("after renaming, two fields are called %.40q", name)
	}
	return out, nil
}

func (p *pass) value(path string, steps []string, r Rule, v telemetry.Value) (telemetry.Value, error) {
	known, own := p.known.find(path), ""
	if known != nil {
		known.seen, own = p.clock, known.Unit
	}
	switch {
	case r.Text && (v.Kind == telemetry.Number || v.Kind == telemetry.Bool):
		return telemetry.String(v.Text), nil
	case r.Text:
		return v.Of(""), nil
	case r.Number || r.computes() || r.Invalid != nil || r.Unit != "":
		var ok bool
		if v, ok = asNumber(v); !ok {
			return v, fmt.Errorf("%q is not a number", path)
		}
	case slices.Contains(p.ids, path):
		return v.Of(""), nil
	case known != nil && v.Kind == telemetry.Text && v.Unit == "": // A config may give a text a unit.
		text := v.Text
		var ok bool
		if v, ok = asNumber(v); !ok {
			return v, fmt.Errorf("%.40q has been a number, and is now %.40q; if it may be text, set text = true for the field", path, text)
		}
	}
	if v.Kind == telemetry.Number || v.Unit != "" {
		if own == "" || r.Unit != "" && !converts(v.Unit, own) && converts(v.Unit, r.Unit) {
			own = v.Unit
		}
		if known == nil || known.Unit != own {
			p.news = append(p.news, number{Path: path, Steps: steps, Unit: own})
		}
	}
	if v.Kind == telemetry.Number && slices.Contains(r.Invalid, v.Float) {
		v = telemetry.Value{}
	}
	if v.Kind != telemetry.Number && v.Kind != telemetry.Null {
		return v, nil
	}
	v, err := r.compute(v.Of(cmp.Or(v.Unit, own)), own)
	if err != nil {
		return v, fmt.Errorf("%.40q has changed its unit: %w; for the field, set unit if the device has changed, or text = true if that word is no unit", path, err)
	}
	return v, nil
}

func (r Rule) compute(v telemetry.Value, own string) (_ telemetry.Value, err error) {
	if r.computes() {
		if v, err = v.In(r.basis(own)); err != nil {
			return v, err
		}
		v = v.Scaled(r.scale(), r.Offset)
	}
	return v.In(r.unitFor(own))
}

// basis returns the unit that Scale and Offset work on. If they are a conversion to
// Unit, that is the one they convert from, and if they only calibrate it is Unit
// itself, so that the result does not depend on what the device said first.
func (r Rule) basis(own string) string {
	if r.Unit == "" || own == "" || !converts(own, r.Unit) || telemetry.ScaledUnit(own, r.scale(), r.Offset) == telemetry.Spell(r.Unit) {
		return own
	}
	return cmp.Or(telemetry.ScaledUnit(r.Unit, 1/r.scale(), -r.Offset/r.scale()), r.Unit)
}

func converts(from, to string) bool {
	_, err := telemetry.Value{Kind: telemetry.Number, Unit: from}.In(to)
	return err == nil
}

func asNumber(v telemetry.Value) (number telemetry.Value, ok bool) {
	if v.Kind != telemetry.Text {
		return v, v.Kind == telemetry.Number || v.Kind == telemetry.Null
	}
	text := strings.TrimSpace(v.Text)
	if text == "" {
		return telemetry.Value{}, true
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return telemetry.Int(n), true
	}
	f, err := strconv.ParseFloat(text, 64)
	return telemetry.Float(f, 64), err == nil && !strings.ContainsAny(text, "xX_")
}
