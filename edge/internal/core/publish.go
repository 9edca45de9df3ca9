package core

import (
	"bytes"
	"maps"
	"math"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

func setContent(c *store.Content, p *mqtt.Publish) {
	c.Topic, c.Payload, c.Properties = p.Topic, p.Payload, p.Properties
	c.QoS, c.Retain = p.QoS, p.Retain
}

func isSystemTopic(name []byte) bool {
	return len(name) > 0 && name[0] == '$' && (string(name) == "$SYS" || bytes.HasPrefix(name, []byte("$SYS/")))
}

// MayPublish keeps clients out of $SYS, but for a Mosquitto bridge's state.
func MayPublish(access Access, name []byte) bool {
	if isSystemTopic(name) && !topic.Match("$SYS/broker/connection/+/state", name) {
		return false
	}
	return access == nil || access.MayPublish(name)
}

func (c *Conn) onPublish(h mqtt.Header, body []byte) bool {
	b, s := c.broker, c.session
	p := &b.inbound
	if err := p.Decode(c.version, h, body); err != nil {
		c.fail(err)
		return true
	}
	if len(p.SubscriptionIDs) > 0 {
		c.disconnect(mqtt.ProtocolError, "PUBLISH from a client has a subscription identifier") // [MQTT-3.3.4-6]
		return true
	}
	if c.aheadOfAck > 0 {
		c.putOffRefusal()
	}
	if b.stopping || c.refusedOne && p.QoS > 0 || p.TopicAlias != 0 && !c.resolveAlias(p) {
		return true
	}
	if p.TopicAlias != 0 && !c.affordsAlias(p.Topic) {
		return false
	}
	answer := reply{Ack: mqtt.Ack{Type: mqtt.TypePuback, PacketID: p.PacketID}}
	if p.QoS == 2 {
		answer.Type = mqtt.TypePubrec
		if _, repeated := s.unreleased[p.PacketID]; repeated { // [MQTT-4.3.3-10]
			answer.receipt = after(b.store.Flush())
			c.reply(answer)
			return true
		}
	}
	if p.QoS > 0 && c.version == mqtt.V5 && c.overQuota() {
		c.disconnect(mqtt.ReceiveMaximumExceeded, "more publishes open than the Receive Maximum")
		return true
	}
	if p.Retain && s.author == nil {
		s.author = authorOf(&s.Identity)
	}
	in := &b.router.in
	*in = publication{origin: s.origin(), author: s.author, atomic: p.QoS == 2 && s.queue.Stored()}
	setContent(&in.Content, p)
	in.Received, in.Expires = b.now, store.Forever
	if p.HasExpiry {
		in.Expires = b.now.Add(max(seconds(p.Expiry), 1))
	}
	if !c.publish(in, &answer) {
		return false
	}
	if answer.Reason == mqtt.TopicNameInvalid && c.version != mqtt.V5 {
		c.disconnect(answer.Reason, "")
	}
	if p.QoS > 0 && c.state != closed {
		c.refusedOne = answer.Reason == mqtt.QuotaExceeded && c.version != mqtt.V5
		if c.refusedOne && (s.queue.Load().Count > 0 || s.shared > 0) {
			c.refuseLater()
		} else {
			c.reply(answer)
		}
	}
	return true
}

// refuseLater gives an MQTT 3 client time to drain its queues, which may be
// what leaves no room, before its connection is closed. It will send the same
// message first thing on the next one, so it would never get another chance.
func (c *Conn) refuseLater() {
	c.broker.totals.refused++
	c.refuseAt, c.aheadOfAck = c.broker.deadline(), math.MaxUint16 // It has no more packet ids.
	c.wakeBy(c.refuseAt)
}

// putOffRefusal follows a publish. On a slow link the acknowledgements that are owed
// come behind all of those.
func (c *Conn) putOffRefusal() {
	if c.aheadOfAck--; c.session.queue.InFlight() > 0 {
		c.refuseAt = c.broker.deadline()
	}
}

func (c *Conn) reviewRefusal() {
	switch now := c.broker.now; {
	case c.refuseAt == 0:
	case c.refuseAt > now:
		c.wakeBy(c.refuseAt)
	case c.in.Len() > 0 && c.aheadOfAck > 0: // One more of them is on its way.
		c.wakeBy(now.Add(retryInterval))
	default:
		c.closeForRefusal()
	}
}

func (c *Conn) closeForRefusal() {
	c.disconnect(mqtt.QuotaExceeded, "") // MQTT 3 has no other way to say so. The limit has its alarm.
}

// overQuota never counts a publish twice, so it errs on the client's side.
func (c *Conn) overQuota() bool {
	return max(int(c.unanswered), len(c.session.unreleased)) >= receiveMaximum
}

// publish takes a client's message and fills in its answer, or returns false if the
// message must wait for room.
func (c *connection) publish(in *publication, answer *reply) bool {
	b, s := c.broker, c.session
	switch levels := b.settings.Limits.MaxTopicLevels; {
	case len(in.Topic) >= levels && topic.Levels(in.Topic) > levels:
		b.report(overTopicLevels, s.ClientID, "")
		answer.Reason = mqtt.TopicNameInvalid
	case !MayPublish(s.access, in.Topic):
		b.log.Warn("publish denied", c.endpoint.who(), logs.Text("topic", in.Topic))
		b.report(deniedToPublish, s.ClientID, "")
		s.queue.CountDrop(store.DropDenied, 1)
		answer.Reason = mqtt.NotAuthorized
	case in.QoS == 2 && !b.budget.State.Allows(int64(len(s.unreleased))*unreleasedBytes, unreleasedBytes):
		b.report(overMemory, s.ClientID, "too many QoS 2 messages await PUBREL")
		answer.Reason = mqtt.QuotaExceeded
	case !c.route(in, answer):
		return false
	}
	s.traffic.received[in.QoS]++
	b.totals.received[in.QoS]++
	b.totals.payloadIn += uint64(len(in.Payload))
	return true
}

// awaitRelease records a QoS 2 packet id, with the returned commit.
func (s *Session) awaitRelease(packetID uint16, due store.Time) store.Commit {
	if s.unreleased == nil {
		s.unreleased = make(map[uint16]struct{})
	}
	s.unreleased[packetID] = struct{}{}
	s.broker.budget.State.Charge(unreleasedBytes)
	return s.queue.SaveReceive(packetID, due)
}

// onRelease handles PUBREL. The client will reuse the id after PUBCOMP, so the
// disk must have forgotten it by then.
func (c *Conn) onRelease(packetID uint16) {
	b, s := c.broker, c.session
	answer := mqtt.Ack{Type: mqtt.TypePubcomp, PacketID: packetID}
	if _, known := s.unreleased[packetID]; known {
		s.release(packetID)
		s.releasedAt = s.queue.SaveRelease(packetID, b.now)
	} else {
		answer.Reason = mqtt.PacketIdentifierNotFound
	}
	c.reply(reply{receipt: after(s.releasedAt), Ack: answer})
}

// release frees a packet id. A map never shrinks, so one that has been much larger is made anew.
func (s *Session) release(packetID uint16) {
	s.mostUnreleased = max(s.mostUnreleased, int32(len(s.unreleased)))
	delete(s.unreleased, packetID)
	s.broker.budget.State.Charge(-unreleasedBytes)
	if s.mostUnreleased*unreleasedBytes > sessionBytes && len(s.unreleased) < int(s.mostUnreleased)/4 {
		s.unreleased, s.mostUnreleased = maps.Collect(maps.All(s.unreleased)), 0
	}
}

// forgetUnreleased frees all QoS 2 packet ids, with the commit in s.savedAt.
func (s *Session) forgetUnreleased() {
	for _, id := range slices.Sorted(maps.Keys(s.unreleased)) {
		s.savedAt = s.queue.SaveRelease(id, s.broker.now)
	}
	s.broker.budget.State.Charge(-int64(len(s.unreleased)) * unreleasedBytes)
	s.unreleased = nil
}
