package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/edge"
)

const (
	// busyInterval spaces status messages while traffic flows.
	busyInterval = 2 * time.Second
	// waitingInterval spaces looks at a spool that grows or ages unseen.
	waitingInterval = 5 * time.Second
	// idleInterval lets the bytes of pings be shown.
	idleInterval = time.Hour
	// The usage is saved at each hundredth of the day's allowance, or else of the
	// month so far, but in no smaller steps than these. A power cut forgets one step.
	budgetStepMin = 4 << 10
	monthStepMin  = 256 << 10
	// saveInterval is how long an outage lasts before it is saved, and the least
	// time between two saves of the drop counts.
	saveInterval = time.Minute
	// projectionAfter is the least time from which a month is projected.
	projectionAfter = 10 * time.Second
)

// report keeps $SYS/limpet/bridge/NAME true until ctx ends. With the link up
// and the spool empty it sleeps until something happens.
func (b *bridge) report(ctx context.Context) {
	for connected := false; ; {
		b.showAlarms(ctx)
		status := b.status(ctx)
		if ctx.Err() != nil {
			return
		}
		if status.Connected != connected {
			connected = status.Connected
			b.publishState(map[bool]string{true: "1", false: "0"}[connected])
		}
		payload, _ := json.Marshal(status) // its numbers are finite
		b.tracker.broker.SetStatus(b.tracker.name, payload)
		if b.needsSaving(time.Now()) {
			b.save()
		}
		if !b.awaitNews(ctx, &status) {
			return
		}
	}
}

func (b *bridge) awaitNews(ctx context.Context, last *Status) bool {
	wait, quiet := idleInterval, last.SpoolMessages == 0 && last.SendRate == 0
	if last.State != Up || !quiet {
		wait = waitingInterval
	}
	hasMoved := func() bool {
		now := b.status(ctx)
		return now.SpoolMessages > 0 || now.BytesToday != last.BytesToday
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for traffic := b.tracker.traffic; ; {
		select {
		case <-traffic:
			traffic, quiet = nil, false
			timer.Reset(busyInterval)
		case <-b.tracker.changed:
			return true
		case <-timer.C:
			if !quiet || b.needsSaving(time.Now()) || hasMoved() {
				return true
			}
			timer.Reset(wait)
		case <-ctx.Done():
			return false
		}
	}
}

// showAlarms raises those that must outlast a restart, and so follow from what is stored.
func (b *bridge) showAlarms(ctx context.Context) {
	var budget, letters string
	status, _ := b.tracker.read()
	if limit := b.plan.MaxBytesPerDay; status.State == Limited || limit > 0 && b.tracker.meter.Usage(time.Now()).Bytes >= limit {
		budget = budgetSpent + "; the rest waits in the spool; raise it, or send less with batch or summary"
	}
	dead, err := b.spool.Dead.Backlog(ctx)
	if err != nil {
		return
	}
	if dead.Messages > 0 {
		letters = b.tracker.deadLettersWarning()
	}
	b.tracker.warn(warnBudget, budget)
	b.tracker.warn(warnDeadLetters, letters)
}

// needsSaving reports whether enough has happened to be worth a commit.
func (b *bridge) needsSaving(now time.Time) bool {
	_, past := b.tracker.read()
	saved, usage := b.spool.State(), b.tracker.meter.Usage(now)
	step := max(usage.MonthBytes/100, monthStepMin)
	if b.plan.MaxBytesPerDay > 0 {
		step = max(b.plan.MaxBytesPerDay/100, budgetStepMin)
	}
	unsaved := usage.MonthBytes - saved.Used.MonthBytes
	if unsaved < 0 {
		unsaved = usage.MonthBytes
	}
	return unsaved >= step ||
		past.DownSince != saved.DownSince && (past.DownSince == 0 || b.tracker.mark(now)-past.DownSince >= saveInterval) ||
		!maps.Equal(past.Dropped, saved.Dropped) && now.Sub(b.savedAt) >= saveInterval
}

func (b *bridge) save() {
	b.savedAt = time.Now()
	_, past := b.tracker.read()
	b.spool.Save(func(s *spool.State) { s.History, s.Used = past, b.tracker.meter.Usage(b.savedAt) })
}

func (b *bridge) status(ctx context.Context) Status {
	now := time.Now()
	s, past := b.tracker.read()
	s.LastDelivery, s.DownSince = b.tracker.timeOf(ctx, past.LastDelivery), b.tracker.timeOf(ctx, past.DownSince)
	// Counting back on the monotonic clock keeps this true when the wall clock is set late.
	s.Since = now.Add(-now.Sub(s.Since)).UTC().Truncate(time.Second)
	if !s.Connected {
		s.Since, s.Protocol, s.Fallback, s.TLSResumed = cmp.Or(s.DownSince, s.Since), "", false, false
	}
	s.Dropped = map[string]uint64{}
	spool.AddCounts(s.Dropped, past.Dropped)

	meter := b.tracker.meter
	usage := meter.Usage(now)
	s.BytesSent, s.BytesReceived = meter.Sent.Load(), meter.Received.Load()
	s.BytesToday, s.BytesThisMonth, s.MaxBytesPerDay = usage.Bytes, usage.MonthBytes, b.plan.MaxBytesPerDay
	s.ProjectedMonthBytes = meter.ProjectedMonth(now, max(projectionAfter, 2*b.plan.longestWait()))

	backlog, deadLetters, err := b.spool.Backlog(ctx)
	if err != nil {
		s.Warnings = append(s.Warnings, "the spool's figures are missing: "+err.Error())
		return s
	}
	s.SpoolMessages, s.SpoolBytes, s.OldestAgeSeconds = backlog.Messages, backlog.Bytes, seconds(backlog.OldestAge)
	s.DeadLetters = deadLetters
	spool.AddCounts(s.Dropped, backlog.Dropped)

	sendRate, shrinkRate := b.tracker.rates(s.SpoolMessages)
	if s.Connected {
		s.SendRate = math.Round(sendRate*10) / 10
		if shrinkRate > 0 {
			s.DrainSeconds = math.Ceil(float64(s.SpoolMessages) / shrinkRate)
		}
	}
	return s
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

// publishState sets the state topic. Coming from the spool's own family, the
// message is not forwarded.
func (b *bridge) publishState(payload string) {
	if b.plan.StateTopic != "" {
		m := edge.Message{Topic: b.plan.StateTopic, Payload: []byte(payload), QoS: 1, Retain: true, Transient: true}
		_ = b.spool.Dead.Publish(context.Background(), m, nil) // fails only once the broker has stopped
	}
}
