package format

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

const (
	knot             = 1852.0 / 3600 // in m/s
	kilometrePerHour = 1000.0 / 3600
)

// sentence collects the fields of one NMEA sentence, and its first error.
type sentence struct {
	// parts holds the address and then the fields, which thus count from 1.
	parts  []string
	fields []telemetry.Field
	// fix says that the receiver stands by its position. Without one, some send zeros.
	fix bool
	err error
}

func (s *sentence) gga() {
	if !s.has(6, 14) {
		return
	}
	quality := s.number(6)
	s.add("time", s.clock(1))
	s.setFix(quality.Float > 0)
	s.addIfFixed("latitude", "°", s.degrees(2, "N", "S", 90))
	s.addIfFixed("longitude", "°", s.degrees(4, "E", "W", 180))
	s.addIfFixed("altitude", "m", s.metres(9))
	s.add("quality", quality)
	s.add("satellites", s.number(7))
	s.addIfFixed("hdop", "", s.number(8))
	s.addIfFixed("geoid_separation", "m", s.metres(11))
}

func (s *sentence) rmc() {
	if !s.has(6, 11) {
		return
	}
	s.add("date", s.date(9))
	s.add("time", s.clock(1))
	s.setFix(s.parts[2] == "A" && !s.says(12, "N"))
	s.addIfFixed("latitude", "°", s.degrees(3, "N", "S", 90))
	s.addIfFixed("longitude", "°", s.degrees(5, "E", "W", 180))
	s.addIfFixed("speed", "m/s", rounded(s.number(7), knot, 3))
	s.addIfFixed("course", "°", s.number(8))
}

func (s *sentence) vtg() {
	if !s.has(6, 8) {
		return
	}
	speed := rounded(s.number(7), kilometrePerHour, 3)
	if speed.Kind == telemetry.Null {
		speed = rounded(s.number(5), knot, 3)
	}
	s.setFix(speed.Kind == telemetry.Number && !s.says(9, "N"))
	s.addIfFixed("speed", "m/s", speed)
	s.addIfFixed("course", "°", s.number(1))
	s.addIfFixed("magnetic_course", "°", s.number(3))
}

// other lists the fields of a sentence whose meaning is not known. Times, ids
// and encapsulated data only look like numbers.
func (s *sentence) other(encapsulated bool) {
	list := telemetry.Value{Kind: telemetry.Array}
	for _, text := range s.parts[1:] {
		v, isNumber := decimal(text)
		padded := strings.HasPrefix(text, "0") && skipDigits(text, 0) > 3
		if text != "" && (!isNumber || encapsulated || padded || strings.ContainsAny(text, "eE")) {
			v = telemetry.String(text)
		}
		list.Members = append(list.Members, telemetry.Field{Value: v})
	}
	s.add("fields", list)
}

func (s *sentence) add(name string, v telemetry.Value) { s.fields = append(s.fields, v.Named(name)) }

func (s *sentence) setFix(fix bool) {
	s.fix = fix
	s.add("fix", telemetry.Boolean(fix))
}

func (s *sentence) addIfFixed(name, unit string, v telemetry.Value) {
	if !s.fix {
		v = telemetry.Value{}
	}
	s.add(name, v.Of(unit))
}

// has allows for a talker that leaves off empty fields after the needed ones.
func (s *sentence) has(needed, count int) bool {
	if len(s.parts) <= needed {
		s.err = fmt.Errorf("%s has %d fields, not %d", s.parts[0], len(s.parts)-1, count)
	}
	s.parts = append(s.parts, make([]string, max(0, count+1-len(s.parts)))...)
	return s.err == nil
}

func (s *sentence) says(i int, text string) bool { return i < len(s.parts) && s.parts[i] == text }

// bad records that field i is not what it should be. An empty field is only unknown.
func (s *sentence) bad(i int, want string) telemetry.Value {
	if s.err == nil && s.parts[i] != "" {
		s.err = fmt.Errorf("field %d of %s, %.20q, is not %s", i, s.parts[0], s.parts[i], want)
	}
	return telemetry.Value{}
}

func (s *sentence) number(i int) telemetry.Value {
	v, ok := decimal(s.parts[i])
	if !ok {
		return s.bad(i, "a number")
	}
	return v
}

func (s *sentence) metres(i int) telemetry.Value {
	if !s.says(i+1, "M") && !s.says(i+1, "") {
		return s.bad(i, "in metres")
	}
	return s.number(i)
}

// degrees reads dddmm.mmm at i and the hemisphere after it.
func (s *sentence) degrees(i int, positive, negative string, limit float64) telemetry.Value {
	v := s.number(i)
	if v.Kind != telemetry.Number || !s.fix {
		return telemetry.Value{}
	}
	minutes := math.Mod(v.Float, 100)
	v.Float = (v.Float-minutes)/100 + minutes/60
	switch {
	case minutes < 0 || minutes >= 60 || v.Float < 0 || v.Float > limit:
	case s.says(i+1, positive):
		return rounded(v, 1, 9)
	case s.says(i+1, negative):
		return rounded(v, -1, 9)
	}
	return s.bad(i, "a position")
}

func (s *sentence) clock(i int) telemetry.Value {
	t := s.parts[i]
	_, isNumber := decimal(t)
	if !isNumber || skipDigits(t, 0) != 6 || t[:2] > "23" || t[2:4] > "59" || t[4:6] > "60" {
		return s.bad(i, "a time")
	}
	return telemetry.String(t[:2] + ":" + t[2:4] + ":" + t[4:])
}

func (s *sentence) date(i int) telemetry.Value {
	day, err := time.Parse("020106", s.parts[i])
	switch {
	case err == nil:
		return telemetry.String(day.Format(time.DateOnly))
	case s.says(i, "000000"):
		return telemetry.Value{}
	}
	return s.bad(i, "a date")
}

// rounded returns v times factor to so many decimals.
func rounded(v telemetry.Value, factor float64, decimals int) telemetry.Value {
	if v.Kind != telemetry.Number {
		return v
	}
	shift := math.Pow10(decimals)
	return telemetry.Float(math.Round(v.Float*factor*shift)/shift, 64)
}
