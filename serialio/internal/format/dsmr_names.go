package format

import "strings"

var obisNames = [...]struct {
	code, name string
	// number says that the value is one, even without a unit.
	number bool
}{
	{"1-3:0.2.8", "version", false},
	{"0-0:96.1.4", "version_be", false},
	{"0-0:1.0.0", "time", false},
	{"0-0:96.1.1", "equipment_id", false},
	{"0-0:96.14.0", "tariff", true},
	{"1-0:1.8.0", "energy_import", true},
	{"1-0:1.8.1", "energy_import_tariff1", true},
	{"1-0:1.8.2", "energy_import_tariff2", true},
	{"1-0:2.8.0", "energy_export", true},
	{"1-0:2.8.1", "energy_export_tariff1", true},
	{"1-0:2.8.2", "energy_export_tariff2", true},
	{"1-0:1.7.0", "power_import", true},
	{"1-0:2.7.0", "power_export", true},
	{"1-0:21.7.0", "power_import_l1", true},
	{"1-0:41.7.0", "power_import_l2", true},
	{"1-0:61.7.0", "power_import_l3", true},
	{"1-0:22.7.0", "power_export_l1", true},
	{"1-0:42.7.0", "power_export_l2", true},
	{"1-0:62.7.0", "power_export_l3", true},
	{"1-0:32.7.0", "voltage_l1", true},
	{"1-0:52.7.0", "voltage_l2", true},
	{"1-0:72.7.0", "voltage_l3", true},
	{"1-0:31.7.0", "current_l1", true},
	{"1-0:51.7.0", "current_l2", true},
	{"1-0:71.7.0", "current_l3", true},
	{"0-0:96.7.21", "power_failures", true},
	{"0-0:96.7.9", "long_power_failures", true},
	{"1-0:99.97.0", "power_failure_log", false},
	{"1-0:32.32.0", "voltage_sags_l1", true},
	{"1-0:52.32.0", "voltage_sags_l2", true},
	{"1-0:72.32.0", "voltage_sags_l3", true},
	{"1-0:32.36.0", "voltage_swells_l1", true},
	{"1-0:52.36.0", "voltage_swells_l2", true},
	{"1-0:72.36.0", "voltage_swells_l3", true},
	{"0-0:96.13.0", "message", false},
}

// obisName returns the name to publish a code under, which is the code itself
// if it has no other.
func obisName(code string) (name string, number bool) {
	for _, known := range obisNames {
		if known.code == code {
			return known.name, known.number
		}
	}
	// Gas, water and heat meters hang on M-Bus channels 1 to 4, in any order.
	channel, item, _ := strings.Cut(strings.TrimPrefix(code, "0-"), ":")
	if len(channel) == 1 && channel >= "1" && channel <= "4" {
		switch item {
		case "24.1.0":
			return "mbus" + channel + "_type", true
		case "96.1.0":
			return "mbus" + channel + "_id", false
		case "24.2.1", "24.2.3", "24.3.0":
			return "mbus" + channel + "_reading", true
		}
	}
	return code, false
}
