package simulation

import (
	"context"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

const spoolID = "$bridge/cloud"

// uplink uses the broker as a bridge does. It has a spool, which it sends in batches
// while its link is up, and acknowledges when the far end has. A nil one does nothing.
type uplink struct {
	*world
	window, batchSize int
	latency           time.Duration

	client     *edge.Client
	of         *edge.Broker
	deliveries <-chan edge.Delivery // nil while the link is down
	batch      []edge.Delivery
	up, taking bool
}

func (w *world) addUplink(wanted string) {
	u := &uplink{world: w, window: oneOf(w.random, 1, 16, 2000), batchSize: oneOf(w.random, 1, 1000), latency: oneOf(w.random, ms, 200*ms)}
	w.uplink = u
	u.open()
	ask(w, func(ctx context.Context) (bool, error) {
		return true, u.client.SetSubscriptions(ctx, []edge.Subscription{{Filter: wanted, QoS: 1}})
	})
	w.run(2 * time.Second) // For the disk.
	w.model.spool.filters[wanted] = &filter{surelyFrom: w.model.tick()}
}

// open follows each start of the broker.
func (u *uplink) open() {
	if u == nil {
		return
	}
	u.client = ask(u.world, func(ctx context.Context) (*edge.Client, error) {
		return u.broker.OpenClient(ctx, edge.ClientOptions{ID: spoolID, Kind: edge.Bridge, Persistent: true})
	})
	u.of = u.broker
	u.setUp(u.up)
}

func (u *uplink) toggle() { u.setUp(!u.up) }

func (u *uplink) setUp(up bool) {
	if u == nil {
		return
	}
	u.trace("the uplink is up: %v", up)
	u.up, u.deliveries, u.batch = up, nil, nil
	if up {
		u.deliveries = u.client.Resume(u.window)
	} else {
		u.client.Pause()
	}
}

// notice follows each turn.
func (u *uplink) notice() {
	if u != nil && !u.taking && len(u.deliveries) > 0 {
		u.taking = true
		u.after(u.upTo(5*ms), u.take)
	}
}

func (u *uplink) take() {
	for u.taking = false; len(u.deliveries) > 0; {
		d := <-u.deliveries
		if u.batch = append(u.batch, d); d.Full || len(u.batch) == u.batchSize {
			u.send()
		} else if len(u.batch) == 1 {
			u.after(3*time.Second, u.send)
		}
	}
}

func (u *uplink) send() {
	batch, link := u.batch, u.deliveries
	u.batch = nil
	u.after(u.upTo(u.latency), func() {
		if link != u.deliveries || u.of != u.broker {
			return
		}
		var claims []edge.Claim
		for _, d := range batch {
			u.model.spool.got[u.model.sent[stampOf(d.Payload)]]++
			claims = append(claims, d.Claim)
		}
		u.client.Ack(claims...)
	})
}

func (u *uplink) remove() {
	if u != nil {
		u.uplink = nil
		ask(u.world, func(context.Context) (bool, error) {
			u.client.Remove()
			return true, nil
		})
	}
}
