package reading

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"slices"
	"time"
)

// clockSetAfter is when a clock becomes believable. A board without a clock
// battery starts in 1970.
const clockSetAfter = 1735689600 // 2025-01-01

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
	fields []Field
}

// Compose returns the messages for r, and how many more it held back as
// unchanged. An error says why r cannot be published.
func (c *Composer) Compose(r Reading, seq *Sequence) (messages []Message, unchanged int, err error) {
	drafts, err := c.draft(r)
	if err != nil {
		return nil, 0, err
	}
	total := len(drafts)
	if c.changes.enabled() {
		drafts = slices.DeleteFunc(drafts, func(d draft) bool {
			return !c.changes.admit(d.topic, leaves(nil, d.fields, ""), r.At)
		})
	}
	var stamp []Field
	if c.layout.Timestamp && len(drafts) > 0 {
		stamp = seq.stamp(r.At)
	}
	for _, d := range drafts {
		messages = append(messages, Message{d.topic, c.payload(r, d.fields, stamp)})
	}
	return messages, total - len(drafts), nil
}

func (c *Composer) draft(r Reading) ([]draft, error) {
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
	for _, f := range leaves(nil, fields, "") {
		if slices.Contains(c.layout.Topic.fields, f.Name) {
			continue
		}
		level, err := asLevel(f.Name)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, draft{topic + "/" + level, []Field{f}})
	}
	return drafts, nil
}

func (c *Composer) fields(r Reading) ([]Field, error) {
	switch {
	case r.Binary:
		return []Field{{"hex", String(hex.EncodeToString(r.Raw))}}, nil
	case r.Raw != nil:
		return []Field{{"line", String(string(r.Raw))}}, nil
	case len(c.rules) == 0:
		return r.Fields, nil
	}
	for _, rule := range c.layout.Rules {
		if !rule.Required {
			continue
		}
		if _, found := Find(r.Fields, rule.Path); !found {
			return nil, fmt.Errorf("the required field %q is missing", rule.Path)
		}
	}
	return c.rules.apply(r.Fields, "")
}

func (c *Composer) payload(r Reading, fields, stamp []Field) []byte {
	switch {
	case stamp != nil && c.layout.SplitFields:
		return AppendObject(nil, append([]Field{{"value", fields[0].Value}}, stamp...))
	case stamp != nil:
		// A device cannot forge the stamp.
		own := slices.DeleteFunc(slices.Clone(fields), func(f Field) bool { return slices.Contains(stampNames[:], f.Name) })
		return AppendObject(nil, append(own, stamp...))
	case r.Raw != nil:
		return bytes.Clone(r.Raw)
	case !c.layout.SplitFields:
		return AppendObject(nil, fields)
	case fields[0].Kind == Text:
		return []byte(fields[0].Text)
	default:
		return fields[0].AppendJSON(nil)
	}
}

var stampNames = [...]string{"captured_at", "capture_seq", "capture_run", "clock_unset"}

func (s *Sequence) stamp(at time.Time) []Field {
	s.last++
	stamp := []Field{
		{stampNames[0], String(at.UTC().Format("2006-01-02T15:04:05.000Z"))},
		{stampNames[1], Uint(s.last)},
		{stampNames[2], String(s.Run)},
	}
	if at.Unix() < clockSetAfter {
		stamp = append(stamp, Field{stampNames[3], Boolean(true)})
	}
	return stamp
}
