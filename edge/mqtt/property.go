package mqtt

import (
	"encoding/binary"
	"fmt"
)

type propertyID byte

// The property identifiers (2.2.2.2).
const (
	propPayloadFormat            propertyID = 0x01
	propMessageExpiry            propertyID = 0x02
	propContentType              propertyID = 0x03
	propResponseTopic            propertyID = 0x08
	propCorrelationData          propertyID = 0x09
	propSubscriptionID           propertyID = 0x0b
	propSessionExpiry            propertyID = 0x11
	propAssignedClientID         propertyID = 0x12
	propServerKeepAlive          propertyID = 0x13
	propAuthMethod               propertyID = 0x15
	propAuthData                 propertyID = 0x16
	propRequestProblemInfo       propertyID = 0x17
	propWillDelay                propertyID = 0x18
	propRequestResponseInfo      propertyID = 0x19
	propResponseInfo             propertyID = 0x1a
	propServerReference          propertyID = 0x1c
	propReasonString             propertyID = 0x1f
	propReceiveMaximum           propertyID = 0x21
	propTopicAliasMaximum        propertyID = 0x22
	propTopicAlias               propertyID = 0x23
	propMaxQoS                   propertyID = 0x24
	propRetainAvailable          propertyID = 0x25
	propUser                     propertyID = 0x26
	propMaxPacketSize            propertyID = 0x27
	propWildcardsAvailable       propertyID = 0x28
	propSubscriptionIDsAvailable propertyID = 0x29
	propSharedAvailable          propertyID = 0x2a
)

func (id propertyID) String() string { return fmt.Sprintf("property 0x%02x", byte(id)) }

// A propertySet has a bit for each identifier.
type propertySet uint64

func (s propertySet) has(id propertyID) bool { return s>>id&1 != 0 }

// The properties that each packet may carry.
const (
	forwardedProperties propertySet = 1<<propPayloadFormat | 1<<propContentType | 1<<propResponseTopic |
		1<<propCorrelationData | 1<<propUser
	publishProperties = forwardedProperties | 1<<propMessageExpiry | 1<<propTopicAlias | 1<<propSubscriptionID
	willProperties    = forwardedProperties | 1<<propMessageExpiry | 1<<propWillDelay

	handshakeProperties propertySet = 1<<propSessionExpiry | 1<<propReceiveMaximum | 1<<propMaxPacketSize |
		1<<propTopicAliasMaximum | 1<<propAuthMethod | 1<<propAuthData | 1<<propUser
	connectProperties = handshakeProperties | 1<<propRequestProblemInfo | 1<<propRequestResponseInfo
	connackProperties = handshakeProperties | 1<<propAssignedClientID | 1<<propServerKeepAlive |
		1<<propResponseInfo | 1<<propServerReference | 1<<propReasonString | 1<<propMaxQoS |
		1<<propRetainAvailable | 1<<propWildcardsAvailable | 1<<propSubscriptionIDsAvailable | 1<<propSharedAvailable

	ackProperties         propertySet = 1<<propReasonString | 1<<propUser
	subscribeProperties   propertySet = 1<<propSubscriptionID | 1<<propUser
	unsubscribeProperties propertySet = 1 << propUser
	disconnectProperties              = ackProperties | 1<<propSessionExpiry | 1<<propServerReference
)

// A property is one checked entry of a property list.
type property struct {
	id      propertyID
	number  uint32
	key     []byte // of a user property
	data    []byte // a string, binary data, or the value of a user property
	encoded []byte // all of it, identifier included
}

// properties reads a property list with its length, and returns the set that it
// held. A nil visit only checks the list.
func (r *reader) properties(allowed propertySet, visit func(property)) propertySet {
	list := reader{rest: r.take(int(r.varint()))}
	seen := list.eachProperty(allowed, visit)
	if list.err != nil {
		r.fail(list.err.Reason, list.err.Detail)
	}
	return seen
}

