package serialio

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
)

// compileModbus turns the register maps into a poller.
func (p *plan) compileModbus(report reporter) {
	if len(p.Devices) == 0 {
		report("format", "Modbus needs a register map: add a [[serial.device]] with a profile, or with [[serial.device.point]] blocks")
	}
	if p.CommandTopic != "" {
		report("command_topic", "Modbus takes writes on DEVICE/POINT/set instead; remove it, and mark points writable")
	}
	if p.line.DataBits != 8 && p.line.DataBits != 0 && !p.speaksModbusTCP() {
		report("line", `Modbus RTU needs 8 data bits, as in "8N1" or "8E1"`)
	}
	report.fixedTopic("topic", p.Topic)
	report.atLeast("response_timeout", p.ResponseTimeout, time.Millisecond)
	report.atLeast("frame_gap", p.FrameGap, 0)
	if p.FrameGap != 0 && p.speaksModbusTCP() {
		report("frame_gap", "Modbus TCP has no gaps between frames; remove it, or write rtuovertcp:// for a transparent converter")
	}
	if p.IdleTimeout > 0 && !slices.ContainsFunc(p.Devices, func(d Device) bool { return d.Interval < p.IdleTimeout }) {
		report("idle_timeout", "it must be longer than a device's interval")
	}
	units := make([]modbus.Unit, len(p.Devices))
	for i, d := range p.Devices {
		p.checkDevice(report.under("device", i), d, p.Devices[:i])
		units[i] = d.compile(report.under("device", i))
		units[i].Timeout = cmp.Or(d.ResponseTimeout, p.ResponseTimeout)
		p.applyFields(report, units[i].Points)
		p.unitComposers = append(p.unitComposers, p.composerFor(d))
	}
	p.poller = modbus.NewPoller(units, p.MaxBackoff)
}

// applyFields gives the points what they must know of the field blocks.
func (p *plan) applyFields(report reporter, points []modbus.Point) {
	for j, f := range p.Fields {
		for i := range points {
			point := &points[i]
			if point.Name != f.Name {
				continue
			}
			if point.Writable && f.Unit != "" {
				report.under("field", j)("unit", "the point would be read in this unit and written in its own; set scale and unit on the point instead")
			}
			for _, n := range f.Invalid {
				if point.MeansUnscaled(n) {
					point.Invalid = append(slices.Clip(point.Invalid), n)
				}
			}
		}
	}
}

func (p *plan) composerFor(d Device) *compose.Composer {
	topic, err := compose.ParseTemplate(d.Topic)
	if err != nil { // checkDevice has reported it.
		return nil
	}
	composer := p.newComposer(topic, d.withDeadbands(p.rules()))
	for _, point := range d.Points {
		if point.Unit != "" && !d.findsModels() {
			composer.Expect(point.Name, point.Unit)
		}
	}
	return composer
}

func (p *plan) checkDevice(report reporter, d Device, earlier []Device) {
	nameTaken := slices.ContainsFunc(earlier, func(e Device) bool { return e.Name == d.Name })
	report.name(d.Name, nameTaken)
	if p.speaksModbusTCP() && d.UnitID != nil {
		report.within("unit_id", *d.UnitID, 0, 255)
	} else if d.UnitID == nil || *d.UnitID < 1 || *d.UnitID > 255 {
		report("unit_id", "set it to the device's address on the line, from 1 to 255; most leave the factory as 1")
	}
	report.atLeast("response_timeout", d.ResponseTimeout, 0)
	report.atLeast("connect_delay", d.ConnectDelay, 0)
	report.atLeast("interval", d.Interval, time.Millisecond)
	report.within("max_registers", d.MaxRegisters, 1, modbus.ReadRegistersMax)
	report.within("max_gap", d.MaxGap, 0, modbus.ReadRegistersMax)
	if d.Topic != p.Topic+"/"+d.Name {
		report.fixedTopic("topic", d.Topic)
	}
	if !nameTaken && (d.Topic == *p.AvailabilityTopic || slices.ContainsFunc(earlier, func(e Device) bool { return e.Topic == d.Topic })) {
		report("topic", fmt.Sprintf("the port already publishes on %q; choose another", d.Topic))
	}
	if d.readsNothing() {
		report("name", "the device has nothing to read: set profile, or add a [[serial.device.point]] that is not write_only")
	}
}

