package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// farewellPatience is the longest that closing waits for room in the socket.
	farewellPatience = 100 * time.Millisecond
	// slowBytesPerSecond is the slowest link on which a large message still gets through.
	slowBytesPerSecond = 1000
)

// The reasons for which the bridge ends a connection that works.
var (
	errReturning = errors.New("returning to the first URL")
	errRedeliver = errors.New("reconnecting to fetch the inbound messages that found no room")
)

// A link is one connection at work. Its state belongs to the goroutine in run.
type link struct {
	*uplink
	*connection
	limits    limits
	keepAlive time.Duration
	began     time.Time

	now  time.Time // of this turn
	wake time.Time // the earliest time that this turn waits for

	packets  chan packet
	arrivals chan parcel
	inbox    *inbox
	homes    chan *wire
	home     *wire
	leaving  error // why the link will close once nothing is in flight

	acksWaiting  int // for the writer; bounded, as the upstream may send without reading
	lastWrite    time.Time
	pings, pongs uint64
	pingedAt     time.Time

	outbox
	chores
}

// A packet is anything from the upstream but a PUBLISH, or the reader's last word.
type packet struct {
	header mqtt.Header
	body   []byte
	err    error
}

func newLink(u *uplink, c *connection) *link {
	now := time.Now()
	l := &link{
		uplink: u, connection: c, limits: u.plan.limitsFor(c.dialect.version, &c.connack),
		keepAlive: u.plan.KeepAlive, began: now, now: now, lastWrite: now,
		packets: make(chan packet, 64), arrivals: make(chan parcel, 64), homes: make(chan *wire, 1),
		inbox: newInbox(u, c.dialect),
	}
	if seconds := c.connack.ServerKeepAlive; seconds != nil && *seconds > 0 {
		l.keepAlive = min(l.keepAlive, time.Duration(*seconds)*time.Second)
	}
	return l
}

// run serves the connection until it fails or ctx ends, and closes it.
func (l *link) run(ctx context.Context, onFallback bool) outcome {
	var helpers sync.WaitGroup
	helping, dismiss := context.WithCancel(ctx)
	helpers.Go(func() { send(helping, l.packets, packet{err: l.read(helping)}) })
	helpers.Go(l.writeBatches)
	helpers.Go(func() { l.inbox.run(helping) })
	if onFallback {
		every := l.returns.next()
		helpers.Go(func() { l.seekHome(helping, every, l.homes) })
	}
	l.beginErrands()
	l.openOutbox(helping, &helpers)

	err := l.serve(ctx)

	parting := ctx.Err() != nil || errors.Is(err, l.leaving)
	if parting {
		l.farewell()
	}
	dismiss()
	l.close()
	close(l.batches)
	progress := parting || l.judge(err)
	l.closeOutbox()
	helpers.Wait()
	if len(l.homes) > 0 {
		l.home = <-l.homes
	}
	return outcome{err: err, progress: progress, home: l.home}
}

// judge learns what it can from a failure, and reports whether the connection
// got anywhere. One that delivers a little and then drops, again and again,
// must not be redialled at once for ever: that is worth it only for a backlog.
func (l *link) judge(err error) (progress bool) {
	narrowed := !l.blameErrand(err) && l.blameFlights(err)
	soundUntil := l.now
	if len(l.flights) > 0 {
		soundUntil = l.oldestSince // or a long ack_timeout would pass for a stable spell
	}
	return narrowed || soundUntil.Sub(l.began) >= stableSpell || l.acked > 0 && l.backlogged()
}

