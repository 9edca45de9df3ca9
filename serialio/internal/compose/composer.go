// Package compose turns readings into MQTT messages: field rules, units, topics,
// timestamps and deadbands.
package compose

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Stamping says which messages get the time of capture.
type Stamping uint8

// The ways of stamping.
const (
	StampObjects Stamping = iota // those that are JSON objects anyway
	StampNothing
	StampAll // which makes objects of all, and numbers them too
)

// Layout says what messages to make of a reading.
type Layout struct {
	Topic       Template
	Rules       []Rule
	SplitFields bool
	Stamping    Stamping
	OnChange    bool
	// Heartbeat, if positive, is how often an unchanged value is sent anyway.
	Heartbeat time.Duration
}

// Message is a topic and a payload, which belongs to the receiver.
type Message struct {
	Topic   string
	Payload []byte
	// Stamped says that the payload ends in a telemetry.Stamp.
	Stamped bool
}

// Result is what became of a reading.
type Result struct {
	// Topic is the reading's, and Fields are all of them as the rules left them.
	Topic  string
	Fields []telemetry.Field
	// Instance has the values in the topic, joined by spaces.
	Instance string
	Messages []Message
	// Unchanged counts the messages that were held back.
	Unchanged int
	// Learned says that the Memory has changed, and Crowded that it is full.
	Learned, Crowded bool
}

// Sequence numbers a port's timestamped readings.
type Sequence struct {
	// Run tells one count from the next, as each starts at 1.
	Run  string
	last uint64
}

// Composer makes messages by a Layout, and remembers the values it let through.
type Composer struct {
	layout Layout
	rules  rules
	// ids are the device's names for the fields in the topic.
	ids     []string
	memory  *Memory
	changes changes
}

// NewComposer returns a Composer that has sent nothing, and knows no field.
func NewComposer(layout Layout) *Composer {
	c := &Composer{layout: layout, rules: rules{}, ids: slices.Clone(layout.Topic.fields), changes: changes{
		all:       layout.OnChange,
		heartbeat: layout.Heartbeat,
		seed:      maphash.MakeSeed(),
		sent:      map[uint64]sentValue{},
	}}
	for _, rule := range layout.Rules {
		c.rules[rule.Path] = rule
		if i := slices.Index(layout.Topic.fields, rule.Rename); i >= 0 {
			c.ids[i] = rule.Path
		}
		c.changes.banded = c.changes.banded || rule.Deadband != nil
	}
	c.Recall(&Memory{}, "")
	return c
}

// Recall makes c go on from memory, if that was learned of the same format.
func (c *Composer) Recall(memory *Memory, format string) {
	basis := strings.Join(append([]string{format}, c.ids...), " ")
	if memory.Basis != basis || memory.Instances == nil {
		*memory = Memory{Basis: basis, Instances: map[string]*instance{}}
	}
	if only := memory.Instances[""]; only != nil {
		only.Topic = c.layout.Topic.texts[0]
	}
	c.memory = memory
}

// Expect tells c the units that the config gives, so that they are known before any reading.
func (c *Composer) Expect(name, unit string) {
	if len(c.ids) == 0 {
		c.memory.learn("", c.layout.Topic.texts[0], []number{{Path: name, Unit: unit}}, false)
	}
}

// Forget makes every value news again, for when one may not have arrived.
func (c *Composer) Forget() { clear(c.changes.sent) }

// draft is a message before the change filter and the timestamp.
type draft struct {
	topic  string
	fields []telemetry.Field
	// values are the same, as the change filter sees them.
	values []Published
}

