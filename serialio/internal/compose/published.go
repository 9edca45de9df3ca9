package compose

import (
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// splitName holds a lone value in an object that also has a stamp.
const splitName = "value"

// Published is one value of a reading that is not an object, and where it goes.
type Published struct {
	// Key is the device's name for it, and Name what the rules made of that.
	Key, Name string
	Topic     string
	// Path leads to it in a JSON payload. It is empty if the value is the whole payload.
	Path []string
	// Beside has the device's own fields at its level, dropped ones too.
	Beside []telemetry.Field
	telemetry.Value
}

// Describe lists the values of r, of which Compose made result.
func (c *Composer) Describe(r telemetry.Reading, result Result) []Published {
	values, _ := c.leaves(r, result) // Compose has seen that they fit in topics.
	return slices.DeleteFunc(values, func(v Published) bool { return telemetry.IsStamp(v.Name) })
}

func (c *Composer) leaves(r telemetry.Reading, result Result) (values []Published, err error) {
	if r.Raw != nil {
		f := result.Fields[0]
		raw := Published{Key: f.Name, Name: f.Name, Topic: result.Topic, Value: f.Value}
		if c.layout.Stamping == StampAll {
			raw.Path = []string{f.Name}
		}
		return []Published{raw}, nil
	}
	values = c.walk(nil, r.Fields, result.Fields, "", nil)
	if c.layout.SplitFields {
		values = slices.DeleteFunc(values, func(v Published) bool { return slices.Contains(c.layout.Topic.fields, v.Name) })
	}
	for i := range values {
		v := &values[i]
		if v.Topic = result.Topic; !c.layout.SplitFields {
			continue
		}
		level, err := asLevel(v.Name)
		if err != nil {
			return nil, err
		}
		if v.Topic, v.Path = v.Topic+"/"+level, nil; c.layout.Stamping == StampAll {
			v.Path = []string{splitName}
		}
	}
	return values, nil
}

// walk goes through the device's fields and the published ones side by side.
func (c *Composer) walk(values []Published, own, published []telemetry.Field, prefix string, parents []string) []Published {
	for _, f := range own {
		key := prefix + f.Name
		if c.rules[key].Drop {
			continue
		}
		out := published[0]
		path := append(slices.Clip(parents), out.Name)
		if published = published[1:]; f.Kind == telemetry.Object {
			values = c.walk(values, f.Members, out.Members, key+".", path)
		} else {
			values = append(values, Published{Key: key, Name: strings.Join(path, "."), Path: path, Beside: own, Value: out.Value})
		}
	}
	return values
}
