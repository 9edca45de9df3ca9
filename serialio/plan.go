package serialio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/format"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

const (
	modbusFormat = "modbus"
	// rtuTimeout is the usual response_timeout on a Modbus line.
	rtuTimeout = 500 * time.Millisecond
)

// plan is one version of a port's Settings, made ready to run.
type plan struct {
	Settings
	endpoint
	line tty.Line

	// A plan has either these, for a stream of bytes,
	format   *format.Format
	decoder  *format.Decoder
	composer *compose.Composer
	request  []byte // nil for a device that talks unasked
	// or these, for Modbus.
	poller        *modbus.Poller
	unitComposers []*compose.Composer

	// These are set when a port takes the plan on. ctx ends when it is replaced.
	seeker *tty.Seeker
	keeper *keeper
	ctx    context.Context
	end    context.CancelFunc
}

// asks reports whether the port sends a request at every poll_interval.
func (p *plan) asks() bool { return p.request != nil && p.PollInterval != edge.Never }

func (p *plan) watchesIdle() bool { return p.IdleTimeout > 0 && p.IdleTimeout != edge.Never }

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
		if i >= 0 && d.Profile == "" {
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
	p.Baud, p.Line = cmp.Or(p.Baud, usual.Baud), cmp.Or(p.Line, usual.Line, "8N1")
	if usual.ModeC && p.PollHex == "" {
		p.Poll = cmp.Or(p.Poll, modeCRequest)
	}
	switch polled := p.Poll != "" || p.PollHex != ""; {
	case p.format == nil && !wire.IsAddress(p.Port):
		p.ResponseTimeout = cmp.Or(p.ResponseTimeout, rtuTimeout)
	case p.format == nil:
		p.ResponseTimeout = cmp.Or(p.ResponseTimeout, 2*time.Second)
	case polled:
		p.ResponseTimeout, p.PollInterval = cmp.Or(p.ResponseTimeout, 2*time.Second), cmp.Or(p.PollInterval, 10*time.Second)
	case usual.Periodic:
		p.IdleTimeout = cmp.Or(p.IdleTimeout, time.Minute)
	}
	p.Topic = cmp.Or(p.Topic, "serial/"+p.Name)
	p.AvailabilityTopic = cmp.Or(p.AvailabilityTopic, new("serial/"+p.Name+"/"+availabilityLevel))
	if p.CommandTopic != "" || p.Poll != "" {
		p.CommandEnding = cmp.Or(p.CommandEnding, new(usual.Ending))
	}
	p.Devices = slices.Clone(p.Devices)
	for i := range p.Devices {
		d := &p.Devices[i]
		d.Topic = cmp.Or(d.Topic, p.Topic+"/"+d.Name)
		if d.UnitID == nil && strings.HasPrefix(strings.ToLower(p.Port), "tcp://") {
			d.UnitID = new(1)
		}
	}
}

func (p *plan) formatOptions(report reporter) format.Options {
	options := format.Options{
		MaxLength: int(p.MaxLength), Terminator: p.Terminator, DropFirstLine: p.DropFirstLine, Columns: p.Columns,
		Separator: p.Separator, DecimalComma: p.DecimalComma, Pattern: p.Pattern, Sentences: p.Sentences,
		ChecksumOptional: p.Checksum == "optional",
	}
	switch {
	case p.takes("layout"):
		options.Layout = p.compileLayout(report)
	case p.takes("checksum") && p.Checksum != "" && p.Checksum != "required" && !options.ChecksumOptional:
		report.notOneOf("checksum", p.Checksum, []string{"required", "optional"})
	}
	for _, f := range p.Fields {
		if f.Text {
			options.TextFields = append(options.TextFields, f.Name)
		}
	}
	return options
}

func (p *plan) compileStream(report reporter) {
	var err error
	if p.decoder, err = p.format.NewDecoder(p.formatOptions(report)); err != nil {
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
	for _, v := range p.Values {
		p.composer.Expect(v.Name, v.Unit)
	}
	p.compileRequest(report)
}

func (p *plan) compileRequest(report reporter) {
	switch {
	case p.Poll != "" && p.PollHex != "":
		report("poll_hex", "set either poll or poll_hex, not both")
	case p.Poll != "":
		p.request = p.frameCommand([]byte(p.Poll))
	case p.PollHex != "" && p.format.Encode != nil:
		p.request = p.format.Encode(report.hex("poll_hex", p.PollHex))
	case p.PollHex != "":
		p.request = report.hex("poll_hex", p.PollHex)
	default:
		return
	}
	report.atLeast("poll_interval", p.PollInterval, time.Millisecond)
	report.atLeast("response_timeout", p.ResponseTimeout, time.Millisecond)
	if p.watchesIdle() && p.asks() && p.IdleTimeout <= p.PollInterval {
		report("idle_timeout", "it must be longer than poll_interval")
	}
	if p.MaxBaud != 0 {
		report.within("max_baud", p.MaxBaud, modeCBaudMin, modeCBaudMax)
	}
}

func (p *plan) rules() []compose.Rule {
	rules := make([]compose.Rule, len(p.Fields))
	for i, f := range p.Fields {
		rules[i] = compose.Rule{
			Path: f.Name, Required: f.Required, Drop: f.Drop, Text: f.Text, Number: f.Number, Invalid: f.Invalid,
			Scale: *cmp.Or(f.Scale, new(1.0)), Offset: f.Offset, Unit: f.Unit, Rename: f.Rename, Deadband: f.Deadband,
		}
	}
	return rules
}

func (p *plan) newComposer(topic compose.Template, rules []compose.Rule) *compose.Composer {
	stamping := compose.StampObjects
	if p.Timestamp != nil && *p.Timestamp {
		stamping = compose.StampAll
	} else if p.Timestamp != nil {
		stamping = compose.StampNothing
	}
	return compose.NewComposer(compose.Layout{
		Topic: topic, Rules: rules, SplitFields: p.SplitFields, Stamping: stamping, OnChange: p.OnChange, Heartbeat: p.Heartbeat,
	})
}
