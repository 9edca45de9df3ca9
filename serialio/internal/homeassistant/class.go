package homeassistant

import (
	"slices"
	"strings"
	"unicode"
)

// The state classes.
const (
	measurement     = "measurement"
	total           = "total"
	totalIncreasing = "total_increasing"
)

type words []string

// classesByName settles what a unit alone leaves open. The first match holds.
var classesByName = []struct {
	units, names words
	class        string
}{
	{words{"%"}, words{"humidity", "hum", "rh"}, "humidity"},
	{words{"%"}, words{"battery", "soc"}, "battery"},
	{words{"%"}, words{"moisture"}, "moisture"},
	{words{"%", ""}, words{"pf", "powerfactor"}, "power_factor"},
	{volumes, words{"level", "tank"}, "volume_storage"},
	{volumes, storeWords, "volume_storage"},
	{words{"m³", "L", "ft³"}, words{"gas"}, "gas"},
	{volumes, words{"water"}, "water"},
	{words{"Wh", "kWh", "MWh"}, storeWords, "energy_storage"},
	{words{"ppm"}, words{"co2"}, "carbon_dioxide"},
	{densities, words{"pm25"}, "pm25"},
	{densities, words{"pm10"}, "pm10"},
	{densities, words{"pm1"}, "pm1"},
}

var (
	volumes      = words{"m³", "L", "ft³", "gal"}
	densities    = words{"µg/m³", "μg/m³"}
	totalClasses = words{"energy", "reactive_energy", "gas", "water"}

	// storeWords mark an amount that rises and falls.
	storeWords = words{"capacity", "remaining", "stored", "available"}
	// pastWords mark the sum of a period that is over, which must not be added up again.
	// H22 is Victron's label for yesterday's yield.
	pastWords = words{"yesterday", "previous", "last", "h22"}
	// periodWords mark a counter that starts again from zero as a matter of course.
	periodWords = words{"today", "daily", "day", "week", "weekly", "month", "monthly", "year", "yearly", "session", "trip", "partial"}
	// lifetimeWords mark a meter's register, which never starts again.
	lifetimeWords = words{"import", "export", "total", "lifetime", "net", "reading"}
)

// A meaning is how Home Assistant is to keep a number.
type meaning struct{ deviceClass, stateClass string }

func (m meaning) isTotal() bool { return m.stateClass == total || m.stateClass == totalIncreasing }

func meaningOf(f *Field) meaning {
	own := slices.Concat(wordsOf(f.Name), wordsOf(f.Key))
	named := func(list words) bool {
		return slices.ContainsFunc(own, func(word string) bool { return slices.Contains(list, word) })
	}
	class := f.Class
	for _, c := range classesByName {
		if slices.Contains(c.units, f.Unit) && named(c.names) {
			class = c.class
			break
		}
	}
	switch {
	case !slices.Contains(totalClasses, class):
		return meaning{class, measurement}
	case named(pastWords):
		return meaning{class, ""}
	case named(lifetimeWords) && !named(periodWords):
		return meaning{class, total}
	default:
		return meaning{class, totalIncreasing}
	}
}

// wordsOf returns a name's words in lower case, and each pair of neighbours
// joined, so that "PM2.5" has "pm25".
func wordsOf(name string) []string {
	all := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for i := range max(len(all)-1, 0) {
		all = append(all, all[i]+all[i+1])
	}
	return all
}
