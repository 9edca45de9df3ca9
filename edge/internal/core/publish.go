package core

import (
	"bytes"
	"maps"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

func contentOf(p *mqtt.Publish) store.Content {
	return store.Content{Topic: p.Topic, Payload: p.Payload, Properties: p.Properties, QoS: p.QoS, Retain: p.Retain}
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
	*in = publication{Content: contentOf(p), origin: s.origin(), author: s.author, atomic: p.QoS == 2 && s.queue.Stored()}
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
		if c.refusedOne && s.queue.Load().Count > 0 {
			c.refuseLater()
		} else {
			c.reply(answer)
		}
	}
	return true
}

// refuseLater gives an MQTT 3 client time to drain its own queue, which may be
// what leaves no room, before its connection is closed. It will send the same
// message first thing on the next one, so it would never get another chance.
func (c *Conn) refuseLater() {
	c.broker.totals.refused++
	c.refuseAt = c.broker.deadline()
	c.wakeBy(c.refuseAt)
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
	switch {
	case topic.Levels(in.Topic) > b.settings.Limits.MaxTopicLevels:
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

func (c *connection) route(in *publication, answer *reply) bool {
	b := c.broker
	timeout := b.settings.Storage.Timeout
	if in.QoS == 0 {
		timeout = min(timeout, soundDiskWait)
	}
	p := b.plan(in)
	room := b.room(p, in.Size())
	how := admit(p, room, c.mayStall(timeout), in.QoS > 0)
	switch {
	case how == wait:
		c.stall()
		return false
	case how == accept && (p.needsDisk || p.bytes > 0):
		c.stalledSince = 0
	}
	if in.QoS == 0 {
		b.apply(in, p, how, b.unhurried(), nil)
		return true
	}
	paced := c.paced()
	if how == reject {
		b.reportRejection(in, p, room)
		answer.Reason = mqtt.QuotaExceeded
		return true
	}
	awaited := p.waitsForDisk || how == bypass || p.retainAs == Sync || in.atomic && b.settings.Storage.Durability != Async
	due := b.unhurried()
	if awaited {
		due = paced
		if !p.caughtUp && due.behind > b.now {
			c.endpoint.delayed()
		}
	}
	answer.receipt, answer.bypassed = b.apply(in, p, how, due, c), how == bypass
	answer.deadline = due.behind.Add(b.settings.Storage.Timeout)
	if in.QoS == 2 { // Its packet id goes into the commit that has the message.
		if commit := c.session.awaitRelease(answer.PacketID, due.behind); awaited {
			answer.receipt = answer.receipt.And(commit)
		}
	}
	return true
}

// reportRejection raises the alarm for the limit that has refused a message.
func (b *Broker) reportRejection(in *publication, p *plan, room store.Room) {
	switch {
	case p.limit == "" && room == store.Busy && !b.storeWatch.health.Full:
		b.report(diskTooSlow, in.origin, "")
	case p.limit == "", p.limit == overStoreSize:
		b.report(b.storeLimit(), in.origin, "")
	case p.limit == overQueuedBytes:
		b.report(p.limit, p.full.ClientID, "")
	case p.limit == overMemory:
		b.report(p.limit, p.full.ClientID, "its queue has no more room, so those who publish to it are refused")
	default:
		b.report(p.limit, in.origin, "")
	}
	for i := range p.targets {
		if t := &p.targets[i]; t.mode == overflow || t.mode == dropped && t.why == store.DropQueueFull {
			t.session.watchDraining()
		}
	}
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
		delete(s.unreleased, packetID)
		b.budget.State.Charge(-unreleasedBytes)
		s.releasedAt = s.queue.SaveRelease(packetID, b.now)
	} else {
		answer.Reason = mqtt.PacketIdentifierNotFound
	}
	c.reply(reply{receipt: after(s.releasedAt), Ack: answer})
}

// forgetUnreleased frees all QoS 2 packet ids, with the commit in s.savedAt.
func (s *Session) forgetUnreleased() {
	for _, id := range slices.Sorted(maps.Keys(s.unreleased)) {
		s.savedAt = s.queue.SaveRelease(id, s.broker.now)
	}
	s.broker.budget.State.Charge(-int64(len(s.unreleased)) * unreleasedBytes)
	s.unreleased = nil
}
