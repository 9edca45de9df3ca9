package admin

import (
	"cmp"
	"encoding/base64"
	"log/slog"
	"math"
	"time"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

const (
	payloadDefault = 1024
	// pageBytesMax ends a page of large messages early.
	pageBytesMax = 1 << 20
)

// Payload is bytes as JSON can carry them.
type Payload struct {
	Text     string `json:"payload"`
	Encoding string `json:"encoding"`
	// Size is that of the whole, of which Text may be only the start.
	Size      int  `json:"size"`
	Truncated bool `json:"truncated,omitempty"`
}

// NewPayload keeps at most limit bytes, or all if that is zero.
func NewPayload(data []byte, limit int) Payload {
	p := Payload{Encoding: "utf8", Size: len(data), Truncated: limit > 0 && len(data) > limit}
	isText := utf8.Valid(data)
	if p.Truncated {
		for isText && !utf8.RuneStart(data[limit]) {
			limit--
		}
		data = data[:limit]
	}
	if p.Text = string(data); !isText {
		p.Text, p.Encoding = base64.StdEncoding.EncodeToString(data), "base64"
	}
	return p
}

// Bytes undoes the encoding.
func (p Payload) Bytes() ([]byte, error) {
	switch p.Encoding {
	case "", "utf8":
		return []byte(p.Text), nil
	case "base64":
		data, err := base64.StdEncoding.DecodeString(p.Text)
		if err != nil {
			return nil, failf(invalid, "payload: %v", err)
		}
		return data, nil
	default:
		return nil, failf(invalid, "encoding must be utf8 or base64")
	}
}

func (c *call) payloadLimit() int { return c.number("max_payload", payloadDefault, 0, math.MaxInt32) }

// Message is a retained value, or a message on its way.
type Message struct {
	Topic string `json:"topic"`
	Payload
	Retain           bool           `json:"retain"`
	Time             time.Time      `json:"time"`
	ExpiresInSeconds float64        `json:"expires_in_seconds,omitempty"`
	ContentType      string         `json:"content_type,omitempty"`
	ResponseTopic    string         `json:"response_topic,omitempty"`
	UserProperties   []UserProperty `json:"user_properties,omitempty"`
}

// UserProperty is a pair of MQTT 5's.
type UserProperty struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func newMessage(d *edge.Delivery, payloadLimit int) Message {
	properties, _ := mqtt.ParseProperties(d.Properties) // The broker has checked them.
	m := Message{
		Topic: d.Topic, Payload: NewPayload(d.Payload, payloadLimit), Retain: d.Retain,
		Time: time.Now().Add(-d.Age).UTC().Truncate(time.Millisecond), ExpiresInSeconds: d.Expiry.Seconds(),
		ContentType: properties.ContentType, ResponseTopic: properties.ResponseTopic,
	}
	for _, pair := range properties.User {
		m.UserProperties = append(m.UserProperties, UserProperty(pair))
	}
	return m
}

// RetainedPage is retained values in the order of their topics.
type RetainedPage struct {
	Messages []Message `json:"messages"`
	// Next is the topic after which the next page starts, or empty on the last.
	Next string `json:"next,omitempty"`
}

func (s *Server) listRetained(c *call) error {
	filter, after := cmp.Or(c.text("filter"), "#"), c.text("after")
	limit, payloadLimit := c.number("limit", 100, 1, PageMax), c.payloadLimit()
	if c.badQuery != nil {
		return c.badQuery
	}
	page, bytes := RetainedPage{Messages: []Message{}}, 0
	err := s.broker.VisitRetained(c.ctx, filter, after, func(d edge.Delivery) bool {
		if n := len(page.Messages); n == limit || bytes >= pageBytesMax {
			page.Next = page.Messages[n-1].Topic
			return false
		}
		m := newMessage(&d, payloadLimit)
		page.Messages = append(page.Messages, m)
		bytes += len(m.Topic) + len(m.Text) + len(d.Properties)
		return true
	})
	return c.reply(page, err)
}

// DeleteRequest deletes retained values.
type DeleteRequest struct {
	Filter string `json:"filter"`
	ops.Scope
}

func (s *Server) deleteRetained(c *call, r DeleteRequest) error {
	c.destroys(r.Scope, "delete retained", logs.Text("filter", r.Filter))
	return c.counted(s.ops.DeleteRetained(c.ctx, r.Filter, r.Scope))
}

// PublishRequest is a message to publish.
type PublishRequest struct {
	Topic    string `json:"topic"`
	Payload  string `json:"payload"`
	Encoding string `json:"encoding"`
	QoS      byte   `json:"qos"`
	Retain   bool   `json:"retain"`
}

func (s *Server) publish(c *call) error {
	var r PublishRequest
	if err := c.decode(&r, messageBodyMax); err != nil {
		return err
	}
	payload, err := Payload{Text: r.Payload, Encoding: r.Encoding}.Bytes()
	if err != nil {
		return err
	}
	c.changes("publish", logs.Text("topic", r.Topic), slog.Int("bytes", len(payload)), slog.Bool("retain", r.Retain))
	return c.done(s.ops.Publish(c.ctx, edge.Message{Topic: r.Topic, Payload: payload, QoS: r.QoS, Retain: r.Retain}))
}
