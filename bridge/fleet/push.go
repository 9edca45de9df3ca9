package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/edge/sleep"
)

const (
	problemsMax = 10
	// The first echo may be sent before its subscription stands.
	firstEchoWait = time.Second
	lastEchoWait  = 30 * time.Second
	// withdrawTimeout is how long a push waits to be taken off the upstream.
	withdrawTimeout = 10 * time.Second
	retryInterval   = 10 * time.Second
)

var errReverted = errors.New("it was reverted on the gateway")

// obey makes every change of config, one at a time.
func (a *Agent) obey(ctx context.Context) {
	removeFilesBut(a.DataDir, a.state.Load().Push)
	for switched := time.Now(); ; {
		var recheck <-chan time.Time
		if a.state.Load().Retention != "" && !a.release(ctx, switched) {
			recheck = time.After(retryInterval)
		}
		select {
		case envelope := <-a.pushes:
			if a.takePush(ctx, envelope) {
				switched = time.Now()
			}
		case done := <-a.reverts:
			done <- a.revert()
			switched = time.Now()
		case <-recheck:
		case <-ctx.Done():
			return
		}
	}
}

// takePush reports whether the envelope held a new order.
func (a *Agent) takePush(ctx context.Context, envelope []byte) bool {
	settings, before := a.settings.Load(), a.state.Load()
	if settings == nil {
		return false
	}
	if before.Latest != nil && before.Latest.ID == idOf(envelope) {
		a.withdraw(ctx) // The first attempt at that was cut off.
		return false
	}
	o, err := settings.accept(envelope, pushOrder, before.PushSerial)
	result := &Result{ID: idOf(envelope), Serial: o.serial, Verdict: OnProbation, Deadline: time.Now().Add(settings.Probation).UTC().Truncate(time.Second)}
	if err == nil {
		// From here on the push cannot be tried again, whatever happens.
		err = a.save(func(s *state) { s.PushSerial, s.Latest = o.serial, result })
	}
	if err != nil {
		a.reject(envelope, err)
		a.withdraw(ctx)
		return false
	}
	a.announce()
	a.withdraw(ctx)
	a.judge(ctx, o, result, settings.Probation)
	removeFilesBut(a.DataDir, a.state.Load().Push)
	return true
}

// withdraw clears the retained push, or each reconnection would pay for it again.
func (a *Agent) withdraw(ctx context.Context) {
	if len(a.pushes) > 0 {
		return // A later one has taken its place.
	}
	ctx, cancel := context.WithTimeout(ctx, withdrawTimeout)
	defer cancel()
	_ = a.publish(ctx, a.link.Load(), pushLeaf, nil, true) // If this fails, it comes again.
}

// judge takes a push to its verdict, unless ctx ends first.
func (a *Agent) judge(ctx context.Context, o order, result *Result, probation time.Duration) {
	bundle, err := decodeBundle(o.body)
	if err == nil {
		err = a.forgetLapsed(ctx)
	}
	var push *Push
	if err == nil {
		push, err = bundle.unpack(a.DataDir, o.serial)
	}
	if err != nil {
		a.conclude(result.ended(Refused, err.Error()))
		return
	}
	current := a.state.Load().Push
	trial := Choice{Push: push}
	trial.Retention, push.Local = a.Site.Baseline()
	problems := a.Site.Try(trial)
	if ctx.Err() != nil {
		return
	}
	if len(problems) > 0 {
		a.conclude(result.refused(problems))
		return
	}

	// What is queued under the push must outlast its rollback too.
	trial.Retention, _ = a.Site.Baseline()
	err = a.save(func(s *state) { s.Retention = trial.Retention })
	verdict := Unchanged
	if err == nil && !push.sameFiles(current) {
		verdict, err = Confirmed, a.probe(ctx, probation)
	}
	if err == nil {
		err = a.save(func(s *state) { s.Choice, s.Latest = trial, result.ended(verdict, "") })
	}
	switch {
	case err == nil:
		a.Log.Info("a pushed config is confirmed", "serial_number", o.serial)
		a.announce()
	case ctx.Err() == nil && !errors.Is(err, errReverted):
		a.rollBack(ctx, Choice{Push: current, Retention: trial.Retention}, result.ended(RolledBack, err.Error()))
	}
}

// forgetLapsed drops a confirmed push that the gateway has had to do without. The
// next one may mend its files, and it would return with no probation.
func (a *Agent) forgetLapsed(ctx context.Context) error {
	stored := a.state.Load().Choice
	if stored.Push == nil {
		return nil
	}
	health, err := a.Site.Observe(ctx)
	if err != nil || health.Config.Serial == stored.Push.Serial {
		return err
	}
	if err := a.Site.Use(Choice{Retention: stored.Retention}); err != nil {
		return err
	}
	return a.save(func(s *state) { s.Push = nil })
}