func (d Device) readsNothing() bool {
	return !slices.ContainsFunc(d.Points, func(point Point) bool { return !point.WriteOnly })
}

func (d Device) findsModels() bool {
	return slices.ContainsFunc(d.Points, func(point Point) bool { return point.Models != nil })
}

func (d Device) withDeadbands(rules []compose.Rule) []compose.Rule {
	for _, point := range d.Points {
		if point.Deadband == nil {
			continue
		}
		i := slices.IndexFunc(rules, func(r compose.Rule) bool { return r.Path == point.Name })
		if i < 0 {
			i, rules = len(rules), append(rules, compose.Rule{Path: point.Name})
		}
		rules[i].Deadband = point.Deadband
	}
	return rules
}

func (d Device) compile(report reporter) modbus.Unit {
	unit := modbus.Unit{
		ID: byte(*cmp.Or(d.UnitID, new(0))), Interval: d.Interval, MaxGap: d.MaxGap, MaxRegisters: d.MaxRegisters, WriteMultiple: d.WriteMultiple,
	}
	unit.Points = make([]modbus.Point, 0, len(d.Points))
	order, err := modbus.ParseOrder(d.WordOrder)
	report.ifError("word_order", err)
	for i, point := range d.Points {
		report := report.under("point", i)
		report.name(point.Name, point.Name == availabilityLevel || point.Name == compose.UnitsLevel || slices.ContainsFunc(d.Points[:i], point.clashes))
		compiled := point.compile(report, order)
		if count := compiled.Extent().Count; count > d.MaxRegisters && d.MaxRegisters > 0 {
			report("name", fmt.Sprintf("the point spans %d registers, and one request may read %d", count, d.MaxRegisters))
		}
		unit.Points = append(unit.Points, compiled)
	}
	return unit
}

// clashes reports whether one reading could have both points under one name.
func (p Point) clashes(other Point) bool {
	return p.Name == other.Name &&
		(p.Models == nil || other.Models == nil || slices.ContainsFunc(p.Models, func(id int) bool { return slices.Contains(other.Models, id) }))
}

func (p Point) compile(report reporter, order modbus.Order) modbus.Point {
	c := modbus.Point{
		Name: p.Name, Count: 1, Order: order, Scale: *cmp.Or(p.Scale, new(1.0)), Offset: p.Offset,
		Min: *cmp.Or(p.Min, new(math.Inf(-1))), Max: *cmp.Or(p.Max, new(math.Inf(1))),
		Writable: p.Writable || p.WriteOnly, WriteOnly: p.WriteOnly,
		Invalid: p.Invalid, Unit: p.Unit, Models: p.Models,
	}
	if c.Table, c.Address = p.place(report); c.Table == 0 || !p.compileType(report, &c) {
		return c
	}
	// The device's order is about values that span registers.
	if c.Count == 1 || c.Encoding == modbus.String {
		c.Order = modbus.Order{}
	}
	if p.WordOrder != "" {
		var err error
		c.Order, err = modbus.ParseOrder(p.WordOrder)
		report.ifError("word_order", err)
	}
	if p.Register != nil && c.Address+c.Count > 1<<16 {
		report("register", "the point runs past the last register")
	} else if p.Register == nil {
		report.within("address", c.Address, 0, 1<<16-c.Count)
	}
	report.arithmetic(p.Scale, p.Offset, p.Deadband)
	c.ScaleAddress = p.placeScale(report, c.Table)
	p.checkUse(report, c)
	return c
}

