package serialio

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
)

// reporter takes a problem with the setting at the path key.
type reporter func(key, problem string)

// under returns the reporter for one table of an array.
func (r reporter) under(array string, i int) reporter {
	return func(key, problem string) { r(fmt.Sprintf("%s[%d].%s", array, i, key), problem) }
}

func (r reporter) ifError(key string, err error) {
	if err != nil {
		r(key, err.Error())
	}
}

func (r reporter) notOneOf(key, value string, choices []string) {
	r(key, fmt.Sprintf("%q is not one of %s", value, strings.Join(choices, ", ")))
}

func (r reporter) within(key string, value, least, most int) {
	if value < least || value > most {
		r(key, fmt.Sprintf("%d is not between %d and %d", value, least, most))
	}
}

func (r reporter) atLeast(key string, value, least time.Duration) {
	if value < least {
		r(key, fmt.Sprintf("%v is too short; use %v or more", value, least))
	}
}

// name checks a name that becomes a level of a topic.
func (r reporter) name(name string, taken bool) (ok bool) {
	unfit := func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_-.", c)
	}
	switch {
	case name == "" || len(name) > 64 || strings.ContainsFunc(name, unfit):
		r("name", "give a name of 1 to 64 letters, digits, _, - or .")
	case taken:
		r("name", fmt.Sprintf("%q is taken; choose another", name))
	default:
		return true
	}
	return false
}

// fixedTopic checks a topic that is the same for every reading.
func (r reporter) fixedTopic(key, topic string) {
	if strings.ContainsAny(topic, "{}") {
		r(key, "this topic cannot use the fields of a reading; remove the braces")
		return
	}
	r.ifError(key, compose.CheckTopic(topic))
}

