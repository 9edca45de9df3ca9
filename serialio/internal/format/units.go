package format

import "strings"

// Only a known unit is taken off a number: 12AB, 1.5k and "3 May" are not 12,
// 1.5 and 3. Each list has a space on both sides of each entry.
const (
	// prefixedUnits may follow an SI prefix.
	prefixedUnits = " m g s A V W Wh Ah VA VAh var VAr varh VArh Hz Pa bar N Nm J l L T S Ω Ω ohm Ohm lx Sv mol "
	siPrefixes    = "nuµμmchkMG"
	// wordUnits match in any case.
	wordUnits = " % %rh rh ‰ ° °c °f °k ºc ºf *c *f ℃ ℉ c f deg degc degf degrees celsius fahrenheit kelvin percent" +
		" v volt volts amp amps watt watts kwh kw hz hpa kpa mbar psi atm mmhg inhg ppm ppb lux lm ntu ph cpm" +
		" db dba dbm rpm bpm mph kph kmh kn kt knots kg lb lbs oz ft inch inches mi meters metres" +
		" sec min h hr hrs bytes kb mb gal gpm lpm "
)

// isUnit reports whether text is a unit of measurement, such as °C, hPa or µg/m³.
func isUnit(text string) bool {
	if len(text) > 16 {
		return false
	}
	over, under, divided := strings.Cut(text, "/")
	return isSimpleUnit(over) && (!divided || isSimpleUnit(under))
}

func isSimpleUnit(text string) bool {
	if text == "K" || text == "in" || listed(wordUnits, strings.ToLower(strings.ReplaceAll(text, " ", ""))) {
		return true
	}
	for _, power := range [...]string{"2", "3", "²", "³", "^2", "^3"} {
		if base, raised := strings.CutSuffix(text, power); raised && (strings.HasSuffix(base, "m") || base == "s") {
			text = base
		}
	}
	for _, prefix := range siPrefixes {
		if base, prefixed := strings.CutPrefix(text, string(prefix)); prefixed && listed(prefixedUnits, base) {
			return true
		}
	}
	return listed(prefixedUnits, text)
}

func listed(list, word string) bool {
	return word != "" && !strings.Contains(word, " ") && strings.Contains(list, " "+word+" ")
}
