package homeassistant

import (
	"cmp"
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

// classesByName settles what a unit alone leaves open. The first match holds, and
// "-" stands for no unit.
var classesByName = []struct{ units, words, class string }{
	{"%", "humidity hum rh", "humidity"},
	{"%", "battery soc", "battery"},
	{"%", "moisture", "moisture"},
	{"% -", "pf powerfactor", "power_factor"},
	{"m³ L ft³ gal", "level tank " + storeWords, "volume_storage"},
	{"m³ L ft³", "gas", "gas"},
	{"m³ L ft³ gal", "water", "water"},
	{"Wh kWh MWh", storeWords, "energy_storage"},
	{"ppm", "co2", "carbon_dioxide"},
	{"µg/m³ μg/m³", "pm25", "pm25"},
	{"µg/m³ μg/m³", "pm10", "pm10"},
	{"µg/m³ μg/m³", "pm1", "pm1"},
}

const (
	// storeWords mark an amount that rises and falls.
	storeWords = "capacity remaining stored available"
	// pastWords mark the sum of a period that is over, which must not be added up again.
	// H22 is Victron's label for yesterday's yield.
	pastWords = "yesterday previous last h22"
	// periodWords mark a counter that starts again from zero as a matter of course.
	periodWords = "today daily day week weekly month monthly year yearly session trip partial"
	// lifetimeWords mark a meter's register, which never starts again.
	lifetimeWords = "import export total lifetime net reading"
)

// A meaning is how Home Assistant is to keep a number.
type meaning struct{ deviceClass, stateClass string }

func (m meaning) isTotal() bool { return m.stateClass == total || m.stateClass == totalIncreasing }

func meaningOf(f *Field) meaning {
	words := slices.Concat(wordsOf(f.Name), wordsOf(f.Key))
	named := func(list string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return isOneOf(word, list) })
	}
	class := f.Class
	for _, c := range classesByName {
		if isOneOf(cmp.Or(f.Unit, "-"), c.units) && named(c.words) {
			class = c.class
			break
		}
	}
	switch {
	case !isOneOf(class, "energy reactive_energy gas water"):
		return meaning{class, measurement}
	case named(pastWords):
		return meaning{class, ""}
	case named(lifetimeWords) && !named(periodWords):
		return meaning{class, total}
	default:
		return meaning{class, totalIncreasing}
	}
}

func isOneOf(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

// wordsOf returns a name's words in lower case, and each pair of neighbours
// joined, so that "PM2.5" has "pm25".
func wordsOf(name string) []string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for i := range max(len(words)-1, 0) {
		words = append(words, words[i]+words[i+1])
	}
	return words
}
