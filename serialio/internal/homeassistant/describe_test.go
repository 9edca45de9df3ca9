package homeassistant

import (
	"regexp"
	"strings"
	"testing"
)

func TestMeanings(t *testing.T) {
	for field, want := range map[[3]string]meaning{
		{"energy_import_tariff1", "kWh", "energy"}: {"energy", total},
		{"energy", "Wh", "energy"}:                 {"energy", totalIncreasing},
		{"import_today", "kWh", "energy"}:          {"energy", totalIncreasing},
		{"yield_yesterday", "kWh", "energy"}:       {"energy", ""},
		{"battery_capacity", "kWh", "energy"}:      {"energy_storage", measurement},
		{"mbus1_reading", "m³", "gas"}:             {"gas", total},
		{"water", "L", ""}:                         {"water", totalIncreasing},
		{"water_level", "L", ""}:                   {"volume_storage", measurement},
		{"water_temperature", "°C", "temperature"}: {"temperature", measurement},
		{"power_import", "kW", "power"}:            {"power", measurement},
		{"power_factor_l1", "", ""}:                {"power_factor", measurement},
		{"RH", "%", ""}:                            {"humidity", measurement},
		{"PM2.5", "µg/m³", ""}:                     {"pm25", measurement},
		{"pm2_5", "µg/m³", ""}:                     {"pm25", measurement},
		{"load", "%", ""}:                          {"", measurement},
	} {
		if got := meaningOf(&Field{Name: field[0], Unit: field[1], Class: field[2]}); got != want {
			t.Errorf("%q: got %v, want %v", field, got, want)
		}
	}
}

func TestIdentifiersNeverChangeNorClash(t *testing.T) {
	site := Site{NodeID: "gw-1"}
	if got, want := site.deviceID(SourceID{"bus", "meter"}, ""), "limpet_gw_1_bus_meter_284a47b9f05d"; got != want {
		t.Errorf("got %s, want %s: every user's entities would be replaced", got, want)
	}
	allowed, long := regexp.MustCompile(`^[a-zA-Z0-9_-]+$`), strings.Repeat("x", 100)
	seen := map[string]bool{}
	for _, names := range [][]string{{"a", "b"}, {"a b"}, {"a_b"}, {"a", "", "b"}, {"é"}, {"è"}, {long + "1"}, {long + "2"}, {"\xfe"}, {"\xff"}} {
		id := identifier(names...)
		if seen[id] || !allowed.MatchString(id) {
			t.Errorf("%q gives %s", names, id)
		}
		seen[id] = true
	}
}
