package mosquittodb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

const (
	messageFixedBytes = 32
	neverExpires      = math.MaxUint32
	subscriptionIDKey = 0x0B // MQTT 5's property
	largestVarint     = 1<<28 - 1
)

var errLength = errors.New("a record's length does not fit its contents")

// fields reads a chunk's body. After its first error it gives zeros.
//
// The fixed parts are C structures. Their 64-bit numbers are in the writer's byte
// order, which is taken to be little-endian; the narrower ones are big-endian.
type fields struct {
	rest []byte
	err  error
}

func (in *fields) fail(err error) {
	if in.err == nil {
		in.err = err
	}
}

func (in *fields) bytes(n int) []byte {
	if n < 0 || n > len(in.rest) {
		in.fail(errLength)
		return nil
	}
	taken := in.rest[:n:n]
	in.rest = in.rest[n:]
	return taken
}

func (in *fields) fixed(n int) []byte {
	if taken := in.bytes(n); taken != nil {
		return taken
	}
	return make([]byte, n)
}

func (in *fields) byte() byte     { return in.fixed(1)[0] }
func (in *fields) uint16() uint16 { return binary.BigEndian.Uint16(in.fixed(2)) }
func (in *fields) uint32() uint32 { return binary.BigEndian.Uint32(in.fixed(4)) }
func (in *fields) uint64() uint64 { return binary.LittleEndian.Uint64(in.fixed(8)) }
func (in *fields) length() int    { return int(in.uint16()) }

func (in *fields) text(n int) string { return string(in.bytes(n)) }

func (in *fields) qos() byte {
	qos := in.byte()
	if qos > 2 {
		in.fail(fmt.Errorf("a QoS is %d", qos))
	}
	return qos
}

func (in *fields) varint() int {
	n, size := binary.Uvarint(in.rest)
	if size <= 0 || n > largestVarint {
		in.fail(errLength)
		return 0
	}
	in.rest = in.rest[size:]
	return int(n)
}

// properties returns the MQTT 5 properties that end a chunk, if any do.
func (in *fields) properties() []byte {
	if len(in.rest) == 0 {
		return nil
	}
	if size := in.varint(); size != len(in.rest) {
		in.fail(errLength)
	}
	return in.bytes(len(in.rest))
}

// cleanShutdown reads the config chunk.
func (in *fields) cleanShutdown() bool {
	in.uint64() // the last message id
	clean := in.byte() != 0
	if idBytes := in.byte(); idBytes != 8 {
		in.fail(fmt.Errorf("its message ids have %d bytes", idBytes))
	}
	return clean
}

type messageHead struct {
	id                                 uint64
	expires                            int64 // Unix time, or zero
	payloadBytes                       int64
	clientBytes, userBytes, topicBytes int
	port                               uint16
	qos                                byte
	retain                             bool
}

func (h *messageHead) namesBytes() int64 { return int64(h.clientBytes + h.userBytes + h.topicBytes) }

func (in *fields) messageHead() (h messageHead) {
	h.id = in.uint64()
	h.expires = int64(in.uint64())
	h.payloadBytes = int64(in.uint32())
	in.uint16() // the publisher's packet id
	h.clientBytes = in.length()
	h.userBytes = in.length()
	h.topicBytes = in.length()
	h.port = in.uint16()
	h.qos = in.qos()
	h.retain = in.byte() != 0
	return h
}

type message struct {
	messageHead
	// client and user are the publisher's.
	client, user, topic string
	payload, properties []byte
	size                int64 // of the topic, payload and properties
}

func (m *message) isStatus() bool { return m.topic == "$SYS" || strings.HasPrefix(m.topic, "$SYS/") }

func (in *fields) messageNames(m *message) {
	m.client = in.text(m.clientBytes)
	m.user = in.text(m.userBytes)
	m.topic = in.text(m.topicBytes)
	if err := topic.CheckName(m.topic); err != nil {
		in.fail(err)
	}
}