func (p Point) place(report reporter) (table modbus.Table, address int) {
	var err error
	switch {
	case p.Register != nil && p.Address != nil:
		report("register", "set either register or address, not both")
	case p.Models != nil && (p.Address == nil || p.ScaleRegister != nil || cmp.Or(p.Table, "holding") != "holding"):
		report("model", "a point in a SunSpec model is placed by address alone, which counts from the model's id")
	case p.Models != nil:
		return modbus.HoldingRegisters, *p.Address
	case p.Register != nil:
		table, address, err = modbus.ParseRegister(*p.Register)
		report.ifError("register", err)
		if err == nil && p.Table != "" && p.Table != table.String() {
			report("table", fmt.Sprintf("register %d is in the %s table; remove table, or use address", *p.Register, table))
		}
	case p.Address == nil:
		report("name", `say where the point is: table = "holding" with address = 0, or register = 40001`)
	case p.Table == "":
		report("address", "set table too (coil, discrete, holding or input); for numbers like 40001, write register instead of address")
	default:
		table, err = modbus.ParseTable(p.Table)
		report.ifError("table", err)
		address = *p.Address
	}
	return table, address
}

func (p Point) placeScale(report reporter, table modbus.Table) *int {
	if p.ScaleRegister == nil {
		report.within("scale_address", *cmp.Or(p.ScaleAddress, new(0)), 0, 1<<16-1)
		return p.ScaleAddress
	}
	switch own, address, err := modbus.ParseRegister(*p.ScaleRegister); {
	case p.ScaleAddress != nil:
		report("scale_register", "set either scale_register or scale_address, not both")
	case err != nil:
		report.ifError("scale_register", err)
	case own != table:
		report("scale_register", fmt.Sprintf("it is read together with the point, so it must be in the %s table too", table))
	default:
		return &address
	}
	return nil
}

func (p Point) compileType(report reporter, c *modbus.Point) (ok bool) {
	usual := "uint16"
	if c.Table.HoldsBits() || p.Bit != nil {
		usual = "bit"
	}
	encoding, count, err := modbus.ParseType(cmp.Or(p.Type, usual))
	isString := encoding == modbus.String
	switch {
	case err != nil:
		report.ifError("type", err)
	case c.Table.HoldsBits() && (encoding != modbus.Bit || p.Bit != nil):
		report("type", fmt.Sprintf("each address in the %s table is one bit; remove type and bit", c.Table))
	case !c.Table.HoldsBits() && (encoding == modbus.Bit) != (p.Bit != nil):
		report("type", `one bit of a register needs type = "bit" and bit = 0 (the lowest) to 15`)
	case isString && (p.Length < 1 || p.Length > modbus.WriteRegistersMax), !isString && p.Length != 0:
		report("length", fmt.Sprintf("a string, and only a string, needs its length in registers, from 1 to %d", modbus.WriteRegistersMax))
	default:
		c.Encoding, c.Count, c.Bit = encoding, count+p.Length, *cmp.Or(p.Bit, new(0))
		report.within("bit", c.Bit, 0, 15)
		return true
	}
	return false
}

func (p Point) checkUse(report reporter, c modbus.Point) {
	limited := p.Min != nil || p.Max != nil
	switch {
	case (c.Encoding == modbus.Bit || c.Encoding == modbus.String) && (p.Scale != nil || p.Offset != 0 || limited || p.Invalid != nil || c.ScaleAddress != nil):
		report("type", "only numbers can have a scale, offset, invalid, min or max")
	case c.Writable && (c.ScaleAddress != nil || p.Models != nil):
		report("writable", "a point whose scale or place the device decides cannot be written; add one with a fixed address and scale")
	case c.Writable && !c.Table.Writable():
		report("writable", fmt.Sprintf("the %s table is read-only", c.Table))
	case c.Writable && p.Bit != nil:
		report("writable", "writing one bit would overwrite the other 15; make the whole register a writable point")
	case limited && !c.Writable:
		report("writable", "min and max limit writes; set writable = true, or remove them")
	case math.IsNaN(c.Min) || math.IsNaN(c.Max) || c.Min > c.Max:
		report("min", "min and max must be numbers, the smaller first")
	}
}

// looksLikeRegister reports whether Address may have been meant as in 40001.
func (p Point) looksLikeRegister() bool {
	if p.Address == nil {
		return false
	}
	table, _, err := modbus.ParseRegister(*p.Address)
	return err == nil && table.String() == p.Table
}
