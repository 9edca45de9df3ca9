package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/cloud"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// closeTimeout is the longest that closing waits for room in the socket.
	closeTimeout = 100 * time.Millisecond
	// slowBytesPerSecond is the slowest link on which a large message still gets through.
	slowBytesPerSecond = 1000
)

// The reasons for which the bridge ends a connection that works.
var (
	errFailback  = errors.New("returning to the first URL")
	errUpgrade   = errors.New("reconnecting to try a better protocol again, which the upstream hung up on")
	errResplit   = errors.New("reconnecting to send a refused batch in parts")
	errRedeliver = errors.New("reconnecting to fetch the inbound messages that found no room")
)

// A link is one connection at work. Its state belongs to the goroutine in run.
type link struct {
	*uplink
	conn   *upstream.Conn
	url    string
	limits cloud.Limits
	began  time.Time

	now  time.Time // of this turn
	wake time.Time // the earliest time that this turn waits for

	helping context.Context // ends with the connection
	helpers sync.WaitGroup

	deliveries  chan *message
	submitted   chan *request
	inbox       *inbox
	leave       chan error // sets leaving, from any goroutine
	leaving     error      // why the link will close once nothing is in flight
	acksWaiting int        // for the writer; bounded, as the upstream may send without reading

	outbox
	requestQueue
	probe   probe
	catchUp catchUp
	// proven is false while the connection may be one more that takes nothing and drops.
	proven bool

	folded                   map[*summaryWindow]bool
	foldedGrew, foldedShrank bool          // since they were saved
	stepped                  time.Duration // how far the clock has been set since began
}

func newLink(u *uplink, c *upstream.Conn, url string) *link {
	now, leave := time.Now(), make(chan error, 1)
	return &link{
		uplink: u, conn: c, url: url, limits: u.plan.limitsFor(c.Version, &c.Connack), began: now, now: now,
		deliveries: make(chan *message, 64), submitted: make(chan *request), inbox: newInbox(u.bridge, c.Dialect, leave),
		leave: leave, folded: map[*summaryWindow]bool{},
	}
}

// run serves the connection until it fails or ctx ends, and closes it. It reports
// whether the connection got anywhere.
func (l *link) run(ctx context.Context, onFallback bool) (progress bool, _ error) {
	helping, dismiss := context.WithCancel(context.WithoutCancel(ctx))
	l.helping = helping
	l.openCatchUp(ctx)
	l.helpers.Go(func() { l.conn.Run(helping, max(int(l.plan.MaxInboundSize), MaxControlBytes), l.inbox.receive) })
	l.helpers.Go(func() { l.inbox.run(helping) })
	if onFallback {
		l.helpers.Go(func() { l.failback(helping, l.leave) })
	}
	if l.conn.Provisional {
		defer time.AfterFunc(l.upgrades.next(), func() { offer(l.leave, errUpgrade) }).Stop()
	}
	l.openRequests()
	l.openOutbox()

	err := l.serve(ctx)

	parting := ctx.Err() != nil || errors.Is(err, l.leaving)
	if parting {
		l.disconnect()
	}
	dismiss()
	l.conn.Close()
	progress = parting || l.judge(err)
	l.closeOutbox()
	l.helpers.Wait()
	l.closeCatchUp()
	if l.lastLife = time.Since(l.began); l.acked > 0 || parting || l.lastLife >= stableSpell {
		l.fruitless = 0
	} else {
		l.fruitless++
	}
	return progress, err
}

// judge learns what it can from a failure, and reports whether the connection
// got anywhere. One that delivers a little and then drops, again and again,
// must not be redialled at once for ever: that is worth it only for a backlog.
func (l *link) judge(err error) (progress bool) {
	narrowed := !l.blameRequest(err) && l.blameMessages(err)
	soundUntil := l.now
	if len(l.inflight) > 0 {
		soundUntil = l.oldestSince // or a long ack_timeout would pass for a stable spell
	}
	return narrowed || soundUntil.Sub(l.began) >= stableSpell || l.acked > 0 && l.backlogged()
}

