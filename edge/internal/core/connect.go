package core

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// reservedIDPrefix marks the sessions of bridges, ports and shared subscriptions.
const reservedIDPrefix = "$"

// contestWindow is how young a connection must be for its takeover to look like
// two devices with one id, and not like one device that lost its link.
const contestWindow = 15 * time.Second

func (c *Conn) onConnect(h mqtt.Header, body []byte) bool {
	if c.state != greeting {
		c.disconnect(mqtt.ProtocolError, "a second CONNECT") // [MQTT-3.1.0-2]
		return true
	}
	var p mqtt.Connect
	err := p.Decode(h, body)
	c.version, c.maxPacketSize = p.Version, p.MaxPacketSize
	if err != nil {
		var problem *mqtt.Error
		if errors.As(err, &problem) && problem.Reason == mqtt.UnsupportedProtocolVersion {
			c.version = mqtt.V311 // The refusal that every version can read.
		}
		c.fail(err)
		return true
	}
	if reason, detail := c.broker.checkConnect(&p); reason.Failed() {
		c.disconnect(reason, detail)
		return true
	}
	verdict := c.authenticate(&p)
	switch {
	case verdict == nil:
		return false
	case errors.Is(verdict.err, ErrBadCredentials):
		c.refuseLogin(&p, mqtt.BadUserNameOrPassword, verdict.err)
	case verdict.err != nil:
		c.refuseLogin(&p, mqtt.NotAuthorized, verdict.err)
	default:
		c.principal = verdict.principal
		return c.admit(&p)
	}
	return true
}

// checkConnect finds what is wrong with a CONNECT whoever sent it.
func (b *Broker) checkConnect(p *mqtt.Connect) (mqtt.Reason, string) {
	switch {
	case b.stopping:
		return mqtt.ServerUnavailable, ""
	case p.HasAuthMethod:
		return mqtt.BadAuthenticationMethod, "enhanced authentication is not supported"
	case p.ClientID == "" && (p.Version == mqtt.V31 || p.Version == mqtt.V311 && !p.CleanStart):
		return mqtt.ClientIdentifierNotValid, "this connection needs a client id"
	case strings.HasPrefix(p.ClientID, reservedIDPrefix):
		return mqtt.ClientIdentifierNotValid, "client ids that start with $ are reserved"
	case p.Will != nil && topic.Levels(p.Will.Topic) > b.settings.Limits.MaxTopicLevels:
		b.report(overTopicLevels, p.ClientID, "in its will")
		return mqtt.TopicNameInvalid, ""
	default:
		return mqtt.Success, ""
	}
}

func (c *Conn) refuseLogin(p *mqtt.Connect, reason mqtt.Reason, cause error) {
	c.broker.log.Warn("login refused", c.who(), logs.Text("client_id", p.ClientID), logs.Text("user", p.User), logs.Text("cause", cause.Error()))
	c.disconnect(reason, "")
}

// refuseConnect sends the CONNACK that stands in for DISCONNECT before a
// connection is up. MQTT 3 closes on a bad packet without one.
func (c *Conn) refuseConnect(reason mqtt.Reason) {
	switch reason {
	case mqtt.MalformedPacket, mqtt.ProtocolError:
		if c.version != mqtt.V5 {
			return
		}
	case mqtt.SessionTakenOver, mqtt.ServerShuttingDown, mqtt.AdministrativeAction, mqtt.KeepAliveTimeout:
		reason = mqtt.ServerUnavailable // CONNACK has no such codes.
	default:
	}
	c.sendBytes((&mqtt.Connack{Reason: reason}).Append(nil, c.version))
}

// admit gives an authenticated client its session, or returns false to be
// called again.
func (c *Conn) admit(p *mqtt.Connect) bool {
	b := c.broker
	ack := mqtt.Connack{
		ReceiveMaximum: receiveMaximum, TopicAliasMaximum: aliasesMax,
		MaxPacketSize: uint32(min(b.largestPacket, mqtt.MaxBodyBytes)),
	}
	if p.ClientID == "" {
		p.ClientID = "auto-" + rand.Text()
		ack.AssignedClientID = p.ClientID
	}
	who := c.identity(p)
	old, policy := b.sessions[p.ClientID], b.policyFor(&who)
	if old != nil && AuthMethod(old.AuthMethod) != Anonymous && (c.principal.AuthMethod == Anonymous || old.User != who.User) {
		c.refuseLogin(p, mqtt.NotAuthorized, errors.New("the session with this client id belongs to another user"))
		return true
	}
	if stored := policy.stores(&who); stored && b.store.Congested() || old != nil && old.claimPublishesWill(p.CleanStart) && old.willMustWait() {
		c.stallOrFail()
		return false
	} else if limit := c.checkRoom(old, &who, stored && (old == nil || !old.queue.Stored())); limit != "" {
		c.overLimit(limit, mqtt.QuotaExceeded, "")
		return true
	}
	if who.Expiry > policy.maxExpiry {
		ack.SessionExpiry = new(uint32(min(policy.maxExpiry/time.Second, math.MaxUint32)))
	}
	keepAlive := p.KeepAlive
	if limit := b.settings.Limits.MaxKeepAlive; p.Version == mqtt.V5 && limit != Never && (keepAlive == 0 || seconds(keepAlive) > limit) {
		keepAlive = uint16(min(max(limit/time.Second, 1), math.MaxUint16))
		ack.ServerKeepAlive = &keepAlive
	}
	if !c.fitConnack(&ack) {
		c.disconnect(mqtt.PacketTooLarge, "its Maximum Packet Size leaves no room for CONNACK")
		return true
	}

	c.state, c.isBridge, c.stalledSince = admitted, p.Bridge, 0
	c.login, c.peer = nil, nil
	c.receiveMax = p.ReceiveMaximum
	c.aliases = newAliases(p.TopicAliasMaximum)
	b.connected++
	b.totals.connects++
	b.totals.mostConnected = max(b.totals.mostConnected, b.connected)
	address := c.transport.RemoteAddr()
	s, resumed, discardedAt := b.claimSession(&who, p.CleanStart, address)
	s.access = c.principal.Access
	s.join(&c.connection, who, store.Presence{
		Address: address, ConnectedAt: b.now, KeepAlive: keepAlive, Version: byte(p.Version),
		Online: true, CleanStart: p.CleanStart, WillArmed: who.Will != nil,
	})
	b.log.Debug("client connected", c.who(), slog.Bool("resumed", resumed))
	if s.Resubscribe {
		s.forgetUnreleased() // A client that is told of no session reuses its packet ids.
	}
	ack.SessionPresent = resumed && !s.Resubscribe && p.Version != mqtt.V31
	c.reply(reply{
		receipt: after(max(s.savedAt, discardedAt)), packet: ack.Append(nil, c.version), Ack: mqtt.Ack{Type: mqtt.TypeConnack},
	})
	return true
}

