package store

import (
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

// Seq numbers messages in the order of their publication.
type Seq uint64

// queueID names a stored queue and its session. It is never reused.
type queueID uint64

// Content is a message as its publisher sent it.
type Content struct {
	Topic, Payload, Properties []byte
	Received, Expires          Time
	// Waited is how long at most it waited elsewhere before it was received.
	Waited time.Duration
	// Stamped says that the payload has a captured_at by this machine's clock,
	// taken Waited before the message was received.
	Stamped bool
	QoS     byte
	Retain  bool
}

// Size is what the message counts against a queue's limit.
func (c *Content) Size() int { return len(c.Topic) + len(c.Payload) + len(c.Properties) }

// Clone returns a copy that shares no memory with c.
func (c *Content) Clone() Content {
	clone := *c
	clone.moveTo(memory.Make(c.Size()))
	return clone
}

// moveTo appends c's bytes to buf, which has room, and points c at them there.
func (c *Content) moveTo(buf []byte) {
	topic := len(buf)
	payload, properties := topic+len(c.Topic), topic+len(c.Topic)+len(c.Payload)
	buf = append(append(append(buf, c.Topic...), c.Payload...), c.Properties...)
	c.Topic, c.Payload, c.Properties = buf[topic:payload:payload], buf[payload:properties:properties], slices.Clip(buf[properties:])
}

// DeliveryOptions is how one recipient is to get a message.
type DeliveryOptions struct {
	// SubIDs is shared and never modified.
	SubIDs []uint32
	QoS    byte
	Retain bool
}

// Retained is a topic's retained value. It never changes, so that a checkpoint
// can read it while the core runs.
type Retained struct {
	Content
	// Publisher is who must not get it back under No Local.
	Publisher string
	// Author is nil unless a network client published it.
	Author *Author
	// Transient keeps it off the disk.
	Transient bool
}

// Author is what decides a network client's rights, beside its client id.
type Author struct {
	Listener   string
	User       string
	AuthMethod byte
}

// Identity is the part of a session that CONNACK waits for.
type Identity struct {
	ClientID string
	User     string
	Family   string
	// Listener is where its client last connected, or empty if that is unknown.
	Listener   string
	Will       *Will
	Note       string
	Expiry     time.Duration
	Kind       byte
	AuthMethod byte
}

// size returns the bytes of the parts that a client chooses.
func (who *Identity) size() int {
	if who.Will == nil {
		return len(who.ClientID) + len(who.User)
	}
	return len(who.ClientID) + len(who.User) + who.Will.Size()
}

// Will is a message to publish when its client vanishes.
type Will struct {
	Content
	Delay time.Duration
	// Lifetime is the message's expiry interval, or zero for none.
	Lifetime time.Duration
}

// Presence is the part of a session that changes with each connection.
type Presence struct {
	Address                     string
	ConnectedAt, DisconnectedAt Time
	KeepAlive                   uint16 // seconds
	Version                     byte
	Online                      bool
	CleanStart                  bool
	// WillArmed says that the will is yet to be published or cancelled.
	WillArmed bool
	// Resubscribe says that damage may have cost the session a subscription, and
	// that its client has yet to learn of it.
	Resubscribe bool
	// GraceUntil holds off the end of a session that was found after a crash.
	GraceUntil Time
}

// Subscription is a filter with its options.
type Subscription struct {
	Filter            string
	ID                uint32
	QoS               byte
	RetainHandling    byte
	NoLocal           bool
	RetainAsPublished bool
	// Upgrade delivers, and so stores, QoS 0 publishes at the subscription's QoS.
	// A shared subscription cannot.
	Upgrade bool
	// RetainedOwed says that an operator added it, and its client has yet to get the
	// retained values.
	RetainedOwed bool
}

// Session is a stored session as recovery found it.
type Session struct {
	Identity
	Presence
	Subscriptions map[string]Subscription
	// Unreleased holds the packet ids of QoS 2 publishes that await PUBREL.
	Unreleased map[uint16]struct{}
	Queue      *Queue
}

// State is what Open recovered.
type State struct {
	// Sessions is in order of creation. One whose identity was lost to damage
	// has an empty ClientID.
	Sessions []*Session
	Retained map[string]*Retained
	// Wills has those from KeepWill, by client id, which are due now.
	Wills  []*Identity
	Alarms []Alarm
	// Losses is the damage that Open found. Options.Lost tells of any later.
	Losses []Loss
	// Clean says that the last run shut down in order.
	Clean bool
	// RecordsLost says that damage may have taken part of any session's state.
	RecordsLost bool
}

// Owner is the session behind a Queue.
type Owner interface {
	// Wake says that the queue may have something to send.
	Wake()
	// Refuses reports whether the client would have to Skip a message, and why.
	Refuses(*Entry) (DropReason, bool)
	// Dropped says that messages of the queue have been discarded.
	Dropped(DropReason)
	// Describe and Details are asked when the session is written, so that any
	// number of changes between two commits cost one record.
	Describe() (*Identity, *Presence)
	Details(subscription func(Subscription), unreleased func(packetID uint16))
}

// Load is an amount of messages.
type Load struct {
	Count, Bytes int64
}

func (l *Load) add(size int32)    { l.Count++; l.Bytes += int64(size) }
func (l *Load) remove(size int32) { l.Count--; l.Bytes -= int64(size) }
