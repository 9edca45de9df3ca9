package compose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Rule adjusts one field. Its steps apply in the order of its members.
type Rule struct {
	// Path is the device's name for the field, as Find takes it.
	Path     string
	Required bool
	Drop     bool
	Text     bool
	// Number wants one, also if it comes in quotes. Scale, Offset and Invalid imply it.
	Number  bool
	Invalid []float64
	Scale   float64
	Offset  float64
	Rename  string
	// Deadband, if not nil, is how far the value may move without being news.
	Deadband *float64
}

// rules holds a port's rules by Path.
type rules map[string]Rule

// apply returns fields as the rules want them.
func (rs rules) apply(fields []telemetry.Field, prefix string) ([]telemetry.Field, error) {
	out := make([]telemetry.Field, 0, len(fields))
	for _, f := range fields {
		path := prefix + f.Name
		rule, ruled := rs[path]
		if rule.Drop {
			continue
		}
		var err error
		if f.Kind == telemetry.Object {
			f.Members, err = rs.apply(f.Members, path+".")
		}
		if err == nil && ruled {
			f, err = rule.apply(f)
		}
		if err != nil {
			return nil, err
		}
		out = append(out, f)
	}
	if name, twice := telemetry.Duplicate(out); twice {
		return nil, fmt.Errorf("after renaming, two fields are called %.40q", name)
	}
	return out, nil
}

func (r Rule) apply(f telemetry.Field) (telemetry.Field, error) {
	if r.Number || r.Scale != 1 || r.Offset != 0 || r.Invalid != nil {
		var isNumber bool
		if f.Value, isNumber = asNumber(f.Value); !isNumber {
			return f, fmt.Errorf("%q is not a number", r.Path)
		}
	}
	switch {
	case r.Text && (f.Kind == telemetry.Number || f.Kind == telemetry.Bool):
		f.Value = telemetry.String(f.Text)
	case f.Kind == telemetry.Number && slices.Contains(r.Invalid, f.Float):
		f.Value = telemetry.Value{}
	case f.Kind == telemetry.Number:
		f.Value = f.Scaled(r.Scale, r.Offset)
	}
	if r.Rename != "" {
		f.Name = r.Rename
	}
	return f, nil
}

func asNumber(v telemetry.Value) (number telemetry.Value, ok bool) {
	if v.Kind != telemetry.Text {
		return v, v.Kind == telemetry.Number || v.Kind == telemetry.Null
	}
	text := strings.TrimSpace(v.Text)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return telemetry.Int(n), true
	}
	f, err := strconv.ParseFloat(text, 64)
	return telemetry.Float(f, 64), err == nil && !strings.ContainsAny(text, "xX_")
}

// publishedPath returns what the field at path is called once renamed.
func (rs rules) publishedPath(path string) string {
	parent, name := "", path
	for i := len(path) - 1; i > 0; i-- {
		if path[i] == '.' {
			parent, name = rs.publishedPath(path[:i])+".", path[i+1:]
			break
		}
	}
	if rename := rs[path].Rename; rename != "" {
		name = rename
	}
	return parent + name
}
