package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// script knows what each of a traffic's messages must look like.
type script struct {
	traffic *Traffic
	usual   [][]byte // by sensor
	scratch []byte
}

func newScript(traffic *Traffic) *script {
	s := &script{traffic: traffic}
	for sensor := range traffic.Publishers {
		s.usual = append(s.usual, fmt.Appendf(nil, "sensors/%03d/climate", sensor))
	}
	return s
}

// topic's result lasts until the next call.
func (s *script) topic(id readingID) []byte {
	if s.traffic.Topic == nil {
		return s.usual[id.sensor]
	}
	s.scratch = s.traffic.Topic(s.scratch[:0], s.traffic.number(id))
	return s.scratch
}

// check sees that a PUBLISH has the QoS, topic and payload of one that was
// sent. The packet id is nil at QoS 0.
func (s *script) check(first byte, body []byte) (id readingID, packetID []byte, err error) {
	topic, packetID, payload, err := parsePublish(first, body, s.traffic.QoS)
	if err != nil {
		return id, nil, err
	}
	if id, err = checkReading(payload); err != nil {
		return id, nil, err
	}
	if id.sensor >= len(s.usual) || !bytes.Equal(topic, s.topic(id)) {
		return id, nil, fmt.Errorf("sensor %d did not publish reading %d on %q", id.sensor, id.seq, topic)
	}
	return id, packetID, nil
}

// parsePublish refuses any packet but a PUBLISH at qos.
func parsePublish(first byte, body []byte, qos byte) (topic, packetID, payload []byte, err error) {
	const dupAndRetain = 0x09
	if first&^dupAndRetain != typePublish|qos<<1 || len(body) < 2 {
		return nil, nil, nil, unexpected(first)
	}
	topicEnd := 2 + int(binary.BigEndian.Uint16(body))
	payloadAt := topicEnd + packetIDBytes(qos)
	if payloadAt > len(body) {
		return nil, nil, nil, unexpected(first)
	}
	if qos > 0 {
		packetID = body[topicEnd:payloadAt]
	}
	return body[2:topicEnd], packetID, body[payloadAt:], nil
}

func packetIDBytes(qos byte) int { return 2 * int(min(qos, 1)) }
