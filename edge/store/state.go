package store

import (
	"slices"
	"time"
)

// Seq numbers messages in the order of their publication.
type Seq uint64

// queueID names a stored queue and its session. It is never reused.
type queueID uint64

// Content is a message as its publisher sent it.
type Content struct {
	Topic, Payload, Properties []byte
	Received, Expires          Time
	QoS                        byte
	Retain                     bool
}

// Size is what the message counts against a queue's limit.
func (c *Content) Size() int { return len(c.Topic) + len(c.Payload) + len(c.Properties) }

// Clone returns a copy that shares no memory with c.
func (c *Content) Clone() Content {
	clone := *c
	clone.moveTo(make([]byte, 0, c.Size()))
	return clone
}

// moveTo appends c's bytes to buf, points c at them there, and returns buf.
func (c *Content) moveTo(buf []byte) []byte {
	topic := len(buf)
	payload, properties := topic+len(c.Topic), topic+len(c.Topic)+len(c.Payload)
	buf = append(append(append(buf, c.Topic...), c.Payload...), c.Properties...)
	c.Topic, c.Payload, c.Properties = buf[topic:payload:payload], buf[payload:properties:properties], slices.Clip(buf[properties:])
	return buf
}

// Terms is how one recipient is to get a message.
type Terms struct {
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
	// Transient keeps it off the disk.
	Transient bool
}

// Identity is the part of a session that CONNACK waits for.
type Identity struct {
	ClientID string
	User     string
	Family   string
	Will     *Will
	Note     string
	Expiry   time.Duration
	Kind     byte
	Proof    byte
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
	// Clean says that the last run shut down in order.
	Clean bool
}

// Owner is the session behind a Queue.
type Owner interface {
	// Wake says that the queue may have something to send.
	Wake()
	// Receptive reports whether a message of this size would be taken from the
	// queue at once.
	Receptive(size int) bool
	// Refuses reports whether the client would have to Skip a message, and why.
	Refuses(*Entry) (DropReason, bool)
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

// DropReason is why a message was discarded.
type DropReason uint8

// The reasons for a discard.
const (
	DropQueueFull  DropReason = iota // its queue's limit, or the memory budget
	DropStoreFull                    // no room on disk
	DropExpired                      // the message or its session
	DropSlowReader                   // QoS 0 for a client that does not keep up
	DropOffline                      // QoS 0 for a client that is away
	DropDenied                       // an ACL
	DropTooLarge                     // the client's maximum packet size
	DropPurged                       // an operator, or the end of the session
	DropDamaged                      // unreadable on disk
	DropNoRule                       // a bridge has no rule for it
	dropReasons
)

func (r DropReason) String() string {
	return [dropReasons]string{"queue_full", "store_full", "expired", "slow_reader", "offline",
		"denied", "too_large", "purged", "damaged", "no_rule"}[r]
}

// Drops counts discards, indexed by DropReason.
type Drops [dropReasons]uint64