// fitConnack leaves out, if the client's Maximum Packet Size demands it, the limits
// that a client need not know [MQTT-3.1.2-24].
func (c *Conn) fitConnack(ack *mqtt.Connack) bool {
	if c.tooLarge(len(ack.Append(nil, c.version))) {
		ack.ReceiveMaximum, ack.MaxPacketSize, ack.TopicAliasMaximum = 0, 0, 0
	}
	return !c.tooLarge(len(ack.Append(nil, c.version)))
}

func (c *Conn) identity(p *mqtt.Connect) store.Identity {
	who := store.Identity{ClientID: p.ClientID, Listener: c.peer.Listener, User: c.principal.User, AuthMethod: byte(c.principal.AuthMethod), Kind: byte(Device)}
	switch {
	case p.Version == mqtt.V5:
		who.Expiry = expiryInterval(p.SessionExpiry)
	case !p.CleanStart:
		who.Expiry = Never
	}
	if p.Will != nil && MayPublish(c.principal.Access, p.Will.Topic) {
		who.Will = newWill(p.Will)
	} else if p.Will != nil {
		c.broker.log.Warn("will ignored: its topic is not allowed", logs.Text("client_id", p.ClientID), logs.Text("topic", p.Will.Topic))
	}
	return who
}

func expiryInterval(n uint32) time.Duration {
	if n == math.MaxUint32 {
		return Never
	}
	return seconds(n)
}

// checkRoom names the limit that a connection would break, if any.
func (c *Conn) checkRoom(old *Session, who *store.Identity, needsDisk bool) event {
	b, takesOver := c.broker, old != nil && old.conn != nil
	limits, growth := &b.settings.Limits, identityBytes(who)
	if old != nil {
		growth -= identityBytes(&old.Identity)
	}
	switch {
	case b.connected >= limits.MaxConnections && !takesOver:
		return overConnections
	case old == nil && len(b.sessions) >= limits.MaxSessions:
		return overSessions
	case (growth > 0 || !takesOver) && !b.budget.Admits(max(growth, 0)):
		return overMemory
	case needsDisk && b.store.Room(0) == store.Full:
		return b.storeLimit()
	default:
		return ""
	}
}

// claimSession returns the session for a client, having disconnected any other
// that had it [MQTT-3.1.4-3]. A stored one that it replaces is gone with the
// returned commit.
func (b *Broker) claimSession(who *store.Identity, cleanStart bool, address string) (s *Session, resumed bool, discardedAt store.Commit) {
	if s = b.sessions[who.ClientID]; s != nil && s.conn != nil {
		var detail string
		if b.now.Sub(s.ConnectedAt) < contestWindow {
			detail = "its client id was taken over, from " + s.Address + " by " + address + "; give each client its own"
		}
		s.conn.endpoint.disconnect(mqtt.SessionTakenOver, detail)
	}
	if s != nil && !s.ended {
		s.reviewAbsence()
	}
	if s != nil && !s.ended && cleanStart {
		s.end(store.DropPurged)
	}
	if resumed = s != nil && !s.ended; !resumed {
		s = b.newSession(who.ClientID, nil)
	}
	return s, resumed, b.discards.of(who.ClientID, b.store.Durable())
}

func (c *Conn) onDisconnect(h mqtt.Header, body []byte) {
	var p mqtt.Disconnect
	if err := p.Decode(c.version, h, body); err != nil {
		c.fail(err)
		return
	}
	s := c.session
	if p.SessionExpiry != nil && expiryInterval(*p.SessionExpiry) != s.Expiry {
		if s.Expiry == 0 {
			c.disconnect(mqtt.ProtocolError, "DISCONNECT sets an expiry on a session that had none") // 3.14.2.2.2
			return
		}
		s.Expiry = expiryInterval(*p.SessionExpiry)
		s.savedAt = s.queue.SaveIdentity(c.broker.now)
	}
	if p.Reason == mqtt.Success {
		s.cancelWill() // [MQTT-3.14.4-3]
	}
	c.broker.log.Debug("client said goodbye", c.who())
	c.close()
}
