package mqtt

import "slices"

// Connect is a CONNECT packet.
type Connect struct {
	Version Version
	// Bridge is the top bit of the protocol level, which Mosquitto's try_private
	// sets in MQTT 3.
	Bridge     bool
	ClientID   string
	CleanStart bool
	KeepAlive  uint16 // seconds

	User        string
	HasUser     bool
	Password    []byte
	HasPassword bool
	Will        *Will

	SessionExpiry     uint32 // seconds
	ReceiveMaximum    uint16 // 0 if absent
	MaxPacketSize     uint32 // 0 if absent
	TopicAliasMaximum uint16
	AuthMethod        string
	HasAuthMethod     bool
}

// Will is the message that a server publishes for a client that vanishes.
type Will struct {
	Publish
	Delay uint32 // seconds
}

// The connect flags (3.1.2.3).
const (
	connectReserved   = 0x01
	connectCleanStart = 0x02
	connectWill       = 0x04
	connectWillQoS    = 0x18
	connectWillRetain = 0x20
	connectPassword   = 0x40
	connectUser       = 0x80

	willQoSShift = 3
	levelBridge  = 0x80
)

func (v Version) protocolName() string {
	if v == V31 {
		return "MQIsdp"
	}
	return "MQTT"
}

// Decode reads a CONNECT. It sets Version as soon as that is known, so that a
// refusal can be sent in the client's dialect. Version stays 0 for a level that
// does not exist, which gives UnsupportedProtocolVersion, and for a protocol
// other than MQTT, which gives ProtocolError.
func (p *Connect) Decode(h Header, body []byte) error {
	*p = Connect{}
	r := reader{rest: body}
	if p.readProtocol(&r); r.err != nil {
		return r.err
	}
	if whole := newReader(p.Version, h, body); whole.err != nil {
		return whole.err
	}
	flags := p.readFlags(&r)
	p.KeepAlive = r.uint16()
	if p.Version == V5 {
		p.readProperties(&r)
	}
	p.ClientID = string(r.text())
	if flags&connectWill != 0 {
		p.Will = readWill(&r, p.Version, flags)
	}
	// MQTT 3.1 lets a packet end before the credentials that its flags announce.
	if flags&connectUser != 0 && (p.Version != V31 || r.more()) {
		p.User, p.HasUser = string(r.text()), true
	}
	if flags&connectPassword != 0 && (p.Version != V31 || r.more()) {
		p.Password, p.HasPassword = r.binary(), true
	}
	return r.finish()
}

func (p *Connect) readProtocol(r *reader) {
	name, level := string(r.binary()), r.uint8()
	v, bridge := Version(level&^levelBridge), level&levelBridge != 0
	switch {
	case name != V31.protocolName() && name != V5.protocolName():
		r.forbidden("the protocol is not MQTT") // MQTT-3.1.2-1
	case v < V31 || v > V5 || name != v.protocolName() || bridge && v == V5:
		r.fail(UnsupportedProtocolVersion, "the protocol is none of MQTT 3.1, 3.1.1 and 5") // MQTT-3.1.2-2
	default:
		p.Version, p.Bridge = v, bridge
	}
}

func (p *Connect) readFlags(r *reader) byte {
	flags := r.uint8()
	p.CleanStart = flags&connectCleanStart != 0
	if p.Version == V31 { // which ignores the bits that it does not use
		flags &^= connectReserved | bit(flags&connectWill == 0, connectWillQoS|connectWillRetain)
	}
	switch {
	case flags&connectReserved != 0:
		r.malformed("the reserved connect flag is set") // MQTT-3.1.2-3
	case flags&connectWillQoS == connectWillQoS:
		r.malformed("the will has QoS 3") // MQTT-3.1.2-12
	case flags&connectWill == 0 && flags&(connectWillQoS|connectWillRetain) != 0:
		r.malformed("will QoS or will retain is set without a will") // MQTT-3.1.2-11, MQTT-3.1.2-13
	case p.Version != V5 && flags&(connectUser|connectPassword) == connectPassword:
		r.malformed("there is a password but no user name") // MQTT-3.1.2-22 of 3.1.1
	}
	return flags
}

func (p *Connect) readProperties(r *reader) {
	values := r.propertyValues(connectProperties)
	p.SessionExpiry = values.numbers[propSessionExpiry]
	p.ReceiveMaximum = uint16(values.numbers[propReceiveMaximum])
	p.MaxPacketSize = values.numbers[propMaxPacketSize]
	p.TopicAliasMaximum = uint16(values.numbers[propTopicAliasMaximum])
	p.AuthMethod, p.HasAuthMethod = string(values.data[propAuthMethod]), values.seen.has(propAuthMethod)
	if values.seen.has(propAuthData) && !p.HasAuthMethod {
		r.forbidden("there is authentication data but no method") // 3.1.2.11.10
	}
}

func readWill(r *reader, v Version, flags byte) *Will {
	w := &Will{Publish: Publish{QoS: flags & connectWillQoS >> willQoSShift, Retain: flags&connectWillRetain != 0}}
	if v == V5 {
		r.properties(willProperties, func(prop property) {
			if prop.id == propWillDelay {
				w.Delay = prop.number
			} else {
				w.setProperty(prop)
			}
		})
		w.Properties = slices.Clip(w.Properties)
	}
	if w.Topic = r.topicName(); len(w.Topic) == 0 {
		r.forbidden("the will topic is empty") // MQTT-4.7.3-1
	}
	w.Payload = r.binary()
	return w
}

// Append appends the packet in p.Version.
func (p *Connect) Append(dst []byte) []byte {
	// In MQTT 3 a password can only follow a user name, if an empty one.
	sendsUser := p.HasUser || p.HasPassword && p.Version != V5
	flags := bit(p.CleanStart, connectCleanStart) | bit(sendsUser, connectUser) | bit(p.HasPassword, connectPassword)
	if p.Will != nil {
		flags |= connectWill | p.Will.QoS<<willQoSShift | bit(p.Will.Retain, connectWillRetain)
	}
	dst, body := beginPacket(dst, TypeConnect)
	dst = appendField(dst, p.Version.protocolName())
	dst = append(dst, byte(p.Version)|bit(p.Bridge && p.Version != V5, levelBridge), flags)
	dst = appendUint16(dst, p.KeepAlive)
	if p.Version == V5 {
		dst = insertLength(p.appendProperties(dst), len(dst))
	}
	dst = appendField(dst, p.ClientID)
	if w := p.Will; w != nil {
		if p.Version == V5 {
			dst = insertLength(w.appendMessageProperties(appendNumber(dst, propWillDelay, w.Delay)), len(dst))
		}
		dst = appendField(appendField(dst, w.Topic), w.Payload)
	}
	if sendsUser {
		dst = appendField(dst, p.User)
	}
	if p.HasPassword {
		dst = appendField(dst, p.Password)
	}
	return insertLength(dst, body)
}

func (p *Connect) appendProperties(dst []byte) []byte {
	dst = appendNumber(dst, propSessionExpiry, p.SessionExpiry)
	if p.HasAuthMethod {
		dst = appendField(append(dst, byte(propAuthMethod)), p.AuthMethod)
	}
	dst = appendNumber(dst, propReceiveMaximum, p.ReceiveMaximum)
	dst = appendNumber(dst, propMaxPacketSize, p.MaxPacketSize)
	return appendNumber(dst, propTopicAliasMaximum, p.TopicAliasMaximum)
}
