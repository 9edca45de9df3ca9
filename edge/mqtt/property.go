package mqtt

import (
	"fmt"
	"math/bits"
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

// propertyValues is a list by identifier, for the packets in which nothing that
// matters can repeat. What is absent is zero.
type propertyValues struct {
	seen    propertySet
	numbers [propSharedAvailable + 1]uint32
	data    [propSharedAvailable + 1][]byte
}

func (r *reader) propertyValues(allowed propertySet) (v propertyValues) {
	v.seen = r.properties(allowed, func(p property) { v.numbers[p.id], v.data[p.id] = p.number, p.data })
	return v
}

// denies reports whether a flag that is true by default is stated to be false.
func (v *propertyValues) denies(id propertyID) bool { return v.seen.has(id) && v.numbers[id] == 0 }

// A number has as many bytes on the wire as in memory.
type number interface{ byte | uint16 | uint32 }

// optional returns nil for a number that is absent.
func optional[T number](v *propertyValues, id propertyID) *T {
	if !v.seen.has(id) {
		return nil
	}
	return new(T(v.numbers[id]))
}

// appendOptional appends a property if it is present.
func appendOptional[T number](dst []byte, id propertyID, value *T) []byte {
	if value == nil {
		return dst
	}
	dst = append(dst, byte(id))
	for shift := bits.Len32(uint32(^T(0))) - 8; shift >= 0; shift -= 8 {
		dst = append(dst, byte(*value>>shift))
	}
	return dst
}

// appendNumber appends a property unless it is zero.
func appendNumber[T number](dst []byte, id propertyID, value T) []byte {
	if value == 0 {
		return dst
	}
	return appendOptional(dst, id, &value)
}

// appendDenial appends a flag that is true by default, if it is to be false.
func appendDenial(dst []byte, id propertyID, denied bool) []byte {
	if !denied {
		return dst
	}
	return append(dst, byte(id), 0)
}

// appendText appends a property unless it is empty.
func appendText(dst []byte, id propertyID, text string) []byte {
	if text == "" {
		return dst
	}
	return appendField(append(dst, byte(id)), text)
}

// appendReasonString leaves out a text that cannot be encoded: it is only a courtesy.
func appendReasonString(dst []byte, text string) []byte {
	if len(text) > MaxStringBytes {
		return dst
	}
	return appendText(dst, propReasonString, text)
}
