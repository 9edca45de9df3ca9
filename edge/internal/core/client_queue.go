package core

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// clientHeldBytes bounds a Client's unacknowledged deliveries beside its window.
	clientHeldBytes = 4 << 20
	// clientSpare is the room in its channel for QoS 0, of which a large message
	// may use only the first few places.
	clientSpare      = 256
	clientLargeBytes = 16 << 10
	clientLargeSpare = 4
)

// DropReason is why a message was discarded.
type DropReason = store.DropReason

// The reasons for a discard, as package store describes them.
const (
	DropQueueFull  = store.DropQueueFull
	DropStoreFull  = store.DropStoreFull
	DropExpired    = store.DropExpired
	DropSlowReader = store.DropSlowReader
	DropOffline    = store.DropOffline
	DropDenied     = store.DropDenied
	DropTooLarge   = store.DropTooLarge
	DropPurged     = store.DropPurged
	DropDamaged    = store.DropDamaged
	DropNoRule     = store.DropNoRule
)

// Delivery is a message for a Client, which owns its slices.
type Delivery struct {
	Message
	// Seq rises within a session, and is the same when a message is delivered
	// again. It is zero at QoS 0.
	Seq uint64
	// Age is the time since the broker received it.
	Age time.Duration
	// AgeExact is false if Age is too low, by an unknown time with the power off.
	AgeExact bool
	// SubIDs has the IDs of the subscriptions that matched when it was published.
	// It must not be modified.
	SubIDs []uint32
	// Full says that the client now holds all that it may: nothing more comes at
	// QoS 1 until it acknowledges something.
	Full bool

	received store.Time
	size     int
	epoch    uint32
	packetID uint16
}

func (b *Broker) newDelivery(content *store.Content, terms store.Terms) Delivery {
	c := content.Clone()
	downtime, known := b.store.Downtime(c.Received)
	d := Delivery{
		Message: Message{Topic: string(c.Topic), Payload: c.Payload, Properties: c.Properties, QoS: terms.QoS, Retain: terms.Retain, Waited: c.Waited, Stamped: c.Stamped},
		Age:     max(0, b.now.Sub(c.Received)) + downtime, AgeExact: known, SubIDs: terms.SubIDs, received: c.Received, size: c.Size(),
	}
	if c.Expires != store.Forever {
		d.Expiry = max(1, b.store.Expiry(&c).Sub(b.now))
	}
	return d
}

// Resume starts deliveries, from the oldest that is unacknowledged, with at most
// window of them unacknowledged at a time. QoS 0 that finds the channel crowded
// is dropped and counted. Pause, Close and another Resume close the channel.
func (cl *Client) Resume(window int) <-chan Delivery {
	window = min(max(window, 1), math.MaxUint16)
	deliveries := make(chan Delivery, window+clientSpare)
	cl.broker.Post(func() {
		if cl.conn.state == closed {
			close(deliveries)
			return
		}
		cl.pause(cl.conn.session)
		cl.deliveries, cl.conn.receiveMax = deliveries, uint16(window)
		cl.conn.session.attach()
	})
	return deliveries
}

// Pause makes the session offline: QoS 1 queues on disk and QoS 0 is not kept.
// Acknowledgements made before it count.
func (cl *Client) Pause() { cl.post(cl.pause) }

func (cl *Client) pause(s *session) {
	s.detach()
	cl.endDeliveries()
}

func (cl *Client) endDeliveries() {
	if cl.deliveries != nil {
		close(cl.deliveries)
	}
	cl.deliveries, cl.heldBytes = nil, 0
	cl.epoch++
}

func (cl *Client) backedUp() bool {
	if len(cl.deliveries) == cap(cl.deliveries) {
		cl.conn.wakeBy(cl.broker.now.Add(retryInterval))
		return true
	}
	return cl.heldBytes >= clientHeldBytes
}

func (cl *Client) hasSpareRoom() bool { return len(cl.deliveries) < clientSpare }

func (cl *Client) deliverQueued(e *store.Entry) {
	d := cl.broker.newDelivery(e.Content(), e.Terms)
	if d.QoS > 0 {
		d.Seq, d.epoch, d.packetID = uint64(e.Seq()), cl.epoch, e.PacketID
		cl.heldBytes += d.size
		d.Full = cl.heldBytes >= clientHeldBytes || cl.conn.session.queue.InFlight() >= cl.conn.window()
	}
	cl.send(d)
}

func (cl *Client) deliverDirect(c *store.Content, terms store.Terms) {
	if !cl.hasSpareRoom() || c.Size() > clientLargeBytes && len(cl.deliveries) >= clientLargeSpare {
		cl.conn.session.queue.CountDrop(DropSlowReader, 1)
		return
	}
	cl.send(cl.broker.newDelivery(c, terms))
}

func (cl *Client) send(d Delivery) {
	cl.deliveries <- d // Only the core sends, and it has looked for room.
	cl.conn.countSent(d.QoS, len(d.Payload))
	cl.broker.totals.packetsOut++
}

