package core

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/logs"
	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/internal/pace"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	connectTimeout = 10 * time.Second
	// stallTimeout is how long a client may stop in the middle of a packet, or
	// hold memory that others need without reading.
	stallTimeout = 30 * time.Second
	// slowestPacket is the time allowed for each byte of a packet on top of that.
	slowestPacket = time.Millisecond

	connBytes = 512 // charged for a connection and a plain socket
	// modestLinkBytes is what a link needs for small packets, and is never denied.
	modestLinkBytes = 24 << 10
)

// Link is a connection's socket as the core sees it. Its methods are called on
// the core. They never block, and never call back into the Conn.
type Link interface {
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

// A Prompter is a Link that can tell its client that bytes have arrived, without
// sending any. Many clients hold small packets back until they hear that (Nagle's
// algorithm), which would add 40 ms to each window of publishes that waits for
// the disk.
type Prompter interface {
	Prompt()
}

// Peer is what the transport knows about a client.
type Peer struct {
	// Listener is the key into Settings.Gates.
	Listener string
	// CertName is the name in the client's verified certificate, if any.
	CertName string
}

type connState uint8

const (
	greeting connState = iota // no CONNECT has been accepted
	admitted                  // it has a session, and CONNACK waits for the disk
	connected
	closed
)

// Conn is one client's connection. Its methods must be called on the core, and
// do nothing once it has closed. An idle one holds no buffer.
type Conn struct {
	broker  *Broker
	link    Link    // nil for an in-process client
	local   *Client // nil for a network client
	session *session
	peer    Peer
	pass    Pass
	login   *login
	aliases *aliases

	in, out *memory.Buffer
	replies memory.Ring[reply]
	pace    pace.Publisher
	timer   timer

	heardAt      store.Time // the last byte
	partialSince store.Time // the first byte of the packet in `in`; for CONNECT, the start
	stalledSince store.Time // when the store first had no room, or zero
	refuseAt     store.Time // when a refused publish closes the connection, or zero
	blockedSince store.Time // when the link last took anything while full, or zero

	place         int32 // in Broker.conns
	maxPacketSize uint32
	answerBytes   int32 // of answers in out, at most
	unanswered    int32 // publishes among replies
	subacksOwed   int32
	linkBytes     int32 // charged for what the link holds
	receiveMax    uint16
	purgedUnacked uint16 // gone from the queue, but the client still counts them against that
	state         connState
	version       mqtt.Version
	isBridge      bool // Mosquitto's try_private
	receiving     bool // the session's queue is attached
	paused        bool
	owesPrompt    bool
	refusedOne    bool // the last publish found no room, so those behind it must not pass it

	// Whether it is in each of the Broker's lists of connections.
	dirty, waiting, stalled bool
}

// Accept starts a connection.
func (b *Broker) Accept(link Link, peer Peer) *Conn {
	c := b.newConn()
	c.link, c.peer = link, peer
	// Past max_connections there is still room to greet, so that a refusal has a
	// reason and a device can take over its own dead connection.
	greeters := len(b.conns) - b.connected
	if b.stopping || greeters > max(b.settings.Limits.MaxConnections, 64) || !b.budget.Fits(0) {
		if !b.budget.Fits(0) {
			b.report(overMemory, c.name(), "")
		} else if !b.stopping {
			b.report(overConnections, c.name(), "too many have yet to log in")
		}
		c.close()
		return c
	}
	c.wakeBy(b.now.Add(connectTimeout))
	return c
}

func (b *Broker) newConn() *Conn {
	c := &Conn{broker: b, place: int32(len(b.conns)), heardAt: b.now, partialSince: b.now}
	c.timer.owner = c
	b.conns = append(b.conns, c)
	b.budget.Charge(connBytes)
	return c
}

// LinkHolds tells the core how much memory the link keeps for itself, if that is
// more than a plain socket's.
func (c *Conn) LinkHolds(bytes int32) {
	budget, more := &c.broker.budget, int64(bytes-c.linkBytes)
	switch {
	case more == 0 || c.state == closed:
	case !c.linkMayGrow(bytes, more):
		c.overLimit(overMemory, mqtt.QuotaExceeded, "no memory for its link's buffers")
	default:
		c.linkBytes = bytes
		budget.ChargeLink(more)
	}
}

func (c *Conn) linkMayGrow(to int32, by int64) bool {
	budget := &c.broker.budget
	if c.state == greeting {
		return budget.AllowsLinks(by) || c.greetPastShare() // Admission decides the rest, and can give a reason.
	}
	return to <= modestLinkBytes || budget.AllowsLinks(by) && budget.AllowsProgress(by)
}

// greetPastShare lets one link at a time be greeted although admitted ones have
// grown into the room for that.
func (c *Conn) greetPastShare() bool {
	b := c.broker
	if b.extraGreeter == nil || b.extraGreeter.state != greeting {
		b.extraGreeter = c
	}
	return b.extraGreeter == c
}

// Lost tells the core that the link has failed or the client has hung up.
func (c *Conn) Lost(cause error) {
	if c.state != closed {
		c.broker.log.debug("connection lost", c.who(), slog.Any("cause", cause))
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
		c.broker.log.info("client disconnected", c.who(), slog.String("reason", reason.String()), slog.String("detail", detail))
	}
	switch {
	case c.link == nil:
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
	if c.link != nil {
		c.flush()
		c.link.Close()
	}
	c.state = closed
	c.in, c.out = c.in.Consume(c.in.Len(), &b.budget), c.out.Consume(c.out.Len(), &b.budget)
	c.dropReplies()
	b.budget.Charge(-connBytes - c.aliases.bytes())
	b.budget.ChargeLink(-int64(c.linkBytes))
	b.timers.stop(&c.timer)

	last := b.conns[len(b.conns)-1]
	last.place, b.conns[c.place] = c.place, last
	b.conns[len(b.conns)-1] = nil
	b.conns = b.conns[:len(b.conns)-1]

	if c.session == nil {
		return
	}
	if c.local == nil {
		b.connected--
	} else {
		c.local.closed()
	}
	c.session.leave()
}

// name names the client in an alarm: by its host, until its id is known.
func (c *Conn) name() string {
	switch {
	case c.session != nil:
		return c.session.ClientID
	case c.login != nil && c.login.ClientID != "":
		return c.login.ClientID
	}
	host, _, _ := net.SplitHostPort(c.link.RemoteAddr())
	return cmp.Or(host, c.link.RemoteAddr())
}

// who names the client in a log line.
func (c *Conn) who() slog.Attr {
	if c.session != nil {
		return slog.Group("", logs.Text("client_id", c.session.ClientID), slog.String("address", c.session.Address))
	}
	return slog.String("address", c.link.RemoteAddr())
}

func (c *Conn) wakeBy(at store.Time) {
	if c.state != closed {
		c.broker.timers.wakeBy(&c.timer, at)
	}
}

func (c *Conn) onTimer() {
	b := c.broker
	c.sendReplies()
	c.resume()
	if c.refuseAt > b.now {
		c.wakeBy(c.refuseAt)
	} else if c.refuseAt != 0 {
		c.closeForRefusal()
	}
	if c.state == closed {
		return
	}
	deadline, reason, detail := c.silenceDeadline()
	if b.now >= deadline {
		c.disconnect(reason, detail)
		return
	}
	c.wakeBy(deadline)
	if first := c.replies.Front(); first != nil {
		c.wakeBy(first.deadline)
	}
	if c.stalled {
		c.wakeBy(b.now.Add(retryInterval))
	}
	if c.receiving || c.local != nil {
		c.session.Wake()
	}
	if c.blockedSince != 0 {
		c.checkBlocked()
	}
}

// silenceDeadline returns when the client will have been quiet for too long.
func (c *Conn) silenceDeadline() (deadline store.Time, reason mqtt.Reason, detail string) {
	deadline = store.Forever
	switch {
	case c.link == nil, c.paused && !c.ignoresAnswers():
		return deadline, 0, "" // It is we who are not listening.
	case c.state == greeting:
		return c.partialSince.Add(connectTimeout), mqtt.UnspecifiedError, "no CONNECT in time"
	case c.session.KeepAlive > 0:
		deadline = c.heardAt.Add(seconds(c.session.KeepAlive) * 3 / 2) // [MQTT-3.1.2-22]
	}
	if held := c.in.Len(); held > 0 && !c.paused {
		stall := min(c.heardAt, c.partialSince.Add(time.Duration(held)*slowestPacket)).Add(stallTimeout)
		if stall < deadline {
			return stall, mqtt.KeepAliveTimeout, "stalled in the middle of a packet"
		}
	}
	return deadline, mqtt.KeepAliveTimeout, "silent for 1.5 times its keep-alive"
}

// enlist adds c to one of the Broker's lists, unless listed says it is there.
func (c *Conn) enlist(list *memory.Ring[*Conn], listed *bool) {
	if !*listed {
		*listed = true
		list.Push(c)
	}
}