// probe waits for a message to go up and come back, which shows that the next
// push could arrive. A bridge that was changed has been restarted by now, so no
// connection from before can answer.
func (a *Agent) probe(ctx context.Context, probation time.Duration) error {
	trying, cancel := context.WithTimeout(ctx, probation)
	defer cancel()
	nonce := rand.Text()
	next := time.NewTimer(0)
	defer next.Stop()
	for wait := firstEchoWait; ; {
		select {
		case <-a.connected:
			wait = firstEchoWait
			next.Reset(0)
		case <-next.C:
			link := a.link.Load()
			err := a.publish(trying, link, echoLeaf, []byte(nonce), false)
			if err == nil && !(*link).Echoes() {
				return nil // The acknowledgement is all that this upstream sends back.
			}
			next.Reset(wait)
			wait = min(2*wait, lastEchoWait)
		case echo := <-a.echoes:
			if string(echo) == nonce {
				return nil
			}
		case done := <-a.reverts:
			err := a.revert()
			done <- err
			if err == nil {
				return errReverted
			}
		case <-trying.Done():
			return fmt.Errorf("no round trip to the upstream within %v: %s", probation, a.explainSilence(ctx))
		}
	}
}

func (a *Agent) explainSilence(ctx context.Context) string {
	s := a.settings.Load()
	if s == nil {
		return "[fleet] has left the config"
	}
	health, _ := a.Site.Observe(ctx) // Without it, the last line is the best guess.
	if cause := health.Bridges.causeOf(s.Bridge); cause != "" {
		return cause
	}
	return fmt.Sprintf("a message to %s did not come back; let the gateway publish and subscribe there", s.topic()+echoLeaf)
}

// rollBack does not give up, as nobody else can reach the gateway. If the push
// before no longer works either, the gateway's own config has to do.
func (a *Agent) rollBack(ctx context.Context, to Choice, result *Result) {
	a.conclude(result) // First, so that the first report on the old uplink has it.
	for {
		err := a.Site.Use(to)
		if err != nil && to.Push != nil && a.Site.Use(Choice{Retention: to.Retention}) == nil {
			a.Log.Error("the push before cannot be restored, so the gateway's own config is in force", "cause", err)
			err = nil
		}
		if err == nil {
			a.Site.ClearAlarm("fleet/rollback")
			return
		}
		a.Site.RaiseAlarm("fleet/rollback", "cannot return to the config before the push, and is trying again: "+err.Error())
		if !sleep.For(ctx, retryInterval) {
			return
		}
	}
}

// conclude records the end of a push that is not kept. If the disk fails, it goes
// on saying "probation", which the next start takes for a rollback.
func (a *Agent) conclude(result *Result) {
	a.Log.Warn("a pushed config was not kept", "serial_number", result.Serial, "state", result.Verdict, "cause", result.Reason)
	if err := a.save(func(s *state) { s.Latest = result }); err != nil {
		a.saving.Lock()
		unsaved := *a.state.Load()
		unsaved.Latest = result
		a.state.Store(&unsaved)
		a.saving.Unlock()
	}
	a.announce()
}

func (a *Agent) announce() {
	a.Site.Announce()
	offer(a.news, struct{}{})
}

// release ends the stored retention once it holds nothing back, or no message is
// left from before the switch. It reports whether it has.
func (a *Agent) release(ctx context.Context, switched time.Time) bool {
	health, err := a.Site.Observe(ctx)
	older := health.Backlog.Messages > 0 && health.Backlog.OldestAgeSeconds+1 >= int64(time.Since(switched).Seconds())
	if err != nil || older && len(health.Config.Held) > 0 {
		return false
	}
	if a.Site.Use(Choice{Push: a.state.Load().Push}) != nil {
		return false
	}
	return a.save(func(s *state) { s.Retention = "" }) == nil
}

// Revert returns to the gateway's own config, until the next push.
func (a *Agent) Revert(ctx context.Context) error {
	done := make(chan error, 1)
	select {
	case a.reverts <- done:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *Agent) revert() error {
	if s := a.state.Load(); s.Push == nil && (s.Latest == nil || s.Latest.Verdict != OnProbation) {
		return nil
	}
	retention, _ := a.Site.Baseline()
	if err := a.Site.Use(Choice{Retention: retention}); err != nil {
		return err
	}
	defer a.announce()
	return a.save(func(s *state) { s.revert(retention) })
}

func (r *Result) ended(verdict Verdict, reason string) *Result {
	return &Result{ID: r.ID, Serial: r.Serial, Verdict: verdict, Reason: clip(reason)}
}

func (r *Result) refused(problems []Problem) *Result {
	result := r.ended(Refused, "the config has problems")
	if len(problems) > problemsMax {
		result.Reason = fmt.Sprintf("the config has %d problems, of which these are the first", len(problems))
	}
	for _, p := range problems[:min(len(problems), problemsMax)] {
		result.Problems = append(result.Problems, Problem{File: clip(p.File), Line: p.Line, Message: clip(p.Message)})
	}
	return result
}
