package telemetry

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Unit is a unit of measurement from the table.
type Unit struct {
	// Symbol is its usual spelling, which is also Home Assistant's.
	Symbol string
	// Class is the Home Assistant device class that the unit settles and that takes
	// it. It is empty for the likes of % and m³, which measure many things.
	Class string

	quantity       *quantity
	factor, offset float64
}

// unitIndex has every unit in the order of the table, and by its spellings.
type unitIndex struct {
	all           []Unit
	exact, folded map[string]int
}

var units = sync.OnceValue(func() *unitIndex {
	x := &unitIndex{exact: map[string]int{}, folded: map[string]int{}}
	for i := range quantities {
		q := &quantities[i]
		for _, row := range q.units {
			x.add(q, row, "", 1)
			for _, p := range prefixFactors {
				if strings.Contains(row.prefixes, p.prefix) {
					x.add(q, row, p.prefix, p.factor)
				}
			}
		}
	}
	return x
})

func (x *unitIndex) add(q *quantity, row unitRow, prefix string, factor float64) {
	u := Unit{Symbol: prefix + row.symbol, quantity: q, factor: factor * row.factor, offset: row.offset}
	if slices.Contains(strings.Fields(q.classUnits), u.Symbol) {
		u.Class = q.class
	}
	x.exact[u.Symbol] = len(x.all)
	for spelling := range strings.FieldsSeq(row.spellings) {
		if prefix != "n" { // NW and NA are no nanowatts and nanoamperes.
			x.folded[prefix+strings.ToLower(spelling)] = len(x.all)
		}
	}
	x.all = append(x.all, u)
}

// find lets the case of a spelling differ, but for the prefixes m and M.
func (x *unitIndex) find(text string) (Unit, bool) {
	for _, micro := range [...]string{"u", "\u03bc"} {
		if rest, found := strings.CutPrefix(text, micro); found {
			text = "µ" + rest
		}
	}
	i, found := x.exact[text]
	if rest, mega := strings.CutPrefix(text, "M"); mega && !found {
		i, found = x.folded["M"+strings.ToLower(rest)]
	}
	if !found {
		i, found = x.folded[strings.ToLower(strings.ReplaceAll(text, " ", ""))]
	}
	return x.all[i], found
}

// LookupUnit finds a unit by any usual spelling: °C for degC, m³ for m3. A
// multiple, as in "0.01 kWh", is a unit too.
func LookupUnit(text string) (u Unit, known bool) {
	if u, known = units().find(text); known {
		return u, true
	}
	number, symbol, _ := strings.Cut(text, " ")
	multiple, err := strconv.ParseFloat(number, 64)
	if u, known = units().find(symbol); !known || err != nil || !(multiple > 0) || math.IsInf(multiple, 0) || u.offset != 0 {
		return Unit{}, false
	}
	return Unit{Symbol: number + " " + u.Symbol, quantity: u.quantity, factor: multiple * u.factor}, true
}

// Spell returns the usual spelling of a unit, or the text itself if it is not in the table.
func Spell(unit string) string {
	if u, known := LookupUnit(unit); known {
		return u.Symbol
	}
	return unit
}

// conversion returns the scale and offset that turn a number of u into one of to.
func (u Unit) conversion(to Unit) (scale, offset float64) {
	scale = significant(u.factor/to.factor, 15)
	return scale, significant(u.offset*scale-to.offset, 15)
}

func significant(f float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'e', digits-1, 64), 64) // It is a number.
	return rounded
}

// In returns v converted to unit. A value without a unit is taken to have it.
func (v Value) In(unit string) (Value, error) {
	if v.Unit == unit || v.Unit == "" || v.Kind != Number {
		return v.Of(unit), nil
	}
	from, known := LookupUnit(v.Unit)
	to, _ := LookupUnit(unit)
	singular := func(s string) string { return strings.TrimSuffix(strings.ToLower(s), "s") }
	if !known && singular(v.Unit) == singular(unit) {
		return v.Of(unit), nil
	}
	if !known || from.quantity != to.quantity {
		return v, fmt.Errorf("%.20q cannot be converted to %.20q", v.Unit, unit)
	}
	scale, offset := from.conversion(to)
	converted := v.Scaled(scale, offset)
	// A factor like 5/9 has no last digit, so the result would end in noise.
	if converted.Kind == Number && significant(scale, 12) != scale {
		converted = Float(significant(math.Round(converted.Float*1e10)/1e10, 10), 64)
	}
	return converted.Of(unit), nil
}

// ScaledUnit returns the unit that a number has after it is scaled: V for mV times
// 0.001. It is empty if that is no conversion. An offset alone keeps the unit.
func ScaledUnit(unit string, scale, offset float64) string {
	const tolerance = 1e-4      // for a factor that was written with five digits
	from, _ := LookupUnit(unit) // An unknown one has no quantity.
	for _, to := range units().all {
		if to.quantity != from.quantity || scale == 1 && offset == 0 {
			continue
		}
		s, o := from.conversion(to)
		if math.Abs(s/scale-1) < tolerance && (o == 0 && scale != 1 || o != 0 && math.Abs(offset/o-1) < 10*tolerance) {
			return to.Symbol
		}
	}
	if scale == 1 {
		return unit
	}
	return ""
}
