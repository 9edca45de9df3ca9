package load

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

// publisher is one sensor.
type publisher struct {
	socket
	run    *run
	sensor int

	sent, acknowledged int
	sentAt             []time.Duration // by seq, if latency is measured
	// A ping follows the last message. At QoS 0 its answer is the only sign
	// that the broker has read everything.
	pinged, ponged bool
}

// These are the first and the last answer to a PUBLISH, by QoS.
var (
	firstAck = [...]byte{1: typePuback, 2: typePubrec}
	lastAck  = [...]byte{1: typePuback, 2: typePubcomp}
)

func packetID(seq int) uint16 { return uint16(seq%0xffff + 1) }

func (p *publisher) publish(count int) {
	traffic := &p.run.traffic
	first := typePublish | traffic.QoS<<1
	if traffic.Retain {
		first |= 1
	}
	for range count {
		id := readingID{p.sensor, p.sent}
		topic := p.run.script.topic(id)
		out := appendHeader(p.unsent, first, 2+len(topic)+packetIDBytes(traffic.QoS)+readingBytes)
		out = appendString(out, topic)
		if traffic.QoS > 0 {
			out = binary.BigEndian.AppendUint16(out, packetID(p.sent))
		}
		p.unsent = appendReading(out, id)
		p.sent++
		if traffic.MeasureLatency {
			p.sentAt = append(p.sentAt, time.Since(p.run.start))
		}
	}
}

func (p *publisher) handle(first byte, body []byte) error {
	switch {
	case first == typePingresp:
		p.ponged = true
	case first == typePubrec && len(body) == 2 && p.run.traffic.QoS == 2:
		p.unsent = appendAck(p.unsent, typePubrel, body)
	case first != lastAck[p.run.traffic.QoS] || len(body) != 2:
		return unexpected(first)
	case binary.BigEndian.Uint16(body) != packetID(p.acknowledged):
		return fmt.Errorf("sensor %d: acknowledgements came out of order", p.sensor)
	default:
		p.acknowledged++
	}
	return nil
}

func (p *publisher) done() bool {
	return p.ponged && (p.run.traffic.QoS == 0 || p.acknowledged == p.sent)
}

// subscriber expects every sensor's readings, in order.
type subscriber struct {
	socket
	run      *run
	next     []int // by sensor
	received int   // not counting repeats
	passed   int   // received, or skipped at QoS 0
}

// serve reads all that is waiting, and acknowledges after each read.
func (s *subscriber) serve(buffer []byte, readable bool) (err error) {
	for readable && err == nil {
		if readable, err = s.read(buffer, s.handle); readable {
			err = s.flush()
		}
	}
	return errors.Join(err, s.flush())
}

func (s *subscriber) handle(first byte, body []byte) error {
	qos := s.run.traffic.QoS
	if first == typePubrel && len(body) == 2 && qos == 2 {
		s.unsent = appendAck(s.unsent, typePubcomp, body)
		return nil
	}
	id, packetID, err := s.run.script.check(first, body)
	if err != nil {
		return err
	}
	if packetID != nil {
		s.unsent = appendAck(s.unsent, firstAck[qos], packetID)
	}
	next := s.next[id.sensor]
	switch {
	case id.seq < next && qos == 1:
		return nil // QoS 1 may repeat.
	case id.seq < next || id.seq > next && qos > 0:
		return fmt.Errorf("sensor %d: reading %d came when %d was due", id.sensor, id.seq, next)
	}
	s.next[id.sensor] = id.seq + 1
	s.passed += id.seq + 1 - next
	s.received++
	if s.run.traffic.MeasureLatency {
		sentAt := s.run.publishers[id.sensor].sentAt[id.seq]
		s.run.outcome.Latencies = append(s.run.outcome.Latencies, time.Since(s.run.start)-sentAt)
	}
	return nil
}