// settle reports whether d is still the client's to acknowledge, and if so
// frees its place.
func (cl *Client) settle(s *session, d *Delivery) bool {
	if d.packetID == 0 || d.epoch != cl.epoch {
		return false
	}
	cl.heldBytes = max(0, cl.heldBytes-d.size)
	s.acknowledged()
	return s.queue.Awaits(d.packetID, store.Seq(d.Seq))
}

// Ack takes deliveries out of the queue, all in one commit. Any order will do, and
// it is harmless at QoS 0 or after Pause.
func (cl *Client) Ack(deliveries ...Delivery) {
	deliveries = slices.Clone(deliveries)
	cl.post(func(s *session) {
		for i := range deliveries {
			if d := &deliveries[i]; cl.settle(s, d) {
				s.queue.Acknowledge(d.packetID)
			}
		}
	})
}

// Discard is Ack, counted as a drop.
func (cl *Client) Discard(d Delivery, why DropReason) {
	cl.post(func(s *session) {
		if d.packetID == 0 || cl.settle(s, &d) {
			s.queue.Acknowledge(d.packetID)
			s.queue.CountDrop(why, 1)
		}
	})
}

// Move takes an unacknowledged delivery out of this queue and puts d.Message,
// which the caller may have changed, at the end of to's, in one commit. It keeps
// its age and SubIDs. It waits up to the storage timeout while room is being made.
// The error is ErrNoRoom if it does not fit, and ErrClosed if the delivery was made
// before a Pause.
func (cl *Client) Move(ctx context.Context, d Delivery, to *Client) error {
	for deadline := store.Forever; ; {
		err := cl.do(ctx, func(s *session) error {
			deadline = min(deadline, cl.broker.deadline())
			return cl.move(s, &d, to, deadline)
		})
		if !errors.Is(err, errMakingRoom) {
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

var errMakingRoom = errors.New("the store is making room")

func (cl *Client) move(s *session, d *Delivery, to *Client, deadline store.Time) error {
	if to.conn.state == closed {
		return ErrClosed
	}
	if d.packetID != 0 && (d.epoch != cl.epoch || !s.queue.Awaits(d.packetID, store.Seq(d.Seq))) {
		cl.settle(s, d) // It has left the queue, and must not go on taking up room.
		return ErrClosed
	}
	target, content := to.conn.session, d.content(cl.broker.now)
	content.Received = d.received
	logged, room := target.logs(&content), store.Free
	if logged {
		room = target.queue.RoomToMoveIn(content.Size())
	}
	why, fits := target.queue.Fit(content.Size(), logged)
	fits = fits || why == DropStoreFull // Being the largest queue bars only what adds to the store.
	switch {
	case fits && room == store.Busy && cl.broker.now < deadline:
		return errMakingRoom
	case !fits, room != store.Free:
		return ErrNoRoom
	}
	target.take(&content, store.Recipient{Terms: store.Terms{QoS: 1, Retain: d.Retain, SubIDs: d.SubIDs}, Logged: logged}, logged)
	if cl.settle(s, d) {
		s.queue.Moved(d.packetID)
	}
	return nil
}

// Peek returns up to limit of the oldest queued messages, and leaves them queued.
func (cl *Client) Peek(ctx context.Context, limit int) ([]Delivery, error) {
	return askClient(ctx, cl, func(s *session, answer func([]Delivery, error)) {
		s.queue.Peek(max(limit, 0), func(peeked []store.Peeked, err error) {
			deliveries := make([]Delivery, len(peeked))
			for i := range peeked {
				deliveries[i] = cl.broker.newDelivery(&peeked[i].Content, peeked[i].Terms)
				deliveries[i].Seq = uint64(peeked[i].Seq)
			}
			answer(deliveries, err)
		})
	})
}

// Purge empties the queue, and says how many messages it held.
func (cl *Client) Purge(ctx context.Context) (int64, error) {
	return askClient(ctx, cl, func(s *session, answer func(int64, error)) { answer(s.queue.Purge(DropPurged), nil) })
}

// Backlog is what a session has yet to acknowledge, and what it will never get.
type Backlog struct {
	// Messages and Bytes include those in flight.
	Messages, Bytes int64
	OldestAge       time.Duration
	// Dropped counts discards by the name of their reason, for good.
	Dropped map[string]uint64
}

// Backlog returns the state of the client's queue.
func (cl *Client) Backlog(ctx context.Context) (Backlog, error) {
	return askClient(ctx, cl, func(s *session, answer func(Backlog, error)) { answer(s.backlog(), nil) })
}

func (s *session) backlog() Backlog {
	load := s.queue.Load()
	return Backlog{Messages: load.Count, Bytes: load.Bytes, OldestAge: s.oldestAge(), Dropped: dropsOf(s.queue.Drops())}
}
