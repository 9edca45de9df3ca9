// Package load is an MQTT 3.1.1 load generator that is cheap enough to share a
// small machine with the broker that it measures, and knows nothing about it.
//
// One thread polls all sockets, reads and writes in batches, and allocates
// nothing per message. Every delivery is checked against what was published.
package load

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"
)

// patience is how long a broker may make no progress.
const patience = time.Minute

// packetBytesMax keeps a damaged length from taking all memory.
const packetBytesMax = 16 << 20

// The first bytes of packets.
const (
	typeConnect   = 0x10
	typeConnack   = 0x20
	typePublish   = 0x30
	typePuback    = 0x40
	typePubrec    = 0x50
	typePubrel    = 0x62
	typePubcomp   = 0x70
	typeSubscribe = 0x82
	typeSuback    = 0x90
	typePingreq   = 0xc0
	typePingresp  = 0xd0
)

// Session says who connects.
type Session struct {
	ID         string
	Persistent bool
	TLS        *tls.Config
}

// Conn is a connection that is used one request at a time, to set up a run.
type Conn struct {
	SessionPresent bool

	tcp    *net.TCPConn
	stream net.Conn // tcp, or TLS over it
	in     *bufio.Reader
}

// Connect returns once the broker has accepted the session.
func Connect(addr string, session Session) (*Conn, error) {
	stream, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &Conn{tcp: stream.(*net.TCPConn), stream: stream}
	if session.TLS != nil {
		c.stream = tls.Client(&carrier{Conn: stream}, session.TLS)
	}
	c.in = bufio.NewReaderSize(c.stream, 512)

	const level, cleanSession, keepAliveSeconds = 4, 2, 3600
	flags := byte(cleanSession)
	if session.Persistent {
		flags = 0
	}
	body := append(appendString(nil, "MQTT"), level, flags, keepAliveSeconds>>8, keepAliveSeconds&0xff)
	connack, err := c.request(typeConnect, appendString(body, session.ID), typeConnack)
	if err == nil && connack[1] != 0 {
		err = fmt.Errorf("refused with code %d", connack[1])
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting %s: %w", session.ID, err)
	}
	c.SessionPresent = connack[0] == 1
	return c, nil
}

// Subscribe returns once the broker has granted qos for every filter. No
// message may be on its way meanwhile.
func (c *Conn) Subscribe(qos byte, filters ...string) error {
	body := []byte{0, 1}
	for _, filter := range filters {
		body = append(appendString(body, filter), qos)
	}
	suback, err := c.request(typeSubscribe, body, typeSuback)
	if err != nil {
		return fmt.Errorf("subscribing: %w", err)
	}
	for _, granted := range suback[2:] {
		if granted != qos {
			return fmt.Errorf("subscribing at QoS %d: the answer was %#x", qos, granted)
		}
	}
	return nil
}

// Receive takes count of the traffic's messages in any order, checks each, and
// returns which they were, numbered as for Traffic.Topic.
func (c *Conn) Receive(traffic Traffic, count int) ([]int, error) {
	script := newScript(&traffic)
	seen := make(map[int]bool, count)
	for len(seen) < count {
		first, body, err := c.read()
		if err != nil {
			return nil, fmt.Errorf("after %d of %d messages: %w", len(seen), count, err)
		}
		id, packetID, err := script.check(first, body)
		if err != nil {
			return nil, err
		}
		seen[traffic.number(id)] = true
		if packetID != nil {
			if _, err := c.stream.Write(appendAck(nil, typePuback, packetID)); err != nil {
				return nil, err
			}
		}
	}
	return slices.Sorted(maps.Keys(seen)), nil
}

// Send publishes one message at QoS 1, and waits for its acknowledgement.
func (c *Conn) Send(topic string, payload []byte, retain bool) error {
	first := byte(typePublish | 1<<1)
	if retain {
		first |= 1
	}
	_, err := c.request(first, slices.Concat(appendString(nil, topic), []byte{0, 1}, payload), typePuback)
	return err
}

// Echo publishes at QoS 0 on a topic to which c has subscribed, and waits for
// the message to come back.
func (c *Conn) Echo(topic string) error {
	_, err := c.request(typePublish, appendString(nil, topic), typePublish)
	return err
}

// Next receives and acknowledges a message of any content, at QoS 0 or 1.
func (c *Conn) Next() (topic string, payload []byte, err error) {
	first, body, err := c.read()
	if err != nil {
		return "", nil, err
	}
	return c.take(first, body)
}

func (c *Conn) take(first byte, body []byte) (topic string, payload []byte, err error) {
	qos := first >> 1 & 3
	name, packetID, payload, err := parsePublish(first, body, qos)
	if err == nil && qos > 0 {
		_, err = c.stream.Write(appendAck(nil, typePuback, packetID))
	}
	return string(name), payload, err
}

// Close resets the connection, so that thousands of them leave no ports in TIME_WAIT.
func (c *Conn) Close() {
	_ = c.tcp.SetLinger(0)
	_ = c.tcp.Close()
}

func (c *Conn) request(first byte, body []byte, answerType byte) ([]byte, error) {
	_ = c.stream.SetDeadline(time.Now().Add(patience))
	if _, err := c.stream.Write(append(appendHeader(nil, first, len(body)), body...)); err != nil {
		return nil, err
	}
	first, body, err := c.read()
	for err == nil && answerType == typeSuback && first&0xf0 == typePublish { // A message may pass a SUBACK.
		if _, _, err = c.take(first, body); err == nil {
			first, body, err = c.read()
		}
	}
	if err == nil && (first != answerType || len(body) < 2) {
		err = unexpected(first)
	}
	return body, err
}

func (c *Conn) read() (first byte, body []byte, err error) {
	_ = c.stream.SetDeadline(time.Now().Add(patience))
	if first, err = c.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	length, err := binary.ReadUvarint(c.in)
	if err != nil {
		return 0, nil, err
	}
	if length > packetBytesMax {
		return 0, nil, unexpected(first)
	}
	body = make([]byte, length)
	_, err = io.ReadFull(c.in, body)
	return first, body, err
}

func unexpected(first byte) error { return fmt.Errorf("unexpected packet %#x", first) }

// appendHeader relies on MQTT's remaining length being the same as Go's uvarint.
func appendHeader(dst []byte, first byte, length int) []byte {
	return binary.AppendUvarint(append(dst, first), uint64(length))
}

func appendString[T string | []byte](dst []byte, s T) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(s))), s...)
}

func appendAck(dst []byte, first byte, packetID []byte) []byte {
	return append(dst, first, 2, packetID[0], packetID[1])
}
