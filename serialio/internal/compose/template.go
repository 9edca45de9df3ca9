package compose

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// levelBytesMax bounds what one of a device's values may add to a topic.
const levelBytesMax = 128

// Template is a topic in which {name} stands for a field of the reading.
type Template struct {
	// texts surround the fields, so there is one more of them.
	texts, fields []string
}

// ParseTemplate reads a topic such as sensors/{id}.
func ParseTemplate(topic string) (Template, error) {
	var t Template
	for {
		text, rest, opened := strings.Cut(topic, "{")
		name, rest, closed := strings.Cut(rest, "}")
		if strings.Contains(text, "}") || opened && (!closed || name == "" || strings.Contains(name, "{")) {
			return Template{}, errors.New("braces must hold the name of a field, as in sensors/{id}")
		}
		t.texts = append(t.texts, text)
		if !opened {
			return t, CheckTopic(strings.Join(t.texts, "x"))
		}
		t.fields = append(t.fields, name)
		topic = rest
	}
}

// CheckTopic says why a port cannot use a topic name.
func CheckTopic(topic string) error {
	switch {
	case topic == "":
		return errors.New("a topic cannot be empty")
	case len(topic) > 1024:
		return errors.New("a topic can be at most 1024 bytes long here")
	case topic[0] == '$':
		return errors.New("topics that start with $ belong to the broker; choose another")
	case strings.ContainsAny(topic, "+#"):
		return errors.New("this is a topic, not a filter; remove + and #")
	case strings.ContainsFunc(topic, unfitForTopic):
		return errors.New("a topic cannot hold control characters")
	}
	return nil
}

// Fields lists the fields that the topic uses.
func (t Template) Fields() []string { return t.fields }

// expand fills the topic in from fields or, failing that, from others. It also
// returns what it filled in.
func (t Template) expand(fields, others []telemetry.Field) (topic, instance string, err error) {
	topic = t.texts[0]
	levels := make([]string, len(t.fields))
	for i, name := range t.fields {
		v, found := telemetry.Find(fields, name)
		if !found {
			v, _ = telemetry.Find(others, name)
		}
		if v.Kind == telemetry.Null || v.Text == "" {
			return "", "", fmt.Errorf("the topic needs a value for %q, and the reading has none", name)
		}
		if levels[i], err = asLevel(v.Text); err != nil {
			return "", "", err
		}
		topic += levels[i] + t.texts[i+1]
	}
	if topic[0] == '$' {
		topic = "_" + topic[1:]
	}
	return topic, strings.Join(levels, " "), nil
}

// asLevel makes a device's text harmless in a topic.
func asLevel(text string) (string, error) {
	if text == "" || len(text) > levelBytesMax {
		return "", fmt.Errorf("a part of a topic must be 1 to %d bytes long, and %.20q has %d", levelBytesMax, text, len(text))
	}
	return strings.Map(func(r rune) rune {
		if r == '/' || r == '+' || r == '#' || unfitForTopic(r) {
			return '_'
		}
		return r
	}, text), nil
}

// unfitForTopic covers what MQTT lets a client hang up on (section 1.5.4).
func unfitForTopic(r rune) bool {
	return unicode.IsControl(r) || r == utf8.RuneError || r&0xFFFE == 0xFFFE || r >= 0xFDD0 && r <= 0xFDEF
}