func (in *fields) messageContent(m *message) {
	m.payload = in.bytes(int(m.payloadBytes))
	m.properties = in.properties()
	if _, err := mqtt.ParseProperties(m.properties); err != nil {
		in.fail(err)
	}
}

// The states of a queue entry that matter here.
const (
	resendPubrel    = 6
	awaitingPubcomp = 9
	queued          = 11
)

// An entry is a message's place in a client's queue.
type entry struct {
	message        uint64
	client         string
	subscriptionID uint32
	packetID       uint16
	qos, state     byte
	retain         bool
	// inbound is a QoS 2 message from the client, which Mosquitto passes on only at PUBREL.
	inbound bool
}

// begun reports whether the client may hold the packet id of an outbound QoS 2 message.
func (e *entry) begun() bool { return !e.inbound && e.qos == 2 && e.state != queued }

// released reports whether the client has confirmed that it has the message.
func (e *entry) released() bool { return e.state == resendPubrel || e.state == awaitingPubcomp }

func (in *fields) entry() (e entry) {
	e.message = in.uint64()
	e.packetID = in.uint16()
	clientBytes := in.length()
	e.qos = in.qos()
	e.state = in.byte()
	e.retain = in.byte()>>4 != 0
	direction := in.byte()
	e.inbound = direction == 0
	e.client = in.text(clientBytes)
	if properties := (fields{rest: in.properties()}); properties.byte() == subscriptionIDKey {
		e.subscriptionID = uint32(properties.varint())
	}
	if e.state > queued || direction > 1 || e.packetID == 0 && (e.inbound || e.begun()) {
		in.fail(errors.New("a queued message has no valid state"))
	}
	return e
}

type subscription struct {
	client, filter string
	id             uint32
	qos, options   byte
}

func (s *subscription) noLocal() bool           { return s.options&0x04 != 0 }
func (s *subscription) retainAsPublished() bool { return s.options&0x08 != 0 }

func (in *fields) subscription() (s subscription) {
	s.id = in.uint32()
	clientBytes := in.length()
	filterBytes := in.length()
	s.qos = in.qos()
	s.options = in.byte()
	in.uint16() // padding
	s.client = in.text(clientBytes)
	s.filter = in.text(filterBytes)
	if err := topic.CheckFilter(s.filter); err != nil {
		in.fail(err)
	}
	if s.id > largestVarint {
		in.fail(errors.New("a subscription identifier is out of range"))
	}
	return s
}

type client struct {
	id, user string
	expires  int64  // Unix time, or zero
	interval uint32 // of the session's expiry, in seconds
	port     uint16 // of its listener, or zero if Mosquitto no longer knew
}

// timeLeft is zero for a session that has expired.
func (c *client) timeLeft(now time.Time) time.Duration {
	switch {
	case c.interval == neverExpires:
		return edge.Never
	case c.expires == 0:
		return time.Duration(c.interval) * time.Second
	default:
		return secondsUntil(c.expires, now)
	}
}

// secondsUntil stays within what MQTT can say.
func secondsUntil(unix int64, now time.Time) time.Duration {
	return time.Duration(min(max(unix, now.Unix())-now.Unix(), neverExpires-1)) * time.Second
}

func (in *fields) clientV5() (c client) {
	idBytes := in.clientHead(&c)
	c.id = in.text(idBytes)
	return c
}

func (in *fields) clientV6() (c client) {
	idBytes := in.clientHead(&c)
	c.port = in.uint16()
	userBytes := in.length()
	// The structure is padded, except on 32-bit x86.
	padding := len(in.rest) - idBytes - userBytes
	if !slices.Contains([]int{0, 4}, padding) {
		in.fail(errLength)
	}
	in.bytes(padding)
	c.id = in.text(idBytes)
	c.user = in.text(userBytes)
	return c
}

func (in *fields) clientHead(c *client) (idBytes int) {
	c.expires = int64(in.uint64())
	c.interval = in.uint32()
	in.uint16() // the last packet id
	return in.length()
}
