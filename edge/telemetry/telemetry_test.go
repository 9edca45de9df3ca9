package telemetry

import (
	"strings"
	"testing"
	"time"
)

func TestSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"C": "°C", "* C": "°C", "degF": "°F", "KWH": "kWh", "kVArh": "kvarh", "VAr": "var", "mW": "mW", "MW": "MW", "MWH": "MWh", "mwh": "mWh",
		"ug/m3": "µg/m³", "\u03bcg/m³": "µg/m³", "m3": "m³", "l": "L", "ml": "mL", "HPA": "hPa", "%RH": "%", "kohm": "kΩ", "uS/cm": "µS/cm",
		"KW": "kW", "kw": "kW", "ma": "mA", "MA": "mA", "MV": "mV", "KG": "kg", "G": "g", "ms": "ms", "mS": "mS", "Min": "min", "0.01 kwh": "0.01 kWh", "gn": "gn", "k": "k", "": "",
	} {
		if got := Spell(text); got != want {
			t.Errorf("%q is spelled %q, want %q", text, got, want)
		}
	}
}

func TestEveryUnitIsFoundAndEveryClassUnitExists(t *testing.T) {
	for _, u := range units().all {
		if found, _ := LookupUnit(u.Symbol); found != u {
			t.Errorf("%s is taken for %+v", u.Symbol, found)
		}
	}
	for _, q := range quantities {
		for symbol := range strings.FieldsSeq(q.classUnits) {
			if u, _ := LookupUnit(symbol); u.Symbol != symbol || u.Class != q.class {
				t.Errorf("%s of %s is %+v", symbol, q.class, u)
			}
		}
	}
}

func TestConversion(t *testing.T) {
	for _, c := range []struct {
		value          Value
		from, to, want string
	}{
		{Int(4210500), "Wh", "kWh", "4210.5"}, {Float(1.2, 64), "V", "mV", "1200"}, {Float(67.64, 64), "°F", "°C", "19.8"},
		{Int(32), "°F", "°C", "0"}, {Int(100), "°C", "°F", "212"}, {Int(300), "K", "°C", "26.85"}, {Int(36), "km/h", "m/s", "10"},
		{Int(1), "lb", "kg", "0.45359237"}, {Int(1234), "0.01 kWh", "kWh", "12.34"}, {Int(36), "MJ", "kWh", "10"},
		{Uint(1<<64 - 1), "Wh", "kWh", "18446744073709551.615"}, {Int(5), "", "V", "5"}, {Value{}, "A", "V", "null"},
		{Int(2), "Pulses", "pulse", "2"}, {Int(2), "kB", "bytes", "2000"}, {Int(5), "A", "V", "error"}, {Int(5), "gn", "g", "error"}, {Int(5), "gn", "dwt", "error"},
	} {
		v, err := c.value.Of(c.from).In(c.to)
		got := string(v.AppendJSON(nil))
		if err != nil {
			got = "error"
		}
		if got != c.want || err == nil && v.Unit != c.to {
			t.Errorf("%s %s is %s %s, want %s %s", c.value.Literal, c.from, got, v.Unit, c.want, c.to)
		}
	}
}

func TestScaledUnit(t *testing.T) {
	for _, c := range []struct {
		unit          string
		scale, offset float64
		want          string
	}{
		{"mV", 0.001, 0, "V"}, {"kW", 1000, 0, "W"}, {"‰", 0.1, 0, "%"}, {"0.01 kWh", 0.01, 0, "kWh"}, {"°C", 1.8, 32, "°F"}, {"K", 1, -273.15, "°C"},
		{"m/s", 1.9438, 0, "kn"}, {"°C", 1, -0.5, "°C"}, {"dm³", 1, 0, "dm³"}, {"gn", 1, 2, "gn"}, {"V", 0.37, 0, ""}, {"gn", 2, 0, ""},
	} {
		if got := ScaledUnit(c.unit, c.scale, c.offset); got != c.want {
			t.Errorf("%s * %v + %v is in %q, want %q", c.unit, c.scale, c.offset, got, c.want)
		}
	}
}

var noon = time.Date(2026, 3, 15, 12, 0, 0, 0, time.UTC)

func TestRestamp(t *testing.T) {
	const start, seq = `{"note":"\"captured_at\":\"","in":{"captured_at":"x"},"captured_at":`, `,"capture_seq":1`
	boot, behind := time.Unix(42, 0), noon.Add(-time.Hour)
	for _, c := range []struct {
		why       string
		taken, at time.Time
		exact     bool
		want      string
	}{
		{"the clock was set since", boot, noon, true, `"2026-03-15T12:00:00.000Z"` + seq},
		{"it was behind", behind, noon, true, `"2026-03-15T12:00:00.000Z"` + seq},
		{"it was right", noon, noon.Add(300 * time.Millisecond), true, `"2026-03-15T12:00:00.000Z"` + seq},
		{"it is not set yet", boot, boot, true, `"1970-01-01T00:00:42.000Z"` + seq + unsetMark},
		{"it was never set in that boot", behind, noon, false, `"2026-03-15T11:00:00.000Z"` + seq + unsetMark},
	} {
		fields := []Field{{"note", String(`"captured_at":"`)}, {"in", Value{Kind: Object, Members: []Field{{CapturedAt, String("x")}}}}}
		payload := AppendObject(nil, append(fields, Stamp(c.taken, Int(1).Named(CaptureSeq))...))
		got, captured := Restamp(payload, c.at, c.exact)
		if string(got) != start+c.want+"}" || !strings.Contains(c.want, FormatTime(captured)) {
			t.Errorf("%s: got %s, captured at %v", c.why, got, captured)
		}
	}
}

func TestAddStamp(t *testing.T) {
	const stamp = `"captured_at":"2026-03-15T12:00:00.000Z"`
	for payload, want := range map[string]string{
		`{"t": 1 }` + "\n": `{"t": 1 ,` + stamp + "}\n", `{}`: `{` + stamp + `}`, `{"a":{"captured_at":1}}`: `{"a":{"captured_at":1},` + stamp + `}`,
		`{"captured_at":null}`: `{"captured_at":null}`, `[{}]`: `[{}]`, `null`: `null`, `{"t":`: `{"t":`,
	} {
		if got := AddStamp([]byte(payload), noon, true); string(got) != want {
			t.Errorf("%s became %s", payload, got)
		}
	}
	if got := AddStamp([]byte(`{}`), noon, false); string(got) != `{`+stamp+unsetMark+`}` {
		t.Errorf("an inexact time gave %s", got)
	}
}
