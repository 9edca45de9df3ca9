package storetool

import (
	"bufio"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

type sessionLine struct {
	Type          string         `json:"type"`
	ClientID      string         `json:"client_id"`
	User          string         `json:"user,omitempty"`
	ExpirySeconds *float64       `json:"expiry_seconds,omitempty"`
	Subscriptions []subscription `json:"subscriptions"`
	Will          *message       `json:"will,omitempty"`
}

type subscription struct {
	Filter            string `json:"filter"`
	QoS               byte   `json:"qos"`
	NoLocal           bool   `json:"no_local"`
	RetainAsPublished bool   `json:"retain_as_published"`
	RetainHandling    byte   `json:"retain_handling"`
	ID                uint32 `json:"id,omitempty"`
}

type messageLine struct {
	Type string    `json:"type"`
	Seq  store.Seq `json:"seq,omitempty"`
	message
	// Received is known only if the clock was set. The others count from the
	// store's last write.
	Received         time.Time `json:"received,omitzero"`
	AgeSeconds       float64   `json:"age_seconds"`
	ExpiresInSeconds *float64  `json:"expires_in_seconds,omitempty"`
	For              []string  `json:"for,omitempty"`
}

type message struct {
	Topic           string      `json:"topic"`
	Payload         *string     `json:"payload,omitempty"`
	PayloadBase64   []byte      `json:"payload_base64,omitempty"`
	QoS             byte        `json:"qos"`
	Retain          bool        `json:"retain"`
	PayloadIsUTF8   bool        `json:"payload_is_utf8,omitempty"`
	ContentType     string      `json:"content_type,omitempty"`
	ResponseTopic   string      `json:"response_topic,omitempty"`
	CorrelationData []byte      `json:"correlation_data_base64,omitempty"`
	UserProperties  [][2]string `json:"user_properties,omitempty"`
}

// Export writes a stopped store's sessions, retained values and queued messages
// as JSON Lines, and returns what could not be read.
func Export(dir string, to io.Writer, progress *Progress) (store.Damage, error) {
	in, err := store.Inspect(dir)
	if err != nil {
		return store.Damage{}, err
	}
	defer in.Close()
	defer progress.finish()
	buffered := bufio.NewWriter(to)
	lines := json.NewEncoder(buffered)
	lines.SetEscapeHTML(false)
	for _, s := range in.Sessions {
		if err := lines.Encode(newSessionLine(s)); err != nil {
			return store.Damage{}, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(in.Retained)) {
		if err := lines.Encode(newMessageLine("retained", in, &in.Retained[name].Content)); err != nil {
			return store.Damage{}, err
		}
	}
	err = in.Messages(func(m store.Queued) error {
		line := newMessageLine("message", in, m.Content)
		line.Seq = m.Seq
		for _, to := range m.To {
			line.For = append(line.For, to.Session.ClientID)
		}
		return lines.Encode(line)
	}, func(done int64) { progress.show(done, in.Bytes) })
	if err != nil {
		return store.Damage{}, err
	}
	return in.Damage, buffered.Flush()
}

func newSessionLine(s *store.Session) sessionLine {
	line := sessionLine{Type: "session", ClientID: s.ClientID, User: s.User, Subscriptions: []subscription{}}
	if s.Expiry != edge.Never {
		line.ExpirySeconds = new(s.Expiry.Seconds())
	}
	if s.WillArmed && s.Will != nil {
		line.Will = new(newMessage(&s.Will.Content))
	}
	for _, filter := range slices.Sorted(maps.Keys(s.Subscriptions)) {
		sub := s.Subscriptions[filter]
		line.Subscriptions = append(line.Subscriptions,
			subscription{filter, sub.QoS, sub.NoLocal, sub.RetainAsPublished, sub.RetainHandling, sub.ID})
	}
	return line
}

func newMessageLine(kind string, in *store.Inspection, c *store.Content) messageLine {
	line := messageLine{Type: kind, message: newMessage(c), AgeSeconds: in.Age(c.Received).Seconds()}
	if date, known := in.Date(c.Received); known {
		line.Received = date
	}
	if c.Expires != store.Forever {
		line.ExpiresInSeconds = new(-in.Age(c.Expires).Seconds())
	}
	return line
}

func newMessage(c *store.Content) message {
	p, _ := mqtt.ParseProperties(c.Properties) // They were checked on arrival.
	m := message{
		Topic: string(c.Topic), QoS: c.QoS, Retain: c.Retain, PayloadIsUTF8: p.PayloadIsUTF8,
		ContentType: p.ContentType, ResponseTopic: p.ResponseTopic, CorrelationData: p.CorrelationData,
	}
	if utf8.Valid(c.Payload) {
		m.Payload = new(string(c.Payload))
	} else {
		m.PayloadBase64 = c.Payload
	}
	for _, property := range p.User {
		m.UserProperties = append(m.UserProperties, [2]string{property.Key, property.Value})
	}
	return m
}