// eachProperty reads properties until nothing is left.
func (r *reader) eachProperty(allowed propertySet, visit func(property)) (seen propertySet) {
	for r.more() {
		start := r.rest
		// An identifier is a variable byte integer, but all valid ones take one byte.
		p := property{id: propertyID(r.uint8())}
		repeatable := p.id == propUser || p.id == propSubscriptionID && allowed == publishProperties
		if !allowed.has(p.id) {
			r.malformed(p.id.String() + " does not belong in this packet") // 2.2.2.2
			break
		}
		r.propertyValue(&p)
		if seen.has(p.id) && !repeatable {
			r.forbidden(p.id.String() + " is repeated")
		}
		seen |= 1 << p.id
		if r.err == nil && visit != nil {
			p.encoded = start[:len(start)-len(r.rest)]
			visit(p)
		}
	}
	return seen
}

// propertyValue reads the value that p.id calls for and checks its range.
func (r *reader) propertyValue(p *property) {
	inRange := true
	switch p.id {
	case propPayloadFormat, propRequestProblemInfo, propRequestResponseInfo, propMaxQoS,
		propRetainAvailable, propWildcardsAvailable, propSubscriptionIDsAvailable, propSharedAvailable:
		p.number = uint32(r.uint8())
		inRange = p.number <= 1
	case propServerKeepAlive, propTopicAliasMaximum:
		p.number = uint32(r.uint16())
	case propReceiveMaximum:
		p.number = uint32(r.uint16())
		inRange = p.number > 0
	case propTopicAlias:
		if p.number = uint32(r.uint16()); p.number == 0 {
			r.fail(TopicAliasInvalid, "the topic alias is 0") // MQTT-3.3.2-8, 3.3.4
		}
	case propMessageExpiry, propSessionExpiry, propWillDelay:
		p.number = r.uint32()
	case propMaxPacketSize:
		p.number = r.uint32()
		inRange = p.number > 0
	case propSubscriptionID:
		p.number = r.varint()
		inRange = p.number > 0
	case propContentType, propAssignedClientID, propAuthMethod, propResponseInfo, propServerReference, propReasonString:
		p.data = r.text()
	case propResponseTopic:
		if p.data = r.topicName(); len(p.data) == 0 {
			r.forbidden("the response topic is empty") // MQTT-4.7.3-1
		}
	case propCorrelationData, propAuthData:
		p.data = r.binary()
	case propUser:
		p.key, p.data = r.text(), r.text()
	}
	if !inRange {
		r.forbidden(fmt.Sprintf("%v cannot be %d", p.id, p.number))
	}
}

func (id propertyID) appendByte(dst []byte, value byte) []byte {
	return append(dst, byte(id), value)
}

func (id propertyID) appendUint16(dst []byte, value uint16) []byte {
	return appendUint16(append(dst, byte(id)), value)
}

func (id propertyID) appendUint32(dst []byte, value uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, byte(id)), value)
}

func (id propertyID) appendVarint(dst []byte, value uint32) []byte {
	return appendVarint(append(dst, byte(id)), int(value))
}

func (id propertyID) appendString(dst []byte, value string) []byte {
	return appendField(append(dst, byte(id)), value)
}

// appendReasonString leaves out a text that is empty or cannot be encoded: it
// is only a courtesy.
func appendReasonString(dst []byte, text string) []byte {
	if text == "" || len(text) > MaxStringBytes {
		return dst
	}
	return propReasonString.appendString(dst, text)
}

// appendLimits appends the limits that both sides state in the handshake.
func appendLimits(dst []byte, receiveMaximum uint16, maxPacketSize uint32, topicAliasMaximum uint16) []byte {
	if receiveMaximum != 0 {
		dst = propReceiveMaximum.appendUint16(dst, receiveMaximum)
	}
	if maxPacketSize != 0 {
		dst = propMaxPacketSize.appendUint32(dst, maxPacketSize)
	}
	if topicAliasMaximum != 0 {
		dst = propTopicAliasMaximum.appendUint16(dst, topicAliasMaximum)
	}
	return dst
}