func (l *link) serve(ctx context.Context) error {
	timer := time.NewTimer(l.keepAlive)
	defer timer.Stop()
	for {
		if err := l.turn(ctx); err != nil {
			return err
		}
		timer.Reset(l.wake.Sub(l.now))
		safe := l.inbox.safe
		if l.acksWaiting >= inboxMessagesMax {
			safe = nil
		}
		var err error
		select {
		case p := <-l.packets:
			l.now = time.Now()
			err = l.handle(ctx, p)
		case p := <-l.arrivals:
			l.admit(p)
		case ack := <-safe:
			l.acknowledge(ack)
		case <-l.written:
			l.recycle()
		case <-l.spool.deadLettersLeft:
			l.holdUntil = time.Time{}
			l.trial.pardon()
		case <-l.inbox.missed:
			l.leaving = errRedeliver
		case l.home = <-l.homes:
			l.leaving = errReturning
		case <-timer.C:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// turn does all that is due, and sets wake.
func (l *link) turn(ctx context.Context) error {
	l.now = time.Now()
	l.wake = l.now.Add(l.keepAlive)
	if l.leaving == nil {
		l.runErrands()
		l.sendParcels(ctx)
	} else if len(l.flights) == 0 && len(l.inbox.safe) == 0 {
		return l.leaving
	}
	if l.pings == l.pongs && (l.due(l.lastWrite.Add(l.keepAlive)) || l.due(l.when(&l.heard).Add(l.keepAlive))) {
		l.ping()
	}
	// Events that are ready may add to this write, which saves headers on the wire.
	if (len(l.packets)+len(l.arrivals) == 0 || l.congested()) && l.flush() {
		l.lastWrite, l.acksWaiting = l.now, 0
	}
	return l.checkSilence()
}

// due reports whether t has come, and otherwise sees to a turn at t.
func (l *link) due(t time.Time) bool {
	if t.After(l.now) && t.Before(l.wake) {
		l.wake = t
	}
	return !t.After(l.now)
}

func (l *link) acknowledge(ack mqtt.Ack) {
	l.out = ack.Append(l.out, l.dialect.version)
	l.acksWaiting++
}

func (l *link) ping() {
	l.out = mqtt.AppendPing(l.out, mqtt.TypePingreq)
	l.pings++
	l.pingedAt = l.now
}

// checkSilence fails the link when an answer is overdue. An answer may be
// stuck behind a large packet in either direction, which is allowed for.
func (l *link) checkSilence() error {
	if len(l.packets) > 0 {
		return nil // it may be among these
	}
	var allowance time.Duration
	if len(l.flights) > 0 {
		if l.slow {
			allowance = time.Duration(l.flights[0].size) * time.Second / slowBytesPerSecond
		}
		if l.due(later(l.oldestSince, l.when(&l.heardBulk)).Add(l.plan.AckTimeout + allowance)) {
			return fmt.Errorf("%w to a message within %v (ack_timeout)", errUnanswered, l.plan.AckTimeout)
		}
	}
	wait := min(l.plan.AckTimeout, l.keepAlive/2)
	if l.pings > l.pongs && l.due(later(l.pingedAt, l.when(&l.heard)).Add(wait+allowance)) {
		return fmt.Errorf("%w to a keep-alive ping within %v", errUnanswered, wait)
	}
	return nil
}

// read is the reader. Messages go straight to the inbox.
func (l *link) read(ctx context.Context) error {
	for ctx.Err() == nil {
		h, err := l.readHeader()
		if err != nil {
			return err
		}
		keep := controlBytesMax
		if h.Type == mqtt.TypePublish {
			keep = l.inbox.bytesToKeep(h)
		}
		body, err := l.readBody(h.Length, keep)
		if err != nil {
			return err
		}
		if h.Type == mqtt.TypePublish {
			l.inbox.receive(ctx, h, body)
		} else {
			send(ctx, l.packets, packet{header: h, body: body})
		}
	}
	return ctx.Err()
}

func (l *link) handle(ctx context.Context, p packet) error {
	if p.err != nil {
		return p.err
	}
	var err error
	switch version := l.dialect.version; p.header.Type {
	case mqtt.TypePuback, mqtt.TypePubrel:
		var ack mqtt.Ack
		if err = ack.Decode(version, p.header, p.body); err == nil {
			return l.onAck(ctx, ack)
		}
	case mqtt.TypeSuback, mqtt.TypeUnsuback:
		var ack mqtt.Suback
		if err = ack.Decode(version, p.header, p.body); err == nil {
			l.onErrandAck(ack.Type, ack.PacketID, append(ack.Reasons, mqtt.Success)[0])
		}
	case mqtt.TypePingresp:
		l.pongs = min(l.pongs+1, l.pings)
		l.onPong()
	case mqtt.TypeDisconnect:
		var bye mqtt.Disconnect
		if err = bye.Decode(version, p.header, p.body); err == nil {
			return &refusal{in: mqtt.TypeDisconnect, reason: bye.Reason, detail: bye.ReasonString}
		}
	default:
		err = errors.New("it has no place here")
	}
	if err != nil {
		return fmt.Errorf("the upstream sent a bad %v: %w", p.header.Type, err)
	}
	return nil
}

func (l *link) onAck(ctx context.Context, ack mqtt.Ack) error {
	switch {
	case ack.Type == mqtt.TypePubrel:
		if l.acksWaiting < inboxMessagesMax { // else it will ask again
			l.acknowledge(mqtt.Ack{Type: mqtt.TypePubcomp, PacketID: ack.PacketID})
		}
	case ack.PacketID > lastMessageID:
		l.onErrandAck(ack.Type, ack.PacketID, ack.Reason)
	default:
		return l.onPuback(ctx, ack)
	}
	return nil
}

// farewell ends the connection in good order. With a status topic it leaves
// the upstream to publish the will.
func (l *link) farewell() {
	switch {
	case l.plan.StatusTopic == "":
		l.out = (&mqtt.Disconnect{}).Append(l.out, l.dialect.version)
	case l.dialect.version == mqtt.V5:
		l.out = (&mqtt.Disconnect{Reason: mqtt.DisconnectWithWill}).Append(l.out, mqtt.V5)
	}
	l.drain(farewellPatience)
}
