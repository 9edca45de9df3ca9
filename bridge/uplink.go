package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/cloud"
	"github.com/limpet-mqtt/limpet/bridge/internal/poison"
	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/edge/sleep"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

const (
	firstBackoff = time.Second
	// stableSpell is how long a connection must last to count as progress by itself.
	stableSpell = time.Minute
)

// An uplink keeps a bridge connected, and remembers what one connection
// teaches about the next. It belongs to the goroutine that runs it.
type uplink struct {
	*bridge
	plan   *plan // the bridge's, or that with its files read again
	dialer upstream.Dialer

	// These have what has been learned about each URL.
	dialects map[string]upstream.Negotiation
	wills    []cloud.Limits // what it has refused in a will
	// primary is a stream to the first URL, for which a fallback is given up. It
	// belongs to failback while that runs.
	primary *upstream.Conn

	requests   []*request
	detector   *poison.Detector
	pacer      cloud.Pacer
	lastDial   time.Time
	noAliases  bool            // the upstream has lost track of one
	batchEnds  map[uint64]bool // the messages after which a batch has been split
	splitting  bool            // the upstream has refused a batch, so none is sealed any more
	throttled  bool            // the upstream has pleaded a limit, and the backlog is not yet gone
	doubt      *topicDoubt
	openTopic  string // has taken an empty batch since the last dead letter
	timestamps cloud.Timestamps

	firstUp     time.Time
	beforeStart time.Duration // a mark from an earlier run, or 0
	// fruitless counts the connections in a row that soon ended, with nothing delivered.
	fruitless int
	lastLife  time.Duration

	backoff   backoff
	failbacks backoff // spaces the returns to the first URL while they fail
	upgrades  backoff // spaces the tries of a dialect that was hung up on
	retests   backoff // spaces the tries of a suspect while no canary comes
	// slow is set after a timeout, which a large message on a slow link also
	// causes. The next connection allows time by size.
	slow bool
}

func newUplink(b *bridge, dial upstream.DialFunc) *uplink {
	p, saved := b.plan, b.spool.State()
	dialects := map[string]upstream.Negotiation{}
	for _, e := range p.endpoints {
		dialects[e.String()] = saved.Dialects[e.String()]
	}
	return &uplink{
		bridge: b, plan: p, dialer: upstream.Dialer{Dial: dial, Meter: b.tracker.meter, Timeout: p.AckTimeout},
		dialects: dialects, wills: make([]cloud.Limits, len(p.endpoints)),
		pacer:    cloud.Pacer{NextRetained: map[string]time.Time{}},
		requests: p.requests(saved.Subscribed),
		detector: poison.NewDetector(), batchEnds: map[uint64]bool{},
		beforeStart: max(saved.DownSince, saved.LastDelivery),
		backoff:     backoff{first: min(firstBackoff, p.MaxBackoff), last: p.MaxBackoff},
		failbacks:   backoff{first: p.ReturnAfter, last: max(p.ReturnAfter, time.Hour)},
		upgrades:    backoff{first: p.ReturnAfter, last: 24 * time.Hour},
		retests:     backoff{first: min(p.MaxBackoff, 30*time.Second), last: 15 * time.Minute},
	}
}

// run connects again and again until ctx ends. Each round tries the endpoints
// in order, and the back-off comes between rounds.
func (u *uplink) run(ctx context.Context) {
	u.awaitCredentials(ctx)
	for index := 0; ctx.Err() == nil; {
		progress, err := u.attempt(ctx, index)
		if ctx.Err() != nil {
			break
		}
		u.tracker.setDown(index, upstream.Explain(err))
		if progress {
			u.backoff.reset()
			if index == 0 {
				u.failbacks.reset()
			}
		}
		switch index++; {
		case u.primary != nil:
			index = 0
		case progress || index == len(u.plan.endpoints):
			index = 0
			sleep.For(ctx, jitter(u.backoff.next()))
		}
	}
	if u.primary != nil {
		u.primary.Close()
	}
}

