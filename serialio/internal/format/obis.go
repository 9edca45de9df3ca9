package format

import (
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// An obisEntry says what to make of an OBIS code, by which meters name their values.
type obisEntry struct {
	code, name string
	// unit is what the value is converted to, or else count, or text.
	unit string
}

const (
	asText  = ""
	asCount = "1"
)

// dsmrCodes are named in every format.
var dsmrCodes = []obisEntry{
	{"1-3:0.2.8", "version", asText},
	{"0-0:96.1.4", "version_be", asText},
	{"0-0:1.0.0", "time", asText},
	{"0-0:96.1.1", "equipment_id", asText},
	{"0-0:96.14.0", "tariff", asCount},
	{"1-0:1.8.0", "energy_import", "kWh"},
	{"1-0:1.8.1", "energy_import_tariff1", "kWh"},
	{"1-0:1.8.2", "energy_import_tariff2", "kWh"},
	{"1-0:2.8.0", "energy_export", "kWh"},
	{"1-0:2.8.1", "energy_export_tariff1", "kWh"},
	{"1-0:2.8.2", "energy_export_tariff2", "kWh"},
	{"1-0:1.7.0", "power_import", "kW"},
	{"1-0:2.7.0", "power_export", "kW"},
	{"1-0:21.7.0", "power_import_l1", "kW"},
	{"1-0:41.7.0", "power_import_l2", "kW"},
	{"1-0:61.7.0", "power_import_l3", "kW"},
	{"1-0:22.7.0", "power_export_l1", "kW"},
	{"1-0:42.7.0", "power_export_l2", "kW"},
	{"1-0:62.7.0", "power_export_l3", "kW"},
	{"1-0:32.7.0", "voltage_l1", "V"},
	{"1-0:52.7.0", "voltage_l2", "V"},
	{"1-0:72.7.0", "voltage_l3", "V"},
	{"1-0:31.7.0", "current_l1", "A"},
	{"1-0:51.7.0", "current_l2", "A"},
	{"1-0:71.7.0", "current_l3", "A"},
	{"0-0:96.7.21", "power_failures", asCount},
	{"0-0:96.7.9", "long_power_failures", asCount},
	{"1-0:99.97.0", "power_failure_log", asText},
	{"1-0:32.32.0", "voltage_sags_l1", asCount},
	{"1-0:52.32.0", "voltage_sags_l2", asCount},
	{"1-0:72.32.0", "voltage_sags_l3", asCount},
	{"1-0:32.36.0", "voltage_swells_l1", asCount},
	{"1-0:52.36.0", "voltage_swells_l2", asCount},
	{"1-0:72.36.0", "voltage_swells_l3", asCount},
	{"0-0:96.13.0", "message", asText},
}

// furtherCodes are no part of DSMR, so that format publishes them as codes.
var furtherCodes = []obisEntry{
	{"1-0:96.1.0", "equipment_id", asText},
	{"0-0:96.1.0", "equipment_id", asText},
	{"1-0:0.0.9", "equipment_id", asText},
	{"1-0:0.0.0", "equipment_id", asText},
	{"1-0:96.50.1*1", "manufacturer", asText},
	{"129-129:199.130.3", "manufacturer", asText},
	{"1-0:1.8.3", "energy_import_tariff3", "kWh"},
	{"1-0:1.8.4", "energy_import_tariff4", "kWh"},
	{"1-0:2.8.3", "energy_export_tariff3", "kWh"},
	{"1-0:2.8.4", "energy_export_tariff4", "kWh"},
	{"1-0:3.8.0", "reactive_energy_import", "kvarh"},
	{"1-0:4.8.0", "reactive_energy_export", "kvarh"},
	{"1-0:15.8.0", "energy_total", "kWh"},
	{"1-0:1.6.0", "power_import_peak", "kW"},
	{"1-0:15.7.0", "power_absolute", "kW"},
	{"1-0:16.7.0", "power", "kW"},
	{"1-0:36.7.0", "power_l1", "kW"},
	{"1-0:56.7.0", "power_l2", "kW"},
	{"1-0:76.7.0", "power_l3", "kW"},
	{"1-0:14.7.0", "frequency", "Hz"},
	{"1-0:13.7.0", "power_factor", asCount},
}

// obis collects the fields of a meter's reading.
type obis struct {
	// further says that furtherCodes get their names.
	further bool
	fields  []telemetry.Field
	codes   []string
}

// isRepeat reports whether code has come before, and notes that it has now.
func (o *obis) isRepeat(code string) bool {
	if slices.Contains(o.codes, code) {
		return true
	}
	o.codes = append(o.codes, code)
	return false
}

// lookup returns the entry for a code. One that is unknown is its own name.
func (o *obis) lookup(code string) obisEntry {
	// Gas, water and heat meters hang on M-Bus channels 1 to 4, in any order.
	medium, item := splitOBIS(code)
	if channel, onMBus := strings.CutPrefix(medium, "0-"); onMBus && len(channel) == 1 && channel >= "1" && channel <= "4" {
		switch item {
		case "24.1.0":
			return obisEntry{code, "mbus" + channel + "_type", asCount}
		case "96.1.0":
			return obisEntry{code, "mbus" + channel + "_id", asText}
		case "24.2.1", "24.2.3", "24.3.0":
			return obisEntry{code, "mbus" + channel + "_reading", asCount}
		}
	}
	for _, table := range [...][]obisEntry{dsmrCodes, furtherCodes} {
		for _, e := range table {
			own, found := strings.CutSuffix(e.code, item)
			if found && strings.HasSuffix(own, ":") && (medium == "" || own[:len(own)-1] == medium || o.further && own == "1-0:" && medium == "1-1") {
				return obisEntry{code, e.name, e.unit}
			}
		}
		if !o.further {
			break
		}
	}
	return obisEntry{code, code, asText}
}

// splitOBIS parts a code as in 1-0 and 1.8.0. Meters may leave the first part out,
// pad the numbers, write C for 96, and add *255 for "the present value".
func splitOBIS(code string) (medium, item string) {
	medium, item, found := strings.Cut(code, ":")
	if !found {
		medium, item = "", code
	}
	groups := strings.Split(strings.TrimSuffix(item, "*255"), ".")
	if len(groups) == 4 && groups[3] == "255" {
		groups = groups[:3]
	}
	for i, group := range groups {
		if len(group) == 2 {
			groups[i] = strings.TrimPrefix(group, "0")
		} else if group == "C" {
			groups[i] = "96"
		}
	}
	return medium, strings.Join(groups, ".")
}

// add gives v the entry's name and unit, and returns that name. If the name is
// taken, or the unit shows that this meter means something else, v keeps its code.
func (o *obis) add(e obisEntry, v telemetry.Value) (name string) {
	name = e.name
	if o.has(name) {
		name = e.code
	} else if e.unit != asText && e.unit != asCount && v.Unit != "" {
		var err error
		if v, err = v.In(e.unit); err != nil {
			name = e.code
		}
	}
	o.fields = append(o.fields, v.Named(name))
	return name
}

func (o *obis) has(name string) bool {
	return slices.ContainsFunc(o.fields, func(f telemetry.Field) bool { return f.Name == name })
}
