package simulation

import (
	"math"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const forever = math.MaxUint32 // as a session expiry

// habits is what sets one client apart from another.
type habits struct {
	network
	version       mqtt.Version
	expiry        uint32 // seconds; MQTT 3 knows only zero and forever
	keepAlive     uint16
	receiveMax    uint16
	maxPacketSize uint32
	window        int // of its own publishes
	ackTime       time.Duration
	unordered     bool          // it acknowledges QoS 1 in any order
	retry         time.Duration // the longest before it reconnects, or zero if it does not
}

// client behaves as an MQTT library with a file store does.
type client struct {
	*world
	habits
	id      string
	session session // the model's view

	link       *link
	online     bool // CONNACK has come
	wanted     bool // it reconnects when the link is lost
	cleanStart bool
	resumed    bool
	filter     string // to which it subscribes, at QoS 1, whenever it finds no session
	will       *message
	willDelay  uint32
	farewell   mqtt.Reason // of the last DISCONNECT or failed CONNACK

	outbox   []*message // not yet sent
	open     []*message // sent, and not finished
	request  *request
	held     map[uint16]bool // QoS 2 ids that await PUBREL
	acksDue  time.Duration
	withhold bool // it acknowledges no PUBLISH
	unacked  int
	received []*message
	pongs    int
}

// request is a SUBSCRIBE or UNSUBSCRIBE.
type request struct {
	filter      string
	qos         byte
	unsubscribe bool
}

const requestID = math.MaxUint16

func (w *world) newClient(id string, h habits) *client {
	c := &client{world: w, habits: h, id: id, held: map[uint16]bool{}}
	c.session.reset()
	w.clients = append(w.clients, c)
	return c
}

func (c *client) dial() {
	if c.wanted = true; c.link != nil {
		return
	}
	if c.broker == nil || c.stopping {
		c.redial()
		return
	}
	c.cleanStart = c.cleanStart || c.expiry == 0 || c.session.inDoubt
	p := mqtt.Connect{
		Version: c.version, ClientID: c.id, CleanStart: c.cleanStart, KeepAlive: c.keepAlive,
		SessionExpiry: c.expiry, ReceiveMaximum: c.receiveMax, MaxPacketSize: c.maxPacketSize,
	}
	if c.will != nil {
		p.Will = &mqtt.Will{Publish: c.model.transmit(c.will), Delay: c.willDelay}
	}
	c.trace("%s > CONNECT clean=%v expiry=%d", c.id, c.cleanStart, c.expiry)
	c.model.connecting(c)
	c.link = c.world.dial(c)
	c.link.send(p.Append(nil))
}

func (c *client) redial() {
	if c.retry > 0 {
		c.after(10*time.Millisecond+c.upTo(c.retry), func() {
			if c.wanted {
				c.dial()
			}
		})
	}
}

// lost is called when the broker's side of the link has closed.
func (c *client) lost() {
	c.trace("%s lost its link", c.id)
	c.drop(true)
	c.redial()
}

// drop lets go of the link without a word.
func (c *client) drop(noticed bool) {
	if c.link != nil {
		c.link.abandon(noticed)
		c.offline()
	}
}

func (c *client) offline() {
	c.model.disconnected(c)
	c.link, c.online, c.request, c.unacked = nil, false, nil, 0
	if c.expiry == 0 {
		c.forget()
	}
}

// forget discards the client's half of its session.
func (c *client) forget() {
	c.open = nil
	clear(c.held)
}

// leave says goodbye, and stays away.
func (c *client) leave() {
	c.trace("%s leaves", c.id)
	if c.wanted = false; !c.online {
		c.drop(true)
		return
	}
	c.link.send((&mqtt.Disconnect{}).Append(nil, c.version))
	c.link.hangUp()
	c.offline()
}

// later runs do if the client still has the same link then.
func (c *client) later(delay time.Duration, do func()) {
	link := c.link
	c.after(delay, func() {
		if c.link == link {
			do()
		}
	})
}

func (c *client) ping() { c.link.send(mqtt.AppendPing(nil, mqtt.TypePingreq)) }

func (c *client) keepPinging() {
	c.later(time.Duration(c.keepAlive)*time.Second/2, func() {
		c.ping()
		c.keepPinging()
	})
}

// ask sends a request, unless the client is offline or has one open.
func (c *client) ask(r request) {
	if !c.online || c.request != nil {
		return
	}
	c.trace("%s > %+v", c.id, r)
	c.request = &r
	c.model.requested(c, r)
	if r.unsubscribe {
		c.link.send((&mqtt.Unsubscribe{PacketID: requestID, Filters: []string{r.filter}}).Append(nil, c.version))
		return
	}
	p := mqtt.Subscribe{PacketID: requestID, ID: 7, Subscriptions: []mqtt.Subscription{{Filter: r.filter, QoS: r.qos}}}
	c.link.send(p.Append(nil, c.version))
}

// post queues a message, and sends it once there is a connection and room.
func (c *client) post(m message) *message {
	m.publisher = c
	c.outbox = append(c.outbox, &m)
	c.sendMore()
	return &m
}

func (c *client) idle() bool { return len(c.outbox)+len(c.open) == 0 }

func (c *client) sendMore() {
	for c.online && len(c.outbox) > 0 && len(c.open) < max(c.window, 1) {
		m := c.outbox[0]
		if c.outbox = c.outbox[1:]; m.qos > 0 {
			// The lowest free id, so that an id remembered too long does harm at once.
			for m.packetID = 1; c.findOpen(m.packetID) >= 0; {
				m.packetID++
			}
			c.open = append(c.open, m)
		}
		c.transmit(m)
	}
}

func (c *client) findOpen(packetID uint16) int {
	return slices.IndexFunc(c.open, func(m *message) bool { return m.packetID == packetID })
}

func (c *client) transmit(m *message) {
	if m.acknowledged != 0 {
		c.sendAck(mqtt.TypePubrel, m.packetID)
		return
	}
	p := c.model.transmit(m)
	c.trace("%s > PUBLISH %v id=%d", c.id, m, m.packetID)
	c.link.send(p.Append(nil, c.version))
}

func (c *client) sendAck(t mqtt.Type, packetID uint16) {
	c.trace("%s > %v id=%d", c.id, t, packetID)
	c.link.send((&mqtt.Ack{Type: t, PacketID: packetID}).Append(nil, c.version))
}

func (c *client) handle(h mqtt.Header, body []byte) {
	if h.Type == c.cutOn {
		c.cutOn = 0
		c.cutPowerNext()
	}
	switch h.Type {
	case mqtt.TypeConnack:
		var p mqtt.Connack
		c.must(p.Decode(c.version, h, body))
		c.onConnack(&p)
	case mqtt.TypePublish:
		var p mqtt.Publish
		c.must(p.Decode(c.version, h, body))
		c.onPublish(&p)
	case mqtt.TypeSuback, mqtt.TypeUnsuback:
		var p mqtt.Suback
		c.must(p.Decode(c.version, h, body))
		c.trace("%s < %v %v", c.id, h.Type, p.Reasons)
		c.model.answered(c, *c.request, !slices.ContainsFunc(p.Reasons, mqtt.Reason.Failed))
		c.request = nil
	case mqtt.TypeDisconnect:
		var p mqtt.Disconnect
		c.must(p.Decode(c.version, h, body))
		c.trace("%s < DISCONNECT %v", c.id, p.Reason)
		c.farewell = p.Reason
	case mqtt.TypePingresp:
		c.pongs++
	default:
		var p mqtt.Ack
		c.must(p.Decode(c.version, h, body))
		c.onAck(p)
	}
}

func (c *client) onConnack(p *mqtt.Connack) {
	c.trace("%s < CONNACK %v present=%v", c.id, p.Reason, p.SessionPresent)
	if c.farewell = p.Reason; p.Reason.Failed() {
		return
	}
	c.model.connected(c, p.SessionPresent)
	c.online, c.cleanStart, c.resumed = true, false, p.SessionPresent
	if !p.SessionPresent {
		if c.forget(); c.filter != "" {
			c.ask(request{filter: c.filter, qos: 1})
		}
	}
	for _, m := range c.open {
		c.transmit(m)
	}
	if c.sendMore(); c.keepAlive > 0 {
		c.keepPinging()
	}
}

func (c *client) onPublish(p *mqtt.Publish) {
	c.trace("%s < PUBLISH #%d %s qos=%d id=%d dup=%v retain=%v", c.id, stampOf(p.Payload), p.Topic, p.QoS, p.PacketID, p.Dup, p.Retain)
	if p.QoS < 2 || !c.held[p.PacketID] {
		c.model.delivered(c, p)
	}
	if p.QoS == 0 {
		return
	}
	if c.unacked++; c.receiveMax > 0 && c.unacked > int(c.receiveMax) {
		c.failf("%s has more messages in flight than its Receive Maximum", c.id)
	}
	answer, packetID, at := mqtt.TypePuback, p.PacketID, stampOf(p.Payload)
	if p.QoS == 2 {
		answer, c.held[packetID] = mqtt.TypePubrec, true
	}
	if c.withhold {
		return
	}
	delay := c.upTo(c.ackTime)
	if !c.unordered || p.QoS == 2 {
		c.acksDue = max(c.acksDue, c.now+delay)
		delay = c.acksDue - c.now
	}
	c.later(delay, func() {
		if c.unacked--; answer == mqtt.TypePuback {
			c.model.consumed(at)
		}
		c.sendAck(answer, packetID)
	})
}

func (c *client) onAck(p mqtt.Ack) {
	c.trace("%s < %v id=%d %v", c.id, p.Type, p.PacketID, p.Reason)
	if p.Type == mqtt.TypePubrel {
		delete(c.held, p.PacketID)
		c.later(max(c.acksDue-c.now, 0), func() { c.sendAck(mqtt.TypePubcomp, p.PacketID) })
		return
	}
	i := c.findOpen(p.PacketID)
	if i < 0 {
		c.failf("%s got %v for packet %d, which is not open", c.id, p.Type, p.PacketID)
	}
	switch m := c.open[i]; {
	case p.Type == mqtt.TypePubcomp:
	case p.Reason.Failed():
		m.refusal = p.Reason
		c.model.refusals++
	default:
		if c.model.acknowledge(m); p.Type == mqtt.TypePubrec {
			c.transmit(m)
			return
		}
	}
	c.open = slices.Delete(c.open, i, i+1)
	c.sendMore()
}

// connect and subscribe return once the broker has answered.
func (c *client) connect() {
	c.dial()
	c.await("the CONNACK of "+c.id, func() bool { return c.online })
}

func (c *client) subscribe(filter string, qos byte) {
	c.ask(request{filter: filter, qos: qos})
	c.await("the SUBACK of "+c.id, func() bool { return c.request == nil })
}