// Compose makes the messages for r. An error says why r cannot be published.
func (c *Composer) Compose(r telemetry.Reading, seq *Sequence) (result Result, err error) {
	key := c.instanceKey(r.Fields)
	p := pass{rules: c.rules, known: c.memory.Instances[key], clock: c.memory.tick(), ids: c.ids}
	if result.Fields, err = c.fields(r, &p); err != nil {
		return result, err
	}
	// A topic may use a field under its new name, or under the device's, even if dropped.
	if result.Topic, result.Instance, err = c.layout.Topic.expand(result.Fields, r.Fields); err != nil {
		return result, err
	}
	drafts, err := c.drafts(r, result)
	if err != nil {
		return result, err
	}
	shadowed := c.layout.SplitFields && hasField(result.Fields, UnitsLevel)
	result.Learned, result.Crowded = c.memory.learn(key, result.Topic, p.news, shadowed)

	total := len(drafts)
	drafts = slices.DeleteFunc(drafts, func(d draft) bool { return !c.changes.admit(d.topic, d.values, c.rules, r.At) })
	if result.Unchanged = total - len(drafts); len(drafts) == 0 {
		return result, nil
	}
	stamp := c.stamp(r, result.Fields, seq)
	for _, d := range drafts {
		result.Messages = append(result.Messages, Message{d.topic, c.payload(r, d.fields, stamp), stamp != nil})
	}
	return result, nil
}

func (c *Composer) instanceKey(fields []telemetry.Field) (key string) {
	for _, id := range c.ids {
		v, _ := telemetry.Find(fields, id)
		key += v.Text[:min(len(v.Text), levelBytesMax)] + "/"
	}
	return strings.ToValidUTF8(key, "_")
}

func (c *Composer) fields(r telemetry.Reading, p *pass) ([]telemetry.Field, error) {
	switch {
	case r.Binary:
		return []telemetry.Field{telemetry.String(hex.EncodeToString(r.Raw)).Named("hex")}, nil
	case r.Raw != nil:
		return []telemetry.Field{telemetry.String(string(r.Raw)).Named("line")}, nil
	}
	for _, rule := range c.layout.Rules {
		if !rule.Required {
			continue
		}
		if _, found := telemetry.Find(r.Fields, rule.Path); !found {
			return nil, fmt.Errorf("the required field %q is missing", rule.Path)
		}
	}
	return p.apply(r.Fields, nil)
}

func (c *Composer) drafts(r telemetry.Reading, result Result) (drafts []draft, err error) {
	if !c.layout.SplitFields && !c.changes.enabled() {
		return []draft{{topic: result.Topic, fields: result.Fields}}, nil
	}
	values, err := c.leaves(r, result)
	if !c.layout.SplitFields {
		return []draft{{result.Topic, result.Fields, values}}, nil
	}
	for i, v := range values {
		drafts = append(drafts, draft{v.Topic, []telemetry.Field{v.Named(v.Name)}, values[i : i+1]})
	}
	return drafts, err
}

// stamp returns what ends each of a reading's payloads, if anything.
func (c *Composer) stamp(r telemetry.Reading, fields []telemetry.Field, seq *Sequence) []telemetry.Field {
	hasOwn := func(f telemetry.Field) bool { return f.Name == telemetry.CapturedAt || f.Name == telemetry.ClockUnset }
	switch {
	case c.layout.Stamping == StampAll:
		seq.last++
		return telemetry.Stamp(r.At, telemetry.Uint(seq.last).Named(telemetry.CaptureSeq), telemetry.String(seq.Run).Named(telemetry.CaptureRun))
	case c.layout.Stamping == StampNothing, c.layout.SplitFields, r.Raw != nil, slices.ContainsFunc(fields, hasOwn):
		return nil
	}
	return telemetry.Stamp(r.At)
}

func (c *Composer) payload(r telemetry.Reading, fields, stamp []telemetry.Field) []byte {
	switch {
	case stamp != nil && c.layout.SplitFields:
		return telemetry.AppendObject(nil, append([]telemetry.Field{fields[0].Named(splitName)}, stamp...))
	case c.layout.Stamping == StampAll: // A device cannot forge the stamp.
		own := slices.DeleteFunc(slices.Clone(fields), func(f telemetry.Field) bool { return telemetry.IsStamp(f.Name) })
		return telemetry.AppendObject(nil, append(own, stamp...))
	case r.Raw != nil:
		return bytes.Clone(r.Raw)
	case !c.layout.SplitFields:
		return telemetry.AppendObject(nil, slices.Concat(fields, stamp))
	case fields[0].Kind == telemetry.Text:
		return []byte(fields[0].Text)
	default:
		return fields[0].AppendJSON(nil)
	}
}
