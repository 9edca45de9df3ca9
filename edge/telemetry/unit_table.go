package telemetry

// A quantity is what several units measure, so that they convert into each other.
type quantity struct {
	// class is Home Assistant's device class, and classUnits the units that it takes
	// with it. Quantities whose class depends on what is measured have none.
	class, classUnits string
	units             []unitRow
}

// A unitRow is factor of its quantity's first unit, after adding offset.
type unitRow struct {
	symbol         string
	factor, offset float64
	// prefixes are the SI prefixes that it takes.
	prefixes string
	// spellings are its other names. Those in lower case match in any case.
	spellings string
}

// quantities is the one table of units. Its lists are separated by spaces.
var quantities = [...]quantity{
	{"voltage", "V mV µV kV", []unitRow{{"V", 1, 0, "nµmk", "v volt volts vdc vac vrms"}}},
	{"current", "A mA", []unitRow{{"A", 1, 0, "nµmk", "a amp amps adc aac arms"}}},
	{"power", "mW W kW MW GW", []unitRow{{"W", 1, 0, "nµmkMG", "w watt watts"}}},
	{"apparent_power", "VA kVA", []unitRow{{"VA", 1, 0, "mkM", "va"}}},
	{"reactive_power", "var kvar", []unitRow{{"var", 1, 0, "mkM", "var"}}},
	{"energy", "J kJ MJ GJ mWh Wh kWh MWh GWh", []unitRow{{"J", 1, 0, "mkMG", ""}, {"Wh", 3600, 0, "mkMG", "wh"}}},
	{"reactive_energy", "varh kvarh", []unitRow{{"varh", 1, 0, "kM", "varh"}}},
	{"", "", []unitRow{{"VAh", 1, 0, "kM", "vah"}}},
	{"", "", []unitRow{{"Ah", 1, 0, "µmk", ""}}},
	{"", "", []unitRow{{"Ω", 1, 0, "µmkMG", "\u2126 ohm ohms"}}},
	{"", "", []unitRow{{"S", 1, 0, "nµm", ""}}},
	{"", "", []unitRow{{"T", 1, 0, "nµm", ""}}},
	{"frequency", "Hz kHz MHz GHz", []unitRow{{"Hz", 1, 0, "mkMG", "hz"}}},
	{"temperature", "°C °F K", []unitRow{
		{"°C", 1, 0, "", "c °c ºc *c ℃ degc celsius"},
		{"°F", 5.0 / 9, -32, "", "f °f ºf *f ℉ degf fahrenheit"},
		{"K", 1, -273.15, "", "°k kelvin"},
	}},
	{"pressure", "Pa hPa kPa bar cbar mbar mmHg inHg psi", []unitRow{
		{"Pa", 1, 0, "mhkM", "pa"}, {"bar", 1e5, 0, "mc", "bar"}, {"psi", 6894.757293168, 0, "", "psi"},
		{"atm", 101325, 0, "", "atm"}, {"mmHg", 133.322387415, 0, "", "mmhg"}, {"inHg", 3386.389, 0, "", "inhg"},
	}},
	{"weight", "kg g mg µg oz lb", []unitRow{
		{"g", 1, 0, "nµmk", "g gram grams"}, {"t", 1e6, 0, "", ""}, {"lb", 453.59237, 0, "", "lb lbs"}, {"oz", 28.349523125, 0, "", "oz"},
	}},
	{"distance", "km m cm mm mi in ft", []unitRow{
		{"m", 1, 0, "nµmck", "meters metres"}, {"in", 0.0254, 0, "", "inch inches"}, {"ft", 0.3048, 0, "", "ft"}, {"mi", 1609.344, 0, "", "mi"},
	}},
	{"", "", []unitRow{{"m²", 1, 0, "", "m2 m^2"}, {"cm²", 1e-4, 0, "", "cm2 cm^2"}, {"mm²", 1e-6, 0, "", "mm2 mm^2"}}},
	{"", "", []unitRow{
		{"L", 1, 0, "µmch", "l"}, {"m³", 1000, 0, "", "m3 m^3"}, {"dm³", 1, 0, "", "dm3"}, {"cm³", 1e-3, 0, "", "cm3 cm^3"},
		{"ft³", 28.316846592, 0, "", "ft3"}, {"gal", 3.785411784, 0, "", "gal"},
	}},
	{"volume_flow_rate", "L/min m³/h gal/min", []unitRow{
		{"L/min", 1, 0, "m", "l/min lpm"}, {"L/h", 1.0 / 60, 0, "", "l/h"}, {"L/s", 60, 0, "m", "l/s"},
		{"m³/h", 1000.0 / 60, 0, "", "m3/h"}, {"gal/min", 3.785411784, 0, "", "gal/min gpm"},
	}},
	{"speed", "m/s mm/s km/h mph kn", []unitRow{
		{"m/s", 1, 0, "mc", ""}, {"km/h", 1 / 3.6, 0, "", "km/h kph kmh"}, {"mph", 0.44704, 0, "", "mph"}, {"kn", 1852.0 / 3600, 0, "", "kn kt knots"},
	}},
	{"", "", []unitRow{{"m/s²", 1, 0, "", "m/s2 m/s^2"}}},
	{"duration", "d h min s ms", []unitRow{
		{"s", 1, 0, "nµm", "sec secs second seconds"}, {"min", 60, 0, "", "min mins minute minutes"},
		{"h", 3600, 0, "", "h hr hrs hour hours"}, {"d", 86400, 0, "", "day days"},
	}},
	{"", "", []unitRow{{"°", 1, 0, "", "º deg degree degrees"}}},
	{"", "", []unitRow{{"°/s", 1, 0, "", "deg/s dps"}}},
	{"", "", []unitRow{{"%", 1, 0, "", "%rh rh percent"}, {"‰", 0.1, 0, "", ""}}},
	{"", "", []unitRow{{"ppm", 1, 0, "", "ppm"}, {"ppb", 1e-3, 0, "", "ppb"}}},
	{"", "", []unitRow{{"g/m³", 1, 0, "µmk", "g/m3 g/m^3"}, {"g/L", 1000, 0, "µm", "g/l"}}},
	{"conductivity", "S/cm mS/cm µS/cm", []unitRow{{"S/cm", 1, 0, "µm", ""}}},
	{"illuminance", "lx", []unitRow{{"lx", 1, 0, "k", "lx lux"}}},
	{"irradiance", "W/m²", []unitRow{{"W/m²", 1, 0, "mk", "w/m2 w/m^2"}}},
	{"signal_strength", "dBm", []unitRow{{"dBm", 1, 0, "", "dbm"}}},
	{"sound_pressure", "dBA", []unitRow{{"dBA", 1, 0, "", "dba"}}},
	{"", "", []unitRow{{"dB", 1, 0, "", "db"}}},
	{"", "", []unitRow{{"N", 1, 0, "mkM", ""}}},
	{"", "", []unitRow{{"Nm", 1, 0, "mk", ""}}},
	{"", "", []unitRow{{"Sv", 1, 0, "nµm", ""}}},
	{"", "", []unitRow{{"mol", 1, 0, "nµm", ""}}},
	{"", "", []unitRow{{"lm", 1, 0, "", "lm"}}},
	{"", "", []unitRow{{"NTU", 1, 0, "", "ntu"}}},
	{"", "", []unitRow{{"pH", 1, 0, "", "ph"}}},
	{"", "", []unitRow{{"rpm", 1, 0, "", "rpm"}}},
	{"", "", []unitRow{{"bpm", 1, 0, "", "bpm"}}},
	{"", "", []unitRow{{"cpm", 1, 0, "", "cpm"}}},
	{"", "", []unitRow{
		{"bytes", 1, 0, "", "byte bytes"}, {"kB", 1e3, 0, "", "kb"}, {"MB", 1e6, 0, "", "mb"}, {"KiB", 1 << 10, 0, "", "kib"}, {"MiB", 1 << 20, 0, "", "mib"},
	}},
}

var prefixFactors = [...]struct {
	prefix string
	factor float64
}{{"n", 1e-9}, {"µ", 1e-6}, {"m", 1e-3}, {"c", 1e-2}, {"h", 1e2}, {"k", 1e3}, {"M", 1e6}, {"G", 1e9}}
