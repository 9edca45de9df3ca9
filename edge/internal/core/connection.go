package core

import (
	"log/slog"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/internal/pace"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// retryInterval is how often something that waits for room on disk looks again.
	retryInterval = 100 * time.Millisecond
	// soundDiskWait is how long a busy disk may take to make room. QoS 0 must keep
	// flowing, so it waits no longer.
	soundDiskWait = 250 * time.Millisecond
)

// endpoint is the far end of a connection: a network client, which is a Conn, or an
// in-process one, which is a Client.
type endpoint interface {
	// window returns how many messages it may leave unacknowledged.
	window() int
	// backedUp reports whether it has yet to take what it was sent.
	backedUp() bool
	// fits reports whether a message is within its Maximum Packet Size.
	fits(*store.Content, store.DeliveryOptions) bool
	// send sends a message. If it cannot, its session is woken when it may.
	send(outbound) sendResult
	// mayAnswer reports whether it can take a reply of this size now, from answer.
	mayAnswer(size int) bool
	answer(reply)
	// resume takes up the requests that had to wait, if they no longer have to.
	resume()
	// answerHeld says that the answer to its publish is being held back.
	answerHeld()
	// endTurn follows a turn in which it was sent anything.
	endTurn()
	disconnect(reason mqtt.Reason, detail string)
	who() slog.Attr
}

// outbound is a message on its way to one client.
type outbound struct {
	content *store.Content
	store.DeliveryOptions
	seq      store.Seq
	packetID uint16
	dup      bool
	fanOut   bool // many clients get it, so its encoding is worth keeping
}

type sendResult uint8

const (
	sent     sendResult = iota
	slow                // the client is too far behind
	noMemory            // Transit has no room
)

type connState uint8

const (
	greeting connState = iota // no CONNECT has been accepted
	admitted                  // it has a session, and CONNACK waits for the disk
	connected
	closed
)

// connection is what the two kinds of endpoint have in common: a session, and
// requests that wait for their replies.
type connection struct {
	broker   *Broker
	endpoint endpoint
	session  *Session
	replies  memory.Ring[reply]
	pace     pace.Publisher
	timer    timer

	stalledSince store.Time // when a request first found no room, or zero
	servedAt     store.Time // when it was last sent a queued message
	wantsTransit int32      // the bytes for which it waits in line, or zero
	granted      int32      // the bytes that its turn in that line has set aside for it
	replyBytes   int32      // charged for replies
	packetBytes  int32      // of the packets in them
	unanswered   int32      // publishes among replies
	subacksOwed  int16
	state        connState
	receiving    bool // the session's queue is attached
	paused       bool
	unhurried    bool // nobody waits for its publishes
	refusedOne   bool // the last publish found no room, so those behind it must not pass it

	// Whether it is in each of the Broker's lists of connections.
	dirty, waiting, stalled bool
}

// ready reports whether the client can be sent a queued message.
func (c *connection) ready() bool { return c.wantsTransit == 0 && !c.endpoint.backedUp() }

// Wake implements store.Waiter.
func (c *connection) Wake() {
	if !c.dirty {
		c.dirty = true
		c.broker.dirty.Push(c)
	}
}

func (c *connection) finishTurn() {
	c.sendReplies()
	c.endpoint.endTurn()
	c.dirty = false
	c.endpoint.resume()
}

func (c *connection) wakeBy(at store.Time) {
	if c.state != closed {
		c.broker.timers.wakeBy(&c.timer, at)
	}
}

// review is the part of an endpoint's timer that both kinds need.
func (c *connection) review() {
	c.sendReplies()
	c.endpoint.resume()
	if c.stalled {
		c.wakeBy(c.broker.now.Add(retryInterval))
	}
}

// end is called once, when the endpoint closes.
func (c *connection) end() {
	c.state = closed
	c.dropReplies()
	c.returnGrant()
	c.broker.timers.stop(&c.timer)
	if c.session != nil {
		c.session.leave()
	}
}

// mayStall reports whether a request may wait for room. It may not if it has waited
// for timeout already, or the disk is known to fail: the client's pings wait behind
// it. The wait ends only when something gets through, so that a client is not held
// up anew for each packet.
func (c *connection) mayStall(timeout time.Duration) bool {
	b := c.broker
	return (c.stalledSince == 0 || b.now.Sub(c.stalledSince) < timeout) && !b.diskFailing()
}

// stall has the current request offered again.
func (c *connection) stall() {
	b := c.broker
	if c.stalledSince == 0 {
		c.stalledSince = b.now
	}
	enlist(&b.stalled, &c.stalled, c)
	c.wakeBy(b.now.Add(retryInterval))
}

func (b *Broker) diskFailing() bool {
	return b.storeWatch.health.Failure != nil || b.storeWatch.health.Stalled
}

func (b *Broker) retryStalled() {
	for range b.stalled.Len() {
		c := b.stalled.Pop()
		if b.store.Room(0) == store.Busy && b.now.Sub(c.stalledSince) < soundDiskWait && c.state != closed {
			b.stalled.Push(c)
			continue
		}
		c.stalled = false
		c.endpoint.resume()
	}
}

// enlist adds item to one of the Broker's lists, unless listed says it is there.
func enlist[T any](list *memory.Ring[T], listed *bool, item T) {
	if !*listed {
		*listed = true
		list.Push(item)
	}
}