// awaitCredentials reads the plan's files again until they can be used.
func (u *uplink) awaitCredentials(ctx context.Context) {
	for waits := u.backoff; u.plan.unusable != "" && ctx.Err() == nil; {
		u.tracker.setDown(0, printable.String(u.plan.unusable))
		sleep.For(ctx, waits.next())
		if p, err := compile(u.plan.Settings); err == nil {
			u.plan = p
		}
	}
}

// attempt connects to an endpoint and runs a link there.
func (u *uplink) attempt(ctx context.Context, index int) (progress bool, _ error) {
	e := &u.plan.endpoints[index]
	open := func() (*upstream.Conn, error) {
		if c := u.primary; c != nil {
			u.primary = nil
			return c, nil
		}
		sleep.For(ctx, u.plan.preset.ReconnectGap-time.Since(u.lastDial))
		return u.dialer.Open(ctx, e, u.plan.tlsFor(e))
	}
	known := u.dialects[e.String()]
	c, err := known.Connect(u.plan.dialects(), open, func(c *upstream.Conn) error { return u.greet(ctx, c, e, &u.wills[index]) })
	u.dialects[e.String()] = known
	if err != nil {
		return false, err
	}
	u.spool.Save(func(s *spool.State) { s.Dialects = maps.Clone(u.dialects) })
	if u.firstUp.IsZero() {
		u.firstUp = time.Now()
		u.tracker.meter.StartProjection(u.firstUp)
	}
	u.tracker.setConnection(index, c, u.plan.sessionKept(&c.Connack))
	progress, err = newLink(u, c, e.String()).run(ctx, index > 0)
	u.slow = errors.Is(err, upstream.ErrUnanswered)
	return progress, err
}

// greet logs in. An upstream can announce what it takes only after it has
// accepted a will, so that is learned from its refusals.
func (u *uplink) greet(ctx context.Context, c *upstream.Conn, e *upstream.Endpoint, will *cloud.Limits) error {
	p := u.plan
	user, password, err := p.preset.Login(p.serverName(e), p.Username, p.password, time.Now())
	if err != nil {
		return err
	}
	hello := &mqtt.Connect{
		ClientID: p.ClientID, CleanStart: p.cleanStart(), User: user, Password: []byte(password),
		KeepAlive: uint16(wholeSeconds(p.KeepAlive)), ReceiveMaximum: inboxWindow, SessionExpiry: wholeSeconds(p.sessionExpiry()),
	}
	if p.StatusTopic != "" {
		limits := p.limitsFor(c.Version, &mqtt.Connack{RetainUnavailable: will.NoRetain})
		limits.OnlyQoS0 = will.OnlyQoS0
		hello.Will = &mqtt.Will{Publish: p.presence(p.OfflinePayload, &limits)}
	}
	err = c.Handshake(ctx, hello, p.AckTimeout)
	u.lastDial = time.Now()
	if r, ok := errors.AsType[*upstream.Refusal](err); ok {
		will.NoRetain = will.NoRetain || r.Reason == mqtt.RetainNotSupported
		will.OnlyQoS0 = will.OnlyQoS0 || r.Reason == mqtt.QoSNotSupported
		if r.DeniesLogin() && p.Preset == cloud.AzureIoTHub && !telemetry.ClockIsSet(time.Now()) {
			return fmt.Errorf("%w; this gateway's clock is unset, so its tokens have expired when they are made", err)
		}
	}
	return err
}

// failback dials the first URL now and then, until it can hand over a stream.
// It sends no CONNECT: in a cluster that would end the connection in use.
func (u *uplink) failback(ctx context.Context, leave chan<- error) {
	for e, every := &u.plan.endpoints[0], u.failbacks.next(); sleep.For(ctx, every); {
		c, err := u.dialer.Open(ctx, e, u.plan.tlsFor(e))
		if err == nil {
			u.primary = c
			offer(leave, errFailback)
			return
		}
		if ctx.Err() == nil {
			u.tracker.update(func(s *Status) { s.URLs[0].Cause = upstream.Explain(err) })
		}
	}
}
