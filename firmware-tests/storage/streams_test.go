package storage

import (
	"context"
	"crypto/sha512"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// maxLead is how far a stream may run ahead of a consumer. It keeps what is
// live well within the store, so that no limit is a reason to drop anything.
const maxLead = 1000

// reading is message n, with enough that will not compress to fill segments.
func reading(n int) string { return fmt.Sprintf("%d %x", n, sha512.Sum512([]byte(strconv.Itoa(n)))) }

// stream publishes 1, 2, 3 and so on. Like any good client it sends again what
// was not acknowledged, and only that, so a gap at a consumer is a broken promise.
type stream struct {
	topic  string // also the client id
	qos    byte
	window int
	pause  time.Duration

	readers  []*position
	sent     atomic.Int64
	inFlight []flight
}

type flight struct {
	n        int
	received bool // PUBREC has come
}

// packetID reuses ids soon, which shows up a broker that remembers one too long.
func (f flight) packetID() uint16 { return uint16(f.n%100 + 1) }

// lead is how far the slowest consumer is behind.
func (s *stream) lead() (lead int64) {
	for _, reader := range s.readers {
		lead = max(lead, s.sent.Load()-reader.highest.Load())
	}
	return lead
}

// run publishes until ctx ends, and then until all is acknowledged.
func (s *stream) run(ctx context.Context, addr string, acks *atomic.Int64) error {
	w, err := resume(addr, s.topic)
	if err != nil {
		return err
	}
	defer w.hangUp()
	for _, f := range s.inFlight {
		s.transmit(w, f, true)
	}
	for ctx.Err() == nil || len(s.inFlight) > 0 {
		for ctx.Err() == nil && len(s.inFlight) < s.window && s.lead() < maxLead {
			f := flight{n: int(s.sent.Add(1))}
			s.inFlight = append(s.inFlight, f)
			s.transmit(w, f, false)
		}
		if len(s.inFlight) == 0 {
			time.Sleep(time.Millisecond)
			continue
		}
		if err := s.takeAnswer(w); err != nil {
			return err
		}
		acks.Add(1)
		time.Sleep(s.pause)
	}
	return nil
}

func (s *stream) transmit(w *wire, f flight, again bool) {
	if f.received {
		w.send(&packets.Pubrel{PacketID: f.packetID(), Properties: &packets.Properties{}})
		return
	}
	w.send(&packets.Publish{
		Topic: s.topic, Payload: []byte(reading(f.n)), QoS: s.qos, Duplicate: again, PacketID: f.packetID(), Properties: &packets.Properties{},
	})
}

func (s *stream) takeAnswer(w *wire) error {
	p, err := w.receive()
	if err != nil {
		return err
	}
	var id uint16
	var reason byte
	switch p := p.(type) {
	case *packets.Puback:
		id, reason = p.PacketID, p.ReasonCode
	case *packets.Pubrec:
		id, reason = p.PacketID, p.ReasonCode
	case *packets.Pubcomp: // "Not found" is a proper answer to a repeated PUBREL.
		id = p.PacketID
	}
	i := slices.IndexFunc(s.inFlight, func(f flight) bool { return f.packetID() == id })
	if i < 0 {
		return violated("%s got an answer to nothing: %v", s.topic, p)
	}
	if _, halfway := p.(*packets.Pubrec); halfway {
		s.inFlight[i].received = true
		s.transmit(w, s.inFlight[i], false)
	} else {
		s.inFlight = slices.Delete(s.inFlight, i, i+1)
	}
	return accepted("PUBLISH to "+s.topic, reason)
}

// fenceTopic reaches every consumer. What was queued before comes before it.
const fenceTopic = "fence"

// consumer is a persistent session that checks each message as it comes.
type consumer struct {
	id         string
	positions  map[string]*position // by topic
	unreleased map[uint16]bool      // QoS 2 packet ids between PUBLISH and PUBREL
}

// position is how far a consumer has come in a stream.
type position struct {
	stream  *stream
	highest atomic.Int64
	last    int64
}

func newConsumer(id string, streams ...*stream) *consumer {
	c := &consumer{id: id, positions: map[string]*position{}, unreleased: map[uint16]bool{}}
	for _, s := range streams {
		c.positions[s.topic] = &position{stream: s}
		s.readers = append(s.readers, c.positions[s.topic])
	}
	return c
}

// holdsBack reports whether a stream will soon have to wait for the consumer.
func (c *consumer) holdsBack() bool {
	for _, at := range c.positions {
		if at.stream.sent.Load()-at.highest.Load() > maxLead*3/4 {
			return true
		}
	}
	return false
}

// run receives until the fence with that payload.
func (c *consumer) run(addr, fence string) error {
	w, err := resume(addr, c.id)
	if err != nil {
		return err
	}
	defer w.hangUp()
	for {
		p, err := w.receive()
		if err != nil {
			return err
		}
		switch p := p.(type) {
		case *packets.Pubrel:
			delete(c.unreleased, p.PacketID)
			w.send(&packets.Pubcomp{PacketID: p.PacketID, Properties: &packets.Properties{}})
		case *packets.Publish:
			if err := c.take(w, p); err != nil {
				return violated("%s, on %s: %w", c.id, p.Topic, err)
			}
			if p.Topic == fenceTopic && string(p.Payload) == fence {
				return w.out.Flush()
			}
		default:
			return violated("%s got %v", c.id, p)
		}
	}
}

func (c *consumer) take(w *wire, p *packets.Publish) error {
	if p.QoS == 2 {
		w.send(&packets.Pubrec{PacketID: p.PacketID, Properties: &packets.Properties{}})
		if c.unreleased[p.PacketID] {
			return nil
		}
		c.unreleased[p.PacketID] = true
	} else {
		w.send(&packets.Puback{PacketID: p.PacketID, Properties: &packets.Properties{}})
	}
	if p.Topic == fenceTopic {
		return nil
	}
	at := c.positions[p.Topic]
	if at == nil {
		return fmt.Errorf("it never subscribed, yet got %.20q", p.Payload)
	}
	return at.advance(string(p.Payload))
}

func (at *position) advance(payload string) error {
	n, highest := int64(rig.Number(payload)), at.highest.Load()
	switch {
	case payload != reading(int(n)):
		return fmt.Errorf("a payload is damaged: %q", payload)
	case n > highest+1:
		return fmt.Errorf("%d came after %d, so something is lost or out of order", n, highest)
	case n <= highest && at.stream.qos == 2:
		return fmt.Errorf("%d came twice at QoS 2", n)
	}
	at.highest.Store(max(n, highest))
	at.last = n
	return nil
}

// checkCaughtUp is for when the streams have stopped and the fence has come.
func (c *consumer) checkCaughtUp() error {
	for topic, at := range c.positions {
		if sent := at.stream.sent.Load(); at.highest.Load() != sent {
			return violated("%s, on %s: %d were acknowledged, and %d came", c.id, topic, sent, at.highest.Load())
		} else if at.last != sent {
			return violated("%s, on %s: the old message %d was the last one, after %d", c.id, topic, at.last, sent)
		}
	}
	return nil
}
