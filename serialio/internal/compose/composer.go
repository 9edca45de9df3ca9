// Package compose turns readings into MQTT messages: field rules, units, topics,
// timestamps and deadbands.
package compose

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Layout says what messages to make of a reading.
type Layout struct {
	Topic       Template
	Rules       []Rule
	SplitFields bool
	Timestamp   bool
	OnChange    bool
	// Heartbeat, if positive, is how often an unchanged value is sent anyway.
	Heartbeat time.Duration
}

// Message is a topic and a payload, which belongs to the receiver.
type Message struct {
	Topic   string
	Payload []byte
}

// Sequence numbers a port's timestamped readings.
type Sequence struct {
	// Run tells one count from the next, as each starts at 1.
	Run  string
	last uint64
}

// Composer makes messages by a Layout, and remembers the values it let through.
type Composer struct {
	layout  Layout
	rules   rules
	changes changes
}

// NewComposer returns a Composer that has sent nothing.
func NewComposer(layout Layout) *Composer {
	c := &Composer{layout: layout, rules: rules{}, changes: changes{
		all:       layout.OnChange,
		heartbeat: layout.Heartbeat,
		deadbands: map[string]float64{},
		seed:      maphash.MakeSeed(),
		sent:      map[uint64]sentValue{},
	}}
	for _, rule := range layout.Rules {
		c.rules[rule.Path] = rule
	}
	for _, rule := range layout.Rules {
		if rule.Deadband != nil {
			c.changes.deadbands[c.rules.publishedPath(rule.Path)] = *rule.Deadband
		}
	}
	return c
}

// Forget makes every value news again, for when one may not have arrived.
func (c *Composer) Forget() { clear(c.changes.sent) }

// draft is a message before the change filter and the timestamp.
type draft struct {
	topic  string
	fields []telemetry.Field
}

// Compose returns the messages for r, and how many more it held back as
// unchanged. An error says why r cannot be published.
func (c *Composer) Compose(r telemetry.Reading, seq *Sequence) (messages []Message, unchanged int, err error) {
	drafts, err := c.draft(r)
	if err != nil {
		return nil, 0, err
	}
	total := len(drafts)
	if c.changes.enabled() {
		drafts = slices.DeleteFunc(drafts, func(d draft) bool {
			return !c.changes.admit(d.topic, telemetry.Leaves(nil, d.fields, ""), r.At)
		})
	}
	var stamp []telemetry.Field
	if c.layout.Timestamp && len(drafts) > 0 {
		stamp = seq.stamp(r.At)
	}
	for _, d := range drafts {
		messages = append(messages, Message{d.topic, c.payload(r, d.fields, stamp)})
	}
	return messages, total - len(drafts), nil
}

func (c *Composer) draft(r telemetry.Reading) ([]draft, error) {
	fields, err := c.fields(r)
	if err != nil {
		return nil, err
	}
	// A topic may use a field under its new name, or under the device's, even if dropped.
	topic, err := c.layout.Topic.expand(fields)
	if err != nil {
		if topic, err = c.layout.Topic.expand(slices.Concat(fields, r.Fields)); err != nil {
			return nil, err
		}
	}
	if !c.layout.SplitFields {
		return []draft{{topic, fields}}, nil
	}
	var drafts []draft
	for _, f := range telemetry.Leaves(nil, fields, "") {
		if slices.Contains(c.layout.Topic.fields, f.Name) {
			continue
		}
		level, err := asLevel(f.Name)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, draft{topic + "/" + level, []telemetry.Field{f}})
	}
	return drafts, nil
}

func (c *Composer) fields(r telemetry.Reading) ([]telemetry.Field, error) {
	switch {
	case r.Binary:
		return []telemetry.Field{telemetry.String(hex.EncodeToString(r.Raw)).Named("hex")}, nil
	case r.Raw != nil:
		return []telemetry.Field{telemetry.String(string(r.Raw)).Named("line")}, nil
	case len(c.rules) == 0:
		return r.Fields, nil
	}
	for _, rule := range c.layout.Rules {
		if !rule.Required {
			continue
		}
		if _, found := telemetry.Find(r.Fields, rule.Path); !found {
			return nil, fmt.Errorf("the required field %q is missing", rule.Path)
		}
	}
	return c.rules.apply(r.Fields, "")
}

func (c *Composer) payload(r telemetry.Reading, fields, stamp []telemetry.Field) []byte {
	switch {
	case stamp != nil && c.layout.SplitFields:
		return telemetry.AppendObject(nil, append([]telemetry.Field{fields[0].Value.Named("value")}, stamp...))
	case stamp != nil:
		// A device cannot forge the stamp.
		own := slices.DeleteFunc(slices.Clone(fields), func(f telemetry.Field) bool { return telemetry.IsStamp(f.Name) })
		return telemetry.AppendObject(nil, append(own, stamp...))
	case r.Raw != nil:
		return bytes.Clone(r.Raw)
	case !c.layout.SplitFields:
		return telemetry.AppendObject(nil, fields)
	case fields[0].Kind == telemetry.Text:
		return []byte(fields[0].Text)
	default:
		return fields[0].AppendJSON(nil)
	}
}

func (s *Sequence) stamp(at time.Time) []telemetry.Field {
	s.last++
	return telemetry.Stamp(at, telemetry.Uint(s.last).Named(telemetry.CaptureSeq), telemetry.String(s.Run).Named(telemetry.CaptureRun))
}
