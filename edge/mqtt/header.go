package mqtt

import "strconv"

// The largest sizes that the wire format can express.
const (
	MaxStringBytes = 1<<16 - 1
	MaxBodyBytes   = 1<<28 - 1
)

// Version is a protocol level.
type Version byte

// The versions of MQTT.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

func (v Version) String() string {
	if v < V31 || v > V5 {
		return "level " + strconv.Itoa(int(v))
	}
	return [...]string{V31: "3.1", V311: "3.1.1", V5: "5"}[v]
}

// Type is a kind of packet.
type Type byte

// The packet types (2.1.2).
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

var typeNames = [...]string{
	"", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

func (t Type) String() string {
	if t < TypeConnect || t > TypeAuth {
		return "packet type " + strconv.Itoa(int(t))
	}
	return typeNames[t]
}

// The flags of the fixed header. Only PUBLISH may choose them.
const (
	flagRetain = 0b0001
	flagQoS1   = 0b0010
	flagsQoS   = 0b0110
	flagDup    = 0b1000
)

// fixedFlags returns the flags that 2.1.3 prescribes for t.
func (t Type) fixedFlags() byte {
	if t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		return flagQoS1
	}
	return 0
}

// Header is the fixed header that starts every packet.
type Header struct {
	Type   Type
	Flags  byte
	Length int // of the body
	Size   int // of the fixed header itself
}

// ParseHeader reads the fixed header at the start of data. If complete is false
// and err is nil, it needs more bytes. It refuses what is wrong in every
// version as early as it can, and leaves the rest to Decode.
func ParseHeader(data []byte) (h Header, complete bool, err error) {
	if len(data) == 0 {
		return Header{}, false, nil
	}
	h = Header{Type: Type(data[0] >> 4), Flags: data[0] & 0x0f}
	length, size := parseVarint(data[1:])
	switch {
	case h.Type < TypeConnect:
		return h, false, &Error{MalformedPacket, "packet type 0 is reserved"}
	case h.Type == TypePublish && h.Flags&flagsQoS == flagsQoS:
		return h, false, &Error{MalformedPacket, "PUBLISH has QoS 3"} // MQTT-3.3.1-4
	case size == 0 && len(data) > maxVarintSize:
		return h, false, &Error{MalformedPacket, "the remaining length takes more than four bytes"}
	case size == 0:
		return h, false, nil
	}
	h.Length, h.Size = int(length), 1+size
	if (h.Type == TypePingreq || h.Type == TypePingresp) && data[1] != 0 {
		return h, false, &Error{MalformedPacket, h.Type.String() + " has a body"}
	}
	return h, true, nil
}

// DecodePing checks the header that is all of a PINGREQ or PINGRESP.
func DecodePing(v Version, h Header) error {
	r := newReader(v, h, nil)
	return r.finish()
}

// AppendPing appends a PINGREQ or PINGRESP.
func AppendPing(dst []byte, t Type) []byte {
	return append(dst, byte(t)<<4, 0)
}
