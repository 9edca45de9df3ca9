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
	if r == Banned || r == BadAuthenticationMethod {
		r = NotAuthorized
	} else if !slices.Contains(returnCodes[:], r) {
		r = ServerUnavailable
	}
	return byte(slices.Index(returnCodes[:], r))
}

// Decode reads a CONNACK. For MQTT 5 it also takes a refusal in the format of
// MQTT 3, which is how an older server turns the version down.
func (p *Connack) Decode(v Version, h Header, body []byte) error {
	r := newReader(v, h, body)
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
		p.readProperties(&r)
	}
	if p.Reason != Success && !p.Reason.Failed() {
		r.forbidden("CONNACK has an unknown code") // MQTT-3.2.2-8
	}
	if p.Reason != Success && p.SessionPresent {
		r.forbidden("a refusal claims a session") // MQTT-3.2.2-6
	}
	return r.finish()
}

func (p *Connack) readProperties(r *reader) {
	values := r.propertyValues(connackProperties)
	p.SessionExpiry = optional[uint32](&values, propSessionExpiry)
	p.ServerKeepAlive = optional[uint16](&values, propServerKeepAlive)
	p.AssignedClientID = string(values.data[propAssignedClientID])
	p.ReceiveMaximum = uint16(values.numbers[propReceiveMaximum])
	p.MaxPacketSize = values.numbers[propMaxPacketSize]
	p.TopicAliasMaximum = uint16(values.numbers[propTopicAliasMaximum])
	p.MaxQoS = optional[byte](&values, propMaxQoS)
	p.RetainUnavailable = values.denies(propRetainAvailable)
	p.WildcardsUnavailable = values.denies(propWildcardsAvailable)
	p.SubscriptionIDsUnavailable = values.denies(propSubscriptionIDsAvailable)
	p.SharedUnavailable = values.denies(propSharedAvailable)
	p.ReasonString = string(values.data[propReasonString])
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
	dst = appendOptional(dst, propSessionExpiry, p.SessionExpiry)
	dst = appendOptional(dst, propServerKeepAlive, p.ServerKeepAlive)
	dst = appendText(dst, propAssignedClientID, p.AssignedClientID)
	dst = appendNumber(dst, propReceiveMaximum, p.ReceiveMaximum)
	dst = appendNumber(dst, propMaxPacketSize, p.MaxPacketSize)
	dst = appendNumber(dst, propTopicAliasMaximum, p.TopicAliasMaximum)
	if p.MaxQoS != nil && *p.MaxQoS < 2 { // QoS 2 is stated by silence (3.2.2.3.4).
		dst = appendOptional(dst, propMaxQoS, p.MaxQoS)
	}
	dst = appendDenial(dst, propRetainAvailable, p.RetainUnavailable)
	dst = appendDenial(dst, propWildcardsAvailable, p.WildcardsUnavailable)
	dst = appendDenial(dst, propSubscriptionIDsAvailable, p.SubscriptionIDsUnavailable)
	dst = appendDenial(dst, propSharedAvailable, p.SharedUnavailable)
	return appendReasonString(dst, p.ReasonString)
}
