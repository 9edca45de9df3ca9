package core

import (
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// deliver sends what the session's client has room for.
func (s *Session) deliver() {
	switch c := s.online(); {
	case s.ended:
	case s.group != nil:
		s.group.distribute()
	case c == nil:
		s.replayRetained()
	default:
		c.sendQueued()
		if s.replay != nil && c.subacksOwed == 0 {
			s.replayRetained()
		}
		s.offerToGroups()
	}
}

func (c *connection) sendQueued() {
	q, window := c.session.queue, c.endpoint.window()
	for c.ready() {
		e := q.Next(window)
		if e == nil {
			return
		}
		if e.Released {
			if !c.endpoint.mayAnswer(ackBytesMax) {
				return
			}
			c.endpoint.answer(reply{Ack: mqtt.Ack{Type: mqtt.TypePubrel, PacketID: e.PacketID}})
		} else if why, refuses := c.session.Refuses(e); refuses {
			q.Skip(why)
			continue
		} else if c.send(outbound{content: e.Content(), DeliveryOptions: e.DeliveryOptions, seq: e.Seq(), packetID: e.PacketID, dup: e.Dup}) != sent {
			return
		}
		q.Sent()
		c.servedAt = c.broker.now
	}
}

// Refuses implements store.Owner. It is asked as a message leaves, because rights
// and packet sizes change while it waits.
func (s *Session) Refuses(e *store.Entry) (store.DropReason, bool) {
	switch c := s.online(); {
	case c == nil:
		return 0, false
	case !s.mayReadQueued(e.Content().Topic):
		return store.DropDenied, true
	default:
		return store.DropTooLarge, !c.endpoint.fits(e.Content(), e.DeliveryOptions) // [MQTT-3.1.2-25]
	}
}

func (c *connection) send(m outbound) sendResult {
	result := c.endpoint.send(m)
	if result != sent {
		return result
	}
	c.session.traffic.sent[m.QoS]++
	if t := &c.broker.totals; c.session.Family != OperatorFamily { // A live view delivers nothing.
		t.sent[m.QoS]++
		t.payloadOut += uint64(len(m.content.Payload))
		t.packetsOut++
	}
	return result
}

func (c *Conn) onAck(h mqtt.Header, body []byte) {
	var ack mqtt.Ack
	if err := ack.Decode(c.version, h, body); err != nil {
		c.fail(err)
		return
	}
	s := c.session
	switch {
	case !ack.Reason.Fits(ack.Type):
		c.disconnect(mqtt.ProtocolError, ack.Type.String()+" has a reason code of another packet type")
		return
	case ack.Type == mqtt.TypePubrel:
		c.onRelease(ack.PacketID)
		return
	case !s.expects(ack):
		c.disconnect(mqtt.ProtocolError, ack.Type.String()+" is not what the message with its packet id awaits")
		return
	case ack.Type == mqtt.TypePuback:
		s.queue.Acknowledge(ack.PacketID)
	case ack.Type == mqtt.TypePubcomp || ack.Reason.Failed():
		s.queue.Complete(ack.PacketID, ack.Type == mqtt.TypePubrec)
	default:
		release := mqtt.Ack{Type: mqtt.TypePubrel, PacketID: ack.PacketID}
		commit, known := s.queue.Received(ack.PacketID)
		if !known {
			release.Reason = mqtt.PacketIdentifierNotFound
		}
		c.reply(reply{receipt: after(commit), Ack: release})
	}
	c.aheadOfAck = 0
	s.acknowledged()
}

// expects reports whether an acknowledgement is of a type that the message in
// flight with its packet id, if any, may get now (4.3.2, 4.3.3).
func (s *Session) expects(ack mqtt.Ack) bool {
	switch qos, released := s.queue.SentAs(ack.PacketID); qos {
	case 1:
		return ack.Type == mqtt.TypePuback
	case 2:
		return ack.Type == mqtt.TypePubrec || ack.Type == mqtt.TypePubcomp && released
	default:
		return true
	}
}

// acknowledged lets the session use the place that an acknowledgement has freed.
func (s *Session) acknowledged() {
	if s.replay != nil {
		s.replay.credit = min(s.replay.credit+1, replayCredit)
	}
	s.Wake()
}
