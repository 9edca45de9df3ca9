package modbus

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ParseTable reads the name of a table.
func ParseTable(name string) (Table, error) {
	if i := slices.Index(tableNames[:], name); i > 0 {
		return Table(i), nil
	}
	return 0, fmt.Errorf("%q is not one of %s", name, strings.Join(tableNames[1:], ", "))
}

// ParseRegister reads the notation in which the first digit names the table and
// the rest counts from 1: 40001 and 400001 are both holding register 0. Coils
// would start with 0, which leaves them no different from a plain address.
func ParseRegister(register int) (t Table, address int, err error) {
	digits := strconv.Itoa(register)
	number, _ := strconv.Atoi(digits[1:])
	switch digits[0] {
	case '1':
		t = DiscreteInputs
	case '3':
		t = InputRegisters
	case '4':
		t = HoldingRegisters
	}
	if t == 0 || len(digits) < 5 || len(digits) > 6 || number < 1 || number > 1<<16 {
		return 0, 0, errors.New("a register number starts at 10001 (discrete), 30001 (input) or 40001 (holding); " +
			"for any other notation use table and address, which counts from 0")
	}
	return t, number - 1, nil
}

var types = [...]struct {
	name, alias string
	encoding    Encoding
	registers   int
}{
	{"uint16", "u16", Unsigned, 1}, {"int16", "i16", Signed, 1},
	{"uint32", "u32", Unsigned, 2}, {"int32", "i32", Signed, 2},
	{"uint64", "u64", Unsigned, 4}, {"int64", "i64", Signed, 4},
	{"float32", "f32", Float, 2}, {"float64", "f64", Float, 4},
	{"bit", "bool", Bit, 1}, {"string", "text", String, 0},
}

// ParseType reads the name of a type. A string has no size of its own.
func ParseType(name string) (e Encoding, registers int, err error) {
	var names []string
	for _, t := range types {
		if name == t.name || name == t.alias {
			return t.encoding, t.registers, nil
		}
		names = append(names, t.name)
	}
	return 0, 0, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
}

// ParseOrder reads a word order, in which a is the most significant byte.
func ParseOrder(name string) (Order, error) {
	i := slices.Index([]string{"abcd", "badc", "cdab", "dcba"}, strings.ToLower(name))
	if i < 0 {
		return Order{}, fmt.Errorf("%q is not one of abcd (most significant first), cdab, badc, dcba", name)
	}
	return Order{SwapWords: i&2 != 0, SwapBytes: i&1 != 0}, nil
}
