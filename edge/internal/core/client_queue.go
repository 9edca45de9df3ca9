package core

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/stats"
	"github.com/limpet-mqtt/limpet/edge/store"
)

const (
	// clientChannel is the room in a Client's channel for each of QoS 0 and QoS 1.
	clientChannel = 256
	// Nobody says when a channel has room again, so the core looks: soon while that
	// pays, and then less and less often.
	pollSoonest, pollLatest = time.Millisecond, 250 * time.Millisecond
)

// outlet is a Client's deliveries. Transit pays for each: at QoS 1 until it is
// acknowledged, and at QoS 0 until it has been taken from the channel.
type outlet struct {
	deliveries chan Delivery
	windowSize int
	inChannel  memory.Ring[int32] // for each, the bytes that its leaving frees
	untaken    int64              // their sum
	held       int64              // bytes that are not acknowledged
	full       bool
	pollEvery  time.Duration
	epoch      uint32 // counts Pause and Resume, which void earlier deliveries
}

// Delivery is a message for a Client, which owns its slices.
type Delivery struct {
	Message
	// Seq rises within a session, and is the same when a message is delivered
	// again. It is zero at QoS 0.
	Seq uint64
	// At is when Age and Expiry were true.
	At time.Time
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
	// Claim is all that is needed to acknowledge it.
	Claim Claim

	received store.Time
}

// A Claim stands for a delivery, without its message.
type Claim struct {
	seq      store.Seq
	size     int32
	epoch    uint32
	packetID uint16
}

func (b *Broker) newDelivery(content *store.Content, options store.DeliveryOptions) Delivery {
	c := content.Clone()
	d := Delivery{
		Message: Message{Topic: string(c.Topic), Payload: c.Payload, Properties: c.Properties, QoS: options.QoS, Retain: options.Retain, Waited: c.Waited, Stamped: c.Stamped},
		At:      b.started.Add(b.now.Sub(b.startedAt)), SubIDs: options.SubIDs, received: c.Received,
	}
	d.Age, d.AgeExact = b.age(c.Received)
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
	deliveries := make(chan Delivery, min(window, clientChannel)+cl.qos0Room())
	cl.broker.Post(func() {
		if cl.state == closed {
			close(deliveries)
			return
		}
		cl.pause(cl.session)
		cl.deliveries, cl.windowSize = deliveries, window
		cl.session.attach()
	})
	return deliveries
}

// qos0Room is the channel's room for a burst. Serial ports are many, and have their
// commands queued.
func (cl *Client) qos0Room() int {
	if cl.options.Kind == Serial {
		return 1
	}
	return clientChannel
}

// Pause makes the session offline: QoS 1 queues on disk and QoS 0 is not kept.
// Acknowledgements made before it count.
func (cl *Client) Pause() { cl.post(cl.pause) }

func (cl *Client) pause(s *Session) {
	s.detach()
	cl.endDeliveries()
}

func (cl *Client) endDeliveries() {
	if cl.deliveries != nil {
		close(cl.deliveries)
	}
	cl.broker.budget.Transit.Charge(-cl.held - cl.untaken)
	cl.outlet = outlet{epoch: cl.epoch + 1}
}

func (cl *Client) window() int                                     { return cl.windowSize }
func (cl *Client) fits(*store.Content, store.DeliveryOptions) bool { return true }

func (cl *Client) backedUp() bool {
	if len(cl.deliveries) == cap(cl.deliveries) {
		cl.pollSoon()
		return true
	}
	return cl.full
}

func (cl *Client) pollSoon() { cl.wakeBy(cl.broker.now.Add(max(cl.pollEvery, pollSoonest))) }

func (cl *Client) poll() {
	cl.pollEvery = min(2*max(cl.pollEvery, pollSoonest), pollLatest)
	if cl.collect(); cl.untaken > 0 {
		cl.pollSoon()
	}
}

// collect accounts for what has been taken from the channel.
func (cl *Client) collect() {
	for cl.inChannel.Len() > len(cl.deliveries) {
		size := int64(cl.inChannel.Pop())
		cl.broker.budget.Transit.Charge(-size)
		cl.untaken, cl.pollEvery = cl.untaken-size, pollSoonest
	}
}

func (cl *Client) send(m outbound) sendResult {
	b, size := cl.broker, int64(m.content.Size())
	cl.collect()
	switch {
	case m.QoS == 0 && (len(cl.deliveries) >= cl.qos0Room() || cl.untaken >= slowReaderBytes):
		cl.pollSoon()
		return slow
	case cl.held+cl.untaken+size > memory.Allowance && !cl.mayTransit(cl.untaken, size):
		if cl.untaken > 0 {
			cl.pollSoon()
		} else {
			cl.awaitTransit(size)
		}
		return noMemory
	}
	b.budget.Transit.Charge(size)
	d := b.newDelivery(m.content, m.DeliveryOptions)
	if m.QoS == 0 {
		cl.inChannel.Push(int32(size))
		if cl.untaken += size; cl.untaken > memory.Allowance {
			cl.wakeBy(b.now.Add(pollLatest))
		}
	} else {
		cl.inChannel.Push(0)
		cl.held += size
		cl.reviewShare()
		d.Seq, d.Claim = uint64(m.seq), Claim{m.seq, int32(size), cl.epoch, m.packetID}
		d.Full = cl.full || cl.session.queue.InFlight() >= cl.windowSize
	}
	cl.deliveries <- d // Only the core sends, and it has looked for room.
	return sent
}

