package batch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

const (
	readingBytesMax = 64 << 10
	// nameBytesMax is the longest name under which an object is still opened up.
	nameBytesMax = 128
	// bareName is the field that a bare number is.
	bareName = "value"
	// meanDecimals is how many more a mean has than its values.
	meanDecimals = 3
	// fieldBytes is about what a field costs beside its text, in memory or saved.
	fieldBytes = 96
)

// A Summary is the readings of one topic in one window. As JSON it is the state
// to go on from, not what is sent.
type Summary struct {
	Start      time.Time `json:"start"`
	End        time.Time `json:"end"`
	ClockUnset bool      `json:"clock_unset,omitempty"`
	Count      int64     `json:"count"`
	// Part, unless zero, tells this summary from others of the same window.
	Part   uint64  `json:"part,omitempty"`
	Fields []field `json:"fields"`
	// Bytes is about what the fields cost.
	Bytes int `json:"bytes"`

	index map[string]int
}

// A field keeps its values as they were written, so that no digit is lost.
type field struct {
	Name     string  `json:"name"` // escaped
	Last     string  `json:"last"`
	Numbers  int64   `json:"n,omitempty"`
	Min      string  `json:"min,omitempty"`
	Max      string  `json:"max,omitempty"`
	Mean     float64 `json:"mean,omitempty"`
	Decimals int     `json:"decimals,omitempty"`
}

// IsReading reports whether a payload can be summarised: it has a number, bare or
// in a JSON object, or only nulls. A summary is left as it is.
func IsReading(payload []byte) bool {
	if len(payload) > readingBytesMax {
		return false
	}
	value := telemetry.JSONValue(payload)
	marks := 0
	for name := range telemetry.Members(value) {
		if name := string(name); name == "start" || name == "end" || name == "count" || name == "values" {
			marks++
		}
	}
	var numbers, nulls, all int
	eachValue("", value, func(_ string, v []byte) {
		if _, isNumber := number(string(v)); isNumber {
			numbers++
		} else if string(v) == "null" {
			nulls++
		}
		all++
	})
	return marks < 4 && (numbers > 0 || nulls > 0 && nulls == all)
}

// eachValue visits the values of a reading, naming those of inner objects as a.b.
func eachValue(prefix string, reading []byte, visit func(name string, value []byte)) {
	if len(reading) > 0 && reading[0] != '{' {
		visit(bareName, reading)
	}
	for member, value := range telemetry.Members(reading) {
		switch name := prefix + string(member); {
		case telemetry.IsStamp(name):
		case value[0] == '{' && len(name) < nameBytesMax:
			eachValue(name+".", value, visit)
		default:
			visit(name, value)
		}
	}
}

func number(value string) (float64, bool) {
	x, err := strconv.ParseFloat(value, 64)
	return x, err == nil
}

// Add takes a payload for which IsReading is true. One with only nulls does not count.
func (s *Summary) Add(reading []byte) {
	if s.index == nil {
		s.index = map[string]int{}
		for i := range s.Fields {
			s.index[s.Fields[i].Name] = i
		}
	}
	counted := s.Count + 1
	eachValue("", bytes.TrimSpace(reading), func(name string, value []byte) {
		if string(value) == "null" {
			return
		}
		s.Count = counted
		i, known := s.index[name]
		if !known {
			i = len(s.Fields)
			s.index[name], s.Fields = i, append(s.Fields, field{Name: name})
			s.Bytes += fieldBytes + len(name)
		}
		f := &s.Fields[i]
		s.Bytes -= len(f.Last) + len(f.Min) + len(f.Max)
		f.add(string(value))
		s.Bytes += len(f.Last) + len(f.Min) + len(f.Max)
	})
}

func (f *field) add(value string) {
	f.Last = value
	x, isNumber := number(value)
	if !isNumber {
		return
	}
	if least, found := number(f.Min); !found || x < least {
		f.Min = value
	}
	if greatest, found := number(f.Max); !found || x > greatest {
		f.Max = value
	}
	f.Numbers++
	f.Mean += x/float64(f.Numbers) - f.Mean/float64(f.Numbers) // a sum could overflow
	mantissa, exponent, _ := strings.Cut(strings.ToLower(value), "e")
	_, fraction, _ := strings.Cut(mantissa, ".")
	shift, _ := strconv.ParseInt(exponent, 10, 16) // 0 if there is none
	f.Decimals = max(f.Decimals, len(fraction)-int(shift))
}

// mean leaves out the digits that are only noise, and would not compress.
func (f *field) mean() string {
	if f.Min == f.Max {
		return f.Min
	}
	rounded, _ := number(strconv.FormatFloat(f.Mean, 'f', min(f.Decimals+meanDecimals, 340), 64))
	text, _ := json.Marshal(rounded + 0) // it is finite
	return string(text)
}

// Payload returns the summary as it is sent.
func (s *Summary) Payload() []byte {
	out := fmt.Appendf(nil, `{"start":%q,"end":%q,"count":%d,"values":{`, s.Start.UTC().Format(time.RFC3339Nano), s.End.UTC().Format(time.RFC3339Nano), s.Count)
	for _, f := range s.Fields {
		out = fmt.Appendf(out, `"%s":{`, f.Name)
		if f.Numbers > 0 {
			out = fmt.Appendf(out, `"min":%s,"mean":%s,"max":%s,`, f.Min, f.mean(), f.Max)
		}
		out = fmt.Appendf(out, `"last":%s},`, f.Last)
	}
	out = append(bytes.TrimSuffix(out, []byte(",")), '}')
	if s.ClockUnset {
		out = append(out, `,"`+telemetry.ClockUnset+`":true`...)
	}
	if s.Part != 0 {
		out = fmt.Appendf(out, `,"part":%d`, s.Part)
	}
	return append(out, '}')
}

// Flat returns the summary as one level of NAME (the last value), NAME_min,
// NAME_mean and NAME_max. A bare number takes the escaped name given.
func (s *Summary) Flat(bare string) []byte {
	out := []byte("{")
	for _, f := range s.Fields {
		if f.Name == bareName && len(s.Fields) == 1 {
			f.Name = bare
		}
		out = fmt.Appendf(out, `"%s":%s,`, f.Name, f.Last)
		if f.Numbers > 0 {
			out = fmt.Appendf(out, `"%[1]s_min":%[2]s,"%[1]s_mean":%[3]s,"%[1]s_max":%[4]s,`, f.Name, f.Min, f.mean(), f.Max)
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}
