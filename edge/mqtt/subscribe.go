package mqtt

import "strings"

// maxFilters bounds the filters in one SUBSCRIBE or UNSUBSCRIBE, because a tiny
// one takes several times more memory than wire. More give QuotaExceeded.
const maxFilters = 1 << 16

// Subscription is a topic filter with its options.
type Subscription struct {
	Filter            string
	QoS               byte
	NoLocal           bool
	RetainAsPublished bool
	// RetainHandling asks for retained messages always (0), only if the
	// subscription is new (1), or never (2).
	RetainHandling byte
}

// The subscription options (3.8.3.1).
const (
	optionQoS               = 0x03
	optionNoLocal           = 0x04
	optionRetainAsPublished = 0x08
	optionRetainHandling    = 0x30
	optionReserved          = 0xc0

	retainHandlingShift = 4
)

// Subscribe is a SUBSCRIBE packet.
type Subscribe struct {
	PacketID uint16
	// ID is the subscription identifier, or 0.
	ID            uint32
	Subscriptions []Subscription
}

// Decode reads a SUBSCRIBE. The syntax of its filters is the caller's to check.
func (p *Subscribe) Decode(v Version, h Header, body []byte) error {
	r := newReader(v, h, body)
	clear(p.Subscriptions)
	*p = Subscribe{PacketID: r.packetID(), Subscriptions: p.Subscriptions[:0]}
	if v == V5 {
		r.properties(subscribeProperties, func(prop property) {
			if prop.id == propSubscriptionID {
				p.ID = prop.number
			}
		})
	}
	for r.moreFilters(len(p.Subscriptions)) {
		p.Subscriptions = append(p.Subscriptions, readSubscription(&r, v))
	}
	return r.finish()
}

// moreFilters reports whether to read another filter after count of them.
func (r *reader) moreFilters(count int) bool {
	switch {
	case count == 0 && !r.more():
		r.forbidden("there is no topic filter") // MQTT-3.8.3-2, MQTT-3.10.3-2
	case count == maxFilters && r.more():
		r.fail(QuotaExceeded, "there are too many topic filters for one packet")
	}
	return r.more()
}

func readSubscription(r *reader, v Version) Subscription {
	filter, options := string(r.text()), r.uint8()
	s := Subscription{
		Filter:            filter,
		QoS:               options & optionQoS,
		NoLocal:           options&optionNoLocal != 0,
		RetainAsPublished: options&optionRetainAsPublished != 0,
		RetainHandling:    options & optionRetainHandling >> retainHandlingShift,
	}
	switch {
	case v != V5 && options > 2:
		r.malformed("the requested QoS is not 0, 1 or 2") // MQTT-3-8.3-4 of 3.1.1
	case options&optionReserved != 0:
		r.malformed("reserved subscription options are set") // MQTT-3.8.3-5
	case s.QoS > 2:
		r.forbidden("a subscription has QoS 3") // 3.8.3.1
	case s.RetainHandling > 2:
		r.forbidden("a subscription has Retain Handling 3") // 3.8.3.1
	case s.NoLocal && strings.HasPrefix(filter, "$share/"):
		r.forbidden("a shared subscription has No Local") // MQTT-3.8.3-4
	}
	return s
}

// Append appends the packet.
func (p *Subscribe) Append(dst []byte, v Version) []byte {
	dst, body := beginPacket(dst, TypeSubscribe)
	dst = appendUint16(dst, p.PacketID)
	if v == V5 {
		start := len(dst)
		if p.ID != 0 {
			dst = appendVarint(append(dst, byte(propSubscriptionID)), int(p.ID))
		}
		dst = insertLength(dst, start)
	}
	for _, s := range p.Subscriptions {
		options := s.QoS
		if v == V5 {
			options |= bit(s.NoLocal, optionNoLocal) | bit(s.RetainAsPublished, optionRetainAsPublished) |
				s.RetainHandling<<retainHandlingShift
		}
		dst = append(appendField(dst, s.Filter), options)
	}
	return insertLength(dst, body)
}

// Unsubscribe is an UNSUBSCRIBE packet.
type Unsubscribe struct {
	PacketID uint16
	Filters  []string
}

// Decode reads an UNSUBSCRIBE. The syntax of its filters is the caller's to check.
func (p *Unsubscribe) Decode(v Version, h Header, body []byte) error {
	r := newReader(v, h, body)
	clear(p.Filters)
	*p = Unsubscribe{PacketID: r.packetID(), Filters: p.Filters[:0]}
	if v == V5 {
		r.properties(unsubscribeProperties, nil)
	}
	for r.moreFilters(len(p.Filters)) {
		p.Filters = append(p.Filters, string(r.text()))
	}
	return r.finish()
}

// Append appends the packet.
func (p *Unsubscribe) Append(dst []byte, v Version) []byte {
	dst, body := beginPacket(dst, TypeUnsubscribe)
	dst = appendUint16(dst, p.PacketID)
	if v == V5 {
		dst = append(dst, 0) // no properties
	}
	for _, filter := range p.Filters {
		dst = appendField(dst, filter)
	}
	return insertLength(dst, body)
}

// Suback is a SUBACK or UNSUBACK packet.
type Suback struct {
	Type     Type
	PacketID uint16
	// Reasons has a code for each filter, except in the UNSUBACK of MQTT 3.
	Reasons []Reason
}

// Decode reads a SUBACK or UNSUBACK. Any code of failure passes.
func (p *Suback) Decode(v Version, h Header, body []byte) error {
	r := newReader(v, h, body)
	*p = Suback{Type: h.Type, PacketID: r.packetID(), Reasons: p.Reasons[:0]}
	if v == V5 {
		r.properties(ackProperties, nil)
	} else if p.Type == TypeUnsuback {
		return r.finish()
	}
	if !r.more() {
		r.forbidden(p.Type.String() + " has no code")
	}
	for r.more() {
		reason := Reason(r.uint8())
		known := reason <= GrantedQoS2
		if p.Type == TypeUnsuback {
			known = reason == Success || reason == NoSubscriptionExisted
		}
		if !known && !reason.Failed() {
			r.forbidden(p.Type.String() + " has an unknown code") // MQTT-3.9.3-2, MQTT-3.11.3-2
		}
		p.Reasons = append(p.Reasons, reason)
	}
	return r.finish()
}

// Append appends the packet.
func (p *Suback) Append(dst []byte, v Version) []byte {
	dst, body := beginPacket(dst, p.Type)
	dst = appendUint16(dst, p.PacketID)
	if v == V5 {
		dst = append(dst, 0) // no properties
	} else if p.Type == TypeUnsuback {
		return insertLength(dst, body)
	}
	for _, reason := range p.Reasons {
		if v != V5 && reason.Failed() {
			reason = UnspecifiedError // MQTT 3.1.1 has this one code of failure.
		}
		dst = append(dst, byte(reason))
	}
	return insertLength(dst, body)
}
