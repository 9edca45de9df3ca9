package conformance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Protocol levels.
const (
	v31  = 3
	v311 = 4
	v5   = 5
)

var packetNames = []string{
	"", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

type propertyType int

const (
	oneByte propertyType = iota
	twoBytes
	fourBytes
	variable
	text
	textPair
)

type property struct {
	id   byte
	name string
	typ  propertyType
}

// properties is table 2-4 of MQTT 5.
var properties = []property{
	{0x01, "payload-format", oneByte},
	{0x02, "expiry", fourBytes},
	{0x03, "content-type", text},
	{0x08, "response-topic", text},
	{0x09, "correlation", text},
	{0x0b, "sub-id", variable},
	{0x11, "session-expiry", fourBytes},
	{0x12, "assigned-id", text},
	{0x13, "server-keep-alive", twoBytes},
	{0x15, "auth-method", text},
	{0x16, "auth-data", text},
	{0x17, "request-problem", oneByte},
	{0x18, "delay", fourBytes},
	{0x19, "request-response", oneByte},
	{0x1a, "response-information", text},
	{0x1c, "server-reference", text},
	{0x1f, "reason-string", text},
	{0x21, "receive-maximum", twoBytes},
	{0x22, "alias-maximum", twoBytes},
	{0x23, "alias", twoBytes},
	{0x24, "maximum-qos", oneByte},
	{0x25, "retain-available", oneByte},
	{0x26, "property", textPair},
	{0x27, "maximum-size", fourBytes},
	{0x28, "wildcards-available", oneByte},
	{0x29, "sub-ids-available", oneByte},
	{0x2a, "shared-available", oneByte},
}

func propertyNamed(name string) (property, bool) {
	i := slices.IndexFunc(properties, func(p property) bool { return p.name == name })
	if i < 0 {
		return property{}, false
	}
	return properties[i], true
}

// plainFields are the names of all fields but properties.
var plainFields = strings.Fields(`version bridge client-id clean keep-alive username password present
	topic payload qos retain dup id reason code filter no-local retain-as-published retain-handling`)

// A packet is a type and fields as text, in the order written or received.
type packet struct {
	name   string
	fields []field
}

type field struct{ name, value string }

func parsePacket(name string, words []string) packet {
	if !slices.Contains(packetNames, name) {
		panic("unknown packet " + name)
	}
	p := packet{name: name}
	for _, word := range words {
		name, value, found := strings.Cut(word, "=")
		if !found {
			value = "1"
		}
		base := strings.TrimPrefix(name, "will-")
		if _, known := propertyNamed(base); !known && !slices.Contains(plainFields, base) {
			panic("unknown field " + name)
		}
		p.add(name, literal(value))
	}
	return p
}

// literal undoes quoting and repetition.
func literal(value string) string {
	if unquoted, err := strconv.Unquote(value); err == nil {
		return unquoted
	}
	if unit, count, found := strings.Cut(value, "^"); found {
		return strings.Repeat(unit, number(count))
	}
	return value
}

func number(value string) int {
	if value == "" {
		return 0
	}
	n, err := strconv.ParseUint(value, 0, 32)
	if err != nil {
		panic(err)
	}
	return int(n)
}

func (p *packet) add(name, value string) { p.fields = append(p.fields, field{name, value}) }

func (p *packet) byDefault(name, value string) {
	if !p.has(name) {
		p.add(name, value)
	}
}

func (p packet) all(name string) []string {
	var values []string
	for _, f := range p.fields {
		if f.name == name {
			values = append(values, f.value)
		}
	}
	return values
}

func (p packet) has(name string) bool   { return len(p.all(name)) > 0 }
func (p packet) get(name string) string { return strings.Join(p.all(name), ",") }
func (p packet) int(name string) int    { return number(p.get(name)) }

func (p packet) String() string {
	line := p.name
	for _, f := range p.fields {
		line += fmt.Sprintf(" %s=%.120q", f.name, f.value)
	}
	return line
}

// variables hold what a conversation has learned from the broker.
type variables map[string]string

func isVariable(value string) bool {
	return len(value) > 1 && value[0] == '$' && !strings.Contains(value, "/") && value[1] >= 'a'
}

// takesVariable keeps topics and client ids that start with $ from being variables.
func takesVariable(f field) bool {
	return isVariable(f.value) && f.name != "topic" && f.name != "filter"
}

// mismatch says how got differs from want, or returns "".
func mismatch(want, got packet, version int, vars variables) string {
	if want.name != got.name {
		return "its type"
	}
	want = withDefaults(want, version)
	for _, f := range want.fields {
		if version < v5 && onlyInV5(want.name, f.name) {
			continue
		}
		wanted, values := want.all(f.name), got.all(f.name)
		if f.value == "none" && len(values) == 0 {
			continue
		}
		if f.name == "sub-id" {
			slices.Sort(wanted) // Their order is not significant [MQTT-3.3.4-4].
			slices.Sort(values)
		}
		if !slices.EqualFunc(wanted, values, func(w, v string) bool { return matches(field{f.name, w}, v, version, vars) }) {
			return f.name
		}
	}
	for _, f := range got.fields {
		if got.name == "PUBLISH" && !want.has(f.name) {
			return f.name
		}
	}
	return ""
}

func withDefaults(want packet, version int) packet {
	want.fields = slices.Clone(want.fields)
	switch want.name {
	case "PUBLISH":
		for _, flag := range []string{"qos", "retain", "dup"} {
			want.byDefault(flag, "0")
		}
		if want.get("qos") != "0" {
			want.byDefault("id", "1..65535")
		}
	case "CONNACK":
		if version == v31 { // which has no such flag
			want.fields = slices.DeleteFunc(want.fields, func(f field) bool { return f.name == "present" })
		}
		want.byDefault("present", "0")
		want.byDefault("reason", "0")
	case "PUBACK", "PUBREC", "PUBREL", "PUBCOMP":
		want.byDefault("reason", "0")
	}
	return want
}

func onlyInV5(packetName, fieldName string) bool {
	_, isProperty := propertyNamed(fieldName)
	return isProperty || fieldName == "reason" && packetName != "CONNACK" || fieldName == "code" && packetName == "UNSUBACK"
}

func matches(want field, got string, version int, vars variables) bool {
	if takesVariable(want) {
		if _, bound := vars[want.value]; !bound {
			vars[want.value] = got
		}
		return vars[want.value] == got
	}
	return slices.ContainsFunc(strings.Split(want.value, "|"), func(choice string) bool {
		if low, high, isRange := strings.Cut(choice, ".."); isRange {
			return number(low) <= number(got) && number(got) <= number(high)
		}
		if want.name == "code" && version < v5 {
			return min(number(choice), 0x80) == number(got) // its only code of failure
		}
		if want.name == "code" || want.name == "reason" {
			return number(choice) == number(got)
		}
		return choice == "*" || choice == got
	})
}
