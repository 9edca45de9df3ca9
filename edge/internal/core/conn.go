package core

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	connectTimeout = 10 * time.Second
	// slowestPacket is the time allowed for each byte of a packet, on top of stallTimeout.
	slowestPacket = time.Millisecond
	// connBytes is charged for a connection, a plain socket and their allowances.
	connBytes = 512 + 2*memory.Allowance + freeReplies*replyBytes + freePacketBytes
)

// Transport is a connection's socket as the core sees it. Its methods are called on
// the core. They never block, and never call back into the Conn.
type Transport interface {
	// Write takes as much of p as it can, and keeps no reference to it. After a
	// short count the driver calls Conn.Writable when there is room.
	Write(p []byte) (n int)
	// PauseReads stops or resumes calls of Conn.Receive; one that is under way is
	// tolerated. A hang-up is reported only after the bytes before it.
	PauseReads(paused bool)
	// Close ends the link after a bounded effort to get out what Write took. It
	// is called exactly once, also after Conn.Lost.
	Close()
	RemoteAddr() string
}

// A Prompter is a Transport that can tell its client that bytes have arrived, without
// sending any. Many clients hold small packets back until they hear that (Nagle's
// algorithm), which would add 40 ms to each window of publishes that waits for
// the disk.
type Prompter interface {
	Prompt()
}

// Peer is what the transport knows about a client.
type Peer struct {
	// Listener is the key into Settings.Authenticators.
	Listener string
	// CertName is the name in the client's verified certificate, if any.
	CertName string
}

// Conn is a network client's connection. Its methods must be called on the core,
// and do nothing once it has closed. An idle one holds no buffer.
type Conn struct {
	connection
	transport Transport
	peer      *Peer // until it has a session
	principal Principal
	login     *login
	aliases   *aliases
	tail      *tail
	in, out   *memory.Buffer

	heardAt      store.Time // the last byte
	partialSince store.Time // the first byte of the packet in `in`; for CONNECT, the start
	refuseAt     store.Time // when a refused publish closes the connection, or zero
	blockedSince store.Time // when the link last took anything while full, or zero

	place          int32 // in Broker.conns
	maxPacketSize  uint32
	transportBytes int32 // charged for what the link holds
	receiveMax     uint16
	aheadOfAck     uint16 // how many more publishes may come before a refused client acknowledges
	version        mqtt.Version
	isBridge       bool // Mosquitto's try_private
	wantsInput     bool // it waits in line for that account
	owesTCPAck     bool
	owesPong       bool
}

// Accept starts a connection.
func (b *Broker) Accept(transport Transport, peer Peer) *Conn {
	c := &Conn{transport: transport, peer: &peer, place: int32(len(b.conns)), heardAt: b.now, partialSince: b.now}
	c.broker, c.endpoint, c.timer.owner = b, c, c
	b.conns = append(b.conns, c)
	b.budget.State.Charge(connBytes)
	// Past max_connections there is still room to greet, so that a refusal has a
	// reason and a device can take over its own dead connection.
	switch greeters := len(b.conns) - b.connected; {
	case b.stopping:
		c.close()
	case !b.budget.State.Fits(0):
		c.overLimit(overMemory, mqtt.QuotaExceeded, "")
	case greeters > max(b.settings.Limits.MaxConnections, 64):
		c.overLimit(overConnections, mqtt.QuotaExceeded, "too many have yet to log in")
	default:
		c.wakeBy(b.now.Add(connectTimeout))
	}
	return c
}

// TransportHolds tells the core how much memory the link keeps for itself, if that is
// more than a plain socket's.
func (c *Conn) TransportHolds(bytes int32) {
	budget, more := c.broker.budget, int64(bytes-c.transportBytes)
	switch {
	case more <= 0 || c.state == closed:
	case !budget.State.Fits(more), c.state != greeting && !budget.Spares(more):
		c.overLimit(overMemory, mqtt.QuotaExceeded, "no memory for its link's buffers")
	default:
		budget.State.Recharge(&c.transportBytes, int(bytes))
	}
}

// Lost tells the core that the link has failed or the client has hung up.
func (c *Conn) Lost(cause error) {
	if c.state != closed {
		c.broker.log.Debug("connection lost", c.who(), slog.Any("cause", cause))
		c.close()
	}
}

// fail ends the connection for a packet that could not be decoded.
func (c *Conn) fail(err error) {
	problem := &mqtt.Error{Reason: mqtt.MalformedPacket, Detail: err.Error()}
	errors.As(err, &problem)
	c.disconnect(problem.Reason, problem.Detail)
}

