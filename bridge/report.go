package bridge

import (
	"context"
	"encoding/json"
	"math"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/spool"
	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
	"github.com/limpet-mqtt/limpet/edge"
)

const (
	// busyInterval spaces status messages while traffic flows.
	busyInterval = 2 * time.Second
	// waitingInterval spaces looks at a spool that grows or ages unseen.
	waitingInterval = 5 * time.Second
	// idleInterval lets the bytes of pings be shown.
	idleInterval = time.Hour
	// The day's bytes are stored at each hundredth of the allowance, but no
	// more often than this. A power cut forgets at most one such step.
	tallyStepMin = 4 << 10
)

// report keeps $SYS/limpet/bridge/NAME true until ctx ends. With the link up
// and the spool empty it sleeps until something happens.
func (b *bridge) report(ctx context.Context) {
	for connected := false; ; {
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
		if b.plan.MaxBytesPerDay > 0 {
			b.noteUsed(max(b.plan.MaxBytesPerDay/100, tallyStepMin))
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
			if now := b.status(ctx); !quiet || now.SpoolMessages > 0 || now.BytesToday != last.BytesToday {
				return true
			}
			timer.Reset(wait)
		case <-ctx.Done():
			return false
		}
	}
}

// noteUsed saves the day's bytes once they are step or more past what is saved.
func (b *bridge) noteUsed(step int64) {
	_, _, today := b.meter.Read(time.Now())
	if saved := b.spool.State().Used; today.Bytes >= step && (saved.Day != today.Day || today.Bytes-saved.Bytes >= step) {
		b.spool.Save(func(s *spool.State) { s.Used = today })
	}
}

func (b *bridge) status(ctx context.Context) Status {
	now := time.Now()
	s, paced := b.tracker.read()
	// Counting back on the monotonic clock keeps this true when the wall clock is set late.
	s.Since = now.Add(-now.Sub(s.Since)).UTC().Truncate(time.Second)

	var today upstream.Tally
	s.BytesSent, s.BytesReceived, today = b.meter.Read(now)
	s.BytesToday, s.MaxBytesPerDay = today.Bytes, b.plan.MaxBytesPerDay

	backlog, deadLetters, err := b.spool.Backlog(ctx)
	if err != nil {
		s.Warnings = append(s.Warnings, "the spool's figures are missing: "+err.Error())
		return s
	}
	s.SpoolMessages, s.SpoolBytes, s.OldestAgeSeconds = backlog.Messages, backlog.Bytes, seconds(backlog.OldestAge)
	s.DeadLetters = deadLetters
	spool.AddCounts(s.Dropped, backlog.Dropped)

	sendRate, shrinkRate := b.pace.measure(sample{now, paced, s.SpoolMessages})
	if s.Connected {
		s.SendRate = math.Round(sendRate*10) / 10
		if shrinkRate > 0 {
			s.DrainSeconds = math.Ceil(float64(s.SpoolMessages) / shrinkRate)
		}
	}
	return s
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

type sample struct {
	at    time.Time
	sent  uint64
	depth int64
}

// A speedometer gives rates over the last few seconds, however often it is read.
type speedometer struct {
	mu           sync.Mutex
	older, newer sample
}

// measure returns messages sent, and the spool's shrinking, per second.
func (s *speedometer) measure(now sample) (sendRate, shrinkRate float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.at.Sub(s.newer.at) >= busyInterval {
		s.older, s.newer = s.newer, now
	}
	elapsed := now.at.Sub(s.older.at).Seconds()
	if s.older.at.IsZero() || elapsed <= 0 || now.sent < s.older.sent {
		return 0, 0
	}
	return float64(now.sent-s.older.sent) / elapsed, float64(s.older.depth-now.depth) / elapsed
}

// publishState sets the state topic. Coming from the spool's own family, the
// message is not forwarded.
func (b *bridge) publishState(payload string) {
	if b.plan.StateTopic != "" {
		m := edge.Message{Topic: b.plan.StateTopic, Payload: []byte(payload), QoS: 1, Retain: true, Transient: true}
		_ = b.spool.Dead.Publish(context.Background(), m, nil) // fails only once the broker has stopped
	}
}