// arithmetic checks the keys that fields and Modbus points share.
func (r reporter) arithmetic(scale *float64, offset float64, deadband *float64) {
	if scale != nil && (*scale == 0 || !isFinite(*scale)) {
		r("scale", "use a number other than 0")
	}
	if !isFinite(offset) {
		r("offset", "use a finite number")
	}
	if deadband != nil && (*deadband < 0 || !isFinite(*deadband)) {
		r("deadband", "use a number from 0 up")
	}
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func (p *plan) checkGeneral(report reporter) {
	if p.QoS != 0 && p.QoS != 1 {
		report("qos", "use 0 or 1; a reading enters the broker only once, so 2 would add nothing")
	}
	if p.MaxLength < 16 || p.MaxLength > 1<<20 {
		report("max_length", "use a size between 16 bytes and 1MiB")
	}
	if len(p.Terminator) > 1 {
		report("terminator", `use one ASCII character, such as ";" or "\u0003"; CR and LF always end a line`)
	}
	if p.IdleTimeout != 0 {
		report.atLeast("idle_timeout", p.IdleTimeout, 100*time.Millisecond)
	}
	report.atLeast("command_timeout", p.CommandTimeout, 10*time.Millisecond)
	report.atLeast("heartbeat", p.Heartbeat, 0)
	if p.Heartbeat > 0 && !p.filtersChanges() {
		report("heartbeat", "it repeats values that were held back as unchanged; set on_change or a deadband, or remove it")
	}
	p.checkSideTopic(report, "availability_topic", *p.AvailabilityTopic, p.Topic)
	p.checkSideTopic(report, "command_topic", p.CommandTopic, p.Topic, *p.AvailabilityTopic)
	report.atLeast("max_backoff", p.MaxBackoff, time.Millisecond)
	for i, f := range p.Fields {
		p.checkField(report.under("field", i), f, p.Fields[:i])
	}
}

func (p *plan) filtersChanges() bool {
	pointBanded := func(point Point) bool { return point.Deadband != nil }
	return p.OnChange || slices.ContainsFunc(p.Fields, func(f Field) bool { return f.Deadband != nil }) ||
		slices.ContainsFunc(p.Devices, func(d Device) bool { return slices.ContainsFunc(d.Points, pointBanded) })
}

func (p *plan) checkSideTopic(report reporter, key, topic string, others ...string) {
	switch {
	case topic == "":
	case slices.Contains(others, topic):
		report(key, "the port already publishes on this topic; choose another")
	default:
		report.fixedTopic(key, topic)
	}
}

func (p *plan) checkField(report reporter, f Field, earlier []Field) {
	switch {
	case f.Name == "":
		report("name", "say which field, by the name that the device gives it")
	case slices.ContainsFunc(earlier, func(e Field) bool { return e.Name == f.Name }):
		report("name", fmt.Sprintf("%q has two blocks; merge them", f.Name))
	case len(p.Columns) > 0 && !slices.Contains(p.Columns, f.Name):
		report.notOneOf("name", f.Name, p.Columns)
	}
	if f.Text && (f.Number || f.Scale != nil || f.Offset != 0 || f.Invalid != nil || f.Unit != "") {
		report("text", "text does not go with number, scale, offset, invalid or unit")
	}
	report.arithmetic(f.Scale, f.Offset, f.Deadband)
}

func (p *plan) takes(key string) bool { return p.format != nil && slices.Contains(p.format.Keys, key) }

// checkApplicable refuses keys that would do nothing in the port's format.
func (p *plan) checkApplicable(report reporter) {
	isModbus := p.format == nil
	takes, polled := p.takes, p.Poll != "" || p.PollHex != ""
	hasFields := isModbus || !p.format.Raw
	var defaults Settings
	defaults.SetDefaults()
	for _, key := range []struct {
		name         string
		set, applies bool
	}{
		{"terminator", p.Terminator != "", takes("terminator")},
		{"drop_first_line", p.DropFirstLine, takes("drop_first_line")},
		{"columns", p.Columns != nil, takes("columns")},
		{"separator", p.Separator != "", takes("separator")},
		{"decimal_comma", p.DecimalComma, takes("decimal_comma")},
		{"pattern", p.Pattern != "", takes("pattern")},
		{"sentences", p.Sentences != nil, takes("sentences")},
		{"split_fields", p.SplitFields, hasFields},
		{"field", p.Fields != nil, hasFields},
		{"command_ending", p.CommandEnding != nil && *p.CommandEnding != "", !isModbus && p.format.Encode == nil},
		{"checksum", p.Checksum != "", takes("checksum")},
		{"header", p.Header != "", takes("layout")},
		{"trailer", p.Trailer != "", takes("layout")},
		{"length", p.Length != 0, takes("layout")},
		{"length_at", p.LengthAt != nil, takes("layout")},
		{"length_type", p.LengthType != "", takes("layout")},
		{"length_extra", p.LengthExtra != 0, takes("layout")},
		{"byte_order", p.ByteOrder != "", takes("layout")},
		{"checksum_from", p.ChecksumFrom != 0, takes("layout")},
		{"checksum_order", p.ChecksumOrder != "", takes("layout")},
		{"value", p.Values != nil, takes("layout")},
		{"poll", p.Poll != "", takes("poll")},
		{"poll_hex", p.PollHex != "", takes("poll")},
		{"wake_up", p.WakeUp, takes("wake_up")},
		{"max_baud", p.MaxBaud != 0, takes("max_baud")},
		{"max_backoff", p.MaxBackoff != defaults.MaxBackoff, isModbus || p.isRemote()},
		{"frame_gap", p.FrameGap != 0, isModbus},
		{"device", len(p.Devices) > 0, isModbus},
	} {
		if key.set && !key.applies {
			report(key.name, fmt.Sprintf("the %s format has no use for it; remove it, or change format", p.Format))
		}
	}
	switch {
	case p.PollInterval != 0 && isModbus:
		report("poll_interval", "each Modbus device has its own; set interval under [[serial.device]]")
	case p.PollInterval != 0 && !polled:
		report("poll_interval", "there is nothing to send; set poll or poll_hex, or remove it")
	case p.ResponseTimeout != 0 && p.ResponseTimeout != rtuTimeout && !polled && !isModbus:
		report("response_timeout", "nothing is asked of the device; set poll or poll_hex, or remove it")
	}
}
