package mqtt

import (
	"encoding/binary"
	"slices"
)

// Publish is a PUBLISH packet. Neither decoding nor encoding allocates once the
// buffers have grown.
type Publish struct {
	// Topic is empty only beside a TopicAlias.
	Topic    []byte
	Payload  []byte
	QoS      byte
	Retain   bool
	Dup      bool
	PacketID uint16

	// Properties holds those that a server forwards unchanged, still encoded, in
	// order and with no length in front. See [ParseProperties].
	Properties []byte
	// Expiry is the message's lifetime in seconds, if HasExpiry.
	Expiry     uint32
	HasExpiry  bool
	TopicAlias uint16
	// SubscriptionIDs may be sent only by a server (MQTT-3.3.4-6).
	SubscriptionIDs []uint32

	// scratch backs Properties when other properties lay between them.
	scratch []byte
}

// Decode reads a PUBLISH.
func (p *Publish) Decode(v Version, h Header, body []byte) error {
	*p = Publish{
		QoS:             h.Flags & flagsQoS >> 1,
		Retain:          h.Flags&flagRetain != 0,
		SubscriptionIDs: p.SubscriptionIDs[:0],
		scratch:         p.scratch[:0],
	}
	r := newReader(v, h, body)
	p.Topic = r.topicName()
	if dup := h.Flags&flagDup != 0; p.QoS > 0 {
		p.Dup, p.PacketID = dup, r.packetID()
	} else if dup && v != V31 {
		r.malformed("DUP is set at QoS 0") // MQTT-3.3.1-2
	}
	if v == V5 {
		r.properties(publishProperties, p.setProperty)
		p.Properties = slices.Clip(p.Properties)
	}
	if len(p.Topic) == 0 && p.TopicAlias == 0 {
		r.forbidden("the topic name is empty") // MQTT-4.7.3-1, 3.3.2.1
	}
	p.Payload = r.take(len(r.rest))
	return r.finish()
}

func (p *Publish) setProperty(prop property) {
	switch prop.id {
	case propMessageExpiry:
		p.Expiry, p.HasExpiry = prop.number, true
	case propTopicAlias:
		p.TopicAlias = uint16(prop.number)
	case propSubscriptionID:
		p.SubscriptionIDs = append(p.SubscriptionIDs, prop.number)
	default:
		p.forward(prop.encoded)
	}
}

// forward adds one property to p.Properties, which stays a window on the body
// for as long as each follows the last directly.
func (p *Publish) forward(encoded []byte) {
	n := len(p.Properties)
	switch {
	case n == 0:
		p.Properties = encoded
	case len(p.scratch) == 0 && &p.Properties[:n+1][n] == &encoded[0]:
		p.Properties = p.Properties[:n+len(encoded)]
	default:
		if len(p.scratch) == 0 {
			p.scratch = append(p.scratch, p.Properties...)
		}
		p.scratch = append(p.scratch, encoded...)
		p.Properties = p.scratch
	}
}

// Size returns how many bytes Append adds.
func (p *Publish) Size(v Version) int {
	body, _ := p.lengths(v)
	return 1 + varintSize(body) + body
}

func (p *Publish) lengths(v Version) (body, properties int) {
	body = 2 + len(p.Topic) + len(p.Payload)
	if p.QoS > 0 {
		body += 2
	}
	if v != V5 {
		return body, 0
	}
	properties = len(p.Properties)
	if p.HasExpiry {
		properties += 1 + 4
	}
	if p.TopicAlias != 0 {
		properties += 1 + 2
	}
	for _, id := range p.SubscriptionIDs {
		properties += 1 + varintSize(int(id))
	}
	return body + varintSize(properties) + properties, properties
}

// Append appends the packet. At QoS 0 it ignores Dup and PacketID.
func (p *Publish) Append(dst []byte, v Version) []byte {
	return append(p.AppendHead(dst, v), p.Payload...)
}

// AppendHead appends all of the packet but its payload, which comes last.
func (p *Publish) AppendHead(dst []byte, v Version) []byte {
	body, properties := p.lengths(v)
	dst = append(dst, byte(TypePublish)<<4|bit(p.Dup && p.QoS > 0, flagDup)|p.QoS<<1|bit(p.Retain, flagRetain))
	dst = appendVarint(dst, body)
	dst = appendField(dst, p.Topic)
	if p.QoS > 0 {
		dst = appendUint16(dst, p.PacketID)
	}
	if v == V5 {
		dst = p.appendMessageProperties(appendVarint(dst, properties))
		if p.TopicAlias != 0 {
			dst = appendUint16(append(dst, byte(propTopicAlias)), p.TopicAlias)
		}
		for _, id := range p.SubscriptionIDs {
			dst = appendVarint(append(dst, byte(propSubscriptionID)), int(id))
		}
	}
	return dst
}

// appendMessageProperties appends the properties that a will has too.
func (p *Publish) appendMessageProperties(dst []byte) []byte {
	if p.HasExpiry {
		dst = binary.BigEndian.AppendUint32(append(dst, byte(propMessageExpiry)), p.Expiry)
	}
	return append(dst, p.Properties...)
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type     Type
	PacketID uint16
	Reason   Reason
}

// Decode reads an acknowledgement. It lets unknown reason codes through, since
// servers in the field send them and [Reason.Failed] still tells what they mean.
func (p *Ack) Decode(v Version, h Header, body []byte) error {
	r := newReader(v, h, body)
	*p = Ack{Type: h.Type, PacketID: r.packetID()}
	if v == V5 && r.more() {
		p.Reason = Reason(r.uint8())
		if r.more() {
			r.properties(ackProperties, nil)
		}
	}
	return r.finish()
}

// Append appends the packet. MQTT 3 has no way to send the reason.
func (p *Ack) Append(dst []byte, v Version) []byte {
	first, high, low := byte(p.Type)<<4|p.Type.fixedFlags(), byte(p.PacketID>>8), byte(p.PacketID)
	if v == V5 && p.Reason != Success {
		return append(dst, first, 3, high, low, byte(p.Reason))
	}
	return append(dst, first, 2, high, low)
}