// reviewShare gives a client a quarter of what a socket would get. It may hold its
// deliveries for hours, to batch them, and must leave room for the largest packet.
func (cl *Client) reviewShare() {
	cl.full = cl.held > 0 && !cl.broker.budget.Transit.Allows(4*cl.held, 0)
}

// freeClaim frees a delivery's place, and reports whether it is still the client's to
// acknowledge.
func (cl *Client) freeClaim(s *Session, c Claim) bool {
	if c.packetID == 0 || c.epoch != cl.epoch {
		return false
	}
	size := min(int64(c.size), cl.held)
	cl.broker.budget.Transit.Charge(-size)
	if cl.held -= size; cl.full {
		cl.reviewShare()
	}
	s.acknowledged()
	return s.queue.Awaits(c.packetID, c.seq)
}

// Ack takes deliveries out of the queue, all in one commit. Any order will do, and
// it is harmless at QoS 0 or after Pause. It keeps claims.
func (cl *Client) Ack(claims ...Claim) {
	cl.post(func(s *Session) {
		for _, c := range claims {
			if cl.freeClaim(s, c) {
				s.queue.Acknowledge(c.packetID)
			}
		}
	})
}

// Discard is Ack, counted as a drop.
func (cl *Client) Discard(d Delivery, why store.DropReason) {
	cl.post(func(s *Session) {
		if d.Claim.packetID == 0 || cl.freeClaim(s, d.Claim) {
			s.queue.Acknowledge(d.Claim.packetID)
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
		err := cl.do(ctx, func(s *Session) error {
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

func (cl *Client) move(s *Session, d *Delivery, to *Client, deadline store.Time) error {
	if to.state == closed {
		return ErrClosed
	}
	if d.Claim.packetID != 0 && (d.Claim.epoch != cl.epoch || !s.queue.Awaits(d.Claim.packetID, store.Seq(d.Seq))) {
		cl.freeClaim(s, d.Claim) // It has left the queue, and must not go on taking up room.
		return ErrClosed
	}
	content := d.content(cl.broker.now)
	content.Received = d.received
	one, room := to.session.planMove(&content, store.DeliveryOptions{QoS: 1, Retain: d.Retain, SubIDs: d.SubIDs})
	switch {
	case room == store.Busy && cl.broker.now < deadline:
		return errMakingRoom
	case room != store.Free:
		return ErrNoRoom
	}
	one.enqueue(&content, one.Durable)
	if cl.freeClaim(s, d.Claim) {
		s.queue.Moved(d.Claim.packetID)
	}
	return nil
}

// Peek returns up to limit of the oldest queued messages from a Seq on, and leaves them queued.
func (cl *Client) Peek(ctx context.Context, from uint64, limit int) ([]Delivery, error) {
	return askClient(ctx, cl, func(s *Session, answer func([]Delivery, error)) {
		s.queue.Peek(store.Seq(from), max(limit, 0), func(peeked []store.Peeked, err error) {
			deliveries := make([]Delivery, len(peeked))
			for i := range peeked {
				deliveries[i] = cl.broker.newDelivery(&peeked[i].Content, peeked[i].DeliveryOptions)
				deliveries[i].Seq = uint64(peeked[i].Seq)
			}
			answer(deliveries, err)
		})
	})
}

// Purge empties the queue, and says how many messages it held.
func (cl *Client) Purge(ctx context.Context) (int64, error) {
	return askClient(ctx, cl, func(s *Session, answer func(int64, error)) { answer(s.queue.Purge(store.DropPurged), nil) })
}

// Backlog is what a session has yet to acknowledge, and what it will never get.
type Backlog struct {
	// Messages and Bytes include those in flight.
	Messages, Bytes int64
	OldestAge       time.Duration
	// NextSeq is above the Seq of each of them, and not above that of any later one.
	NextSeq uint64
	// Dropped counts discards by the name of their reason, for good.
	Dropped map[string]uint64
}

// Backlog returns the state of the client's queue.
func (cl *Client) Backlog(ctx context.Context) (Backlog, error) {
	return askClient(ctx, cl, func(s *Session, answer func(Backlog, error)) { answer(s.Backlog(), nil) })
}

// Backlog returns the state of the session's queue.
func (s *Session) Backlog() Backlog {
	load := s.queue.Load()
	return Backlog{
		Messages: load.Count, Bytes: load.Bytes, OldestAge: s.OldestAge(),
		NextSeq: uint64(s.broker.store.NextSeq()), Dropped: stats.DropsOf(s.queue.Drops()),
	}
}
