package mqtt

import "slices"

// Connack is a CONNACK packet. A nil, zero or false field is left out, and so
// means what the standard takes for granted.
type Connack struct {
	SessionPresent bool
	Reason         Reason
	ReasonString   string

	SessionExpiry     *uint32 // seconds
	ServerKeepAlive   *uint16 // seconds
	AssignedClientID  string
	ReceiveMaximum    uint16
	MaxPacketSize     uint32
	TopicAliasMaximum uint16
	MaxQoS            *byte

	RetainUnavailable          bool
	WildcardsUnavailable       bool
	SubscriptionIDsUnavailable bool
	SharedUnavailable          bool
}

const connackSessionPresent = 0x01

// returnCodes holds the meaning of each MQTT 3 return code.
var returnCodes = [...]Reason{
	Success, UnsupportedProtocolVersion, ClientIdentifierNotValid, ServerUnavailable, BadUserNameOrPassword, NotAuthorized,
}

// returnCode picks the MQTT 3 return code nearest to r.
func returnCode(r Reason) byte {
	switch {
	case r == Banned || r == BadAuthenticationMethod:
		r = NotAuthorized
	case !slices.Contains(returnCodes[:], r):
		r = ServerUnavailable
	}
	return byte(slices.Index(returnCodes[:], r))
}

// Decode reads a CONNACK. For MQTT 5 it also takes a refusal in the format of
// MQTT 3, which is how an older server turns the version down.
func (p *Connack) Decode(v Version, h Header, body []byte) error {
	r := reader{rest: body}
	r.checkHeader(v, h)
	flags, code := r.uint8(), r.uint8()
	if v == V31 {
		flags = 0 // The byte is unused.
	}
	*p = Connack{SessionPresent: flags == connackSessionPresent, Reason: Reason(code)}
	if flags&^connackSessionPresent != 0 {
		r.malformed("reserved acknowledge flags are set") // MQTT-3.2.2-1
	}
	switch oldRefusal := code != 0 && !r.more(); {
	case int(code) < len(returnCodes) && (v != V5 || oldRefusal):
		p.Reason = returnCodes[code]
	case v == V5 && !oldRefusal:
		r.properties(connackProperties, p.setProperty)
	}
	if p.Reason != Success && !p.Reason.Failed() {
		r.forbidden("CONNACK has an unknown code") // MQTT-3.2.2-8
	}
	if p.Reason != Success && p.SessionPresent {
		r.forbidden("a refusal claims a session") // MQTT-3.2.2-6
	}
	return r.finish()
}

func (p *Connack) setProperty(prop property) {
	switch prop.id {
	case propReasonString:
		p.ReasonString = string(prop.data)
	case propSessionExpiry:
		p.SessionExpiry = new(prop.number)
	case propServerKeepAlive:
		p.ServerKeepAlive = new(uint16(prop.number))
	case propAssignedClientID:
		p.AssignedClientID = string(prop.data)
	case propReceiveMaximum:
		p.ReceiveMaximum = uint16(prop.number)
	case propMaxPacketSize:
		p.MaxPacketSize = prop.number
	case propTopicAliasMaximum:
		p.TopicAliasMaximum = uint16(prop.number)
	case propMaxQoS:
		p.MaxQoS = new(byte(prop.number))
	case propRetainAvailable:
		p.RetainUnavailable = prop.number == 0
	case propWildcardsAvailable:
		p.WildcardsUnavailable = prop.number == 0
	case propSubscriptionIDsAvailable:
		p.SubscriptionIDsUnavailable = prop.number == 0
	case propSharedAvailable:
		p.SharedUnavailable = prop.number == 0
	default:
	}
}

// Append appends the packet. An unknown version gets the format of MQTT 3.
func (p *Connack) Append(dst []byte, v Version) []byte {
	dst, body := beginPacket(dst, TypeConnack)
	dst = append(dst, bit(p.SessionPresent && p.Reason == Success && v != V31, connackSessionPresent))
	if v != V5 {
		return insertLength(append(dst, returnCode(p.Reason)), body)
	}
	dst = append(dst, byte(p.Reason))
	dst = insertLength(p.appendProperties(dst), len(dst))
	return insertLength(dst, body)
}

func (p *Connack) appendProperties(dst []byte) []byte {
	if p.SessionExpiry != nil {
		dst = propSessionExpiry.appendUint32(dst, *p.SessionExpiry)
	}
	if p.ServerKeepAlive != nil {
		dst = propServerKeepAlive.appendUint16(dst, *p.ServerKeepAlive)
	}
	if p.AssignedClientID != "" {
		dst = propAssignedClientID.appendString(dst, p.AssignedClientID)
	}
	dst = appendLimits(dst, p.ReceiveMaximum, p.MaxPacketSize, p.TopicAliasMaximum)
	if p.MaxQoS != nil && *p.MaxQoS < 2 { // QoS 2 is stated by silence (3.2.2.3.4).
		dst = propMaxQoS.appendByte(dst, *p.MaxQoS)
	}
	if p.RetainUnavailable {
		dst = propRetainAvailable.appendByte(dst, 0)
	}
	if p.WildcardsUnavailable {
		dst = propWildcardsAvailable.appendByte(dst, 0)
	}
	if p.SubscriptionIDsUnavailable {
		dst = propSubscriptionIDsAvailable.appendByte(dst, 0)
	}
	if p.SharedUnavailable {
		dst = propSharedAvailable.appendByte(dst, 0)
	}
	return appendReasonString(dst, p.ReasonString)
}
