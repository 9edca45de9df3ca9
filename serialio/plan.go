package serialio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/format"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

const modbusFormat = "modbus"

// plan is one version of a port's Settings, made ready to run.
type plan struct {
	Settings
	selector tty.Selector
	line     tty.Line

	// A plan has either these, for a device that talks unasked,
	format   *format.Format
	decoder  *format.Decoder
	composer *compose.Composer
	// or these, for Modbus.
	poller        *modbus.Poller
	unitComposers []*compose.Composer

	// These are set when a port takes the plan on. ctx ends when it is replaced.
	seeker *tty.Seeker
	ctx    context.Context
	end    context.CancelFunc
}

func (p *plan) sameLink(other *plan) bool {
	return p.selector == other.selector && p.line == other.line
}

func (p *plan) forgetSent() {
	if p.composer != nil {
		p.composer.Forget()
	}
	for _, composer := range p.unitComposers {
		composer.Forget()
	}
}

// Check fills in the defaults that depend on other keys, and reports each
// problem under the path of its key.
func (s *Settings) Check(report func(key, problem string)) {
	name := s.Name
	*s = compile(*s, report).Settings
	s.Name = name
}

// Notes returns warnings about settings that are valid but may not be meant.
func (s *Settings) Notes() (notes []string) {
	if selector, _ := tty.ByPath(s.Port); selector.DependsOnPlugOrder() {
		notes = append(notes, fmt.Sprintf("%s may be another device after a restart; `limpet serial list` shows a stable name", s.Port))
	}
	for _, d := range s.Devices {
		i := slices.IndexFunc(d.Points, Point.looksLikeRegister)
		if i >= 0 {
			notes = append(notes, fmt.Sprintf("%s.%s: address = %d goes on the wire as it is; if its first digit names the table, write register = %[3]d instead",
				d.Name, d.Points[i].Name, *d.Points[i].Address))
		}
	}
	return notes
}

func compileAll(all []Settings) (plans []*plan, err error) {
	for i, s := range all {
		report := func(key, problem string) {
			err = errors.Join(err, fmt.Errorf("serial %s: %s: %s", s.Name, key, problem))
		}
		if slices.ContainsFunc(all[:i], func(earlier Settings) bool { return earlier.Name == s.Name }) {
			report("name", "two ports have it")
		}
		plans = append(plans, compile(s, report))
	}
	return plans, err
}

// compile returns a plan that can run if nothing was reported.
func compile(s Settings, report reporter) *plan {
	p := &plan{Settings: s, format: format.Lookup(s.Format)}
	if !report.name(p.Name, false) {
		p.Name = "unnamed" // The topics made from it would repeat the problem.
	}
	p.fillDefaults()
	p.checkGeneral(report)
	p.compileLink(report)
	switch {
	case p.format != nil:
		p.checkApplicable(report)
		p.compileStream(report)
	case s.Format == modbusFormat:
		p.checkApplicable(report)
		p.compileModbus(report)
	default:
		report.notOneOf("format", s.Format, append(format.Names(), modbusFormat))
	}
	return p
}

func (p *plan) fillDefaults() {
	usual := cmp.Or(p.format, &format.Format{Baud: 9600})
	p.Baud = cmp.Or(p.Baud, usual.Baud)
	p.Topic = cmp.Or(p.Topic, "serial/"+p.Name)
	p.AvailabilityTopic = cmp.Or(p.AvailabilityTopic, new("serial/"+p.Name+"/"+availabilityLevel))
	if p.CommandTopic != "" {
		p.CommandEnding = cmp.Or(p.CommandEnding, new(usual.Ending))
	}
	p.Devices = slices.Clone(p.Devices)
	for i := range p.Devices {
		d := &p.Devices[i]
		d.Topic = cmp.Or(d.Topic, p.Topic+"/"+d.Name)
	}
}

func (p *plan) compileLink(report reporter) {
	var err error
	switch {
	case p.Port != "" && p.USB != "":
		report("usb", "set either port or usb, not both")
	case p.USB != "":
		p.selector, err = tty.ByUSB(p.USB)
		report.ifError("usb", err)
	case p.Port != "":
		p.selector, err = tty.ByPath(p.Port)
		report.ifError("port", err)
	default:
		report("port", "say which device: set port to a path, or usb to an id; `limpet serial list` shows both")
	}
	report.within("baud", p.Baud, 1, 100_000_000)
	p.line, err = tty.ParseLine(max(p.Baud, 1), p.Line)
	report.ifError("line", err)
	p.line.RS485, p.line.DTR, p.line.RTS = p.RS485, levelOf(p.DTR), levelOf(p.RTS)
}

func levelOf(high *bool) tty.Level {
	switch {
	case high == nil:
		return tty.Untouched
	case *high:
		return tty.High
	}
	return tty.Low
}

func (p *plan) compileStream(report reporter) {
	options := format.Options{
		MaxLength: int(p.MaxLength), Terminator: p.Terminator, DropFirstLine: p.DropFirstLine, Columns: p.Columns,
		Separator: p.Separator, DecimalComma: p.DecimalComma, Pattern: p.Pattern, Sentences: p.Sentences,
	}
	for _, f := range p.Fields {
		if f.Text {
			options.TextFields = append(options.TextFields, f.Name)
		}
	}
	var err error
	if p.decoder, err = p.format.NewDecoder(options); err != nil {
		problem, _ := errors.AsType[*format.OptionError](err)
		report(problem.Key, problem.Problem)
	}
	topic, err := compose.ParseTemplate(p.Topic)
	report.ifError("topic", err)
	for _, name := range topic.Fields() {
		renamed := slices.ContainsFunc(p.Fields, func(f Field) bool { return f.Rename == name })
		switch {
		case p.format.Raw:
			report("topic", fmt.Sprintf("the %s format has no fields to put in {%s}; use one that has, such as csv or kv", p.Format, name))
		case len(p.Columns) > 0 && !slices.Contains(p.Columns, name) && !renamed:
			report.notOneOf("topic", name, p.Columns)
		}
	}
	p.composer = p.newComposer(topic, p.rules())
}

func (p *plan) rules() []compose.Rule {
	rules := make([]compose.Rule, len(p.Fields))
	for i, f := range p.Fields {
		rules[i] = compose.Rule{
			Path: f.Name, Required: f.Required, Drop: f.Drop, Text: f.Text, Number: f.Number, Invalid: f.Invalid,
			Scale: *cmp.Or(f.Scale, new(1.0)), Offset: f.Offset, Rename: f.Rename, Deadband: f.Deadband,
		}
	}
	return rules
}

func (p *plan) newComposer(topic compose.Template, rules []compose.Rule) *compose.Composer {
	return compose.NewComposer(compose.Layout{
		Topic: topic, Rules: rules, SplitFields: p.SplitFields, Timestamp: p.Timestamp, OnChange: p.OnChange, Heartbeat: p.Heartbeat,
	})
}
