package bridge

import (
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/batch"
	"github.com/limpet-mqtt/limpet/bridge/internal/cloud"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// The values of a rule's stamp.
const (
	stampProperty = "property"
	stampPayload  = "payload"
	stampNone     = "none"
)

// lateAfter is the age from which a message's arrival no longer tells its time.
const lateAfter = 2 * time.Second

// received returns when the broker took the message, on the monotonic clock.
func (m *message) received() time.Time { return m.At.Add(-m.Age) }

// expiry returns the time that the message has left, or zero if it has no end.
func (m *message) expiry(now time.Time) time.Duration {
	if m.Expiry == 0 {
		return 0
	}
	return max(m.Expiry-now.Sub(m.At), time.Nanosecond)
}

func (m *message) expired(now time.Time) bool {
	return m.expiry(now) == time.Nanosecond || m.route != nil && m.route.TTL > 0 && now.Sub(m.received()) > m.route.TTL
}

// dated returns the payload, the time at which it was taken, and whether that
// can be believed. Counting back from now makes the time true even if the clock
// has been set since. A time that the message brought along is kept.
func (m *message) dated(now time.Time) (payload []byte, taken time.Time, known bool) {
	taken = now.Add(-now.Sub(m.received())).Round(0)
	known = m.AgeExact && telemetry.ClockIsSet(taken)
	switch {
	case m.window != nil:
		return m.Payload, m.window.Summary.Start, !m.window.Summary.ClockUnset
	case m.Stamped:
		payload, taken = telemetry.Restamp(m.Payload, taken.Add(-m.Waited), m.AgeExact)
		return payload, taken, known
	}
	if own, found := telemetry.TimeOf(m.Payload); found && isPlausible(own) {
		return m.Payload, own, true
	}
	if own, err := time.Parse(time.RFC3339, userProperty(m.Properties, telemetry.CapturedAt)); err == nil && isPlausible(own) {
		return m.Payload, own, userProperty(m.Properties, telemetry.ClockUnset) == ""
	}
	return m.Payload, taken, known
}

func isPlausible(t time.Time) bool { return t.Year() >= 1970 && t.Year() < 2200 }

func userProperty(encoded []byte, key string) string {
	properties, _ := mqtt.ParseProperties(encoded) // they were checked on arrival
	if i := slices.IndexFunc(properties.User, func(p mqtt.UserProperty) bool { return p.Key == key }); i >= 0 {
		return properties.User[i].Value
	}
	return ""
}

// stampLate returns the properties of a message, which say its time if it is late.
func stampLate(m *batch.Message, now time.Time) []byte {
	if now.Sub(m.Time) < lateAfter && !m.ClockUnset || userProperty(m.Properties, telemetry.CapturedAt) != "" {
		return m.Properties
	}
	properties := mqtt.AppendUserProperty(slices.Clip(m.Properties), telemetry.CapturedAt, telemetry.FormatTime(m.Time))
	if m.ClockUnset {
		properties = mqtt.AppendUserProperty(properties, telemetry.ClockUnset, "true")
	}
	return properties
}

// translate returns a message as the upstream is to have it.
func (l *link) translate(m *message) batch.Message {
	payload, taken, known := m.dated(l.now)
	if m.route.Stamp == stampPayload && m.window == nil && !m.route.Telemetry {
		payload = telemetry.AddStamp(payload, taken, known)
	}
	return batch.Message{
		Topic: m.route.Rename(m.Topic), Time: taken, ClockUnset: !known, Payload: payload, Retain: m.route.Retains(m.Retain),
		Expiry: wholeSeconds(m.expiry(l.now)), Properties: l.plan.markHop(m.Properties, l.plan.NodeID),
	}
}

// encode returns the packet for an outbound, but for its QoS and packet id.
func (l *link) encode(o *outbound) mqtt.Publish {
	first := o.first()
	switch r := first.route; {
	case r.Telemetry:
		return l.publishFor(&batch.Message{Topic: r.Rename(first.Topic), Payload: l.encodeTelemetry(o)})
	case o.batched:
		if o.encoded == nil {
			l.batcher.Begin(r.Compression)
			for _, m := range o.messages {
				line := l.translate(m)
				l.batcher.Add(&line)
			}
			o.encoded = l.batcher.Finish()
		}
		return l.publishFor(&batch.Message{Topic: r.BatchTopic, Payload: o.encoded})
	}
	m := l.translate(first)
	plain := l.publishFor(&m)
	if first.route.Stamp == stampNone || first.window != nil || m.ClockUnset && l.now.Sub(first.received()) < lateAfter {
		return plain
	}
	m.Properties = stampLate(&m, l.now)
	stamped := l.publishFor(&m)
	if l.limits.Objection(string(stamped.Topic), stamped.Size(l.conn.Version)) != "" {
		return plain // the stamp must not cost the message
	}
	return stamped
}

func (l *link) encodeTelemetry(o *outbound) []byte {
	list, elements := []byte("["), 0
	for _, m := range o.messages {
		payload, taken, _ := m.dated(l.now)
		if m.window != nil {
			payload = m.window.Summary.Flat(cloud.ValueName(m.Topic))
		}
		list, elements = cloud.AppendTelemetry(list, m.Topic, payload, func(n int) int64 { return l.timestamps.For(m.Seq, n, taken) })
	}
	if list[len(list)-1] = ']'; elements == 1 && !o.batched {
		return list[1 : len(list)-1]
	}
	return list
}

func (l *link) publishFor(m *batch.Message) mqtt.Publish {
	return mqtt.Publish{
		Topic: []byte(l.plan.preset.WireTopic(m.Topic, m.Properties, m.Payload)), Payload: m.Payload, QoS: 1,
		Retain: m.Retain && l.limits.MayRetain(m.Payload), Properties: m.Properties, Expiry: m.Expiry, HasExpiry: m.Expiry > 0,
	}
}