func (l *link) serve(ctx context.Context) (err error) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for err == nil {
		if err = l.turn(ctx); err != nil {
			break
		}
		timer.Reset(time.Until(l.wake))
		safe := l.inbox.safe
		if l.acksWaiting >= inboxMessagesMax {
			safe = nil
		}
		select {
		case reply := <-l.conn.Replies:
			l.now = time.Now()
			err = l.handle(ctx, reply)
		case m := <-l.deliveries:
			l.now = time.Now()
			l.takeDelivery(m)
		case d, ok := <-l.lowestLaneDeliveries():
			if l.now = time.Now(); !ok {
				return edge.ErrClosed
			}
			l.takeDelivery(&message{Delivery: d, queue: l.queues[len(l.queues)-1]})
		case r := <-l.submitted:
			l.submit(r)
		case ack := <-safe:
			l.acknowledge(ack)
			l.inbox.answered.Add(1)
		case <-l.conn.Written:
			l.conn.Recycle()
		case <-l.deadLettersLeft:
			l.holdUntil = time.Time{}
			l.detector.ForgetVerdicts()
		case l.leaving = <-l.leave:
		case <-timer.C:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// turn does all that is due, and sets wake.
func (l *link) turn(ctx context.Context) error {
	l.now = time.Now()
	l.wake = l.now.Add(l.conn.KeepAlive)
	if !l.proven && (l.fruitless < 2 || l.reachedOrWakeAt(l.began.Add(min(2*l.lastLife+time.Second, stableSpell)))) {
		l.setProven()
	}
	if l.leaving == nil {
		l.resumeLanes(ctx)
		l.watchCatchUp()
		l.sendRequests()
		l.gather(ctx)
		l.sendMessages(ctx)
	} else if len(l.inflight) == 0 && len(l.inbox.safe) == 0 {
		return l.leaving
	}
	if _, waiting := l.conn.Pinged(); !waiting && l.reachedOrWakeAt(l.pingDue()) {
		l.conn.Ping(l.now)
	}
	// Events that are ready may add to this write, which saves headers on the wire.
	if (len(l.conn.Replies)+len(l.deliveries)+len(l.lowestLaneDeliveries()) == 0 || l.conn.Congested()) && l.conn.Flush(l.now) {
		l.acksWaiting = 0
	}
	return l.checkSilence()
}

func (l *link) pingDue() time.Time { return l.conn.PingDue(l.now, len(l.inflight) > 0) }

func (l *link) setProven() {
	if !l.proven {
		l.proven = true
		l.showState()
	}
}

// reachedOrWakeAt reports whether t has come, and otherwise sees to a turn at t.
func (l *link) reachedOrWakeAt(t time.Time) bool {
	if t.After(l.now) && t.Before(l.wake) {
		l.wake = t
	}
	return !t.After(l.now)
}

func (l *link) acknowledge(ack mqtt.Ack) {
	l.conn.Send(&ack)
	l.acksWaiting++
}

// checkSilence fails the link when an answer is overdue. An answer may be
// stuck behind a large packet in either direction, which is allowed for.
func (l *link) checkSilence() error {
	if len(l.conn.Replies) > 0 {
		return nil // it may be among these
	}
	allowance := l.requestAllowance()
	if len(l.inflight) > 0 {
		if l.slow {
			allowance += time.Duration(l.inflight[0].size) * time.Second / slowBytesPerSecond
		}
		if l.reachedOrWakeAt(later(l.oldestSince, l.conn.HeardBulk()).Add(l.plan.AckTimeout + allowance)) {
			return fmt.Errorf("%w to a message within %v (ack_timeout)", upstream.ErrUnanswered, l.plan.AckTimeout)
		}
	}
	wait := min(l.plan.AckTimeout, l.conn.KeepAlive/2)
	if at, waiting := l.conn.Pinged(); waiting && l.reachedOrWakeAt(later(at, l.conn.Heard()).Add(wait+allowance)) {
		return fmt.Errorf("%w to a keep-alive ping within %v", upstream.ErrUnanswered, wait)
	}
	return nil
}

func (l *link) handle(ctx context.Context, reply upstream.Reply) error {
	switch {
	case reply.Err != nil:
		return reply.Err
	case reply.Type == mqtt.TypePingresp:
		l.onPong()
	case reply.Type == mqtt.TypePubrel:
		if l.acksWaiting < inboxMessagesMax { // else it will ask again
			l.acknowledge(mqtt.Ack{Type: mqtt.TypePubcomp, PacketID: reply.PacketID})
		}
	case reply.Type == mqtt.TypePuback && reply.PacketID <= lastMessageID:
		return l.onPuback(ctx, reply.Ack)
	default:
		l.onRequestAck(reply.Ack)
	}
	return nil
}

// disconnect ends the connection in good order. With a status topic it leaves
// the upstream to publish the will.
func (l *link) disconnect() {
	switch {
	case l.plan.StatusTopic == "":
		l.conn.Send(&mqtt.Disconnect{})
	case l.conn.Version == mqtt.V5:
		l.conn.Send(&mqtt.Disconnect{Reason: mqtt.DisconnectWithWill})
	}
	l.conn.Drain(closeTimeout)
}
