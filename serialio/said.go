package serialio

import (
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// What Status shows of a reading.
const (
	readingBytes  = 4 << 10
	valuesMax     = 128
	valueBytesMax = 128
)

// said is what a source last said. It is put into words only when someone looks.
type said struct {
	at     time.Time
	topic  string
	fields []telemetry.Field
	raw    []byte
	// values also has those of earlier readings, for a device that spreads them over several.
	values []telemetry.Field
}

func (s *said) take(r telemetry.Reading, topic string, fields []telemetry.Field) {
	if topic != s.topic {
		s.values = nil
	}
	s.at, s.topic, s.fields = r.At, topic, fields
	if s.raw = append(s.raw[:0], r.Raw[:min(len(r.Raw), readingBytes+1)]...); r.Raw != nil {
		s.fields = nil
	}
	leaves := s.fields
	if slices.ContainsFunc(leaves, func(f telemetry.Field) bool { return f.Kind == telemetry.Object }) {
		leaves = telemetry.Leaves(nil, leaves, "")
	}
	s.values = merged(s.values, leaves[:min(len(leaves), valuesMax)])
}

// merged changes neither of its arguments.
func merged(earlier, latest []telemetry.Field) []telemetry.Field {
	sameName := func(a, b telemetry.Field) bool { return a.Name == b.Name }
	if len(earlier) == 0 || slices.EqualFunc(earlier, latest, sameName) {
		return latest
	}
	all := slices.Clone(earlier)
	for _, f := range latest {
		if i := slices.IndexFunc(all, func(old telemetry.Field) bool { return sameName(old, f) }); i >= 0 {
			all[i] = f
		} else if len(all) < valuesMax {
			all = append(all, f)
		}
	}
	return all
}

func (s *said) sample() *Sample {
	if s == nil || s.at.IsZero() {
		return nil
	}
	text := s.raw
	if len(text) == 0 {
		text = telemetry.AppendObject(nil, s.fields)
	}
	return &Sample{Time: s.at, Topic: s.topic, Text: printable.Prefix(text, readingBytes)}
}

func (s *said) latest() []Value {
	values := slices.Grow([]Value(nil), len(s.values))
	for _, f := range s.values {
		encoded := f.AppendJSON(nil)
		if len(encoded) > valueBytesMax {
			encoded = telemetry.String(printable.Prefix(encoded, valueBytesMax)).AppendJSON(nil)
		}
		values = append(values, Value{Name: printable.Prefix(f.Name, valueBytesMax), Value: encoded, Unit: printable.String(f.Unit)})
	}
	return values
}