// disconnect ends the connection, and tells the client why if its version has a
// way to. A detail is logged, until the client has been thrown off often enough for
// an alarm. Silence is no such fault: many devices sleep without a DISCONNECT.
func (c *Conn) disconnect(reason mqtt.Reason, detail string) {
	if c.state == closed {
		return
	}
	alarmed := detail != "" && c.session != nil && reason != mqtt.KeepAliveTimeout && c.broker.noteThrownOff(c.name(), detail)
	if detail != "" && !alarmed {
		c.broker.log.Info("client disconnected", c.who(), slog.String("reason", reason.String()), slog.String("detail", detail))
	}
	switch {
	case c.state == connected && c.version == mqtt.V5:
		c.sendBytes((&mqtt.Disconnect{Reason: reason}).Append(nil, c.version))
	case c.state != connected && c.version != 0:
		c.refuseConnect(reason)
	}
	c.close()
}

// overLimit is disconnect for a client that a limit refuses.
func (c *Conn) overLimit(limit event, reason mqtt.Reason, detail string) {
	if c.state != closed {
		c.broker.report(limit, c.name(), detail)
		c.disconnect(reason, "")
	}
}

func (c *Conn) close() {
	if c.state == closed {
		return
	}
	b := c.broker
	c.flush()
	c.transport.Close()
	c.dropTail()
	c.in, c.out = c.in.Consume(c.in.Len(), &b.budget.Input), c.out.Consume(c.out.Len(), &b.budget.Transit)
	b.budget.State.Charge(-connBytes - c.aliases.bytes() - int64(c.transportBytes))

	last := b.conns[len(b.conns)-1]
	last.place, b.conns[c.place] = c.place, last
	b.conns[len(b.conns)-1] = nil
	b.conns = b.conns[:len(b.conns)-1]

	if s := c.session; s != nil {
		b.connected--
		s.Resubscribe = s.Resubscribe && c.heardAt == s.ConnectedAt // Or it has had its CONNACK.
		if s.WillArmed {
			s.willOwner = &willOwner{s.Listener, c.principal}
		}
	}
	c.end()
}

// name names the client in an alarm: by its host, until its id is known.
func (c *Conn) name() string {
	switch {
	case c.session != nil:
		return c.session.ClientID
	case c.login != nil && c.login.ClientID != "":
		return c.login.ClientID
	}
	host, _, _ := net.SplitHostPort(c.transport.RemoteAddr())
	return cmp.Or(host, c.transport.RemoteAddr())
}

// who names the client in a log line.
func (c *Conn) who() slog.Attr {
	if c.session != nil {
		return slog.Group("", logs.Text("client_id", c.session.ClientID), slog.String("address", c.session.Address))
	}
	return slog.String("address", c.transport.RemoteAddr())
}

func (c *Conn) onTimer() {
	now := c.broker.now
	c.review()
	c.reviewLeases()
	c.reviewRefusal()
	if c.state == closed {
		return
	}
	if deadline, reason, detail := c.silenceDeadline(); now >= deadline {
		c.disconnect(reason, detail)
	} else {
		c.wakeBy(deadline)
	}
}

func (c *Conn) watchSilence() {
	if c.state != closed {
		deadline, _, _ := c.silenceDeadline()
		c.wakeBy(deadline)
	}
}

// silenceDeadline returns when the client will have been quiet for too long.
func (c *Conn) silenceDeadline() (deadline store.Time, reason mqtt.Reason, detail string) {
	deadline = store.Forever
	switch {
	case c.paused && !c.backedUp():
		return deadline, 0, "" // It is we who are not listening.
	case c.state == greeting:
		return c.partialSince.Add(connectTimeout), mqtt.UnspecifiedError, "no CONNECT in time"
	case c.session.KeepAlive > 0:
		deadline = c.aliveAt().Add(seconds(c.session.KeepAlive) * 3 / 2) // [MQTT-3.1.2-22]
	}
	if held := c.in.Len(); held > 0 && !c.paused {
		stall := min(c.heardAt, c.partialSince.Add(time.Duration(held)*slowestPacket)).Add(stallTimeout)
		if stall < deadline {
			return stall, mqtt.KeepAliveTimeout, "stalled in the middle of a packet"
		}
	}
	return deadline, mqtt.KeepAliveTimeout, "silent for 1.5 times its keep-alive"
}

// aliveAt returns the last sign of life. From a client that is not being read, that is
// its taking of output.
func (c *Conn) aliveAt() store.Time {
	if c.paused {
		return max(c.heardAt, c.blockedSince)
	}
	return c.heardAt
}
