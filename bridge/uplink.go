package bridge

import (
	"context"
	"errors"
	"time"
)

const (
	firstBackoff = time.Second
	// stableSpell is how long a connection must last to count as progress by itself.
	stableSpell = time.Minute
)

// An uplink keeps a bridge connected, and remembers what one connection
// teaches about the next. It belongs to the goroutine that runs it.
type uplink struct {
	plan    *plan
	spool   *spool
	board   *board
	meter   *meter
	dialTCP dialFunc

	negotiations []negotiation // by endpoint
	errands      []*errand
	trial        trial
	pacer        pacer
	backoff      backoff
	returns      backoff // spaces the returns to the first URL while they fail
	// slow is set after a timeout, which a large message on a slow link also
	// causes. The next connection allows time by size.
	slow bool
}

func newUplink(b *bridge, dial dialFunc) *uplink {
	p := b.plan
	return &uplink{
		plan: p, spool: b.spool, board: b.board, meter: b.meter, dialTCP: dial,
		negotiations: make([]negotiation, len(p.endpoints)),
		errands:      p.errands(b.spool.memo.subscribed()),
		trial:        newTrial(p.MaxBackoff),
		backoff:      backoff{first: min(firstBackoff, p.MaxBackoff), last: p.MaxBackoff},
		returns:      backoff{first: p.ReturnAfter, last: max(p.ReturnAfter, time.Hour)},
	}
}

// An outcome is how an attempt to use an endpoint ended.
type outcome struct {
	err      error
	progress bool
	home     *wire // a stream to the first URL, for which the link was given up
}

// run connects again and again until ctx ends. Each round tries the endpoints
// in order, and the back-off comes between rounds.
func (u *uplink) run(ctx context.Context) {
	if !u.awaitCredentials(ctx) {
		return
	}
	var last outcome
	for index := 0; ; {
		last = u.attempt(ctx, index, last.home)
		if ctx.Err() != nil {
			if last.home != nil {
				last.home.close()
			}
			return
		}
		u.board.setDown(u.plan.endpoints[index].String(), explain(last.err))
		if last.progress {
			u.backoff.reset()
			if index == 0 {
				u.returns.reset()
			}
		}
		var wait time.Duration
		switch index++; {
		case last.home != nil:
			index = 0
			continue
		case last.progress || index == len(u.plan.endpoints):
			index, wait = 0, jitter(u.backoff.next())
		}
		if !sleep(ctx, max(wait, u.plan.preset.reconnectGap)) {
			return
		}
	}
}

// awaitCredentials reads the plan's files again until they can be used, and
// reports whether that came before the end of ctx.
func (u *uplink) awaitCredentials(ctx context.Context) bool {
	for waits := u.backoff; u.plan.unusable != ""; {
		u.board.setDown(u.plan.endpoints[0].String(), printable(u.plan.unusable))
		if !sleep(ctx, waits.next()) {
			return false
		}
		if p, err := compile(u.plan.Settings); err == nil {
			u.plan = p
		}
	}
	return true
}

func (u *uplink) attempt(ctx context.Context, index int, w *wire) outcome {
	c, err := u.connect(ctx, index, w)
	if err != nil {
		return outcome{err: err}
	}
	u.board.setUp(u.plan.endpoints[index].String(), c.dialect.version.String())
	result := newLink(u, c).run(ctx, index > 0)
	u.slow = errors.Is(result.err, errUnanswered)
	return result
}

// seekHome dials the first URL now and then, until it can hand over a stream.
// It sends no CONNECT: in a cluster that would end the connection in use.
func (u *uplink) seekHome(ctx context.Context, every time.Duration, found chan<- *wire) {
	for sleep(ctx, every) {
		if w, err := u.dial(ctx, &u.plan.endpoints[0]); err == nil {
			found <- w
			return
		}
	}
}
